//! The fewest servers on which the fullest node stays within every limit during a world event.

use anyhow::{Result, anyhow, ensure};

use super::{Figure, Limit, Machines, Part, Resource, Sizing};
use crate::inputs::{Consistency, Design, Inputs};
use crate::model::{Item, Layout, MAX_NODES, Model, Profile, Task, Traffic, Work};
use crate::units::{bandwidth, bytes, count, percent, rate, time};

/// The log may grow as large as the snapshot that will replace it.
const DISK_PER_MEMORY: f64 = 2.0;

const PARTS: [(&str, &[(Item, &str)]); 6] = [
    ("Tweets and user streams", &[(Item::Tweet, "tweets")]),
    ("Text and search index", &[(Item::TextByte, "of text")]),
    ("Follow graph", &[(Item::Edge, "edges")]),
    ("Users and names", &[(Item::User, "users"), (Item::Name, "names")]),
    (
        "Friend lists",
        &[(Item::ListEntry, "IDs"), (Item::ListLink, "links"), (Item::ListAuthor, "authors")],
    ),
    (
        "Processes and buffers",
        &[(Item::Process, "nodes"), (Item::Replica, "replicas"), (Item::TweetBuffers, "indexes")],
    ),
];

/// The layout that the inputs name, or else the smallest that fits.
pub fn plan(inputs: &Inputs, profile: &Profile) -> Result<Model> {
    if inputs.servers > 0.0 {
        let model = Model::new(inputs, Layout::new(inputs, inputs.servers as usize)?);
        let used = model.fullest_memory(profile);
        ensure!(
            used <= inputs.server_memory,
            "servers ({}) are too few: the fullest would hold {} and server_memory is {}",
            inputs.servers,
            bytes(used),
            bytes(inputs.server_memory),
        );
        return Ok(model);
    }
    let fewest = Layout::new(inputs, inputs.replicas as usize)?;
    let mut model = Model::new(inputs, fewest);
    let mut nearest = (fewest.nodes, tightest(&model, profile));
    // Costs that grow with the nodes rule out a bisection.
    for layout in (fewest.nodes..=MAX_NODES).filter_map(|nodes| Layout::new(inputs, nodes).ok()) {
        model.layout = layout;
        let limit = tightest(&model, profile);
        if limit.share() <= 1.0 {
            return Ok(model);
        } else if limit.share() < nearest.1.share() {
            nearest = (layout.nodes, limit);
        }
    }
    let (nodes, Limit { name, resource, used, allowed, show }) = nearest;
    let cure = match (resource, inputs.consistency) {
        (Resource::Cpu, Consistency::Strong) => ". Try --consistency stale, or larger servers",
        _ => "",
    };
    Err(anyhow!(
        "no layout of up to {MAX_NODES} servers fits. The nearest has {nodes}, and is short of \
         {name}: the fullest server needs {} and may use {}{cure}",
        show(used),
        show(allowed),
    ))
}

