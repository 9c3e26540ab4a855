//! Light stand-ins for more members than a machine can hold real API servers for.
//!
//! They speak TLS and HTTP/2, and keep Namespaces, ConfigMaps and Deployments: lists in pages, watches, applies with
//! guards, and deletes. They validate nothing, have no RBAC, quota or second writer, and compress nothing. So they
//! show what fedsync costs, and never whether it is right.

mod defaults;
mod routes;
mod store;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use self::store::Store;
use crate::proxy::STREAMS;
use crate::{Port, Scenario, lock, pki};

/// By name, which is also the token that leads to each.
type Stores = BTreeMap<String, Mutex<Store>>;

/// Many members behind one port. Each has its own objects, UID and connections.
pub struct StandIns {
    stores: Arc<Stores>,
    connections: Arc<AtomicUsize>,
    port: Port,
    task: JoinHandle<()>,
}

impl StandIns {
    /// Starts `count` of them, with names of 12 characters. Each has the scenario's namespace.
    pub fn start(s: &Scenario, count: usize) -> Self {
        let store = |n| (format!("member-{n:05}"), Mutex::new(Store::new(&["kube-system", &s.id])));
        let (stores, port) = (Arc::new((0..count).map(store).collect::<Stores>()), Port::reserve());
        let connections = Arc::new(AtomicUsize::new(0));
        let (shared, count) = (stores.clone(), connections.clone());
        let task = port.serve(move |stream| {
            count.fetch_add(1, Ordering::Relaxed);
            serve(stream, shared.clone())
        });
        Self { stores, connections, port, task }
    }

    /// In order.
    pub fn names(&self) -> Vec<&str> {
        self.stores.keys().map(String::as_str).collect()
    }

    /// The way to one of them.
    pub fn kubeconfig(&self, name: &str) -> Value {
        crate::Api::new(self.port.address(), name).direct_kubeconfig(name)
    }

    /// How many connections have been opened to them.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }

    /// How many lists and writes the first `count` of them have been asked for.
    pub fn work_of_first(&self, count: usize) -> usize {
        self.stores.values().take(count).map(lock).map(|store| store.lists + store.writes).sum()
    }

    /// Whether this one has been written to.
    pub fn has_a_copy(&self, name: &str) -> bool {
        lock(&self.stores[name]).writes > 0
    }

    /// Adds them to the config file, with the label `group` from 0 to `groups`, in turn.
    pub fn register(&self, s: &Scenario, groups: usize) {
        let entries = self.stores.keys().enumerate().map(|(n, name)| {
            let kubeconfig = self.kubeconfig(name);
            let file = s.write_file(&format!("{name}.kubeconfig"), kubeconfig.to_string().as_bytes());
            json!({"name": name, "kubeconfig": file, "labels": {"group": (n % groups).to_string()}})
        });
        let entries: Vec<Value> = entries.collect();
        s.edit_config(|config| config["clusters"].as_array_mut().expect("a list").extend(entries));
    }

    /// How many writes they have been sent, dry runs included.
    pub fn writes(&self) -> usize {
        self.stores.values().map(|store| lock(store).writes).sum()
    }

    /// How many of them have this ConfigMap with a `data.value` that starts with `value`.
    pub fn holding(&self, namespace: &str, name: &str, value: &str) -> usize {
        let wanted = format!("\"value\":\"{value}");
        let holds = |store: &&Mutex<Store>| {
            lock(store).text("configmaps", namespace, name).is_some_and(|text| text.contains(&wanted))
        };
        self.stores.values().filter(holds).count()
    }
}

impl Drop for StandIns {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(stream: TcpStream, stores: Arc<Stores>) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(pki::SHARED.http2_acceptor.accept(stream).await?);
    let service = service_fn(move |request| routes::answer(request, stores.clone()));
    let mut server = http2::Builder::new(TokioExecutor::new());
    Ok(server.max_concurrent_streams(STREAMS).serve_connection(stream, service).await?)
}
