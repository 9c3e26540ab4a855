//! `fedsync import helm`: prints a source that takes over a running release, and checks that it would change nothing.

mod compare;
mod release;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use self::{
    compare::{changed_paths, edited_by_hand, large_integers},
    release::Release,
};
use crate::{
    api::Reason,
    cli::{
        packing::{Installation, Origin, Packed, PlacementFlags, Scope, read_chart},
        preview::{ContentFlags, Contents, describe},
        shared::{
            credentials::OWN_NAMESPACE,
            host::{self, HostFlags},
            terminal::note,
        },
    },
    config::input,
    content::{Files, Helm},
    daemon::credentials::{HostAccess, Terminal},
    model::Apis,
    render::{Body, Rendered},
    view::text::{quoted, some_of},
};

/// The source was printed, and taking over would restart some pods.
const RESTARTS: u8 = 3;
const NEEDS_CHART: &str = "helm stores no subcharts, so give the chart with --repository or --chart";

#[derive(Debug, clap::Args)]
#[command(after_help = "\
It reads the release in the namespace that -n names, and asks the host nothing. The source goes to standard output,
and the steps that remain to standard error. The exit code is 3 if taking over would restart some pods.

Examples:
  fedsync import helm web -n shop --member-context eu-1 --repository https://charts.example.com > web.yaml
  fedsync import helm web -n shop --member-context eu-admin --clusters eu-1 > web.yaml")]
pub struct Args {
    /// The release's name
    release: String,
    /// The context of the member that runs the release
    #[arg(long, value_name = "NAME")]
    member_context: String,
    /// The member's kubeconfig [default: the host's]
    #[arg(long, value_name = "FILE")]
    member_kubeconfig: Option<PathBuf>,
    /// The repository or registry that the chart came from [default: the chart is taken from the release]
    #[arg(long, value_name = "URL", conflicts_with = "chart")]
    repository: Option<String>,
    /// The chart's directory or .tgz
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
    /// Make a ClusterFederatedResource [default: only if the chart needs one]
    #[arg(long)]
    cluster_scoped: bool,
    /// For a ClusterFederatedResource: where on the host its archive and its values go
    #[arg(long, value_name = "NAME", default_value = OWN_NAMESPACE, value_parser = host::namespace)]
    archive_namespace: String,
    #[command(flatten)]
    placement: PlacementFlags,
    #[command(flatten)]
    helm: Helm,
    #[command(flatten)]
    host: HostFlags,
}

struct Import<'a> {
    args: &'a Args,
    namespace: &'a str,
    release: Release,
    apis: Apis,
    contents: Contents,
}

pub async fn run(args: Args, earlier: HostFlags) -> Result<ExitCode> {
    let flags = args.host.clone().or(earlier);
    let path = args.member_kubeconfig.as_deref().or(flags.kubeconfig.as_deref());
    let member = HostAccess::connect(path, Some(&args.member_context), Terminal::attached()).await;
    let member = member.map_err(|error| anyhow!("cannot load the member's credentials: {error}"))?.client;
    let namespace = &flags.namespace.clone().unwrap_or_else(|| member.default_namespace());
    let release = Release::read(&member, namespace, &args.release).await?;
    let apis = member.apis().await.context("cannot read the member's APIs")?;
    let contents = ContentFlags::of(args.helm.clone()).open(None)?;
    let import = Import { args: &args, namespace, release, apis, contents };

    let written = import.as_written()?;
    let (mut packed, rendered) = import.source(&written)?;
    let pins = import.pins(&rendered, &written)?;
    if !pins.is_empty() {
        packed.spec["createOnly"] = pins.into();
    }
    rendered.warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
    let restarts = edited_by_hand(&member, &written).await?;
    packed.print()?;
    import.print_steps(path);
    Ok(if restarts { RESTARTS.into() } else { ExitCode::SUCCESS })
}

