//! `fedsync pack`: prints a source for some manifests or a chart, of any size. It asks no cluster.

use std::{collections::HashMap, path::PathBuf, process::ExitCode};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    packing::{Installation, Origin, Packed, PlacementFlags, Scope, read_chart},
    preview::{ContentFlags, describe},
    shared::{credentials::OWN_NAMESPACE, files, host, terminal::note},
};
use crate::{
    api::{Reason, marks},
    config::input,
    content::Helm,
    model::{Meta, ObjectKey, kind_of},
    render::merge_values,
};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
What is small goes into the source itself, and the rest into ConfigMaps beside it, so that plain `kubectl apply`
takes all of it. Secrets, and values such as passwords, go only into Secrets.

Examples:
  fedsync pack web -f manifests/ -n shop --all-clusters | kubectl apply -f -
  fedsync pack ingress --chart ./ingress -f values.yaml --cluster-scoped --target-namespace ingress -l region=eu
  kubectl kustomize overlays/prod | fedsync pack web -f - -n shop --clusters eu-1,us-1")]
pub struct Args {
    /// The source's name
    name: String,
    /// A file or directory of manifests; - is standard input. With --chart, what has no kind is values
    #[arg(short, long = "filename", value_name = "PATH", required_unless_present = "chart")]
    filenames: Vec<PathBuf>,
    /// A chart's directory or .tgz
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
    /// The source's namespace [default: the one that the manifests name, if any]
    #[arg(short, long, value_name = "NAME", value_parser = host::namespace, conflicts_with = "cluster_scoped")]
    namespace: Option<String>,
    /// Make a ClusterFederatedResource, whose objects may be of any scope and namespace
    #[arg(long)]
    cluster_scoped: bool,
    /// With --cluster-scoped: the namespace of the chart, and of the objects that name none
    #[arg(long, value_name = "NAME", value_parser = host::namespace, requires = "cluster_scoped")]
    target_namespace: Option<String>,
    /// With --cluster-scoped: where on the host the archive goes
    #[arg(long, value_name = "NAME", default_value = OWN_NAMESPACE, value_parser = host::namespace)]
    archive_namespace: String,
    #[command(flatten)]
    placement: PlacementFlags,
    /// Take over the objects that members already have
    #[arg(long)]
    adopt: bool,
    /// Create a namespace that a member lacks
    #[arg(long)]
    create_namespace: bool,
    /// Roll a workload when its ConfigMap or Secret changes
    #[arg(long)]
    restart_on_change: bool,
    #[command(flatten)]
    helm: Helm,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (manifests, values) = read(&args)?;
    ensure!(args.chart.is_some() || !manifests.is_empty(), "the files hold no object");
    ensure!(
        args.chart.is_none() || !args.cluster_scoped || args.target_namespace.is_some(),
        "a cluster-scoped chart needs --target-namespace"
    );
    let chart = args.chart.as_ref().map(|path| read_chart(path, &args.helm)).transpose()?;
    let (mut packed, contents) = (empty(&args, &manifests)?, ContentFlags::of(args.helm.clone()).open(None)?);
    if let Some(files) = &chart {
        let chart = Installation { origin: Origin::Files(files), values };
        packed.add_chart(&chart, &packed.secret_values(&chart, &contents, None, &[]))?;
    }
    packed.add_manifests(manifests)?;
    let rendered = packed.render(&contents, None)?;
    for problem in &rendered.problems {
        match problem.failure.reason {
            Reason::NotAllowed => bail!("{}; use --cluster-scoped", describe(problem)),
            // The chart may need values or APIs that it gets later.
            _ if args.chart.is_some() && problem.object.is_empty() => note(format!("warning: {}", describe(problem))),
            _ => bail!("{}", describe(problem)),
        }
    }
    rendered.warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
    if args.placement.placement().is_none() {
        note("warning: it is placed on no member; --clusters, -l or --all-clusters chooses some");
    }
    packed.print().map(|()| ExitCode::SUCCESS)
}

/// The source, with no object yet.
fn empty(args: &Args, manifests: &[Value]) -> Result<Packed> {
    // Applied over a source that has copies, `clusters: []` would delete them. This holds them.
    let nowhere = json!({"clusterSelector": {"matchLabels": {marks::CLUSTER: ""}}});
    let mut spec = json!({"placement": args.placement.placement().unwrap_or(nowhere)});
    let switches = [
        ("adopt", args.adopt),
        ("createNamespace", args.create_namespace),
        ("restartOnChange", args.restart_on_change),
    ];
    switches.into_iter().filter(|(_, is_on)| *is_on).for_each(|(field, _)| spec[field] = true.into());
    args.target_namespace.iter().for_each(|namespace| spec["targetNamespace"] = json!(namespace));
    let named = manifests.iter().map(Meta::namespace).find(|name| !name.is_empty());
    let namespace =
        if args.cluster_scoped { Some(&*args.archive_namespace) } else { args.namespace.as_deref().or(named) };
    Packed::new(&args.name, Scope { is_cluster: args.cluster_scoped, namespace: namespace.map(Into::into) }, spec)
}

/// The manifests, and the chart's values.
fn read(args: &Args) -> Result<(Vec<Value>, Value)> {
    let (mut manifests, mut values, mut titles) = (Vec::new(), json!({}), HashMap::new());
    let is_manifest = |value: &Value| value["apiVersion"].is_string() && value["kind"].is_string();
    for path in files::expand(&args.filenames)? {
        let (bytes, name) = (files::bytes(&path)?, files::name(&path));
        let maps = args.chart.as_ref().map(|_| input::values(&bytes, &name, usize::MAX)).transpose()?;
        if let Some(maps) = maps.filter(|maps| !maps.iter().any(is_manifest)) {
            values = maps.iter().fold(values, merge_values);
            continue;
        }
        for manifest in files::parse(&bytes, &path)? {
            let (title, kind) = (manifest.title(), kind_of(&manifest.value));
            ensure!(
                &*kind.group != "kustomize.config.k8s.io" && path.file_stem().is_none_or(|it| it != "kustomization"),
                "{title}: pipe `kubectl kustomize` into `fedsync pack -f -`"
            );
            ensure!(
                is_manifest(&manifest.value),
                "{title}: apiVersion and kind are required; a chart goes with --chart"
            );
            let key = ObjectKey::new(kind, manifest.value.namespace(), manifest.value.name());
            if let Some(first) = titles.insert(key, title.clone()).filter(|_| !manifest.value.name().is_empty()) {
                bail!("{title}: is also {first}");
            }
            manifests.push(manifest.value);
        }
    }
    Ok((manifests, values))
}
