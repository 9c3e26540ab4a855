//! `fedsync diff`: what applying some manifests would create, change and delete in each member.
//!
//! It writes nothing. Without a config file it compares two renderings: of the host's objects, and
//! of the files. With one it compares with the members themselves, by dry runs.

mod adoption;
mod change;
mod edits;
mod fields;
mod live;
mod quota;
mod remote;
mod rendered;
mod view;

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};

use self::{change::Section, edits::Edits};
use super::{
    preview::Clusters,
    shared::{
        credentials::OWN_NAMESPACE,
        files,
        host::{self, Host},
        terminal::{Format, Page, note},
    },
};
use crate::{config::Config, daemon::credentials::HostAccess, view::MemberView};

const DIFFERENT: u8 = 1;
/// As with `diff` and `kubectl diff`, an error is not 1.
pub const ERROR: u8 = 2;
const REFUSED: u8 = 3;
/// How many members are asked at once.
const CONCURRENCY: usize = 8;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
A changed definition or template is followed into the sources that use it. Secret values are masked.
The exit code is 0 for no change, 1 for changes, 2 for an error, and 3 if something would be refused.

Examples:
  fedsync diff -f web.yaml                        # needs only the host
  fedsync diff -f web.yaml --config config.yaml   # dry runs in the members: quotas, RBAC, policies")]
pub struct Args {
    /// A file or directory of manifests; - is standard input
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    filenames: Vec<PathBuf>,
    /// fedsync's config file: compare with the members, with fedsync's own credentials
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where fedsync runs, for a secretRef that names no namespace
    #[arg(long, value_name = "NAME", default_value = OWN_NAMESPACE, value_parser = host::namespace, requires = "config")]
    fedsync_namespace: String,
    /// Print it for a program to read
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(args: Args, host: Host) -> Result<ExitCode> {
    let manifests = files::read_to_apply(&args.filenames)?;
    let config = args.config.as_deref().map(files::config).transpose()?;
    let members =
        if config.is_some() { host.members().await?.unwrap_or_default() } else { host.required_members().await? };
    let fleet = config.as_ref().map_or_else(|| Clusters::of_members(&members), Clusters::of_config);
    let edits = Edits::gather(&host, &manifests, fleet).await?;
    edits.warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
    let mut sections = match config {
        Some(config) => {
            let access = HostAccess { client: host.client, namespace: args.fedsync_namespace };
            ask_members(edits, config, members, &access).await?
        }
        None => rendered::compare(&edits, &members),
    };
    sections.retain(|section| !section.changes.is_empty() || !section.notes.is_empty());
    sections.sort_by(|one, other| (&one.source, &one.member).cmp(&(&other.source, &other.member)));
    match args.output {
        Some(format) => format.print(&sections)?,
        None => view::draw(Page::new(), &sections).print()?,
    }
    let changes = || sections.iter().flat_map(|section| &section.changes);
    Ok(match changes().next() {
        None => ExitCode::SUCCESS,
        Some(_) if changes().any(|change| change.refusal.is_some()) => REFUSED.into(),
        Some(_) => DIFFERENT.into(),
    })
}

async fn ask_members(
    edits: Edits,
    config: Config,
    members: Vec<MemberView>,
    access: &HostAccess,
) -> Result<Vec<Section>> {
    let (edits, config) = (Arc::new(edits), Arc::new(config));
    let concerned =
        config.clusters.iter().filter(|entry| edits.list.iter().any(|edit| edit.concerns(&entry.cluster.name)));
    let answers = concerned.map(async |entry| {
        let client = access.member(&entry.credentials).await;
        let status =
            members.iter().find(|member| member.name == entry.cluster.name).map(|member| member.status.clone());
        let (edits, config, entry) = (edits.clone(), config.clone(), entry.clone());
        // Rendering is synchronous, and asks its questions as it goes.
        tokio::task::spawn_blocking(move || live::compare(&edits, &config, &entry, &status.unwrap_or_default(), client))
            .await
    });
    Ok(futures::stream::iter(answers).buffer_unordered(CONCURRENCY).try_concat().await?)
}
