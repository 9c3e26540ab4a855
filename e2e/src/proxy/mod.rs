//! A loopback proxy between the daemon and one API server, which records requests and breaks the
//! connection in the ways that networks do.

mod fault;
mod request;
mod serve;
mod wire;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use self::fault::Effect;
pub use self::fault::Fault;
pub use self::request::Request;
pub(crate) use self::wire::STREAMS;
use self::wire::{Pace, Wire};
use crate::http::RUNTIME;
use crate::pki::{self, Pki};
use crate::{Cluster, Port, lock};

/// A handle to a proxy, which stops when the last clone is dropped.
#[derive(Clone)]
pub struct Proxy {
    shared: Arc<Shared>,
    listener: Arc<Mutex<Listener>>,
}

/// What the handle and the connections both use.
struct Shared {
    target: Mutex<SocketAddr>,
    pki: Mutex<Arc<Pki>>,
    wire: Mutex<Wire>,
    log: Mutex<Vec<Arc<Mutex<Request>>>>,
    faults: Mutex<Vec<Fault>>,
    watches: Mutex<Vec<Arc<Request>>>,
    connections: AtomicUsize,
    /// Every open connection closes when this is sent.
    sever: watch::Sender<()>,
}

struct Listener {
    port: Port,
    task: Option<JoinHandle<()>>,
    shared: Arc<Shared>,
}

impl Listener {
    fn open(&mut self) {
        if self.task.is_none() {
            let listener = self.port.listen();
            self.task = Some(RUNTIME.spawn(serve::accept(listener, self.shared.clone())));
        }
    }

    fn close(&mut self) {
        if let Some(task) = self.task.take() {
            task.abort();
            let _ = RUNTIME.block_on(task);
        }
        self.shared.sever.send_replace(());
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.close();
        lock(&self.shared.faults).drain(..).for_each(|fault| fault.discard());
    }
}

/// Where it is and where it leads.
impl Proxy {
    /// Starts a proxy for the API server at `target`.
    pub fn start(target: SocketAddr) -> Self {
        let shared = Arc::new(Shared {
            target: Mutex::new(target),
            pki: Mutex::new(pki::SHARED.clone()),
            wire: Mutex::default(),
            log: Mutex::default(),
            faults: Mutex::default(),
            watches: Mutex::default(),
            connections: AtomicUsize::new(0),
            sever: watch::Sender::new(()),
        });
        let mut listener = Listener { port: Port::reserve(), task: None, shared: shared.clone() };
        listener.open();
        Self { shared, listener: Arc::new(Mutex::new(listener)) }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        lock(&self.listener).port.address()
    }

    /// The authority that signed its certificate, as a kubeconfig carries it.
    pub fn authority_base64(&self) -> String {
        lock(&self.shared.pki).authority_base64()
    }

    /// Leads to another cluster from now on, and drops the open connections.
    pub fn point_to(&self, cluster: &Cluster) {
        *lock(&self.shared.target) = cluster.address();
        self.drop_connections();
    }

    /// Moves to another port, and drops the open connections.
    pub fn change_address(&self) {
        let mut listener = lock(&self.listener);
        listener.close();
        listener.port = Port::reserve();
        listener.open();
    }

    /// Presents a certificate of a new authority, and drops the open connections.
    pub fn change_authority(&self) {
        *lock(&self.shared.pki) = Arc::new(Pki::generate());
        self.drop_connections();
    }

    /// Presents a new authority's own certificate, as `openssl req -x509` makes one, and drops the open connections.
    pub fn be_own_authority(&self) {
        *lock(&self.shared.pki) = Arc::new(Pki::try_generate(true).expect("certificates can be made"));
        self.drop_connections();
    }
}

/// What new connections are like. They begin as an API server's: HTTP/2, with 100 streams.
impl Proxy {
    /// Offers no HTTP/2, like many a load balancer.
    pub fn speak_http1(&self) {
        lock(&self.shared.wire).streams = None;
    }

    /// Allows only so many requests at once on one connection.
    pub fn limit_streams(&self, streams: u32) {
        lock(&self.shared.wire).streams = Some(streams);
    }

