//! Shows that an event, such as an upgrade or a restart, changes nothing in a fleet that is at rest.

use std::collections::{BTreeMap, BTreeSet};

use fedsync_e2e::*;

use crate::{
    fleet::{EU, Fleet, KINDS, US},
    metrics::census,
    report::Report,
};

/// What an upgrade may add to the annotations of a source.
const RECORD: [&str; 2] = ["fedsync.io/kinds", "fedsync.io/depends-on"];
/// The parts of messages that an upgrade corrects: as the release has them, and as they are now.
const CORRECTED: [(&str, &str); 2] = [
    // The release said this also of its own copy that had lost its marks.
    (
        "it exists, and fedsync did not create it",
        "it exists without fedsync's marks: another made it, or replaced the copy, as `kubectl replace` does",
    ),
    // The release gave this advice without its cost.
    (
        "(a copy does not count), or set optional",
        "(one that fedsync wrote does not count), or set optional, which deletes the copies that it had",
    ),
];
/// These take seconds, by which time deletions have been judged and lazy status writes made.
const RETRIES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Allowed {
    Nothing,
    /// One write to each source's record, to each generated CRD, and to each status with a [`CORRECTED`] message.
    Upgrade,
}

/// Runs `event`, and reports every write and every change to an object that follows from it.
pub fn check(
    fleet: &Fleet,
    daemon: &mut Daemon,
    (what, allowed): (&str, Allowed),
    event: impl FnOnce(&mut Daemon),
    report: &mut Report,
) {
    let mut problems = Vec::from_iter(settle(fleet).err());
    let (before, counted) = (snapshot(fleet), census(daemon));
    fleet.links().iter().for_each(|link| link.proxy.clear_log());

    event(daemon);
    give_time(fleet);
    // On a busy machine it may still be catching up.
    if !counted.is_subset(&census(daemon)) {
        give_time(fleet);
    }
    let now = census(daemon);
    problems.extend(counted.difference(&now).map(|line| format!("the metrics no longer say {line}")));
    for link in fleet.links() {
        problems.extend(unexpected_requests(&link, allowed));
    }
    let after = snapshot(fleet);
    for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let [before, after] = [&before, &after].map(|objects| objects.get(name).unwrap_or(&Value::Null));
        differences(name, before, after, allowed, &mut problems);
    }
    report.check(before.len(), &format!("objects are left alone by {what}"), problems);
}

/// Waits until a whole [`give_time`] passes without a write.
fn settle(fleet: &Fleet) -> Result<(), String> {
    let mut writes = Vec::new();
    for _ in 0..5 {
        fleet.links().iter().for_each(|link| link.proxy.clear_log());
        give_time(fleet);
        writes = fleet.links().iter().flat_map(|link| unexpected_requests(link, Allowed::Nothing)).collect();
        if writes.is_empty() {
            return Ok(());
        }
    }
    writes.truncate(5);
    Err(format!("the fleet never came to rest: {}", writes.join("; ")))
}

/// Returns once the daemon has had its turn at all that it means to write. The copy that
/// [`crate::states`] keeps blocked serves as its clock.
pub fn give_time(fleet: &Fleet) {
    let retries = || fleet.s.member(US).proxy.matching(is_refused_by_quota).len();
    fleet.s.barrier_on(&[EU, US]);
    let seen = retries();
    eventually("the blocked copy to be retried", || retries() >= seen + RETRIES);
    fleet.s.barrier_on(&[EU, US]);
}

fn is_refused_by_quota(request: &Request) -> bool {
    request.code == Some(403) && request.method != "GET" && request.path.contains("/configmaps/blocked")
}

fn unexpected_requests(link: &Link, allowed: Allowed) -> Vec<String> {
    let mut once = BTreeSet::new();
    let mut is_expected = |request: &Request| match request.code {
        // The released role has no right to stored revisions, nor to look once for what is left of inventories.
        Some(403) if request.path.ends_with("/memberinventories") => once.insert(request.path.clone()),
        Some(403) => is_refused_by_quota(request) || (request.method == "GET" && request.query.contains("revision-of")),
        _ if !request.is_write() => true,
        // A new process has to try a failed copy once to learn that it still fails.
        _ if link.name != "host" => request.is_refused() && once.insert(request.path.clone()),
        // The snapshot tells whether a write to a source changed more than its record.
        _ => {
            let to_record = !request.path.ends_with("/status") && RECORD.iter().any(|key| body(request).contains(key));
            let to_crd = request.path.contains("/customresourcedefinitions/");
            let corrects =
                request.path.ends_with("/status") && CORRECTED.iter().any(|(_, now)| body(request).contains(now));
            allowed == Allowed::Upgrade && (to_record || to_crd || corrects) && once.insert(request.path.clone())
        }
    };
    let unexpected = link.proxy.requests().into_iter().filter(|request| !is_expected(request));
    unexpected.map(|request| format!("{}: {request:?} {}", link.name, entries(&request))).collect()
}

/// What a write to a source's status says of each member.
fn entries(request: &Request) -> String {
    let patch = request.json();
    let entries = items(&patch).iter().flat_map(|operation| items(&operation["value"]["clusters"]));
    entries.map(|entry| format!("[{}]", ["name", "state", "reason"].map(|key| text(&entry[key])).join(" "))).collect()
}

fn body(request: &Request) -> String {
    request.json().to_string()
}

/// By name: fedsync's objects on the host, and whatever the members hold of the federated kinds.
fn snapshot(fleet: &Fleet) -> BTreeMap<String, Value> {
    let name = |cluster: &str, kind: &str, object: &Value| {
        format!("{cluster}: {kind}/{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
    };
    let mut objects = BTreeMap::new();
    for object in fleet.own_objects() {
        let record: serde_json::Map<_, _> = RECORD.iter().map(|&key| (key.into(), Value::Null)).collect();
        let volatile = json!({"metadata": {"resourceVersion": null, "managedFields": null, "annotations": record}});
        objects.insert(name("host", text(&object["kind"]), &object), merged(object, volatile));
    }
    for member in fleet.s.members() {
        for (.., kind) in KINDS {
            let listed =
                member.within("").list(kind).into_iter().map(|object| (name(&member.name, kind, &object), object));
            objects.extend(listed.filter(|(name, _)| !name.contains(BARRIER) && !name.contains("/kube-")));
        }
    }
    objects
}

fn differences(at: &str, before: &Value, after: &Value, allowed: Allowed, found: &mut Vec<String>) {
    match (before, after) {
        _ if before == after => {}
        (Value::String(old), Value::String(new))
            if allowed == Allowed::Upgrade && CORRECTED.iter().any(|(was, now)| old.replace(was, now) == *new) => {}
        (Value::Object(old), Value::Object(new)) => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                differences(&format!("{at} {key}"), &before[key], &after[key], allowed, found);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                differences(&format!("{at} {index}"), old, new, allowed, found);
            }
        }
        _ => found.push(format!("{at} was {:.300}, and is {:.300}", before.to_string(), after.to_string())),
    }
}
