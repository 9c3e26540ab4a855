//! Where copies of a source may be, as the host stores it on the source.

use std::sync::Arc;

use crate::model::Failure;

/// The finalizer and `fedsync.io/members`, as the host stores them.
#[derive(Debug, Default)]
pub struct Record {
    pub finalizer: bool,
    pub members: Vec<Arc<str>>,
    /// Members that a write in flight, or of unknown outcome, takes out.
    pub releasing: Vec<Arc<str>>,
    /// Why the host refused the last change.
    pub refusal: Option<Box<Failure>>,
}

impl Record {
    /// Whether a deletion of the source is sure to wait for `member`.
    pub fn covers(&self, member: &Arc<str>) -> bool {
        self.finalizer && self.members.contains(member) && !self.releasing.contains(member)
    }
}
