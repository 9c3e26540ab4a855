//! A host that keeps versions, finalizers and watches as an API server does, and obedient workers.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::word;
use crate::{
    api::{Reason, State, marks},
    config,
    host::{
        Registration,
        agenda::{Action, HostFeed},
        calls::{CallOutcome, HostCall},
        coordinator::Coordinator,
        crd::{self, CrdJob, Served},
        refusals::host_failure,
        write::{Write, WriteBody, WriteTarget},
    },
    model::{GroupKind, Hash, Meta, ObjectKey, Refusal, Resource, SourceKey, split_api_version},
    plan::Now,
    protocol::{
        Assignment, Cause, Control, HeldCopies, Instruction, MemberResult, MemberTotals, Order, Report, Summary,
    },
    rules::{LastPrune, edit_explains},
    runtime::{Budget, Event, Inbox, Link, Offload, Room, Watch, WorkerId},
    telemetry::Metrics,
};

pub const SECOND: Duration = Duration::from_secs(1);

pub struct Rig {
    coordinator: Coordinator,
    now: Now,
    config: Value,
    pub workers: BTreeMap<String, Worker>,
    pub objects: BTreeMap<ObjectKey, Value>,
    pub crds: BTreeMap<String, Value>,
    version: u64,
    feeds: HashMap<HostFeed, Watch>,
    events: VecDeque<(HostFeed, Event)>,
    /// Each write that was sent, refused ones too, as `record web` or `status web`.
    pub writes: Vec<String>,
    pub notices: Vec<Value>,
    pub reads: usize,
    /// The members whose former agents were looked for.
    pub searched: Vec<String>,
    /// Calls whose name starts with one of these keys get this status code.
    pub refused: BTreeMap<&'static str, u16>,
    /// Kinds whose lists do not come.
    pub unlisted: Vec<&'static str>,
    pub uninstalling: bool,
    /// Replies come before the watch events of the same write, unless this is set.
    pub watch_first: bool,
    /// The sources' CRDs are those of the first release.
    pub old_crds: bool,
}

pub struct Worker {
    link: Link,
    pub orders: HashMap<SourceKey, Order>,
    log: Vec<(SourceKey, &'static str)>,
    /// What it says to `Apply`. With `None` it answers no order at all.
    pub answer: Option<MemberResult>,
    /// What it holds after a slip.
    pub copies: HeldCopies,
    /// The sources whose held copies it has let go.
    released: Vec<SourceKey>,
    pruned: HashMap<SourceKey, Arc<LastPrune>>,
    pub summary: Option<Summary>,
    sent: Option<Summary>,
}

pub fn synced() -> MemberResult {
    MemberResult {
        state: State::Synced,
        ready: true,
        pruned: Some(Default::default()),
        counted: true,
        ..MemberResult::default()
    }
}

/// Why copies would go, as a worker judges it from its order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Deletions {
    Asked,
    Unasked,
    Held,
}

pub fn held_copies(name: &str, count: u32) -> HeldCopies {
    let objects = (0..count).map(|index| format!("ConfigMap/shop/{name}{index}")).collect();
    HeldCopies { id: Hash::of_parts([name, &count.to_string()]), count, objects, message: "they wait".into() }
}

pub fn failing(reason: Reason) -> MemberResult {
    let cause = Cause { reason, object: String::new(), message: "the member says no".into() };
    MemberResult {
        state: State::Retrying,
        cause: Some(cause),
        counted: reason != Reason::Unreachable,
        ..MemberResult::default()
    }
}

impl Rig {
    /// Members named `a` and `b`, labelled `tier: prod`. Nothing happens until [`Self::run`].
    pub fn new() -> Self {
        let now = Now { instant: Instant::now(), wall: "2026-01-01T00:00:00Z".parse().unwrap() };
        let cluster = |name| json!({"name": name, "kubeconfig": name, "labels": {"tier": "prod"}});
        let config = json!({"clusters": [cluster("a"), cluster("b")]});
        let (mut workers, mut version) = (BTreeMap::new(), 1);
        let registration = register(&config, &mut workers, &mut version);
        Self {
            coordinator: Coordinator::new(
                now,
                registration,
                "fedsync".into(),
                Metrics::new(),
                Offload::without_threads(false),
            ),
            now,
            config,
            workers,
            objects: BTreeMap::new(),
            crds: BTreeMap::new(),
            version,
            feeds: HashMap::new(),
            events: VecDeque::new(),
            writes: Vec::new(),
            notices: Vec::new(),
            reads: 0,
            searched: Vec::new(),
            refused: BTreeMap::new(),
            unlisted: Vec::new(),
            uninstalling: false,
            watch_first: false,
            old_crds: false,
        }
    }

