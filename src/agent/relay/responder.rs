//! Answers the coordinator: with the agent's reports while those can be believed, and otherwise with why not.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt, future::BoxFuture, future::OptionFuture};
use tokio::sync::watch;

use super::{
    channels::{RelayChannels, SenderInput},
    kinds::KindLists,
    liveness::{AgentHealth, Liveness},
    provision::provision,
    report_cache::ReportCache,
};
use crate::{
    agent::{
        format::{MemberSettings, ORDERS},
        refusals::safe_message,
        throttle::{RETRY, Throttle},
    },
    api::{
        Reason, State,
        agent::{AGENT, JOINED, PART, REPORTS, namespace_of},
    },
    model::{Failure, Meta, ObjectList, Refusal, Resource, Scope, SourceKey, Tuning},
    protocol::{AgentRecord, Assignment, Cause, Control, Instruction, MemberResult, Report, Summary},
    runtime::{
        Client, Event, Link, Offload, Relist, Watch,
        clock::{self, WallClock},
        follow,
    },
    telemetry::{MemberGauges, MemberMetrics},
};

const LEASE: usize = 0;
const SECRETS: usize = 1;
/// The most sources without an order that an agent may ask about.
const STRAYS: usize = 10_000;
/// After the first ten, the coordinator hears of one major change in this time.
const MAJOR_CHANGE: Duration = Duration::from_secs(2);

pub struct Responder<'a> {
    member: &'a str,
    federation: &'a str,
    namespace: String,
    link: Link,
    client: Client,
    offload: Offload,
    metrics: MemberMetrics,
    wall: WallClock,
    channels: &'a RelayChannels,
    control: Option<Control>,
    orders: BTreeMap<SourceKey, Sent>,
    /// The sources without an order that the coordinator has been asked about.
    asked: BTreeSet<SourceKey>,
    /// Those of which the coordinator may not have the latest.
    outdated: BTreeSet<SourceKey>,
    liveness: Liveness,
    report_cache: ReportCache,
    /// Of the Secrets.
    relist: Relist<&'static str>,
    /// Whether there is a Lease, and whether the Secrets have been listed.
    has_lease: Option<bool>,
    has_listed: bool,
    health: AgentHealth,
    /// Why an order that has no answer will get none for now.
    delay: Option<Failure>,
    kinds: KindLists,
    summary: Option<Summary>,
    /// When a summary that was put off may be sent.
    summary_due: Option<Instant>,
    major_changes: Throttle,
    provisioning: Throttle,
    /// What the host has said to the last attempt at that, if it is to stay so.
    provision_refusal: Option<Refusal>,
}

struct Sent {
    seq: u64,
    /// That of its entry, once it has been cut.
    id: Option<u64>,
    assignment: Assignment,
}

impl<'a> Responder<'a> {
    pub fn new(
        (member, federation): (&'a str, &'a str),
        link: Link,
        (client, offload): (Client, Offload),
        (metrics, wall): (MemberMetrics, WallClock),
        channels: &'a RelayChannels,
    ) -> Self {
        Self {
            member,
            federation,
            namespace: namespace_of(member),
            link,
            client,
            offload,
            metrics,
            wall,
            channels,
            control: None,
            orders: BTreeMap::new(),
            asked: BTreeSet::new(),
            outdated: BTreeSet::new(),
            liveness: Liveness::default(),
            report_cache: ReportCache::default(),
            relist: Relist::default(),
            has_lease: None,
            has_listed: false,
            health: AgentHealth::Unknown,
            delay: None,
            kinds: KindLists::default(),
            summary: None,
            summary_due: None,
            major_changes: Throttle::with_burst(10 * MAJOR_CHANGE),
            provisioning: Throttle::default(),
            provision_refusal: None,
        }
    }

