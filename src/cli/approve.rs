//! `fedsync approve`: lets the stage of a rollout that waits for approval start, for one revision.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use super::shared::{host::Host, target::Target, terminal::say};
use crate::{
    api::marks,
    plan::fleet::{SKIP, nobody_judges},
    view::SourceView,
};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
An approval holds for one revision. A later change needs its own.

Examples:
  fedsync approve fr/web -n shop
  fedsync approve fr/web -n shop --stage prod --revision 5f1c9a02   # only what was reviewed")]
pub struct Args {
    /// The source
    #[arg(value_name = "KIND/NAME")]
    target: Target,
    /// Refuse unless this is the stage that waits
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// Refuse unless this is the revision that waits
    #[arg(long, value_name = "ID")]
    revision: Option<String>,
}

pub async fn run(args: Args, host: Host) -> Result<ExitCode> {
    let target = args.target.locate(&host).await?;
    let name = target.name();
    ensure!(target.is_source(), "{name} is not a source; held deletions are approved with `fedsync approve-deletes`");
    let source = SourceView::read(&target.get(&host).await?);
    ensure!(source.is_current(), "fedsync has not yet seen the latest change to {name}; try again");
    ensure!(source.status.rollback.is_none(), "{name} is rolled back, so no stage waits");
    let Some(rollout) = &source.status.rollout else { bail!("{name} has no rollout") };
    let revision = &rollout.revision;
    let Some(stage) = &rollout.stage else { bail!("revision {revision} of {name} has passed all its stages") };
    ensure!(rollout.awaiting_approval, "{name} is in stage {stage}, which does not wait for approval");
    if let Some(expected) = &args.stage {
        ensure!(expected == stage, "the stage that waits is {stage}, not {expected}");
    }
    if let Some(expected) = &args.revision {
        ensure!(expected == revision, "the revision that waits is {revision}, not {expected}");
    }
    let mut approval = format!("{stage}@{revision}");
    // Whatever approval the stage may have had, this one is to go on without its members.
    if source.status.clusters.iter().any(|entry| entry.message.starts_with(&nobody_judges(stage))) {
        approval += SKIP;
    }
    target.annotate(&host, marks::APPROVE, Some(&approval)).await?;
    say(format!("{name} stage {stage} approved for revision {revision}"))?;
    Ok(ExitCode::SUCCESS)
}
