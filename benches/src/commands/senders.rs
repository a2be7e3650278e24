//! The three ways in which a row is sent: as RESP, by the Rust client, and to Redis.

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use roostdb_client::{Client, Tweet};
use roostdb_protocol::Slot;
use roostdb_protocol::command::{self, Shape, Spec};

use super::table::{Expected, Words};
use crate::load::{Session, Store};
use crate::process::Server;
use crate::resp::{Reply, Requests};
use crate::stores::{RedisSession, Roost};
use crate::timeline::on_roost::Command;

pub struct Call {
    spec: &'static Spec,
    words: Words,
    expected: Expected,
}

/// Redis's commands for one operation, in two round trips.
pub struct Trips(pub Vec<Words>, pub Vec<Words>);

/// A deployment behind one client, which all sessions share as an application's tasks would.
pub struct Routed<'a>(pub &'a Roost, pub Client);

impl Call {
    pub fn new(words: Words, expected: Expected) -> Result<Self> {
        let spec = command::find(words[0].as_bytes()).context("there is no such command")?;
        Ok(Self { spec, words, expected })
    }
}

impl Command for &Call {
    fn slot(&self) -> Slot {
        self.spec.slot(self.words.get(1).map(String::as_bytes)).unwrap_or(Slot(0))
    }

    fn encode(&self, requests: &mut Requests) {
        encode(&self.words, requests);
    }

    fn check(&self, reply: Reply<'_>) -> Result<()> {
        self.expected.check(reply)
    }
}

impl Store for Routed<'_> {
    type Session = Client;

    fn name(&self) -> &'static str {
        "roostdb-client"
    }

    fn servers(&self) -> &[Server] {
        self.0.servers()
    }

    async fn connect(&self) -> Result<Client> {
        Ok(self.1.clone())
    }
}

impl Session<&Call> for Client {
    async fn perform(&mut self, batch: &[&Call]) -> Result<()> {
        let call = async |call: &&Call| {
            let reply = self.command(&call.words).await?;
            match call.spec.reply {
                Shape::Tweet => drop(reply.decode::<Tweet>()?),
                Shape::Tweets if !call.words.iter().any(|word| word == "IDS") => {
                    drop(reply.decode::<Vec<Tweet>>()?);
                }
                _ => drop(reply.value()?),
            }
            call.expected.check(Reply::new(reply.bytes()))
        };
        try_join_all(batch.iter().map(&call)).await.map(drop)
    }
}

impl Session<&Trips> for RedisSession {
    async fn perform(&mut self, batch: &[&Trips]) -> Result<()> {
        let Self { connection, requests, .. } = self;
        batch.iter().flat_map(|trips| &trips.0).for_each(|words| encode(words, requests));
        connection.send(requests).await?;
        let mut due = 0;
        for Trips(first, second) in batch {
            for _ in 1..first.len() {
                connection.reply().await?;
            }
            let last = connection.reply().await?.rest();
            for words in second {
                due += encode_with(words, Reply::new(last), requests)?;
            }
        }
        connection.send(requests).await?;
        for _ in 0..due {
            connection.reply().await?;
        }
        Ok(())
    }
}

fn encode(words: &[String], requests: &mut Requests) {
    requests.begin(words.len());
    for word in words {
        requests.word(word.as_bytes());
    }
}

/// Fills in `{all}` or `{each}`, and gives the number of commands that this made.
fn encode_with(words: &[String], mut items: Reply<'_>, requests: &mut Requests) -> Result<usize> {
    let count = items.array()?;
    if let [name, all] = words
        && all == "{all}"
    {
        requests.begin(1 + count).word(name.as_bytes()).encoded(items.rest());
        return Ok(1);
    }
    let commands = if words.iter().any(|word| word.ends_with("{each}")) { count } else { 1 };
    for _ in 0..commands {
        requests.begin(words.len());
        for word in words {
            match word.strip_suffix("{each}") {
                Some(prefix) => requests.joined(&[prefix.as_bytes(), items.bytes()?]),
                None => requests.word(word.as_bytes()),
            };
        }
    }
    Ok(commands)
}
