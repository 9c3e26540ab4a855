//! Decides what a source wants of each member: to apply, to hold or to remove.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Life, Note, Now, Roster, Slot, Source, Spread,
    fleet::{self, Dependencies, Gate, Presence},
};
use crate::{
    api::{Reason, Settings, State},
    model::{Failure, GroupKind, SourceKey},
    protocol::Assignment,
    render::Revision,
};

/// What a decision may look at besides the source.
pub struct Context<'a> {
    pub now: Now,
    pub roster: &'a Roster,
    pub dependencies: &'a Dependencies,
    pub others: &'a dyn Others,
}

/// All sources, for decisions that span them.
pub trait Others {
    fn source(&self, key: &SourceKey) -> Option<&Source>;
    /// Whether the source's slots have caught up with its spec, its inputs and the roster.
    fn is_planned(&self, key: &SourceKey) -> bool;
    /// Whether a source of this kind that is not found is known not to exist.
    fn is_listed(&self, kind: &GroupKind) -> bool;
    /// Whether instances that have not been listed yet may depend on the source.
    fn may_have_unread_dependents(&self, key: &SourceKey) -> bool;
}

#[derive(Debug, Clone, PartialEq)]
pub enum Wish {
    /// Becomes a hold until the member is recorded on the source.
    Apply {
        share: Option<u32>,
    },
    /// Without a note, the member counts as one that has not answered yet.
    Hold(Option<Note>),
    Remove,
}

#[derive(Debug, Default)]
pub struct Decision {
    /// One for each of the source's slots, in their order.
    pub wishes: Vec<Wish>,
    /// A fault of the whole source that placement did not find.
    pub failure: Option<Failure>,
    /// `None` leaves it as it is.
    pub spread: Option<Spread>,
    /// Decide again at this time.
    pub wake: Option<Instant>,
    /// Decide again when a member goes down or comes back.
    pub reads_health: bool,
}

/// Call it after [`super::place`], and hand the result to [`super::commit`].
pub fn decide(source: &Source, context: &Context<'_>) -> Decision {
    let wishes = source.slots.iter().map(|slot| wish(source, slot, context)).collect();
    let mut decision = Decision { wishes, ..Decision::default() };
    let active = !source.is_deleting() && !source.is_suspended() && source.outlook.failure.is_none();
    if let Some((settings, revision)) = source.settings.as_deref().zip(source.revision()).filter(|_| active)
        && (spans_members(settings) || source.spread() != (None, &[][..]))
        && let Err(failure) = coordinate(source, settings, revision, context, &mut decision)
    {
        decision.wishes.fill(Wish::Hold(Some((&failure).into())));
        decision.failure = Some(failure);
    }
    decision
}

/// What the source wants of a member, before [`coordinate`] has its say.
fn wish(source: &Source, slot: &Slot, context: &Context<'_>) -> Wish {
    match &source.life {
        Life::Live => {}
        Life::Ending(failure) => {
            return Wish::Hold(failure.as_deref().map(|failure| Note { state: State::Removing, ..failure.into() }));
        }
        Life::Deleting => return removal(source, slot, context),
        Life::Uninstalling => return Wish::Remove,
    }
    if let Some(failure) = &source.outlook.failure {
        return Wish::Hold(Some((&**failure).into()));
    }
    if source.is_suspended() {
        return Wish::Hold(Some(Note::new(State::Suspended, Reason::Suspended, "the source is suspended")));
    }
    if source.revision().is_none() {
        return Wish::Hold(None);
    }
    if !slot.placed && may_be_renamed(source, slot) {
        let message =
            "it holds copies that were written under another name; if it was renamed, rename it in the placement too";
        return Wish::Hold(Some(Note::new(State::Waiting, Reason::UnknownCluster, message)));
    }
    if !slot.placed {
        return removal(source, slot, context);
    }
    match context.roster.members.get(&slot.member).and_then(|member| member.duplicate.as_ref()) {
        Some(failure) => Wish::Hold(Some(failure.into())),
        None => Wish::Apply { share: None },
    }
}

/// Whether the member may be one that the placement names as it used to be called.
fn may_be_renamed(source: &Source, slot: &Slot) -> bool {
    !slot.is_removing() && !source.record.members.contains(&slot.member) && source.outlook.names_unknown
}

