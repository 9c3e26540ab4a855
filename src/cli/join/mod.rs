//! `fedsync join`: gives fedsync an identity in a member, and either side the credentials for the other.
//!
//! Joining again widens no right unless a flag asks for it, and takes no label from the member.

mod address;
mod agent;
mod args;
mod arrival;
mod daemon;
mod push;
mod rights;
mod token;

use std::process::ExitCode;

use anyhow::Result;
pub use args::Args;

use super::shared::host::HostFlags;

pub async fn run(args: Args, flags: HostFlags) -> Result<ExitCode> {
    if args.agent {
        agent::run(args, flags).await?
    } else {
        push::run(args, flags).await?
    }
    Ok(ExitCode::SUCCESS)
}
