//! `roostdb backup` and `roostdb restore`.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use crate::common::{Conn, Deployment, Node, Reply, eventually, fails, free_ports, succeeds};

const TINY: &str = "--tiny-thresholds";
const AUTHORS: usize = 12;

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn unstarted() -> Node {
    Node::new(&format!("127.0.0.1:{}", free_ports(1)), &[])
}

/// Restores a founder as its flags describe it, which start with the shape of its deployment.
fn restore(backup: &Path, node: &Node) {
    let data = node.data();
    let shape = [&node.flags[0], &node.flags[1], "--node", &node.addr];
    succeeds(&[&["restore", text(backup), "--data", text(&data)], &shape[..]].concat());
}

fn post(nth: usize) -> String {
    let (author, queued) = (nth % AUTHORS, if nth.is_multiple_of(2) { "ASYNC" } else { "" });
    format!("TWEET.POST a{author} \"post {nth} for @a{}\" KEY k{nth} {queued}", nth % 5)
}

/// Posts and follows until told to stop, and notes each post that is acknowledged.
fn load(addr: &str, first: usize, posted: &Mutex<BTreeMap<usize, u64>>, stop: &AtomicBool) {
    let mut conn = Conn::open(addr);
    for nth in (first..first + 100_000).take_while(|_| !stop.load(Relaxed)) {
        let followed = conn.ask(&format!("USER.FOLLOW f{nth} a{}", nth % AUTHORS));
        if let (Reply::Int(_), id @ Reply::Text(_)) = (followed, conn.ask(&post(nth))) {
            posted.lock().unwrap().insert(nth, id.id());
        }
    }
}

/// Every acknowledged write is there, and no write has only one of its halves.
fn check(conn: &mut Conn, posted: &BTreeMap<usize, u64>) {
    for (&nth, &id) in posted {
        assert_eq!(conn.ask(&post(nth)).id(), id, "the retry key is kept");
        assert_eq!(
            conn.ask(&format!("USER.FOLLOWS f{nth} a{}", nth % AUTHORS)).items()[0].int(),
            1
        );
    }
    for author in 0..AUTHORS {
        let page = conn.ask(&format!("STREAM.USER a{author} COUNT 1000"));
        let own = posted.iter().filter(|(nth, _)| *nth % AUTHORS == author);
        assert!(own.into_iter().all(|(_, id)| page.ids().contains(id)));
        let found = conn.ask(&format!("SEARCH from:a{author} COUNT 1000"));
        assert_eq!(found.ids(), page.ids(), "each body has its place in a stream");
        for follower in conn.ask(&format!("USER.FOLLOWERS a{author} COUNT 1000")).items()[1].items()
        {
            assert_eq!(
                conn.ask(&format!("USER.FOLLOWS {} a{author}", follower.text())).items()[0].int(),
                1
            );
        }
    }
}

#[test]
fn a_backup_of_two_clusters_under_load_outlives_a_leader_and_restores_in_any_shape() {
    let mut source = Deployment::start(2, 3, 3, &[TINY]);
    let (posted, stop) = (Mutex::new(BTreeMap::new()), AtomicBool::new(false));
    let (home, addrs) = (tempfile::tempdir().unwrap(), source.addrs());
    let doomed = source.leader_of("a0", 0);
    let spared = [1, 3].map(|step| &addrs[(doomed + step) % addrs.len()]);
    let backups = thread::scope(|scope| {
        let (posted, stop) = (&posted, &stop);
        for (addr, first) in spared.into_iter().zip([0, 1_000_000]) {
            scope.spawn(move || load(addr, first, posted, stop));
        }
        [("calm", false), ("stormy", true)].map(|(name, kills)| {
            let enough = posted.lock().unwrap().len() + 60;
            eventually("the load goes on", || {
                (posted.lock().unwrap().len() > enough).then_some(())
            });
            let (before, dir) = (posted.lock().unwrap().clone(), home.path().join(name));
            let backup = scope.spawn({
                let dir = dir.clone();
                move || succeeds(&["backup", text(&dir), "--addr", spared[0]])
            });
            if kills {
                eventually("the backup begins", || dir.exists().then_some(()));
                source.nodes[doomed].kill();
            }
            let outcome = backup.join();
            stop.store(kills || outcome.is_err(), Relaxed);
            outcome.unwrap();
            (before, dir)
        })
    });
    drop(source);

    let (before, dir) = &backups[0];
    let mut lone = unstarted();
    succeeds(&["restore", text(dir), "--data", text(&lone.data())]);
    lone.restart();
    settle(&mut lone.connect());
    check(&mut lone.connect(), before);

    let (before, dir) = &backups[1];
    let mut cluster = Deployment::new(1, 3, 6, &[TINY]);
    cluster.nodes.iter().for_each(|node| restore(dir, node));
    cluster.nodes.iter_mut().for_each(Node::spawn);
    settle_all(&mut cluster);
    cluster.nodes.iter_mut().for_each(Node::restart);
    cluster.verify();
    check(&mut cluster.nodes[1].connect(), before);
}

/// Waits for the effects that were in flight at the cut.
fn settle(conn: &mut Conn) {
    eventually("the outboxes drain", || {
        let replicas = conn.ask("CLUSTER STATUS");
        replicas.items().iter().all(|replica| replica.field("outbox").int() == 0).then_some(())
    });
}

