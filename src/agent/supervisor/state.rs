//! What an agent knows between its requests: the worker's orders and answers, and what of those the host has.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use tokio::sync::Notify;

use super::{reader::OrderChange, worker_slot::WorkerSlot};
use crate::{
    agent::format::{Answers, Edition, Envelope, MemberSettings, SUMMARY, place_of, seal_answers},
    api::{RecordedKind, State, agent::REPORTS},
    model::{Failure, Hash, Inputs, SourceKey, lock},
    protocol::{Assignment, Cause, Control, Instruction, MemberResult, Order, Report, Summary},
    runtime::{Client, Inbox, Link, WorkerId, clock},
};

/// What the last process has reported stands for this long, unless the worker says it anew.
const INHERITED_FOR: Duration = Duration::from_secs(25);

pub struct SharedState {
    state: Mutex<AgentState>,
    pub inbox: Inbox,
    /// The state has something new for the reporter, or for the receiver.
    pub for_reporter: Notify,
    pub for_receiver: Notify,
}

pub struct AgentState {
    pub worker: WorkerSlot,
    inbox: Inbox,
    settings: Option<MemberSettings>,
    /// The orders that are stored and followed, once the receiver has looked for some.
    pub taken: Option<Edition>,
    /// The host has orders that `taken` outranks, or waits to hear that the agent has let go.
    pub is_asked_for: bool,
    /// The host has not answered a heartbeat, so what its watches say is in doubt.
    pub has_lost_host: bool,
    /// New orders would arrive. No heartbeat is sent otherwise.
    pub sees_host: bool,
    /// The id of each source's order, and a hash of its UID.
    orders: HashMap<SourceKey, (u64, u32)>,
    answers: [Answers; REPORTS.len()],
    summary: Option<Summary>,
    /// Why the agent cannot take its orders.
    trouble: Option<Failure>,
    /// The places whose Secrets may differ from this.
    unsent: BTreeSet<usize>,
    inheritance: Inheritance,
    /// The kinds in the last summary that the host has.
    kinds_sent: Vec<RecordedKind>,
    /// The worker's latest `kinds_version`.
    kinds_version: u64,
}

enum Inheritance {
    /// The last process's reports have not been read, and none is written.
    Unread,
    /// They have, and no worker knows of them yet.
    Read,
    /// These, and the summary if the flag is set, are still the last process's word.
    Unconfirmed(HashSet<SourceKey>, bool, Instant),
    Settled,
}

impl SharedState {
    pub fn new(member: Client) -> Self {
        let inbox = Inbox::default();
        let state = AgentState {
            worker: WorkerSlot::new(member),
            inbox: inbox.clone(),
            settings: None,
            taken: None,
            is_asked_for: false,
            has_lost_host: false,
            sees_host: false,
            orders: HashMap::new(),
            answers: Default::default(),
            summary: None,
            trouble: None,
            unsent: BTreeSet::new(),
            inheritance: Inheritance::Unread,
            kinds_sent: Vec::new(),
            kinds_version: 0,
        };
        Self { state: state.into(), inbox, for_reporter: Notify::new(), for_receiver: Notify::new() }
    }

    pub fn state(&self) -> MutexGuard<'_, AgentState> {
        lock(&self.state)
    }
}

impl AgentState {
    pub fn has_read_reports(&self) -> bool {
        !matches!(self.inheritance, Inheritance::Unread)
    }

    /// Takes what the host's Secrets say at the start.
    pub fn inherit(&mut self, summary: Option<Summary>, answers: [Answers; REPORTS.len()]) {
        self.kinds_sent = summary.as_ref().map(|summary| summary.kinds.clone()).unwrap_or_default();
        (self.summary, self.answers, self.inheritance) = (summary, answers, Inheritance::Read);
    }

    /// Whether it has yet to be given the kept orders, for the first time or for a worker that knows the last reports.
    pub fn awaits_orders(&self) -> bool {
        self.taken.is_none() || matches!(self.inheritance, Inheritance::Read)
    }

