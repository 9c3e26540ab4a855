//! The members that a preview places sources on.

use std::{collections::BTreeSet, sync::Arc};

use super::labels::unlabelled;
use crate::{
    config::{ClusterConfig, Config, Tenancy},
    model::Cluster,
    view::MemberView,
};

/// The registered members, from the config file or from the host.
#[derive(Default)]
pub struct Clusters {
    /// Sorted by name, each with whether it is drained.
    pub(super) clusters: Vec<(Arc<Cluster>, bool)>,
    /// Inventories may give further ones.
    pub is_partial: bool,
    pub tenancy: Option<Tenancy>,
}

impl Clusters {
    pub fn of_config(config: &Config) -> Self {
        Self { is_partial: !config.inventories.is_empty(), ..Self::of_entries(config.clusters.iter(), config, &[]) }
    }

    /// `members` tell which are drained by hand, or stand by.
    pub fn of_entries<'a>(
        entries: impl Iterator<Item = &'a ClusterConfig>,
        config: &Config,
        members: &[MemberView],
    ) -> Self {
        let idle =
            BTreeSet::from_iter(members.iter().filter(|it| it.asks_for_drain || it.stands_by()).map(|it| &it.name));
        let clusters = entries.map(|entry| (entry.cluster.clone(), entry.drain || idle.contains(&entry.cluster.name)));
        Self { tenancy: config.tenancy.clone(), ..Self::default() }.with(clusters)
    }

    /// With the members that inventories have registered.
    pub fn with_discovered(self, members: &[MemberView]) -> Self {
        let discovered = members.iter().filter(|member| member.status.origin.is_some());
        Self { is_partial: false, ..self }.with(registered(discovered))
    }

    /// With members of which only the names are known.
    pub fn with_names<'a>(self, names: impl IntoIterator<Item = &'a String>) -> Self {
        self.with(names.into_iter().map(|name| (Arc::new(unlabelled(name)), false)))
    }

    /// With members that all have these labels.
    pub fn with_labelled(self, names: &[String], labels: &[(String, String)]) -> Self {
        let labelled = |name: &String| {
            let labels = labels.iter().cloned().chain(unlabelled(name).labels).collect();
            (Arc::new(Cluster { name: name.clone(), labels }), false)
        };
        self.with(names.iter().map(labelled))
    }

    /// Of two with one name, the earlier stays.
    fn with(mut self, further: impl Iterator<Item = (Arc<Cluster>, bool)>) -> Self {
        self.clusters.extend(further);
        self.clusters.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
        self.clusters.dedup_by(|(one, _), (other, _)| one.name == other.name);
        self
    }

    pub fn of_members(members: &[MemberView]) -> Self {
        Self::default().with(registered(members.iter()))
    }

    /// Members of which only the names are known.
    pub fn of_names(names: &BTreeSet<String>) -> Self {
        Self::default().with_names(names)
    }

    pub fn clusters(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.clusters.iter().map(|(cluster, _)| cluster)
    }
}

fn registered<'a>(members: impl Iterator<Item = &'a MemberView>) -> impl Iterator<Item = (Arc<Cluster>, bool)> {
    members.filter(|it| it.is_registered()).map(|it| (Arc::new(it.cluster()), it.status.drained || it.stands_by()))
}
