//! What one feed has shown, and how far that can be trusted.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use serde_json::Value;

use super::{
    feed::InventoryFeed,
    object::{Leaving, Object},
};
use crate::{
    api::Reason,
    host::host_failure,
    model::{Failure, Meta},
    recovery::WatchHealth,
    runtime::{Event, Relist},
};

#[derive(Default)]
pub struct Listing {
    /// By name. Those of an incomplete list count, since they do exist.
    objects: BTreeMap<String, Arc<Object>>,
    relist: Relist<String>,
    /// Those that were leaving when they were last seen, and are gone.
    departed: Vec<(String, Leaving)>,
    has_listed: bool,
    /// Stands until the next complete list.
    failure: Option<Failure>,
    watch_health: WatchHealth,
}

impl Listing {
    pub fn objects(&self) -> &BTreeMap<String, Arc<Object>> {
        &self.objects
    }

    pub fn has_listed(&self) -> bool {
        self.has_listed
    }

    pub fn has_answered(&self) -> bool {
        self.has_listed || self.failure.is_some()
    }

    /// Whether what it lacks is known not to exist.
    pub fn is_current(&self) -> bool {
        self.has_listed && !self.relist.is_under_way() && !self.watch_health.has_outage()
    }

    /// Why it cannot be followed. A dropped connection alone is no fault.
    pub fn fault(&self) -> Option<&Failure> {
        if self.has_listed {
            self.watch_health.blind().map(|blind| self.failure.as_ref().unwrap_or(blind))
        } else {
            self.failure.as_ref()
        }
    }

    pub fn take_departed(&mut self) -> Vec<(String, Leaving)> {
        std::mem::take(&mut self.departed)
    }

    /// Returns whether anything may have changed.
    pub fn handle_event(&mut self, feed: &InventoryFeed, event: Event, now: Instant) -> bool {
        match event {
            Event::Listing => {
                self.relist.start(self.objects.keys().cloned());
                false
            }
            Event::Listed(value) | Event::Changed(value) => self.observe(feed, &value) && self.has_listed,
            Event::Deleted(value) => self.observe(feed, &value) | self.remove(value.name()),
            Event::Synced => {
                self.relist.finish().into_iter().for_each(|name| _ = self.remove(&name));
                self.watch_health.listed(now);
                if !self.watch_health.has_outage() || !self.has_listed {
                    self.failure = None;
                }
                self.has_listed = true;
                true
            }
            Event::Failed(refusal) => {
                let mut failure = host_failure(&format!("list {}", feed.describe()), &refusal);
                if refusal.code() == Some(404) && !feed.format.kind().0.is_empty() {
                    failure.reason = Reason::KindNotServed;
                }
                if self.has_listed {
                    self.watch_health.failed(now, &failure);
                }
                // The first words stand, since each new message is a write to the host.
                let is_news = self.failure.as_ref().is_none_or(|known| known.reason != failure.reason);
                if is_news {
                    self.failure = Some(failure);
                }
                is_news
            }
        }
    }

    /// Returns whether an outage has begun to count, or is over.
    pub fn tick(&mut self, now: Instant) -> bool {
        let had_outage = self.watch_health.has_outage();
        let has_turned = self.watch_health.tick(now);
        let is_over = had_outage && !self.watch_health.has_outage();
        if is_over {
            self.failure = None;
        }
        has_turned || is_over
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        self.watch_health.next_wakeup()
    }

    fn observe(&mut self, feed: &InventoryFeed, value: &Value) -> bool {
        let name = value.name();
        self.relist.saw(name);
        match feed.format.read(value) {
            Some(object) if self.objects.get(name).is_some_and(|known| **known == object) => false,
            Some(object) => {
                self.objects.insert(name.into(), object.into());
                true
            }
            None => self.remove(name),
        }
    }

    fn remove(&mut self, name: &str) -> bool {
        let Some(object) = self.objects.remove(name) else { return false };
        self.departed.extend(object.leaving.map(|leaving| (name.into(), leaving)));
        true
    }
}