    pub async fn run(mut self, mut tuning: watch::Receiver<Tuning>) -> Infallible {
        let within = |resource| Watch { namespace: self.namespace.as_str().into(), ..Watch::all(resource) };
        let lease = Watch { name: Some(AGENT.into()), ..within(Resource::leases()) };
        let secrets = Watch { labels: format!("{PART},{PART}!={ORDERS}"), ..within(Resource::secrets()) };
        let [mut leases, mut secrets] = [lease, secrets].map(|watch| follow(self.client.clone(), watch, |_, _| {}));
        let (mut control, mut trouble) = (self.link.control.subscribe(), self.channels.trouble.subscribe());
        let mut provisioning: Option<BoxFuture<'static, Option<Refusal>>> = None;
        loop {
            if self.report_cache.has_unread()
                && self.report_cache.throttle.next() <= clock::now()
                && !self.relist.is_under_way()
            {
                self.outdated.extend(self.report_cache.read(&self.offload, &self.namespace).await);
            }
            // In this order, no `Control` is passed on without the orders that were sent before it.
            self.control = control.borrow_and_update().clone();
            while let Some((source, instruction)) = self.link.assignments.try_recv() {
                self.instruct(source, instruction);
            }
            std::iter::from_fn(|| self.channels.ids.try_recv()).for_each(|(source, ids)| self.identify(source, ids));
            let (tuned, troubled) = (tuning.borrow_and_update().clone(), trouble.borrow_and_update().clone());
            self.answer(tuned, troubled);
            let lacks = self.has_listed
                && self.has_lease.is_some_and(|has| !has || self.report_cache.absent().next().is_some());
            let provision = (lacks && provisioning.is_none()).then(|| self.provisioning.next());
            let read = (self.report_cache.has_unread() && !self.relist.is_under_way())
                .then(|| self.report_cache.throttle.next());
            tokio::select! {
                biased;
                Ok(()) = control.changed() => {}
                (source, instruction) = self.link.assignments.recv() => self.instruct(source, instruction),
                (source, ids) = self.channels.ids.recv() => self.identify(source, ids),
                Some(event) = leases.next() => self.observe_lease(event),
                Some(event) = secrets.next() => self.observe_secret(event),
                Ok(()) = tuning.changed() => {}
                Ok(()) = trouble.changed() => {}
                Some(refusal) = OptionFuture::from(provisioning.as_mut()) => {
                    (provisioning, self.provision_refusal) = (None, refusal.filter(|it| matches!(it.code(), Some(403 | 404))));
                }
                () = clock::until(provision) => provisioning = Some(self.provision()),
                () = clock::until(self.liveness.next_wakeup(clock::now()).into_iter().chain(read).chain(self.summary_due).min()) => {}
            }
        }
    }

    fn instruct(&mut self, source: SourceKey, instruction: Instruction) {
        match &instruction {
            Instruction::Order(order) => self
                .orders
                .insert(source.clone(), Sent { seq: order.seq, id: None, assignment: order.assignment.clone() }),
            _ => self.orders.remove(&source),
        };
        if matches!(instruction, Instruction::SourceMissing) {
            self.asked.insert(source.clone());
        } else {
            self.asked.remove(&source);
        }
        self.outdated.insert(source.clone());
        self.channels.instructions.send(source, instruction);
    }

    fn identify(&mut self, source: SourceKey, (seq, id): (u64, u64)) {
        if let Some(sent) = self.orders.get_mut(&source).filter(|sent| sent.seq == seq) {
            sent.id = Some(id);
            self.outdated.insert(source);
        }
    }

    fn observe_lease(&mut self, event: Event) {
        let now = (clock::now(), self.wall.read());
        match event {
            Event::Listing => self.has_lease = None,
            Event::Listed(ref lease) | Event::Changed(ref lease) => {
                self.has_lease = Some(true);
                self.liveness.observe(lease, matches!(event, Event::Listed(_)), now);
            }
            Event::Synced => {
                if !*self.has_lease.get_or_insert(false) {
                    self.liveness.miss_lease(now.0);
                }
                self.liveness.synced(LEASE, now.0);
            }
            Event::Deleted(_) => self.has_lease = Some(false),
            Event::Failed(refusal) => self.liveness.failed(LEASE, refusal, now.0),
        }
    }

    fn observe_secret(&mut self, event: Event) {
        match event {
            Event::Listing => {
                self.relist.start(REPORTS.into_iter().chain([JOINED]));
                self.has_listed = false;
            }
            Event::Listed(secret) | Event::Changed(secret) => {
                self.relist.saw(secret.name());
                self.report_cache.observe(secret.name(), Some(&secret));
            }
            Event::Deleted(secret) => self.report_cache.observe(secret.name(), None),
            Event::Synced => {
                self.relist.finish().into_iter().for_each(|name| self.report_cache.observe(name, None));
                self.has_listed = true;
                self.liveness.synced(SECRETS, clock::now());
            }
            Event::Failed(refusal) => self.liveness.failed(SECRETS, refusal, clock::now()),
        }
    }

