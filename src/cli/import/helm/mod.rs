//! `fedsync import helm`: prints a source that takes over a running release, and checks that it would change nothing.

mod release;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use self::release::Release;
use crate::{
    api::Reason,
    cli::{
        packing::{Packed, PlacementFlags, Scope, read_chart, secret_texts},
        preview::describe,
        shared::{
            credentials::OWN_NAMESPACE,
            host::{self, HostFlags, find},
            terminal::note,
        },
    },
    config::input,
    content::{Files, Helm},
    daemon::credentials::{HostAccess, Terminal},
    fields,
    model::{Apis, POD_TEMPLATE, Resource, rolls},
    render::{Body, Rendered, differences, keep_live},
    runtime::Client,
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
}

pub async fn run(args: Args, earlier: HostFlags) -> Result<ExitCode> {
    let flags = args.host.clone().or(earlier);
    let path = args.member_kubeconfig.as_deref().or(flags.kubeconfig.as_deref());
    let member = HostAccess::connect(path, Some(&args.member_context), Terminal::attached()).await;
    let member = member.map_err(|error| anyhow!("cannot load the member's credentials: {error}"))?.client;
    let namespace = &flags.namespace.clone().unwrap_or_else(|| member.default_namespace());
    let release = Release::read(&member, namespace, &args.release).await?;
    let apis = member.apis().await.context("cannot read the member's APIs")?;
    let import = Import { args: &args, namespace, release, apis };

    let (mut packed, rendered) = import.source(args.cluster_scoped)?;
    let written = import.as_written()?;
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
    fn source(&self, is_cluster: bool) -> Result<(Packed, Rendered)> {
        let Self { args, release, .. } = self;
        let mut packed = self.empty(is_cluster)?;
        let mut entry = match (&args.repository, &args.chart, release.chart()) {
            (Some(url), _, (name, version)) => json!({"chart": {"repository": url, "name": name, "version": version}}),
            (_, Some(path), _) => packed.chart(&self.same_chart(path)?)?,
            _ => packed.chart(&release.files().context(NEEDS_CHART)?)?,
        };
        entry["helm"] = json!({"releaseName": args.release});
        let secrets = secret_texts(&[release.objects()?, release.hooks()?].concat());
        packed.add_chart(entry, release.values(), &secrets)?;
        let rendered = packed.render(&args.helm, Some(&self.apis))?;
        match rendered.problems.first() {
            Some(problem) if problem.failure.reason == Reason::NotAllowed && !is_cluster => self.source(true),
            Some(problem) => bail!("{}", describe(problem)),
            None => Ok((packed, rendered)),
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
        Ok(packed.render(&self.args.helm, None)?.bodies)
    }

    /// `createOnly` rules for what the chart now prints otherwise than it did for helm, as it does if it calls `lookup`
    /// or reads the release's revision.
    fn pins(&self, rendered: &Rendered, written: &[Body]) -> Result<Vec<Value>> {
        let mut pins = Vec::new();
        for old in written {
            let key = &old.key;
            let Some(new) = rendered.bodies.iter().find(|body| body.key == *key) else {
                ensure!(
                    self.args.repository.is_some() || self.args.chart.is_some(),
                    "the chart lacks {key}: {NEEDS_CHART}"
                );
                note(format!("warning: the chart does not print {key} here, so that will stay as nobody's"));
                continue;
            };
            let [mut before, mut after] =
                [old, new].map(|body| serde_json::from_slice(&body.json).unwrap_or(json!({})));
            keep_live(&mut after, &before, &new.keep);
            before["metadata"] = after["metadata"].clone();
            let paths: Vec<String> =
                differences(&before, &after).into_iter().filter(|it| it.len() > 1 && it != "/apiVersion").collect();
            if !paths.is_empty() {
                note(format!(
                    "warning: {key}: the chart prints {} otherwise than for helm, so createOnly keeps that",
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

/// Whether some pod template is no longer as helm wrote it, so that taking over would put it back.
async fn edited_by_hand(member: &Client, written: &[Body]) -> Result<bool> {
    let mut restarts = false;
    for Body { key, json, .. } in written.iter().filter(|body| rolls(body.key.kind())) {
        let kind = &key.kind().kind;
        let resource = Resource::new("apps", "v1", kind, &format!("{}s", kind.as_str().to_lowercase()), true);
        let Some(live) = find(member, resource.object(key.namespace(), key.name())).await? else { continue };
        let body: Value = serde_json::from_slice(json)?;
        let template = json!({"apiVersion": "apps/v1", "kind": kind, "spec": {"template": body.pointer(POD_TEMPLATE)}});
        let changed: Vec<_> = fields::compare(&template, &live).changes.iter().map(|it| it.path.show(false)).collect();
        if !changed.is_empty() {
            let cure = "put that into the values, or its pods will restart";
            note(format!("warning: {key}: {} has been changed since helm wrote it; {cure}", some_of(changed, 4)));
            restarts = true;
        }
    }
    Ok(restarts)
}
