//! Plays the edits through in one member, until nothing more would happen there.
//!
//! The sources depend on each other: a deletion frees quota or an address, a handover gives a source
//! the object that it was refused, and either may end the hold of a prune.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::{
    change::{Action, Section},
    dry_run::{DryRun, MemberFacts},
    edits::{Edit, Edits},
    prediction::Prediction,
    quota::{self, Usage},
    removals::Effect,
    writes::Context,
};
use crate::{
    api::Reason,
    model::{Failure, GroupKind, ObjectKey, Scope, SourceKey},
    rules::{self, Awaited, Clearance, Heir, LiveCopy, Replacements, Unwanted},
    view::names::full_name,
};

const UNTRIED: &str = "it is refused until a copy that is in its way is deleted";
const APPLY_FIRST: &str =
    "apply this source first: until fedsync has seen it, the former owner's edit deletes the copy";

struct Run<'a> {
    member: &'a mut dyn DryRun,
    facts: &'a MemberFacts,
    /// Those that were on the host before come first, as they do in the daemon.
    sources: Vec<Prediction<'a>>,
    usage: Usage,
    /// The creations that wait for room in a quota on their number, in order: a source and its object.
    crowded: Vec<(usize, ObjectKey)>,
    /// The unasked deletions that were let through.
    counted: usize,
    secretive: BTreeSet<ObjectKey>,
}

pub fn predict(edits: &Edits, facts: &MemberFacts, member: &mut dyn DryRun) -> Vec<Section> {
    let name = &facts.cluster.name;
    let concerned = || edits.list.iter().filter(|edit| edit.concerns(name));
    let mut render =
        |edit| Some(Prediction::render(Context { edits, facts, edit, placed: Edit::placed(edit)? }, member));
    let waiting = edits.waiting.iter().filter(|other| other.is_unsynced_in(name));
    let mut sources: Vec<_> = waiting.filter_map(&mut render).collect();
    let edited = sources.len();
    sources.extend(concerned().filter_map(&mut render));

    let (usage, crowded, secretive) = Default::default();
    let mut run = Run { member, facts, sources, usage, crowded, counted: 0, secretive };
    (edited..run.sources.len()).for_each(|index| run.sources[index].examine(run.member));
    run.ignore_pending_prerequisites();
    (edited..run.sources.len()).for_each(|index| run.queue_creations(index));
    while run.remove_copies() {}

    let affected = run.sources.into_iter().filter(|source| source.is_affected);
    let broken = concerned().filter(|edit| edit.new.is_err()).map(|edit| Section::new(edit, facts));
    affected.map(|source| source.into_section(&run.secretive)).chain(broken).collect()
}