pub(super) fn size(inputs: &Inputs, profile: &Profile) -> Result<Sizing> {
    let model = plan(inputs, profile)?;
    let (layout, items) = (model.layout, model.items(model.steady_warmth()));
    let part = |&(name, terms): &(&'static str, &[(Item, &str)])| {
        let size: f64 =
            terms.iter().map(|&(item, _)| items.subtotal(&profile.bytes, &[item])).sum();
        let term = |&(item, noun): &(Item, &str)| {
            let (number, each) = (items.of(item), profile.bytes.of(item));
            match item {
                Item::TextByte => format!("{} {noun} × {}", bytes(number), count(each)),
                _ => format!("{} {noun} × {}", count(number), bytes(each)),
            }
        };
        let servers = |fill: f64| (size / (inputs.server_memory * fill)).ceil();
        Part {
            name,
            working: terms.iter().map(term).collect::<Vec<_>>().join(" + "),
            bytes: size.round() as u64,
            servers_exact: servers(1.0) as u64,
            machines: Machines::new(servers(inputs.max_fill), inputs),
        }
    };
    let binding = tightest(&model, profile);
    let mut notes = vec![
        format!(
            "{} shards, {} replicas of each; the counts above include the replicas. The parts share \
             the servers, so their own rounded counts do not add up to the total.",
            layout.shards, layout.replicas
        ),
        format!(
            "The fullest server may fill {} of its memory and disk, and a world event may keep it {} busy.",
            percent(inputs.max_fill),
            percent(inputs.max_busy)
        ),
        format!("Costs were measured for {} on {}.", profile.server, profile.hardware),
    ];
    if layout.replicas > inputs.replicas as usize {
        notes.push(format!(
            "On these servers roostdb keeps {} replicas, whatever replicas ({}) says.",
            layout.replicas, inputs.replicas
        ));
    }
    if binding.share() > 1.0 {
        notes.insert(0, format!("These servers are too few: they are short of {}.", binding.name));
    } else if inputs.servers == 0.0 && layout.nodes == inputs.replicas as usize {
        notes.insert(0, "The replicas set the number of servers: nothing runs short.".to_owned());
    }
    Ok(Sizing {
        design: Design::Roostdb,
        bytes: items.total(&profile.bytes).round() as u64,
        machines: Machines::new(layout.nodes as f64, inputs),
        binds: binding.resource,
        parts: PARTS.iter().map(part).collect(),
        figures: figures(&model, profile),
        limits: limits(&model, profile).into(),
        notes,
        inputs: inputs.clone(),
    })
}

fn cores(cores: f64) -> String {
    format!("{} cores", count(cores))
}

fn event_work(model: &Model, profile: &Profile) -> Work {
    let inputs = &model.inputs;
    let pages = inputs.event_rate * inputs.reads_per_tweet;
    model.work(&Traffic::new(inputs, inputs.event_rate, pages, model.steady_warmth()), profile)
}

fn limits(model: &Model, profile: &Profile) -> [Limit; 7] {
    let (inputs, share) = (&model.inputs, model.layout.fullest());
    let (memory, work) = (model.fullest_memory(profile), event_work(model, profile));
    let tasks = work.tasks.scaled(|task| share.of(task.role()));
    let (fill, busy) = (inputs.max_fill, inputs.max_busy);
    let limit = |name, resource, used, allowed, show| Limit { name, resource, used, allowed, show };
    [
        limit(
            "memory",
            Resource::Memory,
            memory,
            inputs.server_memory * fill,
            bytes as fn(f64) -> String,
        ),
        limit("CPU", Resource::Cpu, profile.cpu(&tasks), inputs.server_cores * busy, cores),
        limit(
            "CPU for the updater",
            Resource::Cpu,
            profile.cpu_of(&tasks, Task::UPDATER),
            busy,
            cores,
        ),
        limit(
            "CPU for the shards' writers",
            Resource::Cpu,
            profile.cpu_of(&tasks, Task::WRITER),
            model.writer_cores() * busy,
            cores,
        ),
        limit(
            "network",
            Resource::Network,
            work.network * share.leader,
            inputs.server_network * busy,
            bandwidth,
        ),
        limit(
            "disk bandwidth",
            Resource::Disk,
            work.disk * share.replica,
            inputs.disk_bandwidth * busy,
            bandwidth,
        ),
        limit(
            "disk space",
            Resource::Disk,
            memory * DISK_PER_MEMORY,
            inputs.server_disk * fill,
            bytes,
        ),
    ]
}

fn tightest(model: &Model, profile: &Profile) -> Limit {
    let limits = limits(model, profile).into_iter();
    limits.max_by(|a, b| a.share().total_cmp(&b.share())).expect("there are limits")
}

