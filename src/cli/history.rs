//! `fedsync history`: lists a source's revisions, with what became of each and where each runs.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::shared::{
    host::Host,
    target::Target,
    terminal::{Format, Page, plain},
};
use crate::view::{
    SourceView,
    history::History,
    text::{age, some_of},
};

/// How many members a row names.
const NAMES: usize = 4;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  fedsync history fr/web -n shop
  fedsync history cfr/ingress -o json")]
pub struct Args {
    /// The source
    #[arg(value_name = "KIND/NAME")]
    target: Target,
    /// Print it for a program to read
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(args: Args, host: Host) -> Result<ExitCode> {
    let target = args.target.locate(&host).await?;
    ensure!(target.is_source(), "{} is not a source", target.name());
    let source = SourceView::read(&target.get(&host).await?);
    let history = History::of(&source);
    match args.output {
        Some(format) => format.print(&history)?,
        None => draw(&history, Page::new(), Timestamp::now()).print()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn draw(history: &History, mut page: Page, now: Timestamp) -> Page {
    if history.history.is_empty() {
        page.line(format!("{} has no history. It keeps one with rollout, content or historyLimit.", history.source));
        return page;
    }
    let or_dash = |text: String| plain(if text.is_empty() { "-".into() } else { text });
    let rows = history.history.iter().map(|row| {
        vec![
            plain(&row.entry.revision),
            or_dash(row.entry.version.to_string()),
            plain(age(row.entry.since, now)),
            (row.tone(), format!("{:?}", row.entry.outcome)),
            or_dash(row.roles.join(",")),
            or_dash(some_of(&row.members, NAMES)),
        ]
    });
    page.table(&["REVISION", "VERSION", "AGE", "OUTCOME", "IS", "MEMBERS"], rows);
    history.rollback.iter().filter_map(|rollback| rollback.failure.as_ref()).for_each(|failure| {
        page.gap();
        page.line(format!("Rolled back since {}", failure.message));
    });
    page
}
