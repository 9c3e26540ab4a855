//! Which of the host's collections cannot be followed, and so which sources cannot be vouched for.

use std::{collections::BTreeMap, time::Instant};

use super::{agenda::HostFeed, refusals::host_failure};
use crate::{
    api::{FEDERATED_DEFINITION, MEMBER_CLUSTER},
    model::{Failure, SourceKey},
    recovery::WatchHealth,
    runtime::Event,
};

#[derive(Default)]
pub struct HostWatches(BTreeMap<HostFeed, WatchHealth>);

impl HostWatches {
    pub fn handle_event(&mut self, feed: &HostFeed, event: &Event, now: Instant) {
        let kind = match feed {
            HostFeed::Sources(kind) => &kind.kind,
            HostFeed::Definitions => FEDERATED_DEFINITION,
            HostFeed::Members => MEMBER_CLUSTER,
            // These are polled while their watch fails.
            HostFeed::Templates(_) => return,
            // A stored revision does not change, so what was loaded stays true.
            HostFeed::Revisions => return,
        };
        match event {
            Event::Synced => self.0.entry(feed.clone()).or_default().listed(now),
            Event::Failed(refusal) => {
                self.0.entry(feed.clone()).or_default().failed(now, &host_failure(&format!("follow {kind}"), refusal));
            }
            _ => {}
        }
    }

    pub fn forget(&mut self, feed: &HostFeed) {
        self.0.remove(feed);
    }

    /// Returns whether some collection can no longer be followed, or can be again.
    pub fn tick(&mut self, now: Instant) -> bool {
        self.0.values_mut().map(|watch_health| watch_health.tick(now)).filter(|changed| *changed).count() > 0
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        self.0.values().filter_map(WatchHealth::next_wakeup).min()
    }

    pub fn is_clear(&self) -> bool {
        self.0.values().all(|watch_health| watch_health.blind().is_none())
    }

    /// Why a change that concerns the source may have been missed.
    pub fn blind_for(&self, key: &SourceKey) -> Option<&Failure> {
        let definitions = (!key.is_plain()).then_some(HostFeed::Definitions);
        let mut feeds = [HostFeed::Sources(key.kind().clone()), HostFeed::Members].into_iter().chain(definitions);
        feeds.find_map(|feed| self.0.get(&feed)?.blind())
    }
}