    /// Whether the worker that runs, if any, must make way for one that is given all orders afresh.
    pub fn needs_new_worker(&self, settings: Option<&MemberSettings>) -> bool {
        let federation = |it: &MemberSettings| it.federation.clone();
        matches!(self.inheritance, Inheritance::Read)
            || self.settings.as_ref().map(federation) != settings.map(federation)
    }

    /// Puts an edition into effect. `changes` are all its orders if it [`Self::needs_new_worker`].
    pub fn take(&mut self, edition: Edition, settings: Option<MemberSettings>, changes: Vec<OrderChange>) {
        let is_new = self.needs_new_worker(settings.as_ref());
        let is_suspended = |settings: &Option<MemberSettings>| settings.as_ref().is_some_and(|it| it.control.suspended);
        self.unsent.extend((is_suspended(&self.settings) != is_suspended(&settings)).then_some(SUMMARY));
        (self.taken, self.settings) = (Some(edition), settings);
        if is_new {
            self.replace_worker();
        }
        if let Some((link, settings)) = self.worker.link().zip(self.settings.clone()) {
            changes.into_iter().for_each(|change| self.instruct(&link, change));
            self.worker.tune(settings.tuning);
            link.control.send_if_modified(|sent| {
                let control = self.control(settings.control, sent.as_ref());
                sent.replace(control.clone()) != Some(control)
            });
            self.follow_kinds();
        }
        if is_new {
            self.sift_inheritance();
        }
    }

    /// Returns whether the host is back in sight, and so is owed a heartbeat.
    pub fn set_sees_host(&mut self, sees: bool) -> bool {
        let is_back = !std::mem::replace(&mut self.sees_host, sees) && sees;
        self.is_asked_for |= is_back;
        is_back
    }

    pub fn set_cut_off(&self, cut_off: bool) {
        self.worker.change_control(|control| std::mem::replace(&mut control.cut_off, cut_off) != cut_off);
    }

    pub fn set_trouble(&mut self, trouble: Option<Failure>) {
        if self.trouble.as_ref().map(|it| it.reason) != trouble.as_ref().map(|it| it.reason) {
            self.trouble = trouble;
            self.unsent.insert(SUMMARY);
        }
    }

    /// Takes in all that the worker has said.
    pub fn collect(&mut self) {
        while let Some((key, report)) = self.inbox.reports.try_recv() {
            self.hear_report(key, report);
        }
        while let Some((worker, summary)) = self.inbox.summaries.try_recv() {
            self.hear_summary(worker, summary);
        }
        if let Inheritance::Unconfirmed(sources, is_summary, end) = &mut self.inheritance
            && (clock::now() >= *end || (sources.is_empty() && !*is_summary))
        {
            std::mem::take(sources).into_iter().for_each(|source| self.answer(&source, None));
            self.inheritance = Inheritance::Settled;
        }
    }

    pub fn hear_report(&mut self, (worker, source): (WorkerId, SourceKey), report: Report) {
        let answered = match report {
            Report::Unassigned => None,
            Report::Gone { seq } | Report::Result { seq, .. } => Some(seq),
        };
        if self.is_current(worker) && self.orders.get(&source).map(|(id, _)| *id) == answered {
            self.answer(&source, Some(report));
        }
    }

