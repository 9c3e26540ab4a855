//! `fedsync retry`: has everything that failed for a source or a member tried again at once.

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{
    rollback::await_end,
    shared::{
        host::Host,
        target::{Located, Target},
        terminal::{note, say},
    },
};
use crate::{api::marks, view::SourceView};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Recoverable failures are retried anyway. This skips the wait, and also retries terminal ones.
On a source, it also ships a revision again that `onFailure` has rolled back.

Examples:
  fedsync retry fr/web -n shop   # one source, in every member
  fedsync retry mc/eu-1          # every source, in one member
  fedsync retry --all")]
pub struct Args {
    /// Sources or members
    #[arg(value_name = "KIND/NAME", required_unless_present = "all")]
    targets: Vec<Target>,
    /// Every member
    #[arg(long, conflicts_with = "targets")]
    all: bool,
}

pub async fn run(args: Args, host: Host) -> Result<ExitCode> {
    let mut targets = Vec::new();
    if args.all {
        targets.extend(host.required_members().await?.iter().map(|member| Located::member(&member.name)));
    }
    for target in &args.targets {
        let target = target.locate(&host).await?;
        ensure!(!target.is_definition(), "a definition cannot be retried; name one of its instances, or a member");
        targets.push(target);
    }
    let now = jiff::Timestamp::now().to_string();
    for target in targets {
        let object = target.annotate(&host, marks::RETRY, Some(&now)).await?;
        let (name, rollback) = (target.name(), SourceView::read(&object).status.rollback);
        say(format!("{name} retry requested"))?;
        match rollback.map(|rollback| rollback.failure.is_some()) {
            Some(true) => await_end(&target, &host, &object).await?,
            Some(false) => note(format!("note: {name} was rolled back by hand; `fedsync rollback --cancel` ends that")),
            None => {}
        }
    }
    Ok(ExitCode::SUCCESS)
}
