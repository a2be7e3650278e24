//! A replica whose log is damaged.

use std::fs;

use crate::common::{Deployment, eventually};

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