    /// What a new worker does not know yet keeps its last value, as in a `MemberCluster`.
    pub fn hear_summary(&mut self, worker: WorkerId, mut summary: Summary) {
        if !self.is_current(worker) {
            return;
        }
        self.kinds_version = std::mem::replace(&mut summary.kinds_version, 1);
        if let Some(old) = self.summary.take() {
            let blockers = old.totals.iter().flat_map(|totals| &totals.blockers);
            for blocker in summary.totals.iter_mut().flat_map(|totals| &mut totals.blockers) {
                let same = blockers.clone().find(|old| (old.reason, &old.scope) == (blocker.reason, &blocker.scope));
                blocker.since = same.map_or(blocker.since, |same| same.since);
            }
            let wants_apis =
                self.settings.as_ref().is_some_and(|it| it.control.wants_apis) && summary.failure.is_none();
            summary.apis = summary.apis.or(old.apis.filter(|_| wants_apis));
            summary.totals = summary.totals.or(old.totals);
        }
        if let Inheritance::Unconfirmed(_, is_summary, _) = &mut self.inheritance {
            *is_summary = false;
        }
        self.summary = Some(summary);
        self.unsent.insert(SUMMARY);
        self.follow_kinds();
    }

    /// Whether all that the host is told is this process's own word. Otherwise, when it will be at the latest.
    pub fn confirmation(&self) -> Result<(), Option<Instant>> {
        match self.inheritance {
            Inheritance::Settled => Ok(()),
            Inheritance::Unconfirmed(.., end) => Err(Some(end)),
            Inheritance::Unread | Inheritance::Read => Err(None),
        }
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty() && self.may_report()
    }

    pub fn mark_unsent(&mut self, place: usize) {
        self.unsent.insert(place);
    }

    pub fn take_unsent(&mut self) -> BTreeSet<usize> {
        if self.may_report() { std::mem::take(&mut self.unsent) } else { BTreeSet::new() }
    }

    /// What the Secret at `place` should hold, and the kinds that it names.
    pub fn seal(&self, place: usize, number: u64) -> (Envelope, Option<Vec<RecordedKind>>) {
        if place != SUMMARY {
            return (seal_answers(number, &self.answers[place]), None);
        }
        let mut summary = self.summary.clone();
        summary.iter_mut().for_each(|it| it.suspended = self.settings.as_ref().is_some_and(|it| it.control.suspended));
        if let Some(trouble) = &self.trouble {
            summary.get_or_insert_default().failure.get_or_insert(trouble.clone());
        }
        (Envelope::new(number, &summary), summary.map(|summary| summary.kinds))
    }

    pub fn note_kinds_sent(&mut self, kinds: Vec<RecordedKind>) {
        self.kinds_sent = kinds;
        self.follow_kinds();
    }

    fn may_report(&self) -> bool {
        !matches!(self.inheritance, Inheritance::Unread | Inheritance::Read)
            && (self.settings.is_some() || self.trouble.is_some())
    }

    fn is_current(&self, worker: WorkerId) -> bool {
        worker == self.worker.id() && !matches!(self.inheritance, Inheritance::Read)
    }

    fn replace_worker(&mut self) {
        self.worker.replace(self.settings.as_ref().map(|it| &*it.federation), &self.inbox);
        (self.orders, self.kinds_version) = Default::default();
        if !matches!(self.inheritance, Inheritance::Read) || self.settings.is_none() {
            (self.answers, self.summary, self.kinds_sent) = Default::default();
        }
        self.unsent.extend(0..REPORTS.len());
    }

    /// Keeps only those of the last process's answers that are to the present orders.
    fn sift_inheritance(&mut self) {
        if !self.has_read_reports() {
            return;
        }
        let mut unconfirmed = HashSet::new();
        for answers in &mut self.answers {
            answers.retain(|source, answer| {
                let Some((source, (id, _))) = source.parse().ok().and_then(|it| self.orders.get_key_value(&it)) else {
                    return false;
                };
                match answer.report {
                    Some(Report::Gone { seq } | Report::Result { seq, .. }) if seq == *id => {
                        unconfirmed.extend([source.clone()])
                    }
                    _ => answer.set_report(None),
                }
                true
            });
        }
        self.inheritance = Inheritance::Unconfirmed(unconfirmed, self.summary.is_some(), clock::now() + INHERITED_FOR);
    }

