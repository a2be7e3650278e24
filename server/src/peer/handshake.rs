//! Who may be a peer.
//!
//! The dialler sends the command `PEER`, then a [`Hello`], and gets a [`Verdict`]. Both sides check
//! that they were founded alike, and that the other has the identity that it had when they first met
//! or when it joined. So a wiped node can never vote under its old place, and a node from another
//! deployment never gets in. Whichever has the earlier layout takes the other's.

use std::{io, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use subtle::ConstantTimeEq;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::watch,
};

use super::{
    AgreedTime,
    frame::{self, Inbound},
};
use crate::{
    codec,
    disk::roster::Roster,
    env::{Env, Socket, offload},
    layout::{Applicant, Identity, Layout, NodeId},
};

pub(super) const DEADLINE: Duration = Duration::from_millis(1500);
/// Room for two layouts of the largest deployment.
const MAX_HELLO_BYTES: usize = 1 << 20;
/// What a peer sends first.
pub const KNOCK: &[u8; 6] = b"PEER\r\n";
pub(super) const ACCEPTED: &[u8; 5] = b"+OK\r\n";

#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub secret: String,
    pub purpose: Purpose,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Purpose {
    Peer { founding: Box<Layout>, to: NodeId, from: Card },
    Join(Applicant),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Card {
    node: NodeId,
    identity: Identity,
    wall_ms: u64,
    layout: Box<Layout>,
}

type Verdict = Result<Card, Refusal>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refusal {
    pub cause: String,
    /// The refuser is part of a working cluster, so the fault is not with it.
    pub by_founded: bool,
    /// For a node of this deployment, which may have dialled an address that has changed hands.
    layout: Option<Box<Layout>>,
}

pub(super) enum Caller {
    Peer(NodeId, Inbound),
    /// It awaits its answer.
    Applicant(Applicant),
}

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("{0}")]
    Unreachable(#[from] io::Error),
    #[error("it refuses this node: {}", .0.cause)]
    Refused(Refusal),
}

pub struct Doorman {
    pub(super) env: Env,
    me: NodeId,
    identity: Identity,
    pub founding: Layout,
    /// Each is durable before it is here.
    layouts: watch::Sender<Arc<Layout>>,
    /// `None` lets nobody in.
    secret: Option<String>,
    /// Owned by the job that saves it, so that no cancelled caller leaves two saves running.
    roster: Arc<tokio::sync::Mutex<Roster>>,
    pub time: AgreedTime,
}

impl Doorman {
    pub fn new(env: &Env, roster: Roster, secret: Option<String>) -> Self {
        Self {
            env: env.clone(),
            me: roster.me,
            identity: roster.identity,
            founding: roster.founding.clone(),
            layouts: watch::Sender::new(roster.layout.clone().into()),
            secret,
            roster: Arc::new(roster.into()),
            time: AgreedTime::new(env.clock.clone()),
        }
    }

    pub fn me(&self) -> NodeId {
        self.me
    }

    pub fn layout(&self) -> Arc<Layout> {
        self.layouts.borrow().clone()
    }

    pub fn watch_layout(&self) -> watch::Receiver<Arc<Layout>> {
        self.layouts.subscribe()
    }

    pub async fn is_founded(&self) -> bool {
        self.roster.lock().await.founded
    }

