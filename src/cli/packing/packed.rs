//! A source in the making, with the ConfigMaps and Secrets that hold what does not go into its spec.

use std::{path::Path, process::Command};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    secrets::{chart_holds_secrets, public_digest},
    taint::SecretValues,
    values::{pointers, take_values},
};
use crate::{
    api::{ARCHIVE_KEY, CLUSTER_FEDERATED_RESOURCE, DataKind, FEDERATED_RESOURCE, GROUP, VERSION, marks},
    cli::{
        preview::{ANNOTATIONS_LIMIT, Contents, Draft, Library, Offline},
        shared::{
            files,
            terminal::{self, note},
        },
    },
    content::{ARCHIVE_LIMIT, Files, Helm, sha256},
    model::{Apis, Cluster, Hash, Meta, canonical, is_dns_subdomain, kind_of},
    render::{HOOK, Rendered},
};

/// Bytes of one part. In base64 and with its object around it, it still fits into kubectl's annotation.
const PART: usize = ANNOTATIONS_LIMIT / 4 * 3 - (4 << 10);
/// Manifests of up to this many bytes go into the source itself.
const INLINE: usize = ANNOTATIONS_LIMIT / 2;
/// Leaves room for what the name of a part adds.
const NAME_LIMIT: usize = 230;

/// A chart with its values.
pub struct Installation<'a> {
    pub origin: Origin<'a>,
    pub values: Value,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The `chart` of an entry of `content`.
    Repository(&'a Value),
    /// They go beside the source.
    Files(&'a Files),
}

#[derive(Clone)]
pub struct Scope {
    pub is_cluster: bool,
    /// Of the source if it has one, and of the objects beside it. Without one, kubectl chooses.
    pub namespace: Option<String>,
}

#[derive(Clone)]
pub struct Packed {
    name: String,
    scope: Scope,
    pub spec: Value,
    beside: Vec<Value>,
}

impl Packed {
    pub fn new(name: &str, scope: Scope, spec: Value) -> Result<Self> {
        let rule = "use lower-case letters, digits, '-' or '.'";
        ensure!(is_dns_subdomain(name) && name.len() <= NAME_LIMIT, "{name:?} cannot name a source; {rule}");
        Ok(Self { name: name.into(), scope, spec, beside: Vec::new() })
    }

    /// Secrets go into an archive of their own.
    pub fn add_manifests(&mut self, manifests: Vec<Value>) -> Result<()> {
        let (secrets, others): (Vec<_>, Vec<_>) = manifests.into_iter().partition(|it| kind_of(it).is("", "Secret"));
        let is_small = others.iter().map(|it| canonical(it).len()).sum::<usize>() <= INLINE;
        // A hook is one only in `content`.
        if is_small && others.iter().all(|it| it.annotation(HOOK).is_none()) {
            others.into_iter().for_each(|manifest| push(&mut self.spec["resources"], manifest));
        } else {
            let entry = self.archive("archive", DataKind::ConfigMap, &as_files(&others))?;
            push(&mut self.spec["content"], entry);
        }
        if !secrets.is_empty() {
            // With no digest to pin it, this makes it an edit of the source to add or drop a Secret.
            let names = Hash::of_parts(secrets.iter().flat_map(|secret| [secret.namespace(), secret.name()]));
            let entry =
                self.archive(&format!("secrets-{:08x}", names.prefix()), DataKind::Secret, &as_files(&secrets))?;
            push(&mut self.spec["content"], entry);
        }
        Ok(())
    }

    /// Of its values, the `secret` ones go into a Secret.
    pub fn add_chart(&mut self, chart: &Installation<'_>, secret: &SecretValues) -> Result<()> {
        let mut values = chart.values.clone();
        let secret = secret.take_from(&mut values);
        // Plain `kubectl apply` would drop them from the source.
        let nulls = take_values(&mut values, &|_, _, value| value.is_null());
        // No digest pins these objects. So they are named by all that is not secret, or a half-finished apply would
        // render one version's chart with another's values.
        let origin = match chart.origin {
            Origin::Repository(reference) => Hash::of_json(reference),
            Origin::Files(files) => public_digest(files),
        };
        let version = Hash::of_json(&json!([origin.to_string(), values, nulls, pointers(&secret)]));
        let versioned = |role: &str| format!("{role}-{:08x}", version.prefix());

        let mut entry = match chart.origin {
            Origin::Repository(reference) => json!({"chart": reference}),
            Origin::Files(files) if chart_holds_secrets(files) => {
                self.archive(&versioned("chart"), DataKind::Secret, files)?
            }
            Origin::Files(files) => self.archive("chart", DataKind::ConfigMap, files)?,
        };
        // With this, an archive that is no chart is refused, and not taken for manifests.
        entry["helm"] = json!({"releaseName": self.name});
        for (kind, role, taken) in [(DataKind::Secret, "values", secret), (DataKind::ConfigMap, "nulls", nulls)] {
            if taken != json!({}) {
                let name = format!("{}-{}", self.name, versioned(role));
                self.add_object(kind, &name, "values.yaml", terminal::yaml(&taken)?.as_bytes());
                push(&mut entry["helm"]["valuesFrom"], self.located(json!({"kind": kind, "name": name})));
            }
        }
        if values != json!({}) {
            entry["helm"]["values"] = values;
        }
        push(&mut self.spec["content"], entry);
        Ok(())
    }

    /// What this source would be with the chart, for a look at what that prints.
    pub fn try_chart(&self, chart: &Installation<'_>, contents: &Contents, apis: Option<&Apis>) -> Result<Rendered> {
        let mut trial = self.clone();
        trial.add_chart(chart, &SecretValues::default())?;
        trial.render(contents, apis)
    }

    /// Which of the chart's values are secret. `printed` are the objects that it has printed before, if any.
    pub fn secret_values(
        &self,
        chart: &Installation<'_>,
        contents: &Contents,
        apis: Option<&Apis>,
        printed: &[Value],
    ) -> SecretValues {
        let print = |values: Value| self.try_chart(&Installation { values, ..*chart }, contents, apis).ok();
        SecretValues::find(&chart.values, printed, &print)
    }

    /// What a member with these `apis` would get, by the daemon's own code.
    pub fn render(&self, contents: &Contents, apis: Option<&Apis>) -> Result<Rendered> {
        let (objects, namespace) = (self.objects(), self.scope.namespace.as_deref().unwrap_or("default"));
        let library = Library::new(&objects);
        let (offline, source) = (Offline::new(&library, &objects, namespace), self.source());
        if let Some(fault) = library.check_schema(&source).first() {
            bail!("{fault}");
        }
        let draft = Draft::new(&source, namespace, &library, &offline.objects, contents).and_then(Draft::complete);
        let nameless = Cluster { name: "any".into(), labels: Default::default() };
        Ok(draft.map_err(|failure| anyhow!("{}", failure.message))?.render(&nameless, None, &offline, apis))
    }

    pub fn print(&self) -> Result<()> {
        if self.beside.iter().any(|object| object["kind"] == "Secret") {
            note(
                "the output holds Secrets: keep it out of Git, and let fedsync list `secrets` on the host (rbac.templates)",
            );
        }
        terminal::write(terminal::yaml_stream(&self.objects())?.as_bytes())
    }

    /// The source comes last, so that it finds its parts.
    fn objects(&self) -> Vec<Value> {
        self.beside.iter().cloned().chain([self.source()]).collect()
    }

    fn source(&self) -> Value {
        let kind = if self.scope.is_cluster { CLUSTER_FEDERATED_RESOURCE } else { FEDERATED_RESOURCE };
        let mut metadata = json!({"name": self.name});
        if let Some(namespace) = self.scope.namespace.as_ref().filter(|_| !self.scope.is_cluster) {
            metadata["namespace"] = json!(namespace);
        }
        json!({"apiVersion": format!("{GROUP}/{VERSION}"), "kind": kind, "metadata": metadata, "spec": self.spec})
    }

    fn archive(&mut self, role: &str, kind: DataKind, files: &Files) -> Result<Value> {
        let (bytes, mut names) = (files.pack()?, Vec::new());
        ensure!(bytes.len() <= ARCHIVE_LIMIT, "the archive would be larger than {} MiB", ARCHIVE_LIMIT >> 20);
        for (index, part) in bytes.chunks(PART).enumerate() {
            let name = format!("{}-{role}-{index}", self.name);
            self.add_object(kind, &name, ARCHIVE_KEY, part);
            names.push(name);
        }
        let mut archive = self.located(json!({"kind": kind, "names": names}));
        // A short password could be guessed from a digest. The checksum inside shows a stale part just as well.
        if kind == DataKind::ConfigMap {
            archive["sha256"] = sha256(&bytes).into();
        }
        Ok(json!({"archive": archive}))
    }

    fn add_object(&mut self, kind: DataKind, name: &str, key: &str, content: &[u8]) {
        let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
        self.scope.namespace.iter().for_each(|namespace| object["metadata"]["namespace"] = json!(namespace));
        if kind == DataKind::Secret {
            object["metadata"]["labels"] = json!({marks::EXPORT: "true"});
        }
        object[if kind == DataKind::Secret { "data" } else { "binaryData" }] =
            json!({key: BASE64_STANDARD.encode(content)});
        self.beside.push(object);
    }

    /// A cluster-scoped source names the namespace in each reference.
    fn located(&self, mut reference: Value) -> Value {
        if self.scope.is_cluster {
            reference["namespace"] = json!(self.scope.namespace);
        }
        reference
    }
}

/// A chart's `.tgz`, or its directory as `helm package` packs it, and so without what `.helmignore` names.
pub fn read_chart(path: &Path, helm: &Helm) -> Result<Files> {
    let unpack = |archive: &Path| {
        Files::of(&files::bytes(archive)?).map_err(|failure| anyhow!("{}: {}", path.display(), failure.message))
    };
    if !path.is_dir() {
        return unpack(path);
    }
    let (program, folder) = (helm.find().map_err(|failure| anyhow!("{}", failure.message))?, tempfile::tempdir()?);
    let mut command = Command::new(program);
    command.arg("package").arg("--destination").arg(folder.path()).arg("--").arg(path);
    let output = command.output().context("cannot run helm")?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}: helm: {}", path.display(), errors.trim_start_matches("Error: "));
    unpack(&folder.path().read_dir()?.next().context("helm has packed nothing")??.path())
}

/// One file for each, named so that a message about it says which it is.
fn as_files(manifests: &[Value]) -> Files {
    let file = |(index, manifest): (usize, &Value)| {
        let name = format!("{}-{}", kind_of(manifest).kind, manifest.name());
        let name: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(80).collect();
        (format!("{index:05}-{name}.json"), crate::runtime::as_yaml(manifest))
    };
    Files(manifests.iter().enumerate().map(file).collect())
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}
