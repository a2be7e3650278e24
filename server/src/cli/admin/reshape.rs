//! The tasks that change a deployment's shape. Each asks once, and then watches the layout until
//! that has come about. Stopping one stops only the watching.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressFinish};
use tokio::time::sleep;

use crate::{
    cli::{
        announce,
        nodes::Nodes,
        target::{Target, explain},
    },
    cluster::admin::{FORMAT, Report, Request},
    layout::{LONE, Layout, NodeId, ShardId},
};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// How long the deployment may give no answer to a request, and then to the watching.
const REQUEST_PATIENCE: Duration = Duration::from_secs(5);
const WATCH_PATIENCE: Duration = Duration::from_secs(60);
/// How often the watching asks whether a node is holding things up.
const SURVEY_EVERY: Duration = Duration::from_secs(5);

pub struct Operator {
    nodes: Nodes,
    /// Stands for a lone node's own.
    addr: String,
    down: BTreeSet<NodeId>,
    /// The node that answered last.
    asked: NodeId,
    layout: Layout,
}

impl Operator {
    pub async fn new(target: &Target) -> anyhow::Result<Self> {
        Self::begin(target, Request::Nothing).await
    }

    async fn begin(target: &Target, request: Request) -> anyhow::Result<Self> {
        let (nodes, addr) = (Nodes::find(target, "CHANGE", FORMAT).await?, target.addr.clone());
        let Report { by, layout, down } = Report::default();
        let mut operator = Self { nodes, addr, down, asked: by, layout };
        operator.ask(request, REQUEST_PATIENCE).await?;
        Ok(operator)
    }

    /// Shows what the list of shards cannot: zones, nodes with no replica, and changes.
    pub async fn survey(target: &Target) -> anyhow::Result<()> {
        let Self { layout, down, .. } = Self::begin(target, Request::Survey).await?;
        for node in layout.node_ids() {
            let (place, hosted) = (&layout.nodes[node.index()], layout.hosted_by(node).count());
            let leaving = layout.shards.iter().flat_map(|shard| &shard.outgoing);
            let leaving = leaving.filter(|seat| seat.node == node).count();
            let notes = [
                place.zone.as_ref().map(|zone| format!("zone {zone}")),
                (hosted == 0).then(|| "no replicas".to_owned()),
                (leaving > 0)
                    .then(|| format!("still needed by {leaving} shards that it is leaving")),
            ];
            if let Some(notes) = notes.into_iter().flatten().reduce(|all, one| all + "  " + &one) {
                let state = if down.contains(&node) { "  DOWN" } else { "" };
                let cluster = &layout.clusters[place.cluster];
                announce(format_args!("node {}  cluster {cluster}  {notes}{state}", place.addr));
            }
        }
        under_way(&layout).inspect(|work| announce(format_args!("Under way: {work}")));
        Ok(())
    }

    pub async fn remove(mut self, addr: &str) -> anyhow::Result<()> {
        let Some(node) = self.layout.find(addr) else {
            let known: Vec<_> = self.layout.node_ids().map(|node| self.layout.addr(node)).collect();
            if !self.layout.nodes.iter().any(|gone| gone.addr == addr) {
                bail!("{addr} is not a node of this deployment, which has {}", known.join(", "));
            }
            announce(format_args!("{addr} has been removed already."));
            return Ok(());
        };
        let hosted: Vec<ShardId> = self.layout.hosted_by(node).collect();
        self.ask(Request::Remove(node), REQUEST_PATIENCE).await?;
        self.watch(|layout| layout.is_gone(node)).await?;
        hosted.into_iter().for_each(|shard| self.show(shard));
        announce(format_args!("Removed {addr}. If it is running, it stops by itself."));
        Ok(())
    }

    pub async fn add_shard(mut self, cluster: Option<&str>) -> anyhow::Result<()> {
        let layout = &self.layout;
        let cluster = cluster.map_or(Ok(layout.cluster_of(self.asked)), |name| {
            layout.find_cluster(name).with_context(|| {
                format!(
                    "there is no cluster {name}, only {}: begin one with `roostdb serve --join ADDR --cluster {name}`",
                    layout.clusters.join(", ")
                )
            })
        })?;
        let shard = ShardId(layout.shards.len() as u16);
        self.ask(Request::AddShard { shard, cluster }, REQUEST_PATIENCE).await?;
        self.watch(|layout| !layout.shards[shard.index()].is_changing).await?;
        self.show(shard);
        announce(format_args!("Added shard {shard}. `roostdb cluster rebalance` gives it slots."));
        Ok(())
    }

