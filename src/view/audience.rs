//! Who is looking, which decides what they can be advised to run.

use std::sync::LazyLock;

use regex::Regex;

use crate::api::SourceStatus;

/// The end of a status message that names a command for the fleet's operators.
static FLEET_ADVICE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:; see `fedsync explain mc/[^`]*`, and approve it with `[^`]*`|, or run `fedsync (?:prune|thaw)`)")
        .expect("the pattern is valid")
});

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Audience {
    #[default]
    Operator,
    /// May not list members, and so is taken to have no credentials for them or for their `MemberCluster`s.
    Tenant,
}

impl Audience {
    pub fn of(may_list_members: bool) -> Self {
        if may_list_members { Self::Operator } else { Self::Tenant }
    }

    /// Takes the commands that this audience cannot run out of the messages.
    pub fn fit(self, status: &mut SourceStatus) {
        if self == Self::Operator {
            return;
        }
        let fitted = |message: &str| FLEET_ADVICE.replace_all(message, "").into_owned();
        status.conditions.iter_mut().for_each(|condition| condition.message = fitted(&condition.message));
        for entry in &mut status.clusters {
            entry.warnings.iter_mut().chain([&mut entry.message]).for_each(|message| *message = fitted(message));
            for problem in entry.problems.iter_mut().flat_map(std::sync::Arc::make_mut) {
                problem.message = fitted(&problem.message).into();
            }
        }
    }
}
