//! Redis, tuned for timelines.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, ensure};

use crate::load::Store;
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

pub struct Redis {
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
    pub const NAME: &str = "Redis";

    /// Starts it without persistence, for a fast load.
    pub async fn start(program: &Path, cores: &Cores) -> Result<Self> {
        let address = free_addresses(1)?[0];
        let server = Server::start(Self::NAME, program, cores, address, |command| {
            command.env("JE_MALLOC_CONF", "thp:always").env("MALLOC_CONF", "thp:always");
            command.args(["--port", &address.port().to_string()]);
            for (setting, value) in SETTINGS {
                command.arg(format!("--{setting}")).arg(value);
            }
        })?;
        let ready = async || Connection::open(address).await?.expect_loaded(server.pid()).await;
        server.eventually(ready).await?;
        Ok(Self { server, last_id: Rc::default() })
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
        Ok(format!(
            "Redis {} has huge pages, listpacks of 128, intsets, `appendfsync always` and no log \
             rewrites. A page is `LRANGE` then `MGET`; a post is `SMEMBERS` then a pipelined \
             fan-out that trims one time in 32. Redis stores its friend lists, while roostdb \
             rebuilds its own and also indexes every post for search. No post has a retry key.",
            self.open().await?.info().await?.text("redis_version")?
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
        Self::NAME
    }

    fn servers(&self) -> &[Server] {
        std::slice::from_ref(&self.server)
    }

    async fn connect(&self) -> Result<RedisSession> {
        let (connection, last_id) = (self.open().await?, Rc::clone(&self.last_id));
        Ok(RedisSession { connection, requests: Requests::default(), last_id })
    }
}
