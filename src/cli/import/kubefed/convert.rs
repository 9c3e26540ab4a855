//! Turns each federated object into one source that places and renders as it did.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Value, json};

use super::{
    export::Export,
    fields::field,
    overrides::Overrides,
    placement::{KubeFedPlacement, all_but, everywhere, intersect, nowhere},
    replicas::Preference,
    report::Report,
    types::Type,
};
use crate::{
    api::{ClusterChoice, CreateOnly, DeletionPolicy, GROUP, Replicas, Settings, SourceSpec, VERSION, marks},
    cli::shared::files::Manifest,
    model::{Cluster, Hash, Meta, REPLICAS, SourceKey, is_dns_subdomain, kind_of},
    view::text::{count, some_of},
};

pub struct Options<'a> {
    /// For namespaced objects that name none.
    pub namespace: Option<&'a str>,
    pub own_placement: bool,
    pub keep_shares: bool,
}

struct Converter<'a> {
    export: &'a Export,
    options: &'a Options<'a>,
    /// The FederatedNamespaces, by name.
    namespaces: HashMap<&'a str, &'a Value>,
    /// By the namespace, name and kind of their targets. Each is taken out when it is used.
    preferences: HashMap<(&'a str, &'a str, &'a str), &'a Manifest>,
    clusters: Vec<Cluster>,
    objects: HashSet<(String, &'a str, &'a str)>,
    names: HashSet<SourceKey>,
    report: &'a mut Report,
}

pub fn sources<'a>(export: &'a Export, options: &'a Options<'a>, report: &'a mut Report) -> Vec<Value> {
    let installation = &export.installation;
    let places_namespace = |object: &&Value| {
        let Some(target) = export.types.of(object).ok().filter(Type::is_namespace) else { return false };
        // Deleting one takes the namespace out of the members, unless it is KubeFed's own.
        (!object.is_deleting() || installation.is_namespace_scoped())
            && installation.check_object(&target, options.stored_in(&target, object), object.name()).is_ok()
    };
    // Of two with one name the first counts, as it does when they are converted.
    let namespaces = export.objects.iter().rev().map(|object| &object.value).filter(places_namespace);
    let preferences = export.preferences.iter().map(|preference| {
        let (object, kind) = (&preference.value, preference.value["spec"]["targetKind"].as_str());
        ((options.namespace_of(object), object.name(), kind.unwrap_or_default()), preference)
    });
    let clusters = export.clusters.iter().map(|Manifest { value, .. }| {
        let mut labels = value.labels();
        labels.insert(marks::CLUSTER.into(), value.name().into());
        Cluster { name: value.name().into(), labels }
    });
    let mut converter = Converter {
        export,
        options,
        namespaces: namespaces.map(|object| (object.name(), object)).collect(),
        preferences: preferences.collect(),
        clusters: clusters.collect(),
        objects: HashSet::new(),
        names: HashSet::new(),
        report,
    };
    converter.clusters.sort_by(|one, other| one.name.cmp(&other.name));
    let sources = export.objects.iter().filter_map(|object| converter.convert(object)).collect();
    converter.finish();
    sources
}

