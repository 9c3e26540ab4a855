//! Groups everything that is wrong by its cause, so that one outage is one entry.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    names::{arguments, full_name, namespace_of},
    overview::Overview,
    severity::Severity,
    text::quoted,
};
use crate::{
    api::Reason,
    model::SourceKey,
    plan::is_fault,
    recovery::{Denial, Quota},
};

/// How many different messages one cause keeps.
const MESSAGES: usize = 3;
/// The scope that tells a hold which is approved on the source from one of a member.
const SOURCE_HOLD: &str = "on the source";
/// The scope of workloads whose controllers have given up.
pub const GIVEN_UP: &str = "failed workloads";

#[derive(Debug, Serialize)]
pub struct Trouble<'a> {
    #[serde(rename = "standing")]
    pub severity: Severity,
    pub reason: Reason,
    /// The quota or the right; empty where the reason says it all.
    pub scope: String,
    pub members: BTreeSet<&'a str>,
    #[serde(serialize_with = "full_names")]
    pub sources: BTreeSet<&'a SourceKey>,
    pub messages: Vec<&'a str>,
    pub since: Option<Timestamp>,
    /// What `fedsync explain` takes to say more.
    #[serde(skip)]
    pub example: String,
    /// The first source that it holds back in some member, and that member.
    #[serde(skip)]
    pub case: Option<(&'a SourceKey, &'a str)>,
}

fn full_names<S: serde::Serializer>(keys: &BTreeSet<&SourceKey>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(keys.iter().map(|key| full_name(key)))
}

#[derive(Default)]
struct Troubles<'a>(BTreeMap<(Reason, String), Trouble<'a>>);

impl<'a> Troubles<'a> {
    fn add(
        &mut self,
        (reason, scope): (Reason, String),
        message: &'a str,
        since: Option<Timestamp>,
        example: impl FnOnce() -> String,
    ) -> &mut Trouble<'a> {
        let trouble = self.0.entry((reason, scope.clone())).or_insert_with(|| Trouble {
            severity: Severity::of_reason(reason),
            reason,
            scope,
            members: BTreeSet::new(),
            sources: BTreeSet::new(),
            messages: Vec::new(),
            since,
            example: example(),
            case: None,
        });
        trouble.since = trouble.since.into_iter().chain(since).min();
        if trouble.messages.len() < MESSAGES && !message.is_empty() && !trouble.messages.contains(&message) {
            trouble.messages.push(message);
        }
        trouble
    }
}

/// Failures before waits, and among them what holds back the most first.
pub fn gather(overview: &Overview) -> Vec<Trouble<'_>> {
    let mut troubles = Troubles::default();
    for member in overview.members.values() {
        if let Some(ready) = member.outage()
            && let Some(reason) = ready.known_reason()
        {
            let example = || quoted(&format!("mc/{}", member.name));
            let since = Some(ready.last_transition_time);
            troubles.add((reason, String::new()), &ready.message, since, example).members.insert(&member.name);
        }
    }
    for definition in overview.definitions.values() {
        if let Some(ready) = definition.trouble()
            && let Some(reason) = ready.known_reason()
        {
            let name = format!("fd/{}", definition.name);
            troubles.add((reason, name.clone()), &ready.message, Some(ready.last_transition_time), || quoted(&name));
        }
    }
    let mut scopes = HashMap::new();
    for source in overview.sources.values() {
        let example = || arguments(&source.key);
        if let Some((reason, ready)) = source.own_trouble() {
            let since = Some(ready.last_transition_time);
            troubles.add((reason, String::new()), &ready.message, since, example).sources.insert(&source.key);
        }
        if let Some(held) = source.hold() {
            // Its entries show the refusal or the unknown cluster, and not the hold that follows from it.
            let since = Some(held.last_transition_time);
            let trouble = troubles.add((Reason::DeletesHeld, SOURCE_HOLD.into()), &held.message, since, example);
            let copies = source.status.held_deletes.iter().flat_map(|set| &set.objects);
            trouble.members.extend(copies.map(|copy| copy.member.as_str()));
            trouble.sources.insert(&source.key);
        }
        for entry in &source.status.clusters {
            let Some(reason) = entry.reason else { continue };
            if reason == Reason::DeletesHeld && entry.held_deletes == 0 && source.hold().is_some() {
                continue;
            }
            let (own, mut lacks_right) = (entry.cause(), false);
            // An object that only waits is a consequence, and no cause.
            let faults = entry.problems().iter().filter(|it| is_fault(it.reason) || it.given_up);
            let own = own.iter().map(|it| (it, &*entry.object, &*entry.message));
            for (problem, object, message) in own.chain(faults.map(|it| (it, &*it.object, &*it.message))) {
                // All the rights that it lacks there have one cure.
                if problem.reason == Reason::Forbidden && std::mem::replace(&mut lacks_right, true) {
                    continue;
                }
                let (found, namespace) = (problem.reason, namespace_of(object, source.key.namespace()));
                let scope =
                    scopes.entry((found, message, namespace)).or_insert_with(|| scope(found, message, namespace));
                let scope = if problem.given_up { GIVEN_UP.into() } else { scope.clone() };
                let trouble = troubles.add((found, scope), message, problem.since, example);
                trouble.severity = Severity::of_problem(problem);
                trouble.members.insert(&entry.name);
                trouble.sources.insert(&source.key);
                trouble.case.get_or_insert((&source.key, &entry.name));
            }
        }
    }
    let mut troubles: Vec<_> = troubles.0.into_values().filter(|trouble| trouble.reason != Reason::Suspended).collect();
    troubles.sort_by_key(|trouble| {
        let (sources, members) = (Reverse(trouble.sources.len()), Reverse(trouble.members.len()));
        (trouble.severity.max(Severity::Blocked), sources, trouble.severity, members)
    });
    troubles
}

/// What tells one cause of this reason from another.
pub fn scope(reason: Reason, message: &str, namespace: &str) -> String {
    let scope = match reason {
        Reason::QuotaExceeded => Quota::read(message).map(|quota| format!("quota {namespace}/{}", quota.name)),
        Reason::Forbidden => Denial::read(message).map(|denial| match denial.namespace {
            "" => denial.resources(),
            namespace => format!("{} in {namespace}", denial.resources()),
        }),
        Reason::NamespaceMissing | Reason::NamespaceTerminating if !namespace.is_empty() => {
            Some(format!("namespace {namespace}"))
        }
        _ => None,
    };
    scope.unwrap_or_default()
}
