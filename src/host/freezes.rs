//! Knows which freeze each member is in, and has the members looked at again when one begins or ends.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::Value;

use super::agenda::{Agenda, Timer};
use crate::{
    api::{FreezeStatus, marks},
    config::Freeze,
    model::{Cluster, Meta, printable},
    plan::Now,
};

/// The wall clock may be set while a timer runs.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Freezes {
    /// Each with the window that is in effect.
    schedules: Vec<(Freeze, Option<Arc<FreezeStatus>>)>,
    /// The earliest end of a freeze by hand.
    next_thaw: Option<Timestamp>,
    is_due: bool,
    timer: Option<Instant>,
}

impl Freezes {
    pub fn configure(&mut self, freezes: &[Freeze]) {
        (self.schedules, self.is_due) = (freezes.iter().map(|freeze| (freeze.clone(), None)).collect(), true);
    }

    pub fn handle_timer(&mut self) {
        (self.timer, self.is_due) = (None, true);
    }

    /// Returns whether some freeze has begun or ended.
    pub fn advance(&mut self, agenda: &mut Agenda, now: Now) -> bool {
        if !std::mem::take(&mut self.is_due) {
            return false;
        }
        let mut has_changed = self.next_thaw.take_if(|end| *end <= now.wall).is_some();
        for (freeze, window) in &mut self.schedules {
            let current = freeze.window(now.wall).map(Arc::new);
            has_changed |= std::mem::replace(window, current) != *window;
        }
        let changes = self.schedules.iter().filter_map(|(freeze, _)| freeze.next_change(now.wall));
        changes.chain(self.next_thaw).min().inspect(|next| self.wake_by(*next, agenda, now));
        has_changed
    }

    /// Of the freezes that the member is in, the one that ends last.
    pub fn of(
        &mut self,
        cluster: &Cluster,
        by_hand: Option<&Arc<FreezeStatus>>,
        agenda: &mut Agenda,
        now: Now,
    ) -> Option<Arc<FreezeStatus>> {
        let by_hand = by_hand.filter(|freeze| freeze.until.is_none_or(|end| now.wall < end));
        if let Some(end) =
            by_hand.and_then(|freeze| freeze.until).filter(|end| self.next_thaw.is_none_or(|next| *end < next))
        {
            self.next_thaw = Some(end);
            self.wake_by(end, agenda, now);
        }
        let scheduled =
            self.schedules.iter().filter(|(freeze, _)| freeze.choice.matches(&cluster.name, &cluster.labels));
        let all = scheduled.filter_map(|(_, window)| window.as_ref()).chain(by_hand);
        all.max_by_key(|freeze| freeze.until.unwrap_or(Timestamp::MAX)).cloned()
    }

    fn wake_by(&mut self, time: Timestamp, agenda: &mut Agenda, now: Now) {
        let at = now.instant + Duration::try_from(time.duration_since(now.wall)).unwrap_or_default().min(LONGEST_SLEEP);
        if self.timer.is_none_or(|set| at < set) {
            self.timer.replace(at).inspect(|earlier| agenda.cancel(*earlier, Timer::Freezes));
            agenda.set(at, Timer::Freezes);
        }
    }
}

/// The freeze that a `MemberCluster`'s annotations ask for. One whose end cannot be read has none.
pub fn by_hand(member: &Value) -> Option<FreezeStatus> {
    let text = member.annotation(marks::FREEZE_UNTIL)?;
    let (until, note) = match text.trim().parse() {
        Ok(until) => (Some(until), printable(member.annotation(marks::FREEZE_NOTE).unwrap_or_default())),
        Err(_) => {
            let cure = "write one such as 2027-01-04T08:00:00Z, or run `fedsync thaw`";
            (None, printable(&format!("{} is {text:?}, which is no time; {cure}", marks::FREEZE_UNTIL)))
        }
    };
    Some(FreezeStatus { name: String::new(), until, note })
}
