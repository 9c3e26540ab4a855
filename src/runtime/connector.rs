//! Opens a TLS connection to an API server, through the kubeconfig's proxy if it has one.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::connect::{
        HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use kube::client::{ConfigExt, RustlsTlsError};
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};

use super::request::DEADLINE;

pub(super) type Connector = HttpsConnector<Dialer>;
/// Gives a stream to the server, with no TLS of the server's own yet.
type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// It offers HTTP/2 and HTTP/1.1. It may read the system's certificates.
pub(super) fn connector(config: &kube::Config) -> Result<Connector, kube::Error> {
    let mut tls = config.rustls_client_config()?;
    // The default takes room for hundreds of servers.
    tls.resumption = rustls::client::Resumption::in_memory_sessions(16);
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|error| kube::Error::RustlsTls(RustlsTlsError::InvalidServerName(error)))?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(builder.enable_all_versions().wrap_connector(dialer(config)?))
}

fn dialer(config: &kube::Config) -> Result<Dialer, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(DEADLINE));
    let Some(proxy) = config.proxy_url.clone() else { return Ok(boxed(tcp.map_response(MaybeHttpsStream::Http))) };
    Ok(match proxy.scheme_str() {
        Some("socks5" | "socks5h") => boxed(SocksV5::new(proxy, tcp).map_response(MaybeHttpsStream::Http)),
        Some("http") => boxed(tunnel(proxy, tcp).map_response(MaybeHttpsStream::Http)),
        Some("https") => boxed(tunnel(proxy, config.rustls_https_connector_with_connector(tcp)?)),
        _ => return Err(kube::Error::ProxyProtocolUnsupported { proxy_url: Box::new(proxy) }),
    })
}

fn tunnel<C>(proxy: Uri, inner: C) -> Tunnel<C> {
    let login = proxy.authority().and_then(|authority| authority.as_str().split_once('@')).and_then(|(login, _)| {
        let login: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
        HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(login))).ok()
    });
    login.into_iter().fold(Tunnel::new(proxy, inner), Tunnel::with_auth)
}

fn boxed<S>(service: S) -> Dialer
where
    S: Service<Uri, Response = MaybeHttpsStream<TokioIo<TcpStream>>> + Clone + Send + Sync + 'static,
    S::Future: Send + 'static,
    S::Error: Into<BoxError>,
{
    BoxCloneSyncService::new(service.map_err(Into::into))
}
