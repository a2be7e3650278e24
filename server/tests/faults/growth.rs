//! A deployment of real processes grows and shrinks, by its own command line, under the
//! simulation's workload.

use std::time::Duration;

use roostdb::{
    cluster::admin::Request,
    layout::{Layout, Topology},
};
use roostdb_client::Options;
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};

use crate::{
    common::{Node, free_ports, roostdb, succeeds},
    processes::{FLAGS, LIMIT},
    workload::{Target, Workload, chance},
};

struct Growing<'w> {
    nodes: Vec<Node>,
    workload: &'w Workload,
}

impl Growing<'_> {
    async fn join(&mut self, count: usize, flags: &[&str]) -> Layout {
        let (sponsor, wanted) = (self.nodes[0].addr.clone(), self.nodes.len() + count);
        while self.nodes.len() < wanted {
            let addr = format!("127.0.0.1:{}", free_ports(1));
            let mut node = Node::new(&addr, &[&["--join", &sponsor], &FLAGS[..], flags].concat());
            node.spawn();
            self.nodes.push(node);
        }
        self.layout(|layout| layout.nodes.len() == wanted && layout.is_settled()).await
    }

    async fn layout(&self, is_due: impl Fn(&Layout) -> bool) -> Layout {
        loop {
            match self.workload.target().administer(&Request::Nothing).await {
                Ok(layout) if is_due(&layout) => {
                    self.workload.note_layout(layout.clone());
                    return layout;
                }
                _ => sleep(Duration::from_millis(20)).await,
            }
        }
    }

    /// `roostdb cluster`, through the second node.
    fn run(&self, words: &str) -> impl Future<Output = String> + use<> {
        let line = format!("cluster {words} --addr {}", self.nodes[1].addr);
        let output = spawn_blocking(move || succeeds(&line.split(' ').collect::<Vec<_>>()));
        async { output.await.unwrap() }
    }
}

#[track_caller]
fn assert_even(layout: &Layout) {
    assert_eq!(layout.plan().0, []);
    let share = 16_384 / layout.shards.len();
    assert!(
        layout.shard_ids().all(|shard| layout.placement.slot_count(shard).abs_diff(share) <= 1)
    );
}

#[tokio::test]
async fn one_node_grows_to_two_clusters_and_loses_its_founder() {
    chance::seed(1);
    let founder = Node::start(&FLAGS);
    let layout = Topology::single(vec![founder.addr.clone()], None).lay_out().unwrap().into();
    let workload = Workload::new(&Target { layout, options: Options::default() });
    let mut growing = Growing { nodes: vec![founder], workload: &workload };
    let changes = async {
        sleep(Duration::from_millis(500)).await;
        let three = growing.join(2, &[]).await;
        assert_eq!(three.shards[0].replicas.len(), 3);

        growing.join(2, &[]).await;
        let status = spawn_blocking({
            let addr = growing.nodes[1].addr.clone();
            move || roostdb().args(["cluster", "status", "--addr", &addr]).output().unwrap()
        });
        let (_, status) = tokio::join!(growing.run("add-shard"), status);
        // It may come before the new shard's first election.
        let said = String::from_utf8(status.unwrap().stderr).unwrap();
        assert!(["", "roostdb: 1 of 2 shards have no leader\n"].contains(&&said[..]), "{said}");
        growing.run("add-shard").await;
        let before = growing.layout(|_| true).await;
        let plan = growing.run("rebalance --dry-run").await;
        assert!(plan.contains("move 5461 slots from shard 0 to shard 1"), "{plan}");
        assert_eq!(growing.layout(|_| true).await, before);
        // Two administrators at once, and every node is killed while slots are on their way.
        let rebalances = [growing.run("rebalance"), growing.run("rebalance")];
        growing.layout(|it| it.moving.is_some() || it.placement != before.placement).await;
        growing.nodes.iter_mut().for_each(Node::kill);
        growing.nodes.iter_mut().for_each(Node::spawn);
        for rebalance in rebalances {
            assert!(rebalance.await.ends_with("are even.\n"));
        }
        let five = growing.layout(|_| true).await;
        assert_even(&five);
        assert!(five.node_ids().all(|node| five.hosted_by(node).count() > 0));

        growing.join(3, &["--cluster", "west"]).await;
        growing.run("add-shard --cluster west").await;
        growing.run("rebalance").await;

        growing.nodes[0].kill();
        growing.run(&format!("remove {}", growing.nodes[0].addr)).await;
        let last = growing.layout(Layout::is_settled).await;
        assert_eq!((last.node_ids().count(), last.shards[3].cluster), (7, 1));
        assert!(last.shards.iter().all(|shard| shard.replicas.len() == 3));
        assert_eq!(last.placement.slot_count(roostdb::layout::ShardId(3)), 4096);
        workload.target().all_serve(None).await;
        workload.stop();
    };
    let story = async {
        tokio::join!(workload.clone().work(), changes);
        workload.target().at_rest().await;
        workload.clone().audit().await;
    };
    timeout(LIMIT, story).await.expect("the deployment settles");
    workload.check();
    assert!(!growing.run("verify").await.contains("NOT"));
}
