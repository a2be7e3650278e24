//! The simulation's workload and checkers, on the real program.

use std::time::Duration;

use roostdb::layout::Topology;
use roostdb_client::{Client, Options};
use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use crate::{
    common::{Deployment, Node},
    workload::{Target, Workload, chance},
};

pub const SHARDS: u16 = 3;
pub const FLAGS: [&str; 3] = ["--tiny-thresholds", "--stream-cap", "8"];
/// Only keeps a broken test from hanging.
pub const LIMIT: Duration = Duration::from_secs(180);

/// What to do to a node, and how to undo it.
pub trait Harm {
    fn strike(&mut self, round: usize, victim: usize);
    fn mend(&mut self, victim: usize);
    /// Kills every node at once, and starts them again.
    fn restart_all(&mut self);
}

/// In each round one node is harmed until the others have served every shard without it.
pub async fn endure(
    addrs: Vec<String>,
    password: Option<&str>,
    rounds: usize,
    mut harm: impl Harm,
) {
    chance::seed(1);
    let layout = Topology::single(addrs, Some(SHARDS)).lay_out().unwrap().into();
    let options = Options { password: password.map(String::from), ..Options::default() };
    let target = Target { layout, options };
    let workload = Workload::new(&target);
    let faults = async {
        for round in 0..rounds {
            // Each node then leads a shard, so every fault strikes a leader.
            target.clone().rightful_terms().await;
            let victim = chance::within(0..target.layout.nodes.len());
            harm.strike(round, victim);
            target.clone().all_serve(Some(victim)).await;
            let options =
                Options { deadline: Duration::from_millis(500), ..target.options.clone() };
            let harmed = Client::for_node(&target.layout.nodes[victim].addr, options);
            assert!(harmed.get("a").await.is_err(), "the fault has not fired");
            sleep(Duration::from_millis(chance::within(0..500))).await;
            harm.mend(victim);
            target.clone().all_serve(None).await;
        }
        // This also ends the connections in which a write may still be on its way.
        harm.restart_all();
        workload.stop();
    };
    let story = async {
        target.clone().all_serve(None).await;
        tokio::join!(workload.clone().work(), faults);
        target.clone().at_rest().await;
        workload.clone().audit().await;
    };
    timeout(LIMIT, story).await.expect("the deployment recovers");
    workload.check();
}

struct Signals(Deployment);

impl Harm for Signals {
    fn strike(&mut self, round: usize, victim: usize) {
        let node = &mut self.0.nodes[victim];
        if round.is_multiple_of(2) { node.signal(Signal::STOP) } else { node.kill() }
    }

    fn mend(&mut self, victim: usize) {
        let node = &mut self.0.nodes[victim];
        if node.is_running() { node.signal(Signal::CONT) } else { node.spawn() }
    }

    fn restart_all(&mut self) {
        self.0.nodes.iter_mut().for_each(Node::kill);
        self.0.nodes.iter_mut().for_each(Node::spawn);
    }
}

#[tokio::test]
async fn the_promises_hold_through_sigstop_and_kill_9() {
    let deployment = Deployment::start(1, 3, SHARDS, &FLAGS);
    endure(deployment.addrs(), None, 3, Signals(deployment)).await;
}