fn figures(model: &Model, profile: &Profile) -> Vec<Figure> {
    let (inputs, Work { tasks, calls, .. }) = (&model.inputs, event_work(model, profile));
    let per_call = profile.cpu_of(&tasks, &[Task::Call, Task::Packet]) / calls.total().max(1e-9);
    let cpu = |name: &'static str, peer_calls: f64, own: &[Task]| {
        let local = profile.cpu_of(&tasks, own);
        let working = format!("{} + {} calls × {}", cores(local), rate(peer_calls), time(per_call));
        Figure::new(name, working, local + peer_calls * per_call, cores)
    };
    let event = format!("{} × {}", rate(inputs.event_rate), count(inputs.reads_per_tweet));
    let stored =
        profile.bytes.of(Item::Tweet) + inputs.tweet_bytes * profile.bytes.of(Item::TextByte);
    let replicas = model.layout.replicas as f64;
    let growth = format!("{} × {} × {replicas}", count(inputs.tweets_per_day), bytes(stored));
    let page_tasks = [
        Task::Exchange,
        Task::Page,
        Task::SentTweet,
        Task::SentByte,
        Task::RemoteTweet,
        Task::Wake,
    ];
    vec![
        Figure::new("Growth in a day", growth, inputs.tweets_per_day * stored * replicas, bytes),
        Figure::new(
            "Reads in a world event",
            event,
            inputs.event_rate * inputs.reads_per_tweet,
            rate,
        ),
        cpu("CPU then for pages", calls.fetch, &page_tasks),
        cpu(
            "CPU then for merges",
            calls.merge,
            &[Task::MergedAccount, Task::MergedShard, Task::RemoteMerge],
        ),
        cpu("CPU then for read barriers", calls.barrier, &[Task::Witness]),
        cpu(
            "CPU then for posts and Raft",
            calls.write,
            &[Task::WRITER, &[Task::Sync, Task::Heartbeat]].concat(),
        ),
        cpu("CPU then for the feed", calls.feed, Task::UPDATER),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::parse;

    fn sized(source: &str) -> Result<Sizing> {
        size(&parse(source)?, &Profile::shipped())
    }

    #[test]
    fn whichever_resource_is_scarce_binds() {
        for (scarce, resource) in [
            ("server_memory = '32 GB'", Resource::Memory),
            ("server_cores = 1\nconsistency = 'stale'\nreads_per_tweet = 300", Resource::Cpu),
            ("server_network = '200 Mbit/s'\nconsistency = 'stale'", Resource::Network),
            ("server_disk = '50 GB'", Resource::Disk),
        ] {
            let sizing = sized(&format!("preset = 'medium'\n{scarce}")).unwrap();
            assert_eq!(sizing.binds, resource, "{scarce}");
        }
    }

    #[test]
    fn the_answer_fits_and_one_server_fewer_does_not() {
        let sizing = sized("preset = 'medium'").unwrap();
        assert!(sizing.limits.iter().all(|limit| limit.share() <= 1.0));
        let fewer = sized(&format!("preset = 'medium'\nservers = {}", sizing.machines.servers - 1));
        assert!(fewer.unwrap().notes[0].contains("too few"));
    }

    #[test]
    fn the_parts_and_the_cpu_figures_leave_nothing_out() {
        let (model, profile) =
            (plan(&parse("").unwrap(), &Profile::shipped()).unwrap(), Profile::shipped());
        let sizing = size(&model.inputs, &profile).unwrap();
        assert!(
            sizing.parts.iter().map(|part| part.bytes).sum::<u64>().abs_diff(sizing.bytes) < 10
        );
        let shown = sizing.figures.iter().filter(|figure| figure.name.starts_with("CPU"));
        let ratio = shown.map(|figure| figure.value).sum::<f64>()
            / profile.cpu(&event_work(&model, &profile).tasks);
        assert!((ratio - 1.0).abs() < 1e-9, "{ratio}");
    }

    #[test]
    fn fewer_replicas_than_roostdb_keeps_are_not_passed_over_in_silence() {
        let is_noted = |source: &str| {
            let notes = sized(&format!("preset = 'small'\n{source}")).unwrap().notes;
            notes.iter().any(|note| note.contains("whatever replicas"))
        };
        assert!(is_noted("replicas = 2\nservers = 4"));
        assert!(!is_noted("replicas = 2\nservers = 2") && !is_noted("servers = 4"));
    }

    #[test]
    fn what_cannot_fit_is_an_error_that_names_the_shortage() {
        for (source, named) in
            [("server_memory = '8 GB'", "short of memory"), ("servers = 60", "too few")]
        {
            let error = sized(source).unwrap_err().to_string();
            assert!(error.contains(named), "{error}");
        }
    }
}