    /// [`Self::new`] once these objects have settled, with the logs cleared.
    pub fn with(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut rig = Self::new();
        objects.into_iter().for_each(|object| rig.create(object));
        rig.run(5 * SECOND);
        rig.clear();
        rig
    }

    pub fn clear(&mut self) {
        self.writes.clear();
        self.searched.clear();
        self.workers.values_mut().for_each(|worker| worker.log.clear());
    }

    /// Kills the process. Changes made before the next [`Self::run`] are made while it is down.
    pub fn restart(&mut self) {
        for worker in self.workers.values_mut() {
            worker.link = Link::new(worker.link.id, Inbox::default());
            (worker.orders, worker.pruned, worker.sent) = Default::default();
        }
        let registration = register(&self.config, &mut self.workers, &mut self.version);
        self.coordinator =
            Coordinator::new(self.now, registration, "fedsync".into(), Metrics::new(), Offload::without_threads(false));
        (self.feeds, self.events) = Default::default();
        self.clear();
    }

    pub fn configure(&mut self, edit: impl FnOnce(&mut Value)) {
        edit(&mut self.config);
        let registration = register(&self.config, &mut self.workers, &mut self.version);
        self.coordinator.handle_registration(self.now, registration);
    }

    pub fn worker(&mut self, name: &str) -> &mut Worker {
        self.workers.get_mut(name).unwrap()
    }

    pub fn control(&self, name: &str) -> Option<Control> {
        self.workers[name].link.control.borrow().clone()
    }

