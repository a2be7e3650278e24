//! What the clients do, and how their answers are judged. Each feature is one module.
//!
//! While faults strike, workers call [`Feature::act`] and the features only record what came back.
//! Once the deployment is at rest, [`Feature::settle`] asks what became of the writes whose outcome
//! was unknown, which makes the [`Model`] exact, and [`Feature::audit`] reads everything through
//! every node. Last, [`Feature::check`] judges the records. A broken promise is a panic.

mod actor;
pub mod chance;
mod conversations;
mod graph;
pub mod health;
mod ids;
mod keys;
mod linear;
mod lists;
mod model;
mod pages;
mod pipelines;
mod search;
mod streams;
pub mod trace;
mod tweets;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use futures_util::future::{LocalBoxFuture, join_all};
use roostdb::layout::{Layout, NodeId};
use roostdb_client::Options;
use tokio::time::{Instant, sleep};

use self::{actor::Actor, model::Model};

const WORKERS: usize = 6;

type Step<'a> = LocalBoxFuture<'a, ()>;

/// A deployment, simulated or real, and the way to reach it.
#[derive(Clone)]
pub struct Target {
    pub layout: Rc<Layout>,
    /// With the dialer and the password.
    pub options: Options,
}

impl Target {
    fn nodes(&self) -> impl Iterator<Item = usize> {
        self.layout.node_ids().map(NodeId::index)
    }

    fn any_node(&self) -> usize {
        chance::pick(&self.nodes().collect::<Vec<_>>())
    }

    fn addr(&self, node: usize) -> &str {
        &self.layout.nodes[node].addr
    }

    fn seeded_options(&self) -> Options {
        Options { seed: Some(chance::any()), ..self.options.clone() }
    }
}

trait Feature {
    /// Makes a call or a few, at random.
    fn act<'a>(&'a self, actor: &'a Actor) -> Step<'a>;

    fn settle<'a>(&'a self, _: &'a Actor) -> Step<'a> {
        Box::pin(async {})
    }

    fn audit<'a>(&'a self, _: &'a Actor) -> Step<'a> {
        Box::pin(async {})
    }

    fn check(&self, _: &Model) {}
}

/// Each with its usual share of the acts.
fn features() -> Vec<(u32, Box<dyn Feature>)> {
    vec![
        (8, Box::new(tweets::Tweets::default())),
        (2, Box::new(graph::Graph::default())),
        (6, Box::new(streams::Streams::default())),
        (2, Box::new(search::Search::default())),
        (5, Box::new(conversations::Conversations::default())),
        (4, Box::new(keys::Keys::default())),
        (1, Box::new(lists::Lists::default())),
        (1, Box::new(ids::Ids::default())),
        (1, Box::new(pipelines::Pipelines)),
    ]
}

pub struct Workload {
    features: Vec<Box<dyn Feature>>,
    /// Places in `features`, each as often as its share in this run.
    lots: Vec<usize>,
    model: Rc<Model>,
    target: RefCell<Target>,
    is_stopped: Cell<bool>,
}

impl Workload {
    pub fn new(target: &Target) -> Rc<Self> {
        let (shares, features): (Vec<u32>, _) = features().into_iter().unzip();
        let lots = |(nth, share)| vec![nth; (share * chance::pick(&[1, 1, 4])) as usize];
        Rc::new(Self {
            features,
            lots: shares.into_iter().enumerate().flat_map(lots).collect(),
            model: Rc::default(),
            target: target.clone().into(),
            is_stopped: Cell::new(false),
        })
    }

    /// Bursts of acts, so that calls race, with rests between, so that a run is cheap.
    pub async fn work(self: Rc<Self>) {
        let started = Instant::now();
        let worker = async |number| {
            let mut target = self.target();
            let mut actor = Actor::worker(number, &target, &self.model).await;
            while !self.is_stopped.get() {
                // Some workers go to the nodes that have joined, and some must follow by themselves.
                if !number.is_multiple_of(4) && !target.nodes().eq(self.target().nodes()) {
                    target = self.target();
                    actor = Actor::worker(number, &target, &self.model).await;
                }
                self.features[chance::pick(&self.lots)].act(&actor).await;
                if chance::one_in(4) {
                    sleep(Self::rest(started)).await;
                }
            }
        };
        join_all((0..WORKERS).map(worker)).await;
    }

    /// Rests end on a common beat, so that the workers' bursts meet.
    fn rest(started: Instant) -> Duration {
        const BEAT: u64 = 170;
        Duration::from_millis(
            BEAT * chance::within(1..=3) - started.elapsed().as_millis() as u64 % BEAT,
        )
    }

    pub fn target(&self) -> Target {
        self.target.borrow().clone()
    }

    pub fn note_layout(&self, layout: Layout) {
        let known = &mut self.target.borrow_mut().layout;
        if layout.version > known.version {
            *known = layout.into();
        }
    }

    pub fn stop(&self) {
        self.is_stopped.set(true);
    }

    pub async fn audit(self: Rc<Self>) {
        let target = self.target();
        let auditor = |node| Actor::auditor(node, &target, &self.model);
        let first = auditor(target.any_node());
        self.model.rested_at.set(Some(actor::moment()));
        for feature in &self.features {
            feature.settle(&first).await;
        }
        self.model.settled_at.set(Some(actor::moment()));
        let auditors: Vec<Actor> = target.nodes().map(auditor).collect();
        let audits = auditors.iter().flat_map(|by| self.features.iter().map(|what| what.audit(by)));
        join_all(audits).await;
    }

    pub fn check(&self) {
        self.features.iter().for_each(|feature| feature.check(&self.model));
    }
}
