//! Compares what `diff` printed with what became of the objects. It knows none of fedsync's rules.

use std::collections::{BTreeMap, BTreeSet};

use fedsync_e2e::*;

const OWNER: &str = "fedsync.io/owner";
const ORPHANED_FROM: &str = "fedsync.io/orphaned-from";

/// A member, a kind and a name.
pub type Place = (String, String, String);
pub type Objects = BTreeMap<Place, Value>;

/// One change that `diff` printed.
pub struct Predicted<'a> {
    section: &'a Value,
    change: &'a Value,
}

/// `object` is `Kind/name`, perhaps with a group and a namespace in between.
pub fn place(member: &str, object: &str) -> Place {
    let (kind, name) = (object.split(['/', '.']).next(), object.rsplit('/').next());
    (member.into(), kind.unwrap_or_default().into(), name.unwrap_or_default().into())
}

pub fn predictions(sections: &Value) -> Vec<Predicted<'_>> {
    let sections = items(sections).iter();
    sections
        .flat_map(|section| items(&section["changes"]).iter().map(move |change| Predicted { section, change }))
        .collect()
}

impl Predicted<'_> {
    pub fn action(&self) -> &str {
        text(&self.change["action"])
    }

    pub fn refusal(&self) -> &str {
        text(&self.change["refusal"]["reason"])
    }

    fn place(&self) -> Place {
        place(text(&self.section["member"]), text(&self.change["object"]))
    }

    fn source(&self) -> &str {
        text(&self.section["source"])
    }

    fn waits_for_resumption(&self) -> bool {
        items(&self.section["terms"]).iter().any(|term| text(term).contains("is resumed"))
    }

    /// The marks pass to the new owner even if its content is then refused.
    fn is_handover(&self) -> bool {
        self.change["from"].is_string()
    }
}

/// While a source or a member is suspended, nothing of what waits for it is done.
pub fn check_waiting(predicted: &[Predicted], before: &Objects, after: &Objects) -> Vec<String> {
    let state =
        |object: Option<&Value>| object.map(|object| (uid(object).to_owned(), is_terminating(object), content(object)));
    let others: BTreeSet<Place> =
        predicted.iter().filter(|it| !it.waits_for_resumption()).map(Predicted::place).collect();
    let waiting = predicted.iter().map(Predicted::place).filter(|place| !others.contains(place));
    let touched = waiting.filter(|place| state(before.get(place)) != state(after.get(place)));
    touched.map(|place| format!("{place:?} did not wait for the resumption")).collect()
}

/// Each object went exactly as predicted, and no other was touched.
pub fn check_objects(predicted: &[Predicted], before: &Objects, after: &Objects) -> Vec<String> {
    let places: BTreeSet<Place> =
        before.keys().chain(after.keys()).cloned().chain(predicted.iter().map(Predicted::place)).collect();
    let check = |place: Place| {
        let here: Vec<&Predicted> = predicted.iter().filter(|it| it.place() == place).collect();
        check_object(&here, before.get(&place), after.get(&place)).err().map(|why| format!("{place:?}: {why}"))
    };
    places.into_iter().filter_map(check).collect()
}

fn check_object(predicted: &[&Predicted], before: Option<&Value>, after: Option<&Value>) -> Result<(), String> {
    let happened = happened(before, after);
    let effective: Vec<_> = predicted.iter().filter(|it| it.refusal().is_empty() || it.is_handover()).collect();
    let expected: Vec<&str> = effective.iter().map(|it| it.action()).collect();
    // Before an adoption is refused, it has taken the former tool's entry in `managedFields`.
    let tries_adoption = predicted.iter().any(|it| it.action() == "adopt");
    let happened = happened.filter(|word| !(*word == "rewrite" && tries_adoption));
    if expected != Vec::from_iter(happened) {
        return Err(format!("predicted {expected:?}, but saw {happened:?}"));
    }
    let (Some(predicted), Some(after)) = (effective.first(), after) else { return Ok(()) };
    if !matches!(predicted.action(), "delete" | "orphan") && owner(after) != Some(predicted.source().into()) {
        return Err(format!("it belongs to {:?}, not to {}", owner(after), predicted.source()));
    }
    if predicted.is_handover() && before.and_then(owner).as_deref() != predicted.change["from"].as_str() {
        return Err(format!("it did not come from {}", predicted.change["from"]));
    }
    let (old, new) = (before.map(content).unwrap_or_default(), content(after));
    let fields = items(&predicted.change["fields"]).iter().filter(|_| predicted.refusal().is_empty());
    let fields: BTreeMap<&str, &Value> = fields.map(|field| (text(&field["path"]), field)).collect();
    for (path, field) in &fields {
        let seen = (old.get(*path), new.get(*path));
        if seen != (field.get("old"), field.get("new")) {
            return Err(format!("predicted {field}, but saw {seen:?}"));
        }
    }
    // A new object also gets defaults, and a warning says that the list is not complete.
    let is_complete = !matches!(predicted.action(), "create" | "recreate") && predicted.change["warning"].is_null();
    let mut differing = old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path));
    match differing.find(|path| is_complete && !fields.contains_key(path.as_str())) {
        Some(path) => Err(format!("{path} changed unannounced")),
        None => Ok(()),
    }
}

