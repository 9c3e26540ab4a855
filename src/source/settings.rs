//! Checks `placement`, `rollout`, `replicas` and `dependsOn`. Every refusal starts with the field's path.
//!
//! The CRDs refuse some of this too, but the CLI reads files that no API server has seen.

use std::{collections::HashSet, fmt::Display, time::Duration};

use crate::{
    api::{ClusterChoice, Dependency, FEDERATED_RESOURCE, Reason, Replicas, Rollout, Settings, check_label},
    config::parse_duration,
    definition::Kind,
    model::{Failure, GroupKind, SourceKey, is_path_segment},
};

/// The most entries in `dependsOn`.
pub const MAX_DEPENDENCIES: usize = 64;

/// The most names in a placement's `clusters`.
pub const MAX_NAMED_CLUSTERS: usize = 5000;

/// A placement that fails this chooses nothing and deletes nothing. `narrowed` is an instance's own.
pub fn check_placement(placement: &ClusterChoice, narrowed: Option<&ClusterChoice>) -> Result<(), Failure> {
    if *placement == ClusterChoice::default() {
        let message = "placement: give clusters or clusterSelector; clusterSelector: {} is every cluster";
        return Err(Failure::new(Reason::Invalid, message));
    }
    check_clusters("placement", placement)?;
    narrowed.map_or(Ok(()), |narrowed| check_clusters("spec.federation.placement", narrowed))
}

/// Checks a definition's `spec.federation`, as far as that is possible without an instance.
pub(super) fn check_federation(settings: &Settings, kind: &Kind) -> Result<(), Failure> {
    let namespace = if kind.namespaced { "default" } else { "" };
    let sample = SourceKey::new(GroupKind::new(&kind.group, &kind.kind), namespace, "sample");
    check_placement(&settings.placement.choice, None)
        // Which namespaces an instance may depend on is known only for the instance.
        .and_then(|()| check_fleet(&sample, &Settings { depends_on: Vec::new(), ..settings.clone() }))
        .map_err(|failure| Failure::new(failure.reason, format!("spec.federation.{}", failure.message)))
}

/// Checks `rollout`, `replicas` and `dependsOn`, as far as that is possible without the members or the total.
pub fn check_fleet(source: &SourceKey, settings: &Settings) -> Result<(), Failure> {
    settings.rollout.iter().try_for_each(check_rollout)?;
    settings.replicas.iter().try_for_each(check_replicas)?;
    if settings.depends_on.len() > MAX_DEPENDENCIES {
        return Err(refuse("dependsOn", format_args!("at most {MAX_DEPENDENCIES} entries are allowed")));
    }
    settings.depends_on.iter().enumerate().try_for_each(|(index, entry)| check_dependency(source, index, entry))
}

/// Drops what a revision holds anyway, which may be large.
pub(super) fn without_content(settings: &Settings) -> Settings {
    Settings { overrides: Vec::new(), create_only: Vec::new(), health: Vec::new(), ..settings.clone() }
}

pub fn refuse(field: impl Display, why: impl Display) -> Failure {
    Failure::new(Reason::RenderFailed, format!("{field}: {why}"))
}

pub fn soak(index: usize, text: Option<&str>) -> Result<Duration, Failure> {
    let parsed = text.map_or(Ok(Duration::ZERO), parse_duration);
    parsed.map_err(|why| refuse(format_args!("rollout.stages[{index}].soak"), why))
}

pub fn timeout(rollout: &Rollout) -> Result<Option<Duration>, Failure> {
    above_zero("rollout.timeout", rollout.timeout.as_deref(), "leave it out to wait for ever")
}

pub fn failover_after(replicas: &Replicas) -> Result<Option<Duration>, Failure> {
    above_zero("replicas.failoverAfter", replicas.failover_after.as_deref(), "leave it out to turn failover off")
}