fn settle_all(deployment: &mut Deployment) {
    deployment.await_healthy();
    deployment.nodes.iter().for_each(|node| settle(&mut node.connect()));
}

/// A node of two shards that has sealed segments.
fn small_source(flags: &[&str]) -> (Node, Conn) {
    let node = Node::start(&[&[TINY, "--shards", "2"], flags].concat());
    let mut conn = node.connect();
    conn.ask("AUTH secret");
    let put = |id: u64| ["TWEET.PUT".to_owned(), id.to_string(), "ann".into(), "x".repeat(200)];
    assert!(
        conn.pipeline(&Vec::from_iter((1..=30).map(put))).iter().all(|stored| stored.int() == 1)
    );
    assert_eq!(conn.ask("TWEET.DEL 7").int(), 1);
    (node, conn)
}

#[test]
fn a_backup_is_private_and_any_damage_to_it_is_refused() {
    let ((source, mut conn), home) =
        (small_source(&["--password", "secret"]), tempfile::tempdir().unwrap());
    let [good, later] = ["good", "later"].map(|name| home.path().join(name));
    let back_up = |dir| ["backup", text(dir), "--addr", &source.addr, "--password", "secret"];
    assert!(fails(&back_up(&good)[..4]).contains("ROOSTDB_PASSWORD"));
    succeeds(&back_up(&good));
    assert!(fails(&back_up(&good)).contains("is not empty"));
    conn.ask("TWEET.DEL 8");
    conn.ask("USER.FOLLOW bob ann");
    succeeds(&back_up(&later));
    assert_eq!(conn.ask("CLUSTER BACKUP nonsense").code(), "ERR");

    let (mut node, mode) =
        (unstarted(), |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777);
    let data = node.data();
    let restore = ["restore", text(&good), "--data", text(&data)];
    let files: Vec<_> = fs::read_dir(&good).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(files.iter().any(|file| text(file).contains("segment")) && mode(&good) == 0o700);
    for file in files {
        let (bytes, name) = (fs::read(&file).unwrap(), file.file_name().unwrap());
        assert_eq!(mode(&file), 0o600);
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        let is_swappable = file.extension().is_some_and(|kind| kind == "snapshot");
        let foreign = is_swappable.then(|| fs::read(later.join(name)).unwrap());
        for damaged in [Some(flipped), Some(bytes[..bytes.len() - 1].to_vec()), foreign, None] {
            _ = fs::remove_file(&file);
            damaged.inspect(|damaged| fs::write(&file, damaged).unwrap());
            let refusal = fails(&restore);
            assert!(refusal.contains(text(&file)), "{refusal}");
        }
        fs::write(&file, bytes).unwrap();
    }
    succeeds(&restore);
    assert!(fails(&restore).contains("is not empty"));
    node.restart();
    let mut conn = node.connect();
    assert_eq!(conn.ask("TWEET.PUT 7 ann again").int(), 0, "the tombstone is kept");
    assert_eq!(conn.ask("STREAM.USER ann COUNT 100").items().len(), 29);
}

#[test]
fn founders_must_all_have_restored_the_same_backup() {
    let ((source, _), home) = (small_source(&[]), tempfile::tempdir().unwrap());
    let [first, second] = ["first", "second"].map(|name| home.path().join(name));
    for dir in [&first, &second] {
        succeeds(&["backup", text(dir), "--addr", &source.addr]);
    }

    let misshapen = &Deployment::new(2, 1, 2, &[]);
    let (node, data) = (&misshapen.nodes[0], misshapen.nodes[0].data());
    let shape = ["--topology", &node.flags[1], "--node", &node.addr];
    let refusal = fails(&[&["restore", text(&first), "--data", text(&data)], &shape[..]].concat());
    assert!(refusal.contains("the backup has 2 shards and the topology 4"), "{refusal}");

    let mut two = Deployment::new(2, 1, 1, &[]);
    for node in &mut two.nodes {
        restore(&second, node);
        node.spawn();
    }
    two.await_healthy();
    assert_eq!(two.nodes[1].connect().ask("STREAM.USER ann COUNT 100").items().len(), 29);

    let mut cluster = Deployment::new(1, 3, 2, &[]);
    cluster.nodes[..2].iter_mut().for_each(|node| {
        restore(&first, node);
        node.restart();
    });
    let odd = &mut cluster.nodes[2];
    for backup in [None, Some(&second)] {
        backup.inspect(|backup| restore(backup, odd));
        let refusal = odd.refusal();
        assert!(refusal.contains("the restored backups differ"), "{refusal}");
        fs::remove_dir_all(odd.data()).unwrap();
    }
    restore(&first, odd);
    let flags = std::mem::replace(
        &mut odd.flags,
        vec![format!("--peers={}", odd.addr), "--shards=2".into()],
    );
    assert!(odd.refusal().contains("the flags do not match the data directory"));
    odd.flags = flags;
    odd.restart();
    cluster.verify();
    assert_eq!(cluster.nodes[2].connect().ask("USER.INFO ann").field("tweets").int(), 29);
}
