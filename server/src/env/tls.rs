//! TCP under TLS, for clients and peers alike.
//!
//! A node has one certificate, which it shows both to its callers and to the peers that it dials.
//! A client needs none, but only a caller that has shown one may become a peer.

use std::{
    any::Any,
    fmt::Display,
    io,
    net::SocketAddr,
    path::Path,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_util::future::BoxFuture;
use roostdb_client::Dialer;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, ReadBuf};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ClientConfig, ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::WebPkiClientVerifier,
    },
    server::TlsStream,
};

use super::{Listener, Network, Socket, Tcp};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// The first byte of every TLS connection.
const HANDSHAKE_RECORD: u8 = 0x16;
const NOT_TLS: &[u8] =
    b"-ERR this node speaks only TLS: use roostdb cli --tls-ca FILE, or redis-cli --tls\r\n";

pub struct Tls {
    acceptor: TlsAcceptor,
    pub dialer: roostdb_client::Tls,
}

impl Tls {
    /// All three files are PEM.
    pub fn load(certificate: &Path, key: &Path, authorities: &Path) -> io::Result<Self> {
        let authorities = Arc::new(roostdb_client::Tls::authorities(authorities)?);
        let chain: Vec<CertificateDer> = CertificateDer::pem_file_iter(certificate)
            .and_then(Iterator::collect)
            .map_err(unusable("the certificate", certificate))?;
        let secret = PrivateKeyDer::from_pem_file(key).map_err(unusable("the private key", key))?;
        let provider = roostdb_client::Tls::provider();
        let callers =
            WebPkiClientVerifier::builder_with_provider(authorities.clone(), provider.clone());
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_client_cert_verifier(
                callers.allow_unauthenticated().build().map_err(io::Error::other)?,
            )
            .with_single_cert(chain.clone(), secret.clone_key());
        let client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(authorities)
            .with_client_auth_cert(chain, secret);
        let pair = format!("the key in {} with the certificate", key.display());
        Ok(Self {
            acceptor: Arc::new(server.map_err(unusable(&pair, certificate))?).into(),
            dialer: roostdb_client::Tls::new(client.map_err(unusable(&pair, certificate))?),
        })
    }
}

fn unusable<E: Display>(what: &str, file: &Path) -> impl FnOnce(E) -> io::Error {
    move |cause| io::Error::other(format!("cannot use {what} in {}: {cause}", file.display()))
}

impl Network for Tls {
    fn connect<'a>(&'a self, addr: &'a str) -> BoxFuture<'a, io::Result<Socket>> {
        Box::pin(async move { Ok(Box::new(self.dialer.dial(addr).await?) as Socket) })
    }

    fn listen<'a>(&'a self, addr: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        Box::pin(async move {
            let (plain, acceptor) = (Tcp.listen(addr).await?, self.acceptor.clone());
            Ok(Box::new(Guarded { plain, acceptor }) as Box<dyn Listener>)
        })
    }

    fn vouches_for(&self, caller: &Socket) -> bool {
        let caller: &dyn Any = &**caller;
        matches!(caller.downcast_ref(), Some(Caller::Open(stream))
            if stream.get_ref().1.peer_certificates().is_some())
    }
}

struct Guarded {
    plain: Box<dyn Listener>,
    acceptor: TlsAcceptor,
}

impl Listener for Guarded {
    fn accept(&self) -> BoxFuture<'_, io::Result<(Socket, SocketAddr)>> {
        Box::pin(async {
            let (socket, reached) = self.plain.accept().await?;
            let shaking =
                tokio::time::timeout(HANDSHAKE_DEADLINE, shake(self.acceptor.clone(), socket));
            Ok((Box::new(Caller::Shaking(Box::pin(async { shaking.await? }))) as Socket, reached))
        })
    }

    fn addr(&self) -> SocketAddr {
        self.plain.addr()
    }
}

type Stream = TlsStream<BufReader<Socket>>;

async fn shake(acceptor: TlsAcceptor, socket: Socket) -> io::Result<Box<Stream>> {
    // Once empty, a buffer of one byte is passed over by every read.
    let mut socket = BufReader::with_capacity(1, socket);
    if socket.fill_buf().await? == [HANDSHAKE_RECORD] {
        return acceptor.accept(socket).await.map(Box::new);
    }
    socket.write_all(NOT_TLS).await?;
    socket.shutdown().await?;
    // Closing with unread input would reset the connection, and might lose the answer.
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
    Err(io::Error::other("the caller does not speak TLS"))
}

/// Its handshake runs on first use, in the connection's own task, so a slow one delays no other.
enum Caller {
    Shaking(BoxFuture<'static, io::Result<Box<Stream>>>),
    Open(Box<Stream>),
    Failed,
}

impl Caller {
    fn poll_open(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Pin<&mut Stream>>> {
        if let Self::Shaking(handshake) = self {
            let shaken = ready!(handshake.as_mut().poll(cx));
            *self = Self::Failed;
            *self = Self::Open(shaken?);
        }
        Poll::Ready(match self {
            Self::Open(stream) => Ok(Pin::new(stream)),
            _ => Err(io::ErrorKind::NotConnected.into()),
        })
    }
}

impl AsyncRead for Caller {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_open(cx))?.poll_read(cx, buffer)
    }
}

impl AsyncWrite for Caller {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_open(cx))?.poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_open(cx))?.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_open(cx))?.poll_shutdown(cx)
    }
}
