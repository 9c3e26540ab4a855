//! Supplies what a source takes from outside its spec, when there is no daemon: objects at hand, and downloads.

use std::{
    cell::OnceCell,
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use serde_json::Value;

use crate::{
    cli::shared::{files, kinds},
    config::{Tenancy, allowed_charts},
    content::{self, FetchRequest, Helm, Printing},
    daemon::memory::stated_limit,
    model::{Failure, Meta, Query, Resource, SourceKey, kind_of, lock},
    render::TemplateObject,
    runtime::{Budget, Offload},
    source::{self, Download, Fetched, Gathered, Objects, Plain, Reference, Supplier, Templated, unavailable},
};

// The flags of the commands that see through content. A doc comment here would become the help of each.
#[derive(Debug, Default, clap::Args)]
pub struct ContentFlags {
    #[command(flatten)]
    pub helm: Helm,
    /// A directory or a .tar.gz that stands for the artifact of each Flux source, such as a Git checkout
    #[arg(long, value_name = "PATH")]
    pub artifact: Option<PathBuf>,
}

pub struct Contents {
    pub printing: Printing,
    /// Decides where a chart may be fetched from.
    pub tenancy: Option<Tenancy>,
    artifact: Option<Arc<Fetched>>,
    fetched: Mutex<HashMap<FetchRequest, Result<Arc<Fetched>, Failure>>>,
}

struct LocalSupplier<'a> {
    source: &'a SourceKey,
    /// Many references may find the same large object.
    objects: Vec<(&'a Value, OnceCell<Arc<TemplateObject>>)>,
    /// Without these, nothing is fetched.
    contents: Option<&'a Contents>,
    asked: Vec<Query>,
}

impl ContentFlags {
    pub fn of(helm: Helm) -> Self {
        Self { helm, artifact: None }
    }

    pub fn open(&self, tenancy: Option<Tenancy>) -> Result<Contents> {
        let artifact = self.artifact.as_deref().map(files::archive).transpose()?;
        // The limit of this process's own cgroup says nothing of the daemon's.
        let printing = Printing::new(self.helm.clone(), Budget::new(stated_limit()?));
        let artifact = artifact.map(|bytes| Arc::new(Fetched { bytes, ..Fetched::default() }));
        Ok(Contents { printing, tenancy, artifact, fetched: Mutex::default() })
    }
}

impl Contents {
    /// `objects` stand for those on the host. It blocks while it fetches.
    pub fn gather(&self, source: &SourceKey, spec: &Templated, objects: &[Value]) -> Gathered {
        spec.gather(&mut LocalSupplier::new(source, objects, Some(self)))
    }

    fn fetch(&self, request: FetchRequest) -> Result<Arc<Fetched>, Failure> {
        let fetch = |request: &FetchRequest| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(|error| unavailable(error.to_string()))?;
            let fetched = runtime.block_on(content::fetch(request, &Offload::new(self.printing.budget.clone())));
            // A name lookup that hangs must not hold up the answer.
            runtime.shutdown_background();
            fetched.map(Arc::new)
        };
        // The caller's thread may be driving a runtime of its own.
        let apart = |request: &FetchRequest| std::thread::scope(|scope| scope.spawn(|| fetch(request)).join());
        let mut fetched = lock(&self.fetched);
        fetched
            .entry(request)
            .or_insert_with_key(|it| apart(it).unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .clone()
    }
}

/// What a source asks of the host, as far as its spec and these `objects` tell; nothing if its spec is at fault.
pub fn queries(source: &Value, key: &SourceKey, objects: &[Value]) -> Vec<Query> {
    let reads_host = key.is_plain() && ["from", "content"].iter().any(|field| source["spec"][field].is_array());
    let spec = reads_host.then(|| super::nulls::without_nulls(&source["spec"]));
    let Some(spec) = spec.and_then(|spec| Plain::read(&spec).for_later(key).ok()) else { return Vec::new() };
    let mut supplier = LocalSupplier::new(key, objects, None);
    spec.gather(&mut supplier);
    supplier.asked
}

impl<'a> LocalSupplier<'a> {
    fn new(source: &'a SourceKey, objects: &'a [Value], contents: Option<&'a Contents>) -> Self {
        Self { source, objects: objects.iter().map(|it| (it, OnceCell::new())).collect(), contents, asked: Vec::new() }
    }
}

impl Supplier for LocalSupplier<'_> {
    fn objects(&mut self, Reference { query, .. }: &Reference) -> Result<Option<Objects>, Failure> {
        self.asked.push(query.clone());
        if let Some(namespaced) = kinds::is_namespaced(&query.kind) {
            let resource = Resource::new(&query.kind.group, &query.version, &query.kind.kind, "", namespaced);
            source::check_scope(&resource, query, !self.source.namespace().is_empty())?;
        }
        let is_found = |object: &Value| {
            kind_of(object) == query.kind && query.matches(object.namespace(), object.name(), &object.labels())
        };
        let found = self.objects.iter().filter(|(object, _)| is_found(object));
        Ok(Some(found.map(|(it, made)| made.get_or_init(|| Arc::new(TemplateObject::new(it))).clone()).collect()))
    }

    fn download(&mut self, download: Download) -> Result<Option<Arc<Fetched>>, Failure> {
        let Some(contents) = self.contents else { return Ok(None) };
        let hint =
            if matches!(download, Download::Artifact { .. }) { " (here, --artifact gives a local copy)" } else { "" };
        let fetched =
            contents.fetch(FetchRequest::new(download, allowed_charts(contents.tenancy.as_ref(), self.source, None)));
        fetched.map(Some).map_err(|failure| Failure::new(failure.reason, format!("{}{hint}", failure.message)))
    }

    fn local_artifact(&self) -> Option<Arc<Fetched>> {
        self.contents?.artifact.clone()
    }
}
