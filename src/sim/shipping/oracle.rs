//! Judges the shipped source by what the manual promises of stages, rollbacks, freezes and repairs.

use std::collections::BTreeSet;

use serde_json::Value;

use super::app::{App, Release, Stages, is_broken, objects, release_of};
use crate::sim::{
    oracle::{Broken, Check, Window},
    server::{Key, OWN_NAMESPACE, Write},
    specs::{HOST, MEMBER_NAMES, MEMBERS},
    timeline::{SECOND, Time},
    world::World,
};

/// Judges one of fedsync's writes to a copy, and notes it.
pub fn judge(world: &mut World, member: usize, window: Window, write: &Write) -> Check {
    let value = write.after.as_ref().map(|copy| release_of(copy.value()));
    let verdict = Case { world, member, from: window.host, to: window.until }.judge(write, value);
    let written = &mut world.shipping.written[member];
    match value {
        Some(value) => written.insert(write.key.clone(), value),
        None => written.remove(&write.key),
    };
    let held = world.shipping.shipped.keys().copied().find(|release| holds(world, member, *release));
    world.shipping.completed[member].extend(held);
    verdict
}

/// One member, and the time within which lies all that fedsync may have gone by.
struct Case<'a> {
    world: &'a World,
    member: usize,
    from: Time,
    to: Time,
}

