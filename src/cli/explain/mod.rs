//! `fedsync explain`: why a source, a member or a definition is as it is, and what to do about it.

mod draw;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use self::draw::Draw;
use super::shared::{files, host::Host, host_check::warn_of_silence, target::Target, terminal::Format};
use crate::view::{
    Audience, DefinitionView, MemberView, Members, SourceView,
    explain::{self, ExplainInputs},
};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  fedsync explain fr/web -n shop
  fedsync explain webapp/store -n shop --member us-1   # an instance of a definition, in one member
  fedsync explain mc/us-1                              # all that is held back in a member
  fedsync explain fd/webapp")]
pub struct Args {
    /// A source, a member or a definition
    #[arg(value_name = "KIND/NAME")]
    target: Target,
    /// For a source: only this member; may be repeated
    #[arg(short, long = "member", value_name = "NAME", value_parser = Target::member, value_delimiter = ',')]
    members: Vec<String>,
    /// fedsync's config file: for a source, also say which members its tenancy rules deny
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print it for a program to read
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(args: Args, host: Host) -> Result<ExitCode> {
    let config = args.config.as_deref().map(files::config).transpose()?;
    let target = args.target.locate(&host).await?;
    let object = target.get(&host).await?;
    anyhow::ensure!(args.members.is_empty() || target.is_source(), "--member applies only to a source");
    warn_of_silence(&host).await;
    if target.is_member() {
        explain::member(MemberView::read(&object), &host.flags).print(args.output)?;
    } else if target.is_definition() {
        explain::definition(DefinitionView::read(&object)).print(args.output)?;
    } else {
        let definitions = if target.key.is_plain() { None } else { host.definitions().await? };
        let definition = definitions.into_iter().flatten().find(|definition| definition.serves(&target.key));
        let by_name =
            |all: Vec<MemberView>| all.into_iter().map(|it| (it.name.clone(), it.into())).collect::<Members>();
        let (members, mut source) = (host.members().await?.map(by_name), SourceView::read(&object));
        Audience::of(members.is_some()).fit(&mut source.status);
        let around = ExplainInputs {
            definition: definition.as_ref(),
            members: members.as_ref(),
            config: config.as_ref(),
            host_flags: &host.flags,
        };
        let mut explanation = explain::source(&source, &around);
        explanation.keep(&args.members)?;
        explanation.print(args.output)?;
    }
    Ok(ExitCode::SUCCESS)
}
