//! Scripted nodes on an in-memory network.

use std::{io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use roostdb_client::{Client, Dialer, Dialing, Options, Transport};
use roostdb_protocol::{
    limits::RequestLimits,
    resp::{Replies, Requests, Version},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    time::{Instant, sleep},
};

/// What a node does with a request.
pub enum Act {
    /// Sends this, in which `|` stands for CRLF.
    Reply(String),
    HangUp,
    Stall,
}

pub fn reply(text: impl Into<String>) -> Act {
    Act::Reply(text.into())
}

/// A request, other than a greeting or a probe, that reached a node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Seen {
    pub at: Duration,
    pub node: String,
    pub connection: usize,
    pub words: Vec<String>,
}

type Script = Box<dyn FnMut(&Seen) -> Act + Send>;

/// Two shards with half the slots each, and a replica of both on each of the nodes a, b and c.
pub struct State {
    pub leaders: [&'static str; 2],
    pub paused: Vec<&'static str>,
    pub refusing: Vec<&'static str>,
    pub seen: Vec<Seen>,
    /// The most requests that one read of a connection has brought.
    pub largest_batch: usize,
    connections: usize,
    started: Instant,
    script: Script,
}

#[derive(Clone)]
pub struct Network(pub Arc<Mutex<State>>);

impl Network {
    pub async fn start(script: impl FnMut(&Seen) -> Act + Send + 'static) -> (Self, Client) {
        Self::start_with(Options::default(), script).await
    }

    pub async fn start_with(
        options: Options,
        script: impl FnMut(&Seen) -> Act + Send + 'static,
    ) -> (Self, Client) {
        let network = Self(Arc::new(Mutex::new(State {
            leaders: ["a", "b"],
            paused: Vec::new(),
            refusing: Vec::new(),
            seen: Vec::new(),
            largest_batch: 0,
            connections: 0,
            started: Instant::now(),
            script: Box::new(script),
        })));
        let dialer = Arc::new(network.clone());
        let options = Options { dialer, seed: Some(7), ..options };
        (network, Client::connect_with(&["a"], options).await.unwrap())
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.0.lock().seen.clone()
    }

    /// The nodes that the requests reached, in order.
    pub fn nodes(&self) -> String {
        self.seen().into_iter().map(|seen| seen.node).collect()
    }

    async fn serve(
        self,
        node: String,
        connection: usize,
        mut stream: DuplexStream,
    ) -> io::Result<()> {
        let mut requests = Requests::default();
        requests.buffer().reserve(1 << 16);
        while stream.read_buf(requests.buffer()).await? > 0 {
            while self.0.lock().paused.contains(&node.as_str()) {
                sleep(Duration::from_millis(100)).await;
            }
            requests.parse(RequestLimits::TRUSTED, usize::MAX).unwrap();
            let text = |word: &[u8]| String::from_utf8_lossy(word).into_owned();
            let batch: Vec<Vec<String>> =
                requests.iter().map(|words| words.unwrap().map(text).collect()).collect();
            requests.consume();
            let len = batch.len();
            for words in batch {
                let act = self.0.lock().act(&node, connection, words, len);
                match act {
                    Act::Reply(text) => {
                        stream.write_all(text.replace('|', "\r\n").as_bytes()).await?
                    }
                    Act::HangUp => return Ok(()),
                    Act::Stall => std::future::pending().await,
                }
            }
        }
        Ok(())
    }
}

impl State {
    fn act(&mut self, node: &str, connection: usize, words: Vec<String>, batch: usize) -> Act {
        self.largest_batch = self.largest_batch.max(batch);
        match words[0].as_str() {
            "HELLO" | "CONSISTENCY" => reply("+OK|"),
            "CLUSTER" => reply(self.map()),
            _ => {
                let seen =
                    Seen { at: self.started.elapsed(), node: node.into(), connection, words };
                self.seen.push(seen.clone());
                (self.script)(&seen)
            }
        }
    }

    fn map(&self) -> String {
        let mut map = Replies::new(Version::Resp3);
        map.array(2);
        for (shard, leader) in self.leaders.into_iter().enumerate() {
            map.map(5);
            ["cluster", "main", "leader", leader, "shard"].iter().for_each(|word| map.bulk(word));
            map.integer(shard);
            map.bulk("slots");
            map.array(2);
            map.integer(shard * 8192);
            map.integer(shard * 8192 + 8191);
            map.bulk("replicas");
            map.array(3);
            ["a", "b", "c"].iter().for_each(|node| map.bulk(node));
        }
        String::from_utf8(map.bytes).unwrap()
    }
}

impl Dialer for Network {
    fn dial<'a>(&'a self, addr: &'a str) -> Dialing<'a> {
        Box::pin(async move {
            let mut state = self.0.lock();
            if state.refusing.contains(&addr) {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            state.connections += 1;
            let (near, far) = tokio::io::duplex(1 << 16);
            tokio::spawn(self.clone().serve(addr.to_owned(), state.connections, far));
            Ok(Box::new(near) as Box<dyn Transport>)
        })
    }
}
