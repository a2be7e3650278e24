//! TCP between simulated hosts. Bytes arrive in order, late, in pieces of any size, or not at all
//! while their link is cut. The two directions of a link fail separately.

use std::{
    collections::{BTreeMap, VecDeque},
    future::poll_fn,
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::{Buf, Bytes};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use roostdb::env;
use roostdb_client::{Dialer, Dialing, Transport};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::sleep,
};

use crate::workload::{
    chance,
    trace::{self, Millis, now},
};

/// What a sender may have on its way, unread.
const WINDOW_BYTES: usize = 64 * 1024;
const SYN_RETRY: Duration = Duration::from_millis(200);

pub fn addr_of(host: usize) -> String {
    format!("10.0.0.{host}:7433")
}

fn host_of(addr: &str) -> Option<usize> {
    addr.strip_prefix("10.0.0.")?.strip_suffix(":7433")?.parse().ok()
}

#[derive(Clone, Default)]
pub struct Network(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The two pipes of a connection have numbers that differ in the lowest bit.
    pipes: BTreeMap<u64, Pipe>,
    next_pipe: u64,
    /// In the order of their sending.
    in_flight: Vec<Packet>,
    links: BTreeMap<(usize, usize), Link>,
    listeners: BTreeMap<usize, Backlog>,
    /// Hosts without power. They neither send nor refuse.
    dark: Vec<usize>,
}

#[derive(Default, Clone, Copy)]
struct Link {
    cut_until: Millis,
    slow_until: Millis,
    most_delay: Millis,
}

#[derive(Default)]
struct Pipe {
    /// From and to.
    hosts: (usize, usize),
    arrived: VecDeque<Bytes>,
    unread_bytes: usize,
    last_due: Millis,
    has_ended: bool,
    is_reset: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

struct Packet {
    pipe: u64,
    hosts: (usize, usize),
    due: Millis,
    /// Empty at the end of the stream.
    bytes: Bytes,
}

#[derive(Default)]
struct Backlog {
    sockets: VecDeque<Socket>,
    acceptor: Option<Waker>,
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}

impl Network {
    pub fn port(&self, host: usize) -> Port {
        Port { network: self.clone(), host }
    }

    pub fn cut(&self, from: usize, to: usize, until: Millis) {
        self.0.lock().links.entry((from, to)).or_default().cut_until = until;
    }

    pub fn slow(&self, from: usize, to: usize, most_delay: Millis, until: Millis) {
        let mut state = self.0.lock();
        let link = state.links.entry((from, to)).or_default();
        (link.most_delay, link.slow_until) = (most_delay, until);
    }

    /// Breaks about half of a host's connections, and loses what they carry.
    pub fn reset(&self, host: usize) {
        let salt = chance::any();
        for (number, pipe) in &mut self.0.lock().pipes {
            if (pipe.hosts.0 == host || pipe.hosts.1 == host) && salt >> (number / 2 % 64) & 1 == 1
            {
                pipe.is_reset = true;
                wake(&mut pipe.reader);
                wake(&mut pipe.writer);
            }
        }
    }

    pub fn set_dark(&self, host: usize, is_dark: bool) {
        let dark = &mut self.0.lock().dark;
        dark.retain(|&other| other != host);
        dark.extend(is_dark.then_some(host));
    }

    pub fn heal(&self) {
        self.0.lock().links.clear();
    }

    /// Hands over what is due. Gives whether anything is moving.
    pub fn deliver(&self) -> bool {
        let state = &mut *self.0.lock();
        let mut is_moving = false;
        for packet in std::mem::take(&mut state.in_flight) {
            let is_open = state.is_open(packet.hosts);
            let Some(pipe) = state.pipes.get_mut(&packet.pipe) else { continue };
            is_moving |= is_open && packet.due <= now() + super::IDLE_STEP;
            if !is_open || packet.due > now() {
                state.in_flight.push(packet);
                continue;
            }
            trace::absorb(&packet.pipe.to_le_bytes());
            pipe.has_ended |= packet.bytes.is_empty();
            pipe.arrived.extend(Some(packet.bytes).filter(|_| !pipe.has_ended));
            wake(&mut pipe.reader);
            if pipe.has_ended
                && let Some(back) = state.pipes.get_mut(&(packet.pipe ^ 1))
            {
                wake(&mut back.writer);
            }
        }
        is_moving
    }
}

impl State {
    fn link(&self, hosts: (usize, usize)) -> Link {
        self.links.get(&hosts).copied().unwrap_or_default()
    }

    fn is_open(&self, (from, to): (usize, usize)) -> bool {
        self.link((from, to)).cut_until <= now()
            && !self.dark.contains(&from)
            && !self.dark.contains(&to)
    }

