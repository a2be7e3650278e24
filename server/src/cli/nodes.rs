//! Requests in this program's own encoding. If the node that was named fails, the others take its
//! place.

use std::{collections::BTreeSet, time::Duration};

use bytes::Bytes;
use roostdb_client::{Client, Error, Options, ShardInfo};
use serde::{Serialize, de::DeserializeOwned};

use super::target::{Target, explain};
use crate::codec;

/// A request is a barrier and a few writes, each of which may wait for an election.
const DEADLINE: Duration = Duration::from_secs(15);

pub struct Nodes {
    /// The first is the one to ask.
    clients: Vec<Client>,
    subcommand: &'static str,
    format: u32,
}

impl Nodes {
    pub async fn find(
        target: &Target,
        subcommand: &'static str,
        format: u32,
    ) -> anyhow::Result<Self> {
        let options =
            Options { deadline: DEADLINE, silence: DEADLINE, retries: 0, ..target.options()? };
        let named = Client::for_node(&target.addr, options.clone());
        let shards = named.shards().await.map_err(explain)?;
        let others = replica_addrs(&shards).into_iter().filter(|&addr| addr != target.addr);
        let others = others.map(|addr| Client::for_node(addr, options.clone()));
        Ok(Self { clients: [named].into_iter().chain(others).collect(), subcommand, format })
    }

    pub fn current(&self) -> &Client {
        &self.clients[0]
    }

    /// The request must be safe to repeat.
    pub async fn ask<A: DeserializeOwned>(&mut self, request: impl Serialize) -> Result<A, Error> {
        let (request, mut untried) = (codec::encode(&(self.format, request)), self.clients.len());
        loop {
            untried -= 1;
            match self.current().command(&[b"CLUSTER", self.subcommand.as_bytes(), &request]).await
            {
                Err(Error::Unreachable { .. } | Error::TimedOut) if untried > 0 => {
                    self.clients.rotate_left(1)
                }
                reply => {
                    let answer = codec::decode(&reply?.decode::<Bytes>()?);
                    return answer.map_err(|error| Error::BadReply(error.to_string()));
                }
            }
        }
    }
}

pub fn replica_addrs(shards: &[ShardInfo]) -> BTreeSet<&str> {
    shards.iter().flat_map(|shard| &shard.replicas).map(|addr| &addr[..]).collect()
}
