//! Which clusters a source goes to, and as whom it writes there. The CLI asks the same questions.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use crate::{
    api::{ClusterChoice, Reason},
    config::Tenancy,
    model::{Cluster, Failure, is_dns_subdomain},
    rules::PlacementFacts,
    source::Cleanup,
};

/// Everything that decides where one source goes.
#[derive(Debug, Clone, Copy)]
pub struct Chooser<'a> {
    pub placement: &'a ClusterChoice,
    /// An instance's own placement.
    pub narrowed: Option<&'a ClusterChoice>,
    /// Empty for a cluster-scoped source, which tenancy does not bind.
    pub namespace: &'a str,
    pub tenancy: Option<&'a Tenancy>,
}

/// Whether a cluster is chosen, and why not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Chosen,
    NotNamed,
    NotSelected,
    NarrowedOut,
    Denied,
    Drained,
}

/// What a placement makes of all registered clusters.
pub struct Survey {
    /// One for each cluster, in order.
    pub verdicts: Vec<Verdict>,
    pub facts: PlacementFacts,
}

impl Chooser<'_> {
    /// `clusters` are all that are registered, each with whether it is drained.
    pub fn survey<'a>(&self, clusters: impl Iterator<Item = (&'a Cluster, bool)> + Clone) -> Survey {
        // Searching the lists for each cluster would cost the square of the fleet.
        let lists = [Some(self.placement), self.narrowed].map(|choice| {
            choice.and_then(|it| it.clusters.as_ref()).map(|names| HashSet::<_>::from_iter(names.iter()))
        });
        let verdict = |(cluster, drained): (&Cluster, bool)| {
            let is_named = lists.each_ref().map(|names| names.as_ref().is_none_or(|it| it.contains(&cluster.name)));
            self.judge(cluster, drained, is_named)
        };
        let verdicts: Vec<_> = clusters.clone().map(verdict).collect();
        let registered = LazyCell::new(|| BTreeSet::from_iter(clusters.map(|(cluster, _)| cluster.name.as_str())));
        let choices: Vec<_> = std::iter::once(self.placement).chain(self.narrowed).collect();
        let facts =
            PlacementFacts::new(&choices, |name| registered.contains(name), !verdicts.contains(&Verdict::Chosen));
        Survey { verdicts, facts }
    }

    pub fn verdict(&self, cluster: &Cluster, drained: bool) -> Verdict {
        let is_named = [Some(self.placement), self.narrowed]
            .map(|choice| choice.and_then(|it| it.clusters.as_ref()).is_none_or(|names| names.contains(&cluster.name)));
        self.judge(cluster, drained, is_named)
    }

    /// `is_named` says for the placement and for the instance's own whether its list, if any, has the cluster.
    fn judge(&self, cluster: &Cluster, drained: bool, is_named: [bool; 2]) -> Verdict {
        let selects =
            |choice: &ClusterChoice| choice.cluster_selector.as_ref().is_none_or(|it| it.matches(&cluster.labels));
        if !is_named[0] {
            Verdict::NotNamed
        } else if !selects(self.placement) {
            Verdict::NotSelected
        } else if !is_named[1] || !self.narrowed.is_none_or(selects) {
            Verdict::NarrowedOut
        } else if self.binding().is_some_and(|tenancy| !tenancy.reaches(self.namespace, cluster)) {
            Verdict::Denied
        } else if drained {
            Verdict::Drained
        } else {
            Verdict::Chosen
        }
    }

    /// The names that are asked for: those on every list that is given.
    pub fn named(&self) -> BTreeSet<&str> {
        let sets = self.lists().map(|names| names.iter().map(String::as_str).collect::<BTreeSet<_>>());
        sets.reduce(|all, names| &all & &names).unwrap_or_default()
    }

    /// Those of [`Self::named`] that are no registered cluster.
    pub fn unknown(&self, is_registered: impl Fn(&str) -> bool) -> Vec<&str> {
        self.named().into_iter().filter(|name| !is_registered(name)).collect()
    }

    fn lists(&self) -> impl Iterator<Item = &Vec<String>> {
        std::iter::once(self.placement).chain(self.narrowed).filter_map(|choice| choice.clusters.as_ref())
    }

    fn binding(&self) -> Option<&Tenancy> {
        self.tenancy.filter(|_| !self.namespace.is_empty())
    }
}

/// The user that a source in `namespace` impersonates in members, if any.
pub fn identity(namespace: &str, cleanup: &Cleanup, tenancy: Option<&Tenancy>) -> Result<Option<Arc<str>>, Failure> {
    let Cleanup { account, account_namespace, .. } = cleanup;
    if !namespace.is_empty() && !account_namespace.is_empty() && &**account_namespace != namespace {
        let message = "serviceAccountNamespace: a namespaced source may use only the accounts of its own namespace";
        return Err(Failure::new(Reason::NotAllowed, message));
    }
    let default = tenancy.filter(|_| !namespace.is_empty()).and_then(|tenancy| tenancy.service_account_name.as_deref());
    let Some(name) = Some(&**account).filter(|name| !name.is_empty()).or(default) else {
        return Ok(None);
    };
    let namespace = if namespace.is_empty() { account_namespace } else { namespace };
    if namespace.is_empty() {
        let message = "serviceAccountNamespace: a cluster-scoped source must give it with serviceAccountName";
        return Err(Failure::new(Reason::Invalid, message));
    }
    for (field, text) in [("serviceAccountName", name), ("serviceAccountNamespace", namespace)] {
        if !is_dns_subdomain(text) {
            return Err(Failure::new(Reason::Invalid, format!("{field}: {text:?} is not a Kubernetes name")));
        }
    }
    Ok(Some(format!("system:serviceaccount:{namespace}:{name}").into()))
}

/// Who cleans up for a source whose account cannot be used. A namespaced source keeps to its namespace's
/// accounts or tenancy's default. A cluster-scoped one, which tenancy does not bind, falls back on fedsync's own.
pub(super) fn fallback_identity(namespace: &str, cleanup: &Cleanup, tenancy: Option<&Tenancy>) -> Option<Arc<str>> {
    let own_namespace = Cleanup { account_namespace: "".into(), ..cleanup.clone() };
    identity(namespace, &own_namespace, tenancy).or_else(|_| identity(namespace, &Cleanup::default(), tenancy)).ok()?
}
