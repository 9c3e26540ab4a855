//! The settings that shape a source's objects, checked and compiled once for all members.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::{
    clean::OWN_MARKS,
    content::{ContentHashes, Expand, Expandable},
    failed,
    json::steps,
    limits::check_rules,
    not_allowed, within,
};
use crate::{
    api::{self, ClusterChoice, LabelSelector, Settings, Target},
    definition::Predicate,
    model::{Cluster, Failure, Hash, ObjectKey},
};

pub(super) struct Rules {
    /// Where the settings stand: `spec` or `spec.federation`.
    pub field: &'static str,
    pub overrides: Vec<Override>,
    pub create_only: Vec<api::CreateOnly>,
    pub health: Vec<Health>,
    /// The workload whose replicas are split.
    pub split: Option<Target>,
    pub namespaces: Option<LabelSelector>,
    pub is_confined: bool,
    /// `restartOnChange`.
    pub restarts: bool,
    pub hashes: ContentHashes,
    /// Some override may carry Secret data, and so is left out of the public hash.
    pub has_secret_override: bool,
}

pub(super) struct Override {
    pub choice: ClusterChoice,
    pub target: Target,
    pub merge: Option<Expandable>,
    pub patch: Expandable,
    /// The patch may copy, and so make far more than it holds.
    pub may_copy: bool,
}

pub(super) struct Health {
    pub target: Target,
    pub ready_when: Vec<Predicate>,
}

impl Rules {
    pub fn new(settings: &Settings, field: &'static str, is_confined: bool, has_secret: bool) -> Result<Self, Failure> {
        let namespaces = settings.placement.namespace_selector.clone();
        if is_confined && namespaces.is_some() {
            return Err(not_allowed(format!("{field}.placement.namespaceSelector: takes a cluster-scoped source")));
        }
        check_selector(namespaces.as_ref(), format_args!("{field}.placement.namespaceSelector"))?;

        let is_secret =
            |entry: &api::Override| has_secret && entry.target.kind.as_deref().is_none_or(|kind| kind == "Secret");
        let overrides = compile(&settings.overrides, field, "overrides", |entry, field| {
            let expand = if is_secret(entry) { Expand::Confidential } else { Expand::Yes };
            Override::new(entry, if settings.expand { expand } else { Expand::No }, field)
        })?;
        let create_only = compile(&settings.create_only, field, "createOnly", check_create_only)?;
        let health = compile(&settings.health, field, "health", Health::new)?;
        let split = settings.replicas.as_ref().map(|replicas| replicas.target.clone());

        let shown: Vec<_> = settings.overrides.iter().filter(|entry| !is_secret(entry)).collect();
        let public = Hash::of_json(&json!([shown, settings.expand, settings.create_only, settings.health]));
        let exact = Hash::of_json(&json!([public.to_string(), settings.overrides, split, namespaces, is_confined]));
        let restarts = settings.restart_on_change;
        let exact = if restarts { Hash::of_parts([exact]) } else { exact };
        Ok(Self {
            field,
            has_secret_override: shown.len() < overrides.len(),
            overrides,
            create_only,
            health,
            split,
            namespaces,
            is_confined,
            restarts,
            hashes: ContentHashes { public, exact },
        })
    }

    /// The positions of the overrides for this cluster.
    pub fn overrides_for(&self, cluster: &Cluster) -> Vec<usize> {
        let applies = |index: &usize| self.overrides[*index].choice.matches(&cluster.name, &cluster.labels);
        (0..self.overrides.len()).filter(applies).collect()
    }

    /// Most plain sources have no rules, and need no memory for them.
    pub fn shared(self) -> Arc<Self> {
        static NONE: LazyLock<Vec<Arc<Rules>>> = LazyLock::new(|| {
            let none = |is_confined| Rules::new(&Settings::default(), "spec", is_confined, false).ok().map(Arc::new);
            [true, false].into_iter().filter_map(none).collect()
        });
        let same = NONE.iter().find(|none| (none.field, none.hashes) == (self.field, self.hashes));
        same.cloned().unwrap_or_else(|| Arc::new(self))
    }
}

pub(super) fn matches(target: &Target, key: &ObjectKey) -> bool {
    let fits = |wanted: &Option<String>, actual: &str| wanted.as_deref().is_none_or(|wanted| wanted == actual);
    fits(&target.kind, &key.kind().kind)
        && fits(&target.name, key.name())
        && fits(&target.group, &key.kind().group)
        && fits(&target.namespace, key.namespace())
}

fn compile<T, U>(
    entries: &[T],
    parent: &str,
    name: &str,
    compile_one: impl Fn(&T, &str) -> Result<U, Failure>,
) -> Result<Vec<U>, Failure> {
    check_rules(&format!("{parent}.{name}"), entries.len())?;
    entries.iter().enumerate().map(|(index, entry)| compile_one(entry, &format!("{parent}.{name}[{index}]"))).collect()
}

fn check_selector(selector: Option<&LabelSelector>, field: impl std::fmt::Display) -> Result<(), Failure> {
    selector.map_or(Ok(()), LabelSelector::validate).map_err(|error| within(field, failed(error)))
}

impl Override {
    pub fn parts(&self) -> impl Iterator<Item = &Expandable> {
        self.merge.iter().chain([&self.patch])
    }

    fn new(entry: &api::Override, expand: Expand, field: &str) -> Result<Self, Failure> {
        check_selector(entry.choice.cluster_selector.as_ref(), format_args!("{field}.clusterSelector"))?;
        let merge = entry.merge.as_ref().map(|merge| Expandable::new(merge, expand, &format!("{field}.merge")));
        Ok(Self {
            choice: entry.choice.clone(),
            target: entry.target.clone(),
            may_copy: entry.patch.iter().any(|it| it["op"].as_str().is_none_or(|op| op == "copy" || op.contains('$'))),
            merge: merge.transpose()?,
            patch: Expandable::new(&Value::Array(entry.patch.clone()), expand, &format!("{field}.patch"))?,
        })
    }
}

impl Health {
    fn new(rule: &api::HealthRule, field: &str) -> Result<Self, Failure> {
        let ready_when = compile(&rule.ready_when, field, "readyWhen", |text, field| {
            Predicate::compile(text, &["self", "cluster"], field).map_err(failed)
        })?;
        Ok(Self { target: rule.target.clone(), ready_when })
    }
}

fn check_create_only(rule: &api::CreateOnly, field: &str) -> Result<api::CreateOnly, Failure> {
    compile(&rule.paths, field, "paths", |pointer, field| {
        let steps = steps(pointer);
        let problem = match steps.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            _ if !pointer.starts_with('/') => "must be a JSON Pointer, such as /data/seed",
            ["metadata", "labels" | "annotations", key] if !OWN_MARKS.contains(&key) => return Ok(()),
            ["apiVersion" | "kind" | "metadata", ..] => {
                "may not name the object's identity or fedsync's marks; under /metadata, name one label or annotation"
            }
            _ => return Ok(()),
        };
        Err(within(field, failed(problem)))
    })?;
    Ok(rule.clone())
}
