//! Keeps one `MemberInventory` on the host for each report, and no other.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use super::report::InventoryReport;
use crate::{
    api::{GROUP, InventoryStatus, MEMBER_INVENTORY, VERSION},
    model::{Meta, Refusal, Resource, Retry},
    plan::Now,
    recovery::Backoff,
    runtime::{
        Client, Event, Relist, Request, Watch,
        clock::{self, WallClock},
        follow,
    },
};

/// The bounds of the pause after a write. It grows while writes fail.
const PAUSE: Retry = Retry { initial: Duration::from_millis(250), max: Duration::from_secs(30) };

/// `None` until the first decision.
pub type Reports = watch::Receiver<Option<Vec<InventoryReport>>>;

pub async fn run(client: Client, mut reports: Reports, wall: WallClock) -> Infallible {
    let mut reporter = InventoryReporter { client, wall, stored: BTreeMap::new(), relist: Relist::default() };
    // Once at the start, for what an earlier process has left.
    let mut is_first = true;
    while reports.wait_for(|it| it.as_ref().is_some_and(|all| is_first || !all.is_empty())).await.is_ok() {
        is_first = false;
        reporter.follow(&mut reports).await;
    }
    std::future::pending().await
}

struct InventoryReporter {
    client: Client,
    wall: WallClock,
    /// By name, each with its resourceVersion.
    stored: BTreeMap<String, (String, InventoryStatus)>,
    relist: Relist<String>,
}

impl InventoryReporter {
    /// Returns when there are no inventories, and nothing is left of them that it can see.
    async fn follow(&mut self, reports: &mut Reports) {
        let mut events = follow(self.client.clone(), Watch::all(Resource::own(MEMBER_INVENTORY)), |_, _| {});
        let (mut backoff, mut not_before, mut is_due, mut has_warned) =
            (Backoff::default(), Instant::now(), false, false);
        // Nothing is written before the first list.
        self.relist.start([]);
        loop {
            let outcome = tokio::select! {
                biased;
                () = sleep_until(not_before), if is_due && !self.relist.is_under_way() => {
                    let wanted = reports.borrow_and_update().clone().unwrap_or_default();
                    let outcome = self.write(&wanted).await;
                    if outcome.is_ok() {
                        (is_due, has_warned) = (false, false);
                        backoff.reset();
                    }
                    not_before = Instant::now() + backoff.next_delay(PAUSE);
                    outcome
                }
                Some(event) = events.next() => {
                    is_due = true;
                    self.handle_event(event)
                }
                Ok(()) = reports.changed() => {
                    is_due = true;
                    Ok(())
                }
            };
            let wants_none = reports.borrow().as_ref().is_some_and(Vec::is_empty);
            match outcome {
                Ok(()) if wants_none && !self.relist.is_under_way() && self.stored.is_empty() => return,
                Err(refusal) if wants_none && matches!(refusal.code(), Some(403 | 404)) => return,
                Err(refusal) if refusal.code() != Some(409) && !std::mem::replace(&mut has_warned, true) => {
                    let advice =
                        "`fedsync status` cannot show the inventories; are the CRDs and the rights up to date?";
                    tracing::warn!(kind = MEMBER_INVENTORY, error = %refusal, "{advice}");
                }
                _ => {}
            }
        }
    }

    fn handle_event(&mut self, event: Event) -> Result<(), Refusal> {
        match event {
            Event::Listing => self.relist.start(self.stored.keys().cloned()),
            Event::Listed(object) | Event::Changed(object) => {
                let (name, version) = (object.name(), object.resource_version());
                self.relist.saw(name);
                // What this process wrote stands, even if an older CRD has dropped some of it.
                if self.stored.get(name).is_none_or(|(known, _)| known != version) {
                    let status = InventoryStatus::deserialize(&object["status"]).unwrap_or_default();
                    self.stored.insert(name.into(), (version.into(), status));
                }
            }
            Event::Deleted(object) => drop(self.stored.remove(object.name())),
            Event::Synced => self.relist.finish().into_iter().for_each(|name| drop(self.stored.remove(&name))),
            Event::Failed(refusal) => return Err(refusal),
        }
        Ok(())
    }

    async fn write(&mut self, reports: &[InventoryReport]) -> Result<(), Refusal> {
        let resource = Resource::own(MEMBER_INVENTORY);
        for report in reports.iter().filter(|report| report.is_known) {
            let (name, now) = (report.object_name(), Now { instant: clock::now(), wall: self.wall.read() });
            let stored = self.stored.get(&name);
            let status = report.status(stored.map_or(&[], |(_, status)| &status.conditions), now);
            let request = match stored {
                Some((_, stored)) if *stored == status => continue,
                Some((version, _)) => Request::json_patch(resource.object("", &name), &replacement(version, &status)),
                None => Request::post(resource.collection(""), &object(&name, &status)),
            };
            let reply = self.client.json(request.metadata_only()).await?;
            self.stored.insert(name, (reply.resource_version().into(), status));
        }
        let is_left = |name: &&String| reports.iter().all(|report| report.object_name() != **name);
        for name in Vec::from_iter(self.stored.keys().filter(is_left).cloned()) {
            self.client.discard(&resource, "", &name).await?;
            self.stored.remove(&name);
        }
        Ok(())
    }
}

fn object(name: &str, status: &InventoryStatus) -> Value {
    let (api_version, kind) = (format!("{GROUP}/{VERSION}"), MEMBER_INVENTORY);
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": {}, "status": status})
}

fn replacement(version: &str, status: &InventoryStatus) -> Value {
    json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
        {"op": "add", "path": "/status", "value": status},
    ])
}
