//! Runs the coordinator: makes its requests, follows its watches and wakes it. It spawns nothing,
//! so dropping the future stops every write.

use std::{collections::HashMap, time::Duration};

use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, AbortHandle, BoxStream, FuturesUnordered, SelectAll},
};
use tokio::sync::watch;

use super::{
    agenda::{Action, HostFeed},
    calls::CallOutcome,
    coordinator::Coordinator,
    registration::Registration,
};
use crate::{
    api::GROUP,
    content::Helm,
    plan::Now,
    runtime::{
        Client, Event, Inbox, Offload, Watch,
        clock::{self, WallClock},
        follow,
    },
    telemetry::Metrics,
};

/// How long writes in flight get to finish at a stop.
const FLUSH: Duration = Duration::from_secs(1);
/// How many inputs of each sort are taken before the coordinator acts on them.
const BATCH: usize = 64;

/// What [`run`] needs.
pub struct Host {
    pub client: Client,
    /// fedsync's own, where revisions are stored.
    pub namespace: String,
    pub registration: watch::Receiver<Registration>,
    pub inbox: Inbox,
    pub metrics: Metrics,
    pub offload: Offload,
    pub helm: Helm,
    pub wall: WallClock,
    /// Set once the host's lists are complete.
    pub synced: watch::Sender<bool>,
    pub stop: watch::Receiver<bool>,
}

/// Returns after `host.stop`.
pub async fn run(host: Host) {
    let Host { client, namespace, mut registration, inbox, metrics, offload, helm, wall, synced, mut stop } = host;
    let first = registration.borrow_and_update().clone();
    let coordinator = Coordinator::new(now(wall), first, namespace, metrics, offload.clone());
    let (feeds, calls) = (SelectAll::new(), FuturesUnordered::new());
    let mut driver = Driver { coordinator, client, offload, helm, inbox, wall, feeds, handles: HashMap::new(), calls };
    loop {
        driver.act();
        if driver.coordinator.is_started() && !*synced.borrow() {
            tracing::info!("the host's lists are complete");
            synced.send_replace(true);
        }
        tokio::select! {
            biased;
            _ = stop.wait_for(|stop| *stop) => break,
            Ok(()) = registration.changed() => {
                driver.coordinator.handle_registration(now(wall), registration.borrow_and_update().clone());
            }
            () = driver.wait() => {}
        }
    }
    let flush = async {
        while !driver.coordinator.is_flushed() {
            driver.wait().await;
            driver.act();
        }
    };
    tokio::time::timeout(FLUSH, flush).await.unwrap_or_default();
}

struct Driver {
    coordinator: Coordinator,
    client: Client,
    offload: Offload,
    helm: Helm,
    inbox: Inbox,
    wall: WallClock,
    feeds: SelectAll<BoxStream<'static, (HostFeed, Event)>>,
    handles: HashMap<HostFeed, AbortHandle>,
    calls: FuturesUnordered<BoxFuture<'static, CallOutcome>>,
}

impl Driver {
    fn act(&mut self) {
        self.coordinator.advance(now(self.wall));
        while let Some(action) = self.coordinator.poll_action() {
            let replaced = match action {
                Action::Call(call) => {
                    self.calls.push(call.make(self.client.clone(), self.offload.clone(), self.helm.clone()).boxed());
                    None
                }
                Action::Follow(feed, watch) => {
                    let (events, handle) = stream::abortable(follow_feed(self.client.clone(), &feed, watch));
                    let name = feed.clone();
                    self.feeds.push(events.map(move |event| (name.clone(), event)).boxed());
                    self.handles.insert(feed, handle)
                }
                Action::Unfollow(feed) => self.handles.remove(&feed),
            };
            replaced.inspect(AbortHandle::abort);
        }
    }

    /// Waits for one input or a timer, then takes what else is ready. Cancelling it loses nothing.
    async fn wait(&mut self) {
        let (coordinator, wall) = (&mut self.coordinator, self.wall);
        let now = || now(wall);
        // A fixed order lets a simulation repeat. It starves nothing, since every sort gets a turn below.
        tokio::select! {
            biased;
            Some(outcome) = self.calls.next() => coordinator.handle_outcome(now(), outcome),
            Some((feed, event)) = self.feeds.next() => coordinator.handle_event(now(), &feed, event),
            ((worker, key), report) = self.inbox.reports.recv() => coordinator.handle_report(now(), worker, key, report),
            (worker, summary) = self.inbox.summaries.recv() => coordinator.handle_summary(now(), worker, summary),
            () = clock::until(coordinator.next_wakeup()) => {}
        }
        for outcome in ready(|| self.calls.next().now_or_never()?) {
            coordinator.handle_outcome(now(), outcome);
        }
        for (feed, event) in ready(|| self.feeds.next().now_or_never()?) {
            coordinator.handle_event(now(), &feed, event);
        }
        for ((worker, key), report) in ready(|| self.inbox.reports.try_recv()) {
            coordinator.handle_report(now(), worker, key, report);
        }
        for (worker, summary) in ready(|| self.inbox.summaries.try_recv()) {
            coordinator.handle_summary(now(), worker, summary);
        }
    }
}

fn ready<T>(next: impl FnMut() -> Option<T>) -> impl Iterator<Item = T> {
    std::iter::from_fn(next).take(BATCH)
}

fn now(wall: WallClock) -> Now {
    Now { instant: clock::now(), wall: wall.read() }
}

fn follow_feed(client: Client, feed: &HostFeed, watch: Watch) -> BoxStream<'static, Event> {
    // That matters only once some source keeps a history, and is logged then.
    if *feed == HostFeed::Revisions { follow(client, watch, |_, _| {}) } else { follow_logged(client, watch) }
}

/// Follows a collection on the host, and logs each run of failures once.
pub fn follow_logged(client: Client, watch: Watch) -> BoxStream<'static, Event> {
    let kind = watch.resource.kind.clone();
    follow(client, watch, move |refusal, failures| match refusal.code() {
        _ if failures > 1 => {}
        Some(404) if *kind.group == *GROUP => tracing::error!(
            %kind,
            "fedsync's CRDs are not installed on the host; run `fedsync crds | kubectl apply --server-side -f -`"
        ),
        // The definition's or the source's status says so, if it lasts.
        Some(404) => tracing::debug!(%kind, "the host does not serve the kind; retrying"),
        _ => tracing::warn!(%kind, error = %refusal, "cannot list and watch on the host; retrying"),
    })
}