impl Case<'_> {
    /// `value` is `None` for a deletion.
    fn judge(&self, write: &Write, value: Option<Option<Release>>) -> Check {
        let (shipping, key) = (&self.world.shipping, &write.key);
        if value.is_some() && shipping.written[self.member].get(key) == value.as_ref() {
            return Ok(());
        }
        let release = value.flatten();
        let is_repair = write.before.is_none()
            && release.is_some_and(|it| shipping.completed[self.member].contains(&it) && self.has_only(it));
        if is_repair || (value == Some(None) && !shipping.completed[self.member].is_empty()) {
            return Ok(());
        }
        let what = format!("{key} in {} got {release:?}", MEMBER_NAMES[self.member][0]);
        if self.is_frozen() && !self.passes_freeze(release) {
            return Broken::FrozenChanged.because(what);
        }
        match release {
            Some(release) if !self.has_passed(release) => Broken::StageSkipped.because(what),
            Some(release) if !self.is_wanted(release) => Broken::UnwantedWrite.because(what),
            None if value.is_none() && !self.may_lose(key) => Broken::UnwantedRemoval.because(what),
            _ => Ok(()),
        }
    }

    fn specs(&self) -> impl Iterator<Item = &App> {
        self.world.shipping.specs.during(self.from, self.to).iter().map(|(_, app)| app)
    }

    fn has_only(&self, release: Release) -> bool {
        copies(self.world, self.member).all(|(_, value)| value.is_none_or(|value| value == release))
    }

    fn is_frozen(&self) -> bool {
        let by_hand = self.world.shipping.frozen_until[self.member].during(self.from, self.to);
        let configs = self.world.timeline.config.during(self.from, self.to);
        by_hand.iter().all(|(_, until)| *until > self.to)
            || (self.member == 1
                && configs.iter().all(|(_, it)| it.has_freeze)
                && App::is_scheduled(self.from, self.to))
    }

    /// A deletion, which names no release, passes with any that does.
    fn passes_freeze(&self, release: Option<Release>) -> bool {
        let is_hotfix = |it: Release| {
            let mut named = self.world.shipping.hotfix.during(self.from, self.to).iter();
            named.any(|(_, named)| *named == Some(it)) && self.specs().any(|app| app.release == it)
        };
        let mut releases = self.world.shipping.shipped.keys().filter(|it| release.is_none_or(|own| own == **it));
        releases.any(|it| is_hotfix(*it) || self.is_rolled_back_to(*it) || self.undoes_rollback(*it))
    }

    /// A rollback has ended before the host knew it to be complete here, and the member is still on record at `release`.
    fn undoes_rollback(&self, release: Release) -> bool {
        let (shipping, name) = (&self.world.shipping, self.world.facts().name(self.member));
        let entries = source(self.world)["status"]["clusters"].as_array().into_iter().flatten();
        let mut recorded = entries.filter(|entry| entry["name"] == name).filter_map(|entry| entry["revision"].as_str());
        recorded.any(|revision| shipping.revisions.get(revision) == Some(&release))
            && self.specs().any(|app| app.release == release)
            && shipping.rollback.during(self.from, self.to).iter().any(|(_, to)| to.is_some_and(|to| to != release))
    }

    fn is_rolled_back_to(&self, release: Release) -> bool {
        let shipping = &self.world.shipping;
        let is_asked = shipping.rollback.during(self.from, self.to).iter().any(|(_, to)| *to == Some(release));
        // It lasts as long as its revision does, whatever becomes of `onFailure`.
        let may_have_failed = |app: &App| {
            let since = shipping.shipped.get(&app.release).copied().unwrap_or_default();
            app.release != release && shipping.specs.since(since).any(|it| it.rolls_back && it.release == app.release)
        };
        self.has_been_healthy(release) && (is_asked || self.specs().any(may_have_failed))
    }

    fn has_been_healthy(&self, release: Release) -> bool {
        !is_broken(release) && self.world.shipping.completed.iter().any(|releases| releases.contains(&release))
    }

    /// Whether the stages before the member's have passed for the release, and its own has been approved.
    fn has_passed(&self, release: Release) -> bool {
        let shipping = &self.world.shipping;
        let since = shipping.shipped.get(&release).copied().unwrap_or_default();
        let is_approved = |stage: &str| shipping.approvals.contains(&(stage.into(), release));
        let was_skipped =
            is_approved("canary") && self.world.timeline.config.since(since).any(|it| it.members[0].suspend);
        let has_canary = (!is_broken(release) && shipping.completed[0].contains(&release)) || was_skipped;
        let mut specs = shipping.specs.since(since).filter(|app| app.release == release);
        let needs_none = specs.any(|app| app.stages == Stages::Free || app.is_canary_only);
        self.member == 0 || (has_canary && (needs_none || is_approved("prod") || is_approved("early")))
    }

    /// It is the spec's, or is gone back to, or the member is new and gets the stable one.
    fn is_wanted(&self, release: Release) -> bool {
        let has_joined = self.world.shipping.specs.since(0).any(|app| !app.places(self.member))
            || !self.world.shipping.completed[self.member].iter().any(|other| *other != release);
        self.specs().any(|app| app.release == release)
            || self.is_rolled_back_to(release)
            || (has_joined && self.has_been_healthy(release) && self.has_only(release))
    }

    /// The source is leaving the member, or a release that lacks the object has come there.
    fn may_lose(&self, key: &Key) -> bool {
        let lacks = |release: &Release| objects(*release).iter().all(|(other, _)| other != key);
        let has_come = |it: &Release| {
            self.has_passed(*it) && (self.specs().any(|app| app.release == *it) || self.is_rolled_back_to(*it))
        };
        source(self.world)["metadata"]["deletionTimestamp"].is_string()
            || self.specs().any(|app| !app.places(self.member))
            || self.world.shipping.shipped.keys().any(|release| lacks(release) && has_come(release))
    }
}

