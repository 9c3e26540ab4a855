//! `fedsync validate`: checks config files, sources and definitions, with no cluster.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use serde_json::Value;

use super::{
    preview::{
        Clusters, ContentFlags, Contents, Draft, Library, Offline, Role, describe, missing_hint, needs_server_side,
        too_large,
    },
    shared::{
        files::{self, Manifest},
        host, kinds,
        terminal::{note, say},
    },
};
use crate::{
    api::Reason,
    config::{self, Config, Freeze},
    model::{Cluster, Failure, Meta, kind_of},
    view::text::{count, some_of},
};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
The files are checked together: an instance against its definition, and with a config file among them,
each source as it would be rendered for each cluster. Other manifests count as templates and archives.
Charts are fetched and rendered. A values file for fedsync's chart counts as the config that it holds.

Examples:
  fedsync validate config.yaml
  fedsync validate config.yaml manifests/
  kustomize build . | fedsync validate -")]
pub struct Args {
    /// Files or directories; - is standard input
    #[arg(value_name = "FILE", required_unless_present = "filenames")]
    files: Vec<PathBuf>,
    /// The same, as kubectl takes them
    #[arg(short, long = "filename", value_name = "FILE")]
    filenames: Vec<PathBuf>,
    /// The namespace of manifests that name none
    #[arg(short, long, value_name = "NAME", default_value = "default", value_parser = host::namespace)]
    namespace: String,
    #[command(flatten)]
    content: ContentFlags,
}

