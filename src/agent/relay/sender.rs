//! Cuts the coordinator's orders to the member, and keeps its Secrets on the host equal to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt};
use serde_json::value::{RawValue, to_raw_value};

use super::{
    shelf::Shelf,
    tidings::{Brief, Tidings},
};
use crate::{
    agent::{
        format::{Consignment, CutOrder, Entry, Head, Label, Mandate, Sort, word},
        locker::Locker,
        pace::{Pace, RETRY},
        refusals::{reason_of, safe_message},
    },
    api::{Reason, agent::namespace_of},
    model::{Cluster, Failure, Hash, Refusal, Scope, SourceKey},
    protocol::{Admission, Instruction, Order},
    recovery::{Backoff, WRITE_ORDERS, refused_on_host},
    render::{Blueprint, CutBlueprint, Revision},
    runtime::{Client, Event, Offload, Watch, clock, follow},
};

/// After a start, the orders that stand are left as they are for this long, if the coordinator has yet to speak of some.
const GRACE: Duration = Duration::from_secs(3);
const COST_OF_A_WRITE: Duration = Duration::from_millis(15);
const COST_OF_A_CHANGE: Duration = Duration::from_millis(10);
const MOST_COST: Duration = Duration::from_millis(250);
/// Packing more bytes than this would hold up the thread.
const PACKED_INLINE: usize = 256 << 10;

pub struct Sender<'a> {
    tidings: &'a Tidings,
    client: Client,
    offload: Offload,
    namespace: String,
    locker: Locker,
    is_listed: bool,
    /// What an earlier process has written, from when that has been read until the first orders are cut.
    inherited: Inherited,
    shelf: Shelf,
    /// The latest word on each source. It is cut again when the member's labels change.
    instructions: BTreeMap<SourceKey, Instruction>,
    uncut: BTreeSet<SourceKey>,
    /// Those that differ from what was inherited, while that stands.
    unlike: BTreeSet<SourceKey>,
    blueprints: Vec<(Weak<Blueprint>, String)>,
    /// What the shelf was cut for, and the next edition will say.
    mandate: Option<Mandate>,
    /// The last edition that was made, unless something has changed since.
    latest: Option<Consignment>,
    number: u64,
    pace: Pace,
    backoff: Backoff,
    failures: u32,
}

#[derive(PartialEq)]
enum Inherited {
    Unread,
    Until(Instant),
    Replaced,
}

/// An order as it travels, with the blueprints that have not travelled yet.
struct Cut {
    body: Box<RawValue>,
    digest: u64,
    blueprints: Vec<(Arc<Blueprint>, String, Option<Box<RawValue>>)>,
}

impl<'a> Sender<'a> {
    pub fn new(member: &str, client: Client, offload: Offload, tidings: &'a Tidings) -> Self {
        Self {
            tidings,
            locker: Locker::on_host(client.clone(), member),
            client,
            offload,
            namespace: namespace_of(member),
            is_listed: false,
            inherited: Inherited::Unread,
            shelf: Shelf::default(),
            instructions: BTreeMap::new(),
            uncut: BTreeSet::new(),
            unlike: BTreeSet::new(),
            blueprints: Vec::new(),
            mandate: None,
            latest: None,
            number: 0,
            pace: Pace::default(),
            backoff: Backoff::default(),
            failures: 0,
        }
    }

    pub async fn run(mut self) -> Infallible {
        let mut events = follow(self.client.clone(), Watch { metadata_only: true, ..self.locker.watch() }, |_, _| {});
        let (tidings, mut briefs) = (self.tidings, self.tidings.brief.subscribe());
        loop {
            while let Some(Some(event)) = events.next().now_or_never() {
                self.observe(&event);
            }
            // In this order, no mandate goes without the orders that were given before it.
            let brief = briefs.borrow_and_update().clone().filter(|_| self.is_listed);
            std::iter::from_fn(|| tidings.instructions.try_recv()).for_each(|(key, word)| self.instruct(key, word));
            let due = brief.as_ref().and_then(|brief| self.due(brief));
            if let Some(brief) = brief.filter(|_| due.is_some_and(|due| due <= clock::now())) {
                let outcome = Box::pin(self.work(brief)).await;
                self.note(outcome);
                continue;
            }
            tokio::select! {
                biased;
                Ok(()) = briefs.changed() => {}
                (key, word) = tidings.instructions.recv() => self.instruct(key, word),
                Some(event) = events.next() => self.observe(&event),
                () = clock::until(due) => {}
            }
        }
    }