/// In the words of `diff`; `rewrite` for a write that changed nothing.
fn happened(before: Option<&Value>, after: Option<&Value>) -> Option<&'static str> {
    let (before, after) = match (before, after) {
        (None, None) => return None,
        (None, Some(_)) => return Some("create"),
        (Some(_), None) => return Some("delete"),
        (Some(before), Some(after)) => (before, after),
    };
    let stamp = |object: &Value| object["metadata"]["annotations"]["fedsync.io/stamp"].clone();
    if uid(before) != uid(after) {
        Some("recreate")
    } else if is_terminating(after) && !is_terminating(before) {
        Some("delete")
    } else if owner(before) != owner(after) {
        Some(if after["metadata"]["annotations"][ORPHANED_FROM].is_string() { "orphan" } else { "adopt" })
    } else if content(before) != content(after) {
        Some("change")
    } else {
        // A source that comes back under another UID stamps its copies afresh.
        let version = |object: &Value| object["metadata"]["resourceVersion"].clone();
        (version(before) != version(after) && stamp(before) == stamp(after)).then_some("rewrite")
    }
}

/// A source shows one of the refusals that were predicted for it, or none if none was.
pub fn check_status(predicted: &[Predicted], source: &Value, members: &[&str], after: &Objects) -> Vec<String> {
    let (metadata, status) = (&source["metadata"], &source["status"]);
    let name = short_name(text(&source["kind"]), text(&metadata["namespace"]), text(&metadata["name"]));
    if status["observedGeneration"] != metadata["generation"] {
        return vec![format!("{name} has no status yet")];
    }
    let check = |member: &&str| {
        let refused = predicted.iter().filter(|it| it.source() == name && !it.refusal().is_empty());
        let refused: Vec<_> = refused.map(|it| (it.refusal(), it.place())).filter(|(_, at)| at.0 == *member).collect();
        let entry = member_status(source, member);
        let (reason, about) = (text(&entry["reason"]), place(member, text(&entry["object"])));
        // These are true without any change, so `diff` has no change to attach them to.
        let stands = match after.get(&about) {
            Some(copy) if reason == "Terminating" => is_terminating(copy) && entry["state"] == "Removing",
            Some(copy) if reason == "Suspended" => copy["metadata"]["annotations"]["fedsync.io/suspend"] == "true",
            _ => reason == "NotAllowed" && text(&entry["message"]).contains("no tenancy rule"),
        };
        let is_well = refused.is_empty() && (entry.is_null() || entry["state"] == "Synced");
        let is_predicted =
            refused.iter().any(|(predicted, at)| *predicted == reason && (about.2.is_empty() || *at == about));
        (!(stands || is_well || is_predicted))
            .then(|| format!("{name} in {member}: predicted {refused:?}, but saw {entry}"))
    };
    members.iter().filter_map(check).collect()
}

/// Exactly the removals that were predicted to be held are offered for approval.
pub fn check_holds(predicted: &[Predicted], held: &BTreeSet<Place>) -> Option<String> {
    let expected: BTreeSet<Place> =
        predicted.iter().filter(|it| it.refusal() == "DeletesHeld").map(Predicted::place).collect();
    (expected != *held).then(|| format!("predicted {expected:?} to be held, but saw {held:?}"))
}

fn short_name(kind: &str, namespace: &str, name: &str) -> String {
    match kind {
        "FederatedResource" => format!("fr/{namespace}/{name}"),
        "ClusterFederatedResource" => format!("cfr/{name}"),
        _ => format!("{}/{namespace}/{name}", kind.to_lowercase()),
    }
}

/// The object's owner, as `diff` names sources.
pub fn owner(object: &Value) -> Option<String> {
    let parts: Vec<&str> = object["metadata"]["annotations"][OWNER].as_str()?.split('/').collect();
    let kind = parts.first()?.split('.').next()?;
    Some(short_name(kind, parts.get(1)?, parts.last()?))
}

fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// The object's values by path, without fedsync's marks and the server's bookkeeping.
fn content(object: &Value) -> BTreeMap<String, Value> {
    fn flatten(path: String, value: &Value, leaves: &mut BTreeMap<String, Value>) {
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, value)| flatten(format!("{path}.{key}"), value, leaves))
            }
            Value::Array(list) if list.iter().any(Value::is_object) => {
                list.iter().enumerate().for_each(|(index, item)| flatten(format!("{path}[{index}]"), item, leaves))
            }
            Value::Null => {}
            _ => drop(leaves.insert(path, value.clone())),
        }
    }
    let mut leaves = BTreeMap::new();
    for path in ["data", "immutable", "spec", "metadata.labels", "metadata.annotations"] {
        flatten(path.into(), path.split('.').fold(object, |value, key| &value[key]), &mut leaves);
    }
    let marks = [
        "fedsync.io/federation",
        OWNER,
        "fedsync.io/stamp",
        ORPHANED_FROM,
        "fedsync.io/taken-over",
        "fedsync.io/earlier-content",
    ];
    leaves.retain(|path, _| !marks.iter().any(|mark| path.ends_with(mark)));
    leaves
}