    fn instruct(&mut self, link: &Link, (source, change): OrderChange) {
        let (place, name) = (place_of(&source), source.to_string());
        let (mut instruction, failure) = match change {
            Ok(instruction) => (instruction, None),
            Err((id, failure)) => (hold(id), Some((id, failure))),
        };
        if let Instruction::Order(order) = &mut instruction {
            let uid = Hash::of_bytes(order.options.uid.as_bytes()).prefix();
            self.orders.insert(source.clone(), (order.seq, uid));
            match self.answers[place].get(&name) {
                // The order has the prune that the host knew of then, and none is sent for a later one.
                Some(answer) if answer.uid == uid => {
                    order.last_prune = answer.last_prune().cloned().or(order.last_prune.take())
                }
                Some(_) => self.forget(&source),
                None => {}
            }
            // No answer will come to take the place of the last.
            if matches!(order.assignment, Assignment::Hold { .. }) && self.answers[place].contains_key(&name) {
                self.answer(&source, None);
            }
        } else {
            self.orders.remove(&source);
            self.forget(&source);
        }
        if let Inheritance::Unconfirmed(sources, ..) = &mut self.inheritance {
            sources.remove(&source);
        }
        if let Some((seq, Failure { reason, message, .. })) = failure {
            let cause = Cause { reason, object: String::new(), message };
            let result = MemberResult::default().in_outage(State::Retrying, cause).into();
            link.inbox.reports.send((link.id, source.clone()), Report::Result { seq, result, objects: None });
        }
        link.assignments.send(source, instruction);
    }

    fn forget(&mut self, source: &SourceKey) {
        let place = place_of(source);
        self.unsent.extend(self.answers[place].remove(&source.to_string()).map(|_| place));
    }

    fn answer(&mut self, source: &SourceKey, report: Option<Report>) {
        if let Inheritance::Unconfirmed(sources, ..) = &mut self.inheritance {
            sources.remove(source);
        }
        let place = place_of(source);
        let answer = self.answers[place].entry(source.to_string()).or_default();
        self.unsent.extend((answer.report != report).then_some(place));
        answer.uid = self.orders.get(source).map_or(0, |(_, uid)| *uid);
        answer.set_report(report);
    }

    /// What holds from a worker's start on stays as it was `sent` then.
    fn control(&self, new: Control, sent: Option<&Control>) -> Control {
        if let Some(Control { kinds, kinds_stored, held_id, strays_id, cut_off, .. }) = sent.cloned() {
            return Control { kinds, kinds_stored, held_id, strays_id, cut_off, ..new };
        }
        match self.summary.as_ref().and_then(|summary| summary.totals.as_ref()).filter(|totals| totals.listed) {
            Some(totals) => {
                let [held_id, strays_id] =
                    [&totals.held_deletes, &totals.strays].map(|set| Some(set.as_ref()?.id.clone()));
                Control { held_id, strays_id, cut_off: true, ..new }
            }
            None => Control { cut_off: true, ..new },
        }
    }

    /// A kind counts as stored once the host has said so, and has been told nothing since that would drop it.
    fn follow_kinds(&self) {
        let Some((summary, settings)) = self.summary.as_ref().zip(self.settings.as_ref()) else { return };
        let (stored, sent) = (BTreeSet::from_iter(&*settings.control.kinds), BTreeSet::from_iter(&self.kinds_sent));
        if summary.kinds.iter().all(|kind| stored.contains(kind) && sent.contains(kind)) {
            self.worker
                .change_control(|it| std::mem::replace(&mut it.kinds_stored, self.kinds_version) != self.kinds_version);
        }
    }
}

/// In place of an order that cannot be built: what the source has claimed stays, and nothing is done for it.
fn hold(seq: u64) -> Instruction {
    Instruction::Order(Order {
        seq,
        assignment: Assignment::Hold { revision: None, recorded: false, placed: true },
        options: Arc::default(),
        inputs: Inputs::default(),
        kinds: None,
        last_prune: None,
        approved: None,
        bulk: true,
        seen: clock::now(),
    })
}
