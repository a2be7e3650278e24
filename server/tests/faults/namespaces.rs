//! Partitions between real nodes. Each node has a network namespace, and the clients have one with
//! the bridge that joins them. None of it touches the machine's own network, or outlives the test.

use std::{
    fs::{self, File},
    os::fd::AsFd,
    process::{Child, Command, Stdio},
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::{
    common::{Node, eventually},
    processes::{FLAGS, Harm, SHARDS, endure},
};

const PASSWORD: &str = "for-clients";

/// It lasts as long as a process that waits for this one to close a pipe.
struct Namespace(Child);

impl Namespace {
    fn new() -> Self {
        let mut holder = Command::new("unshare");
        let mut own = Self(holder.args(["--net", "cat"]).stdin(Stdio::piped()).spawn().unwrap());
        eventually("the namespace is made", || {
            assert!(own.0.try_wait().unwrap().is_none(), "a network namespace needs root");
            let name = fs::read_to_string(format!("/proc/{}/comm", own.0.id())).ok()?;
            (name == "cat\n").then_some(())
        });
        own
    }

    /// Moves this thread, and so the processes that it starts.
    fn enter(&self) {
        let namespace = File::open(format!("/proc/{}/ns/net", self.0.id())).unwrap();
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    }

    fn ip(&self, line: &str) {
        let mut ip = Command::new("nsenter");
        ip.args(["--net", "--target", &self.0.id().to_string(), "ip"]).args(line.split(' '));
        assert!(ip.status().unwrap().success(), "ip {line}");
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}

struct Lan {
    nodes: Vec<(Node, Namespace)>,
    hub: Namespace,
}

/// From the range that is set aside for examples.
fn ip_of(node: usize) -> String {
    format!("192.0.2.{}", node + 1)
}

impl Lan {
    fn new(addrs: &[String]) -> Self {
        let hub = Namespace::new();
        hub.ip("link add bridge0 up type bridge");
        hub.ip("address add 192.0.2.100/24 dev bridge0");
        let (peers, shards) = (addrs.join(","), SHARDS.to_string());
        let shape = ["--peers", &peers, "--shards", &shards];
        let secrets = ["--password", PASSWORD, "--peer-secret", "for-peers"];
        let node = |(nth, addr): (usize, &String)| {
            let own = Namespace::new();
            let pid = own.0.id();
            hub.ip(&format!("link add port{nth} type veth peer name eth0 netns {pid}"));
            hub.ip(&format!("link set port{nth} master bridge0 up"));
            own.ip(&format!("address add {}/24 dev eth0", ip_of(nth)));
            own.ip("link set eth0 up");
            (Node::new(addr, &[&shape[..], &secrets, &FLAGS].concat()), own)
        };
        Self { nodes: addrs.iter().enumerate().map(node).collect(), hub }
    }

    /// Packets go to a hardware address that nobody has, so they vanish with no error.
    fn cut(&self, from: usize, to: usize) {
        let line = format!("neighbour replace {} lladdr 02:00:00:00:00:01 dev eth0", ip_of(to));
        self.nodes[from].1.ip(&line);
    }
}

impl Harm for Lan {
    fn strike(&mut self, round: usize, victim: usize) {
        let (outward, inward) = [(true, true), (true, false), (false, true)][round % 3];
        for peer in (0..self.nodes.len()).filter(|&peer| peer != victim) {
            outward.then(|| self.cut(victim, peer));
            inward.then(|| self.cut(peer, victim));
        }
    }

    fn mend(&mut self, _: usize) {
        self.nodes.iter().for_each(|(_, own)| own.ip("neighbour flush dev eth0 nud permanent"));
    }

    fn restart_all(&mut self) {
        self.nodes.iter_mut().for_each(|(node, _)| node.kill());
        for (node, own) in &mut self.nodes {
            own.enter();
            node.spawn();
        }
        self.hub.enter();
    }
}

#[tokio::test]
#[ignore = "needs root, for network namespaces"]
async fn the_promises_hold_through_two_way_and_one_way_partitions() {
    let addrs: Vec<String> = (0..3).map(|node| format!("{}:7433", ip_of(node))).collect();
    let mut lan = Lan::new(&addrs);
    lan.restart_all();
    endure(addrs, Some(PASSWORD), 3, lan).await;
}
