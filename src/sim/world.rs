//! The servers, the ways to them and the oracle's memory, in one place. Every write passes the oracle here.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex, MutexGuard},
};

use jiff::Timestamp;
use rand::{SeedableRng, rngs::SmallRng};
use tokio::time::Instant;

use super::{
    agents, inventory,
    links::{Link, Trouble},
    oracle::{Broken, Check, Facts, Ledger, MemberWrite, Record, Violation, Window, judge_host_write},
    server::{Request, Response, Store, Write, serve},
    shipping::{self, App, Shipping},
    specs::{HOST, Id, MAX_DELETES, MEMBER_NAMES, MEMBERS, NAMESPACES},
    timeline::{SECOND, Time, Timeline},
};
use crate::model::lock;

/// When each run begins: 2030-01-01T00:00:00Z.
pub const EPOCH: Timestamp = Timestamp::constant(1_893_456_000, 0);
/// The count towards `maxDeletes` runs over this long.
const DELETE_WINDOW: Time = 600 * SECOND;

#[derive(Clone)]
pub struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub fn new(world: World) -> Self {
        Self(Arc::new(Mutex::new(world)))
    }

    pub fn lock(&self) -> MutexGuard<'_, World> {
        lock(&self.0)
    }
}

/// The coordinator or one worker, from its start to its end.
#[derive(Debug, Clone, Copy)]
pub struct Caller {
    pub number: u64,
    pub server: usize,
    pub started: Time,
    pub process_started: Time,
    /// The member, if it is that one's agent.
    pub agent_of: Option<usize>,
}

