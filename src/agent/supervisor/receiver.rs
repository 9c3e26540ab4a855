//! Follows the orders on the host, keeps each edition in the member, and only then gives it to the worker.

use std::{convert::Infallible, time::Duration};

use futures::{FutureExt, StreamExt, stream::BoxStream};

use super::{
    reader::{OrderChange, OrderReader},
    state::SharedState,
};
use crate::{
    agent::{
        format::{Edition, Envelope, Head, MemberSettings, OrderSet, PackParts, Unreadable},
        order_store::{OrderStore, StoredOrders},
        refusals::{reason_of, safe_message},
        throttle::{RETRY, Throttle},
    },
    api::Reason,
    model::{Failure, Refusal, Scope},
    recovery::{Backoff, CANNOT_KEEP_ORDERS},
    rules::Safeguard,
    runtime::{Client, Event, Offload, clock, follow},
    telemetry::Metrics,
};

/// At the start, the host gets this long to answer before the kept orders are followed without it.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct OrderReceiver<'a> {
    name: &'a str,
    shared: &'a SharedState,
    host: Client,
    offload: Offload,
    metrics: Metrics,
    on_host: OrderStore,
    kept: OrderStore,
    /// What the host's Secrets hold, and whether the watch that tells of it works.
    offered: StoredOrders,
    orders_watch: OrdersWatch,
    /// The code of the last failure of that watch that was logged.
    logged: Option<Option<u16>>,
    /// The newest edition that has been kept. No older one is taken.
    taken: Edition,
    /// Its orders, unless they are damaged where they are kept.
    orders: Option<OrderSet>,
    reader: OrderReader,
    /// What was last found wrong with the host's head. It is tried again when a Secret changes.
    refused: Option<Unreadable>,
    is_offer_new: bool,
    throttle: Throttle,
    backoff: Backoff,
    failures: u32,
    is_in_touch: Option<bool>,
}

#[derive(PartialEq)]
enum OrdersWatch {
    /// The first list has neither ended nor failed.
    Awaited,
    Blind,
    Clear,
}

/// An edition that has been read, and is not in effect yet.
struct Opened {
    orders: OrderSet,
    settings: Option<MemberSettings>,
    reader: OrderReader,
    changes: Vec<OrderChange>,
    /// They are all its orders, for a new worker.
    is_new: bool,
}

impl<'a> OrderReceiver<'a> {
    pub fn new(
        name: &'a str,
        host: Client,
        kept: OrderStore,
        (offload, metrics): (Offload, Metrics),
        shared: &'a SharedState,
    ) -> Self {
        Self {
            name,
            shared,
            on_host: OrderStore::on_host(host.clone(), name),
            host,
            offload,
            metrics,
            kept,
            offered: StoredOrders::default(),
            orders_watch: OrdersWatch::Awaited,
            logged: None,
            taken: Edition::default(),
            orders: None,
            reader: OrderReader::default(),
            refused: None,
            is_offer_new: false,
            throttle: Throttle::default(),
            backoff: Backoff::default(),
            failures: 0,
            is_in_touch: None,
        }
    }

    pub async fn run(mut self) -> Infallible {
        while let Err(refusal) = self.recall().await {
            self.note_failure(&refusal);
            clock::until(Some(self.throttle.next())).await;
        }
        let (mut events, started) = (self.follow(), clock::now());
        loop {
            if std::mem::take(&mut self.shared.state().has_lost_host) && self.orders_watch == OrdersWatch::Clear {
                (events, self.orders_watch) = (self.follow(), OrdersWatch::Blind);
            }
            while let Some(Some(event)) = events.next().now_or_never() {
                self.observe(event);
            }
            let is_awaited = match self.orders_watch {
                OrdersWatch::Awaited => true,
                OrdersWatch::Blind => false,
                OrdersWatch::Clear => !self.shared.state().has_read_reports(),
            };
            let mut due = Some(started + PATIENCE).filter(|end| is_awaited && clock::now() < *end);
            if due.is_none() {
                if self.has_offer() && self.throttle.next() <= clock::now() {
                    Box::pin(self.take_offer()).await;
                }
                Box::pin(self.follow_kept()).await;
                self.update_cut_off();
                due = self.has_offer().then(|| self.throttle.next());
            }
            tokio::select! {
                biased;
                Some(event) = events.next() => self.observe(event),
                () = self.shared.for_receiver.notified() => {}
                () = clock::until(due) => {}
            }
        }
    }

