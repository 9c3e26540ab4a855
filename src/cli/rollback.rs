//! `fedsync rollback`: gives every member an earlier revision, and leaves the spec as it is.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::{
    shared::{
        host::Host,
        target::{ANSWER_TIME, Located, Target},
        terminal::{note, say},
    },
    status::{FAILED, TIMED_OUT},
};
use crate::{
    api::{HistoryEntry, Reason, SourceStatus, State, marks, with_version},
    model::Meta,
    plan::{CANNOT_ROLL_BACK, RollbackRequest, check_target, default_target},
    view::{SourceView, names::arguments, text::count},
};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Stages and freezes do not hold a rollback back. It lasts until the source's next revision.
With --wait the exit code is 0 once every member is Ready, 3 if one has failed for good, 4 on timeout.

Examples:
  fedsync rollback fr/web -n shop --wait          # to the last stable revision
  fedsync rollback fr/web -n shop --to 5f1c9a02   # `fedsync history` lists them
  fedsync rollback fr/web -n shop --cancel        # ship the spec's revision after all")]
pub struct Args {
    /// The source
    #[arg(value_name = "KIND/NAME")]
    target: Target,
    /// A revision that was stable, or its version [default: the last one]
    #[arg(long, value_name = "REVISION")]
    to: Option<String>,
    /// End the rollback, so that the spec's revision starts from its first stage
    #[arg(long, conflicts_with_all = ["to", "wait"])]
    cancel: bool,
    /// Wait until every member is Ready at that revision
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = crate::config::parse_duration, requires = "wait")]
    timeout: Duration,
}

pub async fn run(args: Args, host: Host) -> Result<ExitCode> {
    let target = args.target.locate(&host).await?;
    let name = target.name();
    ensure!(target.is_source(), "{name} is not a source");
    let object = target.get(&host).await?;
    if args.cancel {
        return cancel(&target, &host, &object).await;
    }
    let source = SourceView::read(&object);
    ensure!(!source.deleting, "{name} is being deleted");
    ensure!(source.is_current(), "fedsync has not yet seen the latest change to {name}; try again");
    let listing = format!("`fedsync history {}{}` lists the revisions", arguments(&target.key), host.flags);
    let request = choose(&source.status, args.to.as_deref()).map_err(|why| anyhow!("{name}: {why}; {listing}"))?;
    let [from, to] = [&request.from, &request.to].map(|id| with_version(&source.status.history, id));
    if source.status.rollback.as_ref().is_some_and(|rollback| rollback.to == request.to) {
        say(format!("{name} is already rolled back from {from} to {to}; --to goes to another revision"))?;
    } else if ask(&target, &host, &object, &request).await? {
        say(format!("{name} rolled back from {from} to {to}; the spec is unchanged, and its next revision ends this"))?;
    } else {
        note(format!("error: fedsync has not answered; is it running? It rolls {name} back once it sees the request"));
        return Ok(TIMED_OUT.into());
    }
    if args.wait { wait(&target, &host, &request.to, args.timeout).await } else { Ok(ExitCode::SUCCESS) }
}

fn choose(status: &SourceStatus, named: Option<&str>) -> Result<RollbackRequest> {
    let history = &status.history;
    let from = history.first().context("it keeps no history; set historyLimit to have its revisions stored")?;
    let from = from.revision.clone();
    let to = match named {
        None => default_target(history, &from).context("no earlier revision has been stable")?.revision.clone(),
        Some(named) => {
            let has_version = |entry: &&HistoryEntry| entry.version == named && entry.has_been_stable();
            match history.iter().filter(has_version).collect::<Vec<_>>()[..] {
                _ if history.iter().any(|entry| entry.revision == named) => named.into(),
                [] => {
                    history.iter().find(|entry| entry.version == named).map_or(named.into(), |it| it.revision.clone())
                }
                [only] => only.revision.clone(),
                _ => bail!("several revisions have the version {named}; name one of them"),
            }
        }
    };
    let request = RollbackRequest { to, from };
    check_target(history, &request).map_err(|why| anyhow!("{CANNOT_ROLL_BACK} to revision {}: {why}", request.to))?;
    Ok(request)
}