impl Import<'_> {
    /// A namespaced source will do unless it is refused some object.
    fn source(&self, written: &[Body]) -> Result<(Packed, Rendered)> {
        let (Self { args, release, contents, .. }, apis) = (self, Some(&self.apis));
        let (name, version) = release.chart();
        let reference = json!({"repository": args.repository, "name": name, "version": version});
        let files = match (&args.repository, &args.chart) {
            (Some(_), _) => None,
            (_, Some(path)) => Some(self.same_chart(path)?),
            _ => Some(release.files().context(NEEDS_CHART)?),
        };
        let origin = files.as_ref().map_or(Origin::Repository(&reference), Origin::Files);
        let mut chart = Installation { origin, values: release.values() };
        let mut packed = self.empty(args.cluster_scoped)?;
        let problems = packed.try_chart(&chart, contents, apis)?.problems;
        if problems.first().is_some_and(|problem| problem.failure.reason == Reason::NotAllowed) {
            packed = self.empty(true)?;
        }
        self.quote_integers(&packed, &mut chart, written);
        let printed = [release.objects()?, release.hooks()?].concat();
        packed.add_chart(&chart, &packed.secret_values(&chart, contents, apis, &printed))?;
        let rendered = packed.render(contents, apis)?;
        match rendered.problems.first() {
            Some(problem) => bail!("{}", describe(problem)),
            None => Ok((packed, rendered)),
        }
    }

    /// `--set` gives a chart an integer, and a file of values a float, which prints as 2e+07 if it is large.
    /// Such a number becomes text wherever that brings the output closer to what helm wrote.
    fn quote_integers(&self, packed: &Packed, chart: &mut Installation<'_>, written: &[Body]) {
        let distance = |chart: &Installation<'_>| {
            let rendered = packed.try_chart(chart, &self.contents, Some(&self.apis)).ok()?;
            let paths = written.iter().filter_map(|old| changed_paths(old, &rendered));
            rendered.problems.is_empty().then(|| paths.map(|paths| paths.len()).sum::<usize>())
        };
        let (all, mut least) = (large_integers(&chart.values, ""), None);
        // Two in one field make it right only together.
        for group in all.chunks(1).chain(all.chunks(all.len().max(1)).filter(|all| all.len() > 1)) {
            let mut quoted = Installation { values: chart.values.clone(), ..*chart };
            for (pointer, number) in group {
                quoted.values.pointer_mut(pointer).into_iter().for_each(|value| *value = number.to_string().into());
            }
            let before = *least.get_or_insert_with(|| distance(chart).unwrap_or(usize::MAX));
            if let Some(after) = distance(&quoted).filter(|after| *after < before) {
                (*chart, least) = (quoted, Some(after));
            }
        }
    }

    /// What differs in another version would be taken for the chart's own whims, and pinned.
    fn same_chart(&self, path: &Path) -> Result<Files> {
        let (files, (name, version)) = (read_chart(path, &self.args.helm)?, self.release.chart());
        let top = files.0.iter().filter(|(file, _)| file.ends_with("Chart.yaml")).min_by_key(|(file, _)| file.len());
        let maps = top.map(|(file, content)| input::values(content, file, usize::MAX)).transpose()?;
        let found = maps.into_iter().flatten().next().unwrap_or_default();
        let is_same = (&found["name"], &found["version"]) == (name, version);
        ensure!(is_same, "{} is not version {version} of {name}, which the release runs", path.display());
        Ok(files)
    }

    fn empty(&self, is_cluster: bool) -> Result<Packed> {
        let args = self.args;
        let placement = args.placement.placement().unwrap_or(json!({"clusters": [args.member_context]}));
        let mut spec = json!({"placement": placement, "adopt": true});
        if is_cluster {
            spec["targetNamespace"] = self.namespace.into();
        }
        let namespace = Some(if is_cluster { &args.archive_namespace } else { self.namespace }.into());
        Packed::new(&args.release, Scope { is_cluster, namespace }, spec)
    }

    /// The release's own objects, in the form of bodies.
    fn as_written(&self) -> Result<Vec<Body>> {
        let mut packed = self.empty(true)?;
        packed.add_manifests(self.release.objects()?)?;
        Ok(packed.render(&self.contents, None)?.bodies)
    }

    /// `createOnly` rules for what the chart now prints otherwise than it did for helm, as it does if it calls `lookup`
    /// or reads the release's revision.
    fn pins(&self, rendered: &Rendered, written: &[Body]) -> Result<Vec<Value>> {
        let mut pins = Vec::new();
        for old in written {
            let key = &old.key;
            let Some(paths) = changed_paths(old, rendered) else {
                ensure!(
                    self.args.repository.is_some() || self.args.chart.is_some(),
                    "the chart lacks {key}: {NEEDS_CHART}"
                );
                note(format!("warning: the chart does not print {key} here, so that will stay as nobody's"));
                continue;
            };
            if !paths.is_empty() {
                note(format!(
                    "warning: {key}: the chart prints {} otherwise than for helm, so createOnly keeps that; no upgrade changes it until you remove the rule",
                    some_of(&paths, 4)
                ));
                pins.push(json!({"target": {"kind": key.kind().kind, "name": key.name()}, "paths": paths}));
            }
        }
        Ok(pins)
    }

    fn print_steps(&self, kubeconfig: Option<&Path>) {
        let Self { args, namespace, release, .. } = self;
        if args.placement.placement().is_none() {
            note(format!(
                "it is placed on the member {}, as the context is called; --clusters names another",
                args.member_context
            ));
        }
        let kubeconfig =
            kubeconfig.map(|path| format!(" --kubeconfig={}", quoted(&path.to_string_lossy()))).unwrap_or_default();
        let (context, labels) = (quoted(&args.member_context), quoted(&format!("owner=helm,name={}", args.release)));
        note(
            "Apply the source, and wait until it is Synced. Then retire helm's record, or `helm uninstall` would delete the copies:",
        );
        let storage = &release.storage;
        note(format!(
            "  kubectl{kubeconfig} --context={context} --namespace={} delete {storage} -l {labels}",
            quoted(namespace)
        ));
    }
}
