//! The requests of one download: where they may go, who is shown the credentials, and how much they may take.

use std::{collections::HashMap, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::time::{Instant, timeout_at};
use url::{Origin, Url};

use super::archive::too_large;
use crate::{
    config::{ChartPrefix, is_below},
    model::Failure,
    render::{check_chart_origin, shown_url},
    runtime::{Budget, Charge, DEADLINE, NO_ROOM, SLOWEST_LINK, WebClient},
    source::{Login, unavailable},
};

const REDIRECTS: usize = 10;
/// A body is charged in steps of this size, after the first.
const STEP: usize = 1 << 20;

pub(super) struct Session<'a> {
    /// Only its origin is shown credentials, and trusted by the login's authorities.
    pub own: Url,
    pub login: &'a Login,
    /// The value of `Authorization` for the own origin.
    pub authorization: Option<String>,
    /// What lies below these needs no leave of its own.
    pub implied: Vec<Url>,
    /// The addresses that needed leave.
    pub visited: Vec<Url>,
    allowed: &'a [ChartPrefix],
    budget: &'a Budget,
    clients: HashMap<Origin, WebClient>,
}

pub(super) struct Reply {
    /// After all redirects.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Empty unless it is a success.
    pub body: Vec<u8>,
    pub charges: Vec<Charge>,
}

impl<'a> Session<'a> {
    pub fn new(own: Url, login: &'a Login, allowed: &'a [ChartPrefix], budget: &'a Budget) -> Self {
        let (authorization, implied, visited, clients) = Default::default();
        Self { own, login, authorization, implied, visited, allowed, budget, clients }
    }

    /// Refuses an address that tenancy does not allow.
    pub fn visit(&mut self, url: &Url) -> Result<(), Failure> {
        if !self.implied.iter().any(|prefix| is_below(url, prefix)) {
            check_chart_origin(Some(url), self.allowed)?;
            // A signature in the query would make each download of one chart look different.
            self.visited.extend(Url::parse(&shown_url(url)));
        }
        Ok(())
    }

    /// Follows redirects. A body may have `limit` bytes.
    pub async fn get(&mut self, url: &Url, accept: &str, limit: usize) -> Result<Reply, Failure> {
        let credentials = self.authorization.clone().map(|value| (self.own.origin(), value));
        self.get_as(credentials, url, accept, limit).await
    }

    /// `credentials` go to their origin and to no other.
    pub async fn get_as(
        &mut self,
        credentials: Option<(Origin, String)>,
        url: &Url,
        accept: &str,
        limit: usize,
    ) -> Result<Reply, Failure> {
        let mut url = url.clone();
        for _ in 0..=REDIRECTS {
            self.visit(&url)?;
            let authorization = credentials.as_ref().filter(|(origin, _)| *origin == url.origin());
            let (started, failed) =
                (Instant::now(), |why| unavailable(format!("cannot fetch {}: {why}", shown_url(&url))));
            let sent = self.send(&url, accept, authorization.map(|(_, value)| value.as_str()));
            let response =
                timeout_at(started + DEADLINE, sent).await.unwrap_or_else(|_| Err(silence())).map_err(failed)?;
            let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
            let Some(location) = location else { return self.read(url, response, started, limit).await };
            let next = location.to_str().ok().and_then(|location| url.join(location).ok());
            let is_as_safe = |next: &Url| next.scheme() == "https" || (next.scheme(), url.scheme()) == ("http", "http");
            url = next.filter(is_as_safe).ok_or_else(|| failed("it redirects to a URL that is not https://".into()))?;
        }
        Err(unavailable(format!("cannot fetch {}: more than {REDIRECTS} redirects", shown_url(&url))))
    }

    async fn send(
        &mut self,
        url: &Url,
        accept: &str,
        authorization: Option<&str>,
    ) -> Result<Response<Incoming>, String> {
        let bare = format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterQuery]);
        let uri: Uri = bare.parse().map_err(|_| "it is not a valid URL")?;
        let client = match self.clients.get(&url.origin()) {
            Some(client) => client.clone(),
            None => {
                let pem = self.login.authorities.as_ref().filter(|_| url.origin() == self.own.origin());
                let (server, authorities) = (uri.clone(), pem.map(|pem| certificates(pem)).transpose()?);
                let client = tokio::task::spawn_blocking(move || WebClient::new(&server, authorities)).await;
                self.clients.entry(url.origin()).or_insert(client.map_err(|error| error.to_string())??).clone()
            }
        };
        let agent = concat!("fedsync/", env!("CARGO_PKG_VERSION"));
        let request = Request::get(uri).header(header::ACCEPT, accept).header(header::USER_AGENT, agent);
        let request = authorization.into_iter().fold(request, |request, it| request.header(header::AUTHORIZATION, it));
        client.send(request.body(Empty::<Bytes>::new()).map_err(|_| "the credentials do not fit into a header")?).await
    }

    async fn read(
        &self,
        url: Url,
        response: Response<Incoming>,
        started: Instant,
        limit: usize,
    ) -> Result<Reply, Failure> {
        let (head, mut stream) = response.into_parts();
        let mut reply =
            Reply { url, status: head.status, headers: head.headers, body: Vec::new(), charges: Vec::new() };
        let shown = shown_url(&reply.url);
        let oversized = || too_large(format!("{shown} is larger than {} MiB", limit >> 20));
        let announced = reply.header(header::CONTENT_LENGTH.as_str()).and_then(|length| length.parse::<usize>().ok());
        if reply.status.is_success() && announced.is_some_and(|length| length > limit) {
            return Err(oversized());
        }
        while reply.status.is_success() {
            let by_rate = started + DEADLINE + Duration::from_secs((reply.body.len() / SLOWEST_LINK) as u64);
            let frame = match timeout_at(by_rate.min(Instant::now() + DEADLINE), stream.frame()).await {
                Ok(None) => break,
                Ok(Some(Ok(frame))) => frame,
                Ok(Some(Err(_))) => return Err(unavailable(format!("cannot fetch {shown}: the reply is cut short"))),
                Err(_) => {
                    return Err(unavailable(format!("cannot fetch {shown}: the reply has stalled, or is too slow")));
                }
            };
            reply.body.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            if reply.body.len() > limit {
                return Err(oversized());
            }
            while reply.charges.len() < reply.body.len() / STEP {
                reply.charges.push(self.budget.try_keep(STEP).ok_or_else(|| unavailable(NO_ROOM))?);
            }
        }
        Ok(reply)
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Refuses all but a success that is no web page. No error quotes the body, which may echo the request.
    pub fn checked(self, expected: &str, login: &Login) -> Result<Self, Failure> {
        let url = shown_url(&self.url);
        let hint = match self.status.as_u16() {
            200..300 if self.body.trim_ascii_start().starts_with(b"<") => {
                let question = "is the address right, and is a proxy or a login page in the way?";
                return Err(unavailable(format!("{url} answers with a web page, and not with {expected}; {question}")));
            }
            200..300 => return Ok(self),
            401 | 403 if login.basic.is_some() => {
                "; check the credentials, which go only to the repository's own origin"
            }
            401 | 403 => "; if it is private, name a Secret with credentials in secretRef",
            404 => "; check the address, the name and the version",
            _ => "",
        };
        Err(unavailable(format!("{url} answers {}{hint}", self.status)))
    }
}

fn silence() -> String {
    format!("no answer within {}s", DEADLINE.as_secs())
}

fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>, &'static str> {
    let read: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(pem).map(|found| found.map(|it| it.to_vec())).collect();
    read.ok().filter(|all| !all.is_empty()).ok_or("the Secret's ca.crt holds no PEM certificate")
}
