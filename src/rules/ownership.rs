//! Whether a source may write an object.

use super::{Holder, LiveCopy, Safeguard};
use crate::{
    api::Reason,
    model::{Failure, SourceKey},
    render::Body,
};

pub struct ClaimFacts<'a> {
    pub federation: &'a str,
    pub source: &'a SourceKey,
    /// The source says `adopt`, and tenancy lets it.
    pub adopt: bool,
    /// The member is the host, and some source uses the live object as a template.
    pub is_template: bool,
    /// Whether the source that the live object names as its owner exists; `None` until that is known.
    pub owner_exists: Option<bool>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Claim {
    Create,
    /// It is the source's copy already.
    Own,
    Adopt(Adoption),
    /// It has `fedsync.io/suspend`.
    Suspended,
    /// It depends on whether its owner exists.
    OwnerUnknown,
    Refused(Failure),
}

/// What lets a source take over an object that is not its copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Adoption {
    Unmarked,
    Stray,
    /// This very source orphaned it.
    OwnOrphan,
}

impl Adoption {
    /// For the log.
    pub fn rule(self) -> &'static str {
        match self {
            Self::Unmarked => "the source says adopt, and no source owned the object",
            Self::Stray => "the source says adopt, and the object's owner no longer exists",
            Self::OwnOrphan => "the source itself had orphaned the object",
        }
    }
}

/// Where the host is a member, a template stands in for its own copy and is never written to.
pub fn is_own_template(want: &Body, member_is_host: bool) -> bool {
    want.is_template && member_is_host
}

/// Whether another source's copy may stand for `want`, by the content that it was written with.
pub fn is_shared(want: &Body, live: &LiveCopy) -> bool {
    want.is_shareable
        && !live.terminating
        && matches!(&live.holder, Holder::Source(_, stamp) if stamp.content == want.hash)
}

pub fn judge_claim(live: Option<&LiveCopy>, facts: &ClaimFacts<'_>) -> Claim {
    let Some(live) = live else { return Claim::Create };
    let not_owned = |message: String| Claim::Refused(Failure::new(Reason::NotOwned, message));
    let is_own = live.owner() == Some(facts.source);
    let claim = match &live.holder {
        _ if facts.is_template && !is_own => return not_owned("it is a template, which is never written to".into()),
        _ if live.terminating => {
            let message = "it is being deleted; it is created again once it is gone";
            return Claim::Refused(Failure::new(Reason::Terminating, message));
        }
        _ if is_own => Claim::Own,
        _ if !Safeguard::Ownership.is_on() => Claim::Adopt(Adoption::Unmarked),
        Holder::Federation(other) => return not_owned(format!("it belongs to the federation {other:?}")),
        Holder::Source(owner, _) => match facts.owner_exists {
            None => return Claim::OwnerUnknown,
            Some(true) => return not_owned(format!("it belongs to {owner}")),
            Some(false) if facts.adopt => Claim::Adopt(Adoption::Stray),
            Some(false) => {
                let cure = "set adopt: true, or run `fedsync prune`";
                return not_owned(format!("it belongs to {owner}, which no longer exists; {cure}"));
            }
        },
        Holder::Nobody { orphaned_from: Some(note) } if **note == *orphan_note(facts.federation, facts.source) => {
            Claim::Adopt(Adoption::OwnOrphan)
        }
        Holder::Nobody { .. } if facts.adopt => Claim::Adopt(Adoption::Unmarked),
        Holder::Nobody { .. } => {
            let cause = "another made it, or replaced the copy, as `kubectl replace` does";
            return not_owned(format!("it exists without fedsync's marks: {cause}; set adopt: true to take it over"));
        }
    };
    if live.suspended && Safeguard::SuspendedCopy.is_on() { Claim::Suspended } else { claim }
}

/// Who keeps a source from an object that it could otherwise create or adopt. `rivals` wanted it
/// earlier, and come each with whether it adopts.
pub fn earlier_claim<'a>(
    mut rivals: impl Iterator<Item = (&'a SourceKey, bool)>,
    live: Option<&LiveCopy>,
) -> Option<(&'a SourceKey, Failure)> {
    let (rival, _) = rivals.find(|(_, adopts)| live.is_none() || *adopts)?;
    Some((rival, Failure::new(Reason::NotOwned, format!("{rival} asked for it first"))))
}

/// The value of `fedsync.io/orphaned-from`.
pub fn orphan_note(federation: &str, source: &SourceKey) -> String {
    format!("{federation}/{source}")
}
