//! A server that answers every request with the same bytes: the least that a page can cost.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::load::Store;
use crate::process::{Cores, Server, free_addresses};
use crate::resp::Connection;
use crate::stores::Router;

const NAME: &str = "a bare sender";

#[derive(clap::Args)]
pub struct Args {
    address: SocketAddr,
    reply: String,
}

pub struct Sender(Server);

impl Sender {
    pub async fn start(cores: &Cores, reply: &str) -> Result<Self> {
        let address = free_addresses(1)?[0];
        let server = Server::start(NAME, &std::env::current_exe()?, cores, address, |command| {
            command.args(["sender", &address.to_string(), reply]);
        })?;
        server.eventually(async || Connection::open(address).await).await?;
        Ok(Self(server))
    }
}

impl Store for Sender {
    type Session = Router;

    fn name(&self) -> &'static str {
        NAME
    }

    fn servers(&self) -> &[Server] {
        std::slice::from_ref(&self.0)
    }

    async fn connect(&self) -> Result<Router> {
        Ok(Router::to_one(Connection::open(self.0.address).await?))
    }
}

pub async fn serve(Args { address, reply }: Args) -> Result<()> {
    const REPLIES_A_WRITE: usize = 64;
    let (listener, length) = (TcpListener::bind(address).await?, reply.len());
    let replies: Arc<str> = reply.repeat(REPLIES_A_WRITE).into();
    let answer = move |mut socket: TcpStream, replies: Arc<str>| async move {
        socket.set_nodelay(true)?;
        let mut received = [0; 4096];
        while let read @ 1.. = socket.read(&mut received).await? {
            // Each request is an array, and no user's name has a star.
            let mut due = received[..read].iter().filter(|&&byte| byte == b'*').count();
            while let count @ 1.. = due.min(REPLIES_A_WRITE) {
                socket.write_all(&replies.as_bytes()[..count * length]).await?;
                due -= count;
            }
        }
        std::io::Result::Ok(())
    };
    loop {
        tokio::spawn(answer(listener.accept().await?.0, Arc::clone(&replies)));
    }
}
