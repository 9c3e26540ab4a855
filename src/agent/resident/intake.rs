//! Follows the orders on the host, keeps each edition in the member, and only then gives it to the worker.

use std::{convert::Infallible, time::Duration};

use futures::{FutureExt, StreamExt, stream::BoxStream};

use super::{
    desk::Shared,
    reader::{Change, Reader},
};
use crate::{
    agent::{
        format::{Consignment, Edition, Envelope, Head, Mandate, Parts, Unreadable},
        locker::{Contents, Locker},
        pace::{Pace, RETRY},
        refusals::{reason_of, safe_message},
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

pub struct Intake<'a> {
    name: &'a str,
    shared: &'a Shared,
    host: Client,
    offload: Offload,
    metrics: Metrics,
    on_host: Locker,
    kept: Locker,
    /// What the host's Secrets hold, and whether the watch that tells of it works.
    offered: Contents,
    sight: Sight,
    /// The code of the last failure of that watch that was logged.
    logged: Option<Option<u16>>,
    /// The newest edition that has been kept. No older one is taken.
    taken: Edition,
    /// Its orders, unless they are damaged where they are kept.
    orders: Option<Consignment>,
    reader: Reader,
    /// What was last found wrong with the host's head. It is tried again when a Secret changes.
    refused: Option<Unreadable>,
    is_offer_new: bool,
    pace: Pace,
    backoff: Backoff,
    failures: u32,
    is_in_touch: Option<bool>,
}

#[derive(PartialEq)]
enum Sight {
    /// The first list has neither ended nor failed.
    Awaited,
    Blind,
    Clear,
}

/// An edition that has been read, and is not in effect yet.
struct Opened {
    orders: Consignment,
    mandate: Option<Mandate>,
    reader: Reader,
    changes: Vec<Change>,
    /// They are all its orders, for a new worker.
    is_new: bool,
}

impl<'a> Intake<'a> {
    pub fn new(
        name: &'a str,
        host: Client,
        kept: Locker,
        (offload, metrics): (Offload, Metrics),
        shared: &'a Shared,
    ) -> Self {
        Self {
            name,
            shared,
            on_host: Locker::on_host(host.clone(), name),
            host,
            offload,
            metrics,
            kept,
            offered: Contents::default(),
            sight: Sight::Awaited,
            logged: None,
            taken: Edition::default(),
            orders: None,
            reader: Reader::default(),
            refused: None,
            is_offer_new: false,
            pace: Pace::default(),
            backoff: Backoff::default(),
            failures: 0,
            is_in_touch: None,
        }
    }

    pub async fn run(mut self) -> Infallible {
        while let Err(refusal) = self.recall().await {
            self.note_failure(&refusal);
            clock::until(Some(self.pace.next())).await;
        }
        let (mut events, started) = (self.follow(), clock::now());
        loop {
            if std::mem::take(&mut self.shared.desk().has_lost_host) && self.sight == Sight::Clear {
                (events, self.sight) = (self.follow(), Sight::Blind);
            }
            while let Some(Some(event)) = events.next().now_or_never() {
                self.observe(event);
            }
            let is_awaited = match self.sight {
                Sight::Awaited => true,
                Sight::Blind => false,
                Sight::Clear => !self.shared.desk().has_read_reports(),
            };
            let mut due = Some(started + PATIENCE).filter(|end| is_awaited && clock::now() < *end);
            if due.is_none() {
                if self.has_offer() && self.pace.next() <= clock::now() {
                    Box::pin(self.take_offer()).await;
                }
                Box::pin(self.follow_kept()).await;
                self.judge_touch();
                due = self.has_offer().then(|| self.pace.next());
            }
            tokio::select! {
                biased;
                Some(event) = events.next() => self.observe(event),
                () = self.shared.for_intake.notified() => {}
                () = clock::until(due) => {}
            }
        }
    }

    /// The reporter first makes sure that this is the cluster which the orders are for.
    fn has_offer(&self) -> bool {
        self.is_offer_new && self.sight == Sight::Clear && self.shared.desk().has_read_reports()
    }

    fn follow(&self) -> BoxStream<'static, Event> {
        follow(self.host.clone(), self.on_host.watch(), |_, _| {})
    }

    fn observe(&mut self, event: Event) {
        match &event {
            Event::Listing => {
                self.offered = Contents::default();
                self.sight = if self.sight == Sight::Awaited { Sight::Awaited } else { Sight::Blind };
            }
            Event::Listed(secret) | Event::Changed(secret) => self.on_host.collect(&mut self.offered, secret, true),
            Event::Deleted(secret) => self.on_host.collect(&mut self.offered, secret, false),
            Event::Synced => (self.sight, self.logged) = (Sight::Clear, None),
            Event::Failed(refusal) => {
                self.sight = Sight::Blind;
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
        let Contents { head, parts } = self.kept.read().await?;
        self.taken = self.kept.edition().unwrap_or_default();
        self.orders = head.and_then(Result::ok).map(|head| Consignment { head, parts });
        self.failures = 0;
        Ok(())
    }

    /// Starts a worker from the kept orders, if one is needed.
    async fn follow_kept(&mut self) {
        if !self.shared.desk().awaits_orders() {
            return;
        }
        let opened = match self.orders.take() {
            Some(Consignment { head, parts }) => Some(self.open(head, &parts).await),
            None => None,
        };
        match opened {
            Some(Ok(opened)) => self.put_into_effect(opened),
            other => {
                if let Some(Err(why)) = other {
                    tracing::warn!(error = %why, "the orders that were kept cannot be read; waiting for the host's");
                }
                self.shared.desk().take(self.taken, None, Vec::new());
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
                let mut desk = self.shared.desk();
                (desk.taken, desk.is_asked_for) = (desk.taken.map(|_| self.taken), true);
                drop(desk);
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
        if opened.mandate.is_none() {
            tracing::info!("the host has told this agent to let go; the copies stay");
            self.shared.desk().is_asked_for = true;
        }
        self.put_into_effect(opened);
        self.refuse(None);
        self.judge_touch();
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

    async fn open(&self, head: Envelope, offered: &Parts) -> Result<Opened, Unreadable> {
        let opened = Head::open(&head, offered)?;
        let is_ours = opened.mandate.as_ref().is_none_or(|mandate| mandate.control.cluster.name == self.name);
        is_ours.then_some(()).ok_or(Unreadable::Damaged)?;
        let parts: Parts =
            opened.part_names().filter_map(|name| Some((name.clone(), offered.get(name)?.clone()))).collect();
        let is_new = self.shared.desk().needs_new_worker(opened.mandate.as_ref());
        let mut reader = if is_new { Reader::default() } else { self.reader.clone() };
        let (is_costly, now) = (reader.is_costly(&opened), clock::now());
        let work = move || {
            let changes = reader.read(&opened, &parts, now)?;
            Ok(Opened { orders: Consignment { head, parts }, mandate: opened.mandate, reader, changes, is_new })
        };
        if is_costly { self.offload.run("", 0, work).await } else { work() }
    }

    fn put_into_effect(&mut self, Opened { orders, mandate, reader, changes, is_new }: Opened) {
        self.taken = orders.head.edition;
        let mut desk = self.shared.desk();
        // The last process's reports have been read meanwhile, and a new worker is started from the kept orders.
        if is_new || !desk.needs_new_worker(mandate.as_ref()) {
            desk.take(self.taken, mandate, changes);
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
            .desk()
            .set_trouble(lasting.map(|why| Failure::scoped(Reason::ServerError, Scope::Cluster, message(why))));
        (self.refused, self.failures, self.backoff) = (why, 0, Backoff::default());
        self.shared.for_reporter.notify_one();
    }

    /// One failure may be a lost race, so only the second is told. But the member must not stay Ready through two timeouts.
    fn note_failure(&mut self, refusal: &Refusal) {
        self.failures += 1;
        self.pace.pause(self.backoff.next_delay(RETRY));
        if self.failures == 2 || (self.failures == 1 && matches!(refusal, Refusal::Timeout(_))) {
            let why = safe_message(refusal);
            tracing::warn!(error = why, "cannot keep the orders in the member, and so takes no new ones");
            let message = format!("{CANNOT_KEEP_ORDERS}: {why}");
            self.shared.desk().set_trouble(Some(Failure::scoped(reason_of(refusal), Scope::Cluster, message)));
            self.shared.for_reporter.notify_one();
        }
    }

    /// The worker may remove copies only while the orders that it follows are seen to be the host's.
    fn judge_touch(&mut self) {
        let mut desk = self.shared.desk();
        if desk.set_sees_host(self.sight == Sight::Clear) {
            self.shared.for_reporter.notify_one();
        }
        let is_offered = matches!(&self.offered.head, Some(Ok(head)) if head.edition == self.taken);
        let is_in_touch = self.sight == Sight::Clear && is_offered && desk.has_read_reports() && !desk.awaits_orders();
        desk.set_cut_off(!is_in_touch);
        self.metrics.set_host_ready(self.sight == Sight::Clear);
        match (self.is_in_touch.replace(is_in_touch), is_in_touch) {
            (None | Some(false), true) => tracing::info!(edition = %self.taken, "following the host's orders"),
            (None | Some(true), false) if self.orders.is_some() => {
                tracing::warn!(edition = %self.taken, "cut off from the host; repairing by the last orders, and deleting nothing");
            }
            _ => {}
        }
    }
}
