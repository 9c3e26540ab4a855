//! Reads back, from an API server's message in a status, which quota or right is lacking.

use std::sync::LazyLock;

use regex::Regex;

/// `exceeded quota: q, requested: pods=1, used: pods=4, limited: pods=4`
#[derive(Debug, PartialEq)]
pub struct Quota<'a> {
    pub name: &'a str,
    pub amounts: Vec<Amounts<'a>>,
}

/// The quantities of one resource, as the server wrote them.
#[derive(Debug, PartialEq)]
pub struct Amounts<'a> {
    pub resource: &'a str,
    pub requested: &'a str,
    pub used: &'a str,
    pub limit: &'a str,
}

/// `User "u" cannot patch resource "configmaps" in API group "" in the namespace "shop"`
#[derive(Debug, PartialEq)]
pub struct Denial<'a> {
    pub user: &'a str,
    pub verb: &'a str,
    pub resource: &'a str,
    pub group: &'a str,
    /// Empty at the cluster scope.
    pub namespace: &'a str,
}

fn groups<'a, const N: usize>(pattern: &LazyLock<Option<Regex>>, message: &'a str) -> Option<[&'a str; N]> {
    let found = pattern.as_ref()?.captures(message)?;
    Some(std::array::from_fn(|index| found.get(index + 1).map_or("", |group| group.as_str())))
}

impl<'a> Quota<'a> {
    pub fn read(message: &'a str) -> Option<Self> {
        static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r"exceeded quota: ([a-z0-9][-a-z0-9.]*), requested: (\S+), used: (\S+), limited: (\S+)").ok()
        });
        let [name, requested, used, limited] = groups(&PATTERN, message)?;
        let pairs = |list: &'a str| list.split(',').filter_map(|pair| pair.split_once('='));
        let amount = |list, wanted| pairs(list).find(|(resource, _)| *resource == wanted).map(|(_, amount)| amount);
        let amounts = pairs(requested).filter_map(|(resource, requested)| {
            Some(Amounts { resource, requested, used: amount(used, resource)?, limit: amount(limited, resource)? })
        });
        Some(Self { name, amounts: amounts.collect() })
    }
}

impl<'a> Denial<'a> {
    pub fn read(message: &'a str) -> Option<Self> {
        static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let right = r#"User "([^"]+)" cannot ([a-z]+) resource "([^"]+)" in API group "([^"]*)""#;
            Regex::new(&format!(r#"{right} (?:in the namespace "([^"]+)"|at the cluster scope)"#)).ok()
        });
        let [user, verb, resource, group, namespace] = groups(&PATTERN, message)?;
        // The server names a Namespace as if it were inside itself, but only a ClusterRole can grant one.
        let namespace = if (group, resource) == ("", "namespaces") { "" } else { namespace };
        Some(Self { user, verb, resource, group, namespace })
    }

    /// The right that would let a user grant rights that it does not hold itself.
    pub fn read_escalation(message: &'a str, namespace: &'a str) -> Option<Self> {
        static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let object = r#"(cluster)?role(binding)?s\.rbac\.authorization\.k8s\.io "[^"]*" is forbidden"#;
            Regex::new(&format!(r#"{object}: user "([^"]+)" .*is attempting to grant RBAC permissions"#)).ok()
        });
        let [cluster, binding, user] = groups(&PATTERN, message)?;
        let (verb, resource) = match (cluster, binding) {
            ("", "") => ("escalate", "roles"),
            // A RoleBinding may refer to either kind of role.
            ("", _) => ("bind", "roles,clusterroles"),
            (_, "") => ("escalate", "clusterroles"),
            _ => ("bind", "clusterroles"),
        };
        let namespace = if cluster.is_empty() { namespace } else { "" };
        Some(Self { user, verb, resource, group: "rbac.authorization.k8s.io", namespace })
    }

    /// `deployments.apps`.
    pub fn resources(&self) -> String {
        let qualified = |resource| {
            if self.group.is_empty() { String::from(resource) } else { format!("{resource}.{}", self.group) }
        };
        self.resource.split(',').map(qualified).collect::<Vec<_>>().join(",")
    }
}

/// The namespace of a status entry's `object`, which names it only outside the source's own.
pub fn namespace_of<'a>(object: &'a str, source_namespace: &'a str) -> &'a str {
    match object.split('/').collect::<Vec<_>>()[..] {
        [_, namespace, _] => namespace,
        _ => source_namespace,
    }
}