/// Checks the status, the repairs and the stored revisions, once fedsync has had time and no trouble.
pub fn check_at_rest(world: &World) -> Check {
    let (source, app) = (source(world), world.shipping.specs.now());
    let (status, config) = (&source["status"], world.timeline.config.now());
    if source.is_null() || source["metadata"]["deletionTimestamp"].is_string() {
        return Ok(());
    }
    let is_free = |member: usize| {
        app.places(member) && !config.members[member].suspend && world.stores[member].quota_usage("shop").is_none()
    };
    let ready = condition(status, "Ready");
    let runs_it = |member| !app.places(member) || holds(world, member, app.release);
    if ready["status"] == "True" && (is_broken(app.release) || !(0..MEMBERS).all(runs_it)) {
        return Broken::FalseStatus.because(format!("it is Ready without release {}", app.release));
    }
    let is_through = status["rollout"].is_object() && status["rollout"]["stage"].is_null();
    // A freeze that began in mid-write has taken the order back, and with it the member's word on that release.
    let is_judged = is_free(0) && status["clusters"][0]["reason"] != "Frozen";
    let fails = is_broken(app.release) && is_judged && holds(world, 0, app.release) && !is_through;
    let is_refused = ready["message"].as_str().is_some_and(|message| message.starts_with("cannot roll back"));
    if fails && !is_refused && condition(status, "Stalled")["status"] != "True" {
        return Broken::FalseStatus.because(format!("the canary has failed, and Ready says {ready}"));
    }
    for member in (0..MEMBERS).filter(|member| is_free(*member) && !is_refused) {
        let entry =
            status["clusters"].as_array().into_iter().flatten().find(|it| it["name"] == MEMBER_NAMES[member][0]);
        let runs = entry.and_then(|entry| world.shipping.revisions.get(entry["revision"].as_str()?)).copied();
        let is_pure = |release: &Release| copies(world, member).all(|(_, value)| value.is_none_or(|it| it == *release));
        let is_stored = |release: &Release| stored(world).contains(release);
        if let Some(release) = runs.filter(|it| is_pure(it) && is_stored(it) && !holds(world, member, *it)) {
            return Broken::Convergence
                .because(format!("release {release} is not repaired in member {member}: {entry:?}"));
        }
    }
    let listed = status["history"].as_array().map_or(0, Vec::len);
    // The end of a freeze sets work going without any action, and Secrets are cleared away last.
    let (earlier, now) = (world.now().saturating_sub(2 * SECOND), world.now());
    let has_just_thawed = (App::is_scheduled(earlier, earlier) && !App::is_scheduled(now, now))
        || world.shipping.frozen_until.iter().any(|until| (earlier..=now).contains(until.now()));
    match secrets(world).count() {
        _ if has_just_thawed => Ok(()),
        count if count > listed || listed > 3 + 2 + MEMBERS => {
            Broken::LeakedCopy.because(format!("{count} Secrets for {listed} revisions"))
        }
        _ if !stored(world).contains(&app.release) => Broken::Convergence.because("the revision is not stored"),
        _ => Ok(()),
    }
}

/// Every member holds the spec's release, and the status says so.
pub fn check_shipped(world: &World) -> Check {
    let (status, app) = (&source(world)["status"], world.shipping.specs.now());
    let runs_it = |member| holds(world, member, app.release) && copies(world, member).count() == objects(0).len();
    let is_shown = condition(status, "Ready")["status"] == "True" && status["stableRevision"] == status["revision"];
    match (0..MEMBERS)
        .all(|member| if app.places(member) { runs_it(member) } else { copies(world, member).count() == 0 })
    {
        true if is_shown => Ok(()),
        _ => Broken::Convergence.because(format!("release {} has not arrived: {status}", app.release)),
    }
}

/// The source has gone, with its copies and its stored revisions.
pub fn check_gone(world: &World) -> Check {
    let copies = (0..MEMBERS).flat_map(|member| copies(world, member)).map(|(key, _)| key.clone());
    let source = (!source(world).is_null()).then(App::key);
    match source.into_iter().chain(copies).chain(secrets(world).map(|(key, _)| key.clone())).next() {
        Some(left) => Broken::LeakedCopy.because(format!("{left} is left")),
        None => Ok(()),
    }
}

fn source(world: &World) -> &Value {
    world.stores[HOST].get(&App::key()).map_or(&Value::Null, |source| &source.json)
}

fn condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    status["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == name).unwrap_or(&Value::Null)
}

fn copies(world: &World, member: usize) -> impl Iterator<Item = (&Key, Option<Release>)> {
    world.stores[member]
        .objects()
        .filter(|(key, _)| App::has_copy(key))
        .map(|(key, copy)| (key, release_of(copy.value())))
}

fn holds(world: &World, member: usize, release: Release) -> bool {
    let has =
        |(key, value): &(Key, _)| world.stores[member].get(key).is_some_and(|copy| release_of(copy.value()) == *value);
    objects(release).iter().all(has)
}

/// Each with the revision that it holds.
fn secrets(world: &World) -> impl Iterator<Item = (&Key, Option<&str>)> {
    let secrets = world.stores[HOST]
        .objects()
        .filter(|(key, _)| key.kind == "Secret" && key.namespace == OWN_NAMESPACE && !key.name.starts_with("cluster-"));
    secrets.map(|(key, secret)| (key, secret.annotation("fedsync.io/revision")))
}

fn stored(world: &World) -> BTreeSet<Release> {
    secrets(world).filter_map(|(_, revision)| world.shipping.revisions.get(revision?)).copied().collect()
}
