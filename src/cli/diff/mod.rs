//! `fedsync diff`: what applying some manifests would create, change and delete in each member.
//!
//! It writes nothing, and decides nothing by itself: it gathers facts and asks the daemon's [`crate::rules`].
//! With a config file the facts come from the members, by dry runs. Without one, each member is taken
//! to hold what the host's objects render to. For a user who may not list the members or the definitions, the
//! change of the source itself stands in for what cannot be known.

mod assumed;
mod change;
mod draw;
mod dry_run;
mod edits;
mod fields;
mod gather;
mod hidden;
mod hooks;
mod host_objects;
mod live;
mod member;
mod on_host;
mod prediction;
mod prune;
mod quota;
mod removals;
mod visibility;
mod writes;

use std::{collections::HashMap, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, future::OptionFuture};

use self::{
    assumed::AssumedMember,
    change::{Change, Section},
    dry_run::MemberFacts,
    edits::Edits,
    live::LiveMember,
};
use super::{
    preview::{Clusters, ContentFlags, needs_server_side},
    shared::{
        account::cluster_uid,
        credentials::OWN_NAMESPACE,
        files,
        host::{self, Host},
        terminal::{Format, Page, note},
    },
};
use crate::{
    api::{MemberOrigin, MemberStatus},
    config::{Config, Credentials, InventoryConfig, InventoryType},
    daemon::{
        credentials::HostAccess,
        in_use::InUse,
        inventory::{self, Membership},
    },
    model::Cluster,
    runtime::Client,
    view::{MemberView, text::some_of},
};

const DIFFERENT: u8 = 1;
/// As with `diff` and `kubectl diff`, an error is not 1.
pub const ERROR: u8 = 2;
const REFUSED: u8 = 3;
/// How many members are asked at once.
const CONCURRENCY: usize = 8;
const NOT_ASKED: &str =
    "the member has an agent and was not asked; it is taken to hold the host's version, and to accept this";

#[derive(Debug, clap::Args)]
#[command(after_help = "\
A changed definition, template or archive is followed into the sources that use it. Secret values are masked.
Where your rights hide what a member would get, the change of the source itself is shown.
The exit code is 0 for no change, 1 for changes, 2 for an error, and 3 if something would be refused or held.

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
    #[command(flatten)]
    content: ContentFlags,
}

pub async fn run(args: Args, host: Host) -> Result<ExitCode> {
    let manifests = files::read_to_apply(&args.filenames)?;
    for manifest in &manifests {
        needs_server_side(&manifest.value).inspect(|warning| note(format!("warning: {}: {warning}", manifest.title())));
    }
    let config = args.config.as_deref().map(files::config).transpose()?;
    let members = host.members().await?;
    if config.is_none() && args.content.artifact.is_some() {
        let why = "the files would stand for the old content too";
        ensure!(members.is_some(), "--artifact is only for those who may read the members; {why}");
        bail!("--artifact needs --config; without it, {why}");
    }
    let known = members.as_deref().unwrap_or_default();
    let config = OptionFuture::from(config.map(|config| survey(config, &host, &args.fedsync_namespace, known))).await;
    let fleet = config.as_ref().map(|it| Clusters::of_entries(it.clusters(), &it.in_use.config, known));
    let fleet = fleet.or_else(|| members.as_deref().map(Clusters::of_members));
    let contents = args.content.open(config.as_ref().and_then(|it| it.in_use.config.tenancy.clone()))?;
    let edits = gather::gather(&host, &manifests, fleet, members.as_deref(), &contents).await?;
    let (members, mut sections) = (members.unwrap_or_default(), Vec::new());
    for edit in &edits.on_host {
        sections.extend(on_host::section(&host, edit).await?);
    }
    edits.warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
    let host_uid = cluster_uid(&host.client).await.ok();
    sections.extend(match config {
        Some(config) => {
            let access = HostAccess { client: host.client, namespace: args.fedsync_namespace };
            ask_members(edits, &config, &members, &access, host_uid.as_deref()).await?
        }
        None => assume_members(&edits, &members, host_uid.as_deref()),
    });
    sections.retain(|section| !section.changes.is_empty() || !section.notes.is_empty());
    sections.sort_by(|one, other| (&one.source, &one.member).cmp(&(&other.source, &other.member)));
    match args.output {
        Some(format) => format.print(&sections)?,
        None => draw::draw(Page::new(), &sections).print()?,
    }
    let changes = || sections.iter().flat_map(|section| &section.changes);
    Ok(match changes().next() {
        None => ExitCode::SUCCESS,
        Some(_) if changes().any(|change| change.refusal.is_some()) => REFUSED.into(),
        Some(_) => DIFFERENT.into(),
    })
}