#[derive(Debug, Default)]
struct Validation {
    /// What is valid.
    passed: Vec<String>,
    errors: Vec<String>,
    warnings: Vec<String>,
    configs: Vec<Config>,
    manifests: Vec<Manifest>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut validation = Validation::default();
    for path in files::expand(&[args.files, args.filenames].concat())? {
        match files::bytes(&path) {
            Ok(bytes) => validation.read(&bytes, &path),
            Err(error) => validation.errors.push(format!("{error:#}")),
        }
    }
    let tenancy = validation.configs.first().and_then(|config| config.tenancy.clone());
    validation.check(&args.namespace, args.content.open(tenancy)?);
    validation.warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
    validation.errors.iter().for_each(|error| note(format!("error: {error}")));
    validation.passed.iter().try_for_each(|passed| say(format!("{passed} is valid")))?;
    Ok(if validation.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Validation {
    /// A file in which nothing has a `kind` or an `apiVersion` is a config file, or the chart's values.
    fn read(&mut self, bytes: &[u8], path: &Path) {
        let is_manifest =
            |manifest: &Manifest| ["kind", "apiVersion"].iter().any(|key| manifest.value.get(key).is_some());
        // The chart's values may have that key too.
        let is_of_providers = |it: &Manifest| it.value.get("providers").is_some() && it.value.get("config").is_none();
        match files::parse(bytes, path) {
            Ok(manifests) if manifests.is_empty() => {
                self.warnings.push(format!("{}: it holds nothing", files::name(path)))
            }
            Ok(manifests) if manifests.iter().any(is_manifest) => self.manifests.extend(manifests),
            Ok(manifests) if manifests.iter().any(is_of_providers) => {
                self.check_providers(bytes, Path::new(&files::name(path)))
            }
            Ok(_) => match config::parse_file_or_values(bytes, Path::new(&files::name(path))) {
                Ok(config) => {
                    self.warnings
                        .extend(doubtful_freezes(&config).map(|warning| format!("{}: {warning}", files::name(path))));
                    let mut parts = vec![count(config.clusters.len(), "cluster")];
                    parts.extend((!config.inventories.is_empty()).then(|| count(config.inventories.len(), "inventory")));
                    self.passed.push(format!("{}: the config of {}", files::name(path), parts.join(" and ")));
                    self.read_providers(&config);
                    self.configs.push(config);
                }
                Err(error) => self.errors.push(format!(
                    "{error} (read as fedsync's config file, since nothing in it has a kind or an apiVersion; of the chart's values, only `config` and `providers` are checked)"
                )),
            },
            Err(error) => self.errors.push(error.to_string()),
        }
    }

    fn read_providers(&mut self, config: &Config) {
        for path in config.inventories.iter().filter_map(|inventory| inventory.providers_file.as_ref()) {
            match files::bytes(path) {
                _ if config.providers_of_chart.as_ref().is_some_and(|(written, _)| written == path) => {}
                Ok(bytes) => self.check_providers(&bytes, path),
                // It may be mounted only into the pod.
                Err(error) => self.warnings.push(format!("the providers file is not checked: {error:#}")),
            }
        }
    }

    fn check_providers(&mut self, bytes: &[u8], path: &Path) {
        let (lines, line) = match config::parse_providers(bytes, path) {
            Ok(providers) => {
                (&mut self.passed, format!("{}: the file of {}", path.display(), count(providers.len(), "provider")))
            }
            Err(error) => (&mut self.errors, error.to_string()),
        };
        lines.extend((!lines.contains(&line)).then_some(line));
    }

    fn check(&mut self, namespace: &str, contents: Contents) {
        let manifests = std::mem::take(&mut self.manifests);
        let values = || manifests.iter().map(|manifest| &manifest.value);
        let library = Library::new(values());
        let fleets: Vec<Clusters> = self.configs.iter().map(Clusters::of_config).collect();
        let checker =
            Checker { offline: Offline::new(&library, values(), namespace), library, fleets, namespace, contents };
        let mut seen = HashMap::new();
        for manifest in &manifests {
            let (object, title) = (&manifest.value, manifest.title());
            self.warnings.extend(manifest.warnings.iter().cloned());
            if !checker.library.is_meant_for_fedsync(object) {
                self.other(manifest);
                continue;
            }
            let (mut errors, mut warnings) = (checker.library.check_schema(object), misspelt_kinds(object));
            warnings.extend(needs_server_side(object).into_iter().chain(unexpanded(object)));
            if let Some(first) = seen.insert(checker.library.key(object, namespace), &manifest.origin) {
                errors.push(format!("it is also at {first}"));
            }
            if errors.is_empty() {
                errors =
                    checker.check(object, &mut warnings).unwrap_or_else(|failure| vec![failure.message.to_string()]);
            }
            self.warnings.extend(warnings.iter().map(|warning| format!("{title}: {warning}")));
            self.errors.extend(errors.iter().map(|error| format!("{title}: {error}")));
            self.passed.extend(errors.is_empty().then_some(title));
        }
        if self.passed.is_empty() && self.errors.is_empty() {
            self.errors.push("found no config file, source or definition".into());
        }
    }

    fn other(&mut self, manifest: &Manifest) {
        let (object, title) = (&manifest.value, manifest.title());
        if let Some(key) = ["apiVersion", "kind"].iter().find(|key| !object[key].is_string()) {
            self.errors.push(format!("{title}: {key}: is required"));
        } else if let Some(fault) = too_large(object) {
            self.errors.push(format!("{title}: {fault}"));
        } else if kind_of(object).group.ends_with(".fedsync.io") {
            self.warnings.push(format!("{title}: not checked, since its definition is not among the files"));
        }
    }
}

/// A freeze that misses the cluster which it was meant for, or never ends, would go unnoticed until something is shipped.
fn doubtful_freezes(config: &Config) -> impl Iterator<Item = String> {
    config.freezes.iter().filter_map(|freeze @ Freeze { name, choice, .. }| {
        let is_endless = freeze.window(jiff::Timestamp::now()).is_some_and(|window| window.until.is_none());
        let is_complete = config.inventories.is_empty();
        let covers_any =
            !is_complete || config.clusters.iter().any(|it| choice.matches(&it.cluster.name, &it.cluster.labels));
        match choice.clusters.iter().flatten().find(|named| is_complete && config.cluster(named).is_none()) {
            Some(unknown) => Some(format!("the freeze {name} names {unknown}, which is not among the clusters")),
            None if is_endless => {
                Some(format!("the freeze {name} never ends: each window lasts until the next begins"))
            }
            None => (!covers_any).then(|| format!("the freeze {name} covers no cluster")),
        }
    })
}

/// A warning for each manifest or template reference that narrowly misses a built-in kind.
fn misspelt_kinds(object: &Value) -> Vec<String> {
    let is_own = &*kind_of(object).group == "fedsync.io";
    let mut warnings = Vec::new();
    for field in ["resources", "from"].into_iter().filter(|_| is_own) {
        for (index, entry) in object["spec"][field].as_array().into_iter().flatten().enumerate() {
            let named = if entry.get("kind").is_some() { entry } else { &entry["template"] };
            let Some((api_version, kind)) = named["apiVersion"].as_str().zip(named["kind"].as_str()) else { continue };
            warnings.extend(kinds::near_miss(api_version, kind).map(|(right_version, right_kind)| {
                format!("{field}[{index}]: {api_version} {kind} is not a built-in kind; did you mean {right_version} {right_kind}?")
            }));
        }
    }
    warnings
}

/// Each entry of a source's `content` that has settings for helm, with their field.
fn helm_settings(object: &Value) -> impl Iterator<Item = (String, &Value)> {
    let entries = object["spec"]["content"].as_array().into_iter().flatten().enumerate();
    entries.map(|(index, entry)| (format!("spec.content[{index}].helm"), &entry["helm"]))
}

fn unexpanded(object: &Value) -> Option<String> {
    let mut literal = helm_settings(object).filter(|_| object["spec"]["expand"] != true);
    let (field, _) = literal.find(|(_, helm)| helm.to_string().contains("${cluster."))?;
    Some(format!("{field}: ${{cluster...}} stays as it is without `expand: true`"))
}

fn unknown_clusters(object: &Value, fleet: &Clusters) -> Vec<String> {
    let mut warnings = Vec::new();
    for (field, helm) in helm_settings(object) {
        let layers = helm["clusterValues"].as_array().into_iter().flatten();
        let names = layers.filter_map(|layer| layer["clusters"].as_array()).flatten().filter_map(Value::as_str);
        let unknown = names.filter(|name| fleet.clusters().all(|cluster| cluster.name != *name));
        warnings.extend(unknown.map(|name| format!("{field}.clusterValues: no cluster {name} is registered")));
    }
    warnings
}

struct Checker<'a> {
    library: Library,
    offline: Offline,
    fleets: Vec<Clusters>,
    namespace: &'a str,
    contents: Contents,
}

impl Checker<'_> {
    fn check(&self, object: &Value, warnings: &mut Vec<String>) -> Result<Vec<String>, Failure> {
        if matches!(self.library.role(object), Role::Definition) {
            return Ok(self
                .library
                .definition(object.name())
                .and_then(|served| served.as_ref().err())
                .cloned()
                .into_iter()
                .collect());
        }
        let draft = self.draft(object)?;
        let unseen = draft.missing.iter().filter(|failure| failure.message.starts_with("spec.content"));
        warnings.extend(unseen.map(|failure| format!("not checked: {}{}", failure.message, missing_hint(failure))));
        // A template that is not among the files may well be on the host, and may be the workload to split.
        if !draft.missing.is_empty() && draft.settings.replicas.is_some() {
            return Ok(Vec::new());
        }
        if !draft.has_charts() {
            draft.revision.total_replicas()?;
        }
        let mut errors = Vec::new();
        if self.fleets.iter().all(|fleet| fleet.is_partial) {
            errors = self.check_anywhere(object, &draft, warnings)?;
        }
        // The same fault in many clusters is said once.
        let mut faults: BTreeMap<(bool, String), Vec<String>> = BTreeMap::new();
        for fleet in &self.fleets {
            warnings.extend(draft.placement_warnings(fleet));
            warnings.extend(unknown_clusters(object, fleet).into_iter().filter(|_| !fleet.is_partial));
            // Replicas need not fit into the members that are known here.
            let placements = draft.placements(fleet, &[]);
            for placement in if fleet.is_partial { placements.unwrap_or_default() } else { placements? } {
                let rendered = draft.render(&placement.cluster, placement.share, &self.offline, None);
                let idle = rendered.warnings.into_iter().filter(|_| draft.missing.is_empty());
                for fault in rendered
                    .problems
                    .iter()
                    .map(|problem| (true, describe(problem)))
                    .chain(idle.map(|text| (false, text)))
                {
                    faults.entry(fault).or_default().push(placement.cluster.name.clone());
                }
            }
        }
        faults.retain(|(_, text), _| !errors.contains(text) && !warnings.contains(text));
        for ((is_error, text), clusters) in faults {
            (if is_error { &mut errors } else { &mut *warnings }).push(format!("for {}: {text}", some_of(clusters, 5)));
        }
        Ok(errors)
    }

