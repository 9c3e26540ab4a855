//! `status --wait`: shows progress until the sources arrive, fail for good, or time runs out.

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    cli::shared::{
        follower::Follower,
        terminal::{harmless, note},
    },
    view::{Progress, progress},
};

pub const FAILED: u8 = 3;
pub const TIMED_OUT: u8 = 4;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Goal {
    Synced,
    Ready,
}

pub async fn until(follower: &mut Follower, goal: Goal, timeout: Duration) -> Result<ExitCode> {
    ensure!(!follower.overview.sources.is_empty(), "there is no source to wait for; is the namespace right?");
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("[{bar:20}] {wide_msg}")?.progress_chars("=> "));
    let outcome = tokio::time::timeout(timeout, follow(follower, goal, &bar)).await;
    bar.finish_and_clear();
    outcome.unwrap_or_else(|_| {
        note(format!("error: not {goal:?} after {}", humantime::format_duration(timeout)));
        Ok(TIMED_OUT.into())
    })
}

async fn follow(follower: &mut Follower, goal: Goal, bar: &ProgressBar) -> Result<ExitCode> {
    let mut shown = String::new();
    loop {
        if let Some(gone) = follower.missing() {
            bail!("{} was deleted", gone.name());
        }
        match progress(&follower.overview, &format!("{goal:?}")) {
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
        follower.change().await;
    }
}