/// The config's clusters and what its inventories hold, as a daemon that started now would find them.
async fn survey(mut config: Config, host: &Host, namespace: &str, members: &[MemberView]) -> Membership {
    // The chart adds an inventory to the values, which these may be.
    let mut origins = members.iter().filter(|it| it.is_registered()).filter_map(|it| it.status.origin.as_deref());
    let is_the_charts = |origin: &&MemberOrigin| {
        let is_listed = config.inventories.iter().any(|inventory| inventory.name == origin.inventory);
        (&*origin.kind, &*origin.namespace) == ("Secret", namespace) && !is_listed
    };
    if let Some(MemberOrigin { inventory: name, .. }) = origins.find(is_the_charts) {
        let plain = InventoryConfig::plain(InventoryType::Secrets, &config.tuning);
        config.inventories.push(InventoryConfig { name: name.clone(), ..plain }.into());
    }
    let membership =
        inventory::survey(host.client.clone(), namespace.into(), InUse::read(config.into()), members).await;
    if let Some(name) = &membership.discovery.unread {
        note(format!("warning: you cannot list the inventory {name}, so its members cannot be asked"));
    }
    let is_left_out = |member: &&MemberView| membership.clusters().all(|entry| entry.cluster.name != member.name);
    let left_out =
        Vec::from_iter(members.iter().filter(|it| it.is_registered()).filter(is_left_out).map(|it| &it.name));
    if !left_out.is_empty() {
        note(format!(
            "warning: this config lacks the registered members {}, so nothing is shown for them; is it the whole file?",
            some_of(left_out, 5)
        ));
    }
    membership
}

fn assume_members(edits: &Edits, members: &[MemberView], host_uid: Option<&str>) -> Vec<Section> {
    let predict = |(index, cluster): (usize, &Arc<Cluster>)| {
        let status = status_of(members, &cluster.name);
        let facts = MemberFacts {
            cluster: cluster.clone(),
            index,
            federation: String::new(),
            suspended: status.suspended,
            drained: status.drained,
            is_host: host_uid == Some(&status.uid),
            has_agent: status.agent.is_some(),
            max_deletes: None,
            status,
        };
        member::predict(edits, &facts, &mut AssumedMember::new(edits, &facts))
    };
    edits.fleet.clusters().enumerate().filter(|(_, cluster)| edits.concern(&cluster.name)).flat_map(predict).collect()
}

async fn ask_members(
    edits: Edits,
    membership: &Membership,
    members: &[MemberView],
    access: &HostAccess,
    host_uid: Option<&str>,
) -> Result<Vec<Section>> {
    let (edits, config) = (Arc::new(edits), &membership.in_use.config);
    let by_name: HashMap<_, _> = membership.clusters().map(|entry| (&entry.cluster.name, entry)).collect();
    let concerned = edits.fleet.clusters().enumerate().filter(|(_, cluster)| edits.concern(&cluster.name));
    let entries = concerned.filter_map(|(index, cluster)| Some((index, *by_name.get(&cluster.name)?)));
    let entries = Vec::from_iter(entries);
    let unasked = Vec::from_iter(entries.iter().filter(|(_, it)| it.has_agent()).map(|(_, it)| &it.cluster.name));
    if !unasked.is_empty() {
        note(format!(
            "warning: the host holds no credentials for a member with an agent, so nothing is tried in {}. \
             For dry runs there, give --config a copy of the file with a `kubeconfig` in place of `agent: true`",
            some_of(unasked, 10)
        ));
    }
    let answers = entries.into_iter().map(async |(index, entry)| {
        let client = access.member(&entry.credentials).await;
        let status = status_of(members, &entry.cluster.name);
        let facts = MemberFacts {
            cluster: entry.cluster.clone(),
            index,
            federation: config.federation.clone(),
            suspended: entry.suspend || status.suspended,
            drained: entry.drain || members.iter().any(|it| it.name == entry.cluster.name && it.asks_for_drain),
            is_host: entry.credentials == Credentials::InCluster || host_uid == Some(&status.uid),
            has_agent: entry.has_agent(),
            max_deletes: Some(entry.tuning.max_deletes),
            status,
        };
        let edits = edits.clone();
        // Rendering is synchronous, and asks its questions as it goes.
        tokio::task::spawn_blocking(move || ask_member(&edits, &facts, client)).await
    });
    Ok(futures::stream::iter(answers).buffer_unordered(CONCURRENCY).try_concat().await?)
}

fn ask_member(edits: &Edits, facts: &MemberFacts, client: Result<Client, String>) -> Vec<Section> {
    if facts.has_agent {
        let mut sections = member::predict(edits, facts, &mut AssumedMember::new(edits, facts));
        sections.iter_mut().filter(|it| !it.changes.is_empty()).for_each(|it| it.notes.push(NOT_ASKED.into()));
        return sections;
    }
    let failure = match LiveMember::connect(client, facts, &edits.offline) {
        Ok(mut live) => return member::predict(edits, facts, &mut live),
        Err(failure) => failure,
    };
    let unasked = |edit| {
        let mut section = Section::new(edit, facts);
        section.changes.extend(edit.placed().map(|_| Change::failed(failure.reason, &*failure.message)));
        section
    };
    edits.list.iter().filter(|edit| edit.concerns(&facts.cluster.name)).map(unasked).collect()
}

fn status_of(members: &[MemberView], name: &str) -> MemberStatus {
    members.iter().find(|member| member.name == name).map(|member| member.status.clone()).unwrap_or_default()
}
