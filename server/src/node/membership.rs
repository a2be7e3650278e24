//! Which deployment a node belongs to: what it is told, held against what it has stored.

use std::{io, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{
    disk::roster::Roster,
    env::{Env, Listener},
    layout::{Applicant, Identity, LONE, Layout, NodeId, Topology},
    net,
    peer::{JoinError, Welcome, answer_knock, ask_to_join},
    settings::Settings,
};

const ASK_AGAIN: Duration = Duration::from_millis(250);
/// How long the sponsor may fail to reach this node: a new name takes a moment to resolve.
const REACH_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub enum Membership {
    /// Whatever the data directory says, or else a lone node.
    Unstated { shards: Option<u16> },
    /// `addr` is how the topology names this node.
    Founder { topology: Topology, addr: String },
    /// Without `addr`, peers reach this node where it listens.
    Joiner { sponsor: String, addr: Option<String>, cluster: Option<String> },
}

impl Membership {
    /// A joiner that has yet to be let in gets a roster with nothing but its identity.
    pub(super) fn reconcile(
        &self,
        stored: Option<Roster>,
        fresh: impl FnOnce() -> Identity,
    ) -> Result<Roster, String> {
        let identity = stored.as_ref().map_or_else(fresh, |stored| stored.identity);
        if let Some(Roster { layout, me, .. }) =
            stored.as_ref().filter(|it| it.layout.is_gone(it.me))
        {
            return Err(format!(
                "this node, {}, was removed from its deployment: to join again, use an empty --data",
                layout.addr(*me)
            ));
        }
        // Until it is founded a node has no data, so its flags can still be put right.
        let is_used = |stored: &Roster| stored.founded || stored.founding.origin.is_some();
        let (layout, me) = match (self, stored.as_ref().filter(|it| !it.layout.nodes.is_empty())) {
            (Self::Joiner { sponsor, addr, .. }, Some(stored)) if is_used(stored) => {
                return check_rejoin(stored, sponsor, addr.as_deref()).map(|()| stored.clone());
            }
            (Self::Joiner { .. }, _) => (Layout::default(), NodeId(0)),
            (Self::Unstated { shards }, Some(stored)) => {
                let count = stored.founding.shards.len();
                return match shards.filter(|&shards| usize::from(shards) != count) {
                    None => Ok(stored.clone()),
                    Some(shards) => {
                        Err(mismatch(&format!("the shard counts differ: {shards} against {count}")))
                    }
                };
            }
            (Self::Unstated { shards }, None) => {
                (Topology::single(vec![LONE.into()], *shards).lay_out()?, NodeId(0))
            }
            (Self::Founder { topology, addr }, stored) => {
                let mut layout = topology.lay_out()?;
                if let Some(Layout { origin: Some(origin), placement, .. }) =
                    stored.map(|stored| &stored.founding)
                {
                    layout = layout.restored(*origin, placement.clone());
                }
                let me = layout.find(addr).ok_or_else(|| {
                    format!("{addr} is not among the peers: add it, or say which of them this node is with --advertise")
                })?;
                (layout, me)
            }
        };
        match stored {
            Some(stored) if stored.founding == layout && stored.me == me => Ok(stored),
            Some(stored) if is_used(&stored) => {
                Err(mismatch(&match layout.difference(&stored.founding) {
                    _ if stored.sponsor.is_some() => "it holds a node that joined".to_owned(),
                    Some(_) if stored.founding.is_lone() => "it holds a lone node".to_owned(),
                    Some(difference) => difference,
                    None => format!("it belongs to the node at {}", layout.addr(stored.me)),
                }))
            }
            _ => Ok(Roster::unfounded(identity, me, layout)),
        }
    }
}

/// The line that made a node join also restarts it, and nothing else passes for that.
fn check_rejoin(stored: &Roster, sponsor: &str, addr: Option<&str>) -> Result<(), String> {
    let Roster { layout, me, .. } = stored;
    let knows =
        |first: &String| first == sponsor || layout.nodes.iter().any(|it| it.addr == sponsor);
    let cause = match &stored.sponsor {
        None => "it holds a founder of a deployment".to_owned(),
        Some(first) if !knows(first) => {
            format!("its node joined through {first}, and knows no {sponsor}")
        }
        Some(_) if addr.is_some_and(|addr| addr != layout.addr(*me)) => {
            format!("it belongs to the node at {}", layout.addr(*me))
        }
        Some(_) => return Ok(()),
    };
    Err(format!(
        "cannot join with a used data directory: {cause}. Start that as before, or use an empty --data"
    ))
}

fn mismatch(cause: &str) -> String {
    format!(
        "the flags do not match the data directory: {cause}. Use the flags it was founded with, or another --data"
    )
}

pub(super) async fn join(
    env: &Env,
    settings: &Settings,
    listener: &dyn Listener,
    applicant: Applicant,
) -> io::Result<Roster> {
    let (sponsor, identity) = (&applicant.reached, applicant.identity);
    let answer_knocks = async {
        loop {
            tokio::spawn(answer_knock(net::accept(listener).await.0, identity));
        }
    };
    let answer = tokio::select! {
        biased;
        answer = apply(env, settings, &applicant) => answer,
        never = answer_knocks => never,
    };
    let Welcome { founding, layout } = answer
        .map_err(|cause| io::Error::other(format!("{sponsor} refuses this node: {cause}")))?;
    let me = layout.nodes.iter().position(|node| node.identity == Some(identity));
    let me = me.ok_or_else(|| io::Error::other(format!("{sponsor} gave this node no place")))?;
    let founder = Roster::unfounded(identity, NodeId(me as u32), founding);
    Ok(Roster { layout, sponsor: Some(sponsor.clone()), founded: true, ..founder })
}

/// Asks until it is let in or refused. The identity is on disk, so a repeat gets the same place.
async fn apply(env: &Env, settings: &Settings, applicant: &Applicant) -> Result<Welcome, String> {
    let (mut told, mut unreached_since) = (String::new(), None);
    loop {
        let secret = settings.peer_key().unwrap_or_default();
        let cause = match ask_to_join(env, secret, applicant.clone()).await {
            Ok(welcome) => return Ok(welcome),
            Err(JoinError::Refused(cause)) => return Err(cause),
            Err(JoinError::Unreached(cause)) => {
                if unreached_since.get_or_insert_with(Instant::now).elapsed() > REACH_PATIENCE {
                    return Err(cause);
                }
                cause
            }
            Err(JoinError::Unanswered(cause)) => {
                unreached_since = None;
                cause
            }
        };
        if cause != told {
            tracing::info!(peer = applicant.reached, "waiting to join: {cause}");
            told = cause;
        }
        sleep(ASK_AGAIN).await;
    }
}
