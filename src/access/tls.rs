//! The certificate that all ports share.

use std::sync::Arc;

use anyhow::{Context, Result};
use arc_swap::ArcSwap;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;

use crate::config::server::TlsConfig;

/// Clones share the certificate, so one [`Tls::renew`] reaches every acceptor.
#[derive(Clone, Debug)]
pub struct Tls {
    files: TlsConfig,
    current: Arc<ArcSwap<CertifiedKey>>,
}

impl Tls {
    pub fn load(files: &TlsConfig) -> Result<Self> {
        Ok(Self { files: files.clone(), current: Arc::new(ArcSwap::from_pointee(read(files)?)) })
    }

    /// Reads the files again. After an error the certificate from before stays in use.
    pub fn renew(&self) -> Result<()> {
        self.current.store(Arc::new(read(&self.files)?));
        Ok(())
    }

    /// `protocols` are the ALPN names that the port speaks.
    pub fn acceptor(&self, protocols: &[&[u8]]) -> Result<TlsAcceptor> {
        let builder =
            ServerConfig::builder_with_provider(Arc::new(provider())).with_safe_default_protocol_versions()?;
        let mut config = builder.with_no_client_auth().with_cert_resolver(Arc::new(self.clone()));
        config.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
        Ok(Arc::new(config).into())
    }
}

impl ResolvesServerCert for Tls {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.load_full())
    }
}

fn read(files: &TlsConfig) -> Result<CertifiedKey> {
    let (certificate, key) = (files.certificate.display(), files.key.display());
    let chain = CertificateDer::pem_file_iter(&files.certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.with_context(|| format!("cannot read tls.certificate, {certificate}, as PEM"))?;
    let private =
        PrivateKeyDer::from_pem_file(&files.key).with_context(|| format!("cannot read tls.key, {key}, as PEM"))?;
    CertifiedKey::from_der(chain, private, &provider())
        .with_context(|| format!("{certificate} and {key} are not a certificate and its key"))
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but it is the provider that every client here uses"
)]
fn provider() -> CryptoProvider {
    tokio_rustls::rustls::crypto::ring::default_provider()
}