    /// What the member was told about the source since the logs were cleared, without repeats.
    pub fn told(&self, member: &str, key: &SourceKey) -> Vec<&'static str> {
        let log = self.workers[member].log.iter();
        let mut words: Vec<_> = log.filter(|(about, _)| about == key).map(|(_, word)| *word).collect();
        words.dedup();
        words
    }

    pub fn order(&self, member: &str, key: &SourceKey) -> &Order {
        &self.workers[member].orders[key]
    }

    pub fn deletions(&self, member: &str, key: &SourceKey) -> Deletions {
        let Order { options, inputs, last_prune, .. } = self.order(member, key);
        let last = self.workers[member].pruned.get(key).or(last_prune.as_ref()).map(|last| &**last);
        let first_written = "v1:0:0:uid:1:0".parse().unwrap();
        match (options.deleting, options.held) {
            (false, true) => Deletions::Held,
            (false, _) if !edit_explains(last, options.generation, inputs, &first_written) => Deletions::Unasked,
            _ => Deletions::Asked,
        }
    }

    /// Leaves the source as the first release would have stored it, and starts afresh.
    pub fn upgrade(&mut self, key: &SourceKey) {
        let object = self.objects.get_mut(key).unwrap();
        drop_new_fields(object);
        json_patch::merge(object, &json!({"metadata": {"annotations": {marks::KINDS: null, marks::DEPENDS_ON: null}}}));
        self.restart();
    }

    pub fn annotation(&self, key: &ObjectKey, name: &str) -> Option<&str> {
        self.get(key).annotation(name)
    }

    pub fn annotate(&mut self, key: &ObjectKey, name: &str, value: impl Into<Value>) {
        self.patch(key, json!({"metadata": {"annotations": {name: value.into()}}}));
    }

    pub fn report(&mut self, member: &str, key: &SourceKey, report: Report) {
        self.coordinator.handle_report(self.now, self.workers[member].link.id, key.clone(), report);
    }

    pub fn get(&self, key: &ObjectKey) -> &Value {
        self.objects.get(key).unwrap_or(&Value::Null)
    }

    pub fn create(&mut self, mut object: Value) {
        object["metadata"]["uid"] = json!(format!("uid-{}", self.version));
        object["metadata"]["generation"] = json!(1);
        let kind = GroupKind::new(split_api_version(text(&object["apiVersion"])).0, text(&object["kind"]));
        self.store(&ObjectKey::new(kind, object.namespace(), object.name()), object);
    }

    /// A merge patch.
    pub fn patch(&mut self, key: &ObjectKey, patch: Value) -> Value {
        let mut object = self.objects[key].clone();
        json_patch::merge(&mut object, &patch);
        if patch.get("spec").is_some() || patch.is_deleting() {
            object["metadata"]["generation"] = json!(object.generation() + 1);
        }
        self.store(key, object)
    }

    pub fn delete(&mut self, key: &ObjectKey) {
        self.patch(key, json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    }

    /// Puts an earlier version of an object back, unseen by any watch, and edits it.
    pub fn restore(&mut self, key: &ObjectKey, backup: Value, patch: Value) {
        self.objects.insert(key.clone(), backup);
        self.patch(key, patch);
        self.events.clear();
        self.relist();
    }

    /// Lists every watched kind again.
    pub fn relist(&mut self) {
        self.feeds.clone().into_iter().for_each(|(feed, watch)| self.follow(feed, watch));
    }

    pub fn run(&mut self, time: Duration) {
        let end = self.now.instant + time;
        for _ in 0..100_000 {
            if self.step() {
                continue;
            }
            let next = self.coordinator.next_wakeup().filter(|at| *at <= end);
            let passed = next.unwrap_or(end).saturating_duration_since(self.now.instant);
            self.now = Now { instant: self.now.instant + passed, wall: self.now.wall + passed };
            if next.is_none() {
                return;
            }
        }
        panic!("the coordinator does not come to rest");
    }

    /// False if nothing happened.
    pub fn step(&mut self) -> bool {
        let mut busy = self.deliver();
        self.coordinator.advance(self.now);
        while let Some(action) = self.coordinator.poll_action() {
            busy = true;
            match action {
                Action::Follow(feed, watch) => self.follow(feed, watch),
                Action::Unfollow(feed) => drop(self.feeds.remove(&feed)),
                Action::Call(call) => {
                    let outcome = self.answer(call);
                    if self.watch_first {
                        self.deliver();
                    }
                    self.coordinator.handle_outcome(self.now, outcome);
                }
            }
        }
        for worker in self.workers.values_mut() {
            busy |= worker.work(&mut self.coordinator, self.now);
        }
        busy
    }

    fn deliver(&mut self) -> bool {
        let events = std::mem::take(&mut self.events);
        events.iter().for_each(|(feed, event)| self.coordinator.handle_event(self.now, feed, event.clone()));
        !events.is_empty()
    }

    fn follow(&mut self, feed: HostFeed, watch: Watch) {
        let kind = &watch.resource.kind;
        let mut events = vec![Event::Listing];
        if feed == HostFeed::Revisions {
            events.push(Event::Failed(refusal(403)));
        } else if self.unlisted.contains(&&*kind.kind) {
            events.push(Event::Failed(refusal(500)));
        } else {
            let objects = self.objects.iter().filter(|(key, _)| key.kind() == kind);
            events.extend(objects.map(|(_, object)| Event::Listed(object.clone())).chain([Event::Synced]));
        }
        self.events.extend(events.into_iter().map(|event| (feed.clone(), event)));
        self.feeds.insert(feed, watch);
    }

    fn store(&mut self, key: &ObjectKey, mut object: Value) -> Value {
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        let event = if object.is_deleting() && object["metadata"]["finalizers"][0].is_null() {
            self.objects.remove(key);
            Event::Deleted(object.clone())
        } else {
            self.objects.insert(key.clone(), object.clone());
            Event::Changed(object.clone())
        };
        if !self.unlisted.contains(&&*key.kind().kind) {
            let feeds = self.feeds.iter().filter(|(_, watch)| watch.resource.kind == *key.kind());
            self.events.extend(feeds.map(|(feed, _)| (feed.clone(), event.clone())));
        }
        object
    }

    fn check(&self, call: &str) -> Result<(), Refusal> {
        self.refused.iter().find(|(start, _)| call.starts_with(**start)).map_or(Ok(()), |(_, code)| Err(refusal(*code)))
    }

    fn answer(&mut self, call: HostCall) -> CallOutcome {
        match call {
            HostCall::Write(write) => {
                let reply = self.write(&write);
                CallOutcome::Write(write, reply)
            }
            HostCall::Dismiss(member, ticket, _) => {
                self.searched.push(member.to_string());
                CallOutcome::Dismissed(member, ticket, Err(refusal(403)))
            }
            HostCall::Event(event) => {
                self.notices.push(event);
                CallOutcome::Event
            }
            HostCall::HostUid => CallOutcome::HostUid(Ok("host".into())),
            HostCall::Uninstalling(kind) => {
                CallOutcome::Uninstalling(kind.kind, self.check("crd").map(|()| self.uninstalling))
            }
            HostCall::Serve(job) => {
                let served = self.serve(&job);
                CallOutcome::Serve(job, served)
            }
            HostCall::Discover(kind) => {
                let config_maps = Resource::new("", "v1", "ConfigMap", "configmaps", true);
                CallOutcome::Discover(kind, Ok(vec![config_maps, Resource::secrets(), Resource::namespaces()]))
            }
            HostCall::Build(build) => {
                CallOutcome::Built(build.key.clone(), build.ticket.clone(), build.revision(&Budget::default()))
            }
            HostCall::Fetch(_) | HostCall::Render(_) | HostCall::History(_) => panic!("that is tested against servers"),
            HostCall::Compile(job) => CallOutcome::Compiled(job.definition.clone(), job.id, job.result()),
            HostCall::Read(query, _, known) => {
                self.reads += 1;
                let matches = |(key, object): &(&ObjectKey, &Value)| {
                    *key.kind() == query.kind && query.matches(key.namespace(), key.name(), &object.labels())
                };
                let take =
                    |object: &Value| known.take(object.clone(), &query, &mut Room::default(), &Budget::default());
                let found = self.objects.iter().filter(matches).map(|(_, object)| take(object)).collect();
                CallOutcome::Read(query, self.check("read").map(|()| found))
            }
        }
    }

    fn serve(&mut self, job: &CrdJob) -> Served {
        if let Err(refusal) = self.check("serve") {
            return Served { resource: None, known: false, failure: Some(host_failure("read the CRD", &refusal)) };
        }
        let name = if self.crds.contains_key(&job.previous) { &job.previous } else { &job.name };
        let change = crd::change(job, self.crds.get(name));
        if let Ok(Some(body)) = &change {
            self.writes.push(format!("crd {name}"));
            self.crds.insert(name.clone(), body.clone());
        }
        let own = self.crds.get(name).filter(|crd| crd::is_own(crd, job));
        Served { resource: own.and_then(crd::resource), known: true, failure: change.err() }
    }

    fn write(&mut self, write: &Write) -> Result<Value, Refusal> {
        let key = match &write.target {
            WriteTarget::Source(key) => key.0.clone(),
            WriteTarget::Definition(name) => own("FederatedDefinition", name),
            WriteTarget::Member(name) => own("MemberCluster", name),
        };
        let verb = match write.change {
            WriteBody::Record(_) | WriteBody::Finalizer(_) => "record",
            WriteBody::CreateMember(_) => "create",
            WriteBody::Delete => "delete",
            _ => "status",
        };
        self.writes.push(format!("{verb} {}", key.name()));
        self.check(&format!("{verb} {}", key.name()))?;
        match (verb, self.objects.get(&key)) {
            ("create", None) => self.create(write.body()),
            (_, None) => {
                let details = json!({"name": key.name(), "kind": key.kind().kind});
                let body = json!({"kind": "Status", "reason": "NotFound", "details": details}).to_string();
                return Err(Refusal::Http { code: 404, body: body.into(), retry_after: None });
            }
            (_, Some(object)) if *object.resource_version() != *write.guard => return Err(refusal(409)),
            ("delete", _) => self.delete(&key),
            ("record", _) => return Ok(self.patch(&key, write.body())),
            (_, Some(object)) => {
                let mut object = object.clone();
                json_patch::patch(&mut object, &serde_json::from_value::<json_patch::Patch>(write.body()).unwrap())
                    .unwrap();
                if self.old_crds && matches!(&write.target, WriteTarget::Source(key) if key.is_plain()) {
                    drop_new_fields(&mut object);
                }
                self.store(&key, object);
            }
        }
        Ok(self.get(&key).clone())
    }
}

