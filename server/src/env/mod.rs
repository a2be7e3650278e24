//! The world outside a node: clock, network, disk and chance. The fault tests replace all four.
//!
//! Timers are tokio's, which a test can pause.

mod clock;
mod directory;
mod pace;
mod spill;
mod tcp;
mod tls;

use std::{any::Any, io, net::SocketAddr, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rand::{
    Rng,
    distr::{Distribution, StandardUniform},
    rngs::StdRng,
};
use tokio::io::{AsyncRead, AsyncWrite};

pub use self::{clock::SystemClock, directory::Directory, pace::Pace, tcp::Tcp, tls::Tls};

#[derive(Clone)]
pub struct Env {
    pub clock: Arc<dyn Clock>,
    pub network: Arc<dyn Network>,
    pub disk: Arc<dyn Disk>,
    pub chance: Arc<Mutex<StdRng>>,
}

impl Env {
    pub fn random<T>(&self) -> T
    where
        StandardUniform: Distribution<T>,
    {
        self.chance.lock().random()
    }
}

pub trait Clock: Send + Sync {
    /// Unix milliseconds. It may step either way.
    fn wall_ms(&self) -> u64;
    /// Time since some fixed moment. It never steps, and runs on while the machine sleeps.
    fn steady(&self) -> Duration;
}

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin + Any {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + Any> Duplex for T {}

pub type Socket = Box<dyn Duplex>;

pub trait Network: Send + Sync {
    /// Resolves `addr`, a `HOST:PORT`, anew on each call.
    fn connect<'a>(&'a self, addr: &'a str) -> BoxFuture<'a, io::Result<Socket>>;
    fn listen<'a>(&'a self, addr: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Listener>>>;
    /// Whether an accepted caller has shown all that this network asks of a peer.
    fn vouches_for(&self, _caller: &Socket) -> bool {
        true
    }
}

pub trait Listener: Send + Sync {
    /// Gives a connection, and the local address that its client reached.
    fn accept(&self) -> BoxFuture<'_, io::Result<(Socket, SocketAddr)>>;
    fn addr(&self) -> SocketAddr;
}

/// One flat directory. Its calls block, so they belong in a job given to [`offload`].
pub trait Disk: Send + Sync {
    fn list(&self) -> io::Result<Vec<String>>;
    /// Creates a file, or empties one.
    fn create(&self, name: &str) -> io::Result<Arc<dyn File>>;
    fn open(&self, name: &str) -> io::Result<Arc<dyn File>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the creations, renames and removals so far durable.
    fn sync(&self) -> io::Result<()>;
    /// How to name a file to the operator.
    fn path(&self, name: &str) -> String;
    /// Gives the same bytes, kept on disk for as long as they are held and no longer. Reading them
    /// may block.
    fn spill(&self, bytes: &[u8]) -> io::Result<bytes::Bytes> {
        Ok(bytes::Bytes::copy_from_slice(bytes))
    }
    /// Leaves the spilled bytes that have been read to the system's cache, which may drop them.
    fn release_spilled(&self) {}
    /// Runs a job away from the async threads.
    fn spawn(&self, job: Box<dyn FnOnce() + Send>);
}

/// An open file. It stays readable after it is renamed or removed.
pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// Runs blocking work and waits for it. The work goes on if the caller stops waiting.
pub async fn offload<T: Send + 'static>(
    disk: &dyn Disk,
    job: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (done, result) = tokio::sync::oneshot::channel();
    disk.spawn(Box::new(move || drop(done.send(job()))));
    result.await.map_err(|_| io::Error::other("the node is stopping"))?
}
