//! `fedsync import`: converts another tool's objects. It changes nothing in any cluster.

mod helm;
mod kubefed;

use std::process::ExitCode;

use anyhow::Result;

use super::shared::host::HostFlags;

#[derive(Debug, clap::Subcommand)]
pub enum Tool {
    /// Convert KubeFed's objects to sources, and its clusters to config entries and Secrets
    Kubefed(kubefed::Args),
    /// Print a source that takes over a running Helm release, with no restart
    Helm(helm::Args),
}

pub async fn run(tool: Tool, earlier: HostFlags) -> Result<ExitCode> {
    match tool {
        Tool::Kubefed(args) => kubefed::run(args, earlier).await,
        Tool::Helm(args) => helm::run(args, earlier).await,
    }
}