    fn send(&mut self, number: u64, bytes: Bytes) {
        let Some(hosts) = self.pipes.get(&number).map(|pipe| pipe.hosts) else { return };
        let (link, is_dark) = (self.link(hosts), self.dark.contains(&hosts.0));
        let pipe = self.pipes.get_mut(&number).unwrap();
        if is_dark && !bytes.is_empty() {
            return;
        }
        let delay = chance::within(0..=if now() < link.slow_until { link.most_delay } else { 2 });
        pipe.last_due = pipe.last_due.max(now() + delay);
        pipe.unread_bytes += bytes.len();
        self.in_flight.push(Packet { pipe: number, hosts, due: pipe.last_due, bytes });
    }
}

/// One end of a connection. It owns the pipe that it reads.
pub struct Socket {
    network: Network,
    pipe: u64,
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut state = self.network.0.lock();
        let pipe = state.pipes.get_mut(&self.pipe).unwrap();
        if pipe.is_reset {
            return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
        }
        if pipe.arrived.is_empty() && !pipe.has_ended {
            pipe.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        while let Some(first) = pipe.arrived.front_mut().filter(|_| out.remaining() > 0) {
            let taken = first.len().min(out.remaining());
            out.put_slice(&first[..taken]);
            first.advance(taken);
            pipe.unread_bytes -= taken;
            pipe.arrived.pop_front_if(|first| first.is_empty());
        }
        wake(&mut pipe.writer);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut state = self.network.0.lock();
        let Pipe { is_reset, has_ended, .. } = state.pipes[&self.pipe];
        let room = match state.pipes.get_mut(&(self.pipe ^ 1)) {
            _ if is_reset => return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into())),
            None if has_ended => return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())),
            // The other end has gone, and the news has yet to come.
            None => bytes.len(),
            Some(pipe) if pipe.unread_bytes >= WINDOW_BYTES => {
                pipe.writer = Some(cx.waker().clone());
                return Poll::Pending;
            }
            Some(pipe) => bytes.len().min(WINDOW_BYTES - pipe.unread_bytes),
        };
        let taken = if room > 1 && chance::one_in(16) { chance::within(1..room) } else { room };
        if taken > 0 {
            state.send(self.pipe ^ 1, Bytes::copy_from_slice(&bytes[..taken]));
        }
        Poll::Ready(Ok(taken))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.network.0.lock().send(self.pipe ^ 1, Bytes::new());
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let mut state = self.network.0.lock();
        state.send(self.pipe ^ 1, Bytes::new());
        let own = state.pipes.remove(&self.pipe);
        // A waker may be the last owner of a task that holds another socket.
        drop(state);
        drop(own);
    }
}

/// A host's way into the network.
#[derive(Clone)]
pub struct Port {
    network: Network,
    host: usize,
}

impl Port {
    async fn open(&self, addr: &str) -> io::Result<Socket> {
        let (from, to) = (self.host, host_of(addr).ok_or(io::ErrorKind::HostUnreachable)?);
        sleep(Duration::from_millis(1)).await;
        while ![(from, to), (to, from)].iter().all(|&way| self.network.0.lock().is_open(way)) {
            sleep(SYN_RETRY).await;
        }
        let State { pipes, next_pipe, listeners, .. } = &mut *self.network.0.lock();
        let backlog = listeners.get_mut(&to).ok_or(io::ErrorKind::ConnectionRefused)?;
        let [near, far] = [(to, from), (from, to)].map(|hosts| {
            pipes.insert(*next_pipe, Pipe { hosts, ..Pipe::default() });
            *next_pipe += 1;
            Socket { network: self.network.clone(), pipe: *next_pipe - 1 }
        });
        backlog.sockets.push_back(far);
        wake(&mut backlog.acceptor);
        Ok(near)
    }
}

impl Dialer for Port {
    fn dial<'a>(&'a self, addr: &'a str) -> Dialing<'a> {
        Box::pin(async { Ok(Box::new(self.open(addr).await?) as Box<dyn Transport>) })
    }
}

impl env::Network for Port {
    fn connect<'a>(&'a self, addr: &'a str) -> BoxFuture<'a, io::Result<env::Socket>> {
        Box::pin(async { Ok(Box::new(self.open(addr).await?) as env::Socket) })
    }

    fn listen<'a>(&'a self, _: &'a str) -> BoxFuture<'a, io::Result<Box<dyn env::Listener>>> {
        self.network.0.lock().listeners.insert(self.host, Backlog::default());
        Box::pin(async { Ok(Box::new(Listener(self.clone())) as Box<dyn env::Listener>) })
    }
}

struct Listener(Port);

impl env::Listener for Listener {
    fn accept(&self) -> BoxFuture<'_, io::Result<(env::Socket, SocketAddr)>> {
        Box::pin(poll_fn(|cx| {
            let mut state = self.0.network.0.lock();
            let backlog = state.listeners.get_mut(&self.0.host).unwrap();
            backlog.acceptor = Some(cx.waker().clone());
            let accepted = |socket| Poll::Ready(Ok((Box::new(socket) as env::Socket, self.addr())));
            backlog.sockets.pop_front().map_or(Poll::Pending, accepted)
        }))
    }

    fn addr(&self) -> SocketAddr {
        addr_of(self.0.host).parse().unwrap()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // Its sockets lock the network as they close.
        let backlog = self.0.network.0.lock().listeners.remove(&self.0.host);
        drop(backlog);
    }
}
