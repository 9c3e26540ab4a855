//! `fedsync prune`: deletes copies whose source no longer exists.

use std::process::ExitCode;

use anyhow::Result;

use super::shared::{
    copies::{Consent, Offer, Release},
    host::Host,
    target::{Located, Target},
};
use crate::{api::marks, view::MemberView};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  fedsync prune --dry-run        # list the strays of every member
  fedsync prune mc/eu-1          # list those of one member, then ask")]
pub struct Args {
    /// The members to prune [default: all]
    #[arg(value_name = "mc/NAME", value_parser = Target::member)]
    members: Vec<String>,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(args: Args, host: Host) -> Result<ExitCode> {
    let mut members = if args.members.is_empty() { host.required_members().await? } else { Vec::new() };
    for name in &args.members {
        members.push(MemberView::read(&Located::member(name).get(&host).await?));
    }
    let offers: Vec<_> = members.iter().filter_map(|it| Offer::of_member(it, it.status.strays.as_ref())).collect();
    let strays = Release { noun: "stray", annotation: marks::PRUNE };
    Ok(if strays.run(&host, &offers, &args.consent).await? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
