//! A rule that makes a proxy misbehave for some requests, and the handle that ends it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::{Result, ensure};
use bytes::Bytes;
use tokio::sync::watch;

use super::Request;
use crate::wait_for;

pub(super) enum Effect {
    StallRequest,
    StallReply,
    CutReply,
    Delay(std::time::Duration),
    Answer(http::Response<Bytes>),
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Active,
    Released,
    Discarded,
}

/// A fault in force. It lasts until it is ended here or by [`super::Proxy::heal`], also when
/// this handle is dropped.
#[derive(Clone)]
pub struct Fault(Arc<Rule>);

struct Rule {
    matches: Box<dyn Fn(&Request) -> bool + Send + Sync>,
    effect: Effect,
    hits: AtomicUsize,
    limit: AtomicUsize,
    phase: watch::Sender<Phase>,
}

impl Fault {
    pub(super) fn new(matches: Box<dyn Fn(&Request) -> bool + Send + Sync>, effect: Effect) -> Self {
        Self(Arc::new(Rule {
            matches,
            effect,
            hits: AtomicUsize::new(0),
            limit: AtomicUsize::new(usize::MAX),
            phase: watch::Sender::new(Phase::Active),
        }))
    }

    /// Limits the fault to the first `count` matching requests. Call it before they are sent.
    pub fn times(self, count: usize) -> Self {
        self.0.limit.store(count, SeqCst);
        self
    }

    /// How many requests it has caught.
    pub fn hits(&self) -> usize {
        self.0.hits.load(SeqCst)
    }

    /// Waits until it has caught at least `count` requests.
    #[track_caller]
    pub fn wait_hits(&self, count: usize) {
        wait_for(&format!("a fault to catch {count} requests"), || match self.hits() {
            hits if hits >= count => Ok(()),
            hits => Err(hits.to_string()),
        });
    }

    /// Ends the fault. Stalled requests are delivered, even those whose client has given up.
    pub fn release(&self) {
        self.0.phase.send_replace(Phase::Released);
    }

    /// Ends the fault. What it stalled is never delivered, and those requests fail.
    pub fn discard(&self) {
        self.0.phase.send_replace(Phase::Discarded);
    }

    pub(super) fn effect(&self) -> &Effect {
        &self.0.effect
    }

    pub(super) fn is_active(&self) -> bool {
        *self.0.phase.borrow() == Phase::Active
    }

    /// Counts the request if the fault applies to it.
    pub(super) fn catches(&self, request: &Request) -> bool {
        let within_limit = |hits| (hits < self.0.limit.load(SeqCst)).then_some(hits + 1);
        self.is_active() && (self.0.matches)(request) && self.0.hits.fetch_update(SeqCst, SeqCst, within_limit).is_ok()
    }

    /// Whether the fault holds up the events of a watch that is already open.
    pub(super) fn freezes(&self, watch: &Request) -> bool {
        matches!(self.0.effect, Effect::StallRequest | Effect::StallReply)
            && self.is_active()
            && self.0.limit.load(SeqCst) == usize::MAX
            && (self.0.matches)(watch)
    }

    /// Waits for the fault's end, and fails if what it held is to be dropped.
    pub(super) async fn ended(&self) -> Result<()> {
        let phase = *self.0.phase.subscribe().wait_for(|&phase| phase != Phase::Active).await?;
        ensure!(phase == Phase::Released, "discarded");
        Ok(())
    }
}
