//! Runs the registry: follows its feeds, wakes it, and passes on what it decides. It spawns nothing.

use std::{collections::BTreeMap, convert::Infallible};

use futures::{
    FutureExt, StreamExt,
    stream::{AbortHandle, BoxStream, SelectAll, abortable},
};
use tokio::sync::watch;

use super::{feed::InventoryFeed, membership::Membership, registry::Registry, report::InventoryReport, reporter};
use crate::{
    api::MEMBER_CLUSTER,
    daemon::in_use::InUse,
    host::follow_logged,
    model::Resource,
    runtime::{
        Client, Event, Watch,
        clock::{self, WallClock},
    },
    telemetry::Metrics,
    view::MemberView,
};

/// How many events are taken before the registry acts on them.
const BATCH: usize = 256;

/// What [`run`] needs.
pub struct Inventories {
    pub client: Client,
    /// fedsync's own.
    pub namespace: String,
    pub config: watch::Receiver<InUse>,
    /// `None` until the members are known.
    pub membership: watch::Sender<Option<Membership>>,
    pub metrics: Metrics,
    pub wall: WallClock,
    pub stop: watch::Receiver<bool>,
}

/// Returns after `inventories.stop`.
pub async fn run(inventories: Inventories) {
    let Inventories { client, namespace, mut config, membership, metrics, wall, mut stop } = inventories;
    let (reports, receiver) = watch::channel(None);
    let decide = async {
        let has_inventories = !config.borrow().config.inventories.is_empty();
        let members = if has_inventories { member_clusters(&client).await } else { Vec::new() };
        let in_use = config.borrow_and_update().clone();
        let mut driver = Driver::new(client.clone(), Registry::new(namespace, in_use, &members, clock::now()));
        drop(members);
        loop {
            let (decided, reported) = driver.next(&mut config).await;
            announce(reports.borrow().as_deref().unwrap_or_default(), &reported, &metrics);
            publish(&membership, decided);
            publish(&reports, reported);
        }
    };
    let _: Option<Infallible> = tokio::select! {
        biased;
        _ = stop.wait_for(|stop| *stop) => None,
        never = decide => Some(never),
        never = reporter::run(client.clone(), receiver, wall) => Some(never),
    };
}

/// Who a daemon that started now would take for members. It writes nothing.
pub async fn survey(client: Client, namespace: String, in_use: InUse, members: &[MemberView]) -> Membership {
    let mut driver = Driver::new(client, Registry::new(namespace, in_use.clone(), members, clock::now()));
    let (_unchanging, mut config) = watch::channel(in_use);
    loop {
        let (membership, _) = driver.next(&mut config).await;
        if membership.is_answered {
            return membership;
        }
    }
}

struct Driver {
    client: Client,
    registry: Registry,
    events: SelectAll<BoxStream<'static, (InventoryFeed, Event)>>,
    handles: BTreeMap<InventoryFeed, AbortHandle>,
}

impl Driver {
    fn new(client: Client, registry: Registry) -> Self {
        let mut driver = Self { client, registry, events: SelectAll::new(), handles: BTreeMap::new() };
        driver.follow_feeds();
        driver
    }

    /// The next decision.
    async fn next(&mut self, config: &mut watch::Receiver<InUse>) -> (Membership, Vec<InventoryReport>) {
        loop {
            if let Some(decision) = self.registry.advance(clock::now()) {
                return decision;
            }
            let wakeup = self.registry.next_wakeup();
            tokio::select! {
                biased;
                Ok(()) = config.changed() => {
                    self.registry.configure(config.borrow_and_update().clone(), clock::now());
                    self.follow_feeds();
                }
                Some((feed, event)) = self.events.next() => {
                    let ready = std::iter::from_fn(|| self.events.next().now_or_never()?).take(BATCH);
                    for (feed, event) in [(feed, event)].into_iter().chain(ready) {
                        self.registry.handle_event(&feed, event, clock::now());
                    }
                    tokio::task::yield_now().await;
                }
                () = clock::until(wakeup) => {}
            }
        }
    }

    fn follow_feeds(&mut self) {
        let wanted = self.registry.feeds();
        self.handles.extract_if(.., |feed, _| !wanted.contains(feed)).for_each(|(_, handle)| handle.abort());
        for feed in wanted {
            if !self.handles.contains_key(feed) {
                let (events, handle) = abortable(feed.clone().follow(self.client.clone()));
                self.events.push(futures::stream::repeat(feed.clone()).zip(events).boxed());
                self.handles.insert(feed.clone(), handle);
            }
        }
    }
}

/// Waits for a complete list, without which it cannot be told who was a member.
async fn member_clusters(client: &Client) -> Vec<MemberView> {
    let (mut events, mut members) =
        (follow_logged(client.clone(), Watch::all(Resource::own(MEMBER_CLUSTER))), Vec::new());
    loop {
        match events.next().await {
            Some(Event::Listing) => members.clear(),
            Some(Event::Listed(object)) => members.push(MemberView::read(&object)),
            Some(Event::Synced) => return members,
            _ => {}
        }
    }
}

fn publish<T: PartialEq>(channel: &watch::Sender<Option<T>>, value: T) {
    if channel.borrow().as_ref() != Some(&value) {
        channel.send_replace(Some(value));
    }
}

/// Tells the log and the metrics what is new.
fn announce(before: &[InventoryReport], now: &[InventoryReport], metrics: &Metrics) {
    for gone in before.iter().filter(|old| now.iter().all(|new| new.name != old.name)) {
        metrics.set_inventory(&gone.name, None);
    }
    for report @ InventoryReport { name: inventory, fault, refused, .. } in now {
        let old = before.iter().find(|old| old.name == *inventory);
        metrics.set_inventory(inventory, Some((report.is_ready(), refused.iter().filter(|it| !it.waiting).count())));
        match fault {
            _ if old.is_some_and(|old| (&old.fault, old.is_known) == (fault, report.is_known)) => {}
            Some(fault) => {
                tracing::warn!(inventory, error = &*fault.message, "the inventory is unknown; its members stay")
            }
            None if report.is_known => tracing::info!(inventory, "the inventory is listed"),
            None => {}
        }
        for entry in refused.iter().filter(|entry| old.is_none_or(|old| old.refused.binary_search(entry).is_err())) {
            let (object, reason, detail) = (&entry.object, &entry.reason, &entry.message);
            match entry.waiting {
                true => tracing::info!(inventory, object, reason, detail, "the entry is not a member"),
                false => tracing::warn!(inventory, object, reason, detail, "the entry is refused"),
            }
        }
    }
}