pub struct World {
    pub rng: SmallRng,
    pub stores: Vec<Store>,
    pub links: [Link; MEMBERS + 1],
    /// The whole way of an order, from the coordinator to each member's agent.
    pub paths: [Link; MEMBERS],
    pub timeline: Timeline,
    pub ledger: Ledger,
    pub shipping: Shipping,
    /// The number of the caller that talks to each server, while one runs.
    pub callers: [Option<u64>; MEMBERS + 1],
    pub agents: [Option<u64>; MEMBERS],
    pub story: Vec<(Time, String)>,
    /// The first of each kind.
    pub violations: Vec<Violation>,
    /// Requests that a flaky link failed, delayed or robbed of their reply.
    pub mishaps: u64,
    /// How many writes fedsync has sent, and the last of them.
    pub writes: (u64, String),
    /// Every request and reply is told in the story.
    pub verbose: bool,
    trace: DefaultHasher,
    began: Instant,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut world = Self {
            rng: SmallRng::seed_from_u64(seed),
            stores: (0..MEMBERS).map(|member| new_member(member, 0)).chain([Store::host()]).collect(),
            links: Default::default(),
            paths: Default::default(),
            timeline: Timeline::default(),
            ledger: Ledger::default(),
            shipping: Shipping::default(),
            callers: Default::default(),
            agents: Default::default(),
            story: Vec::new(),
            violations: Vec::new(),
            mishaps: 0,
            writes: Default::default(),
            verbose: false,
            trace: DefaultHasher::new(),
            began: Instant::now(),
        };
        world.observe_people();
        world
    }

    pub fn now(&self) -> Time {
        self.began.elapsed().as_millis() as Time
    }

    pub fn facts(&self) -> Facts<'_> {
        let Self { stores, links, timeline, ledger, .. } = self;
        Facts { now: self.now(), stores, links, timeline, ledger }
    }

    /// A hash of every request and when it landed.
    pub fn trace(&self) -> u64 {
        self.trace.finish()
    }

    pub fn tell(&mut self, line: String) {
        self.story.push((self.now(), line));
    }

    pub fn check<T>(&mut self, check: Check<T>) -> Option<T> {
        let violation = match check {
            Ok(passed) => return Some(passed),
            Err(violation) => violation,
        };
        if self.violations.iter().all(|known| known.broken != violation.broken) {
            self.tell(format!("WRONG ({:?}): {}", violation.broken, violation.detail));
            self.violations.push(violation);
        }
        None
    }

    /// What a caller that sends a request now is sure to know.
    pub fn window(&self, caller: Caller) -> Window {
        let now = self.now();
        let host = match caller.agent_of {
            Some(member) => self.paths[member].horizon(now),
            None => self.links[HOST].horizon(now).max(caller.process_started),
        };
        Window { host, member: self.links[caller.server].horizon(now).max(caller.started), until: now }
    }

    /// What is in the way of the caller's requests.
    pub fn trouble(&self, caller: Caller) -> Option<Trouble> {
        let uplink =
            caller.agent_of.filter(|_| caller.server == HOST).and_then(|it| self.links[it].trouble()?.of_uplink());
        uplink.or(self.links[caller.server].trouble())
    }

    /// Lets a request of fedsync's reach its server.
    pub fn land(&mut self, caller: Caller, window: Window, request: &Request) -> Response {
        let (now, server) = (self.now(), caller.server);
        (now, server, &request.method, request.uri.path(), request.uri.query(), &request.body).hash(&mut self.trace);
        let trouble = self.links[server].trouble();
        let denies = |verb: &str, resource: &str| trouble.is_some_and(|trouble| trouble.denies(verb, resource));
        let response = serve(&mut self.stores[server], request, denies);
        if self.verbose && !["/readyz", "/version", "/api/v1/namespaces/kube-system"].contains(&request.uri.path()) {
            let code = if let Response::Whole(code, _) = response { code } else { 200 };
            let body = String::from_utf8_lossy(&request.body);
            self.tell(format!("    {}: {} {} {body} -> {code}", server_name(server), request.method, request.uri));
        }
        for write in self.stores[server].take_writes() {
            inventory::follow_time(self);
            if server != HOST {
                let verdict = inventory::judge_write(self, server, window, &write);
                let verdict = verdict.and_then(|()| agents::judge_write(self, caller, window, &write));
                self.check(verdict);
            }
            if server == HOST {
                self.judge_on_host(&write);
            } else if App::has_copy(&write.key) {
                let value = write.after.as_ref().map_or("nothing", |copy| copy.value());
                self.tell(format!("  fedsync puts {value} into {} in {}", write.key, server_name(server)));
                let verdict = shipping::judge(self, server, window, &write);
                self.check(verdict);
            } else if write.key.kind != "ResourceQuota" && write.key.namespace != agents::HOME {
                self.judge_in_member(caller, window, &write, request.content_type.contains("apply-patch"));
            }
        }
        response
    }

    /// Takes in what people have just written.
    pub fn observe_people(&mut self) {
        inventory::follow_time(self);
        inventory::follow_people(self);
        let now = self.now();
        for member in 0..MEMBERS {
            for write in self.stores[member].take_writes().into_iter().filter(|write| !App::has_copy(&write.key)) {
                self.ledger.members[member].observe(now, &write, now, |_| false);
            }
        }
        self.stores[HOST].take_writes();
        Id::SOURCES.into_iter().for_each(|id| self.observe_record(id));
    }

    fn judge_on_host(&mut self, write: &Write) {
        if let Some(source) = write.after.as_ref().filter(|_| write.key == App::key()) {
            let status = &source.json["status"];
            let release = status["observedGeneration"].as_i64().and_then(|it| self.shipping.generations.get(&it));
            self.shipping.revisions.extend(status["revision"].as_str().map(String::from).zip(release.copied()));
        }
        let id = Id::ALL.into_iter().find(|id| id.key() == write.key);
        if let Some(id) = id.filter(|_| write.after.is_none()) {
            self.tell(format!("  fedsync lets {id:?} go"));
            let now = self.now();
            self.timeline.specs[id as usize].set(now, None);
        }
        let verdict = judge_host_write(self.facts(), write);
        self.check(verdict);
        if write.key.kind == "MemberCluster" {
            inventory::follow_drains(self);
        }
        id.into_iter().filter(|id| *id != Id::Definition).for_each(|id| self.observe_record(id));
    }

    fn observe_record(&mut self, id: Id) {
        let (now, record) = (self.now(), Record::of(self.stores[HOST].get(&id.key()).map(|source| &**source)));
        self.ledger.records[id as usize].set(now, record);
    }

    fn judge_in_member(&mut self, caller: Caller, window: Window, write: &Write, applied: bool) {
        let (now, member) = (self.now(), caller.server);
        self.tell(format!("  fedsync {} in {}", describe(write), server_name(member)));
        let verdict = MemberWrite { facts: self.facts(), member, window, write, applied }.judge();
        if self.check(verdict) == Some(true) {
            let ledger = &mut self.ledger.members[member];
            let windows = 1 + ledger.rebuilds + ledger.moves + ((now - caller.started) / DELETE_WINDOW) as usize;
            let count = ledger.unasked.entry(caller.number).or_default();
            *count += 1;
            if *count > MAX_DELETES * windows {
                let verdict: Check = Broken::MaxDeletes.because(format!("no edit asked for {count} deletions"));
                self.check(verdict);
            }
        }
        let Ledger { members, record_changed, .. } = &mut self.ledger;
        if applied && let Some(after) = &write.after {
            members[member].impostors.remove(after.uid());
        }
        // The rename of an entry reaches fedsync by a watch, so the worker of the old name goes on for a moment.
        let is_renamed = members[member].renamed_at.is_some_and(|renamed| caller.started < renamed);
        let outlived = ![self.callers[member], self.agents[member]].contains(&Some(caller.number)) || is_renamed;
        let untracked = |id| outlived || record_changed.get(&id).is_some_and(|time| *time >= window.host);
        members[member].observe(now, write, window.until, untracked);
    }
}

pub fn new_member(member: usize, rebuilds: usize) -> Store {
    let mut store = Store::member(format!("{}{rebuilds}", server_name(member)));
    for namespace in NAMESPACES {
        store.edit(&super::server::Key::new("Namespace", "", namespace), |_| {});
    }
    store
}

fn server_name(server: usize) -> &'static str {
    MEMBER_NAMES.get(server).map_or("the host", |names| names[0])
}

fn describe(Write { key, before, after }: &Write) -> String {
    let [was, is] = [before, after].map(|object| Id::of_owner(object.as_ref()?.annotation("fedsync.io/owner")?));
    match (was, is) {
        (Some(was), _) if after.as_ref().is_none_or(|after| after.is_deleting()) => format!("deletes {was:?}'s {key}"),
        (Some(was), None) => format!("orphans {was:?}'s {key}"),
        (Some(was), Some(is)) if was != is => format!("gives {was:?}'s {key} to {is:?}"),
        (None, Some(is)) if before.is_none() => format!("creates {is:?}'s {key}"),
        (_, Some(is)) => format!("writes {is:?}'s {key}"),
        (None, None) => format!("changes {key}"),
    }
}