    pub async fn move_slots(mut self, from: u16, to: u16, count: usize) -> anyhow::Result<()> {
        let (from, to, epoch) = (ShardId(from), ShardId(to), self.layout.placement.epoch());
        self.ask(Request::MoveSlots { from, to, count, epoch }, REQUEST_PATIENCE).await?;
        self.watch(|layout| layout.placement.epoch() > epoch).await?;
        announce(format_args!("Moved {count} slots from shard {from} to shard {to}."));
        Ok(())
    }

    pub async fn rebalance(mut self, is_dry_run: bool) -> anyhow::Result<()> {
        let (steps, _) = self.layout.plan();
        if let Some(work) = under_way(&self.layout) {
            announce(format_args!("Under way: {work}"));
        }
        for (number, step) in (1..).zip(&steps) {
            announce(format_args!("{number:>3}. {}", self.layout.describe(step)));
        }
        if is_dry_run {
            announce(format_args!("{} steps to go. Nothing was changed.", steps.len()));
            return Ok(());
        }
        self.ask(Request::Rebalance, REQUEST_PATIENCE).await?;
        self.watch(|layout| !layout.is_rebalancing && layout.is_settled()).await?;
        self.await_leaders().await?;
        announce(format_args!("Replicas, leaders and slots are even."));
        Ok(())
    }

    async fn await_leaders(&self) -> anyhow::Result<()> {
        let started = Instant::now();
        while started.elapsed() < WATCH_PATIENCE {
            let shards = self.nodes.current().shards().await.unwrap_or_default();
            let is_led = |it: &roostdb_client::ShardInfo| it.leader.as_ref() == it.replicas.first();
            if !shards.is_empty() && shards.iter().all(is_led) {
                return Ok(());
            }
            sleep(LOOK_EVERY).await;
        }
        bail!("replicas and slots are even, but not the leaders: see `roostdb cluster status`")
    }

    fn show(&self, shard: ShardId) {
        announce(format_args!("shard {shard} is on {}", addrs(&self.layout, shard)));
    }

    async fn ask(&mut self, request: Request, patience: Duration) -> anyhow::Result<()> {
        let started = Instant::now();
        loop {
            match self.nodes.ask(&request).await {
                Ok(Report { by, mut layout, down }) => {
                    let lone = layout.nodes.iter_mut().filter(|node| node.addr == LONE);
                    lone.for_each(|node| node.addr.clone_from(&self.addr));
                    (self.asked, self.layout, self.down) = (by, layout, down);
                    return Ok(());
                }
                Err(error) if error.is_transient() && started.elapsed() < patience => {
                    sleep(LOOK_EVERY).await
                }
                Err(error) => return Err(explain(error)),
            }
        }
    }

    /// Prints a line for each piece of work that it sees begin.
    async fn watch(&mut self, is_done: impl Fn(&Layout) -> bool) -> anyhow::Result<()> {
        let (spinner, started) =
            (ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear), Instant::now());
        let (mut shown, mut surveyed) = (None, started);
        while !is_done(&self.layout) {
            let work = under_way(&self.layout);
            if let Some(work) = work.as_ref().filter(|_| work != shown) {
                let left = match self.layout.is_rebalancing {
                    true => format!(" ({} steps to follow)", self.layout.plan().0.len()),
                    false => String::new(),
                };
                spinner.suspend(|| {
                    eprintln!("{:>6.1} s  {work}{left}", started.elapsed().as_secs_f64())
                });
            }
            shown = work;
            spinner.tick();
            if surveyed.elapsed() > SURVEY_EVERY
                && self.ask(Request::Survey, Duration::ZERO).await.is_ok()
            {
                let needed = self.down.iter().map(|node| &self.layout.nodes[node.index()]);
                for addr in needed.filter(|node| !node.is_removed).map(|node| &node.addr) {
                    spinner.suspend(|| eprintln!("{addr} does not answer: start it, or remove it"));
                }
                surveyed = Instant::now();
            }
            sleep(LOOK_EVERY).await;
            let looked = self.ask(Request::Nothing, WATCH_PATIENCE).await;
            looked.context("lost sight of the deployment, which goes on with this once it can")?;
        }
        Ok(())
    }
}

fn addrs(layout: &Layout, shard: ShardId) -> String {
    let replicas = layout.shards[shard.index()].replicas.iter();
    replicas.map(|seat| layout.addr(seat.node)).collect::<Vec<_>>().join(", ")
}

fn under_way(layout: &Layout) -> Option<String> {
    let moving = layout.moving.iter().map(|what| {
        let count = what.after.slot_count(what.to) - layout.placement.slot_count(what.to);
        format!("moving {count} slots from shard {} to shard {}", what.from, what.to)
    });
    let changing = layout.shard_ids().filter(|shard| layout.shards[shard.index()].is_changing);
    let copying =
        changing.map(|shard| format!("settling shard {shard} on {}", addrs(layout, shard)));
    moving.chain(copying).reduce(|all, one| format!("{all}; {one}"))
}
