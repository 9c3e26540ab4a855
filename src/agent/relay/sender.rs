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
    channels::{RelayChannels, SenderInput},
    packer::Packer,
};
use crate::{
    agent::{
        format::{CutOrder, EntryHeader, EntryKind, Head, MemberSettings, OrderEntry, OrderSet, short_id},
        order_store::OrderStore,
        refusals::{reason_of, safe_message},
        throttle::{RETRY, Throttle},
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

pub struct OrderSender<'a> {
    channels: &'a RelayChannels,
    client: Client,
    offload: Offload,
    namespace: String,
    order_store: OrderStore,
    is_listed: bool,
    /// What an earlier process has written, from when that has been read until the first orders are cut.
    inherited: Inherited,
    packer: Packer,
    /// The latest word on each source. It is cut again when the member's labels change.
    instructions: BTreeMap<SourceKey, Instruction>,
    uncut: BTreeSet<SourceKey>,
    /// Those that differ from what was inherited, while that stands.
    unlike: BTreeSet<SourceKey>,
    blueprints: Vec<(Weak<Blueprint>, String)>,
    /// What the packer's entries were cut for, and the next edition will say.
    settings: Option<MemberSettings>,
    /// The last edition that was made, unless something has changed since.
    latest: Option<OrderSet>,
    number: u64,
    throttle: Throttle,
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

impl<'a> OrderSender<'a> {
    pub fn new(member: &str, client: Client, offload: Offload, channels: &'a RelayChannels) -> Self {
        Self {
            channels,
            order_store: OrderStore::on_host(client.clone(), member),
            client,
            offload,
            namespace: namespace_of(member),
            is_listed: false,
            inherited: Inherited::Unread,
            packer: Packer::default(),
            instructions: BTreeMap::new(),
            uncut: BTreeSet::new(),
            unlike: BTreeSet::new(),
            blueprints: Vec::new(),
            settings: None,
            latest: None,
            number: 0,
            throttle: Throttle::default(),
            backoff: Backoff::default(),
            failures: 0,
        }
    }

    pub async fn run(mut self) -> Infallible {
        let mut events =
            follow(self.client.clone(), Watch { metadata_only: true, ..self.order_store.watch() }, |_, _| {});
        let (channels, mut inputs) = (self.channels, self.channels.input.subscribe());
        loop {
            while let Some(Some(event)) = events.next().now_or_never() {
                self.observe(&event);
            }
            // In this order, no settings go without the orders that were given before them.
            let input = inputs.borrow_and_update().clone().filter(|_| self.is_listed);
            std::iter::from_fn(|| channels.instructions.try_recv())
                .for_each(|(key, instruction)| self.instruct(key, instruction));
            let due = input.as_ref().and_then(|input| self.due(input));
            if let Some(input) = input.filter(|_| due.is_some_and(|due| due <= clock::now())) {
                let outcome = Box::pin(self.work(input)).await;
                self.note(outcome);
                continue;
            }
            tokio::select! {
                biased;
                Ok(()) = inputs.changed() => {}
                (key, instruction) = channels.instructions.recv() => self.instruct(key, instruction),
                Some(event) = events.next() => self.observe(&event),
                () = clock::until(due) => {}
            }
        }
    }

    fn observe(&mut self, event: &Event) {
        self.is_listed |= matches!(event, Event::Synced);
        self.order_store.observe(event);
    }

    fn instruct(&mut self, key: SourceKey, instruction: Instruction) {
        match instruction {
            Instruction::Withdraw => self.instructions.remove(&key),
            other => self.instructions.insert(key.clone(), other),
        };
        self.uncut.insert(key);
    }

    /// When there is something to do.
    fn due(&self, input: &SenderInput) -> Option<Instant> {
        let is_written = self.latest.as_ref().is_some_and(|latest| {
            self.order_store.edition() == Some(latest.head.edition)
                && !input.taken.outranks(latest.head.edition)
                && self.packer.part_names().all(|part| self.order_store.has(part))
        });
        let is_cut = self.uncut.is_empty() && self.settings.as_ref() == Some(&self.with_stored_ids(&input.settings));
        match self.inherited {
            Inherited::Until(end) if self.uncut.is_empty() && self.awaits_coordinator(input) => Some(end),
            Inherited::Replaced if is_cut && is_written && self.failures == 0 => None,
            _ => Some(self.throttle.next()),
        }
    }

    /// Whether writing now would take back, for a moment, something that the last process has ordered.
    fn awaits_coordinator(&self, input: &SenderInput) -> bool {
        let is_pending = |settings: &MemberSettings| settings.control.admission == Admission::Pending;
        // So it is until its templates are read, and until what it depends on has been reported.
        let is_put_off = |key: SourceKey| match self.instructions.get(&key) {
            Some(Instruction::Order(Order { assignment, options, .. })) => {
                self.unlike.contains(&key)
                    && (EntryKind::of(assignment) == EntryKind::Hold || options.intent.preserves())
            }
            other => other.is_none(),
        };
        (is_pending(&input.settings) && self.settings.as_ref().is_some_and(|stored| !is_pending(stored)))
            || self
                .packer
                .labels()
                .any(|(key, label)| label.sort == EntryKind::Apply && key.parse().is_ok_and(is_put_off))
    }

    /// These ids are for an agent's first start. Later ones take them from its own last summary.
    fn with_stored_ids(&self, settings: &MemberSettings) -> MemberSettings {
        let mut settings = settings.clone();
        if let Some(MemberSettings { control, .. }) = &self.settings {
            (settings.control.held_id, settings.control.strays_id) =
                (control.held_id.clone(), control.strays_id.clone());
        }
        settings
    }

    async fn work(&mut self, input: SenderInput) -> Result<(), Refusal> {
        match self.inherited {
            Inherited::Unread => return self.inherit().await,
            Inherited::Until(end) if !self.uncut.is_empty() && clock::now() < end => {
                self.compare(&input.settings.control.cluster).await;
                return Ok(());
            }
            Inherited::Until(_) => self.drop_inherited(),
            Inherited::Replaced => {}
        }
        self.order_store.settle().await?;
        let stored = self.order_store.edition().unwrap_or_default();
        self.number = self.number.max(stored.number).max(input.taken.number);
        let changes = self.cut(self.with_stored_ids(&input.settings)).await;
        let is_refused =
            |latest: &mut OrderSet| [input.taken, stored].iter().any(|it| it.outranks(latest.head.edition));
        if self.latest.take_if(is_refused).is_some() {
            tracing::info!(number = self.number, "the agent or the host has later orders; counting on from there");
        }
        let latest = match self.latest.take() {
            Some(latest) => latest,
            None => self.order_set(&input).await,
        };
        let latest = self.latest.insert(latest);
        self.throttle.spend(MOST_COST.min(COST_OF_A_WRITE + COST_OF_A_CHANGE * changes));
        self.order_store.write(latest).await?;
        self.order_store.sweep(&latest.parts).await
    }

    /// Orders that are the same as the last process's keep their ids, so that a restart writes nothing.
    async fn inherit(&mut self) -> Result<(), Refusal> {
        let contents =
            if self.order_store.edition().is_some() { self.order_store.read().await? } else { Default::default() };
        if let Some(Ok(head)) = contents.head {
            let read = move || {
                let opened = Head::open(&head, &contents.parts).ok()?;
                let (settings, packer) = (opened.settings.clone()?, Packer::read(opened, &contents.parts).ok()?);
                let parts = contents.parts.into_iter().filter(|(name, _)| packer.part_names().any(|it| it == name));
                Some((settings, OrderSet { head, parts: parts.collect() }, packer))
            };
            if let Some((settings, latest, packer)) = self.offload.run(&self.namespace, 0, read).await {
                (self.settings, self.latest, self.packer) = (Some(settings), Some(latest), packer);
            }
        }
        self.inherited = Inherited::Until(clock::now() + GRACE);
        Ok(())
    }

    /// Finds the orders that stand already, so that their reports count before anything is written.
    async fn compare(&mut self, cluster: &Arc<Cluster>) {
        for key in std::mem::take(&mut self.uncut) {
            let inherited = self.packer.label(&key.to_string()).cloned();
            if let Some((Instruction::Order(order), label)) = self.instructions.get(&key).cloned().zip(inherited)
                && label.sort == EntryKind::of(&order.assignment)
                && label.digest == self.cut_order(&key, order.clone(), cluster).await.digest
            {
                self.unlike.remove(&key);
                self.channels.ids.send(key, (order.seq, label.id));
            } else {
                self.unlike.insert(key);
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Only that a source is missing outlives the process that said so. The agent would not ask again.
    fn drop_inherited(&mut self) {
        let orders =
            self.packer.labels().filter(|(_, label)| !matches!(label.sort, EntryKind::Missing | EntryKind::Blueprint));
        let unnamed = orders.filter_map(|(key, _)| key.parse().ok()).filter(|key| !self.instructions.contains_key(key));
        self.uncut.extend(unnamed.chain(std::mem::take(&mut self.unlike)));
        self.inherited = Inherited::Replaced;
    }

    /// Brings the packer up to date. Returns how many entries that has changed.
    async fn cut(&mut self, settings: MemberSettings) -> u32 {
        let (cluster, mut changes) = (settings.control.cluster.clone(), 0);
        if self.settings.as_ref().is_some_and(|old| old.control.cluster != cluster) {
            self.uncut.extend(self.instructions.keys().cloned());
            self.blueprints.clear();
        }
        self.latest.take_if(|_| self.settings.as_ref() != Some(&settings));
        self.settings = Some(settings);
        for key in std::mem::take(&mut self.uncut) {
            let is_changed = match self.instructions.get(&key).cloned() {
                Some(Instruction::Order(order)) => self.put_order(&key, order, &cluster).await,
                Some(_) => self.put(key.to_string(), label(EntryKind::Missing, 0), RawValue::NULL).1,
                None => self.packer.remove(&key.to_string()),
            };
            changes += u32::from(is_changed);
            if let Some(bytes) = self.packer.overflow() {
                self.with_packer(bytes, Packer::pack).await;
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
        self.blueprints.retain(|(blueprint, name)| blueprint.strong_count() > 0 && self.packer.label(name).is_some());
        let (seq, sort, revision) = (order.seq, EntryKind::of(&order.assignment), order.assignment.revision().cloned());
        let Cut { body, digest, blueprints } = self.cut_order(key, order, cluster).await;
        let is_secret = revision.as_deref().is_some_and(Revision::may_hold_secrets);
        for (blueprint, name, body) in &blueprints {
            if let Some(body) = body {
                self.put(name.clone(), EntryHeader { is_secret, ..label(EntryKind::Blueprint, 0) }, body);
                self.blueprints.push((Arc::downgrade(blueprint), name.clone()));
            }
        }
        let blueprints = blueprints.into_iter().map(|(_, name, _)| name).collect();
        let (id, is_changed) =
            self.put(key.to_string(), EntryHeader { blueprints, is_secret, ..label(sort, digest) }, &body);
        self.channels.ids.send(key.clone(), (seq, id));
        is_changed
    }

    /// Returns its id, and whether it differs from the one that was there.
    fn put(&mut self, key: String, mut label: EntryHeader, body: &RawValue) -> (u64, bool) {
        if let Some(same) = self.packer.label(&key).filter(|old| (old.sort, old.digest) == (label.sort, label.digest)) {
            return (same.id, false);
        }
        let id = short_id(Hash::of_parts([self.number, label.digest].map(u64::to_be_bytes)));
        label.id = id;
        self.packer.put(OrderEntry { key, label, body });
        (id, true)
    }

    async fn order_set(&mut self, input: &SenderInput) -> OrderSet {
        let used: BTreeSet<&String> = self.packer.labels().flat_map(|(_, label)| &label.blueprints).collect();
        let is_spent = |(key, label): &(&String, &EntryHeader)| match label.sort {
            EntryKind::Blueprint => !used.contains(key),
            EntryKind::Missing => {
                input.has_no_strays && key.parse().is_ok_and(|key| !self.instructions.contains_key(&key))
            }
            _ => false,
        };
        for key in self.packer.labels().filter(is_spent).map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.packer.remove(&key);
        }
        self.number += 1;
        let (number, settings) = (self.number, self.with_stored_ids(&input.settings));
        self.with_packer(self.packer.overflow().unwrap_or(0), move |packer| packer.order_set(number, &settings)).await
    }

    async fn with_packer<T: Send + 'static>(
        &mut self,
        bytes: usize,
        work: impl FnOnce(&mut Packer) -> T + Send + 'static,
    ) -> T {
        if bytes <= PACKED_INLINE {
            return work(&mut self.packer);
        }
        let mut packer = std::mem::take(&mut self.packer);
        let (result, packer) = self.offload.run(&self.namespace, 2 * bytes, move || (work(&mut packer), packer)).await;
        self.packer = packer;
        result
    }

    /// One failure may be a lost race, so only the second is told.
    fn note(&mut self, outcome: Result<(), Refusal>) {
        let Err(refusal) = outcome else {
            (self.failures, self.backoff) = (0, Backoff::default());
            self.channels.trouble.send_if_modified(|trouble| trouble.take().is_some());
            return;
        };
        self.failures += 1;
        self.throttle.pause(self.backoff.next_delay(RETRY));
        // Without an answer, the host as a whole is in trouble, and no status could say so.
        if self.failures > 1 && refusal.code().is_some_and(|code| code != 409) {
            let (doing, why) = (format!("{WRITE_ORDERS} {}", self.namespace), safe_message(&refusal));
            let reason = match reason_of(&refusal) {
                // It is the host that refuses, and the advice for this reason is to renew the member's credentials.
                Reason::Unauthorized => Reason::ServerError,
                other => other,
            };
            let failure = Failure::scoped(reason, Scope::Cluster, refused_on_host(&doing, &why));
            self.channels.trouble.send_if_modified(|trouble| {
                let is_news = trouble.as_ref().is_none_or(|known| known.reason != reason);
                is_news.then(|| *trouble = Some(failure)).is_some()
            });
        }
    }
}

fn label(sort: EntryKind, digest: u64) -> EntryHeader {
    EntryHeader { sort, id: 0, digest, blueprints: Vec::new(), is_secret: false }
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