    fn provision(&mut self) -> BoxFuture<'static, Option<Refusal>> {
        self.provisioning.pause(RETRY.max);
        let (secrets, lease) = (self.report_cache.absent().collect(), self.has_lease == Some(false));
        provision(self.client.clone(), self.namespace.clone(), secrets, lease).boxed()
    }

    /// Tells the coordinator and the sender whatever is new to them.
    fn answer(&mut self, tuning: Tuning, trouble: Option<Failure>) {
        let Some(control) = self.control.clone() else { return };
        let health = self.judge(clock::now());
        let own = self.report_cache.summary.as_ref().filter(|it| !it.held_down).and_then(|it| it.failure.clone());
        let delay = own.or(trouble);
        if (&health, &delay) != (&self.health, &self.delay) {
            match &health {
                same if *same == self.health => {}
                AgentHealth::Down(why) => {
                    self.metrics.error(why.reason);
                    tracing::warn!(reason = %why.reason, detail = %why.message, "member is not ready");
                }
                _ => tracing::info!("the agent is there"),
            }
            self.outdated.extend(self.orders.keys().chain(self.report_cache.sources()).cloned());
            (self.health, self.delay) = (health, delay);
        }
        self.metrics.set_agent_last_seen(self.liveness.last_seen());
        if self.health == AgentHealth::Unknown {
            return;
        }
        for source in std::mem::take(&mut self.outdated) {
            if let Some(report) = self.report(&source) {
                self.link.inbox.reports.send((self.link.id, source), report);
            }
        }
        let summary = self.summarize(&control);
        let is_major_change = self.summary.as_ref().is_some_and(|told| is_major_change(told, &summary));
        self.summary_due = Some(self.major_changes.next()).filter(|due| is_major_change && *due > clock::now());
        if self.summary.as_ref() != Some(&summary) && self.summary_due.is_none() {
            self.major_changes.spend(if is_major_change { MAJOR_CHANGE } else { Duration::ZERO });
            self.metrics.set(&gauges(&summary));
            self.link.inbox.summaries.send(self.link.id, self.summary.insert(summary).clone());
        }
        let input = self.sender_input(control, tuning);
        self.channels.input.send_if_modified(|told| std::mem::replace(told, input.clone()) != input);
    }

    fn judge(&mut self, now: Instant) -> AgentHealth {
        let found = self.report_cache.summary.as_ref().map(|summary| &summary.uid).filter(|uid| !uid.is_empty());
        let elsewhere =
            found.zip(self.report_cache.joined.as_ref()).filter(|(found, joined)| found != joined).map(|_| {
                let cure = format!(
                    "stop that agent or, if it is meant, run `fedsync join {} --agent --overwrite`",
                    self.member
                );
                let message = format!("its agent is in another cluster than the one that was joined; {cure}");
                Failure::scoped(Reason::CredentialsUnavailable, Scope::Cluster, message)
            });
        let is_provisioned = self.has_lease == Some(true) && self.report_cache.absent().next().is_none();
        self.provision_refusal.take_if(|_| is_provisioned);
        if let Some(refusal) = &self.provision_refusal {
            let cure = format!("run `fedsync join {} --agent`, or remove its entry", self.member);
            let message = format!("the namespace {} is not set up ({}); {cure}", self.namespace, safe_message(refusal));
            return AgentHealth::Down(Failure::scoped(Reason::CredentialsUnavailable, Scope::Cluster, message));
        }
        if self.health == AgentHealth::Unknown && self.report_cache.has_unread() && self.has_listed {
            return AgentHealth::Unknown;
        }
        match (
            self.liveness.judge(self.member, self.report_cache.reported(), now),
            self.report_cache.fault().or(elsewhere),
        ) {
            (Some(AgentHealth::Alive) | None, Some(fault)) => AgentHealth::Down(fault),
            (Some(health), _) => health,
            (None, None) => self.health.clone(),
        }
    }

    fn report(&mut self, source: &SourceKey) -> Option<Report> {
        let heard = self.report_cache.report(source);
        let Some(Sent { seq, id, assignment }) = self.orders.get(source) else {
            let asks =
                heard == Some(&Report::Unassigned) && self.health == AgentHealth::Alive && self.asked.len() < STRAYS;
            return (asks && self.asked.insert(source.clone())).then_some(Report::Unassigned);
        };
        let outage = if let AgentHealth::Down(why) = &self.health { Some(why) } else { None };
        let (seq, is_removal) = (*seq, matches!(assignment, Assignment::Remove { .. }));
        let earlier = match heard {
            _ if matches!(assignment, Assignment::Hold { .. }) => return None,
            Some(Report::Gone { seq: answered }) if Some(*answered) == *id => return Some(Report::Gone { seq }),
            Some(Report::Result { seq: answered, result, objects }) if Some(*answered) == *id && outage.is_none() => {
                let objects = objects.clone().zip(assignment.revision()).map(|(list, revision)| {
                    // The source's status names every member's objects together.
                    match list.keys.iter().all(|key| revision.may_have(key)) {
                        true => list,
                        false => ObjectList::new(list.keys.iter().filter(|key| revision.may_have(key)), false).into(),
                    }
                });
                return Some(Report::Result { seq, result: result.clone(), objects });
            }
            Some(Report::Result { result, .. }) => MemberResult::clone(result),
            _ => MemberResult::default(),
        };
        let why = outage.or(self.delay.as_ref())?;
        let cause = Cause { reason: why.reason, object: String::new(), message: why.message.clone() };
        let state = if is_removal { State::Removing } else { State::Retrying };
        Some(Report::Result { seq, result: earlier.in_outage(state, cause).into(), objects: None })
    }

    fn summarize(&mut self, control: &Control) -> Summary {
        let is_here = |it: &Summary| self.report_cache.joined.as_ref().is_none_or(|uid| ["", uid].contains(&&*it.uid));
        let mut summary = self.report_cache.summary.clone().filter(is_here).unwrap_or_default();
        self.kinds.follow(control, &mut summary);
        summary.agent = self.liveness.status();
        match &self.health {
            // What it has counted is no longer known to hold.
            AgentHealth::Down(why) => Summary { failure: Some(why.clone()), held_down: false, totals: None, ..summary },
            _ => Summary { failure: self.delay.clone().or(summary.failure.clone()), ..summary },
        }
    }

    fn sender_input(&self, control: Control, tuning: Tuning) -> Option<SenderInput> {
        (control.agent == AgentRecord::Stored).then_some(())?;
        let control = Control {
            templates: if control.is_host { control.templates.clone() } else { Arc::default() },
            kinds: self.kinds.stored()?.into(),
            kinds_stored: 0,
            agent: AgentRecord::None,
            ..control
        };
        let totals = self.report_cache.summary.as_ref().and_then(|summary| summary.totals.as_ref());
        Some(SenderInput {
            settings: MemberSettings { federation: self.federation.into(), control, tuning },
            taken: self.liveness.beat().map(|beat| beat.taken).unwrap_or_default(),
            has_no_strays: totals.is_some_and(|totals| totals.listed && totals.strays.is_none()),
        })
    }
}

/// Whether the change may have every source planned again, or every chart rendered.
fn is_major_change(old: &Summary, new: &Summary) -> bool {
    let state = |it: &Summary| (it.failure.as_ref().map(|why| why.reason), it.held_down, it.suspended);
    state(old) != state(new) || old.uid != new.uid || old.apis != new.apis
}

/// Its counters are the agent's own to serve.
fn gauges(summary: &Summary) -> MemberGauges {
    let totals = summary.totals.clone().unwrap_or_default();
    MemberGauges {
        ready: summary.failure.is_none() && !summary.is_only_of_agent(),
        blocked: totals.blockers.iter().map(|it| (it.reason, it.objects, it.since)).collect(),
        unready: totals.counts.unready,
        held_deletes: totals.held_deletes.map_or(0, |set| set.count),
        strays: totals.strays.map_or(0, |set| set.count),
        ..MemberGauges::default()
    }
}
