//! The objects to apply: namespaces, and then roles with their bindings.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    rights::{Rights, service_account},
    rule::{RBAC, Rule},
    uses::Uses,
};
use crate::{
    api::marks,
    model::{Hash, SourceKey, is_dns_label},
    rules::orphan_note,
    view::{
        names::{full_name, short_name},
        text::some_of,
    },
};

/// On each role and binding, with one value for each source.
pub const LABEL: &str = "fedsync.io/rights-of";
/// Every cluster has these namespaces.
const BUILT_IN: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/// The namespaces that the roles are in. A Role cannot be applied before its namespace is there.
pub struct Namespaces {
    are_skipped: bool,
    needed: BTreeSet<String>,
    /// Those that are a source's objects, with the note that lets this source take each over.
    /// Without one, the namespace must be left for fedsync to create.
    brought: BTreeMap<String, (SourceKey, Option<String>)>,
}

impl Namespaces {
    pub fn new(are_skipped: bool) -> Self {
        Self { are_skipped, needed: BTreeSet::new(), brought: BTreeMap::new() }
    }

    pub fn bring(&mut self, source: &SourceKey, uses: &Uses, federation: Option<&str>) {
        for name in uses.brought.iter().filter(|name| !uses.adopts && !BUILT_IN.contains(&name.as_str())) {
            let note = federation.map(|federation| orphan_note(federation, source));
            self.brought.entry(name.clone()).or_insert((source.clone(), note));
        }
    }

    pub fn must_stay_absent(&self, name: &str) -> bool {
        !self.are_skipped && self.brought.get(name).is_some_and(|(_, note)| note.is_none())
    }

    fn printed(&self) -> impl Iterator<Item = &String> {
        self.needed.iter().filter(|name| !self.are_skipped && !BUILT_IN.contains(&name.as_str()))
    }

    pub fn objects(&self) -> Vec<Value> {
        let object = |name: &String| {
            let mut object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            if let Some((_, Some(note))) = self.brought.get(name) {
                object["metadata"]["annotations"] = json!({marks::ORPHANED_FROM: note});
            }
            object
        };
        self.printed().map(object).collect()
    }

    pub fn notes(&self) -> Vec<String> {
        let brought = self.brought.iter().filter_map(|(name, (source, _))| {
            let start = format!("{}: it brings the namespace {name}", full_name(source));
            if self.must_stay_absent(name) {
                Some(format!("warning: {start}, so rights there are granted across the cluster; --config avoids that"))
            } else {
                let is_printed = self.printed().any(|printed| printed == name);
                is_printed.then(|| format!("note: {start}, which is marked for it to take over, even if it exists"))
            }
        });
        let printed = self.printed().next().map(|_| {
            format!(
                "warning: a bare Namespace is printed for {}, in case it is missing. If `kubectl apply` has given it \
                 labels or annotations, applying this removes them: use --skip-namespaces then",
                some_of(self.printed(), 5)
            )
        });
        brought.chain(printed).collect()
    }
}

/// A role is named after its rules, so that applying a later one takes nothing away: copies of a kind or in a
/// namespace that an edit dropped must still be deleted, and a rollback may bring them back.
pub fn roles(source: &SourceKey, rights: &Rights<'_>, namespaces: &mut Namespaces) -> Result<Vec<Value>> {
    let digest = |text: String| format!("{:.10}", Hash::of_bytes(text.as_bytes()).to_string());
    let readable = short_name(source).replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let stem = format!("{readable:.32}-{}", digest(source.to_string()));
    let mut objects = Vec::new();
    for ((namespace, user), rules) in &rights.rules {
        let rules = json!(compact(rules));
        let name = format!("fedsync-{stem}-{}", digest(json!([user, rules]).to_string()));
        let mut metadata = json!({"name": name, "labels": {LABEL: stem}, "annotations": {LABEL: source.to_string()}});
        if !namespace.is_empty() {
            ensure!(is_dns_label(namespace), "{}: {namespace:?} is not the name of a namespace", full_name(source));
            metadata["namespace"] = namespace.as_str().into();
            namespaces.needed.insert(namespace.clone());
        }
        let subject = match service_account(user) {
            Some((namespace, name)) => json!({"kind": "ServiceAccount", "namespace": namespace, "name": name}),
            None => json!({"apiGroup": RBAC, "kind": "User", "name": user}),
        };
        let (version, kind) = (format!("{RBAC}/v1"), if namespace.is_empty() { "ClusterRole" } else { "Role" });
        objects.push(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}));
        objects.push(json!({
            "apiVersion": version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [subject],
        }));
    }
    Ok(objects)
}

/// Joins the rules that differ only in their resources.
fn compact(rules: &BTreeSet<Rule>) -> Vec<Rule> {
    let mut joined: BTreeMap<Rule, BTreeSet<String>> = BTreeMap::new();
    for rule in rules {
        joined.entry(Rule { resources: BTreeSet::new(), ..rule.clone() }).or_default().extend(rule.resources.clone());
    }
    joined.into_iter().map(|(rule, resources)| Rule { resources, ..rule }).collect()
}
