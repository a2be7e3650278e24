//! Changes of shape, made while the faults strike: nodes join, and two administrators at once add
//! shards, move slots, rebalance and remove nodes.

use std::{cell::Cell, rc::Rc, time::Duration};

use futures_util::future::join_all;
use roostdb::{
    cluster::admin::Request,
    layout::{Layout, NodeId, ShardId},
    node::Membership,
};
use roostdb_client::Code;
use tokio::{task::JoinHandle, time::sleep};

use crate::{
    workload::{
        Workload, chance,
        trace::{self, Millis, now},
    },
    world::{World, network::addr_of},
};

const MOST_SHARDS: usize = 5;
/// From the end of the faults until everything that was asked for has come about.
const SETTLING: Millis = 30_000;

pub struct Reshaping {
    workload: Rc<Workload>,
    hosts: usize,
    is_over: Rc<Cell<bool>>,
    administrators: JoinHandle<Vec<()>>,
}

fn joiner(sponsor: String, cluster: Option<&str>) -> Membership {
    Membership::Joiner { sponsor, addr: None, cluster: cluster.map(String::from) }
}

impl Reshaping {
    pub fn begin(world: &mut World, workload: &Rc<Workload>, storm: Millis) -> Self {
        let has_zones = chance::one_in(3);
        let zone = || has_zones.then(|| chance::pick(&["east", "west", "north"]).to_owned());
        world.hosts.iter_mut().for_each(|host| host.config.settings.zone = zone());
        let founders = world.hosts.len();
        for number in founders..founders + chance::within(0..=3) {
            let cluster = chance::one_in(4).then_some("new");
            world.install(number, joiner(addr_of(0), cluster), zone());
            world.hosts[number].down_until = now() + chance::within(0..storm * 2 / 3);
        }
        let (hosts, is_over) = (world.hosts.len(), Rc::new(Cell::new(false)));
        let administrators = (0..2).map(|_| administer(workload.clone(), hosts, is_over.clone()));
        let administrators = world.spawn(join_all(administrators));
        Self { workload: workload.clone(), hosts, is_over, administrators }
    }

    /// The faults have ended. Some seeds then lose a machine for good, and replace it.
    pub fn end(self, world: &mut World) {
        let Self { workload, hosts, is_over, administrators } = self;
        is_over.set(true);
        world.finish("the administrators end", SETTLING, administrators).unwrap();
        let mut layout =
            world.finish("the layout settles", SETTLING, settled(workload.clone(), hosts));
        let has_spare =
            |&node: &NodeId| layout.hosted_by(node).all(|it| layout.holders(it).len() == 3);
        let losable: Vec<NodeId> = layout.node_ids().filter(has_spare).collect();
        if !losable.is_empty() && chance::one_in(3) {
            let node = chance::pick(&losable);
            let addr = layout.addr(node).to_owned();
            let sponsor = layout.node_ids().find(|&other| other != node).unwrap();
            let cluster = Some(&layout.clusters[layout.cluster_of(node)][..]);
            let replacement = joiner(layout.addr(sponsor).to_owned(), cluster);
            world.host_at(&addr).cut_power(0);
            world.host_at(&addr).is_retired = true;
            world.finish("the lost node is removed", SETTLING, remove(workload.clone(), node));
            world.install((0..hosts).find(|&it| addr_of(it) == addr).unwrap(), replacement, None);
            layout = world.finish("it is replaced", SETTLING, settled(workload, hosts + 1));
            trace::count("node replaced");
        }
        (0..layout.placement.epoch().0).for_each(|_| trace::count("slots moved"));
        (world.layout.nodes.len()..hosts).for_each(|_| trace::count("node joined"));
        layout
            .nodes
            .iter()
            .filter(|node| node.is_removed)
            .for_each(|_| trace::count("node removed"));
        for place in &layout.shards {
            let members = layout.node_ids().filter(|&it| layout.cluster_of(it) == place.cluster);
            assert_eq!(place.replicas.len(), members.count().min(3), "{layout:?}");
        }
    }
}

/// Gives the layout, unless the request is refused or its outcome unknown.
async fn ask(workload: &Workload, request: Request) -> Option<Layout> {
    let outcome = workload.target().administer(&request).await;
    if !matches!(request, Request::Nothing) {
        trace::note(format_args!("{request:?} -> {:?}", outcome.as_ref().map(|it| it.version)));
    }
    match &outcome {
        Ok(layout) => workload.note_layout(layout.clone()),
        Err(error) => assert!(error.is_transient() || error.code() == Some(Code::Err), "{error}"),
    }
    outcome.ok()
}

async fn administer(workload: Rc<Workload>, hosts: usize, is_over: Rc<Cell<bool>>) {
    while !is_over.get() {
        sleep(Duration::from_millis(chance::within(0..400))).await;
        let Some(layout) = ask(&workload, Request::Nothing).await else { continue };
        let shards = layout.shards.len();
        let any_shard = || ShardId(chance::within(0..shards as u16));
        let request = match chance::within(0..10) {
            lot if lot < 2 && shards < MOST_SHARDS || shards == 1 => Request::AddShard {
                shard: ShardId(shards as u16),
                cluster: chance::within(0..layout.clusters.len()),
            },
            2 => Request::Rebalance,
            3 | 4 => match chance::pick(&layout.node_ids().collect::<Vec<_>>()) {
                // It is the sponsor of those that have yet to join.
                NodeId(0) if layout.nodes.len() < hosts => continue,
                node => Request::Remove(node),
            },
            _ => {
                let (from, to, epoch) = (any_shard(), any_shard(), layout.placement.epoch());
                let count = layout.placement.slot_count(from) / chance::pick(&[1, 2, 2, 3]);
                Request::MoveSlots { from, to, count, epoch }
            }
        };
        ask(&workload, request).await;
    }
}

async fn remove(workload: Rc<Workload>, node: NodeId) {
    while !ask(&workload, Request::Remove(node)).await.is_some_and(|layout| layout.is_gone(node)) {
        sleep(Duration::from_millis(100)).await;
    }
}

async fn settled(workload: Rc<Workload>, nodes: usize) -> Layout {
    // A request that got no answer may still be carried out, for as long as a node waits for it.
    let mut since = (0, now());
    loop {
        sleep(Duration::from_millis(100)).await;
        let Some(layout) = ask(&workload, Request::Nothing).await else { continue };
        let is_still =
            layout.is_settled() && !layout.is_rebalancing && layout.next_step().is_none();
        if layout.version != since.0 {
            since = (layout.version, now());
            trace::note(format_args!("{layout:?}"));
        } else if is_still && layout.nodes.len() == nodes && now() > since.1 + 1200 {
            return layout;
        }
    }
}
