//! Three members of etcd with its default settings, through its gRPC API.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytes::{BufMut, Bytes};
use h2::client::SendRequest;
use prost::Message;
use tokio::net::TcpStream;

use super::CLUSTER_NODES;
use crate::failover::Replicated;
use crate::load::{Session, Store};
use crate::process::{Cores, Server, free_addresses};
use crate::timeline::Op;

/// A gRPC message follows a compression flag and its length.
const PREFIX_BYTES: usize = 5;

pub struct Etcd {
    members: Vec<Server>,
    /// Sessions share one connection to the leader, which lets etcd batch its reads and writes.
    leader: Option<Channel>,
}

#[derive(Clone)]
pub struct Channel {
    streams: SendRequest<Bytes>,
    authority: http::uri::Authority,
}

#[derive(Message)]
struct PutRequest {
    #[prost(bytes, tag = 1)]
    key: Vec<u8>,
    #[prost(bytes, tag = 2)]
    value: Vec<u8>,
}

/// The answer to a put, or to a request for the status, which adds the leader.
#[derive(Message)]
struct Response {
    #[prost(message, required, tag = 1)]
    header: Header,
    #[prost(uint64, tag = 4)]
    leader: u64,
}

#[derive(Clone, Message)]
struct Header {
    #[prost(uint64, tag = 2)]
    member_id: u64,
}

impl Etcd {
    pub const NAME: &str = "etcd";

    pub async fn start(program: &Path, cores: &Cores) -> Result<Self> {
        let addresses = free_addresses(2 * CLUSTER_NODES)?;
        let (clients, peers) = addresses.split_at(CLUSTER_NODES);
        let founders: Vec<String> =
            peers.iter().map(|peer| format!("{}=http://{peer}", peer.port())).collect();
        let start = |(&client, peer): (&SocketAddr, &SocketAddr)| {
            Server::start(Self::NAME, program, cores, client, |command| {
                command.args([
                    format!("--name={}", peer.port()),
                    format!("--listen-client-urls=http://{client}"),
                    format!("--advertise-client-urls=http://{client}"),
                    format!("--listen-peer-urls=http://{peer}"),
                    format!("--initial-advertise-peer-urls=http://{peer}"),
                    format!("--initial-cluster={}", founders.join(",")),
                ]);
            })
        };
        let members = clients.iter().zip(peers).map(start).collect::<Result<_>>()?;
        let mut etcd = Self { members, leader: None };
        etcd.await_health().await?;
        let (leader, _) = etcd.leader().await?;
        etcd.leader = Some(Channel::open(etcd.members[leader].address).await?);
        Ok(etcd)
    }
}

impl Store for Etcd {
    type Session = Channel;

    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn servers(&self) -> &[Server] {
        &self.members
    }

    async fn connect(&self) -> Result<Channel> {
        self.leader.clone().context("etcd has no leader yet")
    }
}

impl Replicated for Etcd {
    fn server_mut(&mut self, node: usize) -> &mut Server {
        &mut self.members[node]
    }

    async fn await_health(&self) -> Result<()> {
        for (position, member) in self.members.iter().enumerate() {
            member.eventually(async || self.write(position, "probe").await).await?;
        }
        Ok(())
    }

    async fn leader(&self) -> Result<(usize, Vec<String>)> {
        for (position, member) in self.members.iter().enumerate() {
            let mut channel = Channel::open(member.address).await?;
            let status = channel.call("/etcdserverpb.Maintenance/Status", ()).await?;
            if status.leader == status.header.member_id {
                return Ok((position, vec!["probe".to_owned()]));
            }
        }
        bail!("etcd has no leader")
    }

    async fn write(&self, node: usize, key: &str) -> Result<()> {
        Channel::open(self.members[node].address).await?.put(key.as_bytes(), b"1").await
    }
}

impl Channel {
    async fn open(address: SocketAddr) -> Result<Self> {
        const WINDOW_BYTES: u32 = 1 << 24;
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let mut builder = h2::client::Builder::new();
        builder.initial_connection_window_size(WINDOW_BYTES);
        let (streams, connection) = builder.handshake(socket).await?;
        tokio::spawn(connection);
        Ok(Self { streams, authority: address.to_string().parse()? })
    }

    async fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let request = PutRequest { key: key.to_vec(), value: value.to_vec() };
        self.call("/etcdserverpb.KV/Put", request).await.map(drop)
    }

    async fn call(&mut self, method: &'static str, message: impl Message) -> Result<Response> {
        let mut frame: Vec<u8> = Vec::with_capacity(PREFIX_BYTES + message.encoded_len());
        frame.put_u8(0);
        frame.put_u32(message.encoded_len().try_into()?);
        message.encode(&mut frame)?;
        let uri = http::Uri::builder().scheme("http").authority(self.authority.clone());
        let request = http::Request::post(uri.path_and_query(method).build()?)
            .header("content-type", "application/grpc")
            .header("te", "trailers");

        std::future::poll_fn(|context| self.streams.poll_ready(context)).await?;
        let (response, mut stream) = self.streams.send_request(request.body(())?, false)?;
        stream.send_data(frame.into(), true)?;

        let (head, mut body) = response.await?.into_parts();
        let mut answer: Vec<u8> = Vec::new();
        while let Some(chunk) = body.data().await.transpose()? {
            body.flow_control().release_capacity(chunk.len())?;
            answer.extend_from_slice(&chunk);
        }
        // A call that fails at once has its status among the headers.
        let end = body.trailers().await?.unwrap_or(head.headers);
        let succeeded = end.get("grpc-status").is_some_and(|status| status == "0");
        ensure!(succeeded, "etcd answered {:?}", end.get("grpc-message"));
        Ok(Response::decode(answer.get(PREFIX_BYTES..).context("etcd's answer is empty")?)?)
    }
}

/// gRPC has streams in place of pipelines, so load comes as many sessions of depth 1.
impl Session<Op<'_>> for Channel {
    async fn perform(&mut self, batch: &[Op<'_>]) -> Result<()> {
        let [Op::Set { key, value }] = batch else { bail!("etcd takes one put at a time") };
        self.put(key.text.as_bytes(), value).await
    }
}
