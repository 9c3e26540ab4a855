//! Runs the `fedsync` binary against real Kubernetes control planes on loopback.
//!
//! ```text
//!            ┌─ Proxy ─▶ host      (leased to one scenario at a time)
//!   Daemon ──┼─ Proxy ─▶ member a  (shared; a scenario has its own namespace,
//!            └─ Proxy ─▶ member b   identity and federation name there)
//! ```
//!
//! Everything blocks and panics on failure, so a scenario is a plain `#[test]`. The test's own
//! requests go straight to the API servers as an administrator; only the daemon's pass the
//! proxies. A failing scenario prints its sources, its members and the end of the daemon's log.
//!
//! ```no_run
//! use fedsync_e2e::*;
//!
//! let s = Scenario::new(&["a", "b"]);
//! let (a, b) = (s.member("a"), s.member("b"));
//! b.quota("tight", json!({"configmaps": "0"}));
//! let daemon = s.start();
//!
//! let web = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
//! web.wait_reason("b", "QuotaExceeded");
//! a.wait_field("ConfigMap", "settings", "/data/value", json!("v1"));
//!
//! b.quota("tight", json!({"configmaps": "5"}));
//! web.wait_synced();
//! assert!(daemon.metric("fedsync_retries_total", &[("member", "b")]) >= 1.0);
//!
//! a.proxy.clear_log();
//! s.barrier();
//! assert_eq!(a.proxy.writes(), []);
//! ```

mod agent;
mod api;
pub mod assets;
mod browser;
mod change;
pub mod chaos;
mod chart;
mod cluster;
pub mod costly;
mod daemon;
mod fixtures;
mod http;
mod identity;
mod kubelet;
mod link;
pub mod manual;
mod metrics;
mod pki;
mod pool;
mod port;
pub mod process;
mod proxy;
mod quota;
mod registry;
mod scenario;
mod site;
mod source;
mod stand_in;
mod terminal;
pub mod token;
mod ui;
mod wait;
mod webhook;

pub use agent::{Agent, with_agents};
pub use api::Api;
pub use assets::Program;
pub use browser::{Browser, Key, Screen};
pub use chart::{Chart, tar_gz};
pub use cluster::Cluster;
pub use daemon::{Daemon, fedsync, fedsync_binary, install_crds};
pub use fixtures::*;
pub use http::{Reply, http_get};
pub use identity::Identity;
pub use kubelet::Kubelet;
pub use link::Link;
pub use metrics::{Metrics, Sample};
pub use port::Port;
pub use process::{Output, Process, Signal, run, run_with_input};
pub use proxy::{Fault, Proxy, Request};
pub use registry::Registry;
pub use scenario::{BARRIER, Scenario};
pub use serde_json::{Value, json};
pub use site::{Page, Site, Visit};
pub use source::Source;
pub use stand_in::StandIns;
pub use terminal::Terminal;
pub use ui::Ui;
pub use wait::{eventually, wait_eq, wait_for, wait_for_within};
pub use webhook::Webhook;

/// Locks a mutex even if a failed scenario poisoned it, so that one failure stays one failure.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