    /// The change is durable before anyone sees it.
    pub async fn update<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Roster) -> T + Send,
    ) -> io::Result<T> {
        let mut roster = self.roster.clone().lock_owned().await;
        let mut changed = roster.clone();
        let result = change(&mut changed);
        if changed != *roster {
            let (disk, layouts) = (self.env.disk.clone(), self.layouts.clone());
            let save = move || {
                changed.save(&*disk)?;
                if changed.layout.version > roster.layout.version {
                    layouts.send_replace(changed.layout.clone().into());
                }
                *roster = changed;
                Ok(())
            };
            offload(&*self.env.disk, save).await?;
        }
        Ok(result)
    }

    /// Takes a committed layout, if it is a later one and has no other node in this one's place.
    pub async fn adopt(&self, layout: Layout) -> io::Result<()> {
        let place = layout.nodes.get(self.me.index());
        if layout.version <= self.layout().version
            || !place.is_some_and(|place| place.identity.is_none_or(|it| it == self.identity))
        {
            return Ok(());
        }
        self.update(|roster| {
            if layout.version > roster.layout.version {
                roster.layout = layout;
            }
        })
        .await
    }

    /// Writes the identities of the founders that this node has met into a layout.
    pub async fn vouch(&self, layout: &mut Layout) {
        let met = self.roster.lock().await.met.clone();
        for (node, identity) in met.into_iter().chain([(self.me, self.identity)]) {
            if let Some(place) = layout.nodes.get_mut(node.index()) {
                place.identity.get_or_insert(identity);
            }
        }
    }

    pub async fn dial(&self, to: NodeId) -> Result<(Socket, Inbound), DialError> {
        let meeting = async {
            let layout = self.layout();
            let place = layout.nodes.get(to.index()).filter(|_| !layout.is_gone(to));
            let place = place.ok_or_else(|| io::Error::other("it is not in this node's layout"))?;
            let (mut socket, mut inbound) = knock(&self.env, &place.addr).await?;
            let (secret, founding) = (self.secret.clone(), self.founding.clone().into());
            let purpose = Purpose::Peer { founding, to, from: self.card() };
            send(&mut socket, &Hello { secret: secret.unwrap_or_default(), purpose }).await?;
            let card = match receive::<Verdict>(&mut socket, &mut inbound).await? {
                Ok(card) => card,
                Err(mut refusal) => {
                    if let Some(layout) = refusal.layout.take() {
                        self.adopt(*layout).await?;
                    }
                    return Err(DialError::Refused(refusal));
                }
            };
            self.recognise(Card { node: to, ..card }).await?.map_err(io::Error::other)?;
            inbound.max_payload = frame::MAX_PAYLOAD_BYTES;
            Ok((socket, inbound))
        };
        tokio::time::timeout(DEADLINE, meeting).await.map_err(io::Error::from)?
    }

    /// Takes over a connection whose `PEER` has been answered.
    pub(super) async fn admit(&self, socket: &mut Socket) -> io::Result<Caller> {
        let mut inbound = Inbound::new(MAX_HELLO_BYTES);
        let meeting = async {
            let purpose = match receive::<Hello>(socket, &mut inbound).await {
                _ if !self.env.network.vouches_for(socket) => {
                    Err("it showed no TLS certificate".to_owned())
                }
                Ok(Hello { secret, purpose }) => self.check_secret(&secret).map(|()| purpose),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(error.to_string()),
                Err(error) => return Err(error),
            };
            let (checked, layout) = match purpose {
                Ok(Purpose::Join(applicant)) => return Ok(Caller::Applicant(applicant)),
                Ok(Purpose::Peer { founding, to, from }) => {
                    let layout = self.layout();
                    let place = layout.nodes.get(from.node.index());
                    let is_known = place.is_some_and(|it| it.identity == Some(from.identity));
                    (self.check(&founding, to, from).await?, is_known.then_some(layout))
                }
                Err(cause) => (Err(cause), None),
            };
            let by_founded = self.is_founded().await;
            let layout = layout.map(|layout| Box::new((*layout).clone()));
            let verdict = checked.clone().map(|_| self.card());
            send(socket, &verdict.map_err(|cause| Refusal { cause, by_founded, layout })).await?;
            let node = checked.map_err(|it| io::Error::new(io::ErrorKind::PermissionDenied, it))?;
            inbound.max_payload = frame::MAX_PAYLOAD_BYTES;
            Ok(Caller::Peer(node, inbound))
        };
        tokio::time::timeout(DEADLINE, meeting).await?
    }

    fn check_secret(&self, given: &str) -> Result<(), String> {
        let Some(secret) = &self.secret else {
            return Err("it takes no peers until it is started with a peer secret that differs \
                        from its password: set --peer-secret-file or ROOSTDB_PEER_SECRET"
                .to_owned());
        };
        let is_right = bool::from(given.as_bytes().ct_eq(secret.as_bytes()));
        is_right.then_some(()).ok_or("the peer secrets differ: give every node the same one".into())
    }

    async fn check(
        &self,
        founding: &Layout,
        to: NodeId,
        from: Card,
    ) -> io::Result<Result<NodeId, String>> {
        Ok(Err(if let Some(difference) = founding.difference(&self.founding) {
            format!("{difference}. Give every founder the same --peers and --shards, or topology")
        } else if to != self.me || from.node == self.me {
            format!("two of the peers' addresses lead to {}", self.layout().addr(self.me))
        } else {
            return self.recognise(from).await;
        }))
    }

    async fn recognise(&self, card: Card) -> io::Result<Result<NodeId, String>> {
        let Card { node, identity, wall_ms, layout } = card;
        self.adopt(*layout).await?;
        let layout = self.layout();
        let Some(place) = layout.nodes.get(node.index()) else {
            return Ok(Err("it is not one of the peers".to_owned()));
        };
        let known = match place.identity {
            Some(known) => known,
            None => self.update(|roster| *roster.met.entry(node).or_insert(identity)).await?,
        };
        if known != identity {
            let addr = &place.addr;
            return Ok(Err(format!(
                "the node at {addr} has another identity than the one that joined this deployment: \
                 its data directory was wiped or belongs to another deployment. Start it on its \
                 own directory, or run `roostdb cluster remove {addr}` and start it with --join"
            )));
        }
        self.time.witness(node, wall_ms);
        Ok(Ok(node))
    }

    fn card(&self) -> Card {
        let (wall_ms, layout) = (self.time.own_ms(), Box::new((*self.layout()).clone()));
        Card { node: self.me, identity: self.identity, wall_ms, layout }
    }
}

pub(super) async fn knock(env: &Env, addr: &str) -> io::Result<(Socket, Inbound)> {
    let mut socket = env.network.connect(addr).await?;
    socket.write_all(KNOCK).await?;
    socket.flush().await?;
    let mut reply = [0; ACCEPTED.len()];
    socket.read_exact(&mut reply).await?;
    if reply != *ACCEPTED {
        return Err(io::Error::other("it is not a roostdb node, or has no room for a connection"));
    }
    Ok((socket, Inbound::new(MAX_HELLO_BYTES)))
}

pub(super) async fn send(socket: &mut Socket, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = Vec::new();
    frame::append(frame::PING, &mut bytes, |out| codec::append(message, out));
    socket.write_all(&bytes).await?;
    socket.flush().await
}

pub(super) async fn receive<T: DeserializeOwned>(
    socket: &mut Socket,
    inbound: &mut Inbound,
) -> io::Result<T> {
    codec::decode(&inbound.next(socket).await?.1)
}
