//! One case: a manifest, another writer's change to its copy, and an edit.

use std::sync::Mutex;

use fedsync_e2e::*;

use super::{
    oracle::{Expected, Touched, as_meant, leaves, shared, touched},
    recipes::{Dice, Recipes, roll},
};

const SOURCE: &str = "ClusterFederatedResource";

/// The limits of docs/synced.md that the recipes reach: the end of a path, and the warning that excuses it.
const LIMITS: [(&str, &str); 4] = [
    ("/ingressClassName", "ingressClassName was not given its default anew"),
    ("/imagePullPolicy", "imagePullPolicy was not given its default anew"),
    ("/policyTypes", "policyTypes was not given its default anew"),
    ("/activeDeadlineSeconds", "added spec.activeDeadlineSeconds"),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Way {
    /// A `PUT` of the copy with a second manifest merged in.
    Update,
    Patch,
    Apply,
    /// A `PUT` of a second manifest, with fedsync's marks.
    Replace,
    /// The copy loses its `managedFields`, and is made anew if fedsync is down.
    Restore,
}

/// A manifest, and what the server makes of creating it.
pub struct Version {
    manifest: Value,
    created: Value,
}

pub struct Case {
    pub name: String,
    pub way: Way,
    manager: &'static str,
    strict: bool,
    pub a: Version,
    pub b: Version,
    other: Value,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    uid: String,
    touched: Touched,
    /// Every warning that the source has shown.
    warnings: String,
}

impl Case {
    pub fn new(recipes: &Recipes, member: &Api, number: u64) -> Self {
        let (name, kind) = (format!("case-{number}"), number as usize % recipes.count());
        let valid = |dice: Dice| {
            let mut manifest = recipes.draw(kind, &name, dice);
            manifest["metadata"]["namespace"] = member.namespace.clone().into();
            // A copy has a label, so it never inherits those of its template.
            let label = json!({"metadata": {"labels": {"fedsync.io/federation": "any"}}});
            let mut labelled = as_meant(&manifest);
            labelled["metadata"] = merged(json!({"metadata": labelled["metadata"]}), label)["metadata"].take();
            let reply = member.dry_run(labelled);
            reply.is_ok().then(|| Version { manifest, created: reply.json() }).ok_or(reply.text)
        };
        let first = |mut tries: Box<dyn Iterator<Item = (Dice, Result<Version, String>)> + '_>| {
            let mut refusal = String::new();
            let found = tries.find_map(|(dice, it)| Some((dice, it.map_err(|text| refusal = text).ok()?)));
            found.unwrap_or_else(|| panic!("recipe {kind} gives nothing valid: {refusal}"))
        };
        let seeds = (0..50).map(|attempt| Dice { seed: roll((number, attempt)), variant: None });
        let (dice, a) = first(Box::new(seeds.map(|dice| (dice, valid(dice)))));
        let [b, other] = [100, 200].map(|start| {
            let variants = (start..start + 50).map(|variant| Dice { variant: Some(variant), ..dice });
            first(Box::new(variants.map(|dice| (dice, valid(dice))))).1
        });
        let pick = |what: &str, choices: usize| roll((number, what)) as usize % choices;
        Self {
            way: [Way::Update, Way::Patch, Way::Apply, Way::Replace, Way::Restore][pick("way", 5)],
            manager: ["kubectl-edit", "operator"][pick("manager", 2)],
            strict: pick("strict", 3) == 0,
            other: as_meant(&other.manifest),
            name,
            a,
            b,
            seen: Mutex::default(),
        }
    }

    pub fn kind(&self) -> &str {
        text(&self.a.manifest["kind"])
    }

    pub fn story(&self, member: &Api) -> String {
        let Self { way, manager, strict, a, b, other, seen, .. } = self;
        let (touched, live) = (&seen.lock().unwrap().touched, member.request("GET", &path(member, &b.manifest), None));
        let change = format!("{way:?} by {manager}: {other}\n  which changed {touched:?}");
        format!("  A, strict {strict}: {}\n  {change}\n  B: {}\n  copy: {}", a.manifest, b.manifest, live.text.trim())
    }

    /// Whether only the member knows what the edited manifest means, which a restart may ask once.
    pub fn is_ambiguous(&self) -> bool {
        let spec = self.b.manifest["spec"].to_string();
        text(&self.b.manifest["apiVersion"]).contains("example.com") && (spec.contains(":null") || spec.contains("{}"))
    }

    /// Whether `Strict` has an addition left to remove, which each new process tries once.
    pub fn keeps_an_addition(&self, entry: &Value) -> bool {
        self.strict && entry["warnings"].to_string().contains(LIMITS[3].1)
    }

    /// Whether its status has named one of the manual's limits.
    pub fn met_a_limit(&self) -> bool {
        let warnings = &self.seen.lock().unwrap().warnings;
        warnings.contains("its default anew") || (self.strict && warnings.contains(LIMITS[3].1))
    }

    pub fn federate(&self, host: &Api) {
        let drift = if self.strict { "Strict" } else { "Repair" };
        let spec = json!({"placement": {"clusterSelector": {}}, "drift": drift, "resources": [self.a.manifest]});
        host.create(
            json!({"apiVersion": "fedsync.io/v1alpha1", "kind": SOURCE, "metadata": {"name": self.name}, "spec": spec}),
        );
    }

    /// A merge patch would drop the nulls, and an apply would alter some characters.
    pub fn edit(&self, host: &Api) {
        let patch = json!([{"op": "replace", "path": "/spec/resources/0", "value": self.b.manifest}]);
        host.send(
            "PATCH",
            &host.path(SOURCE, &self.name),
            &[("content-type", "application/json-patch+json")],
            Some(&patch),
        )
        .ok();
    }

    /// Returns whether the server took the change.
    pub fn interfere(&self, member: &Api, is_down: bool) -> bool {
        let read = |manifest: &Value| member.request("GET", &path(member, manifest), None).ok();
        let (before, live) = (read(&self.a.manifest), read(&self.other));
        let target = format!("{}?fieldManager={}", path(member, &self.other), self.manager);
        let reply = match self.way {
            Way::Update => member.request("PUT", &target, Some(&merged(live.clone(), self.other.clone()))),
            Way::Patch => member.request("PATCH", &target, Some(&self.other)),
            Way::Apply => member.try_apply_as(self.manager, self.other.clone()),
            Way::Replace => {
                let mut object = self.other.clone();
                object["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
                for map in ["labels", "annotations"] {
                    for (key, value) in live["metadata"][map].as_object().unwrap() {
                        if key.starts_with("fedsync.io/") {
                            object["metadata"][map][key] = value.clone();
                        }
                    }
                }
                member.request("PUT", &target, Some(&object))
            }
            // These two would stay until a controller let them go, and a Job's selector names its UID.
            Way::Restore
                if is_down
                    && before["metadata"]["finalizers"].is_null()
                    && !["Namespace", "Job"].contains(&self.kind()) =>
            {
                member.request("DELETE", &format!("{}?propagationPolicy=Background", path(member, &before)), None).ok();
                let server_fields = json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null}});
                member.try_create(merged(before.clone(), server_fields))
            }
            Way::Restore => member.request("PATCH", &target, Some(&json!({"metadata": {"managedFields": [{}]}}))),
        };
        let mut seen = self.seen.lock().unwrap();
        seen.uid = uid(if reply.is_ok() { reply.json() } else { before.clone() });
        if reply.is_ok() && self.way != Way::Restore {
            seen.touched = touched(&live, &reply.json());
            if self.way == Way::Apply {
                seen.touched.extend(shared(&self.other, &reply.json(), &self.a.manifest));
            }
        }
        reply.is_ok()
    }

    /// Each way in which the copy or the status is wrong, now that the source says `version`.
    pub fn faults(&self, host: &Api, member: &Api, version: &Version) -> Vec<String> {
        let (source, mut seen) = (host.get(SOURCE, &self.name), self.seen.lock().unwrap());
        let entry = &source["status"]["clusters"][0];
        seen.warnings += &entry["warnings"].to_string();
        let reply = member.request("GET", &path(member, &version.manifest), None);
        if source["status"]["observedGeneration"] != source["metadata"]["generation"] || !reply.is_ok() {
            return vec![format!("it has not been written: {entry}")];
        }
        let live = reply.json();
        if entry["state"] != "Synced" {
            let rest = merged(live, undone(&self.a.manifest));
            let is_true = entry["reason"] == "Immutable" && !is_replaceable(member, &version.manifest, &rest);
            return Vec::from_iter((!is_true).then(|| format!("it is not Synced: {entry}")));
        }
        let removes = self.strict && self.manager.starts_with("kubectl");
        let mut touched = seen.touched.clone();
        touched.retain(|_, left| left.is_none() || !removes);
        let leaves_of_new = leaves(&version.created);
        // What a warning names is no silent difference.
        for (path, name) in LIMITS {
            let leaves = leaves(&live);
            let is_named = seen.warnings.contains(name);
            let paths = leaves.keys().chain(leaves_of_new.keys()).filter(|it| is_named && it.ends_with(path));
            touched.extend(paths.map(|path| (path.clone(), leaves.get(path).cloned())));
        }
        if seen.warnings.contains("but for spec.replicas") {
            touched.insert("/spec/replicas".into(), self.a.manifest.pointer("/spec/replicas").cloned());
        }
        let try_out = |object: &Value| {
            let reply = member.request("PUT", &format!("{}?dryRun=All", path(member, object)), Some(object));
            reply.is_ok().then(|| reply.json())
        };
        let (manifest, created) = (&version.manifest, &version.created);
        let expected = Expected { manifest, created, touched: &touched, try_out: &try_out };
        let mut faults = expected.faults(&live);
        if !seen.uid.is_empty() && seen.uid != uid(live.clone()) {
            faults.push("its UID has changed".into());
        }
        if std::ptr::eq(version, &self.a) && !seen.warnings.contains("without removing") {
            let lost = expected.losses(&live);
            faults.extend(lost.iter().map(|path| format!("the other writer lost {path}, with no warning")));
        }
        faults
    }

    pub fn remove(&self, host: &Api, member: &Api) {
        member.request("DELETE", &format!("{}?propagationPolicy=Background", path(member, &self.a.manifest)), None);
        host.force_delete(SOURCE, &self.name);
    }
}

fn path(member: &Api, manifest: &Value) -> String {
    let kind = format!("{}/{}", text(&manifest["apiVersion"]), text(&manifest["kind"]));
    member.path(&kind, text(&manifest["metadata"]["name"]))
}

fn uid(object: Value) -> String {
    text(&object["metadata"]["uid"]).into()
}

/// The merge patch that removes what `manifest` sets.
fn undone(manifest: &Value) -> Value {
    manifest.as_object().map_or(Value::Null, |map| map.iter().map(|(key, it)| (key.clone(), undone(it))).collect())
}

/// Whether the server would take the manifest in the copy's place, alone or with the `rest` of the copy.
fn is_replaceable(member: &Api, manifest: &Value, rest: &Value) -> bool {
    let version = json!({"metadata": {"resourceVersion": rest["metadata"]["resourceVersion"]}});
    let objects = [merged(as_meant(manifest), version), merged(rest.clone(), as_meant(manifest))];
    objects
        .iter()
        .any(|object| member.request("PUT", &format!("{}?dryRun=All", path(member, manifest)), Some(object)).is_ok())
}
