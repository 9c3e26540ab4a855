//! `fedsync status`: members, what is wrong and why, and a grid of sources by members.

mod draw;
mod outdated;
mod wait;

#[cfg(test)]
mod tests;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use self::draw::StatusPage;
pub use self::wait::{FAILED, TIMED_OUT};
use super::shared::{
    files,
    follower::{Follower, Selection},
    host::Host,
    target::Target,
    terminal::{self, Format, Page},
};
use crate::view::report;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
With --wait the exit code is 0 once every source is there, 3 if one has failed for good, 4 on timeout.

Examples:
  fedsync status -A                             # everything, troubles first
  fedsync status -n shop --watch
  fedsync status fr/web -n shop --wait          # in a pipeline, after kubectl apply
  fedsync status -f web.yaml --wait --for synced --timeout 90s")]
pub struct Args {
    /// Only these sources
    #[arg(value_name = "KIND/NAME", conflicts_with = "all_namespaces")]
    targets: Vec<Target>,
    /// Only the sources in this file or directory; - is standard input
    #[arg(short, long = "filename", value_name = "FILE", conflicts_with = "all_namespaces")]
    filenames: Vec<PathBuf>,
    /// Sources in all namespaces, and cluster-scoped ones
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Every row, however many there are
    #[arg(long)]
    full: bool,
    /// Keep the view up to date
    #[arg(short, long, conflicts_with = "wait")]
    watch: bool,
    /// Wait until every source is Ready, and exit by the outcome
    #[arg(long)]
    wait: bool,
    /// What to wait for: every copy written, or also healthy
    #[arg(long = "for", value_name = "STATE", default_value = "ready", ignore_case = true, requires = "wait")]
    goal: wait::Goal,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = crate::config::parse_duration, requires = "wait")]
    timeout: Duration,
    /// Print everything, for a program to read
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(args: Args, host: Host) -> Result<ExitCode> {
    let selection = select(&args, &host).await?;
    let view = StatusPage {
        full: args.full,
        namespace: match &selection {
            Selection::Namespace(namespace) => Some(namespace.clone()),
            _ => None,
        },
        host_flags: host.flags.clone(),
    };
    let mut follower = Follower::start(host.clone(), selection, args.watch || args.wait).await?;
    if args.watch {
        return watch(follower, &view, args.output).await;
    }
    let code =
        if args.wait { wait::until(&host, &mut follower, args.goal, args.timeout).await? } else { ExitCode::SUCCESS };
    match args.output {
        Some(format) => format.print(&report(&follower.overview))?,
        None => view.draw(Page::new(), &follower.overview, Timestamp::now()).print()?,
    }
    Ok(code)
}

async fn select(args: &Args, host: &Host) -> Result<Selection> {
    let mut named = Vec::new();
    for target in &args.targets {
        let target = target.locate(host).await?;
        ensure!(target.is_source(), "{0} is not a source; try `fedsync explain {0}`", target.name());
        named.push(target);
    }
    if !args.filenames.is_empty() {
        let found = files::sources_on(host, &files::read(&args.filenames)?).await?;
        ensure!(!found.is_empty(), "the files hold no source");
        named.extend(found);
    }
    Ok(match named.is_empty() {
        false => Selection::Named(named.into_iter().map(|target| (target.key.clone(), target)).collect()),
        true if args.all_namespaces => Selection::All,
        true => Selection::Namespace(host.namespace.clone()),
    })
}

async fn watch(mut follower: Follower, view: &StatusPage, output: Option<Format>) -> Result<ExitCode> {
    let redraws = output.is_none() && terminal::can_redraw();
    let mut shown = String::new();
    loop {
        // Drawn at a fixed time, so that ages alone do not count as a change.
        let content = match output {
            Some(_) => report(&follower.overview).to_string(),
            None => view.draw(Page::default(), &follower.overview, Timestamp::UNIX_EPOCH).text().into(),
        };
        if redraws || content != shown {
            let separator: &[u8] = match output {
                None if redraws => b"\x1b[H\x1b[2J",
                None if !shown.is_empty() => b"\n",
                Some(Format::Yaml) => b"---\n",
                _ => b"",
            };
            terminal::write(separator)?;
            match output {
                Some(format) => format.print(&report(&follower.overview))?,
                None => view.draw(Page::new(), &follower.overview, Timestamp::now()).print()?,
            }
            shown = content;
        }
        follower.change().await;
    }
}
