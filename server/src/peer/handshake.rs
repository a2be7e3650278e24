//! Who may be a peer.
//!
//! The dialler sends the command `PEER`, then a [`Hello`], and gets a [`Verdict`]. Both sides check
//! the layout, and that the other has the identity it had when they first met. So a wiped node can
//! never vote under its old place, and a node from another deployment never gets in.

use std::{io, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{
    AgreedTime,
    frame::{self, Inbound},
};
use crate::{
    codec,
    disk::roster::{Identity, Roster},
    env::{Env, Socket, offload},
    layout::{Layout, NodeId},
};

const DEADLINE: Duration = Duration::from_millis(1500);
/// Room for the layout of the largest deployment.
const MAX_HELLO_BYTES: usize = 1 << 20;
/// What a peer sends first.
pub const KNOCK: &[u8; 6] = b"PEER\r\n";
const ACCEPTED: &[u8; 5] = b"+OK\r\n";

#[derive(Serialize, Deserialize)]
struct Hello {
    secret: String,
    layout: Layout,
    to: NodeId,
    from: Card,
}

#[derive(Serialize, Deserialize)]
struct Card {
    node: NodeId,
    identity: Identity,
    wall_ms: u64,
}

type Verdict = Result<Card, Refusal>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refusal {
    pub cause: String,
    /// The refuser is part of a working cluster, so the fault is not with it.
    pub by_founded: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("{0}")]
    Unreachable(#[from] io::Error),
    #[error("it refuses this node: {}", .0.cause)]
    Refused(Refusal),
}

pub struct Doorman {
    env: Env,
    me: NodeId,
    identity: Identity,
    layout: Layout,
    secret: String,
    /// Owned by the job that saves it, so that no cancelled caller leaves two saves running.
    roster: Arc<tokio::sync::Mutex<Roster>>,
    pub time: AgreedTime,
}

impl Doorman {
    pub fn new(env: &Env, roster: Roster, secret: String) -> Self {
        Self {
            env: env.clone(),
            me: roster.me,
            identity: roster.identity,
            layout: roster.layout.clone(),
            secret,
            roster: Arc::new(roster.into()),
            time: AgreedTime::new(env.clock.clone()),
        }
    }

    pub fn me(&self) -> NodeId {
        self.me
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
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
            let disk = self.env.disk.clone();
            offload(&*self.env.disk, move || changed.save(&*disk).map(|()| *roster = changed))
                .await?;
        }
        Ok(result)
    }

    pub async fn dial(&self, to: NodeId) -> Result<(Socket, Inbound), DialError> {
        let meeting = async {
            let mut socket = self.env.network.connect(self.layout.addr(to)).await?;
            socket.write_all(KNOCK).await?;
            socket.flush().await?;
            let mut reply = [0; ACCEPTED.len()];
            socket.read_exact(&mut reply).await?;
            if reply != *ACCEPTED {
                return Err(io::Error::other("it is not a roostdb node of a cluster").into());
            }
            let (secret, layout) = (self.secret.clone(), self.layout.clone());
            send(&mut socket, &Hello { secret, layout, to, from: self.card() }).await?;
            let mut inbound = Inbound::new(MAX_HELLO_BYTES);
            let card =
                receive::<Verdict>(&mut socket, &mut inbound).await?.map_err(DialError::Refused)?;
            self.recognise(Card { node: to, ..card }).await?.map_err(io::Error::other)?;
            inbound.max_payload = frame::MAX_PAYLOAD_BYTES;
            Ok((socket, inbound))
        };
        tokio::time::timeout(DEADLINE, meeting).await.map_err(io::Error::from)?
    }

    /// Takes over a connection whose `PEER` has been answered.
    pub async fn admit(&self, socket: &mut Socket) -> io::Result<(NodeId, Inbound)> {
        let mut inbound = Inbound::new(MAX_HELLO_BYTES);
        let meeting = async {
            let checked = match receive::<Hello>(socket, &mut inbound).await {
                _ if !self.env.network.vouches_for(socket) => {
                    Err("it showed no TLS certificate".to_owned())
                }
                Ok(hello) => self.check(hello).await?,
                Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(error.to_string()),
                Err(error) => return Err(error),
            };
            let by_founded = self.is_founded().await;
            let verdict = checked.clone().map(|_| self.card());
            send(socket, &verdict.map_err(|cause| Refusal { cause, by_founded })).await?;
            checked.map_err(|cause| io::Error::new(io::ErrorKind::PermissionDenied, cause))
        };
        let caller = tokio::time::timeout(DEADLINE, meeting).await??;
        inbound.max_payload = frame::MAX_PAYLOAD_BYTES;
        Ok((caller, inbound))
    }

    async fn check(&self, hello: Hello) -> io::Result<Result<NodeId, String>> {
        let cause = if !bool::from(hello.secret.as_bytes().ct_eq(self.secret.as_bytes())) {
            "the peer secrets differ: give every node the same one".to_owned()
        } else if let Some(difference) = hello.layout.difference(&self.layout) {
            format!("{difference}. Give every founder the same --peers and --shards, or topology")
        } else if hello.to != self.me || hello.from.node == self.me {
            format!("two of the peers' addresses lead to {}", self.layout.addr(self.me))
        } else if hello.from.node.index() >= self.layout.nodes.len() {
            "it is not one of the peers".to_owned()
        } else {
            return self.recognise(hello.from).await;
        };
        Ok(Err(cause))
    }

    async fn recognise(&self, card: Card) -> io::Result<Result<NodeId, String>> {
        let known =
            self.update(|roster| *roster.met.entry(card.node).or_insert(card.identity)).await?;
        if known != card.identity {
            return Ok(Err(format!(
                "the node at {} has another identity than the one that joined this deployment: its \
                 data directory was wiped or belongs to another deployment. Start it on its own \
                 directory",
                self.layout.addr(card.node)
            )));
        }
        self.time.witness(card.node, card.wall_ms);
        Ok(Ok(card.node))
    }

    fn card(&self) -> Card {
        Card { node: self.me, identity: self.identity, wall_ms: self.time.own_ms() }
    }
}

async fn send(socket: &mut Socket, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = Vec::new();
    frame::append(frame::PING, &mut bytes, |out| codec::append(message, out));
    socket.write_all(&bytes).await?;
    socket.flush().await
}

async fn receive<T: DeserializeOwned>(socket: &mut Socket, inbound: &mut Inbound) -> io::Result<T> {
    codec::decode(&inbound.next(socket).await?.1)
}