    /// With no cluster to render for, finds the faults that no cluster's name or labels could cure.
    fn check_anywhere(
        &self,
        object: &Value,
        draft: &Draft,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<String>, Failure> {
        let nameless = Cluster { name: "any".into(), labels: Default::default() };
        let mut entries = object["spec"]["content"].as_array().into_iter().flatten();
        let has_cluster_values = entries.any(|entry| entry["helm"]["clusterValues"].is_array());
        let is_literal = draft.key.is_plain() && !draft.settings.expand && !has_cluster_values;
        let has_overrides = object["spec"]["overrides"].as_array().is_some_and(|overrides| !overrides.is_empty());
        let mut rendered = draft.render(&nameless, None, &self.offline, None);
        // A rule that finds nothing here may find its object in a real cluster.
        let is_certain = |warning: &String| (is_literal && draft.missing.is_empty()) || !warning.contains(" no object");
        warnings.extend(std::mem::take(&mut rendered.warnings).into_iter().filter(is_certain));
        if draft.has_charts() && !is_literal && !rendered.problems.is_empty() {
            warnings.push("its chart's values depend on the cluster, so it is checked only with a config file".into());
        }
        if !is_literal || has_overrides {
            rendered.problems.retain(|problem| problem.failure.reason == Reason::NotAllowed);
        }
        if is_literal && has_overrides && rendered.problems.is_empty() {
            let mut bare = object.clone();
            bare["spec"]["overrides"].take();
            rendered = self.draft(&bare)?.render(&nameless, None, &self.offline, None);
        }
        Ok(rendered.problems.iter().map(describe).collect())
    }

    fn draft(&self, object: &Value) -> Result<Draft, Failure> {
        Draft::new(object, self.namespace, &self.library, &self.offline.objects, &self.contents)
    }
}
