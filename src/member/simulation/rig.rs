//! Connects a worker to the model server and a model coordinator, with random delays, in virtual time.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::json;

use super::server::{Server, selects};
use crate::{
    api::{Reason, SourceSpec},
    member::{
        Renders,
        job::{Job, ObjectJob, ObjectOutcome, Operation, Outcome, Output, WatchId},
        worker::{Input, Setup, Worker},
    },
    model::{Cluster, Failure, Hash, ObjectKey, Refusal, Retry, Scope, SourceKey, Tuning},
    protocol::{Admission, ApplyOptions, Assignment, Control, Instruction, Intent, Order, Report},
    render::Revision,
    rules::LastPrune,
    runtime::{Event, Offload, Watch},
    telemetry::Metrics,
};

/// A source's ConfigMaps: name to value.
pub type Content = BTreeMap<String, String>;

enum Happening {
    /// A request reaches the server. One from an earlier connection still has its effect.
    Request(Job, u64),
    Reply(Outcome, u64),
    Event(WatchId, Event),
}

pub struct Rig {
    pub server: Server,
    pub rng: SmallRng,
    pub now: Instant,
    pub down: bool,
    /// The share of writes whose reply is lost.
    pub lossy: f64,
    /// Of the orders to come.
    pub intent: Intent,
    /// Whether the credentials may watch and review what wakes a blocker.
    signals: bool,
    /// `None` while a source is being deleted.
    pub sources: BTreeMap<SourceKey, (u64, Option<Content>)>,
    pub reports: BTreeMap<SourceKey, Report>,
    /// Refusals that reached the worker, with the content that was refused.
    pub refusals: Vec<(Reason, ObjectKey, Hash)>,
    pub writes: usize,
    pub approvals: usize,
    worker: Worker,
    orders: BTreeMap<SourceKey, Order>,
    control: Control,
    agenda: BTreeMap<(Instant, u64), Happening>,
    /// With the time of the last event on its way, since a watch keeps its order.
    watches: BTreeMap<WatchId, (Watch, Instant)>,
    contents: BTreeMap<ObjectKey, Hash>,
    connection: u64,
    serial: u64,
}

impl Rig {
    pub fn new(seed: u64, retry: Retry, signals: bool) -> Self {
        let now = Instant::now();
        let control = Control {
            wants_apis: false,
            cluster: Arc::new(Cluster { name: "member".into(), labels: BTreeMap::new() }),
            suspended: false,
            admission: Admission::Pending,
            is_host: false,
            templates: Arc::new(HashSet::new()),
            kinds: [].into(),
            instance_kinds: Arc::default(),
            kinds_stored: 0,
            held_id: None,
            strays_id: None,
            retry: None,
            approve_deletes: None,
            prune: None,
            agent: Default::default(),
            cut_off: false,
        };
        let tuning =
            Tuning { qps: 200.0, burst: 400, retry, discovery_interval: Duration::from_secs(600), max_deletes: 20 };
        let (metrics, started) = (Metrics::new().member("member"), (now, jiff::Timestamp::UNIX_EPOCH));
        let (federation, renders) = ("test".into(), Renders::new(Offload::without_threads(false)));
        let mut worker =
            Worker::new(Setup { federation, control: control.clone(), tuning, metrics, renders, started, seed });
        worker.handle(now, Input::Credentials(None));
        Self {
            server: Server::default(),
            rng: SmallRng::seed_from_u64(seed),
            now,
            down: false,
            lossy: 0.0,
            intent: Intent::Converge,
            signals,
            sources: BTreeMap::new(),
            reports: BTreeMap::new(),
            refusals: Vec::new(),
            writes: 0,
            approvals: 0,
            worker,
            orders: BTreeMap::new(),
            control,
            agenda: BTreeMap::new(),
            watches: BTreeMap::new(),
            contents: BTreeMap::new(),
            connection: 0,
            serial: 0,
        }
    }

