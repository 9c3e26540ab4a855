//! Makes the throwaway certificates of the loopback servers.

use std::sync::{Arc, LazyLock};

use base64::prelude::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// What every server of the harness presents, unless a scenario changes a proxy's.
pub(crate) static SHARED: LazyLock<Arc<Pki>> = LazyLock::new(|| Arc::new(Pki::generate()));

/// An authority, and a certificate for loopback that it signed.
pub(crate) struct Pki {
    pub authority_pem: String,
    pub certificate_pem: String,
    pub key_pem: String,
    /// Speaks HTTP/1 only.
    pub acceptor: TlsAcceptor,
    /// Offers HTTP/2 too, as an API server does.
    pub http2_acceptor: TlsAcceptor,
    pub connector: TlsConnector,
}

impl Pki {
    pub fn generate() -> Self {
        Self::try_generate(false).expect("certificates can be made")
    }

    pub fn try_generate(is_own_authority: bool) -> anyhow::Result<Self> {
        let names = ["127.0.0.1".to_owned(), "localhost".to_owned()];
        let mut params = CertificateParams::new(names.clone())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, format!("fedsync-e2e-{:x}", rand::random::<u32>()));
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new(names)?.signed_by(&key, &authority)?;
        let (presented, its_key) = match is_own_authority {
            true => (authority.der(), authority.key()),
            false => (certificate.der(), &key),
        };

        #[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![presented.clone()], PrivateKeyDer::Pkcs8(its_key.serialize_der().into()))?;
        let mut with_http2 = server.clone();
        with_http2.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone())?;
        let client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self {
            authority_pem: authority.pem(),
            certificate_pem: certificate.pem(),
            key_pem: key.serialize_pem(),
            acceptor: Arc::new(server).into(),
            http2_acceptor: Arc::new(with_http2).into(),
            connector: Arc::new(client).into(),
        })
    }

    /// The authority as kubeconfigs and webhook configurations carry it.
    pub fn authority_base64(&self) -> String {
        BASE64_STANDARD.encode(&self.authority_pem)
    }
}
