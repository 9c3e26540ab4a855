//! `status --wait`: shows progress until the sources arrive, fail for good, or time runs out.

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::outdated::first_outdated;
use crate::{
    cli::shared::{
        follower::Follower,
        host::Host,
        terminal::{harmless, note},
    },
    view::{Progress, names::full_name, progress},
};

pub const FAILED: u8 = 3;
pub const TIMED_OUT: u8 = 4;
/// A template's change is no event here, so a status that seems outdated is looked at again this often.
const RECHECK: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Goal {
    Synced,
    Ready,
}

pub async fn until(host: &Host, follower: &mut Follower, goal: Goal, timeout: Duration) -> Result<ExitCode> {
    ensure!(!follower.overview.sources.is_empty(), "there is no source to wait for; is the namespace right?");
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("[{bar:20}] {wide_msg}")?.progress_chars("=> "));
    let outcome = tokio::time::timeout(timeout, follow(host, follower, goal, &bar)).await;
    bar.finish_and_clear();
    outcome.unwrap_or_else(|_| {
        note(format!("error: not {goal:?} after {}", humantime::format_duration(timeout)));
        Ok(TIMED_OUT.into())
    })
}

async fn follow(host: &Host, follower: &mut Follower, goal: Goal, bar: &ProgressBar) -> Result<ExitCode> {
    let mut shown = String::new();
    loop {
        if let Some(gone) = follower.missing() {
            bail!("{} was deleted", gone.name());
        }
        let stated = progress(&follower.overview, &format!("{goal:?}"));
        let doubt = if matches!(stated, Progress::Going { .. }) { None } else { doubt(host, follower).await };
        let is_in_doubt = doubt.is_some();
        match doubt.map_or(stated, |text| Progress::Going { arrived: 0, text }) {
            Progress::Done => return Ok(ExitCode::SUCCESS),
            Progress::Failed(text) => {
                bar.finish_and_clear();
                note(format!("error: {text}"));
                return Ok(FAILED.into());
            }
            Progress::Going { arrived, text } => {
                bar.set_message(harmless(&text));
                bar.set_length(follower.overview.sources.len() as u64);
                bar.set_position(arrived as u64);
                if bar.is_hidden() && text != shown {
                    note(&text);
                    shown = text;
                }
            }
        }
        let change = follower.change();
        if is_in_doubt { tokio::time::timeout(RECHECK, change).await.unwrap_or_default() } else { change.await }
    }
}

/// Why the statuses cannot be believed yet.
async fn doubt(host: &Host, follower: &Follower) -> Option<String> {
    match first_outdated(host, &follower.overview).await {
        Ok(key) => Some(format!(
            "the status of {} is from before a change to its templates or its definition",
            full_name(&key?)
        )),
        Err(error) => Some(format!("cannot tell whether the statuses are current: {error:#}")),
    }
}
