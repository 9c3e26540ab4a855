//! Which clusters the sources of a namespace may reach.

use super::ChartPrefix;
use crate::{
    api::ClusterChoice,
    model::{Cluster, SourceKey},
};

/// Binds namespaced sources.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tenancy {
    /// Impersonated when the source names none.
    pub service_account_name: Option<String>,
    /// None sets no bounds; an empty list lets no namespace reach any cluster.
    pub rules: Option<Vec<TenancyRule>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TenancyRule {
    /// Names, in which `*` stands for any text.
    pub namespaces: Vec<String>,
    pub choice: ClusterChoice,
    pub allow_adopt: bool,
    pub allow_hotfix: bool,
    pub charts: Vec<ChartPrefix>,
}

impl Tenancy {
    pub fn reaches(&self, namespace: &str, cluster: &Cluster) -> bool {
        self.allows(namespace, cluster, |_| true)
    }

    pub fn may_adopt(&self, namespace: &str, cluster: &Cluster) -> bool {
        self.allows(namespace, cluster, |rule| rule.allow_adopt)
    }

    /// Whether an annotation may take a source of the namespace past the cluster's freeze.
    pub fn may_hotfix(&self, namespace: &str, cluster: &Cluster) -> bool {
        self.allows(namespace, cluster, |rule| rule.allow_hotfix)
    }

    fn allows(&self, namespace: &str, cluster: &Cluster, grants: fn(&TenancyRule) -> bool) -> bool {
        let allows = |rule: &TenancyRule| grants(rule) && rule.covers(namespace, cluster);
        self.rules.as_ref().is_none_or(|rules| rules.iter().any(allows))
    }
}

/// Where the source may take charts from, for `cluster` or else for any.
pub fn allowed_charts(tenancy: Option<&Tenancy>, source: &SourceKey, cluster: Option<&Cluster>) -> Vec<ChartPrefix> {
    let namespace = source.namespace();
    let rules = tenancy.and_then(|tenancy| tenancy.rules.as_ref()).filter(|_| !namespace.is_empty());
    let Some(rules) = rules else { return vec![ChartPrefix::Any] };
    let covers = |rule: &&TenancyRule| cluster.map_or(rule.binds(namespace), |it| rule.covers(namespace, it));
    rules.iter().filter(covers).flat_map(|rule| rule.charts.clone()).collect()
}

impl TenancyRule {
    fn covers(&self, namespace: &str, cluster: &Cluster) -> bool {
        self.binds(namespace) && self.choice.matches(&cluster.name, &cluster.labels)
    }

    fn binds(&self, namespace: &str) -> bool {
        self.namespaces.iter().any(|pattern| matches(pattern, namespace))
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(prefix).and_then(|name| name.strip_suffix(suffix));
    between.and_then(|name| middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1))).is_some()
}
