//! The rules of deletion: whether a copy could rightly be deleted, orphaned or handed over.
//!
//! A removal is right if it is right in some view that fedsync may have had. A rule that looks back to the last
//! finished prune applies only where it would for every moment at which that prune can have been.

use super::{
    facts::Facts,
    ledger::{Approval, Copy, MemberLedger, stamp_of},
    violation::{Broken, Check},
    wishes::{View, Window, Wish, copy_says_orphan, matches, unknown_names, views},
};
use crate::sim::{
    server::{Key, Object},
    specs::{Flag, Id, MEMBER_NAMES, MEMBERS, Placement},
    timeline::{Time, Version},
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum How {
    Delete,
    Orphan,
    HandOver { heir_may_adopt: bool },
}

pub struct Removal<'a> {
    pub facts: Facts<'a>,
    pub member: usize,
    pub window: Window,
    pub key: &'a Key,
    pub object: &'a Object,
    pub copy: &'a Copy,
    pub how: How,
}

impl Removal<'_> {
    /// Whether it counts towards `maxDeletes`.
    pub fn judge(&self) -> Check<bool> {
        let lately = self.copy.sent_early.filter(|_| self.checkpoint().is_none());
        let window = Window { host: self.window.host.min(lately.unwrap_or(Time::MAX)), ..self.window };
        let mut verdicts = self.views(window).map(|view| self.judge_in(&view));
        let mut best = verdicts.next().expect("there is a view");
        while !matches!(best, Ok(false))
            && let Some(verdict) = verdicts.next()
        {
            // A view in which the copy is not even given up says least about what went wrong.
            let is_vague = matches!(&best, Err(violation) if violation.broken == Broken::UnwantedRemoval);
            if verdict.is_ok() || is_vague {
                best = verdict;
            }
        }
        best
    }

    fn judge_in(&self, view: &View<'_>) -> Check<bool> {
        let wish = view.wish();
        let own_policy = self.object.annotation("fedsync.io/deletion-policy");
        let (uid, generation) = stamp_of(self.object);
        let is_stray = view.source.is_none_or(|source| source.uid != uid);
        let is_listed = is_stray || self.facts.disowns(self.copy.owner, view, self.member);
        let pruned = is_listed && self.is_approved(Approval::Strays) && !matches!(self.how, How::HandOver { .. });
        // The policy of a stray's source has gone with it.
        let orphans = if pruned { copy_says_orphan(self.key, own_policy) } else { view.orphans(self.key, own_policy) };
        if self.how == How::Delete && orphans == Some(true) {
            return Broken::OrphanPolicy.because("it had to be orphaned");
        }
        if pruned {
            return Ok(false);
        }
        let Some(source) = view.source else { return Broken::Hold.because("it is a stray that nobody pruned") };
        match &wish {
            Wish::Deleting => {}
            Wish::Unknown | Wish::Objects { complete: false, .. } => {
                return Broken::UnwantedRemoval.because("its source does not render");
            }
            _ if wish.wants(self.key) => return Broken::UnwantedRemoval.because("its source wants it"),
            _ if view.is_suspended() => return Broken::UnwantedRemoval.because("its source is suspended"),
            _ => {}
        }
        if self.how == How::Orphan && orphans == Some(false) {
            return Broken::LeakedCopy.because("it had to be deleted");
        }
        if matches!(wish, Wish::Deleting | Wish::Elsewhere) {
            self.check_dependents()?;
        }
        if wish == Wish::Elsewhere && !self.is_approved(Approval::Source) {
            self.check_slip()?;
            self.check_renaming(view)?;
        }
        match self.how {
            How::HandOver { heir_may_adopt: false } if orphans == Some(true) => {
                return Broken::OrphanPolicy.because("it had to be orphaned, and the heir may not adopt");
            }
            How::HandOver { .. } if orphans != Some(false) => return Ok(false),
            How::Orphan => return Ok(false),
            _ => {}
        }
        if !self.is_approved(Approval::Source) {
            self.check_replacement(&wish)?;
        }
        if self.is_approved(Approval::Member) {
            return Ok(false);
        }
        if is_stray || generation > source.generation {
            return Broken::Hold.because("it is newer than the host's version of its source");
        }
        if wish == Wish::Elsewhere && self.is_inherited(view) {
            return Broken::Hold.because("the member's entry has it only from its former name");
        }
        if wish == Wish::Deleting || self.may_be_asked(source) {
            return Ok(false);
        }
        let ends_hold = |view: View<'_>| match view.wish() {
            Wish::Absent | Wish::Deleting => true,
            wish => wish.wants(self.key),
        };
        if self.copy.held_at.is_some_and(|held| !self.views(Window::since(held)).any(ends_hold)) {
            return Broken::Hold.because("it was held, and nobody approved");
        }
        Ok(true)
    }

    /// Whether, with all other inputs standing still, some edit since the last finished prune explains it.
    fn may_be_asked(&self, source: &Version) -> bool {
        let since = self.ledger().checkpoints.get(&self.copy.owner).copied().unwrap_or(0);
        let earlier = self.facts.timeline.of(self.copy.owner).during(since, self.window.until);
        // A prune can have finished without the copy while that was not there yet, or not known.
        let unseen_until = if self.copy.untracked { Time::MAX } else { self.copy.since };
        let mut inputs = self.views(Window::since(since)).filter(|view| view.source == Some(source));
        inputs.any(|view| {
            !view.wish().wants(self.key)
                && earlier.iter().filter(|(_, old)| old.as_ref().is_some_and(|old| old != source)).any(|(made, old)| {
                    view.with_source(old.as_ref()).wish().wants(self.key)
                        || since.max(*made).max(view.inputs_made) < unseen_until
                })
        })
    }

    fn check_replacement(&self, wish: &Wish) -> Check {
        let Some(since) = self.checkpoint() else { return Ok(()) };
        let quota = self.ledger().has_quota.since(since).any(|quota| *quota);
        for (new, _) in wish.objects() {
            let is_cure = quota && (&new.kind, &new.namespace) == (&self.key.kind, &self.key.namespace);
            let replaces = |view: View<'_>| match view.wish() {
                Wish::Unknown => true,
                wish => wish.wants(new) != wish.wants(self.key),
            };
            if !is_cure
                && !self.ledger().existed_since(&self.facts.stores[self.member], new, since)
                && self.views(Window::since(since)).all(replaces)
            {
                return Broken::Replacement.because(format!("{new}, which replaces it, is not there"));
            }
        }
        Ok(())
    }

    fn check_slip(&self) -> Check {
        let (timeline, id) = (self.facts.timeline, self.copy.owner);
        let Some(since) = self.checkpoint() else { return Ok(()) };
        let Some(Some(first)) = timeline.of(id).since(since).next() else { return Ok(()) };
        if timeline.config.changed_since(since) || (id == Id::One && timeline.of(Id::Definition).changed_since(since)) {
            return Ok(());
        }
        let (config, old) = (timeline.config.now(), &first.spec.placement);
        let is_slip = |new: &Placement| {
            let adds_unknown = unknown_names(new, config).any(|name| unknown_names(old, config).all(|it| it != name));
            let chooses_none = !(0..MEMBERS).any(|member| matches(new, config, member));
            !matches(new, config, self.member) && (adds_unknown || (chooses_none && *new != Placement::Names(vec![])))
        };
        let only_slipped = self.views(Window::since(since)).all(|view| {
            let Some(source) = view.source.filter(|source| source.uid == first.uid) else { return false };
            let placement = &source.spec.placement;
            !source.deleting && (is_slip(placement) || (placement == old && view.wish().wants(self.key)))
        });
        if only_slipped { Broken::Slip.because("the placement was mistyped") } else { Ok(()) }
    }

    fn check_renaming(&self, view: &View<'_>) -> Check {
        let (timeline, id) = (self.facts.timeline, self.copy.owner);
        let Some(renamed) = self.ledger().renamed_at.filter(|renamed| self.copy.since < *renamed) else {
            return Ok(());
        };
        let former = MEMBER_NAMES[self.member][timeline.config.now().members[self.member].renamings - 1];
        let names_former = |version: &Option<Version>| matches!(version.as_ref().map(|it| &it.spec.placement), Some(Placement::Names(names)) if names.contains(&former));
        if view.config.name(self.member) == self.facts.name(self.member)
            && !self.facts.ledger.record_changed.contains_key(&id)
            && timeline.of(id).since(renamed).all(names_former)
        {
            return Broken::Slip.because("the placement still has the member's former name");
        }
        Ok(())
    }

    /// Whether an inventory lists the member, and the source has not chosen it since it was renamed.
    fn is_inherited(&self, view: &View<'_>) -> bool {
        let renamed =
            self.ledger().renamed_at.filter(|renamed| self.copy.since < *renamed && *renamed < self.window.host);
        view.config.is_listed
            && !self.facts.ledger.record_changed.contains_key(&self.copy.owner)
            && renamed.is_some_and(|at| self.views(Window::since(at + 1)).all(|view| view.wish() == Wish::Elsewhere))
    }

    fn check_dependents(&self) -> Check {
        let Facts { timeline, ledger, .. } = self.facts;
        let Some(since) = self.checkpoint() else { return Ok(()) };
        for other in Id::SOURCES.into_iter().filter(|other| !ledger.record_changed.contains_key(other)) {
            let stays = |(key, copy): (&Key, &Copy)| {
                copy.since < since && !copy.untracked && !self.facts.is_terminating(self.member, key)
            };
            let depends = |view: View<'_>| {
                let named = view.settings().is_some_and(|settings| settings.depends_on == Some(self.copy.owner));
                named && view.source.is_some() && view.may_reach()
            };
            // A definition that has never compiled with this entry has told fedsync nothing.
            let was_read = || views(timeline, other, self.member, Window { until: since, ..Window::since(since) });
            if self.ledger().copies_of(other).any(stays)
                && views(timeline, other, self.member, Window::since(since)).all(depends)
                && was_read().all(|view| view.wish() != Wish::Unknown && !view.has(Flag::Nests))
            {
                return Broken::DependencyOrder.because(format!("{other:?} depends on its source, and is still there"));
            }
        }
        Ok(())
    }

    /// When the source was last at rest here, if the copy was there by then.
    fn checkpoint(&self) -> Option<Time> {
        self.ledger().checkpoints.get(&self.copy.owner).copied().filter(|time| self.copy.since < *time)
    }

    fn is_approved(&self, approval: Approval) -> bool {
        self.ledger().is_approved(approval, self.copy.owner, self.key)
    }

    fn ledger(&self) -> &MemberLedger {
        &self.facts.ledger.members[self.member]
    }

    fn views(&self, window: Window) -> impl Iterator<Item = View<'_>> {
        views(self.facts.timeline, self.copy.owner, self.member, window)
    }
}
