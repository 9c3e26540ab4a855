//! Which hooks are due in a member, and the record of those that have run.
//!
//! The record is stored in the source's status, so its text form never changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use crate::{
    api::Reason,
    model::{Failure, Hash, Hint, ObjectKey},
    render::{Body, Hook, HookProgress, Release, Timing},
};

/// How the message about a failed hook starts.
pub const HOOK_FAILED: &str = "the hook has failed";

pub fn failed_hook() -> Failure {
    let message = format!("{HOOK_FAILED}; `fedsync retry` runs it again");
    Failure { hint: Hint::GivenUp, ..Failure::new(Reason::NotReady, message) }
}

/// One source's runs in one member.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct HookRecord {
    /// Of the cluster's UID. A cluster that was rebuilt has run nothing.
    cluster: u32,
    /// One for each entry of `content` that has hooks.
    runs: Vec<Run>,
}

/// The hooks for one version of a chart and its values.
#[derive(Debug, Clone, PartialEq)]
pub struct Run {
    pub release: Release,
    /// What its Jobs and Pods are marked with.
    pub id: u32,
    pub event: HookEvent,
    /// Every hook that the event calls for has completed.
    pub is_over: bool,
    completed: BTreeSet<u32>,
    /// Each hook that has failed, with the content that it had.
    failed: BTreeMap<u32, u32>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum HookEvent {
    Install,
    Upgrade,
    /// What runs already is taken as it is, and no hook runs.
    Adoption,
}

/// What a member holds of a release's objects, its hooks aside.
#[derive(Debug, Clone, Copy, Default)]
pub struct ReleasePresence {
    /// Some are the source's copies.
    pub has_own: bool,
    /// Its workloads are there, and another wrote them.
    pub is_taken_over: bool,
    /// Each holds what is wanted now.
    pub is_current: bool,
    /// The source's status knows nothing of the member, as after a restore of the host.
    pub is_forgotten: bool,
    /// The event of a hook that was started for this very release, and has not succeeded.
    pub unfinished: Option<HookEvent>,
}

impl Run {
    pub fn id_of(release: Release) -> u32 {
        Hash::of_parts([release.version, release.secrets].map(u32::to_be_bytes)).prefix()
    }

    /// Whether [`Self::next`] looks at the member.
    pub fn needs_standing(earlier: Option<&Self>, release: Release) -> bool {
        earlier.is_none_or(|earlier| earlier.release.version == release.version)
    }

    /// The run for a `release` that differs from the `earlier` one's.
    pub fn next(earlier: Option<&Self>, release: Release, presence: ReleasePresence) -> Self {
        let event = match earlier {
            // A Secret has a new version, and nothing that the chart prints has changed with it.
            Some(run) if run.release.version == release.version && presence.is_current => {
                return Self { release, ..run.clone() };
            }
            Some(run) if run.event == HookEvent::Install && !run.is_over => HookEvent::Install,
            Some(_) => HookEvent::Upgrade,
            None if presence.is_taken_over => HookEvent::Adoption,
            None if !presence.has_own => HookEvent::Install,
            None if presence.is_current && presence.is_forgotten => presence.unfinished.unwrap_or(HookEvent::Adoption),
            None => HookEvent::Upgrade,
        };
        Self {
            release,
            id: Self::id_of(release),
            event,
            is_over: false,
            completed: BTreeSet::new(),
            failed: BTreeMap::new(),
        }
    }

    /// When the hook runs, if it does in this event.
    pub fn timing(&self, hook: Hook) -> Option<Timing> {
        match self.event {
            HookEvent::Install => hook.install,
            HookEvent::Upgrade => hook.upgrade,
            HookEvent::Adoption => None,
        }
    }

    /// Whether nothing more is to be done about this Job or Pod, whatever becomes of it.
    pub fn is_spent(&self, key: &ObjectKey, hook: Hook) -> bool {
        self.is_over || self.timing(hook).is_none() || self.completed.contains(&word(key))
    }

