//! Redis or its fork Valkey, tuned for timelines.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::{Result, ensure};

use crate::load::Store;
use crate::options::Options;
use crate::process::{Cores, Server, free_addresses};
use crate::resp::{Connection, Requests};

const SETTINGS: [(&str, &str); 9] = [
    ("bind", "127.0.0.1"),
    ("list-max-listpack-size", "128"),
    ("set-max-intset-entries", "100000000"),
    ("disable-thp", "no"),
    ("appendfsync", "always"),
    // Redis is spared snapshots and log rewrites, though roostdb pays for its own.
    ("save", ""),
    ("auto-aof-rewrite-percentage", "0"),
    ("rdbcompression", "no"),
    ("latency-tracking", "no"),
];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Peer {
    Redis,
    Valkey,
}

impl Peer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Redis => "Redis",
            Self::Valkey => "Valkey",
        }
    }
}

pub struct Redis {
    peer: Peer,
    server: Server,
    last_id: Rc<Cell<u64>>,
}

pub struct RedisSession {
    pub connection: Connection,
    pub requests: Requests,
    /// Clients make up tweet IDs, which costs Redis nothing.
    pub last_id: Rc<Cell<u64>>,
}

impl Redis {
    /// Starts it without persistence, for a fast load.
    pub async fn start(options: &Options, peer: Peer, cores: &Cores) -> Result<Self> {
        let program = match peer {
            Peer::Redis => &options.redis,
            Peer::Valkey => &options.valkey,
        };
        let address = free_addresses(1)?[0];
        let server = Server::start(peer.name(), program, cores, address, |command| {
            command.env("JE_MALLOC_CONF", "thp:always").env("MALLOC_CONF", "thp:always");
            command.args(["--port", &address.port().to_string()]);
            for (setting, value) in SETTINGS {
                command.arg(format!("--{setting}")).arg(value);
            }
        })?;
        let ready = async || Connection::open(address).await?.expect_loaded(server.pid()).await;
        server.eventually(ready).await?;
        Ok(Self { peer, server, last_id: Rc::default() })
    }

    /// From here on Redis syncs every write before it answers.
    pub async fn make_durable(&self) -> Result<()> {
        self.open().await?.call(&["CONFIG", "SET", "appendonly", "yes"]).await?.ok()?;
        let rewritten = async || {
            let info = self.open().await?.info().await?;
            info.expect("aof_enabled", 1)?;
            info.expect("aof_rewrite_scheduled", 0)?;
            info.expect("aof_rewrite_in_progress", 0)?;
            ensure!(info.text("aof_last_bgrewrite_status")? == "ok", "cannot write the log");
            Ok(())
        };
        self.server.eventually(rewritten).await
    }

    pub async fn describe(&self) -> Result<String> {
        let name = self.name();
        Ok(format!(
            "{name} {} has huge pages, listpacks of 128, intsets, `appendfsync always` and no log \
             rewrites. A page is `LRANGE` then `MGET`; a post is `SMEMBERS` then a pipelined \
             fan-out that trims one time in 32. {name} stores its friend lists, while roostdb \
             rebuilds its own and also indexes every post for search. No post has a retry key.",
            self.open().await?.info().await?.text(&format!("{}_version", name.to_lowercase()))?
        ))
    }

    pub fn server_mut(&mut self) -> &mut Server {
        &mut self.server
    }

    pub async fn open(&self) -> Result<Connection> {
        Connection::open(self.server.address).await
    }
}

impl Store for Redis {
    type Session = RedisSession;

    fn name(&self) -> &'static str {
        self.peer.name()
    }

    fn servers(&self) -> &[Server] {
        std::slice::from_ref(&self.server)
    }

    async fn connect(&self) -> Result<RedisSession> {
        let (connection, last_id) = (self.open().await?, Rc::clone(&self.last_id));
        Ok(RedisSession { connection, requests: Requests::default(), last_id })
    }
}