    fn observe(&mut self, event: &Event) {
        self.is_listed |= matches!(event, Event::Synced);
        self.locker.observe(event);
    }

    fn instruct(&mut self, key: SourceKey, instruction: Instruction) {
        match instruction {
            Instruction::Withdraw => self.instructions.remove(&key),
            other => self.instructions.insert(key.clone(), other),
        };
        self.uncut.insert(key);
    }

    /// When there is something to do.
    fn due(&self, brief: &Brief) -> Option<Instant> {
        let is_written = self.latest.as_ref().is_some_and(|latest| {
            self.locker.edition() == Some(latest.head.edition)
                && !brief.taken.outranks(latest.head.edition)
                && self.shelf.part_names().all(|part| self.locker.has(part))
        });
        let is_cut = self.uncut.is_empty() && self.mandate.as_ref() == Some(&self.with_stored_ids(&brief.mandate));
        match self.inherited {
            Inherited::Until(end) if self.uncut.is_empty() && self.awaits_coordinator(brief) => Some(end),
            Inherited::Replaced if is_cut && is_written && self.failures == 0 => None,
            _ => Some(self.pace.next()),
        }
    }

    /// Whether writing now would take back, for a moment, something that the last process has ordered.
    fn awaits_coordinator(&self, brief: &Brief) -> bool {
        let is_pending = |mandate: &Mandate| mandate.control.admission == Admission::Pending;
        // So it is until its templates are read, and until what it depends on has been reported.
        let is_put_off = |key: SourceKey| match self.instructions.get(&key) {
            Some(Instruction::Order(Order { assignment, options, .. })) => {
                self.unlike.contains(&key) && (Sort::of(assignment) == Sort::Hold || options.intent.preserves())
            }
            other => other.is_none(),
        };
        (is_pending(&brief.mandate) && self.mandate.as_ref().is_some_and(|stored| !is_pending(stored)))
            || self.shelf.labels().any(|(key, label)| label.sort == Sort::Apply && key.parse().is_ok_and(is_put_off))
    }

    /// These ids are for an agent's first start. Later ones take them from its own last summary.
    fn with_stored_ids(&self, mandate: &Mandate) -> Mandate {
        let mut mandate = mandate.clone();
        if let Some(Mandate { control, .. }) = &self.mandate {
            (mandate.control.held_id, mandate.control.strays_id) = (control.held_id.clone(), control.strays_id.clone());
        }
        mandate
    }

    async fn work(&mut self, brief: Brief) -> Result<(), Refusal> {
        match self.inherited {
            Inherited::Unread => return self.inherit().await,
            Inherited::Until(end) if !self.uncut.is_empty() && clock::now() < end => {
                self.compare(&brief.mandate.control.cluster).await;
                return Ok(());
            }
            Inherited::Until(_) => self.disinherit(),
            Inherited::Replaced => {}
        }
        self.locker.settle().await?;
        let stored = self.locker.edition().unwrap_or_default();
        self.number = self.number.max(stored.number).max(brief.taken.number);
        let changes = self.cut(self.with_stored_ids(&brief.mandate)).await;
        let is_refused =
            |latest: &mut Consignment| [brief.taken, stored].iter().any(|it| it.outranks(latest.head.edition));
        if self.latest.take_if(is_refused).is_some() {
            tracing::info!(number = self.number, "the agent or the host has later orders; counting on from there");
        }
        let latest = match self.latest.take() {
            Some(latest) => latest,
            None => self.consign(&brief).await,
        };
        let latest = self.latest.insert(latest);
        self.pace.spend(MOST_COST.min(COST_OF_A_WRITE + COST_OF_A_CHANGE * changes));
        self.locker.write(latest).await?;
        self.locker.sweep(&latest.parts).await
    }

