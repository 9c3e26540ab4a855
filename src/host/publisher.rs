//! Decides when a source's record and status are written.
//!
//! A new source costs two writes: the record, and one status once all members have answered.
//! The status is written sooner only after a grace, which is short if there is a failure to show.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    agenda::{Agenda, Timer},
    events,
    plan_queue::Priority,
    refusals::host_failure,
    sources::SourceStore,
    write::{Write, WriteBody, WriteTarget},
    writer::{Lane, Writer},
};
use crate::{
    model::{Failure, Refusal, SourceKey},
    plan::{self, Now, Progress, Roster, Source},
};

const FAILURE_GRACE: Duration = Duration::from_millis(300);
const GRACE: Duration = Duration::from_secs(2);
const BULK_GRACE: Duration = Duration::from_secs(30);
/// With more sources than this waiting for answers, the workers are busy and not stuck.
const BULK_LOAD: usize = 20;

#[derive(Default)]
pub struct Publisher {
    /// The sources whose status waits for members' answers.
    waiting: HashMap<SourceKey, Grace>,
    /// Those whose status is compared with the stored one when their turn comes.
    due: HashSet<SourceKey>,
}

struct Grace {
    since: Instant,
    /// When its timer is set for.
    check: Instant,
}

impl Publisher {
    /// Follows each plan. True if the record needs no write after all, so that the host's last refusal of it is moot.
    pub fn consider_record(
        &self,
        source: &mut Source,
        roster: &Roster,
        priority: Priority,
        writer: &mut Writer,
    ) -> bool {
        if plan::record_change(source, roster).is_none() {
            return source.record.set_refusal(None).is_some();
        }
        let lane = if priority == Priority::Urgent { Lane::Record } else { Lane::Bulk };
        writer.request(WriteTarget::Source(source.key.clone()), lane);
        false
    }

    /// Follows each plan. `renewed` says that members have something new to answer.
    pub fn consider_status(
        &mut self,
        source: &Source,
        renewed: bool,
        priority: Priority,
        writer: &mut Writer,
        agenda: &mut Agenda,
        now: Instant,
    ) {
        let key = &source.key;
        let grace = match plan::progress(source) {
            _ if self.due.contains(key) && !renewed => Duration::ZERO,
            Progress::Settled => Duration::ZERO,
            Progress::Failing => FAILURE_GRACE,
            Progress::Awaited if self.waiting.len() > BULK_LOAD => BULK_GRACE,
            Progress::Awaited => GRACE,
        };
        let since = self.waiting.get(key).map_or(now, |grace| grace.since);
        self.forget(key, agenda);
        if since + grace <= now {
            self.due.insert(key.clone());
            writer.request(
                WriteTarget::Source(key.clone()),
                if priority == Priority::Urgent { Lane::Status } else { Lane::Bulk },
            );
        } else {
            // The load may pass before the long grace does.
            let check = (since + grace).min(now + GRACE);
            agenda.set(check, Timer::Status(key.clone()));
            self.waiting.insert(key.clone(), Grace { since, check });
        }
    }

    /// Whether the source's status is considered again by itself.
    pub fn is_waiting(&self, key: &SourceKey) -> bool {
        self.waiting.contains_key(key)
    }

    pub fn forget(&mut self, key: &SourceKey, agenda: &mut Agenda) {
        self.due.remove(key);
        if let Some(Grace { check, .. }) = self.waiting.remove(key) {
            agenda.cancel(check, Timer::Status(key.clone()));
        }
    }

    /// What the source needs written, now that its turn has come.
    pub fn next_write(
        &mut self,
        key: &SourceKey,
        sources: &mut SourceStore,
        roster: &Roster,
        blind: Option<&Failure>,
        writer: &Writer,
        now: Now,
    ) -> Option<Write> {
        let (entry, resource) = sources.entry_mut(key).filter(|(entry, _)| !entry.source.is_released())?;
        let (target, source) = (WriteTarget::Source(key.clone()), &mut entry.source);
        if writer.may_write(&target, false, now.instant)
            && let Some(record) = plan::record_change(source, roster)
        {
            source.record.write_started(record.clone());
            return Some(Write::new(target, resource.clone(), &entry.metadata, WriteBody::Record(record)));
        }
        if !writer.may_write(&target, true, now.instant) || !self.due.remove(key) {
            return None;
        }
        if self.due.is_empty() && self.waiting.is_empty() {
            // A start or a bulk change leaves both tables large.
            self.due.shrink_to(BULK_LOAD);
            self.waiting.shrink_to(BULK_LOAD);
        }
        let status = Some(plan::status(source, roster, blind, now)).filter(|status| *status != source.status)?;
        let notices = events::of_source(&source.status, &status);
        let write = Write::new(target, resource.clone(), &entry.metadata, WriteBody::SourceStatus(status));
        Some(write.with_events(notices, now))
    }

    /// Takes the reply to a write. True if it has changed the source's record.
    pub fn handle_written(
        &mut self,
        key: &SourceKey,
        write: Write,
        reply: &Result<Value, Refusal>,
        sources: &mut SourceStore,
        writer: &mut Writer,
    ) -> bool {
        let Some((entry, _)) = sources.entry_mut(key) else { return false };
        let stale = reply.as_ref().is_err_and(|refusal| write.is_stale(refusal));
        // The watch has brought the newer version already, so no event will come to end the backoff.
        if stale && entry.metadata.version != write.guard {
            writer.reset(&write.target);
        }
        let record = &mut entry.source.record;
        match (write.change, reply) {
            _ if entry.metadata.uid != write.uid => {}
            (WriteBody::Record(written), Ok(reply)) => {
                record.set_refusal(None);
                if entry.metadata.advance(&write.guard, reply) {
                    entry.metadata.finalizer = !written.members.is_empty();
                    record.set(written, entry.metadata.finalizer);
                    return true;
                }
            }
            (WriteBody::Record(_), Err(_)) if stale => record.version_changed(),
            (WriteBody::Record(_), Err(refusal)) => {
                if refusal.code().is_some_and(|code| code < 500) {
                    record.write_refused();
                }
                record.set_refusal(Some(host_failure("set the source's finalizer and record", refusal)));
            }
            (WriteBody::SourceStatus(status), Ok(reply)) if entry.metadata.advance(&write.guard, reply) => {
                // A write that changes nothing, as of fields that the CRD drops, leaves the version as it is.
                if entry.metadata.version != write.guard {
                    record.version_changed();
                }
                sources.set_status(key, status);
            }
            (_, Err(_)) if !self.waiting.contains_key(key) => drop(self.due.insert(key.clone())),
            _ => {}
        }
        false
    }
}