    /// The reporter first makes sure that this is the cluster which the orders are for.
    fn has_offer(&self) -> bool {
        self.is_offer_new && self.orders_watch == OrdersWatch::Clear && self.shared.state().has_read_reports()
    }

    fn follow(&self) -> BoxStream<'static, Event> {
        follow(self.host.clone(), self.on_host.watch(), |_, _| {})
    }

    fn observe(&mut self, event: Event) {
        match &event {
            Event::Listing => {
                self.offered = StoredOrders::default();
                self.orders_watch =
                    if self.orders_watch == OrdersWatch::Awaited { OrdersWatch::Awaited } else { OrdersWatch::Blind };
            }
            Event::Listed(secret) | Event::Changed(secret) => self.on_host.collect(&mut self.offered, secret, true),
            Event::Deleted(secret) => self.on_host.collect(&mut self.offered, secret, false),
            Event::Synced => (self.orders_watch, self.logged) = (OrdersWatch::Clear, None),
            Event::Failed(refusal) => {
                self.orders_watch = OrdersWatch::Blind;
                if self.logged.replace(refusal.code()) != Some(refusal.code()) {
                    let cure = match refusal.code() {
                        Some(401) => "its token is refused, so join again",
                        Some(403) => "check --name, or join again",
                        _ => "retrying",
                    };
                    tracing::warn!(error = %refusal, "cannot follow the orders on the host; {cure}");
                }
            }
        }
        self.is_offer_new = true;
    }

    /// Reads what the last process has kept.
    async fn recall(&mut self) -> Result<(), Refusal> {
        let StoredOrders { head, parts } = self.kept.read().await?;
        self.taken = self.kept.edition().unwrap_or_default();
        self.orders = head.and_then(Result::ok).map(|head| OrderSet { head, parts });
        self.failures = 0;
        Ok(())
    }

    /// Starts a worker from the kept orders, if one is needed.
    async fn follow_kept(&mut self) {
        if !self.shared.state().awaits_orders() {
            return;
        }
        let opened = match self.orders.take() {
            Some(OrderSet { head, parts }) => Some(self.open(head, &parts).await),
            None => None,
        };
        match opened {
            Some(Ok(opened)) => self.put_into_effect(opened),
            other => {
                if let Some(Err(why)) = other {
                    tracing::warn!(error = %why, "the orders that were kept cannot be read; waiting for the host's");
                }
                self.shared.state().take(self.taken, None, Vec::new());
                self.is_offer_new = true;
            }
        }
        self.shared.for_reporter.notify_one();
    }

    async fn take_offer(&mut self) {
        if self.failures > 0
            && let Err(refusal) = self.reread().await
        {
            return self.note_failure(&refusal);
        }
        self.is_offer_new = false;
        let head = match self.offered.head.clone() {
            Some(Ok(head)) if head.edition == self.taken && self.orders.is_some() => return self.refuse(None),
            Some(Ok(head)) if self.taken.outranks(head.edition) && Safeguard::NoReplay.is_on() => {
                tracing::warn!(taken = %self.taken, offered = %head.edition, "the host's orders are older, and are ignored");
                let mut state = self.shared.state();
                (state.taken, state.is_asked_for) = (state.taken.map(|_| self.taken), true);
                drop(state);
                return self.refuse(None);
            }
            Some(Ok(head)) => head,
            Some(Err(why)) => return self.refuse(Some(why)),
            None => return self.refuse(None),
        };
        let opened = match self.open(head, &self.offered.parts.clone()).await {
            Ok(opened) => opened,
            Err(why) => return self.refuse(Some(why)),
        };
        // If it were followed first, a restart could go back to the edition before.
        if let Err(refusal) = self.kept.write(&opened.orders).await {
            self.is_offer_new = true;
            return self.note_failure(&refusal);
        }
        let parts = opened.orders.parts.clone();
        if opened.settings.is_none() {
            tracing::info!("the host has told this agent to let go; the copies stay");
            self.shared.state().is_asked_for = true;
        }
        self.put_into_effect(opened);
        self.refuse(None);
        self.update_cut_off();
        if let Err(refusal) = self.kept.sweep(&parts).await {
            tracing::warn!(error = safe_message(&refusal), "cannot delete orders that are no longer needed");
        }
    }

    /// After a failure: the Secrets may have been deleted, or a late write of the last process may have landed.
    async fn reread(&mut self) -> Result<(), Refusal> {
        self.kept.read().await?;
        if let Some(later) = self.kept.edition().filter(|kept| kept.number > self.taken.number) {
            (self.taken, self.orders) = (later, None);
        }
        Ok(())
    }

    async fn open(&self, head: Envelope, offered: &PackParts) -> Result<Opened, Unreadable> {
        let opened = Head::open(&head, offered)?;
        let is_ours = opened.settings.as_ref().is_none_or(|settings| settings.control.cluster.name == self.name);
        is_ours.then_some(()).ok_or(Unreadable::Damaged)?;
        let parts: PackParts =
            opened.part_names().filter_map(|name| Some((name.clone(), offered.get(name)?.clone()))).collect();
        let is_new = self.shared.state().needs_new_worker(opened.settings.as_ref());
        let mut reader = if is_new { OrderReader::default() } else { self.reader.clone() };
        let (is_costly, now) = (reader.is_costly(&opened), clock::now());
        let work = move || {
            let changes = reader.read(&opened, &parts, now)?;
            Ok(Opened { orders: OrderSet { head, parts }, settings: opened.settings, reader, changes, is_new })
        };
        if is_costly { self.offload.run("", 0, work).await } else { work() }
    }

    fn put_into_effect(&mut self, Opened { orders, settings, reader, changes, is_new }: Opened) {
        self.taken = orders.head.edition;
        let mut state = self.shared.state();
        // The last process's reports have been read meanwhile, and a new worker is started from the kept orders.
        if is_new || !state.needs_new_worker(settings.as_ref()) {
            state.take(self.taken, settings, changes);
        }
        (self.orders, self.reader) = (Some(orders), reader);
    }

    /// Notes what is wrong with the host's head, if anything.
    fn refuse(&mut self, why: Option<Unreadable>) {
        if let Some(why) = why.as_ref().filter(|why| self.refused.as_ref() != Some(why)) {
            tracing::warn!(error = %why, "the host's orders are ignored");
        }
        // The host mends a missing part by itself, and names a gap between releases.
        let lasting = why.as_ref().filter(|why| matches!(why, Unreadable::Damaged | Unreadable::TooLarge(_)));
        let message = |why| format!("its agent cannot read the orders: {why}; delete the Secret `orders` on the host");
        self.shared
            .state()
            .set_trouble(lasting.map(|why| Failure::scoped(Reason::ServerError, Scope::Cluster, message(why))));
        (self.refused, self.failures, self.backoff) = (why, 0, Backoff::default());
        self.shared.for_reporter.notify_one();
    }

    /// One failure may be a lost race, so only the second is told. But the member must not stay Ready through two timeouts.
    fn note_failure(&mut self, refusal: &Refusal) {
        self.failures += 1;
        self.throttle.pause(self.backoff.next_delay(RETRY));
        if self.failures == 2 || (self.failures == 1 && matches!(refusal, Refusal::Timeout(_))) {
            let why = safe_message(refusal);
            tracing::warn!(error = why, "cannot keep the orders in the member, and so takes no new ones");
            let message = format!("{CANNOT_KEEP_ORDERS}: {why}");
            self.shared.state().set_trouble(Some(Failure::scoped(reason_of(refusal), Scope::Cluster, message)));
            self.shared.for_reporter.notify_one();
        }
    }

    /// The worker may remove copies only while the orders that it follows are seen to be the host's.
    fn update_cut_off(&mut self) {
        let mut state = self.shared.state();
        if state.set_sees_host(self.orders_watch == OrdersWatch::Clear) {
            self.shared.for_reporter.notify_one();
        }
        let is_offered = matches!(&self.offered.head, Some(Ok(head)) if head.edition == self.taken);
        let is_in_touch =
            self.orders_watch == OrdersWatch::Clear && is_offered && state.has_read_reports() && !state.awaits_orders();
        state.set_cut_off(!is_in_touch);
        self.metrics.set_host_ready(self.orders_watch == OrdersWatch::Clear);
        match (self.is_in_touch.replace(is_in_touch), is_in_touch) {
            (None | Some(false), true) => tracing::info!(edition = %self.taken, "following the host's orders"),
            (None | Some(true), false) if self.orders.is_some() => {
                tracing::warn!(edition = %self.taken, "cut off from the host; repairing by the last orders, and deleting nothing");
            }
            _ => {}
        }
    }
}