fn removal(source: &Source, slot: &Slot, context: &Context<'_>) -> Wish {
    let under_way = slot.is_removing() && (slot.is_gone() || slot.standing().is_some());
    if under_way {
        return Wish::Remove;
    }
    match context.dependencies.removal(&source.key, &slot.member, context) {
        Gate::Wait(cause) => Wish::Hold(Some(Note::new(State::Removing, cause.reason, cause.message))),
        _ if context.others.may_have_unread_dependents(&source.key) => Wish::Hold(None),
        _ => Wish::Remove,
    }
}

fn spans_members(settings: &Settings) -> bool {
    settings.rollout.is_some() || settings.replicas.is_some() || !settings.depends_on.is_empty()
}

/// Lets `dependsOn`, `rollout` and `replicas` hold back, or give a share to, each wish to apply.
fn coordinate(
    source: &Source,
    settings: &Settings,
    revision: &Arc<Revision>,
    context: &Context<'_>,
    decision: &mut Decision,
) -> Result<(), Failure> {
    let applying = decision.wishes.iter_mut().zip(&source.slots).filter(|(wish, _)| matches!(wish, Wish::Apply { .. }));
    let (wishes, placed): (Vec<_>, Vec<_>) =
        applying.filter_map(|(wish, slot)| Some((wish, (slot, context.roster.members.get(&slot.member)?)))).unzip();
    let has_revision = |slot: &Slot| *slot.written == *revision.id();
    let names = placed.iter().map(|(slot, _)| (&*slot.member, has_revision(slot)));
    let gates = context.dependencies.gates(&source.key, names, context);
    let members = placed.iter().zip(gates).map(|((slot, enrolled), dependencies)| fleet::Member {
        cluster: &enrolled.cluster,
        suspended: enrolled.suspended,
        reach: enrolled.reach,
        standing: slot.standing().filter(|_| is_applying(slot, revision)),
        has_revision: has_revision(slot),
        dependencies,
    });
    let (rollout, split) = source.spread();
    let decided = fleet::decide(&fleet::Input {
        source: &source.key,
        settings,
        revision: revision.id(),
        total: revision.total_replicas()?,
        approval: source.approve.as_deref(),
        members: &members.collect::<Vec<_>>(),
        census: context.roster.members.values().map(|member| member.reach).collect(),
        rollout,
        split,
        now: context.now.wall,
    })?;

    for (index, (wish, gate)) in wishes.into_iter().zip(&decided.gates).enumerate() {
        *wish = match gate {
            Gate::Open => Wish::Apply { share: decided.share(index) },
            Gate::Unsure => Wish::Hold(None),
            Gate::Wait(cause) => {
                let state = if cause.reason == Reason::DependencyCycle { State::Failed } else { State::Waiting };
                Wish::Hold(Some(Note::new(state, cause.reason, &cause.message)))
            }
        };
    }
    let Now { instant, wall } = context.now;
    decision.wake =
        decided.wake.and_then(|wake| instant.checked_add(Duration::try_from(wake.duration_since(wall)).ok()?));
    decision.reads_health = settings.replicas.as_ref().is_some_and(|replicas| replicas.failover_after.is_some());
    decision.spread = Some(Spread { rollout: decided.rollout, split: decided.split });
    Ok(())
}

/// Until this decision is committed, a slot still holds the order, and the answer, for the last revision.
fn is_applying(slot: &Slot, current: &Arc<Revision>) -> bool {
    let intent = slot.order.as_ref().map(|order| &order.assignment);
    matches!(intent, Some(Assignment::Apply { revision, .. }) if Arc::ptr_eq(revision, current))
}

impl fleet::Sources for Context<'_> {
    fn exists(&self, key: &SourceKey) -> bool {
        self.others.source(key).is_some() || !self.others.is_listed(key.kind())
    }

    fn presence(&self, key: &SourceKey, member: &str) -> Presence {
        let Some(source) = self.others.source(key) else { return Presence::Unknown };
        if source.is_deleting() {
            return Presence::NotReady;
        }
        if !self.others.is_planned(key) {
            return Presence::Unknown;
        }
        let Some(slot) = source.slot(member).filter(|slot| slot.placed) else { return Presence::NotPlaced };
        match (&slot.note, slot.standing()) {
            (None, None) => Presence::Unknown,
            (None, Some(standing)) if standing.ready => Presence::Ready,
            _ => Presence::NotReady,
        }
    }

    fn occupies(&self, key: &SourceKey, member: &str) -> bool {
        self.others.source(key).is_some_and(|source| match source.slot(member) {
            Some(slot) => slot.may_hold && !slot.is_gone(),
            None => {
                let recorded = source.record.finalizer && source.record.members.iter().any(|name| **name == *member);
                recorded && !self.others.is_planned(key)
            }
        })
    }
}
