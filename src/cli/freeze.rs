//! `fedsync freeze` and `fedsync thaw`: keep new revisions and removals out of members for a while.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::shared::{
    host::Host,
    target::{ANSWER_TIME, Located, Target},
    terminal::{note, say},
};
use crate::view::selector::selector;
use crate::{
    api::{FreezeStatus, LabelSelector, marks},
    config::parse_duration,
    model::Meta,
    view::{MemberView, text::some_of},
};

/// How many members are seen to at once.
const CONCURRENCY: usize = 16;
/// The longest note, in bytes. Each source's status repeats it.
const NOTE_LIMIT: usize = 256;

// A doc comment here would become the help of each command.
#[derive(Debug, clap::Args)]
struct Members {
    /// The members [default: all]
    #[arg(value_name = "MEMBER", value_parser = Target::member)]
    names: Vec<String>,
    /// The members with these labels, such as tier=prod
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = selector, conflicts_with = "names")]
    selector: Option<LabelSelector>,
}

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Repairs and failovers go on. A changed template or Secret is a new revision, and waits too.
A rollback passes a freeze, and so does the revision that a source's annotation fedsync.io/ignore-freeze names.

Examples:
  fedsync freeze -l tier=prod --for 60h --note launch
  fedsync freeze eu-1 us-1 --for 2h")]
pub struct FreezeArgs {
    #[command(flatten)]
    members: Members,
    /// How long it lasts
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    duration: Duration,
    /// Why, for the status of each source that waits
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(after_help = "\
It ends what `fedsync freeze` began. A freeze in the config file runs its course.

Examples:
  fedsync thaw eu-1
  fedsync thaw -l tier=prod")]
pub struct ThawArgs {
    #[command(flatten)]
    members: Members,
}

pub async fn freeze(args: FreezeArgs, host: Host) -> Result<ExitCode> {
    ensure!(args.duration >= Duration::from_secs(1), "--for must be at least 1s; `fedsync thaw` ends a freeze");
    ensure!(args.note.as_ref().is_none_or(|it| it.len() <= NOTE_LIMIT), "--note is longer than {NOTE_LIMIT} bytes");
    let members = args.members.choose(&host).await?;
    let until = Timestamp::from_second(Timestamp::now().checked_add(args.duration)?.as_second())?;
    let marks = json!({marks::FREEZE_UNTIL: until, marks::FREEZE_NOTE: args.note});
    // A longer freeze by hand, which this one replaces, must not be taken for the answer.
    let has_begun = |it: Option<&FreezeStatus>| {
        it.is_some_and(|it| it.until == Some(until) || !it.name.is_empty()) || until <= Timestamp::now()
    };
    for (member, earlier, _) in annotate(&host, members, &marks, has_begun).await? {
        let instead = earlier.map(|end| format!(", instead of until {end}")).unwrap_or_default();
        say(format!("{} frozen until {until}{instead}", member.name()))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn thaw(args: ThawArgs, host: Host) -> Result<ExitCode> {
    let (members, marks) =
        (args.members.choose(&host).await?, json!({marks::FREEZE_UNTIL: null, marks::FREEZE_NOTE: null}));
    let has_ended = |it: Option<&FreezeStatus>| it.is_none_or(|it| !it.name.is_empty());
    for (member, earlier, left) in annotate(&host, members, &marks, has_ended).await? {
        say(match left.filter(|left| !left.name.is_empty()) {
            Some(left) => format!("{}: {left}", member.name()),
            None => format!("{} {}", member.name(), if earlier.is_some() { "thawed" } else { "is not frozen" }),
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns once the daemon has taken the annotations up, so that an edit which follows cannot overtake them. Gives
/// each member with the end of the freeze by hand that it had, and with the freeze that it is in now.
async fn annotate(
    host: &Host,
    members: Vec<Located>,
    annotations: &Value,
    is_taken_up: impl Fn(Option<&FreezeStatus>) -> bool,
) -> Result<Vec<(Located, Option<String>, Option<FreezeStatus>)>> {
    let patch = json!({"metadata": {"annotations": annotations}});
    let patched = members.into_iter().map(async |member| {
        let is_over = |end: &&str| end.parse().is_ok_and(|end: Timestamp| end <= Timestamp::now());
        let earlier =
            member.get(host).await?.annotation(marks::FREEZE_UNTIL).filter(|end| !is_over(end)).map(String::from);
        member.patch(host, &patch).await.map(|_| (member, earlier))
    });
    let patched: Vec<_> = futures::stream::iter(patched).buffered(CONCURRENCY).try_collect().await?;
    let (mut done, mut patience) = (Vec::new(), ANSWER_TIME);
    for (member, earlier) in patched {
        let answer =
            |object: &Value| Some(MemberView::read(object).status.frozen).filter(|it| is_taken_up(it.as_ref()));
        let frozen = member.wait_for(host, patience, answer).await?;
        if frozen.is_none() && !std::mem::take(&mut patience).is_zero() {
            note("warning: fedsync has not answered; is it running, and are its CRDs up to date?");
        }
        done.push((member, earlier, frozen.flatten()));
    }
    Ok(done)
}

impl Members {
    /// Nothing is changed if one of the names is wrong.
    async fn choose(&self, host: &Host) -> Result<Vec<Located>> {
        let mut all = host.required_members().await?;
        all.retain(MemberView::is_registered);
        for name in &self.names {
            let known = || some_of(all.iter().map(|member| &member.name), 10);
            all.iter()
                .find(|it| it.name == *name)
                .with_context(|| format!("no member {name} is registered; there are {}", known()))?;
        }
        all.retain(|member| {
            (self.names.is_empty() || self.names.contains(&member.name))
                && self.selector.as_ref().is_none_or(|selector| selector.matches(&member.status.labels))
        });
        ensure!(!all.is_empty(), "no member matches; `fedsync status` shows their labels");
        Ok(all.iter().map(|member| Located::member(&member.name)).collect())
    }
}
