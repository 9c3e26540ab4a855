//! The name, help and labels of every metric.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    sync::Mutex,
};

use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, core::Collector,
};

use crate::config::MetricsDetail;

const PROPAGATION_BUCKETS: &[f64] = &[0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];
const RECOVERY_BUCKETS: &[f64] = &[0.25, 1.0, 2.5, 5.0, 15.0, 30.0, 60.0, 300.0, 900.0, 3600.0, 21600.0, 86400.0];

pub(super) struct Families {
    /// Sorted by name.
    pub all: Vec<Box<dyn Collector>>,
    pub detail: Mutex<MetricsDetail>,
    /// How many handles each member has. One that leaves and joins again briefly has two.
    pub handles: Mutex<HashMap<String, usize>>,
    pub writes: IntCounterVec,
    pub errors: IntCounterVec,
    pub retries: IntCounterVec,
    pub discoveries: IntCounterVec,
    pub drift: IntCounterVec,
    pub recovery: HistogramVec,
    pub propagation: HistogramVec,
    pub blocked: GaugeVec,
    pub blocked_since: GaugeVec,
    pub backoff: GaugeVec,
    pub unready: GaugeVec,
    pub queue_depth: GaugeVec,
    pub held_deletes: GaugeVec,
    pub strays: GaugeVec,
    pub ready: GaugeVec,
    pub repropagations: IntCounterVec,
    pub fetches: IntCounterVec,
    pub chart_renders: IntCounterVec,
    pub rollouts: GaugeVec,
    pub rollbacks: IntCounterVec,
    pub paused: GaugeVec,
    pub inventory_ready: GaugeVec,
    pub inventory_refused: GaugeVec,
    pub renewal_failing: GaugeVec,
    pub agent_last_seen: GaugeVec,
    pub waiting: GaugeVec,
    pub shares: GaugeVec,
    pub problems: GaugeVec,
    pub definition_problems: GaugeVec,
    pub unready_sources: GaugeVec,
    pub unready_since: GaugeVec,
    pub status_failures: IntCounter,
    pub sources: IntGaugeVec,
    pub source_kinds: Mutex<BTreeSet<String>>,
    pub reload_successful: IntGauge,
    pub leader: IntGauge,
    pub host_ready: IntGauge,
    pub tasks: IntGauge,
    pub budget_used: IntGauge,
}

impl Families {
    pub fn new() -> Self {
        let registry = RefCell::new(Vec::new());
        let options = |name: &str, help: &str| Opts::new(name, help).namespace("fedsync");
        let counter = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(options(name, help), labels));
        let gauge = |name, help, labels: &[&str]| add(&registry, GaugeVec::new(options(name, help), labels));
        let flag = |name, help| add(&registry, IntGauge::with_opts(options(name, help)));
        let histogram = |name, help, labels: &[&str], buckets: &[f64]| {
            add(&registry, HistogramVec::new(HistogramOpts::from(options(name, help)).buckets(buckets.into()), labels))
        };
        let (member, cause) = (&["member"], &["member", "class", "reason"]);

