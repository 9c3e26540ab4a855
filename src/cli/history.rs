//! `fedsync history`: lists a source's revisions, with what became of each and where each runs.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::shared::{
    host::Host,
    target::Target,
    terminal::{Format, Page, plain},
};
use crate::{
    api::{HistoryEntry, Outcome, RollbackStatus, SourceStatus},
    view::{
        SourceView, Tone,
        names::full_name,
        text::{age, some_of},
    },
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listing<'a> {
    source: String,
    revision: &'a str,
    stable_revision: &'a str,
    rollback: Option<&'a RollbackStatus>,
    history: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    entry: &'a HistoryEntry,
    /// Those where it is the last that was written in full.
    members: Vec<&'a str>,
}

pub async fn run(args: Args, host: Host) -> Result<ExitCode> {
    let target = args.target.locate(&host).await?;
    ensure!(target.is_source(), "{} is not a source", target.name());
    let source = SourceView::read(&target.get(&host).await?);
    let listing = Listing::of(full_name(&source.key), &source.status);
    match args.output {
        Some(format) => format.print(&listing)?,
        None => listing.draw(Page::new(), Timestamp::now()).print()?,
    }
    Ok(ExitCode::SUCCESS)
}

impl<'a> Listing<'a> {
    fn of(source: String, status: &'a SourceStatus) -> Self {
        let row = |entry: &'a HistoryEntry| {
            let members = status.clusters.iter().filter(|member| member.revision == entry.revision);
            Row { entry, members: members.map(|member| member.name.as_str()).collect() }
        };
        let (rollback, history) = (status.rollback.as_deref(), status.history.iter().map(row).collect());
        Self { source, revision: &status.revision, stable_revision: &status.stable_revision, rollback, history }
    }

    fn draw(&self, mut page: Page, now: Timestamp) -> Page {
        if self.history.is_empty() {
            page.line(format!("{} has no history. It keeps one with rollout, content or historyLimit.", self.source));
            return page;
        }
        let or_dash = |text: String| plain(if text.is_empty() { "-".into() } else { text });
        let rows = self.history.iter().map(|Row { entry, members }| {
            let tone = match entry.outcome {
                Outcome::Stable => Tone::Good,
                Outcome::Progressing => Tone::Wait,
                Outcome::Failed | Outcome::RolledBack => Tone::Bad,
                Outcome::Superseded => Tone::Plain,
            };
            let roles = [(self.revision, "spec"), (self.stable_revision, "stable")];
            let roles: Vec<_> = roles.iter().filter(|(id, _)| entry.revision == *id).map(|(_, role)| *role).collect();
            vec![
                plain(&entry.revision),
                or_dash(entry.version.to_string()),
                plain(age(entry.since, now)),
                (tone, format!("{:?}", entry.outcome)),
                or_dash(roles.join(",")),
                or_dash(some_of(members, NAMES)),
            ]
        });
        page.table(&["REVISION", "VERSION", "AGE", "OUTCOME", "IS", "MEMBERS"], rows);
        self.rollback.iter().filter_map(|rollback| rollback.failure.as_ref()).for_each(|failure| {
            page.gap();
            page.line(format!("Rolled back since {}", failure.message));
        });
        page
    }
}
