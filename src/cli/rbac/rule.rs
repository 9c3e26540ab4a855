//! RBAC's rules, and the roles and bindings by which a source hands rights to others.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use crate::model::{Meta, kind_of};

pub const RBAC: &str = "rbac.authorization.k8s.io";

type Words = BTreeSet<String>;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    #[serde(skip_serializing_if = "Words::is_empty")]
    pub api_groups: Words,
    #[serde(skip_serializing_if = "Words::is_empty")]
    pub resources: Words,
    #[serde(skip_serializing_if = "Words::is_empty")]
    pub resource_names: Words,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Words::is_empty")]
    pub urls: Words,
    pub verbs: Words,
}

/// A role or a binding among a source's objects. Writing it takes more than the right to its kind.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Delegation {
    pub kind: String,
    /// Empty for all or for none.
    pub namespace: String,
    /// Empty if it is not known.
    pub name: String,
    pub grants: Grants,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grants {
    Rules(Vec<Rule>),
    /// A role's kind and name.
    Role(String, String),
    Unknown,
}

impl Rule {
    pub fn new(group: &str, resources: &[&str], verbs: &[&str]) -> Self {
        let words = |words: &[&str]| words.iter().map(ToString::to_string).collect();
        Self { api_groups: words(&[group]), resources: words(resources), verbs: words(verbs), ..Self::default() }
    }

    /// An empty name leaves it open to any.
    pub fn named(self, name: &str) -> Self {
        Self {
            resource_names: Some(name).filter(|name| !name.is_empty()).into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Whether it allows one of these verbs on one of these resources.
    pub fn allows(&self, group: &str, resources: &[&str], verbs: &[&str]) -> bool {
        let has = |own: &Words, asked: &[&str]| own.contains("*") || asked.iter().any(|word| own.contains(*word));
        has(&self.api_groups, &[group]) && has(&self.resources, resources) && has(&self.verbs, verbs)
    }

    /// `None` for one that no server accepts in such a role, and that would spoil the printed one too.
    fn read(rule: &Value, is_of_cluster: bool) -> Option<Self> {
        let words = |key: &str| -> Words {
            rule[key].as_array().into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect()
        };
        let [api_groups, resources, resource_names, urls, verbs] =
            ["apiGroups", "resources", "resourceNames", "nonResourceURLs", "verbs"].map(words);
        let is_valid = match urls.is_empty() {
            true => !api_groups.is_empty() && !resources.is_empty(),
            false => is_of_cluster && api_groups.is_empty() && resources.is_empty() && resource_names.is_empty(),
        };
        (is_valid && !verbs.is_empty()).then_some(Self { api_groups, resources, resource_names, urls, verbs })
    }
}

impl Grants {
    /// Those that [`Self::of`] reads.
    pub const FIELDS: &[&str] = &["rules", "aggregationRule", "roleRef"];

    /// In a `sensitive` object, a rule's names may be values from a Secret, and are left out.
    pub fn of(object: &Value, sensitive: bool) -> Self {
        if let (Some(kind), Some(name)) = (object["roleRef"]["kind"].as_str(), object["roleRef"]["name"].as_str()) {
            return Self::Role(kind.into(), name.into());
        }
        if !object["aggregationRule"].is_null() {
            return Self::Unknown;
        }
        let rules = object["rules"].as_array().into_iter().flatten();
        let rules = rules.filter_map(|rule| Rule::read(rule, object["kind"] == "ClusterRole"));
        Self::Rules(rules.map(|rule| if sensitive { rule.named("") } else { rule }).collect())
    }
}

impl Delegation {
    /// `None` if the object is neither a role nor a binding.
    pub fn of(object: &Value, namespace: &str, grants: Grants) -> Option<Self> {
        let kind = Some(kind_of(object)).filter(|kind| kind.group == RBAC)?.kind;
        let namespace = match kind.as_str() {
            "Role" | "RoleBinding" => namespace,
            "ClusterRole" | "ClusterRoleBinding" => "",
            _ => return None,
        };
        Some(Self { kind: kind.into(), namespace: namespace.into(), name: object.name().into(), grants })
    }
}
