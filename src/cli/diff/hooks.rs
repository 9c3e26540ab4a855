//! Predicts which hooks an edit would run in one member.

use std::collections::BTreeMap;

use super::{
    change::Action,
    dry_run::DryRun,
    writes::{Context, Write},
};
use crate::{
    model::ObjectKey,
    render::{Body, Release, Tier, Timing},
    rules::{HookRecord, ReleasePresence, Run},
};

const BEFORE: &str = "a hook: it runs first, and the rest waits until it has completed";
const AFTER: &str = "a hook: it runs once the rest is healthy";

/// `None` if the body is no hook's Job or Pod. `writes` are the predictions for the other `bodies`.
pub fn predict(
    context: &Context<'_>,
    member: &mut dyn DryRun,
    body: &Body,
    (bodies, writes): (&[Body], &BTreeMap<ObjectKey, Write>),
) -> Option<Write> {
    let (hook, release) = (body.traits().runnable_hook()?, body.traits().release?);
    let entry = context.edit.entry(&context.facts.cluster.name);
    let record = HookRecord::read(entry.and_then(|entry| entry.hooks.as_deref()).map_or("", String::as_str));
    if record.current(release).is_some() {
        return Some(Write::idle());
    }
    let earlier = record.last(release);
    let run = Run::next(
        earlier,
        release,
        ReleasePresence { is_forgotten: entry.is_none(), ..presence(release, bodies, writes) },
    );
    let timing = run.timing(hook).filter(|_| earlier.is_none_or(|earlier| earlier.id != run.id));
    let Some(timing) = timing else { return Some(Write::idle()) };
    let mut write = context.predict_run(member, body);
    write.warning = Some(if timing == Timing::Before { BEFORE } else { AFTER });
    Some(write)
}

fn presence(release: Release, bodies: &[Body], writes: &BTreeMap<ObjectKey, Write>) -> ReleasePresence {
    let own = bodies.iter().filter(|body| body.traits().release == Some(release) && body.traits().hook.is_none());
    let own: Vec<_> =
        own.filter(|it| !it.key.kind().holds_data()).filter_map(|it| writes.get_key_value(&it.key)).collect();
    let is_workload = |key: &ObjectKey| Tier::of(key.kind()) == Tier::Workload;
    let has_workloads = own.iter().any(|(key, _)| is_workload(key));
    ReleasePresence {
        has_own: own.iter().any(|(_, write)| matches!(write.action, Action::Change | Action::Recreate)),
        is_taken_over: own
            .iter()
            .any(|(key, write)| write.action == Action::Adopt && (is_workload(key) || !has_workloads)),
        is_current: own.iter().all(|(_, write)| write.is_idle()),
        ..ReleasePresence::default()
    }
}