    /// Edits a source, or deletes it.
    pub fn publish(&mut self, source: &SourceKey, content: Option<Content>, bulk: bool) {
        self.serial += 1;
        let assignment = content.as_ref().map_or(Assignment::Remove { kinds: Box::default(), recorded: false, slip: false }, |content| {
            let manifest = |(name, value)| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}});
            let spec = SourceSpec { resources: content.iter().map(manifest).collect(), ..SourceSpec::default() };
            Assignment::Apply { revision: Arc::new(Revision::plain(source, 1, &spec, Default::default()).unwrap()), share: None }
        });
        let terms = ApplyOptions {
            uid: source.to_string().into(),
            generation: self.serial as i64,
            may_adopt: true,
            intent: self.intent,
            deleting: content.is_none(),
            ..ApplyOptions::default()
        };
        let order = Order {
            seq: self.serial,
            assignment,
            options: terms.into(),
            inputs: Default::default(),
            kinds: None,
            last_prune: Some(Arc::new(LastPrune::default())),
            approved: None,
            bulk,
            seen: self.now,
        };
        self.sources.insert(source.clone(), (self.serial, content));
        self.orders.insert(source.clone(), order.clone());
        self.worker.handle(self.now, Input::Instruction(source.clone(), Instruction::Order(order)));
    }

    pub fn cut(&mut self) {
        self.down = true;
        for id in self.watches.keys().copied().collect::<Vec<_>>() {
            self.emit(id, Event::Failed(Refusal::Transport("reset".into())));
        }
        self.watches.clear();
    }

    pub fn run(&mut self, time: Duration) {
        let end = self.now + time;
        let mut turns_without_time = 0;
        loop {
            self.spread_news();
            self.worker.step(self.now);
            while let Some(job) = self.worker.poll_probe(self.now).or_else(|| self.worker.poll_job(self.now)) {
                self.send(job);
            }
            self.worker.take_outputs().into_iter().for_each(|output| self.take(output));
            let next =
                self.agenda.keys().next().map(|(due, _)| *due).into_iter().chain(self.worker.next_wakeup(true)).min();
            let Some(next) = next.filter(|next| *next <= end) else { break };
            turns_without_time = if next > self.now { 0 } else { turns_without_time + 1 };
            assert!(turns_without_time < 5000, "the worker spins");
            self.now = self.now.max(next);
            if let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= self.now) {
                let happening = entry.remove();
                self.happen(happening);
            }
        }
        self.now = end;
    }

    fn send(&mut self, job: Job) {
        if let Job::Object(job) = &job {
            self.writes += usize::from(!matches!(job.operation, Operation::Get));
            let content =
                if let Operation::Apply(apply) = &job.operation { apply.stamp.content } else { Hash::default() };
            self.contents.insert(job.key.clone(), content);
            if !matches!(job.operation, Operation::Get) && self.rng.random_bool(self.lossy) {
                // The worker gives up first; the write lands then, or seconds later.
                self.schedule(50, Happening::Reply(lost(job), self.connection));
                return self.schedule(5000, Happening::Request(Job::Object(job.clone()), u64::MAX));
            }
        }
        self.schedule(20, Happening::Request(job, self.connection));
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Request(job, connection) => {
                let outcome = match job {
                    Job::Probe { number } if self.down => Outcome::Probe { number, result: Err(unreachable()) },
                    Job::Discover { group } if self.down => Outcome::Discover { group, result: Err(unreachable()) },
                    Job::Object(job) if self.down => lost(&job),
                    Job::Review { access } if self.down || !self.signals => {
                        Outcome::Review { access, result: Err(unreachable()) }
                    }
                    job => self.server.perform(job),
                };
                self.schedule(20, Happening::Reply(outcome, connection));
            }
            Happening::Reply(outcome, connection)
                if connection == self.connection || matches!(outcome, Outcome::Probe { .. }) =>
            {
                if let Outcome::Object { key, result: ObjectOutcome::Failed(failure), .. } = &outcome {
                    self.refusals.push((failure.reason, key.clone(), self.contents[key]));
                }
                self.worker.handle(self.now, Input::Outcome(outcome));
            }
            Happening::Reply(..) => {}
            Happening::Event(id, event) => self.worker.handle(self.now, Input::Event(id, event)),
        }
    }

    fn take(&mut self, output: Output) {
        match output {
            Output::Report(source, Report::Gone { seq })
                if self.sources.get(&source).is_some_and(|(current, _)| *current == seq) =>
            {
                self.sources.remove(&source);
                self.worker.handle(self.now, Input::Instruction(source, Instruction::Withdraw));
            }
            Output::Report(source, report) => {
                // These tests are about retries, so every hold is approved at once.
                if let (Report::Result { result, .. }, Some(order)) = (&report, self.orders.get(&source))
                    && let Some(hold) = &result.source_hold
                {
                    self.approvals += 1;
                    let approving = Order { approved: Some(hold.id), ..order.clone() };
                    self.worker.handle(self.now, Input::Instruction(source.clone(), Instruction::Order(approving)));
                }
                self.reports.insert(source, report);
            }
            Output::Summary(summary) if summary.kinds_version != self.control.kinds_stored => {
                self.control.kinds_stored = summary.kinds_version;
                self.worker.handle(self.now, Input::Control(self.control.clone()));
            }
            Output::Watch(id, watch) => {
                self.worker.handle(self.now, Input::Event(id, Event::Listing));
                self.watches.insert(id, ((*watch).clone(), self.now));
                if self.down || (watch.labels.is_empty() && !self.signals) {
                    let forbidden = Refusal::Http { code: 403, body: "no".into(), retry_after: None };
                    self.emit(
                        id,
                        Event::Failed(if self.down { Refusal::Transport("refused".into()) } else { forbidden }),
                    );
                    self.watches.remove(&id);
                } else {
                    self.server.list(&watch).into_iter().for_each(|object| self.emit(id, Event::Listed(object)));
                    self.emit(id, Event::Synced);
                }
            }
            Output::Unwatch(id) => drop(self.watches.remove(&id)),
            Output::Render(_) => panic!("these sources are small enough to be rendered on the spot"),
            Output::Disconnect => self.connection += 1,
            Output::Summary(_) | Output::ReloadCredentials => {}
        }
    }

    fn spread_news(&mut self) {
        for (kind, event) in std::mem::take(&mut self.server.news) {
            let (Event::Changed(object) | Event::Deleted(object)) = &event else { continue };
            let watching = self
                .watches
                .iter()
                .filter(|(_, (watch, _))| &*watch.resource.kind.kind == kind && selects(watch, object));
            for id in watching.map(|(id, _)| *id).collect::<Vec<_>>() {
                self.emit(id, event.clone());
            }
        }
    }

    fn emit(&mut self, id: WatchId, event: Event) {
        let due = self.now + Duration::from_millis(self.rng.random_range(1..60));
        let Some((_, last)) = self.watches.get_mut(&id) else { return };
        *last = due.max(*last);
        self.serial += 1;
        self.agenda.insert((*last, self.serial), Happening::Event(id, event));
    }

    fn schedule(&mut self, within_ms: u64, happening: Happening) {
        self.serial += 1;
        let due = self.now + Duration::from_millis(self.rng.random_range(1..within_ms));
        self.agenda.insert((due, self.serial), happening);
    }
}

fn unreachable() -> Failure {
    Failure::scoped(Reason::Unreachable, Scope::Cluster, "connection reset")
}

fn lost(job: &ObjectJob) -> Outcome {
    Outcome::Object {
        key: job.key.clone(),
        result: ObjectOutcome::Unknown(unreachable()),
        content: job.content.clone(),
    }
}
