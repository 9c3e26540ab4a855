//! The source's own hold: the copies, over all members, that stay because their replacement was
//! refused or because the placement looks mistyped. One id names them all, and one approval releases them.

use std::sync::Arc;

use super::member_placement::{MemberHold, MemberPlacement};
use crate::{
    api::{CopyRef, CopySet, SourceStatus},
    model::{Hash, SourceKey, printable},
    rules::HoldId,
    source::names::arguments,
};

/// The most copies that the status names.
const LISTED: usize = 100;

#[derive(Debug)]
pub struct SourceHold {
    id: String,
    /// Each member that holds copies, with their id there.
    parts: Vec<(Arc<str>, Hash)>,
}

impl SourceHold {
    pub fn resume(status: &SourceStatus) -> Option<Self> {
        let parts = status.clusters.iter().filter_map(|entry| {
            let id = entry.source_hold.as_ref()?.id.parse().ok()?;
            Some((entry.name.as_str().into(), id))
        });
        Some(Self { id: status.held_deletes.as_ref()?.id.clone(), parts: parts.collect() })
    }

    /// Joins the members' holds, and marks each as approved if `approval` names the whole.
    pub fn join(earlier: Option<&Self>, members: &mut [MemberPlacement], approval: Option<&str>) -> Option<Self> {
        let parts: Vec<_> = holds(members).map(|(name, hold)| (name.clone(), hold.copies.id)).collect();
        if parts.is_empty() {
            return None;
        }
        // An approved hold keeps its id while members release their parts, or one that is down would lose the approval.
        let goes_on = |earlier: &&Self| {
            let remains = parts.iter().all(|part| earlier.parts.binary_search(part).is_ok());
            remains && (parts.len() == earlier.parts.len() || approval == Some(&earlier.id))
        };
        let id = match earlier.filter(goes_on) {
            Some(earlier) => earlier.id.clone(),
            None => HoldId::default().offer(Hash::of_parts(parts.iter().map(|(_, id)| id)), approval),
        };
        if approval == Some(&id) {
            members.iter_mut().filter_map(|member| member.source_hold.as_mut()).for_each(|hold| hold.approved = true);
        }
        Some(Self { id, parts })
    }

    /// For `status.heldDeletes`.
    pub fn copies(&self, source: &SourceKey, members: &[MemberPlacement]) -> CopySet {
        let all = holds(members).flat_map(|(name, hold)| hold.copies.objects.iter().map(move |object| (name, object)));
        let describe = |(member, object): (&Arc<str>, &String)| CopyRef {
            object: object.clone(),
            owner: printable(&source.to_string()),
            member: member.to_string(),
        };
        let count = holds(members).fold(0, |count: u32, (_, hold)| count.saturating_add(hold.copies.count));
        CopySet { id: self.id.clone(), count, objects: all.take(LISTED).map(describe).collect() }
    }

    /// What the copies wait for. `None` if the member that would say so has not answered since fedsync started.
    pub fn cause(&self, members: &[MemberPlacement]) -> Option<String> {
        let (name, hold) = holds(members).next().filter(|(_, hold)| !hold.copies.message.is_empty())?;
        Some(format!("{name}: {}{}", hold.copies.message, and_more(self.parts.len())))
    }
}

/// Follows what is said of the first of `count` clusters.
pub fn and_more(count: usize) -> String {
    match count {
        0 | 1 => String::new(),
        2 => " (and 1 more cluster)".into(),
        count => format!(" (and {} more clusters)", count - 1),
    }
}

/// The command that releases the source's own hold.
pub fn approve_command(source: &SourceKey) -> String {
    format!("`fedsync approve-deletes {}`", arguments(source))
}

fn holds(members: &[MemberPlacement]) -> impl Iterator<Item = (&Arc<str>, &MemberHold)> {
    members.iter().filter_map(|member| Some((&member.name, member.source_hold.as_deref()?)))
}
