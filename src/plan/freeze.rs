//! What a member's freeze holds back, and what passes it.

use super::{member_placement::MemberPlacement, roster::Roster, source::Source, spec::Lifecycle};
use crate::{
    api::{Outcome, marks},
    rules::Safeguard,
};

/// How the message ends where tenancy keeps a hotfix or a rollback out.
pub const NO_HOTFIX: &str = "no tenancy rule with allowHotfix lets the source pass it";

/// Why no new revision may be written in the member, if that is so.
pub(super) fn against_writes(source: &Source, member: &MemberPlacement, roster: &Roster) -> Option<String> {
    let enrolled = roster.members.get(&member.name)?;
    let freeze = enrolled.freeze.as_ref().filter(|_| Safeguard::Freeze.is_on())?;
    if source.rollback().is_none() && !is_hotfix(source) {
        Some(freeze.to_string())
    } else if roster.may_hotfix(&source.key, enrolled) || undoes_failure(source, member) {
        None
    } else {
        Some(format!("{freeze}; {NO_HOTFIX}"))
    }
}

/// Why no copy may be removed from the member, if that is so. What tenancy revokes goes, and orphaning loses nothing.
pub(super) fn against_removal(source: &Source, member: &MemberPlacement, roster: &Roster) -> Option<String> {
    let freeze = roster.members.get(&member.name)?.freeze.as_ref().filter(|_| Safeguard::Freeze.is_on())?;
    (!member.denied && source.life != Lifecycle::Uninstalling).then(|| freeze.to_string())
}

fn is_hotfix(source: &Source) -> bool {
    let named = source.spec.revision_marks.as_ref().and_then(|marks| marks.ignore_freeze.as_deref());
    named.is_some_and(|named| source.spec.own.revision().is_some_and(|own| own.id() == named))
        && source.ledger.as_ref().is_some_and(|ledger| !ledger.is_spent(marks::IGNORE_FREEZE))
}

/// `onFailure` takes a failed revision back from any member. To bring a member forward that way would let a tenant
/// pass a freeze by failing on purpose.
fn undoes_failure(source: &Source, member: &MemberPlacement) -> bool {
    let runs = source.ledger.as_ref().and_then(|ledger| ledger.entry(&member.written));
    source.rollback().is_some_and(|rollback| {
        rollback.failure.is_some()
            && runs.is_some_and(|it| it.revision == rollback.to || it.outcome == Outcome::RolledBack)
    })
}