/// False if the daemon does not answer. A request that it refuses is taken back, since that would hold the source.
async fn ask(target: &Located, host: &Host, object: &Value, request: &RollbackRequest) -> Result<bool> {
    let (earlier, value) = (object.annotation(marks::ROLLBACK), request.to_string());
    let is_spent =
        |object: &Value| SourceView::read(object).status.spent_annotations.get(marks::ROLLBACK) == Some(&value);
    if is_spent(object) {
        target.annotate(host, marks::ROLLBACK, None).await?;
        let is_free = target.wait_for(host, ANSWER_TIME, |object| (!is_spent(object)).then_some(())).await?;
        is_free.context("fedsync has not answered; is it running?")?;
    }
    target.annotate(host, marks::ROLLBACK, Some(&value)).await?;
    let refused = format!("{CANNOT_ROLL_BACK} to revision {}", request.to);
    let answer = target.wait_for(host, ANSWER_TIME, |object| {
        let source = SourceView::read(object);
        match source.condition("Ready") {
            Some(ready) if ready.message.starts_with(&refused) => Some(Err(ready.message.clone())),
            _ if is_spent(object) => Some(Err("it has had a new revision meanwhile".into())),
            _ => source.status.rollback.filter(|rollback| rollback.annotation == value).map(|_| Ok(())),
        }
    });
    match answer.await? {
        Some(Err(why)) => {
            target.annotate(host, marks::ROLLBACK, earlier.filter(|earlier| *earlier != value)).await?;
            bail!("{}: {why}", target.name())
        }
        answer => Ok(answer.is_some()),
    }
}

async fn wait(target: &Located, host: &Host, to: &str, timeout: Duration) -> Result<ExitCode> {
    let outcome = target.wait_for(host, timeout, |object| {
        let SourceView { status, .. } = SourceView::read(object);
        let chosen = || status.clusters.iter().filter(|it| it.reason != Some(Reason::UnknownCluster));
        match chosen().find(|entry| entry.state == State::Failed) {
            _ if status.target_revision() != to || status.rollback.is_none() => {
                Some(Err("the rollback has ended".into()))
            }
            Some(entry) => Some(Err(format!("{}: {}", entry.name, entry.message))),
            None => chosen().all(|entry| entry.ready && entry.revision == to).then(|| Ok(chosen().count())),
        }
    });
    match outcome.await? {
        Some(Ok(members)) => {
            say(format!("revision {to} is Ready in {}", count(members, "member"))).map(|()| ExitCode::SUCCESS)
        }
        Some(Err(why)) => {
            note(format!("error: {why}"));
            Ok(FAILED.into())
        }
        None => {
            let source = SourceView::read(&target.get(host).await?);
            let why = source.condition("Ready").map_or("", |ready| &ready.message);
            note(format!("error: not Ready after {}: {why}", humantime::format_duration(timeout)));
            Ok(TIMED_OUT.into())
        }
    }
}

async fn cancel(target: &Located, host: &Host, object: &Value) -> Result<ExitCode> {
    let (name, rollback) = (target.name(), SourceView::read(object).status.rollback);
    let mut idle = format!("{name} is not rolled back");
    if object.annotation(marks::ROLLBACK).is_some() {
        target.annotate(host, marks::ROLLBACK, None).await?;
        idle = format!("{name} no longer has {}; its members get the spec's revision", marks::ROLLBACK);
    }
    let Some(rollback) = rollback else { return say(idle).map(|()| ExitCode::SUCCESS) };
    if rollback.failure.is_some() {
        target.annotate(host, marks::RETRY, Some(&jiff::Timestamp::now().to_string())).await?;
    }
    await_end(target, host, object).await?;
    say(format!("{name} is no longer rolled back; revision {} is shipped again", rollback.from))?;
    Ok(ExitCode::SUCCESS)
}

/// Waits until the rollback that `object` shows is over, so that a `status --wait` does not find it.
pub async fn await_end(target: &Located, host: &Host, object: &Value) -> Result<()> {
    let before = SourceView::read(object).status.rollback;
    let has_ended = |object: &Value| (SourceView::read(object).status.rollback != before).then_some(());
    if target.wait_for(host, ANSWER_TIME, has_ended).await?.is_none() {
        note("warning: fedsync has not answered; is it running?");
    }
    Ok(())
}
