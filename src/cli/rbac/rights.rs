//! Who needs which rule where, for what one source does.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    plurals::Plurals,
    rule::{Delegation, Grants, RBAC, Rule},
    uses::{Access, Uses},
};
use crate::api::GROUP;

/// Copies are watched and read by fedsync itself, whoever writes them.
const SEE: &[&str] = &["get", "list", "watch"];
const LOOK_UP: &[&str] = &["list", "watch"];
const WRITE: &[&str] = &["create", "patch", "delete"];
const REMOVE: &[&str] = &["patch", "delete"];

/// The built-in roles that reach the Secrets and accounts of where they are bound.
const MIGHTY_ROLES: [&str; 3] = ["cluster-admin", "admin", "edit"];

pub struct Rights<'a> {
    /// By namespace, which is empty for the whole cluster, and user.
    pub rules: BTreeMap<(String, &'a str), BTreeSet<Rule>>,
    writer: &'a str,
}

impl<'a> Rights<'a> {
    /// `account` is whom `fedsync` impersonates for writes.
    pub fn new(uses: &Uses, plurals: &Plurals, fedsync: &'a str, account: Option<&'a str>) -> Self {
        let writer = account.unwrap_or(fedsync);
        let mut rights = Self { rules: BTreeMap::new(), writer };
        for (kind, namespace, access) in &uses.kinds {
            let Some(plural) = plurals.get(kind) else { continue };
            let namespace = if plural.namespaced == Some(false) { "" } else { namespace };
            let is_ours = kind.group == GROUP || kind.group.ends_with(".fedsync.io");
            // fedsync refuses these itself, though they may stand in the record.
            if uses.home.is_some() && (namespace.is_empty() || is_ours) {
                continue;
            }
            let (own, writes) = match access {
                Access::Read => (LOOK_UP, None),
                Access::Remove => (SEE, Some(REMOVE)),
                Access::Write => (SEE, Some(WRITE)),
            };
            let rule = |verbs| Rule::new(&kind.group, &[&plural.name], verbs);
            rights.add(namespace, fedsync, rule(own));
            writes.into_iter().for_each(|verbs| rights.add(namespace, writer, rule(verbs)));
        }
        let is_in_reach = |it: &&Delegation| uses.home.is_none() || !it.namespace.is_empty();
        uses.delegations.iter().filter(is_in_reach).for_each(|it| rights.delegate(it, &uses.delegations));
        if uses.creates_namespaces {
            rights.add("", writer, Rule::new("", &["namespaces"], &["create"]));
        }
        if let Some((namespace, name)) = account.and_then(service_account) {
            rights.add(namespace, fedsync, Rule::new("", &["serviceaccounts"], &["impersonate"]).named(name));
        }
        rights
    }

    /// Holding a role's own rules is less than `escalate`, which allows any, and it allows binding that role too.
    fn delegate(&mut self, Delegation { kind, namespace, name, grants }: &Delegation, all: &BTreeSet<Delegation>) {
        let plural = |kind: &str| if kind == "Role" { "roles" } else { "clusterroles" };
        let rules = match (kind.as_str(), grants) {
            ("Role" | "ClusterRole", Grants::Rules(rules)) => rules.clone(),
            ("Role" | "ClusterRole", _) => vec![Rule::new(RBAC, &[plural(kind)], &["escalate"]).named(name)],
            (_, Grants::Role(kind, name)) => {
                let place = if kind == "Role" { namespace.as_str() } else { "" };
                let mut own = all.iter().filter(|it| (&it.kind, &it.name, &*it.namespace) == (kind, name, place));
                let is_held = own.clone().next().is_some() && own.all(|it| matches!(it.grants, Grants::Rules(_)));
                Vec::from_iter((!is_held).then(|| Rule::new(RBAC, &[plural(kind)], &["bind"]).named(name)))
            }
            (_, Grants::Unknown) => vec![Rule::new(RBAC, &["roles", "clusterroles"], &["bind"])],
            (_, Grants::Rules(_)) => Vec::new(),
        };
        rules.into_iter().for_each(|rule| self.add(namespace, self.writer, rule));
    }

    /// The rules of a stored revision are not at hand, so it gets the verb that stands for any.
    pub fn add_for_rollback(&mut self, escalations: &BTreeSet<(String, String, String)>) {
        for (verb, resource, namespace) in escalations {
            let resources = if verb == "bind" { &["roles", "clusterroles"][..] } else { &[&**resource] };
            self.add(namespace, self.writer, Rule::new(RBAC, resources, &[verb]));
        }
    }

    /// Grants across the cluster what cannot be granted in a namespace.
    pub fn widen(&mut self, is_absent: impl Fn(&str) -> bool) {
        for ((namespace, user), rules) in std::mem::take(&mut self.rules) {
            let namespace = if is_absent(&namespace) { "" } else { &namespace };
            rules.into_iter().for_each(|rule| self.add(namespace, user, rule));
        }
    }

    fn add(&mut self, namespace: &str, user: &'a str, mut rule: Rule) {
        let rules = self.rules.entry((namespace.into(), user)).or_default();
        let target = |rule: &Rule| Rule { verbs: BTreeSet::new(), ..rule.clone() };
        // Rules that differ only in their verbs stand side by side.
        let same = rules.range(target(&rule)..).next().filter(|other| target(other) == target(&rule)).cloned();
        rule.verbs.extend(same.and_then(|same| rules.take(&same)).into_iter().flat_map(|same| same.verbs));
        rules.insert(rule);
    }

    /// One for each user and place whose rules come to those of an administrator.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.rules.iter().filter_map(|((namespace, user), rules)| {
            let why = rules.iter().find_map(|rule| as_good_as_admin(rule, namespace.is_empty()))?;
            let place = if namespace.is_empty() { "the cluster".into() } else { format!("namespace {namespace}") };
            Some(format!("warning: this makes {user} as good as an administrator of {place}: it may {why}"))
        })
    }
}

/// The namespace and name in a ServiceAccount's user name.
pub fn service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix("system:serviceaccount:")?.split_once(':')
}

fn as_good_as_admin(rule: &Rule, is_wide: bool) -> Option<&'static str> {
    const ROLES: &[&str] = &["roles", "clusterroles"];
    let is_open = rule.resource_names.is_empty();
    let is_mighty = is_open || MIGHTY_ROLES.iter().any(|role| rule.resource_names.contains(*role));
    let workloads = [
        ("", &["pods", "replicationcontrollers"][..]),
        ("apps", &["deployments", "statefulsets", "daemonsets", "replicasets"]),
        ("batch", &["jobs", "cronjobs"]),
    ];
    let webhooks = ["mutatingwebhookconfigurations", "mutatingadmissionpolicies"];
    let cases = [
        (rule.allows(RBAC, ROLES, &["escalate"]), "put any right into a role"),
        (is_mighty && rule.allows(RBAC, ROLES, &["bind"]), "bind an administrator's role"),
        (is_open && rule.allows("", &["users", "groups", "serviceaccounts"], &["impersonate"]), "act as anyone"),
        (is_wide && is_open && rule.allows("", &["secrets"], SEE), "read every Secret"),
        (
            is_wide && is_open && workloads.iter().any(|(group, kinds)| rule.allows(group, kinds, &["create"])),
            "run pods as any account",
        ),
        (is_wide && rule.allows("admissionregistration.k8s.io", &webhooks, WRITE), "alter every request"),
    ];
    cases.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why)
}
