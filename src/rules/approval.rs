//! Names a set of held copies so that an approval of it serves once.
//!
//! The approval is an annotation, and stays where it is: a GitOps tool would only put it back. So a
//! set that is held again gets a second id, which the old annotation does not name.

use super::Safeguard;
use crate::model::Hash;

/// The id of one hold, for as long as it lasts.
#[derive(Debug, Clone, Default)]
pub struct HoldId {
    /// What the host showed at the start. The set may be seen in parts before it is seen whole again.
    stored: Option<String>,
    offered: Option<String>,
}

impl HoldId {
    /// `stored` is the id in the status that an earlier process wrote.
    pub fn resume(stored: Option<&str>) -> Self {
        Self { stored: stored.map(Into::into), offered: None }
    }

    /// The id to show for the copies whose UIDs hash to `set`. The hold is approved if `approval` equals it.
    pub fn offer(&mut self, set: Hash, approval: Option<&str>) -> String {
        let (first, second) = (set.short(), Hash::of_parts([set.as_ref(), b"again"]).short());
        let shown = self.offered.iter().chain(&self.stored).find(|id| **id == first || **id == second);
        let id = match shown {
            Some(id) => id.clone(),
            None if approval == Some(&first) && Safeguard::ApprovalOnce.is_on() => second,
            None => first,
        };
        self.offered.insert(id).clone()
    }

    /// The hold was approved, or nothing is held any more. The next one needs an approval of its own.
    pub fn end(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_approval_fits_a_hold_that_began_after_it() {
        let set = Hash::of_bytes(b"uids");
        let (mut hold, mut approval) = (HoldId::default(), None::<String>);
        for _ in 0..4 {
            let id = hold.offer(set, approval.as_deref());
            assert_ne!(Some(&id), approval.as_ref());
            approval = Some(id);
            assert_eq!(Some(hold.offer(set, approval.as_deref())), approval);
            hold.end();
        }
    }

    #[test]
    fn an_id_outlasts_a_restart_that_first_sees_part_of_the_set() {
        let (set, part) = (Hash::of_bytes(b"uids"), Hash::of_bytes(b"uid"));
        let released = set.short();
        let mut hold = HoldId::resume(Some(&released));
        assert_ne!(hold.offer(part, Some(&released)), released);
        assert_eq!(hold.offer(set, Some(&released)), released);
    }
}