impl Worker {
    fn work(&mut self, coordinator: &mut Coordinator, now: Now) -> bool {
        let mut busy = false;
        if self.link.control.borrow().is_none() {
            return false;
        }
        if let Some(summary) = self.summary.clone().filter(|summary| self.sent.as_ref() != Some(summary)) {
            self.sent = Some(summary.clone());
            coordinator.handle_summary(now, self.link.id, summary);
            busy = true;
        }
        while let Some((key, assignment)) = self.link.assignments.try_recv() {
            busy = true;
            self.log.push((key.clone(), word(&assignment)));
            let Instruction::Order(order) = assignment else {
                self.orders.remove(&key);
                continue;
            };
            let report = self.answer(&key, &order);
            self.orders.insert(key.clone(), order);
            report.into_iter().for_each(|report| coordinator.handle_report(now, self.link.id, key.clone(), report));
        }
        busy
    }

    fn answer(&mut self, key: &SourceKey, order: &Order) -> Option<Report> {
        let (seq, mut result) = (order.seq, self.answer.clone()?);
        let was_released = self.released.contains(key);
        let slip = matches!(order.assignment, Assignment::Remove { slip: true, .. }) && !was_released;
        result.source_hold = result.source_hold.or(slip.then(|| self.copies.clone().into()));
        if result.source_hold.take_if(|copies| order.approved == Some(copies.id)).is_some() {
            self.released.push(key.clone());
        }
        match order.assignment {
            Assignment::Hold { .. } => return None,
            Assignment::Remove { .. } if result.held == 0 && result.source_hold.is_none() && result.counted => {
                return Some(Report::Gone { seq });
            }
            Assignment::Remove { .. } => {
                result = MemberResult { state: State::Removing, ready: false, pruned: None, ..result };
            }
            Assignment::Apply { .. } => {
                let last = LastPrune {
                    generation: order.options.generation,
                    inputs: order.inputs.clone(),
                    ..Default::default()
                };
                result.pruned = result.pruned.map(|_| Arc::new(last));
                self.pruned.extend(result.pruned.clone().map(|last| (key.clone(), last)));
            }
        }
        Some(Report::Result { seq, result: result.into(), objects: None })
    }
}