    /// Makes each connection a slow link.
    pub fn slow_down(&self, megabits_per_second: u64, round_trip: std::time::Duration) {
        lock(&self.shared.wire).pace = Some(Pace { bits_per_second: megabits_per_second * 1_000_000, round_trip });
    }
}

/// What it has seen.
impl Proxy {
    /// The requests since the start or [`Self::clear_log`], in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.shared.log).iter().map(|entry| lock(entry).clone()).collect()
    }

    /// The requests that satisfy `matches`.
    pub fn matching(&self, matches: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.requests().into_iter().filter(matches).collect()
    }

    /// The requests that asked for a change; see [`Request::is_write`].
    pub fn writes(&self) -> Vec<Request> {
        self.matching(Request::is_write)
    }

    /// The writes whose path ends in `suffix`, such as `/configmaps/settings`.
    pub fn writes_to(&self, suffix: &str) -> Vec<Request> {
        self.matching(|request| request.is_write() && request.path.ends_with(suffix))
    }

    /// The writes that were answered with an error.
    pub fn refused_writes(&self) -> Vec<Request> {
        self.matching(|request| request.is_write() && request.is_refused())
    }

    /// Forgets the requests so far.
    pub fn clear_log(&self) {
        lock(&self.shared.log).clear();
    }

    /// How many client connections are open.
    pub fn open_connections(&self) -> usize {
        self.shared.connections.load(Ordering::SeqCst)
    }

    /// The watches that are open.
    pub fn open_watches(&self) -> Vec<Request> {
        lock(&self.shared.watches).iter().map(|request| Request::clone(request)).collect()
    }
}

/// Faults. Of those that match a request, the newest applies.
impl Proxy {
    /// Refuses new connections and drops the open ones, until [`Self::heal`].
    pub fn cut(&self) {
        lock(&self.listener).close();
    }

    /// Drops the open connections, once.
    pub fn drop_connections(&self) {
        self.shared.sever.send_replace(());
    }

    /// Accepts connections and never answers.
    pub fn hang(&self) -> Fault {
        self.stall(|_| true)
    }

    /// Holds matching requests before the server sees them, and the events of matching watches.
    pub fn stall(&self, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Fault {
        self.add(Fault::new(Box::new(matches), Effect::StallRequest))
    }

    /// Forwards matching requests after `delay`, as a slow network would.
    pub fn delay(
        &self,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
        delay: std::time::Duration,
    ) -> Fault {
        self.add(Fault::new(Box::new(matches), Effect::Delay(delay)))
    }

    /// Forwards matching requests and holds their replies.
    pub fn stall_reply(&self, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Fault {
        self.add(Fault::new(Box::new(matches), Effect::StallReply))
    }

    /// Forwards matching requests and ends their streams in place of the reply.
    pub fn cut_reply(&self, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Fault {
        self.add(Fault::new(Box::new(matches), Effect::CutReply))
    }

    /// Answers matching requests itself.
    pub fn answer(
        &self,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
        code: u16,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Fault {
        let mut response = http::Response::builder().status(code);
        for (name, value) in headers {
            response = response.header(*name, *value);
        }
        let response = response.body(Bytes::from(body.to_owned())).expect("a valid response");
        self.add(Fault::new(Box::new(matches), Effect::Answer(response)))
    }

    /// Answers matching requests with a Kubernetes `Status`.
    pub fn refuse(
        &self,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
        code: u16,
        reason: &str,
        message: &str,
    ) -> Fault {
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": code, "reason": reason, "message": message,
        });
        self.answer(matches, code, &[("content-type", "application/json")], &status.to_string())
    }

    /// Ends a cut and releases every fault.
    pub fn heal(&self) {
        lock(&self.shared.faults).drain(..).filter(Fault::is_active).for_each(|fault| fault.release());
        lock(&self.listener).open();
    }

    fn add(&self, fault: Fault) -> Fault {
        lock(&self.shared.faults).push(fault.clone());
        fault
    }
}
