//! Reads which quota or right is lacking from an API server's words.
//!
//! A reply may echo what a user wrote, so the classifier reads only at the place where the server's
//! own words begin (`at_start`). A status holds a reply that is classified already, perhaps behind
//! words of fedsync's, and is searched (`read`).

use std::sync::LazyLock;

use regex::Regex;

const ON_THE_HOST: &str = " on the host: ";

/// Starts the message of an agent that its own cluster refuses.
pub const CANNOT_KEEP_ORDERS: &str = "its agent cannot keep the orders in its own namespace";
/// Follows `cannot ` in the message of a relay that the host refuses.
pub const WRITE_ORDERS: &str = "write the orders in namespace";

/// The message for a request that the host refused, not a member. `doing` reads like "read the CRD".
pub fn refused_on_host(doing: &str, why: &str) -> String {
    format!("cannot {doing}{ON_THE_HOST}{why}")
}

/// Whether the message is one of [`refused_on_host`].
pub fn is_of_host(message: &str) -> bool {
    message.contains(ON_THE_HOST)
}

/// `exceeded quota: q, requested: pods=1, used: pods=4, limited: pods=4`
#[derive(Debug, PartialEq)]
pub struct Quota<'a> {
    pub name: &'a str,
    /// False while the server has not counted the kind for this quota yet.
    pub is_counted: bool,
    /// Empty unless all of them can be read.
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
    /// With Go's escapes; empty if the server does not say.
    pub user: &'a str,
    pub verb: &'a str,
    pub resource: &'a str,
    pub group: &'a str,
    /// Empty at the cluster scope.
    pub namespace: &'a str,
}

/// What stands between the quotes of a Go string literal, as `%q` prints it.
const ESCAPED: &str = r#"(?:[^"\\]|\\.)*"#;
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Compiles `text`, in which `QUOTED` stands for a Go string literal and `ESCAPED` for its inside.
pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(&text.replace("QUOTED", "\"ESCAPED\"").replace("ESCAPED", ESCAPED)).expect("the pattern is a constant")
}

/// The text without its quoted values.
pub(super) fn unquoted(text: &str) -> String {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| pattern("QUOTED"));
    VALUE.replace_all(text, "\"\"").into_owned()
}

/// Where the first match begins, and its groups.
fn groups<'a, const N: usize>(pattern: &Regex, text: &'a str) -> Option<(usize, [&'a str; N])> {
    let found = pattern.captures(text)?;
    let group = |index| found.get(index + 1).map_or("", |group: regex::Match<'a>| group.as_str());
    Some((found.get(0)?.start(), std::array::from_fn(group)))
}

fn at_start<T>(found: Option<(usize, T)>) -> Option<T> {
    found.filter(|(start, _)| *start == 0).map(|(_, it)| it)
}

impl<'a> Quota<'a> {
    pub fn read(message: &'a str) -> Option<Self> {
        Some(Self::find(message)?.1)
    }

    pub(super) fn at_start(text: &'a str) -> Option<Self> {
        at_start(Self::find(text))
    }

    fn find(text: &'a str) -> Option<(usize, Self)> {
        static QUOTA: LazyLock<Regex> = LazyLock::new(|| {
            pattern(concat!(
                r"(?i:(exceeded) quota|status unknown for quota): ([^\s,]+)",
                r"(?:, requested: (\S+), used: (\S+), limited: (\S+))?"
            ))
        });
        let (start, [exceeded, name, requested, used, limited]) = groups(&QUOTA, text)?;
        let pairs = |list: &'a str| list.split(',').filter_map(|pair| pair.split_once('='));
        let amount = |list, wanted| pairs(list).find(|(resource, _)| *resource == wanted).map(|(_, amount)| amount);
        let amounts = pairs(requested).map(|(resource, requested)| {
            let used = amount(used, resource).unwrap_or("0");
            Some(Amounts { resource, requested, used, limit: amount(limited, resource)? })
        });
        let amounts = amounts.collect::<Option<_>>().unwrap_or_default();
        Some((start, Self { name, is_counted: !exceeded.is_empty(), amounts }))
    }
}

impl<'a> Denial<'a> {
    /// The right that an authorizer found missing.
    pub fn read(message: &'a str) -> Option<Self> {
        Some(Self::find(message)?.1)
    }

    /// The right that would let a user grant rights that it does not hold itself, in `namespace`.
    pub fn read_escalation(message: &'a str, namespace: &'a str) -> Option<Self> {
        static HEAD: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"((cluster)?role(?:binding)?s)\.rbac\.authorization\.k8s\.io QUOTED is forbidden: (.*)")
        });
        let (_, [plural, cluster, rest]) = groups(&HEAD, message)?;
        Self::escalation_at_start(rest, plural, if cluster.is_empty() { namespace } else { "" })
    }

    /// `deployments.apps`, as kubectl takes it.
    pub fn resources(&self) -> String {
        match (self.verb, self.resource, self.group) {
            (_, resource, "") => resource.into(),
            // A RoleBinding may refer to either kind of role.
            ("bind", "roles", group) => format!("roles.{group},clusterroles.{group}"),
            (_, resource, group) => format!("{resource}.{group}"),
        }
    }

    pub(super) fn at_start(text: &'a str) -> Option<Self> {
        at_start(Self::find(text))
    }

    /// `plural` is of the object that was refused.
    pub(super) fn escalation_at_start(text: &'a str, plural: &'a str, namespace: &'a str) -> Option<Self> {
        static ESCALATION: LazyLock<Regex> = LazyLock::new(|| {
            pattern(concat!(
                r#"^(?:user "(ESCAPED)" \(groups=.*\) is attempting to grant RBAC permissions"#,
                r"|attempt to grant extra privileges|must have cluster-admin privileges to use the aggregationRule)"
            ))
        });
        let (_, [user]) = groups(&ESCALATION, text)?;
        let (verb, resource) = match plural {
            "rolebindings" => ("bind", "roles"),
            "clusterrolebindings" => ("bind", "clusterroles"),
            plural => ("escalate", plural),
        };
        Some(Self { user, verb, resource, group: RBAC_GROUP, namespace })
    }

    fn find(text: &'a str) -> Option<(usize, Self)> {
        static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
            pattern(concat!(
                r#"User "(ESCAPED)" cannot (\S+) resource "([^"]*)" in API group "([^"]*)""#,
                r#" (?:in the namespace "([^"]*)"|at the cluster scope)"#
            ))
        });
        let (start, [user, verb, resource, group, namespace]) = groups(&DENIAL, text)?;
        // The server names a Namespace as if it were inside itself, but only a ClusterRole can grant one.
        let namespace = if (group, resource) == ("", "namespaces") { "" } else { namespace };
        Some((start, Self { user, verb, resource, group, namespace }))
    }
}
