//! What only a person can release or correct, each with the command to start from.

use super::{
    names::arguments,
    objects::MemberView,
    overview::Overview,
    text::{count, some_of},
};
use crate::{api::CopySet, model::SourceKey};

const NAMES: usize = 5;

pub struct Decision {
    pub text: String,
    /// Without the flags for the host.
    pub command: String,
}

/// `name` is how sources are to be called.
pub fn decisions(overview: &Overview, name: impl Fn(&SourceKey) -> String) -> Vec<Decision> {
    let of_members = |noun, command, set: fn(&MemberView) -> Option<&CopySet>| {
        let sets = || overview.members.values().filter_map(|member| Some((&member.name, set(member)?)));
        let total: usize = sets().map(|(_, set)| set.count as usize).sum();
        let text = format!("{} in {}", count(total, noun), some_of(sets().map(|(name, _)| name), NAMES));
        (total > 0).then(|| Decision { text, command: format!("fedsync {command} --dry-run") })
    };
    let holding = || overview.sources.values().filter_map(|it| Some((&it.key, it.status.held_deletes.as_ref()?)));
    let of_sources = holding().next().map(|(first, _)| {
        let total = count(holding().map(|(_, set)| set.count as usize).sum(), "held deletion");
        Decision {
            text: format!("{total} of {}", some_of(holding().map(|(key, _)| name(key)), NAMES)),
            command: format!("fedsync approve-deletes {} --dry-run", arguments(first)),
        }
    });
    let all = [
        of_members("held deletion", "approve-deletes", |member| member.status.held_deletes.as_ref()),
        of_members("stray", "prune", |member| member.status.strays.as_ref()),
        of_sources,
    ];
    all.into_iter().flatten().collect()
}

/// Says so if the daemon refuses its config file.
pub fn refused_config(overview: &Overview) -> Option<String> {
    let why = overview.members.values().find_map(|member| member.status.config_refused.as_ref())?;
    Some(format!("fedsync refuses its config file, and runs on the last good one: {why}"))
}
