//! The registered members, as far as planning needs to know them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{fleet::Reach, fold::Tags};
use crate::{
    api::{FreezeStatus, MemberOrigin},
    config::{StatusDetail, Tenancy},
    model::{Cluster, Failure, Hash, SourceKey},
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Roster {
    pub members: BTreeMap<Arc<str>, Enrolled>,
    pub tenancy: Option<Tenancy>,
    pub status_detail: StatusDetail,
    pub tags: Tags,
    pub unread: Option<UnreadInventory>,
}

/// An inventory that has never been listed. A member of it whose `MemberCluster` was lost is not in the roster.
#[derive(Debug, Clone, PartialEq)]
pub struct UnreadInventory {
    pub name: String,
    /// Those that are known to have left.
    pub removed: BTreeSet<Arc<str>>,
}

/// One registered member.
#[derive(Debug, Clone, PartialEq)]
pub struct Enrolled {
    pub cluster: Arc<Cluster>,
    /// By the config file or the `MemberCluster`'s annotation.
    pub suspended: bool,
    /// Its agent has not confirmed that, and may still write.
    pub is_suspending: bool,
    pub drained: bool,
    /// Set if an inventory has registered it.
    pub origin: Option<Arc<MemberOrigin>>,
    /// An inventory lists its cluster, which is a member under another name. Only a placement that names it chooses it.
    pub stands_by: bool,
    pub freeze: Option<Arc<FreezeStatus>>,
    /// From `rules::labels_input`. It is kept since every plan needs it for every member.
    pub labels_input: (Hash, Hash),
    /// Its labels are not those that its `MemberCluster` showed when fedsync started.
    pub relabelled: bool,
    /// Set if the cluster is already registered under another name.
    pub duplicate: Option<Failure>,
    /// It is a duplicate and was never written to, so no cleanup has to wait for it.
    pub unused: bool,
    pub reach: Reach,
    /// An agent reports for it, whose word counts only about the sources that are planned there.
    pub has_agent: bool,
    /// That agent may not be getting its orders.
    pub is_out_of_reach: bool,
}

impl Roster {
    pub fn has_agent(&self, member: &str) -> bool {
        self.members.get(member).is_some_and(|member| member.has_agent)
    }

    /// The unread inventory that a name on a source's record may belong to.
    pub fn doubts(&self, member: &str) -> Option<&str> {
        let unread = self.unread.as_ref()?;
        (!self.members.contains_key(member) && !unread.removed.contains(member)).then_some(&unread.name)
    }

    /// Whether tenancy lets the source reach the member.
    pub fn reaches(&self, source: &SourceKey, member: &Enrolled) -> bool {
        self.binding(source).is_none_or(|tenancy| tenancy.reaches(source.namespace(), &member.cluster))
    }

    /// Whether tenancy would let the source adopt in the member.
    pub fn may_adopt(&self, source: &SourceKey, member: &Enrolled) -> bool {
        self.binding(source).is_none_or(|tenancy| tenancy.may_adopt(source.namespace(), &member.cluster))
    }

    /// Whether tenancy would let an annotation take the source past the member's freeze.
    pub fn may_hotfix(&self, source: &SourceKey, member: &Enrolled) -> bool {
        self.binding(source).is_none_or(|tenancy| tenancy.may_hotfix(source.namespace(), &member.cluster))
    }

    /// Tenancy binds only namespaced sources.
    fn binding(&self, source: &SourceKey) -> Option<&Tenancy> {
        self.tenancy.as_ref().filter(|_| !source.namespace().is_empty())
    }
}