    /// Orders that are the same as the last process's keep their ids, so that a restart writes nothing.
    async fn inherit(&mut self) -> Result<(), Refusal> {
        let contents = if self.locker.edition().is_some() { self.locker.read().await? } else { Default::default() };
        if let Some(Ok(head)) = contents.head {
            let read = move || {
                let opened = Head::open(&head, &contents.parts).ok()?;
                let (mandate, shelf) = (opened.mandate.clone()?, Shelf::read(opened, &contents.parts).ok()?);
                let parts = contents.parts.into_iter().filter(|(name, _)| shelf.part_names().any(|it| it == name));
                Some((mandate, Consignment { head, parts: parts.collect() }, shelf))
            };
            if let Some((mandate, latest, shelf)) = self.offload.run(&self.namespace, 0, read).await {
                (self.mandate, self.latest, self.shelf) = (Some(mandate), Some(latest), shelf);
            }
        }
        self.inherited = Inherited::Until(clock::now() + GRACE);
        Ok(())
    }

    /// Finds the orders that stand already, so that their reports count before anything is written.
    async fn compare(&mut self, cluster: &Arc<Cluster>) {
        for key in std::mem::take(&mut self.uncut) {
            let inherited = self.shelf.label(&key.to_string()).cloned();
            if let Some((Instruction::Order(order), label)) = self.instructions.get(&key).cloned().zip(inherited)
                && label.sort == Sort::of(&order.assignment)
                && label.digest == self.cut_order(&key, order.clone(), cluster).await.digest
            {
                self.unlike.remove(&key);
                self.tidings.ids.send(key, (order.seq, label.id));
            } else {
                self.unlike.insert(key);
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Only that a source is missing outlives the process that said so. The agent would not ask again.
    fn disinherit(&mut self) {
        let orders = self.shelf.labels().filter(|(_, label)| !matches!(label.sort, Sort::Missing | Sort::Blueprint));
        let unnamed = orders.filter_map(|(key, _)| key.parse().ok()).filter(|key| !self.instructions.contains_key(key));
        self.uncut.extend(unnamed.chain(std::mem::take(&mut self.unlike)));
        self.inherited = Inherited::Replaced;
    }

    /// Brings the shelf up to date. Returns how many entries that has changed.
    async fn cut(&mut self, mandate: Mandate) -> u32 {
        let (cluster, mut changes) = (mandate.control.cluster.clone(), 0);
        if self.mandate.as_ref().is_some_and(|old| old.control.cluster != cluster) {
            self.uncut.extend(self.instructions.keys().cloned());
            self.blueprints.clear();
        }
        self.latest.take_if(|_| self.mandate.as_ref() != Some(&mandate));
        self.mandate = Some(mandate);
        for key in std::mem::take(&mut self.uncut) {
            let is_changed = match self.instructions.get(&key).cloned() {
                Some(Instruction::Order(order)) => self.put_order(&key, order, &cluster).await,
                Some(_) => self.put(key.to_string(), label(Sort::Missing, 0), RawValue::NULL).1,
                None => self.shelf.remove(&key.to_string()),
            };
            changes += u32::from(is_changed);
            if let Some(bytes) = self.shelf.overflow() {
                self.with_shelf(bytes, Shelf::pack).await;
            }
            tokio::task::coop::consume_budget().await;
        }
        self.latest.take_if(|_| changes > 0);
        changes
    }

    async fn cut_order(&self, key: &SourceKey, order: Order, cluster: &Arc<Cluster>) -> Cut {
        let cost = order.assignment.revision().map_or(0, |revision| revision.cost_to_cut());
        let (cluster, known) = (cluster.clone(), self.blueprints.clone());
        let work = move || cut(&order, &cluster, &known);
        if cost > self.offload.inline_cost() { self.offload.run(key.namespace(), cost, work).await } else { work() }
    }

    async fn put_order(&mut self, key: &SourceKey, order: Order, cluster: &Arc<Cluster>) -> bool {
        self.blueprints.retain(|(blueprint, name)| blueprint.strong_count() > 0 && self.shelf.label(name).is_some());
        let (seq, sort, revision) = (order.seq, Sort::of(&order.assignment), order.assignment.revision().cloned());
        let Cut { body, digest, blueprints } = self.cut_order(key, order, cluster).await;
        let is_secret = revision.as_deref().is_some_and(Revision::may_hold_secrets);
        for (blueprint, name, body) in &blueprints {
            if let Some(body) = body {
                self.put(name.clone(), Label { is_secret, ..label(Sort::Blueprint, 0) }, body);
                self.blueprints.push((Arc::downgrade(blueprint), name.clone()));
            }
        }
        let blueprints = blueprints.into_iter().map(|(_, name, _)| name).collect();
        let (id, is_changed) = self.put(key.to_string(), Label { blueprints, is_secret, ..label(sort, digest) }, &body);
        self.tidings.ids.send(key.clone(), (seq, id));
        is_changed
    }

    /// Returns its id, and whether it differs from the one that was there.
    fn put(&mut self, key: String, mut label: Label, body: &RawValue) -> (u64, bool) {
        if let Some(same) = self.shelf.label(&key).filter(|old| (old.sort, old.digest) == (label.sort, label.digest)) {
            return (same.id, false);
        }
        let id = word(Hash::of_parts([self.number, label.digest].map(u64::to_be_bytes)));
        label.id = id;
        self.shelf.put(Entry { key, label, body });
        (id, true)
    }

    async fn consign(&mut self, brief: &Brief) -> Consignment {
        let used: BTreeSet<&String> = self.shelf.labels().flat_map(|(_, label)| &label.blueprints).collect();
        let is_spent = |(key, label): &(&String, &Label)| match label.sort {
            Sort::Blueprint => !used.contains(key),
            Sort::Missing => brief.has_no_strays && key.parse().is_ok_and(|key| !self.instructions.contains_key(&key)),
            _ => false,
        };
        for key in self.shelf.labels().filter(is_spent).map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.shelf.remove(&key);
        }
        self.number += 1;
        let (number, mandate) = (self.number, self.with_stored_ids(&brief.mandate));
        self.with_shelf(self.shelf.overflow().unwrap_or(0), move |shelf| shelf.consign(number, &mandate)).await
    }

    async fn with_shelf<T: Send + 'static>(
        &mut self,
        bytes: usize,
        work: impl FnOnce(&mut Shelf) -> T + Send + 'static,
    ) -> T {
        if bytes <= PACKED_INLINE {
            return work(&mut self.shelf);
        }
        let mut shelf = std::mem::take(&mut self.shelf);
        let (result, shelf) = self.offload.run(&self.namespace, 2 * bytes, move || (work(&mut shelf), shelf)).await;
        self.shelf = shelf;
        result
    }

    /// One failure may be a lost race, so only the second is told.
    fn note(&mut self, outcome: Result<(), Refusal>) {
        let Err(refusal) = outcome else {
            (self.failures, self.backoff) = (0, Backoff::default());
            self.tidings.trouble.send_if_modified(|trouble| trouble.take().is_some());
            return;
        };
        self.failures += 1;
        self.pace.pause(self.backoff.next_delay(RETRY));
        // Without an answer, the host as a whole is in trouble, and no status could say so.
        if self.failures > 1 && refusal.code().is_some_and(|code| code != 409) {
            let (doing, why) = (format!("{WRITE_ORDERS} {}", self.namespace), safe_message(&refusal));
            let reason = match reason_of(&refusal) {
                // It is the host that refuses, and the advice for this reason is to renew the member's credentials.
                Reason::Unauthorized => Reason::ServerError,
                other => other,
            };
            let failure = Failure::scoped(reason, Scope::Cluster, refused_on_host(&doing, &why));
            self.tidings.trouble.send_if_modified(|trouble| {
                let is_news = trouble.as_ref().is_none_or(|known| known.reason != reason);
                is_news.then(|| *trouble = Some(failure)).is_some()
            });
        }
    }
}

fn label(sort: Sort, digest: u64) -> Label {
    Label { sort, id: 0, digest, blueprints: Vec::new(), is_secret: false }
}

fn cut(order: &Order, cluster: &Cluster, known: &[(Weak<Blueprint>, String)]) -> Cut {
    let mut blueprints = Vec::new();
    let mut name_of = |blueprint: &Arc<Blueprint>| {
        let (name, body) = match known.iter().find(|(other, _)| other.as_ptr() == Arc::as_ptr(blueprint)) {
            Some((_, name)) => (name.clone(), None),
            None => {
                let body = to_raw_value(&CutBlueprint::new(blueprint, cluster)).unwrap_or_default();
                (Hash::of_bytes(body.get().as_bytes()).to_string(), Some(body))
            }
        };
        blueprints.push((blueprint.clone(), name.clone(), body));
        name
    };
    let order = CutOrder::new(order, cluster, &mut name_of);
    Cut { body: to_raw_value(&order).unwrap_or_default(), digest: order.digest(), blueprints }
}