    /// Whether this Job or Pod has failed as it is now. Cleaning it away must not run it again.
    pub fn has_failed(&self, want: &Body) -> bool {
        self.failed.get(&word(&want.key)) == Some(&want.hash.prefix())
    }
}

impl HookRecord {
    /// What cannot be read counts as no run.
    pub fn read(text: &str) -> Self {
        let mut parts = text.split(',');
        let cluster = parts.next().and_then(hex).unwrap_or_default();
        Self { cluster, runs: parts.filter_map(read_run).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Drops all runs unless they were in the cluster with this UID.
    pub fn confine_to(&mut self, uid: &str) {
        let cluster = Hash::of_bytes(uid.as_bytes()).prefix();
        if std::mem::replace(&mut self.cluster, cluster) != cluster {
            self.runs.clear();
        }
    }

    /// The last run of this entry of `content`, for whatever version.
    pub fn last(&self, release: Release) -> Option<&Run> {
        self.runs.iter().find(|run| run.release.name == release.name)
    }

    pub fn current(&self, release: Release) -> Option<&Run> {
        self.last(release).filter(|run| run.release == release)
    }

    /// Whether `stored` has every run of this record, so that a later process would go on with it.
    pub fn is_begun_in(&self, stored: &Self) -> bool {
        let is_stored = |run: &Run| stored.last(run.release).is_some_and(|it| (it.id, it.event) == (run.id, run.event));
        self.runs.iter().all(|run| self.cluster == stored.cluster && is_stored(run))
    }

    pub fn put(&mut self, run: Run) {
        self.runs.retain(|other| other.release.name != run.release.name);
        self.runs.push(run);
        self.runs.sort_by_key(|run| run.release.name);
    }

    pub fn retain(&mut self, names: &BTreeSet<u32>) {
        self.runs.retain(|run| names.contains(&run.release.name));
    }

    /// A Job or Pod with this `content` has come so far, in the run with this `id`.
    pub fn note(&mut self, key: &ObjectKey, content: Hash, (id, completion): (u32, HookProgress)) {
        for run in self.runs.iter_mut().filter(|run| run.id == id && !run.is_over) {
            run.completed.extend((completion == HookProgress::Succeeded).then(|| word(key)));
            run.failed.remove(&word(key));
            run.failed.extend((completion == HookProgress::Failed).then(|| (word(key), content.prefix())));
        }
    }

    pub fn finish(&mut self, release: Release) {
        for run in self.runs.iter_mut().filter(|run| run.release == release) {
            (run.is_over, run.completed, run.failed) = (true, BTreeSet::new(), BTreeMap::new());
        }
    }
}

/// `<cluster>`, then for each run `,<event>.<over or open>.<name>.<version>.<secrets>.<id>`, `.<hook>` for each
/// that has completed and `!<hook>.<content>` for each that has failed.
impl fmt::Display for HookRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.cluster)?;
        for Run { release, id, event, is_over, completed, failed } in &self.runs {
            write!(f, ",{event:?}.{}", if *is_over { "over" } else { "open" })?;
            let words =
                [release.name, release.version, release.secrets, *id].into_iter().chain(completed.iter().copied());
            words.into_iter().try_for_each(|word| write!(f, ".{word:x}"))?;
            failed.iter().try_for_each(|(hook, content)| write!(f, "!{hook:x}.{content:x}"))?;
        }
        Ok(())
    }
}

fn read_run(text: &str) -> Option<Run> {
    let mut parts = text.split('!');
    let mut fields = parts.next()?.split('.');
    let failed = parts.filter_map(|part| part.split_once('.').and_then(|(hook, content)| hex(hook).zip(hex(content))));
    let (event, is_over) = (fields.next()?, fields.next()? == "over");
    let event = [HookEvent::Install, HookEvent::Upgrade, HookEvent::Adoption]
        .into_iter()
        .find(|it| format!("{it:?}") == event)?;
    let words: Vec<u32> = fields.map(hex).collect::<Option<_>>()?;
    let [name, version, secrets, id, ref completed @ ..] = words[..] else { return None };
    Some(Run {
        release: Release { name, version, secrets },
        id,
        event,
        is_over,
        completed: completed.iter().copied().collect(),
        failed: failed.collect(),
    })
}

