//! A replica whose files are damaged.

use std::fs;

use roostdb::disk::snapshot::{Arriving, Stored};

use crate::{
    common::{Deployment, eventually},
    samples::{self, SHARD},
};

/// Were the damage taken for the end of the log, the damaged node and the one that missed the write
/// would make a majority without it.
#[test]
fn a_replica_that_has_lost_part_of_its_log_never_votes() {
    const VALUE: &str = "only two nodes have this";
    let mut deployment = Deployment::start(1, 3, 1, &[]);
    let [whole, damaged, behind] = &mut deployment.nodes[..] else { unreachable!() };
    behind.kill();
    let mut conn = whole.connect();
    eventually("the write is acknowledged", || {
        conn.call(&["SET", "k", VALUE]).code().is_empty().then_some(())
    });
    // Its frame is then not the last, even if the kill comes before the mark that follows a sync.
    assert_eq!(conn.ask("SET other 1").text(), "OK");
    whole.kill();
    damaged.kill();
    behind.restart();

    let path = damaged.data().join("log-00000001");
    let log = fs::read(&path).unwrap();
    let at = memchr::memmem::find(&log, VALUE.as_bytes()).unwrap();
    let (mut flipped, mut blanked) = (log.clone(), log.clone());
    flipped[at] ^= 1;
    blanked[at - 40..at + VALUE.len()].fill(0);
    for harmed in [&flipped[..], &blanked, &log[..at], &[]] {
        fs::write(&path, harmed).unwrap();
        let refusal = damaged.refusal();
        assert!(refusal.contains(&format!("{} is damaged", path.display())), "{refusal}");
    }
    assert_eq!(behind.connect().ask("GET k").code(), "TRYAGAIN");

    whole.restart();
    deployment.await_healthy();
    assert_eq!(deployment.nodes[2].connect().ask("GET k").text(), VALUE);
}

/// A transfer skips the segments that a replica has. A damaged one would fail every install.
#[tokio::test]
async fn a_damaged_segment_is_fetched_again() {
    let dir = tempfile::tempdir().unwrap();
    let (disk, files) = samples::directory(dir.path()).await.unwrap();
    let (stored, _) = Stored::find(&disk, SHARD, &samples::setup(), None).unwrap().unwrap();
    let part = stored.parts()[0];
    let (name, start) =
        (part.name_on_arrival(SHARD), || Arriving::start(&*disk, SHARD, part).unwrap());
    assert!(start().is_none());
    fs::write(dir.path().join(&name), files[&name].to_ascii_uppercase()).unwrap();
    let mut arriving = start().expect("the segment is wanted");
    arriving.append(&files[&name]).unwrap();
    arriving.finish(&*disk).unwrap();
    stored.load(&samples::setup()).unwrap();
}
