//! Judges each write of fedsync's at the moment that it lands.

use super::{
    facts::Facts,
    ledger::stamp_of,
    removals::{How, Removal},
    violation::{Broken, Check},
    wishes::{View, Window, Wish, views},
};
use crate::sim::{
    server::{Key, Object, Write},
    specs::{Flag, Id, MEMBER_NAMES, MEMBERS, value_text},
};

pub struct MemberWrite<'a> {
    /// The ledger has not taken the write in yet.
    pub facts: Facts<'a>,
    pub member: usize,
    pub window: Window,
    pub write: &'a Write,
    /// It was a server-side apply.
    pub applied: bool,
}

impl MemberWrite<'_> {
    /// Whether it counts towards `maxDeletes`.
    pub fn judge(&self) -> Check<bool> {
        let Write { key, before, after } = self.write;
        let ledger = &self.facts.ledger.members[self.member];
        let mut configs = self.facts.timeline.config.during(self.window.host, self.window.until).iter();
        if configs.all(|(_, config)| config.members[self.member].suspend) {
            return Broken::UnwantedWrite.because("the member is suspended");
        }
        if before.as_ref().is_some_and(|before| before.annotation("fedsync.io/suspend").is_some()) {
            return Broken::UnwantedWrite.because("the copy is suspended");
        }
        let copy = ledger.copies.get(key);
        let removal = |how| {
            let (Some(object), Some(copy)) = (before.as_deref(), copy) else {
                return Broken::Ownership.because("it is no copy");
            };
            Removal { facts: self.facts, member: self.member, window: self.window, key, object, copy, how }.judge()
        };
        let Some(after) = after.as_deref().filter(|after| !after.is_deleting()) else { return removal(How::Delete) };
        let writer = after.annotation("fedsync.io/owner").and_then(Id::of_owner);
        match (copy.map(|copy| copy.owner), writer) {
            (Some(_), None) => removal(How::Orphan),
            (Some(owner), Some(heir)) if owner != heir && !self.applied => {
                self.check_record(heir)?;
                if !self.may_inherit(heir) {
                    return Broken::Ownership.because(format!("{heir:?} does not want it"));
                }
                removal(How::HandOver { heir_may_adopt: self.views(heir).any(|view| view.may_adopt()) })
            }
            (owner, Some(writer)) if self.applied => self.check_apply(owner, writer, after).map(|()| false),
            // A patch of the marks or of `managedFields`, before or after an adoption.
            (Some(owner), _) if self.claims(owner).next().is_some() => Ok(false),
            (owner, _) => {
                let adopts = |id| self.may_take(id, owner);
                if Id::SOURCES.into_iter().any(adopts) {
                    Ok(false)
                } else {
                    Broken::Ownership.because("none may adopt")
                }
            }
        }
    }

    fn check_apply(&self, owner: Option<Id>, writer: Id, after: &Object) -> Check {
        if self.write.before.is_some() && owner != Some(writer) && !self.may_take(writer, owner) {
            return Broken::Ownership.because(format!("{writer:?} may not adopt it"));
        }
        let says_so = |view: View<'_>| {
            let wanted = |(key, value): &(Key, _)| *key == self.write.key && value_text(*value) == after.value();
            !view.is_suspended() && view.wish().objects().iter().any(wanted)
        };
        if !self.views(writer).any(says_so) {
            return Broken::UnwantedWrite.because(format!("{writer:?} does not want the value {}", after.value()));
        }
        if owner == Some(writer) { Ok(()) } else { self.check_record(writer) }
    }

    /// Whether `id` may take over the object, which is `owner`'s or nobody's.
    fn may_take(&self, id: Id, owner: Option<Id>) -> bool {
        let Some(before) = &self.write.before else { return false };
        // A namesake of a kind that no definition serves is no source, and takes nothing over.
        let is_left = |view: View<'_>| {
            view.source.is_none_or(|it| it.deleting || (view.settings().is_none() && it.uid != stamp_of(before).0))
        };
        let is_free = owner.is_none_or(|owner| {
            self.views(owner).any(|view| self.facts.disowns(owner, &view, self.member) || is_left(view))
        });
        let was_its_own = before.annotation("fedsync.io/orphaned-from") == Some(&format!("default/{}", id.owner()));
        is_free
            && before.label("fedsync.io/federation").is_none_or(|federation| federation == "default")
            && self.claims(id).any(|view| was_its_own || (view.has(Flag::Adopt) && view.may_adopt()))
    }

    /// While a source is kept from acting, what it last wanted stands.
    fn may_inherit(&self, id: Id) -> bool {
        let is_held = |view: View<'_>| match view.wish() {
            Wish::Absent | Wish::Deleting | Wish::Elsewhere => false,
            // A resource that reads another leaves the render open for as long as that one is not written.
            Wish::Objects { complete, .. } => !complete || view.is_suspended() || view.has(Flag::Chained),
            Wish::Unknown => true,
        };
        let mut earlier = views(self.facts.timeline, id, self.member, Window::since(0));
        self.claims(id).next().is_some()
            || (self.views(id).any(is_held) && earlier.any(|view| view.wish().wants(&self.write.key)))
    }

    fn check_record(&self, id: Id) -> Check {
        let records = self.facts.ledger.records[id as usize].during(self.window.host, self.window.until);
        let is_kind = |kind: &String| kind.split('.').next() == Some(&self.write.key.kind);
        let covered = records.iter().any(|(_, record)| {
            record.members.iter().any(|name| MEMBER_NAMES[self.member].contains(&name.as_str()))
                && record.kinds.as_ref().is_none_or(|kinds| kinds.iter().any(is_kind))
        });
        // The record of a source that is being deleted cannot be mended, so the one in memory stands in.
        let tampered = self.facts.ledger.record_changed.get(&id).is_some_and(|time| *time >= self.window.host);
        if covered || tampered { Ok(()) } else { Broken::RecordFirst.because(format!("{id:?} has no record of it")) }
    }

    fn claims(&self, id: Id) -> impl Iterator<Item = View<'_>> {
        self.views(id).filter(|view| view.wish().wants(&self.write.key))
    }

    fn views(&self, id: Id) -> impl Iterator<Item = View<'_>> {
        views(self.facts.timeline, id, self.member, self.window)
    }
}

/// fedsync changes no template and no spec, and lets a source go only when its copies have.
pub fn judge_host_write(facts: Facts<'_>, write: &Write) -> Check {
    let Write { key, before: Some(before), after } = write else { return Ok(()) };
    if key.kind == "ConfigMap" {
        return Broken::Ownership.because("it is a template");
    }
    let Some(id) = Id::SOURCES.into_iter().find(|id| id.key() == *key) else { return Ok(()) };
    if after.as_ref().map_or(!before.is_deleting(), |after| after.json["spec"] != before.json["spec"]) {
        return Broken::Ownership.because("only people edit and delete sources");
    }
    if before.finalizers().is_empty() || after.as_ref().is_some_and(|after| !after.finalizers().is_empty()) {
        return Ok(());
    }
    for member in 0..MEMBERS {
        let ledger = &facts.ledger.members[member];
        // A create that lands late may come after the member was seen empty. It must be gone in the end.
        for (key, _) in
            ledger.copies_of(id).filter(|(_, copy)| !facts.is_lost(member, copy) && copy.sent_early.is_none())
        {
            let object = facts.stores[member].get(key).expect("the ledger follows the store");
            if stamp_of(object).0 == before.uid() && !object.is_deleting() {
                return Broken::LeakedCopy
                    .because(format!("the finalizer went while {} has {key}", facts.name(member)));
            }
        }
    }
    Ok(())
}
