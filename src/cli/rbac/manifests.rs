//! The roles to apply, with their bindings.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    namespaces::Namespaces,
    rights::{Rights, service_account},
    rule::{RBAC, Rule},
};
use crate::{
    api::marks::RIGHTS_OF,
    model::{Hash, SourceKey, is_dns_label},
    view::names::{full_name, short_name},
};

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
        let mut metadata =
            json!({"name": name, "labels": {RIGHTS_OF: stem}, "annotations": {RIGHTS_OF: source.to_string()}});
        if !namespace.is_empty() {
            ensure!(is_dns_label(namespace), "{}: {namespace:?} is not the name of a namespace", full_name(source));
            metadata["namespace"] = namespace.as_str().into();
            namespaces.need(namespace);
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
