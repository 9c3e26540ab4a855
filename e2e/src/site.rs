//! A web server on loopback: a chart repository, Flux's file server, or one that misbehaves.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody, combinators::BoxBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::task::JoinHandle;

use crate::process::scratch_dir;
use crate::{Chart, Port, Program, lock, run};

/// What a [`Site`] answers for one path.
#[derive(Clone, Default)]
pub struct Page {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Bytes,
    stalls: bool,
    /// The `Authorization` that it takes, and the `WWW-Authenticate` that it answers any other with.
    guard: Option<(String, String)>,
}

/// One request.
#[derive(Debug, Clone, PartialEq)]
pub struct Visit {
    /// Without the query.
    pub path: String,
    /// Empty if there was none.
    pub authorization: String,
}

/// It answers 404 for a path that has no page.
pub struct Site {
    port: Port,
    state: Arc<Mutex<State>>,
    server: Mutex<JoinHandle<()>>,
}

#[derive(Default)]
struct State {
    pages: HashMap<String, Page>,
    visits: Vec<Visit>,
}

impl Page {
    /// A 200 with this body.
    pub fn of(body: impl Into<Bytes>) -> Self {
        Self { status: 200, body: body.into(), ..Self::default() }
    }

    /// A 302.
    pub fn redirect(to: &str) -> Self {
        Self { status: 302, headers: vec![("location", to.into())], ..Self::default() }
    }

    /// It sends its body, and never ends.
    pub fn stalling(self) -> Self {
        Self { stalls: true, ..self }
    }

    /// Only a request with this `authorization` gets it, and any other a 401 with the `challenge`.
    pub fn guarded(self, authorization: &str, challenge: &str) -> Self {
        Self { guard: Some((authorization.into(), challenge.into())), ..self }
    }
}

impl Site {
    /// Starts one with no page.
    pub fn start() -> Self {
        let (port, state) = (Port::reserve(), Arc::default());
        Self { server: Mutex::new(listen(&port, &state)), port, state }
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }

    /// Sets the page at `path`, which starts with a slash.
    pub fn put(&self, path: &str, page: Page) {
        lock(&self.state).pages.insert(path.into(), page);
    }

    /// Replaces the page at `path` by what `change` makes of it and of its body.
    pub fn change(&self, path: &str, change: impl FnOnce(Page, &[u8]) -> Page) {
        let page = lock(&self.state).pages[path].clone();
        self.put(path, change(page.clone(), &page.body));
    }

    /// Serves these charts at the top, as `helm package` packs them and `helm repo index` lists them.
    pub fn publish(&self, charts: &[&Chart]) {
        let dir = scratch_dir("repository");
        charts.iter().for_each(|chart| drop(chart.package_into(&dir)));
        run(Program::Helm4.command().args(["repo", "index"]).arg(&dir)).ok();
        for file in std::fs::read_dir(&dir).expect("the repository's directory").flatten() {
            let body = std::fs::read(file.path()).expect("a file of the repository");
            self.put(&format!("/{}", file.file_name().display()), Page::of(body));
        }
    }

    /// Every request so far.
    pub fn visits(&self) -> Vec<Visit> {
        lock(&self.state).visits.clone()
    }

    /// Refuses connections until [`Self::resume`].
    pub fn stop(&self) {
        lock(&self.server).abort();
    }

    /// Listens again.
    pub fn resume(&self) {
        *lock(&self.server) = listen(&self.port, &self.state);
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.stop();
    }
}

fn listen(port: &Port, state: &Arc<Mutex<State>>) -> JoinHandle<()> {
    let state = state.clone();
    port.serve(move |stream| {
        let state = state.clone();
        let service = service_fn(move |request| std::future::ready(answer(&request, &state)));
        http1::Builder::new().serve_connection(TokioIo::new(stream), service)
    })
}

fn answer(
    request: &http::Request<Incoming>,
    state: &Mutex<State>,
) -> http::Result<http::Response<BoxBody<Bytes, Infallible>>> {
    let authorization =
        request.headers().get("authorization").and_then(|value| value.to_str().ok()).unwrap_or_default();
    let mut state = lock(state);
    state.visits.push(Visit { path: request.uri().path().into(), authorization: authorization.into() });
    let page = match state.pages.get(request.uri().path()).cloned() {
        Some(Page { guard: Some((needed, challenge)), .. }) if needed != authorization => {
            Page { status: 401, headers: vec![("www-authenticate", challenge)], ..Page::default() }
        }
        page => page.unwrap_or(Page { status: 404, ..Page::default() }),
    };
    let frames = stream::iter([Ok(Frame::data(page.body))]).chain(stream::pending().take(page.stalls.into()));
    let head = page.headers.into_iter().fold(http::Response::builder(), |head, (name, value)| head.header(name, value));
    head.status(page.status).body(BodyExt::boxed(StreamBody::new(frames)))
}
