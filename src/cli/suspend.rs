//! `fedsync suspend` and `fedsync resume`: stop and restart writes for a source or a member.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::shared::{
    host::Host,
    target::{Located, Target},
    terminal::say,
};
use crate::{api::marks, model::Meta, view::MemberView};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  fedsync suspend fr/web -n shop   # one source, in every member
  fedsync suspend mc/eu-1          # every source, in one member
  fedsync suspend fd/webapp        # every instance of a definition
  fedsync resume mc/eu-1")]
pub struct Args {
    /// Sources, members or definitions
    #[arg(value_name = "KIND/NAME", required = true)]
    targets: Vec<Target>,
}

pub async fn suspend(args: Args, host: Host) -> Result<ExitCode> {
    for target in &args.targets {
        let target = target.locate(&host).await?;
        target.patch(&host, &patch(&target, true)).await?;
        say(format!("{} suspended", target.name()))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn resume(args: Args, host: Host) -> Result<ExitCode> {
    for target in &args.targets {
        let target = target.locate(&host).await?;
        let object = target.get(&host).await?;
        let was_suspended = is_suspended(&target, &object);
        if was_suspended {
            target.patch(&host, &patch(&target, false)).await?;
        } else if target.is_member() {
            let status = MemberView::read(&object).status;
            let cause = match &status.origin {
                Some(origin) => format!("the pause of {origin}; end it there"),
                None => "`suspend: true` in fedsync's config file; remove it there".into(),
            };
            ensure!(!status.suspended, "{} is suspended by {cause}", target.name());
        }
        if target.is_source() && !target.key.is_plain() {
            check_definition(&host, &target).await?;
        }
        say(format!("{} {}", target.name(), if was_suspended { "resumed" } else { "is not suspended" }))?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn check_definition(host: &Host, instance: &Located) -> Result<()> {
    for definition in host.definitions().await?.unwrap_or_default() {
        ensure!(
            definition.served().as_ref() != Some(&instance.resource)
                || definition.spec["federation"]["suspend"] != true,
            "{} stays suspended by its definition; run `fedsync resume fd/{}`",
            instance.name(),
            definition.name
        );
    }
    Ok(())
}

fn is_suspended(target: &Located, object: &Value) -> bool {
    match target {
        _ if target.is_member() => object.annotation(marks::SUSPEND).is_some(),
        _ if target.key.is_plain() => object["spec"]["suspend"] == true,
        _ => object["spec"]["federation"]["suspend"] == true,
    }
}

/// Resuming removes the field, which leaves the object as its manifest has it.
fn patch(target: &Located, suspended: bool) -> Value {
    let flag = suspended.then_some(true);
    match target {
        _ if target.is_member() => json!({"metadata": {"annotations": {marks::SUSPEND: suspended.then_some("true")}}}),
        _ if target.key.is_plain() => json!({"spec": {"suspend": flag}}),
        _ => json!({"spec": {"federation": {"suspend": flag}}}),
    }
}
