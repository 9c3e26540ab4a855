//! Predicts what becomes of the copies that a source no longer wants.

use serde_json::Value;

use super::{
    change::Action,
    dry_run::DryRun,
    prune::Prune,
    writes::{Context, suspended},
};
use crate::{
    api::Reason,
    model::{Failure, ObjectKey, SourceKey},
    rules::{self, Asked, Clearance, Heir, Hold, LiveCopy, Owner, Permit, Removal, RemovalFacts, Replacements},
    view::names::arguments,
};

const COUNTED: &str = "no edit of the source asks for this, so it is held if the member's unasked deletions of ten \
    minutes come to more than safety.maxDeletes";

/// A copy that its source no longer wants.
pub struct RemovalPrediction {
    pub key: ObjectKey,
    pub stored: Value,
    pub live: LiveCopy,
    pub clearance: Clearance,
    /// It was carried out or refused by the member, and is not judged again.
    pub is_decided: bool,
    /// `None` if it is on its way out already.
    pub action: Option<Action>,
    pub refusal: Option<Failure>,
    pub warning: Option<&'static str>,
}

/// What a removal means for the other objects in the member.
pub enum Effect {
    None,
    Deleted,
    Orphaned,
    HandedOver(SourceKey),
    /// It goes only if the member's unasked deletions fit within the limit.
    NeedsCounting,
    /// It waits for an approval on the `MemberCluster`, and so counts against the limit.
    HeldByMember,
}

impl RemovalPrediction {
    /// `None` if the object is not the source's copy.
    pub fn new(context: &Context<'_>, key: ObjectKey, stored: Value) -> Option<Self> {
        let live = LiveCopy::new(&context.facts.federation, &key, &stored);
        live.stamp_of(&context.edit.key)?;
        let is_held = context.edit.entry(&context.facts.cluster.name).is_some_and(|entry| entry.held_deletes > 0);
        let clearance = if is_held { Clearance::Held } else { Clearance::Unexamined };
        Some(Self { key, stored, live, clearance, is_decided: false, action: None, refusal: None, warning: None })
    }

    pub fn is_gone(&self) -> bool {
        self.is_decided && self.refusal.is_none()
    }

    /// Judges it by how things stand, and tries the request if the rules allow one.
    pub fn predict(
        &mut self,
        member: &mut dyn DryRun,
        context: &Context<'_>,
        prune: &Prune,
        replacements: &Replacements,
        heirs: &[Heir<'_>],
    ) -> Effect {
        let edit = context.edit;
        let Some(stamp) = self.live.stamp_of(&edit.key).cloned() else { return Effect::None };
        let is_asked = rules::edit_explains(Some(&prune.last), edit.generation, &prune.inputs, &stamp);
        let facts = RemovalFacts {
            owner: Some(Owner {
                uid: &edit.uid,
                generation: edit.generation,
                is_v2: context.placed.draft.cleanup.is_v2,
            }),
            policy: context.policy(&self.key),
            orphan_all: false,
            asked: if is_asked { Asked::ByAnEdit } else { Asked::No },
            clearance: self.clearance,
            slip: prune.slip,
            replacements,
            released: false,
            heirs: Some(heirs),
            unread_sibling: None,
        };
        let removal = rules::judge_removal(&self.key, &self.live, &stamp, &facts);
        // What is held is shown as what would be done to it once it is let go.
        let was_suspended = std::mem::take(&mut self.live.suspended);
        let freed = RemovalFacts { clearance: Clearance::Approved, released: true, ..facts };
        self.action = match rules::judge_removal(&self.key, &self.live, &stamp, &freed) {
            Removal::Delete(_) => Some(Action::Delete),
            Removal::Orphan(_) => Some(Action::Orphan),
            Removal::HandOver(..) => Some(Action::Handover),
            _ => None,
        };
        self.live.suspended = was_suspended;

        let (effect, permit) = match removal {
            Removal::Delete(permit) => (Effect::Deleted, permit),
            Removal::Orphan(permit) => (Effect::Orphaned, permit),
            Removal::HandOver(heir, permit) => (Effect::HandedOver(heir), permit),
            Removal::NeedsCounting => return Effect::NeedsCounting,
            Removal::Held(hold) => {
                self.refusal = Some(held(context, hold, replacements));
                return if hold == Hold::Approval { Effect::HeldByMember } else { Effect::None };
            }
            Removal::Suspended => {
                self.refusal = Some(suspended());
                return Effect::None;
            }
            // Every heir and every replacement has been tried by now, so only the first of these can be.
            Removal::Terminating
            | Removal::AwaitsHeirs
            | Removal::AwaitsSibling(_)
            | Removal::AwaitsHeirsRecord
            | Removal::AwaitsReplacements => {
                self.action = None;
                return Effect::None;
            }
        };
        self.is_decided = true;
        self.warning = (permit == Permit::WithinLimit).then_some(COUNTED);
        self.refusal = member.remove(&self.key, matches!(effect, Effect::Deleted), context.identity()).err();
        if self.refusal.is_some() { Effect::None } else { effect }
    }
}

fn held(context: &Context<'_>, hold: Hold, replacements: &Replacements) -> Failure {
    let (source, member) = (&context.edit.key, &context.facts.cluster.name);
    let (why, holder) = match (hold, replacements) {
        (Hold::Replacement, Replacements::Refused { key, reason, .. }) => {
            (format!("{}, which may replace it, is refused ({reason})", key.label_for(source)), arguments(source))
        }
        (Hold::Approval, _) => (
            "no edit of the source alone asks for this, or the copy is newer than the source".into(),
            format!("mc/{member}"),
        ),
        _ => ("the placement names an unknown cluster, or chooses none".into(), arguments(source)),
    };
    let cure = match hold == Hold::Approval && context.edits.members_are_hidden {
        true => "an administrator of the fleet approves".into(),
        false => format!("`fedsync approve-deletes {holder}`"),
    };
    Failure::new(Reason::DeletesHeld, format!("{why}; it stays until that changes, or {cure}"))
}