        gauge("build_info", "Always 1; the label is the version of fedsync.", &["version"])
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1.0);
        #[cfg(target_os = "linux")]
        registry.borrow_mut().push(Box::new(prometheus::process_collector::ProcessCollector::for_self()));

        let sources = options("sources", "Sources, by the worst state among their members.");
        let status_failures = options("status_write_failures_total", "Writes of a status that the host did not take.");
        let wait = &["member", "state", "reason"];
        Self {
            writes: counter("writes_total", "Writes sent to a member.", &["member", "operation", "result"]),
            errors: counter("propagation_errors_total", "Failed attempts to bring a copy in sync.", cause),
            retries: counter("retries_total", "Attempts made after a failure.", &["member", "reason", "trigger"]),
            discoveries: counter(
                "discovery_refreshes_total",
                "Times that a member's kinds were listed again.",
                &["member", "trigger"],
            ),
            drift: counter("drift_corrections_total", "Copies put back after someone changed them.", member),
            recovery: histogram(
                "recovery_duration_seconds",
                "Time from a copy's first failure until it was written.",
                &["member", "reason"],
                RECOVERY_BUCKETS,
            ),
            propagation: histogram(
                "propagation_duration_seconds",
                "Time from seeing a change until it was written.",
                member,
                PROPAGATION_BUCKETS,
            ),
            blocked: gauge("blocked_copies", "Copies that a failure holds back.", cause),
            blocked_since: gauge("blocked_since_timestamp_seconds", "Unix time of the oldest standing failure.", cause),
            backoff: gauge("backoff_seconds", "The longest current delay before a retry.", member),
            unready: gauge("unready_copies", "Copies that are written but not healthy.", member),
            queue_depth: gauge("queue_depth", "Work that waits for its turn.", member),
            held_deletes: gauge("held_deletes", "Deletions that wait for approval.", member),
            strays: gauge("strays", "Copies whose owner does not exist.", member),
            ready: gauge("member_ready", "1 if the member answers and accepts the credentials.", member),
            repropagations: counter(
                "repropagations_total",
                "Sources rendered again because something that they depend on changed.",
                &["trigger"],
            ),
            fetches: counter("content_fetches_total", "Attempts to get a chart or an archive.", &["origin", "result"]),
            chart_renders: counter("chart_renders_total", "Renderings of a chart, each two runs of helm.", &["result"]),
            rollouts: gauge("rollouts", "Rollouts in progress, by the stage that they are in.", &["stage", "phase"]),
            rollbacks: counter("rollbacks_total", "Rollbacks that have started.", &["trigger"]),
            paused: gauge("member_paused", "1 while a member is suspended, or frozen.", &["member", "cause"]),
            inventory_ready: gauge("inventory_ready", "1 while the inventory can be followed.", &["inventory"]),
            inventory_refused: gauge(
                "inventory_refused_entries",
                "Entries that a fault keeps from being members.",
                &["inventory"],
            ),
            renewal_failing: gauge(
                "token_renewal_failing",
                "1 while a member's token is due and cannot be renewed.",
                member,
            ),
            agent_last_seen: gauge(
                "agent_last_seen_timestamp_seconds",
                "Unix time of the last heartbeat of a member's agent.",
                member,
            ),
            waiting: gauge("waiting_sources", "Sources that are Waiting in a member.", &["member", "reason"]),
            shares: gauge(
                "split_replicas",
                "Replicas of split workloads that a member is asked for.",
                &["member", "share"],
            ),
            problems: gauge("source_problems", "Sources that a cause on the host holds back.", &["reason"]),
            definition_problems: gauge(
                "definition_problems",
                "Definitions that are held back, where no instance says so.",
                &["reason"],
            ),
            unready_sources: gauge("unready_sources", "Sources that are not Ready, though no copy is blocked.", wait),
            unready_since: gauge(
                "unready_since_timestamp_seconds",
                "Unix time at which the oldest such wait began.",
                wait,
            ),
            status_failures: add(&registry, IntCounter::with_opts(status_failures)),
            sources: add(&registry, IntGaugeVec::new(sources, &["kind", "state"])),
            reload_successful: flag("config_last_reload_successful", "1 if the config file as it stands is in use."),
            host_ready: flag("host_ready", "1 while the host can be followed."),
            leader: flag("leader", "1 if this process is the one that writes."),
            tasks: flag("tasks", "Tasks that are alive in the async runtime."),
            budget_used: flag(
                "memory_budget_used_bytes",
                "Memory that work in progress and large content are charged.",
            ),
            detail: Mutex::default(),
            handles: Mutex::default(),
            source_kinds: Mutex::default(),
            all: sorted(registry.take()),
        }
    }
}

fn add<C: Collector + Clone + 'static>(all: &RefCell<Vec<Box<dyn Collector>>>, family: prometheus::Result<C>) -> C {
    let family = family.expect("the names of metrics are valid constants");
    all.borrow_mut().push(Box::new(family.clone()));
    family
}

fn sorted(mut all: Vec<Box<dyn Collector>>) -> Vec<Box<dyn Collector>> {
    all.sort_by_key(|family| family.desc().first().map(|desc| desc.fq_name.clone()));
    all
}
