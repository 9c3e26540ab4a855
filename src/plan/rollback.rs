//! Starts and ends a rollback: the one that `fedsync.io/rollback` asks for, or the one that follows a failed stage.

use std::{fmt, str::FromStr};

use compact_str::CompactString;

use super::{
    ledger::Ledger,
    source::{RolloutAndSplit, Source},
    spec::Content,
};
use crate::{
    api::{HistoryEntry, OnFailure, Outcome, Reason, RollbackStatus, StageFailure, marks},
    config::{Tenancy, allowed_charts},
    model::Failure,
};

/// The value of `fedsync.io/rollback`.
#[derive(Debug, PartialEq)]
pub struct RollbackRequest {
    pub to: CompactString,
    pub from: CompactString,
}

impl FromStr for RollbackRequest {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let is_id = |id: &str| id.len() == 8 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let (to, from) = text.split_once('@').filter(|(to, from)| is_id(to) && is_id(from)).ok_or(())?;
        Ok(Self { to: to.into(), from: from.into() })
    }
}

impl fmt::Display for RollbackRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.to, self.from)
    }
}

/// The last revision before `from` that was stable, and has not been rolled back itself.
pub fn default_target<'a>(history: &'a [HistoryEntry], from: &str) -> Option<&'a HistoryEntry> {
    let mut earlier = history.iter().skip_while(|entry| entry.revision != from).skip(1);
    earlier.find(|entry| entry.has_been_stable() && entry.outcome != Outcome::RolledBack)
}

/// Says why the history rules the request out.
pub fn check_target(
    history: &[HistoryEntry],
    RollbackRequest { to, from }: &RollbackRequest,
) -> Result<(), &'static str> {
    match history.iter().find(|entry| entry.revision == *to) {
        _ if to == from => Err("it is the source's own revision"),
        None if history.is_empty() => Err("the source keeps no history; set historyLimit"),
        None => Err("it is not in the source's history: it is unknown, or historyLimit has pruned it"),
        Some(entry) if !entry.has_been_stable() => Err("it has never been stable"),
        Some(_) => Ok(()),
    }
}

/// Gives the source its target. If a rollback has just started, returns its trigger.
pub(super) fn follow(ledger: &mut Ledger, source: &mut Source, tenancy: Option<&Tenancy>) -> Option<&'static str> {
    (ledger.refusal, ledger.warning) = (None, None);
    let (mut target, mut started) = (None, None);
    if !source.is_deleting() {
        end_if_over(ledger, source);
        let next = requested(ledger, source);
        target = next.as_ref().or(ledger.rollback.as_ref()).map(|rollback| rollback.to.clone());
        ledger.refusal = ledger.refusal.take().or_else(|| refusal(source, target.as_ref()?, next.is_some(), tenancy));
        let is_loaded =
            |it: &RollbackStatus| source.spec.stored(&it.to).is_some_and(|it| it.built.revision().is_some());
        let next = next.or_else(|| fallback(ledger, source)).filter(|next| is_loaded(next) && ledger.refusal.is_none());
        if let Some(next) = next {
            (target, started) = (Some(next.to.clone()), Some(next.trigger()));
            start(ledger, source, next);
        }
    }
    if target.is_some() || source.spec.past.is_some() {
        source.spec.past.get_or_insert_default().target = target;
    }
    started
}

/// The rollback that `onFailure` calls for, and that has not started.
pub(super) fn fallback(ledger: &Ledger, source: &Source) -> Option<RollbackStatus> {
    let (own, failure) = (source.spec.own.revision()?.id(), source.failed_stage()?);
    let rollout = source.spec.settings.as_ref()?.rollout.as_ref()?;
    let is_due = rollout.on_failure == OnFailure::Rollback && !source.spec.is_suspended() && ledger.rollback.is_none();
    (is_due && !ledger.stable.is_empty() && ledger.stable != own).then(|| RollbackStatus {
        from: own.into(),
        to: ledger.stable.clone(),
        failure: Some(StageFailure::clone(failure)),
        annotation: source.spec.retry.as_deref().unwrap_or_default().into(),
    })
}