impl<'a> Options<'a> {
    fn namespace_of(&self, object: &'a Value) -> &'a str {
        self.given_namespace(object).unwrap_or("default")
    }

    /// Where the host stores a federated object. A FederatedNamespace that does not say is taken to be in place.
    fn stored_in(&self, target: &Type, object: &'a Value) -> &'a str {
        if target.is_namespace() {
            self.given_namespace(object).unwrap_or(object.name())
        } else {
            self.namespace_of(object)
        }
    }

    fn given_namespace(&self, object: &'a Value) -> Option<&'a str> {
        Some(object.namespace()).filter(|namespace| !namespace.is_empty()).or(self.namespace)
    }
}

impl<'a> Converter<'a> {
    fn convert(&mut self, object: &'a Manifest) -> Option<Value> {
        let mut warnings = Vec::new();
        let source = self.source(object, &mut warnings).unwrap_or_else(|why| {
            self.report.fail(object, why);
            None
        });
        warnings.into_iter().for_each(|warning| self.report.warn(object, warning));
        source
    }

    fn source(&mut self, federated: &'a Manifest, warnings: &mut Vec<String>) -> Result<Option<Value>, String> {
        let (object, name) = (&federated.value, federated.value.name());
        let target = self.export.types.of(object)?;
        let namespace = if target.namespaced { self.options.namespace_of(object) } else { "" };
        if name.is_empty() {
            return Err("metadata.name is missing".into());
        }
        let installation = &self.export.installation;
        installation.check_object(&target, self.options.stored_in(&target, object), name)?;
        if object.is_deleting() {
            return Err("it is being deleted".into());
        } else if !self.objects.insert((kind_of(object).to_string(), namespace, name)) {
            return Err("it is given twice; the first is used".into());
        } else if target.is_namespace()
            && ["default", "kube-system", "kube-public", &installation.namespace].contains(&name)
        {
            self.report.note(format!(
                "{}: KubeFed never propagates this namespace; only its placement is used",
                federated.title()
            ));
            return Ok(None);
        }
        warnings.extend(unknown_fields(object));
        let key = self.key(&target, namespace, name);
        let mut manifest = manifest(object, &target, namespace, warnings)?;
        let (own, mut overrides) = (KubeFedPlacement::of(object)?, Overrides::of(object)?);
        let suspend = !target.propagated || !installation.propagates();
        let mut settings = Settings { adopt: true, suspend, ..Settings::default() };

        let preference = self.preference(object, namespace);
        let choice = match &preference {
            None => own.choice(),
            Some(preference) if preference.intersect_with_cluster_selector => intersect(
                own.selector_only(),
                self.namespace_placement(namespace)?.map_or_else(everywhere, |outer| outer.selector_only()),
            ),
            Some(_) => everywhere(),
        };
        settings.placement.choice = self.confine(choice, object, namespace, warnings)?;
        if let Some(preference) = preference {
            let split = preference.split(&target, name);
            warnings.extend(self.moved_replicas(
                &key,
                &split,
                preference.total_replicas,
                &settings.placement.choice,
                &overrides,
            ));
            let spec = manifest["spec"].as_object_mut().ok_or("spec.template.spec: expected an object")?;
            spec.insert("replicas".into(), preference.total_replicas.into());
            overrides.drop_replicas();
            settings.replicas = Some(split);
        } else if object["spec"]["retainReplicas"] == true {
            settings.create_only.extend(retained_replicas(&settings.placement.choice, &overrides, warnings));
        }
        settings.overrides = overrides.convert(&manifest, warnings);
        carry_markers(object, &mut settings, warnings);

        let mut metadata = json!({"name": key.name()});
        if target.namespaced {
            metadata["namespace"] = json!(namespace);
        }
        let spec = SourceSpec { resources: vec![manifest], from: Vec::new(), settings, ..SourceSpec::default() };
        Ok(Some(
            json!({"apiVersion": format!("{GROUP}/{VERSION}"), "kind": key.kind().kind, "metadata": metadata, "spec": spec}),
        ))
    }

    /// `web-deployment`. A name that is not fit for a source, or is taken, gets a hash.
    fn key(&mut self, target: &Type, namespace: &str, name: &str) -> SourceKey {
        let wanted = format!("{name}-{}", target.kind.to_lowercase());
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let mut key = SourceKey::plain(namespace, &wanted);
        if !is_dns_subdomain(&wanted) || self.names.contains(&key) {
            let stem: String =
                wanted.to_lowercase().chars().map(|c| if plain(c) { c } else { '-' }).take(200).collect();
            let hash = Hash::of_parts([&target.api_version, &target.kind, name]).short();
            key = SourceKey::plain(namespace, format!("{stem}-{hash}").trim_start_matches('-'));
        }
        self.names.insert(key.clone());
        key
    }

    fn preference(&mut self, object: &'a Value, namespace: &'a str) -> Option<Preference> {
        let manifest = self.preferences.remove(&(namespace, object.name(), object["kind"].as_str()?))?;
        let preference = match self.options.keep_shares {
            true => Err("--keep-shares is given".into()),
            false => self.export.installation.check_preference(&manifest.value).and_then(|()| Preference::of(manifest)),
        };
        let kept = "the target keeps its present placement and replicas";
        match preference {
            Ok(preference) => return Some(preference),
            Err(why) if self.options.keep_shares => self.report.note(format!("{}: {why}: {kept}", manifest.title())),
            Err(why) => self.report.fail(manifest, format!("{why}; {kept}")),
        }
        None
    }

    fn namespace_placement(&self, namespace: &str) -> Result<Option<KubeFedPlacement>, String> {
        let placement = self.namespaces.get(namespace).map(|object| KubeFedPlacement::of(object)).transpose();
        placement.map_err(|why| format!("its FederatedNamespace: {why}"))
    }

    /// Narrows an object's own choice to the clusters that KubeFed wrote to.
    fn confine(
        &self,
        own: ClusterChoice,
        object: &Value,
        namespace: &str,
        warnings: &mut Vec<String>,
    ) -> Result<ClusterChoice, String> {
        let mut choice = match self.namespace_placement(namespace)? {
            Some(outer) => intersect(own, outer.choice()),
            None if namespace.is_empty()
                || self.export.installation.is_namespace_scoped()
                || self.options.own_placement =>
            {
                own
            }
            None => {
                let why =
                    format!("there is no FederatedNamespace {namespace}, so it is placed nowhere, as under KubeFed");
                warnings.push(format!("{why}; --own-placement keeps its own placement"));
                nowhere()
            }
        };
        // With `adopt`, fedsync would take what KubeFed was told to leave alone.
        let entries = object["status"]["clusters"].as_array().into_iter().flatten();
        let foreign =
            entries.filter(|entry| entry["status"] == "AlreadyExists" || entry["status"] == "ManagedLabelFalse");
        let foreign: Vec<String> = foreign.filter_map(|entry| Some(entry["name"].as_str()?.into())).collect();
        if !foreign.is_empty() {
            warnings.push(format!(
                "KubeFed does not manage the object in {}, so the placement leaves that out",
                some_of(&foreign, 10)
            ));
            choice = intersect(choice, all_but(foreign));
        }
        let is_unknown =
            |name: &&String| !self.clusters.is_empty() && self.clusters.iter().all(|cluster| cluster.name != **name);
        for name in choice.clusters.iter().flatten().filter(is_unknown) {
            warnings.push(format!(
                "no KubeFedCluster is called {name}; KubeFed ignores that, and fedsync shows UnknownCluster"
            ));
        }
        Ok(choice)
    }

    /// Says so if the split would not give the clusters what KubeFed's last plan gave them.
    fn moved_replicas(
        &self,
        key: &SourceKey,
        split: &Replicas,
        total: u32,
        choice: &ClusterChoice,
        overrides: &Overrides,
    ) -> Option<String> {
        let present = overrides.replicas();
        if present.is_empty() {
            return None;
        }
        let placed: Vec<&Cluster> =
            self.clusters.iter().filter(|cluster| choice.matches(&cluster.name, &cluster.labels)).collect();
        let moves = match crate::plan::fleet::shares(key, split, total, &placed, &[]) {
            _ if placed.is_empty() => "may move, since the two round differently".into(),
            Err(failure) => format!("cannot be split: {}", failure.message),
            Ok(shares) => {
                let moves = placed.iter().zip(shares).filter_map(|(cluster, share)| {
                    let now = present
                        .iter()
                        .find(|(name, _)| *name == cluster.name)
                        .and_then(|(_, value)| value.as_u64())
                        .unwrap_or(0);
                    (now != u64::from(share)).then(|| format!("{} from {now} to {share}", cluster.name))
                });
                format!("will move ({})", Some(some_of(moves, 10)).filter(|moves| !moves.is_empty())?)
            }
        };
        Some(format!("the replicas that KubeFed scheduled {moves}; --keep-shares keeps them as they are"))
    }

    fn finish(self) {
        let Self { export, preferences, report, .. } = self;
        for preference in &export.preferences {
            if preferences.values().any(|left| std::ptr::eq(*left, preference)) {
                report.fail(preference, "its target was not found, or not converted");
            }
        }
        let kinds = export.objects.iter().map(|object| (kind_of(&object.value), &object.value));
        let inferred = kinds.filter(|(kind, _)| !export.types.knows(kind)).filter_map(|(kind, object)| {
            let target = export.types.of(object).ok()?;
            Some(format!(
                "{} has no FederatedTypeConfig, and is taken for {} {}",
                kind.kind, target.api_version, target.kind
            ))
        });
        inferred.collect::<BTreeSet<_>>().into_iter().for_each(|text| report.note(text));
        let is_own = |key: &String| !key.starts_with("kubefed.io/") && !key.starts_with("kubectl.kubernetes.io/");
        let has_marks = |object: &&Manifest| {
            ["labels", "annotations"]
                .iter()
                .filter_map(|map| object.value["metadata"][map].as_object())
                .any(|map| map.keys().any(is_own))
        };
        let marked = export.objects.iter().filter(has_marks).count();
        if marked > 0 {
            let objects = count(marked, "federated object");
            report.note(format!(
                "the own labels and annotations of {objects} are left out; KubeFed never propagated them"
            ));
        }
    }
}

/// The template as KubeFed would write it, before overrides.
fn manifest(object: &Value, target: &Type, namespace: &str, warnings: &mut Vec<String>) -> Result<Value, String> {
    let template: Option<serde_json::Map<String, Value>> = field(&object["spec"]["template"], "spec.template")?;
    let mut manifest = template.unwrap_or_default();
    let written = manifest.remove("metadata").unwrap_or_default();
    let mut metadata = json!({"name": object.name()});
    if target.namespaced {
        metadata["namespace"] = json!(namespace);
    }
    let is_empty = |value: &Value| value.is_null() || *value == json!({}) || *value == json!([]);
    for (key, value) in written.as_object().into_iter().flatten().filter(|(_, value)| !is_empty(value)) {
        match key.as_str() {
            "labels" => metadata["labels"] = value.clone(),
            "annotations" | "finalizers" => {
                warnings.push(format!("the template's {key} are left out, as KubeFed left them out"))
            }
            "ownerReferences" => warnings.push("the template's ownerReferences are left out".into()),
            _ => {}
        }
    }
    manifest.remove("status");
    manifest.extend([
        ("apiVersion".into(), json!(target.api_version)),
        ("kind".into(), json!(target.kind)),
        ("metadata".into(), metadata),
    ]);
    Ok(manifest.into())
}

fn unknown_fields(object: &Value) -> Vec<String> {
    let known: [(&str, &[&str]); 2] = [
        ("/spec", &["template", "placement", "overrides", "retainReplicas"]),
        ("/spec/placement", &["clusters", "clusterSelector"]),
    ];
    let unknown = known.iter().flat_map(|(pointer, known)| {
        let fields = object.pointer(pointer).and_then(Value::as_object).into_iter().flatten();
        fields
            .filter(|(key, _)| !known.contains(&key.as_str()))
            .map(move |(key, _)| format!("{pointer}/{key} is no field of KubeFed's, and is left out"))
    });
    unknown.collect()
}

/// Under KubeFed an override of the replicas wins over `retainReplicas`; `createOnly` holds in every member.
fn retained_replicas(choice: &ClusterChoice, overrides: &Overrides, warnings: &mut Vec<String>) -> Option<CreateOnly> {
    let overridden: Vec<&str> = overrides.replicas().into_iter().map(|(cluster, _)| cluster).collect();
    if !overridden.is_empty() {
        if choice.clusters.as_ref().is_some_and(|names| names.iter().all(|name| overridden.contains(&name.as_str()))) {
            return None;
        }
        warnings.push(format!(
            "with retainReplicas, the replicas for {} now count only when the copy is created",
            some_of(overridden, 10)
        ));
    }
    Some(CreateOnly { paths: vec![REPLICAS.into()], ..CreateOnly::default() })
}

fn carry_markers(object: &Value, settings: &mut Settings, warnings: &mut Vec<String>) {
    if object.annotation("kubefed.io/orphan") == Some("true") {
        settings.deletion_policy = DeletionPolicy::Orphan;
        warnings.push("kubefed.io/orphan becomes `deletionPolicy: Orphan`, which also keeps a copy whose cluster leaves the placement".into());
    }
    if object.annotation("kubefed.io/deleteoption").is_some() {
        warnings.push("kubefed.io/deleteoption has no counterpart, and is left out".into());
    }
    if settings.suspend {
        warnings.push("propagation of its kind is disabled, so the source is suspended".into());
    }
}
