//! Plain TCP.

use std::{io, net::SocketAddr};

use futures_util::future::BoxFuture;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::{Listener, Network, Socket};

pub struct Tcp;

/// Room for a fleet of app servers that all reconnect at once.
const ACCEPT_BACKLOG: u32 = 4096;

impl Network for Tcp {
    fn connect<'a>(&'a self, addr: &'a str) -> BoxFuture<'a, io::Result<Socket>> {
        Box::pin(async move { without_delay(TcpStream::connect(addr).await?) })
    }

    fn listen<'a>(&'a self, addr: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        Box::pin(async move {
            let addr = tokio::net::lookup_host(addr).await?.next();
            let addr = addr.ok_or(io::ErrorKind::AddrNotAvailable)?;
            let socket = if addr.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
            socket.set_reuseaddr(true)?;
            socket.set_keepalive(true)?;
            socket.bind(addr)?;
            let listener = socket.listen(ACCEPT_BACKLOG)?;
            Ok(Box::new(Bound { addr: listener.local_addr()?, listener }) as Box<dyn Listener>)
        })
    }
}

fn without_delay(stream: TcpStream) -> io::Result<Socket> {
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

struct Bound {
    listener: TcpListener,
    addr: SocketAddr,
}

impl Listener for Bound {
    fn accept(&self) -> BoxFuture<'_, io::Result<(Socket, SocketAddr)>> {
        Box::pin(async {
            let (stream, _) = self.listener.accept().await?;
            let reached = stream.local_addr()?;
            Ok((without_delay(stream)?, reached))
        })
    }

    fn addr(&self) -> SocketAddr {
        self.addr
    }
}