fn start(ledger: &mut Ledger, source: &mut Source, rollback: RollbackStatus) {
    ledger.set_outcome(&rollback.from, Outcome::RolledBack);
    ledger.set_outcome(&rollback.to, Outcome::Stable);
    ledger.left_essence = source.spec.own.revision().map(|own| own.essence());
    if source.spec.revision_marks.as_ref().and_then(|it| it.ignore_freeze.as_deref()) == Some(&rollback.from) {
        ledger.spend(marks::IGNORE_FREEZE, &rollback.from);
    }
    ledger.rollback = Some(rollback);
    // If the revision is tried again, it starts from the first stage.
    let split = source.rollout_and_split().1.to_vec();
    source.rollout_and_split = Some(RolloutAndSplit { rollout: None, split }.into());
}

fn end_if_over(ledger: &mut Ledger, source: &Source) -> Option<()> {
    let RollbackStatus { from, to, failure, annotation } = ledger.rollback.clone()?;
    let is_called_off = match failure {
        Some(_) => source.spec.retry.as_deref().is_some_and(|retry| retry != annotation),
        None => annotation_of(source) != Some(&annotation),
    };
    if is_called_off {
        ledger.rollback = None;
        let top = ledger.entries.first_mut().filter(|top| top.revision == from)?;
        top.set_outcome(Outcome::Progressing);
        return Some(());
    }
    let own = source.spec.own.revision()?;
    if own.id() != from {
        let left = ledger.left_essence.map(Some).or(source.spec.past.as_ref()?.left_essence)?;
        if left != Some(own.essence()) || own.id() == to {
            failure.is_none().then(|| ledger.spend(marks::ROLLBACK, &annotation));
            ledger.rollback = None;
            return Some(());
        }
        ledger.set_outcome(own.id(), Outcome::RolledBack);
        ledger.rollback.as_mut()?.from = own.id().into();
    }
    ledger.left_essence = Some(own.essence());
    Some(())
}

/// The rollback that the annotation calls for, and that has not started.
fn requested(ledger: &mut Ledger, source: &Source) -> Option<RollbackStatus> {
    let has_started = |value: &&String| ledger.rollback.as_ref().is_some_and(|it| it.annotation == **value);
    let value = annotation_of(source).filter(|value| !ledger.is_spent(marks::ROLLBACK) && !has_started(value))?;
    let Ok(request) = value.parse::<RollbackRequest>() else {
        let form = "write <to>@<from> with two revisions, as `fedsync rollback` does, or remove it";
        ledger.refusal =
            Some(Failure::new(Reason::Invalid, format!("{}: {value:?} is no request; {form}", marks::ROLLBACK)));
        return None;
    };
    let latest = source.spec.own.revision().map(|own| own.id()).or(ledger.entries.first().map(|top| &*top.revision))?;
    if request.from != latest {
        if ledger.entry(&request.from).is_some() {
            ledger.spend(marks::ROLLBACK, value);
        } else {
            let from = request.from;
            ledger.warning = Some(format!("{} is ignored: it leaves revision {from}, not {latest}", marks::ROLLBACK));
        }
        return None;
    }
    if let Err(why) = check_target(&ledger.entries, &request) {
        ledger.refusal = Some(refused(&request.to, Reason::Invalid, why));
        return None;
    }
    Some(RollbackStatus { from: request.from, to: request.to, failure: None, annotation: value.clone() })
}

/// Why the stored revision cannot serve.
fn refusal(source: &Source, id: &str, is_requested: bool, tenancy: Option<&Tenancy>) -> Option<Failure> {
    let past = source.spec.stored(id)?;
    match &past.built.content {
        Content::Failed(failure) => Some(refused(id, failure.reason, &failure.message)),
        _ if is_requested && past.has_older_definition => {
            Some(refused(id, Reason::NotAllowed, "it was made by an earlier definition; revert the definition instead"))
        }
        Content::Ready(revision) => {
            let allowed = allowed_charts(tenancy, &source.key, None);
            let denial = revision.charts().iter().find_map(|chart| chart.check_origin(&allowed).err())?;
            Some(refused(id, denial.reason, &denial.message))
        }
        Content::Unknown => None,
    }
}

fn refused(id: &str, reason: Reason, why: &str) -> Failure {
    Failure::new(reason, format!("{CANNOT_ROLL_BACK} to revision {id}: {why}"))
}

/// How the message about a refused rollback starts.
pub const CANNOT_ROLL_BACK: &str = "cannot roll back";

fn annotation_of(source: &Source) -> Option<&String> {
    source.spec.revision_marks.as_ref()?.rollback.as_ref()
}