/// Takes out of a source's status what the first release's CRDs drop.
fn drop_new_fields(object: &mut Value) {
    let Some(status) = object["status"].as_object_mut() else { return };
    status.remove("heldDeletes");
    for entry in status.get_mut("clusters").and_then(Value::as_array_mut).into_iter().flatten() {
        json_patch::merge(entry, &json!({"prunedInputs": null, "prunedMissing": null, "sourceHold": null}));
    }
}

/// The key of one of fedsync's cluster-scoped objects.
pub fn own(kind: &str, name: &str) -> ObjectKey {
    ObjectKey::new(Resource::own(kind).kind, "", name)
}

fn register(config: &Value, workers: &mut BTreeMap<String, Worker>, ids: &mut u64) -> Registration {
    let config = config::parse(config.to_string().as_bytes(), Path::new("config.yaml")).unwrap();
    let names: Vec<_> = config.clusters.iter().map(|entry| entry.cluster.name.clone()).collect();
    workers.retain(|name, _| names.contains(name));
    for name in names {
        *ids += 1;
        let summary = Summary {
            apis: None,
            uid: format!("uid-{name}"),
            version: "v1.34.0".into(),
            totals: Some(MemberTotals { listed: true, ..MemberTotals::default() }),
            ..Summary::default()
        };
        let copies = held_copies(&name, 2);
        workers.entry(name).or_insert(Worker {
            copies,
            released: Vec::new(),
            pruned: HashMap::new(),
            link: Link::new(WorkerId(*ids), Inbox::default()),
            orders: HashMap::new(),
            log: Vec::new(),
            answer: Some(synced()),
            summary: Some(summary),
            sent: None,
        });
    }
    let links = workers.iter().map(|(name, worker)| (name.clone(), worker.link.clone())).collect();
    Registration { config: Arc::new(config), discovery: Arc::default(), links, refusal: None }
}

fn refusal(code: u16) -> Refusal {
    Refusal::Http { code, body: "refused".into(), retry_after: None }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
