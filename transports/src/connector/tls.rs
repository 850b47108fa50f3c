//! TLS to servers with ordinary certificates.

use std::io;
use std::sync::Arc;

use futures_rustls::TlsConnector;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use smol::lock::OnceCell;

use super::{ConnectError, Stream};

/// Why some text is no list of CAs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum CaError {
    /// It has no certificate.
    #[error("expected PEM certificates, each after a line -----BEGIN CERTIFICATE-----")]
    Empty,
    /// A certificate cannot be read.
    #[error("a certificate in it is damaged: export it again, as PEM")]
    Damaged,
}

#[derive(Debug)]
pub(super) struct Tls {
    private_cas: RootCertStore,
    /// Made at first use: reading the system's CAs takes milliseconds, and most runs need none.
    config: OnceCell<Arc<ClientConfig>>,
}

impl Default for Tls {
    fn default() -> Self {
        Self { private_cas: RootCertStore::empty(), config: OnceCell::new() }
    }
}

impl Tls {
    pub fn with_cas(pem: &[u8]) -> Result<Self, CaError> {
        // Editors and mail add a byte order mark, or spaces around lines.
        let text = String::from_utf8_lossy(pem);
        let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().map(str::trim).collect();
        let mut tls = Self::default();
        for certificate in CertificateDer::pem_slice_iter(lines.join("\n").as_bytes()) {
            tls.private_cas.add(certificate.map_err(|_| CaError::Damaged)?).map_err(|_| CaError::Damaged)?;
        }
        if tls.private_cas.is_empty() { Err(CaError::Empty) } else { Ok(tls) }
    }

    pub async fn connect(&self, host: &str, stream: Stream) -> Result<Stream, ConnectError> {
        let handshake = async {
            let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            let load = || {
                let cas = self.private_cas.clone();
                smol::unblock(|| configure(cas))
            };
            let config = self.config.get_or_try_init(load).await.map_err(io::Error::other)?;
            TlsConnector::from(config.clone()).connect(name, stream).await
        };
        match handshake.await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                    ConnectError::UnknownIssuer
                }
                _ => ConnectError::Tls(error),
            }),
        }
    }
}

#[allow(deprecated, reason = "ring has no post-quantum exchange, but builds with a C compiler alone")]
fn configure(mut cas: RootCertStore) -> Result<Arc<ClientConfig>, rustls::Error> {
    cas.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Ok(Arc::new(
        builder.with_safe_default_protocol_versions()?.with_root_certificates(cas).with_no_client_auth(),
    ))
}