impl Run<'_> {
    /// A dry run creates no namespace and no CRD, so what needs one cannot be tried.
    fn ignore_pending_prerequisites(&mut self) {
        let mut coming = HashSet::new();
        for source in &self.sources {
            for (key, _) in source.writes.iter().filter(|(_, write)| write.refusal.is_none()) {
                if key.kind().is("", "Namespace") {
                    coming.insert(Scope::Namespace(key.name().into()));
                } else if let Some(body) = source.body(key).filter(|_| key.kind().is_crd()) {
                    let crd: Value = serde_json::from_slice(&body.json).unwrap_or_default();
                    let text = |pointer| crd.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
                    coming.insert(Scope::Kind(GroupKind::new(text("/spec/group"), text("/spec/names/kind"))));
                }
            }
            let writes = source.writes.iter().filter(|_| source.context.placed.draft.settings.create_namespace);
            let missing =
                writes.filter(|(_, it)| it.refusal.as_ref().is_some_and(|it| it.reason == Reason::NamespaceMissing));
            coming.extend(missing.map(|(key, _)| Scope::Namespace(key.namespace().into())));
        }
        for Prediction { context, writes, notes, .. } in &mut self.sources {
            for (key, write) in writes {
                let is_coming = |refusal: &mut Failure| match refusal.reason {
                    Reason::NamespaceMissing => coming.contains(&Scope::Namespace(key.namespace().into())),
                    Reason::KindNotServed => coming.contains(&Scope::Kind(key.kind().clone())),
                    _ => false,
                };
                if write.refusal.take_if(is_coming).is_some() {
                    let object = key.label_for(&context.edit.key);
                    notes.push(format!("{object} cannot be tried before its namespace or kind is created"));
                }
            }
        }
    }

    /// Refuses what another source has asked for first, and counts the rest against the quotas.
    fn queue_creations(&mut self, index: usize) {
        let (earlier, [source, ..]) = self.sources.split_at_mut(index) else { return };
        for key in source.bodies().iter().map(|body| body.key.clone()).collect::<Vec<_>>() {
            let Some(write) = source.writes.get_mut(&key) else { continue };
            let is_new = write.action == Action::Create && write.live.is_none();
            let rivals = earlier.iter().filter(|it| it.body(&key).is_some() && !it.context.placed.draft.suspended);
            let rivals = rivals.map(|rival| (&rival.context.edit.key, rival.context.adopts()));
            let takes_it = is_new || write.action == Action::Adopt;
            if let Some((_, refusal)) = rules::earlier_claim(rivals, write.live.as_ref()).filter(|_| takes_it) {
                (write.action, write.refusal) = (Action::Create, Some(refusal));
            } else if is_new
                && write.refusal.as_ref().is_none_or(|it| quota::is_by_number(it, &self.member.limits(&key)))
            {
                self.crowded.push((index, key));
            }
        }
        self.admit_creations();
    }

    fn admit_creations(&mut self) {
        self.crowded.retain(|(index, key)| {
            let Some(write) = self.sources[*index].writes.get_mut(key) else { return false };
            let refusal = self.usage.take(&self.member.limits(key)).err();
            // The member's own words are the better ones.
            write.refusal = refusal.map(|counted| write.refusal.take().unwrap_or(counted));
            write.refusal.is_some()
        });
    }

    /// Judges every copy that is still there. Returns whether that changed anything for the others.
    fn remove_copies(&mut self) -> bool {
        let (mut progressed, mut uncounted, mut held) = (false, Vec::new(), 0);
        for index in 0..self.sources.len() {
            let replacements = self.sources[index].replacements(
                |key| self.sources.iter().any(|other| other.lets_go_of(key)),
                |key| self.heirs(index, key).next().is_some(),
            );
            for position in 0..self.sources[index].unwanted.len() {
                match self.remove_copy(index, position, &replacements) {
                    Effect::None => {}
                    Effect::NeedsCounting => uncounted.push((index, position)),
                    Effect::HeldByMember => held += 1,
                    Effect::Deleted => {
                        self.make_room(index, position);
                        progressed = true;
                    }
                    Effect::Orphaned => self.leave_ownerless(index, position),
                    Effect::HandedOver(heir) => {
                        self.hand_over(index, position, &heir, replacements == Replacements::Arrived);
                        progressed = true;
                    }
                }
            }
        }
        if progressed || uncounted.is_empty() {
            return progressed;
        }
        let total = self.held_for_others() + held + self.counted + uncounted.len();
        let fits = self.facts.max_deletes.is_none_or(|limit| rules::fits_max_deletes(total, limit));
        self.counted += if fits { uncounted.len() } else { 0 };
        for (index, position) in uncounted {
            self.sources[index].unwanted[position].clearance =
                if fits { Clearance::WithinLimit } else { Clearance::Held };
        }
        true
    }

    fn remove_copy(&mut self, index: usize, position: usize, replacements: &Replacements) -> Effect {
        let copy = &self.sources[index].unwanted[position];
        if copy.is_decided {
            return Effect::None;
        }
        let contexts: Vec<Context> = self.heirs(index, &copy.key).map(|heir| self.sources[heir].context).collect();
        let heirs: Vec<Heir> = contexts
            .iter()
            .map(|it| Heir { source: &it.edit.key, recorded: true, may_adopt: it.may_adopt() })
            .collect();
        let Prediction { context, prune, unwanted, .. } = &mut self.sources[index];
        unwanted[position].predict(self.member, context, prune, replacements, &heirs)
    }

    /// The other sources that want an object, first come first.
    fn heirs(&self, owner: usize, key: &ObjectKey) -> impl Iterator<Item = usize> {
        (0..self.sources.len()).filter(move |index| *index != owner && self.sources[*index].body(key).is_some())
    }

    /// The member's held deletions that are not judged afresh here.
    fn held_for_others(&self) -> usize {
        let Some(held) = &self.facts.status.held_deletes else { return 0 };
        let judged = self.sources.iter().filter(|source| source.is_affected).map(|source| {
            let (edit, owner) = (source.context.edit, source.context.edit.key.to_string());
            let listed = held.objects.iter().filter(|copy| copy.owner == owner).count();
            listed.max(edit.entry(&self.facts.cluster.name).map_or(0, |entry| entry.held_deletes as usize))
        });
        (held.count as usize).saturating_sub(judged.sum())
    }

    /// Lets through the creations that a deleted copy was in the way of.
    fn make_room(&mut self, index: usize, position: usize) {
        let copy = &self.sources[index].unwanted[position];
        let (key, live) = (copy.key.clone(), LiveCopy::new(&self.facts.federation, &copy.key, &copy.stored));
        let deleted = Unwanted { key: &key, live: &live, deletes: true, has_heir: false };
        self.usage.free(&self.member.limits(&key));
        for (index, source) in self.sources.iter_mut().enumerate() {
            for (wanted, write) in source.writes.iter_mut().filter(|(_, write)| write.refusal.is_some()) {
                let awaited = Awaited { key: wanted, refusal: write.refusal.as_ref(), let_go: false };
                let is_cured = rules::is_in_the_way(&deleted, &awaited);
                let ticket = (index, wanted.clone());
                if is_cured && !self.crowded.contains(&ticket) {
                    (write.refusal, write.warning) = (None, Some(UNTRIED));
                    self.crowded.extend(write.live.is_none().then_some(ticket));
                }
            }
        }
        self.admit_creations();
    }

    /// Those that want an orphaned object, and were not allowed to inherit it, are now refused for another reason.
    fn leave_ownerless(&mut self, index: usize, position: usize) {
        let key = self.sources[index].unwanted[position].key.clone();
        let former = full_name(&self.sources[index].context.edit.key);
        let message = format!("{former} orphans it, and no tenancy rule lets this namespace adopt it");
        for heir in self.heirs(index, &key).collect::<Vec<_>>() {
            let refusal = self.sources[heir].writes.get_mut(&key).and_then(|write| write.refusal.as_mut());
            if let Some(refusal) = refusal.filter(|refusal| refusal.reason == Reason::NotOwned) {
                *refusal = Failure::new(Reason::NotOwned, &message);
            }
        }
    }

    /// `is_free` says that nothing would keep the giver from deleting the copy, were there no heir.
    fn hand_over(&mut self, index: usize, position: usize, heir: &SourceKey, is_free: bool) {
        let (giver, copy) = (self.sources[index].context, &self.sources[index].unwanted[position]);
        let (key, stored) = (copy.key.clone(), copy.stored.clone());
        let Some(taker) = self.sources.iter().position(|source| source.context.edit.key == *heir) else { return };
        if giver.edit.old.as_ref().is_none_or(|old| old.draft.handles_secrets) {
            self.secretive.insert(key.clone());
        }
        let source = &mut self.sources[taker];
        source.examine(self.member);
        let Some(body) = source.body(&key) else { return };
        let mut write = source.context.predict_handover(self.member, body, &stored, &giver.edit.key);
        let is_waiting = source.context.edit.is_unsynced_in(&self.facts.cluster.name);
        // Where neither source is edited, there is no order to apply them in.
        let is_edited = source.context.edit.generation != source.context.edit.stored_generation;
        let follows_content = !is_edited && giver.edit.generation == giver.edit.stored_generation;
        write.warning = (is_free && taker > index && !is_waiting && !follows_content).then_some(APPLY_FIRST);
        source.writes.insert(key, write);
    }
}
