//! A connection to a server that is no API server, such as a chart repository.

use std::error::Error;

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};

use super::{
    connector::{Connector, connector},
    proxy,
};

pub const NO_TLS: &str = "the server does not speak TLS";

/// It follows no redirect, and adds no header but `Host`.
#[derive(Clone)]
pub struct WebClient(Client<Connector, Empty<Bytes>>);

impl WebClient {
    /// Goes through the proxy that the environment gives for `server`. Without `authorities` it reads the system's.
    pub fn new(server: &Uri, authorities: Option<Vec<Vec<u8>>>) -> Result<Self, String> {
        let mut config = kube::Config::new(server.clone());
        config.proxy_url = proxy::choose(server, None, |name| std::env::var(name).ok())?;
        let has_tls = config.proxy_url.iter().chain([server]).any(|url| url.scheme_str() == Some("https"));
        config.root_cert = authorities.or((!has_tls).then(Vec::new));
        let connector = connector(&config).map_err(|_| "the certificate authorities cannot be loaded")?;
        Ok(Self(Client::builder(TokioExecutor::new()).build(connector)))
    }

    pub async fn send(&self, request: Request<Empty<Bytes>>) -> Result<Response<Incoming>, String> {
        self.0.request(request).await.map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            if cause.contains("InvalidContentType") { NO_TLS.into() } else { cause }
        })
    }
}
