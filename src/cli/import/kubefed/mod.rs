//! `fedsync import kubefed`: converts KubeFed's objects. It changes nothing in any cluster.

mod clusters;
mod convert;
mod export;
mod fields;
mod installation;
mod live;
mod overrides;
mod placement;
mod replicas;
mod report;
mod types;

#[cfg(test)]
mod tests;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use self::{export::Export, report::Report};
use crate::cli::shared::{
    credentials::OWN_NAMESPACE,
    files,
    host::{self, HostFlags},
    terminal::{self, note},
};
use crate::view::text::count;

/// Some objects were converted, and some could not be.
const INCOMPLETE: u8 = 3;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Sources go to standard output. All that differs from KubeFed, or cannot be converted, goes to standard
error; the exit code is then 3 if something was left out. Without -f it reads the host, in all
namespaces unless -n is given. Stop KubeFed before applying the result: see docs/guides/kubefed.md.

Examples:
  fedsync import kubefed --config-out config.yaml --secrets-out secrets.yaml > sources.yaml
  fedsync import kubefed -f exported/ > sources.yaml")]
pub struct Args {
    /// Read this file or directory and no cluster; - is standard input
    #[arg(short, long = "filename", value_name = "FILE")]
    filenames: Vec<PathBuf>,
    /// Write a new config file with an entry for each KubeFedCluster
    #[arg(long, value_name = "FILE")]
    config_out: Option<PathBuf>,
    /// Write a new file with the Secrets that those entries name; it holds tokens
    #[arg(long, value_name = "FILE")]
    secrets_out: Option<PathBuf>,
    /// Where KubeFed runs on the host
    #[arg(long, value_name = "NAME", default_value = "kube-federation-system", value_parser = host::namespace)]
    kubefed_namespace: String,
    /// Where fedsync runs, and so where the Secrets go
    #[arg(long, value_name = "NAME", default_value = OWN_NAMESPACE, value_parser = host::namespace)]
    fedsync_namespace: String,
    /// Where a FederatedNamespace is missing, keep the object's own placement; KubeFed places it nowhere
    #[arg(long)]
    own_placement: bool,
    /// Keep each cluster's present replicas as overrides, in place of converting scheduling preferences
    #[arg(long)]
    keep_shares: bool,
    #[command(flatten)]
    host: HostFlags,
}

pub async fn run(args: Args, earlier: HostFlags) -> Result<ExitCode> {
    let flags = args.host.clone().or(earlier);
    for path in args.config_out.iter().chain(&args.secrets_out) {
        ensure!(!path.exists(), "{} exists; it is never overwritten", path.display());
    }
    let manifests = match &args.filenames[..] {
        [] => live::read(&flags, &args.kubefed_namespace, args.secrets_out.is_some()).await?,
        paths => files::read(paths)?,
    };
    let mut report = Report::default();
    let export = Export::sort(manifests, &args.kubefed_namespace, &mut report)?;
    let options = convert::Options {
        namespace: flags.namespace.as_deref(),
        own_placement: args.own_placement,
        keep_shares: args.keep_shares,
    };
    let sources = convert::sources(&export, &options, &mut report);
    let written = write_clusters(&args, &export, &mut report);
    report.lines.iter().for_each(note);
    written?;
    ensure!(
        !export.objects.is_empty() || !export.clusters.is_empty(),
        "found no federated object and no KubeFedCluster"
    );
    terminal::write(terminal::yaml_stream(&sources)?.as_bytes())?;
    note(format!("{} written, {} not converted", count(sources.len(), "source"), count(report.failures, "object")));
    Ok(if report.failures > 0 { INCOMPLETE.into() } else { ExitCode::SUCCESS })
}

fn write_clusters(args: &Args, export: &Export, report: &mut Report) -> Result<()> {
    if !export.clusters.is_empty() && (args.config_out.is_none() || args.secrets_out.is_none()) {
        let clusters = count(export.clusters.len(), "KubeFedCluster");
        report.note(format!("{clusters}: --config-out writes the config entries, and --secrets-out their Secrets"));
    }
    if args.config_out.is_none() && args.secrets_out.is_none() {
        return Ok(());
    }
    let entries = clusters::entries(export, &args.fedsync_namespace, report);
    if let Some(path) = &args.config_out {
        let entries: Vec<_> = entries.iter().map(|(entry, _)| entry).collect();
        create(path, &terminal::yaml(&json!({"clusters": entries}))?)?;
    }
    if let Some(path) = &args.secrets_out {
        let secrets = entries.iter().filter_map(|(entry, cluster)| clusters::secret(export, entry, cluster, report));
        create(path, &terminal::yaml_stream(&secrets.collect::<Vec<_>>())?)?;
    }
    Ok(())
}

/// A new file that only its owner may read.
fn create(path: &Path, text: &str) -> Result<()> {
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.write(true).create_new(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).with_context(|| path.display().to_string())
}