fn above_zero(field: &str, text: Option<&str>, instead: &str) -> Result<Option<Duration>, Failure> {
    match text.map(parse_duration).transpose() {
        Ok(Some(Duration::ZERO)) => Err(refuse(field, format_args!("must be above zero; {instead}"))),
        parsed => parsed.map_err(|why| refuse(field, why)),
    }
}

fn check_clusters(field: &str, choice: &ClusterChoice) -> Result<(), Failure> {
    if choice.clusters.as_ref().is_some_and(|names| names.len() > MAX_NAMED_CLUSTERS) {
        let message = format!("{field}.clusters: more than {MAX_NAMED_CLUSTERS} names; use clusterSelector");
        return Err(Failure::new(Reason::TooLarge, message));
    }
    let checked = choice.cluster_selector.as_ref().map_or(Ok(()), |selector| selector.validate());
    checked.map_err(|problem| Failure::new(Reason::Invalid, format!("{field}.clusterSelector: {problem}")))
}

fn check_rollout(rollout: &Rollout) -> Result<(), Failure> {
    let mut names = HashSet::new();
    for (index, stage) in rollout.stages.iter().enumerate() {
        let (field, name) = (format!("rollout.stages[{index}]"), &stage.name);
        if name.is_empty() || check_label("stage", name).is_err() {
            let rule = "use at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";
            return Err(refuse(format_args!("{field}.name"), format_args!("{name:?} is not a stage name: {rule}")));
        }
        if !names.insert(name) {
            return Err(refuse(format_args!("{field}.name"), format_args!("an earlier stage is also called {name:?}")));
        }
        if stage.max_concurrent == Some(0) {
            return Err(refuse(format_args!("{field}.maxConcurrent"), "must be at least 1"));
        }
        check_choice(&field, &stage.choice)?;
        soak(index, stage.soak.as_deref())?;
    }
    timeout(rollout).map(drop)
}

pub fn check_replicas(replicas: &Replicas) -> Result<(), Failure> {
    for (index, entry) in replicas.weights.iter().enumerate() {
        let field = format!("replicas.weights[{index}]");
        check_choice(&field, &entry.choice)?;
        if let Some(max) = entry.max.filter(|max| *max < entry.min) {
            return Err(refuse(format_args!("{field}.min"), format_args!("{} is above max, {max}", entry.min)));
        }
    }
    if !replicas.weights.is_empty() && replicas.weights.iter().all(|entry| entry.weight == Some(0)) {
        return Err(refuse("replicas.weights", "at least one weight must be above zero"));
    }
    failover_after(replicas).map(drop)
}

fn check_choice(field: &str, choice: &ClusterChoice) -> Result<(), Failure> {
    let checked = choice.cluster_selector.iter().try_for_each(|selector| selector.validate());
    checked.map_err(|why| refuse(format_args!("{field}.clusterSelector"), why))
}

fn check_dependency(source: &SourceKey, index: usize, entry: &Dependency) -> Result<(), Failure> {
    let field = |name: &str| format!("dependsOn[{index}].{name}");
    if !is_path_segment(&entry.name) {
        return Err(refuse(field("name"), format_args!("{:?} is not the name of a source", entry.name)));
    }
    if let Some(kind) = entry.kind.as_ref().filter(|kind| !is_path_segment(kind) || kind.starts_with('.')) {
        return Err(refuse(field("kind"), format_args!("{kind:?} is not a kind: write Kind or Kind.group")));
    }
    match (source.namespace(), entry.namespace.as_deref().unwrap_or_default()) {
        ("", "") if entry.kind.as_deref() == Some(FEDERATED_RESOURCE) => {
            Err(refuse(field("namespace"), "a cluster-scoped source must say where the FederatedResource is"))
        }
        (own, other) if own.is_empty() || other.is_empty() || own == other => Ok(()),
        (own, _) => {
            let why = format!("a source in namespace {own} cannot depend on one in another namespace");
            Err(Failure::new(Reason::NotAllowed, format!("{}: {why}", field("namespace"))))
        }
    }
}
