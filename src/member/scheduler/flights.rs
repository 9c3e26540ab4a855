//! The requests on objects that are in flight, and the creates that may still land after their reply was lost.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Notify;

use crate::{
    member::{context::Context, verdict::Action},
    model::{ObjectKey, SourceKey, Uid},
    rules::RECREATE_RULE,
};

/// How long a write of unknown outcome is expected to be able to land.
const LATE_CREATE: Duration = Duration::from_secs(600);
/// The bounds on requests in flight. In between, a member gets one for each [`SPACING`] that a request takes.
const FEWEST: usize = 12;
const MOST: usize = 64;
const SPACING: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Flights {
    /// About the shortest time that recent requests took, which is the part of it that is not spent in queues.
    quickest: Option<Duration>,
    flying: BTreeMap<ObjectKey, Flight>,
    late_creates: BTreeMap<SourceKey, Instant>,
}

pub struct Flight {
    pub source: SourceKey,
    pub action: Action,
    /// It puts back content that was there before.
    pub correction: bool,
    /// It deletes the object if the change is refused as immutable.
    pub may_recreate: bool,
    /// The inventory's sequence number and the time when it was sent.
    pub sequence: u64,
    pub sent: Instant,
    /// The UID that it was aimed at.
    pub uid: Option<Uid>,
    pub recalled: Arc<Notify>,
}

/// How a write ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Done,
    /// An update deleted the object, to create it again.
    Recreating,
    /// The object was not there any more.
    Absent,
    Failed,
    Unknown,
    Unsent,
}

impl Flights {
    pub fn get(&self, key: &ObjectKey) -> Option<&Flight> {
        self.flying.get(key)
    }

    pub fn len(&self) -> usize {
        self.flying.len()
    }

    /// How many there may be. A member that is far away needs more to be kept busy.
    pub fn limit(&self) -> usize {
        (self.quickest.unwrap_or_default().div_duration_f64(SPACING) as usize).clamp(FEWEST, MOST)
    }

    /// Those of the `chosen` sources that still wait for memory are not sent.
    pub fn recall(&self, chosen: impl Fn(&SourceKey) -> bool) {
        self.flying.values().filter(|flight| chosen(&flight.source)).for_each(|flight| flight.recalled.notify_one());
    }

    pub fn has_any_of(&self, source: &SourceKey) -> bool {
        self.flying.values().any(|flight| flight.source == *source)
    }

    /// Until when a copy of `source` may yet appear.
    pub fn late_create_until(&self, source: &SourceKey, now: Instant) -> Option<Instant> {
        self.late_creates.get(source).copied().filter(|until| now < *until)
    }

    pub fn awaits_late_create(&self, now: Instant) -> bool {
        self.late_creates.values().any(|until| now < *until)
    }

    pub(super) fn insert(&mut self, key: ObjectKey, flight: Flight) {
        self.flying.insert(key, flight);
    }

    /// Ends a flight, counts it, and logs it if it changed who has the object.
    pub(super) fn end(&mut self, cx: &Context, key: &ObjectKey, ending: Ending) -> Option<Flight> {
        let flight = self.flying.remove(key)?;
        if ending == Ending::Done {
            let took = cx.now - flight.sent;
            self.quickest = Some(self.quickest.map_or(took, |quickest| took.min(quickest.mul_f64(1.01))));
        }
        // Any other write names a resourceVersion, and fails once the object is gone.
        if ending == Ending::Unknown && flight.action == Action::Create {
            self.late_creates.retain(|_, until| cx.now < *until);
            self.late_creates.insert(flight.source.clone(), cx.now + LATE_CREATE);
        }
        flight.count(cx, ending);
        flight.log(cx, key, ending);
        Some(flight)
    }

    pub(super) fn keys(&self) -> Vec<ObjectKey> {
        self.flying.keys().cloned().collect()
    }
}

impl Flight {
    fn count(&self, cx: &Context, ending: Ending) {
        let operation = match self.action {
            Action::Inspect | Action::Verify { .. } => return,
            _ if ending == Ending::Recreating => "delete",
            Action::Create => "create",
            Action::Delete(_) | Action::Rerun => "delete",
            Action::Orphan(_) => "orphan",
            Action::Update { .. } | Action::HandOver(..) => "update",
        };
        let result = match ending {
            Ending::Done | Ending::Recreating | Ending::Absent => "done",
            Ending::Failed => "failed",
            Ending::Unknown => "unknown",
            Ending::Unsent => return,
        };
        cx.metrics.write(operation, result);
    }

    fn log(&self, cx: &Context, key: &ObjectKey, ending: Ending) {
        let (action, done, rule) = match &self.action {
            _ if matches!(ending, Ending::Failed | Ending::Absent | Ending::Unsent) => return,
            Action::Delete(permit) => ("delete", "deleted".into(), permit.rule()),
            Action::Rerun => ("recreate", "deleted, to be recreated".into(), "it is a hook that must run afresh"),
            Action::Orphan(permit) => ("orphan", "orphaned".into(), permit.rule()),
            Action::HandOver(heir, permit) => ("handover", format!("handed over to {heir}"), permit.rule()),
            Action::Update { adoption: Some(adoption), .. } => ("adopt", "adopted".into(), adoption.rule()),
            Action::Update { .. } if self.may_recreate && ending != Ending::Done => {
                ("recreate", "deleted, to be recreated".into(), RECREATE_RULE)
            }
            _ => return,
        };
        let (member, object, source) = (cx.member(), key.to_string(), &self.source);
        if ending == Ending::Unknown {
            tracing::info!(action, member, object, %source, rule, "no reply came; the object may have been {done}");
        } else {
            tracing::info!(action, member, object, %source, rule, "the object was {done}");
        }
    }
}
