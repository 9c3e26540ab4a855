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
    furnishing::furnish,
    hearing::Hearing,
    kinds::KindLists,
    liveness::{Liveness, Standing},
    tidings::{Brief, Tidings},
};
use crate::{
    agent::{
        format::{Mandate, ORDERS},
        pace::{Pace, RETRY},
        refusals::safe_message,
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
/// After the first ten, the coordinator hears of one upheaval in this time.
const UPHEAVAL: Duration = Duration::from_secs(2);

pub struct Listener<'a> {
    member: &'a str,
    federation: &'a str,
    namespace: String,
    link: Link,
    client: Client,
    offload: Offload,
    metrics: MemberMetrics,
    wall: WallClock,
    tidings: &'a Tidings,
    control: Option<Control>,
    orders: BTreeMap<SourceKey, Sent>,
    /// The sources without an order that the coordinator has been asked about.
    asked: BTreeSet<SourceKey>,
    /// Those of which the coordinator may not have the latest.
    outdated: BTreeSet<SourceKey>,
    liveness: Liveness,
    hearing: Hearing,
    /// Of the Secrets.
    relist: Relist<&'static str>,
    /// Whether there is a Lease, and whether the Secrets have been listed.
    has_lease: Option<bool>,
    has_listed: bool,
    standing: Standing,
    /// Why an order that has no answer will get none for now.
    delay: Option<Failure>,
    kinds: KindLists,
    summary: Option<Summary>,
    /// When a summary that was put off may be sent.
    summary_due: Option<Instant>,
    upheavals: Pace,
    furnishing: Pace,
    /// What the host has said to the last attempt at that, if it is to stay so.
    unfurnished: Option<Refusal>,
}

struct Sent {
    seq: u64,
    /// That of its entry, once it has been cut.
    id: Option<u64>,
    assignment: Assignment,
}

impl<'a> Listener<'a> {
    pub fn new(
        (member, federation): (&'a str, &'a str),
        link: Link,
        (client, offload): (Client, Offload),
        (metrics, wall): (MemberMetrics, WallClock),
        tidings: &'a Tidings,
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
            tidings,
            control: None,
            orders: BTreeMap::new(),
            asked: BTreeSet::new(),
            outdated: BTreeSet::new(),
            liveness: Liveness::default(),
            hearing: Hearing::default(),
            relist: Relist::default(),
            has_lease: None,
            has_listed: false,
            standing: Standing::Unknown,
            delay: None,
            kinds: KindLists::default(),
            summary: None,
            summary_due: None,
            upheavals: Pace::with_burst(10 * UPHEAVAL),
            furnishing: Pace::default(),
            unfurnished: None,
        }
    }

    pub async fn run(mut self, mut tuning: watch::Receiver<Tuning>) -> Infallible {
        let within = |resource| Watch { namespace: self.namespace.as_str().into(), ..Watch::all(resource) };
        let lease = Watch { name: Some(AGENT.into()), ..within(Resource::leases()) };
        let secrets = Watch { labels: format!("{PART},{PART}!={ORDERS}"), ..within(Resource::secrets()) };
        let [mut leases, mut secrets] = [lease, secrets].map(|watch| follow(self.client.clone(), watch, |_, _| {}));
        let (mut control, mut trouble) = (self.link.control.subscribe(), self.tidings.trouble.subscribe());
        let mut furnishing: Option<BoxFuture<'static, Option<Refusal>>> = None;
        loop {
            if self.hearing.has_unread() && self.hearing.pace.next() <= clock::now() && !self.relist.is_under_way() {
                self.outdated.extend(self.hearing.read(&self.offload, &self.namespace).await);
            }
            // In this order, no `Control` is passed on without the orders that were sent before it.
            self.control = control.borrow_and_update().clone();
            while let Some((source, instruction)) = self.link.assignments.try_recv() {
                self.instruct(source, instruction);
            }
            std::iter::from_fn(|| self.tidings.ids.try_recv()).for_each(|(source, ids)| self.identify(source, ids));
            let (tuned, troubled) = (tuning.borrow_and_update().clone(), trouble.borrow_and_update().clone());
            self.answer(tuned, troubled);
            let lacks =
                self.has_listed && self.has_lease.is_some_and(|has| !has || self.hearing.absent().next().is_some());
            let furnish = (lacks && furnishing.is_none()).then(|| self.furnishing.next());
            let read = (self.hearing.has_unread() && !self.relist.is_under_way()).then(|| self.hearing.pace.next());
            tokio::select! {
                biased;
                Ok(()) = control.changed() => {}
                (source, instruction) = self.link.assignments.recv() => self.instruct(source, instruction),
                (source, ids) = self.tidings.ids.recv() => self.identify(source, ids),
                Some(event) = leases.next() => self.observe_lease(event),
                Some(event) = secrets.next() => self.observe_secret(event),
                Ok(()) = tuning.changed() => {}
                Ok(()) = trouble.changed() => {}
                Some(refusal) = OptionFuture::from(furnishing.as_mut()) => {
                    (furnishing, self.unfurnished) = (None, refusal.filter(|it| matches!(it.code(), Some(403 | 404))));
                }
                () = clock::until(furnish) => furnishing = Some(self.furnish()),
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
        self.tidings.instructions.send(source, instruction);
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
                self.hearing.observe(secret.name(), Some(&secret));
            }
            Event::Deleted(secret) => self.hearing.observe(secret.name(), None),
            Event::Synced => {
                self.relist.finish().into_iter().for_each(|name| self.hearing.observe(name, None));
                self.has_listed = true;
                self.liveness.synced(SECRETS, clock::now());
            }
            Event::Failed(refusal) => self.liveness.failed(SECRETS, refusal, clock::now()),
        }
    }

    fn furnish(&mut self) -> BoxFuture<'static, Option<Refusal>> {
        self.furnishing.pause(RETRY.max);
        let (secrets, lease) = (self.hearing.absent().collect(), self.has_lease == Some(false));
        furnish(self.client.clone(), self.namespace.clone(), secrets, lease).boxed()
    }

    /// Tells the coordinator and the sender whatever is new to them.
    fn answer(&mut self, tuning: Tuning, trouble: Option<Failure>) {
        let Some(control) = self.control.clone() else { return };
        let standing = self.judge(clock::now());
        let own = self.hearing.summary.as_ref().filter(|it| !it.held_down).and_then(|it| it.failure.clone());
        let delay = own.or(trouble);
        if (&standing, &delay) != (&self.standing, &self.delay) {
            match &standing {
                same if *same == self.standing => {}
                Standing::Down(why) => {
                    self.metrics.error(why.reason);
                    tracing::warn!(reason = %why.reason, detail = %why.message, "member is not ready");
                }
                _ => tracing::info!("the agent is there"),
            }
            self.outdated.extend(self.orders.keys().chain(self.hearing.sources()).cloned());
            (self.standing, self.delay) = (standing, delay);
        }
        self.metrics.set_agent_last_seen(self.liveness.last_seen());
        if self.standing == Standing::Unknown {
            return;
        }
        for source in std::mem::take(&mut self.outdated) {
            if let Some(report) = self.report(&source) {
                self.link.inbox.reports.send((self.link.id, source), report);
            }
        }
        let summary = self.summarize(&control);
        let is_upheaval = self.summary.as_ref().is_some_and(|told| is_upheaval(told, &summary));
        self.summary_due = Some(self.upheavals.next()).filter(|due| is_upheaval && *due > clock::now());
        if self.summary.as_ref() != Some(&summary) && self.summary_due.is_none() {
            self.upheavals.spend(if is_upheaval { UPHEAVAL } else { Duration::ZERO });
            self.metrics.set(&gauges(&summary));
            self.link.inbox.summaries.send(self.link.id, self.summary.insert(summary).clone());
        }
        let brief = self.brief(control, tuning);
        self.tidings.brief.send_if_modified(|told| std::mem::replace(told, brief.clone()) != brief);
    }

    fn judge(&mut self, now: Instant) -> Standing {
        let found = self.hearing.summary.as_ref().map(|summary| &summary.uid).filter(|uid| !uid.is_empty());
        let elsewhere = found.zip(self.hearing.joined.as_ref()).filter(|(found, joined)| found != joined).map(|_| {
            let cure =
                format!("stop that agent or, if it is meant, run `fedsync join {} --agent --overwrite`", self.member);
            let message = format!("its agent is in another cluster than the one that was joined; {cure}");
            Failure::scoped(Reason::CredentialsUnavailable, Scope::Cluster, message)
        });
        let is_furnished = self.has_lease == Some(true) && self.hearing.absent().next().is_none();
        self.unfurnished.take_if(|_| is_furnished);
        if let Some(refusal) = &self.unfurnished {
            let cure = format!("run `fedsync join {} --agent`, or remove its entry", self.member);
            let message = format!("the namespace {} is not set up ({}); {cure}", self.namespace, safe_message(refusal));
            return Standing::Down(Failure::scoped(Reason::CredentialsUnavailable, Scope::Cluster, message));
        }
        if self.standing == Standing::Unknown && self.hearing.has_unread() && self.has_listed {
            return Standing::Unknown;
        }
        match (self.liveness.judge(self.member, self.hearing.reported(), now), self.hearing.fault().or(elsewhere)) {
            (Some(Standing::Alive) | None, Some(fault)) => Standing::Down(fault),
            (Some(standing), _) => standing,
            (None, None) => self.standing.clone(),
        }
    }

    fn report(&mut self, source: &SourceKey) -> Option<Report> {
        let heard = self.hearing.report(source);
        let Some(Sent { seq, id, assignment }) = self.orders.get(source) else {
            let asks =
                heard == Some(&Report::Unassigned) && self.standing == Standing::Alive && self.asked.len() < STRAYS;
            return (asks && self.asked.insert(source.clone())).then_some(Report::Unassigned);
        };
        let outage = if let Standing::Down(why) = &self.standing { Some(why) } else { None };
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
        let is_here = |it: &Summary| self.hearing.joined.as_ref().is_none_or(|uid| ["", uid].contains(&&*it.uid));
        let mut summary = self.hearing.summary.clone().filter(is_here).unwrap_or_default();
        self.kinds.follow(control, &mut summary);
        summary.agent = self.liveness.status();
        match &self.standing {
            // What it has counted is no longer known to hold.
            Standing::Down(why) => Summary { failure: Some(why.clone()), held_down: false, totals: None, ..summary },
            _ => Summary { failure: self.delay.clone().or(summary.failure.clone()), ..summary },
        }
    }

    fn brief(&self, control: Control, tuning: Tuning) -> Option<Brief> {
        (control.agent == AgentRecord::Stored).then_some(())?;
        let control = Control {
            templates: if control.is_host { control.templates.clone() } else { Arc::default() },
            kinds: self.kinds.stored()?.into(),
            kinds_stored: 0,
            agent: AgentRecord::None,
            ..control
        };
        let totals = self.hearing.summary.as_ref().and_then(|summary| summary.totals.as_ref());
        Some(Brief {
            mandate: Mandate { federation: self.federation.into(), control, tuning },
            taken: self.liveness.beat().map(|beat| beat.taken).unwrap_or_default(),
            has_no_strays: totals.is_some_and(|totals| totals.listed && totals.strays.is_none()),
        })
    }
}

/// Whether the change may have every source planned again, or every chart rendered.
fn is_upheaval(old: &Summary, new: &Summary) -> bool {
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
