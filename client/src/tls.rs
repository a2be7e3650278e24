//! TLS to the nodes, by rustls.

use std::{io, path::Path, sync::Arc};

use tokio_rustls::{
    TlsConnector,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::{CryptoProvider, ring},
        pki_types::{CertificateDer, ServerName, pem::PemObject},
    },
};

use crate::{Dialer, Dialing, Tcp, Transport};

/// Dials over TLS. A node's certificate must name the host that it is dialled by.
#[derive(Clone)]
pub struct Tls(TlsConnector);

impl Tls {
    pub fn new(config: ClientConfig) -> Self {
        Self(Arc::new(config).into())
    }

    /// Trusts the authorities in a PEM file, and no others.
    pub fn trusting(file: impl AsRef<Path>) -> io::Result<Self> {
        let builder = ClientConfig::builder_with_provider(Self::provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?;
        let authorities = Self::authorities(file.as_ref())?;
        Ok(Self::new(builder.with_root_certificates(authorities).with_no_client_auth()))
    }

    /// The cryptography that [`Self::trusting`] and the nodes use.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is a far lighter build"
    )]
    pub fn provider() -> Arc<CryptoProvider> {
        ring::default_provider().into()
    }

    /// Reads the authorities in a PEM file, for a [`ClientConfig`] of your own.
    pub fn authorities(file: &Path) -> io::Result<RootCertStore> {
        let fault = |cause: &dyn std::fmt::Display| {
            io::Error::other(format!("cannot read the authorities in {}: {cause}", file.display()))
        };
        let mut authorities = RootCertStore::empty();
        for certificate in CertificateDer::pem_file_iter(file).map_err(|error| fault(&error))? {
            let certificate = certificate.map_err(|error| fault(&error))?;
            authorities.add(certificate).map_err(|error| fault(&error))?;
        }
        if authorities.is_empty() {
            return Err(fault(&"it holds no certificate in PEM"));
        }
        Ok(authorities)
    }
}

impl Dialer for Tls {
    fn dial<'a>(&'a self, addr: &'a str) -> Dialing<'a> {
        Box::pin(async move {
            let host = addr.rsplit_once(':').map_or(addr, |(host, _)| host);
            let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
            let stream = self.0.connect(name.map_err(io::Error::other)?, Tcp.dial(addr).await?);
            let stream = stream
                .await
                .map_err(|error| io::Error::new(error.kind(), format!("TLS failed: {error}")))?;
            Ok(Box::new(stream) as Box<dyn Transport>)
        })
    }
}