pub(super) fn hex(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 16).ok()
}

fn word(key: &ObjectKey) -> u32 {
    Hash::of_parts([&key.kind().kind, key.namespace(), key.name()]).prefix()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::GroupKind;

    const ONE: Release = Release { name: 10, version: 1, secrets: 0 };
    const TWO: Release = Release { version: 2, ..ONE };
    const TOUCHED: Release = Release { secrets: 7, ..ONE };

    fn presence(facts: &str) -> ReleasePresence {
        let has = |fact| facts.split(' ').any(|it| it == fact);
        ReleasePresence {
            has_own: has("own"),
            is_taken_over: has("foreign"),
            is_current: has("current"),
            is_forgotten: has("forgotten"),
            unfinished: has("unfinished").then_some(HookEvent::Install),
        }
    }

    #[test]
    fn the_event_follows_from_the_record_and_else_from_what_the_member_holds() {
        use HookEvent::*;
        let open = Run::next(None, ONE, presence(""));
        let over = Run { is_over: true, ..open.clone() };
        for (earlier, release, facts, event, is_afresh) in [
            (None, ONE, "", Install, true),
            (None, ONE, "foreign", Adoption, true),
            (None, ONE, "own foreign", Adoption, true),
            (None, ONE, "own", Upgrade, true),
            (None, ONE, "own current", Upgrade, true),
            (None, ONE, "own forgotten", Upgrade, true),
            (None, ONE, "own current forgotten", Adoption, true),
            (None, ONE, "own current forgotten unfinished", Install, true),
            (Some(&open), TWO, "own", Install, true),
            (Some(&over), TWO, "own current", Upgrade, true),
            (Some(&over), TOUCHED, "own", Upgrade, true),
            (Some(&over), TOUCHED, "own current", Install, false),
        ] {
            let run = Run::next(earlier, release, presence(facts));
            assert_eq!((run.release, run.event, !run.is_over), (release, event, is_afresh), "{earlier:?} {facts}");
            assert_eq!(earlier.is_some_and(|earlier| earlier.id == run.id), !is_afresh);
        }
    }

    #[test]
    fn the_stored_form_never_changes_and_holds_for_one_cluster() {
        let job = |name| ObjectKey::new(GroupKind::new("batch", "Job"), "shop", name);
        let hook = Hook { install: Some(Timing::Before), upgrade: None, weight: 0, runs: true };
        let mut record = HookRecord::default();
        record.confine_to("uid");
        record.put(Run::next(None, ONE, presence("")));
        assert!(!record.is_begun_in(&HookRecord::default()));
        let begun = record.clone();
        let content = Hash::default();
        record.note(&job("seed"), content, (Run::id_of(TWO), HookProgress::Succeeded));
        record.note(&job("migrate"), content, (Run::id_of(ONE), HookProgress::Failed));
        assert_eq!(record.to_string(), "17b788a7,Install.open.a.1.0.a4defe74!1b46ae9f.0");
        assert_eq!(HookRecord::read(&record.to_string()), record);
        record.note(&job("migrate"), content, (Run::id_of(ONE), HookProgress::Succeeded));
        assert_eq!(record.to_string(), "17b788a7,Install.open.a.1.0.a4defe74.1b46ae9f");

        let mut read = HookRecord::read(&record.to_string());
        assert!(read == record && read.is_begun_in(&begun));
        let run = read.current(ONE).unwrap();
        assert_eq!([job("migrate"), job("seed")].map(|key| run.is_spent(&key, hook)), [true, false]);
        read.confine_to("another");
        assert!(read.is_empty() && HookRecord::read("?,Install.open.zz").is_empty());
    }
}
