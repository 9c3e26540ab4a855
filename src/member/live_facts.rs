//! Answers a render's questions from what the worker has read.

use std::sync::Arc;

use super::{Known, context::Context, found::Found, inventory::Inventory, reads::Reads, rendering::Facts};
use crate::model::{GroupKind, Hash, ObjectKey, Query, SourceKey};

/// The facts as the worker has them now. Asking for one starts the read that gives it.
pub struct LiveFacts<'a> {
    pub cx: &'a Context,
    pub reads: &'a mut Reads,
    pub inventory: &'a Inventory,
    pub source: &'a SourceKey,
}

impl Facts for LiveFacts<'_> {
    fn scope(&mut self, kind: &GroupKind) -> Option<bool> {
        let Known::Yes(resource) = self.reads.preferred(self.cx.now, kind) else { return None };
        resource.map(|resource| resource.namespaced)
    }

    fn copy(&self, key: &ObjectKey) -> Option<(Hash, Arc<[u8]>)> {
        let live = self.inventory.live(key).filter(|live| !live.terminating)?;
        Some((live.stamp_of(self.source)?.content, live.body()?.clone()))
    }

    fn lookup(&mut self, query: &Query) -> Known<Found> {
        self.reads.look_up(self.cx.now, self.source, query)
    }
}
