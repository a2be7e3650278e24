//! One seed's story: a deployment, a workload under faults, the healing, and the checks.

use roostdb::{
    layout::{ClusterPlan, Topology},
    settings::{Settings, Thresholds},
};

use crate::{
    faults::Fault,
    reshape::Reshaping,
    workload::{
        Target, Workload, chance,
        trace::{self, Millis, Summary, now},
    },
    world::{Host, World, entropy, network::addr_of},
};

/// Clusters, and the nodes and shards of each.
const SHAPES: [(usize, usize, u16); 11] = [
    (1, 1, 1),
    (1, 1, 3),
    (1, 3, 1),
    (1, 3, 1),
    (1, 3, 2),
    (1, 3, 2),
    (1, 3, 3),
    (1, 4, 2),
    (1, 5, 3),
    (2, 1, 2),
    (2, 3, 1),
];
const STORM: Millis = 5000;
/// From the end of the faults, or the loss of one node, until every node serves every shard.
const RECOVERY: Millis = 10_000;
/// The longest deadline of a client, for each of the calls of one act.
const LAST_CALLS: Millis = 20_000;

pub fn run(seed: u64) -> Summary {
    chance::seed(seed);
    entropy::seed(chance::any());
    let (clusters, nodes, shards) = SHAPES[seed as usize % SHAPES.len()];
    let cluster = |nth: usize| ClusterPlan {
        name: format!("c{nth}"),
        nodes: (nth * nodes..(nth + 1) * nodes).map(addr_of).collect(),
        shards: Some(shards),
        slots: None,
    };
    let topology = Topology { clusters: (0..clusters).map(cluster).collect() };
    let settings = settings();
    trace::note(format_args!("{clusters} x {nodes} nodes, {shards} shards each"));
    trace::note(format_args!("cap {}, {:?}", settings.stream_cap, settings.thresholds));
    let mut world = World::new(&topology, &settings);
    let (workload, target) = (Workload::new(&world.target()), world.target());

    let reshapes = seed % 2 == 1;
    let is_outage = !reshapes && nodes >= 3 && chance::one_in(6);
    // Some storms break while the cluster is being founded.
    if is_outage || !chance::one_in(5) {
        world.finish("the deployment starts", RECOVERY, target.clone().all_serve(None));
    }
    let workers = world.spawn(workload.clone().work());
    let reshaping = reshapes.then(|| Reshaping::begin(&mut world, &workload, STORM));
    if is_outage {
        outage(&mut world, &target)
    } else {
        storm(&mut world)
    }

    world.heal();
    if let Some(reshaping) = reshaping {
        reshaping.end(&mut world);
    }
    let target = workload.target();
    let runs = |host: &Host| !host.is_retired;
    assert!(
        target.layout.node_ids().all(|node| runs(world.host_at(target.layout.addr(node)))),
        "a node ended unasked"
    );
    world.finish("every node serves again", RECOVERY, target.clone().all_serve(None));
    workload.stop();
    world.finish("the last calls end", LAST_CALLS, workers).unwrap();
    world.finish("the outboxes drain and the replicas agree", RECOVERY, target.at_rest());
    world.finish(
        "every node gives the same, exact answers",
        6 * RECOVERY,
        workload.clone().audit(),
    );
    workload.check();
    trace::summary()
}

fn settings() -> Settings {
    Settings {
        stream_cap: chance::pick(&[3, 8, 100]),
        warm_readers: chance::pick(&[2, 100, 100]),
        heartbeat: Settings::default().heartbeat * chance::pick(&[1, 2]),
        thresholds: Thresholds {
            log_file_bytes: chance::pick(&[1024, 4096]),
            feed_events: chance::pick(&[4, 16, 1024]),
            outbox_bytes: chance::pick(&[1024, 16 * 1024]),
            ..Thresholds::TINY
        },
        ..Settings::default()
    }
}

/// Overlapping faults of a few kinds. A storm of every kind would keep the nodes down, and the
/// rarer interleavings would never come.
fn storm(world: &mut World) {
    let mut kinds: Vec<Fault> =
        (0..chance::within(2..=6)).map(|_| chance::pick(&Fault::ALL)).collect();
    let (end, most_gap) = (now() + STORM, chance::pick(&[300, 1000, 1500]));
    let mut has_fired = false;
    while now() < end || !has_fired {
        assert!(now() < end + 4 * STORM, "no fault has fired");
        if now() >= end {
            kinds.push(Fault::PowerCut);
        }
        world.pass(chance::within(0..most_gap));
        let (victim, most) =
            (chance::within(0..world.hosts.len()), chance::pick(&[100, 1200, 3500]));
        has_fired |= chance::pick(&kinds).strike(world, victim, chance::within(most / 3..most));
    }
    world.pass(chance::within(0..most_gap));
}

/// One node is lost for as long as it takes. The others must serve without it, and if it led
/// nothing, neither its going nor its return may cause an election.
fn outage(world: &mut World, target: &Target) {
    use Fault::{Deafen, Isolate, Kill, Mute, Pause, PowerCut};
    let victim = chance::within(0..world.hosts.len());
    let leaders = world.finish("the leaders spread", RECOVERY, target.clone().rightful_terms());
    let fault = chance::pick(&[Kill, PowerCut, Pause, Isolate, Deafen, Mute]);
    assert!(fault.strike(world, victim, Millis::from(u32::MAX)), "no fault has fired");
    world.finish("the others serve", RECOVERY, target.clone().all_serve(Some(victim)));
    world.pass(chance::within(500..3000));
    world.heal();
    world.finish("it rejoins", RECOVERY, target.clone().all_serve(None));
    let after = world.finish("the leaders return", RECOVERY, target.clone().rightful_terms());
    for (shard, (before, after)) in leaders.iter().zip(&after).enumerate() {
        if world.layout.shards[shard].replicas[0].node.index() != victim {
            assert_eq!(before, after, "a follower's {fault:?} changed the term of shard {shard}");
            trace::count("leader kept");
        }
    }
}
