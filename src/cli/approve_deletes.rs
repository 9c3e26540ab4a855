//! `fedsync approve-deletes`: lets deletions that a member or a source holds back go ahead.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use super::shared::{
    copies::{Consent, Offer, Release},
    host::Host,
    sources::SourceList,
    target::{Located, Target},
    terminal::{note, say},
};
use crate::{
    api::marks,
    view::{
        MemberView, SourceView,
        names::{arguments, full_name},
        text::{count, quoted, some_of},
    },
};

const NOUN: &str = "held deletion";
/// How many sources or members a hint names.
const NAMES: usize = 5;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
A member holds deletions that no edit asked for. A source holds those of an edit that looks like a
slip: a replacement that is refused, or a placement that names an unknown cluster or chooses none.

Examples:
  fedsync approve-deletes --dry-run                    # list what every member holds back
  fedsync approve-deletes mc/eu-1                      # list what one member holds back, then ask
  fedsync approve-deletes fr/web -n shop               # the same for a source
  fedsync approve-deletes mc/eu-1 --id 5f1c9a02 --yes  # approve a set that was reviewed earlier")]
pub struct Args {
    /// The members or sources whose deletions to approve [default: all members]
    #[arg(value_name = "KIND/NAME", value_parser = target)]
    targets: Vec<Target>,
    #[command(flatten)]
    consent: Consent,
}

/// A bare name is a member's.
fn target(text: &str) -> Result<Target, String> {
    if text.contains('/') { text.parse() } else { format!("mc/{text}").parse() }
}

pub async fn run(args: Args, host: Host) -> Result<ExitCode> {
    let of_member = |member: &MemberView| Offer::of_member(member, member.status.held_deletes.as_ref());
    let (mut offers, mut hints) = (Vec::new(), Vec::new());
    if args.targets.is_empty() {
        offers.extend(host.required_members().await?.iter().filter_map(of_member));
        hints.extend(
            held_by_sources(&host)
                .await
                .unwrap_or_else(|error| Some(format!("it is not known whether sources hold deletions: {error:#}"))),
        );
    }
    for target in &args.targets {
        let target = target.locate(&host).await?;
        ensure!(!target.is_definition(), "{} holds no deletions; name one of its instances", target.name());
        let object = target.get(&host).await?;
        if target.is_member() {
            offers.extend(of_member(&MemberView::read(&object)));
        } else {
            let source = SourceView::read(&object);
            ensure!(source.is_current(), "fedsync has not yet seen the latest change to {}; try again", target.name());
            hints.extend(held_by_members(&source, &host));
            offers.extend(of_source(target, &source, &host)?);
        }
    }
    let release = Release { noun: NOUN, annotation: marks::APPROVE_DELETES };
    let released = match offers.is_empty() && !hints.is_empty() {
        true => say("There is nothing to approve here, but see the note.").map(|()| true)?,
        false => release.run(&host, &offers, &args.consent).await?,
    };
    hints.iter().for_each(|hint| note(format!("note: {hint}")));
    Ok(if released { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn of_source(holder: Located, source: &SourceView, host: &Host) -> Result<Option<Offer>> {
    let why = source.hold().map(|held| held.message.clone());
    match (source.status.held_deletes.as_deref(), why) {
        (Some(set), why) => Ok(Some(Offer { holder, set: set.clone(), why: why.unwrap_or_default() })),
        (None, None) => Ok(None),
        // The first release's CRDs keep the condition and drop the list.
        (None, Some(why)) => {
            let namespace = holder.key.namespace();
            let scope = if namespace.is_empty() { String::new() } else { format!(" -n {}", quoted(namespace)) };
            let object =
                quoted(&format!("{}.{}/{}", holder.resource.plural, holder.key.kind().group, holder.key.name()));
            bail!(
                "{} holds deletions, but its status does not list them, as happens under older CRDs: {why}. \
                 Approve them by the id in that message: kubectl annotate --overwrite {object}{scope} {}=ID{}",
                holder.name(),
                marks::APPROVE_DELETES,
                host.flags
            )
        }
    }
}

/// Approving every member must not look as if nothing were held any more.
async fn held_by_sources(host: &Host) -> Result<Option<String>> {
    let kinds = host.instance_kinds(None).await?;
    let listed = SourceList::read(host, &kinds, &[host.namespace.as_str()].into(), false).await?;
    let holding: Vec<_> = listed.objects.iter().map(SourceView::read).filter(|it| it.hold().is_some()).collect();
    Ok(holding.first().map(|first| {
        let names = some_of(holding.iter().map(|source| full_name(&source.key)), NAMES);
        let next = format!("fedsync approve-deletes {} --dry-run{}", arguments(&first.key), host.flags);
        format!("the held deletions of {names} can be approved only on the source: {next}")
    }))
}

fn held_by_members(source: &SourceView, host: &Host) -> Option<String> {
    let holding: Vec<_> = source.status.clusters.iter().filter(|entry| entry.held_deletes > 0).collect();
    let first = quoted(&format!("mc/{}", holding.first()?.name));
    let total = count(holding.iter().map(|entry| entry.held_deletes as usize).sum(), NOUN);
    let names = some_of(holding.iter().map(|entry| &entry.name), NAMES);
    let next = format!("fedsync approve-deletes {first} --dry-run{}", host.flags);
    Some(format!("{total} in {names} can be approved only on the member: {next}"))
}
