//! A source's record on the host: where its copies may be, of which kinds, and what they must go before.
//!
//! With it a source can be deleted in order, even when its spec, its definition or a `MemberCluster` is lost.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use crate::{
    api::marks,
    model::{Failure, GroupKind, Meta, SourceKey, is_path_segment},
    rules::Safeguard,
    source::settings::MAX_DEPENDENCIES,
};

/// The three annotations. Each list is sorted. Whoever may edit the source may edit them too.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Record {
    /// The source has our finalizer exactly while there are any.
    pub members: Arc<[Arc<str>]>,
    /// `None` if it was written by a release that recorded none.
    pub kinds: Option<Arc<[GroupKind]>>,
    pub depends_on: Box<[SourceKey]>,
}

/// What the host stores, and what it may yet come to store.
#[derive(Debug, Default)]
pub struct StoredRecord {
    finalizer: bool,
    stored: Record,
    pending: Option<Box<PendingWrite>>,
    /// Why the host refused the last change.
    refusal: Option<Box<Failure>>,
}

#[derive(Debug)]
struct PendingWrite {
    record: Record,
    /// An earlier attempt got no clear answer, and may still land.
    in_doubt: bool,
}

impl Record {
    /// Entries that cannot be read are left out.
    pub fn read(object: &Value) -> Self {
        let entries = |name| {
            let text = object.annotation(name)?;
            Some(text.split(',').map(str::trim).filter(|entry| !entry.is_empty()))
        };
        let kind = |text: &str| {
            let (kind, group) = text.split_once('.').unwrap_or((text, ""));
            is_path_segment(kind).then(|| GroupKind::new(group, kind))
        };
        let members = entries(marks::MEMBERS).into_iter().flatten();
        let depends_on = entries(marks::DEPENDS_ON).into_iter().flatten().filter_map(|text| text.parse().ok());
        Self {
            members: BTreeSet::from_iter(members).into_iter().map(Into::into).collect(),
            kinds: entries(marks::KINDS).map(|all| BTreeSet::from_iter(all.filter_map(kind)).into_iter().collect()),
            depends_on: Self::recordable(depends_on),
        }
    }

    /// Those of `keys` that read back as they are written. No source can have any of the others.
    pub(super) fn recordable(keys: impl IntoIterator<Item = SourceKey>) -> Box<[SourceKey]> {
        let reads_back = |key: &SourceKey| is_entry(&key.to_string()) && key.to_string().parse().as_ref() == Ok(key);
        BTreeSet::from_iter(keys.into_iter().filter(reads_back)).into_iter().take(MAX_DEPENDENCIES).collect()
    }

    /// Whether the kind reads back as it is written. No API server has one that does not, so it needs no record.
    pub fn is_recordable(kind: &GroupKind) -> bool {
        is_entry(&kind.to_string()) && is_path_segment(&kind.kind) && !kind.kind.contains('.')
    }

    /// As a merge patch of `metadata.annotations`.
    pub fn annotations(&self) -> Value {
        let list = |entries: &[_]| entries.iter().map(GroupKind::to_string).collect::<Vec<_>>().join(",");
        let depends_on: Vec<_> = self.depends_on.iter().map(SourceKey::to_string).collect();
        json!({
            marks::MEMBERS: (!self.members.is_empty()).then(|| self.members.join(",")),
            marks::KINDS: self.kinds.as_deref().map(list),
            marks::DEPENDS_ON: (!depends_on.is_empty()).then(|| depends_on.join(",")),
        })
    }

    pub fn has_member(&self, member: &str) -> bool {
        self.members.binary_search_by(|name| (**name).cmp(member)).is_ok()
    }

    /// A record without kinds leaves them to the `MemberCluster`s, so an upgrade holds up no write.
    fn covers(&self, member: &str, wanted: &[GroupKind]) -> bool {
        let has_all = |kinds: &Arc<[GroupKind]>| wanted.iter().all(|kind| kinds.binary_search(kind).is_ok());
        self.has_member(member) && self.kinds.as_ref().is_none_or(has_all)
    }
}

impl StoredRecord {
    pub fn stored(&self) -> &Record {
        &self.stored
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizer
    }

    pub fn refusal(&self) -> Option<&Failure> {
        self.refusal.as_deref()
    }

    /// A write in flight, or of unknown outcome.
    pub fn pending(&self) -> Option<&Record> {
        self.pending.as_ref().map(|pending| &pending.record)
    }

    /// Whether a deletion of the source is sure to look for these kinds in `member`, however a pending write ends.
    pub fn covers(&self, member: &str, kinds: &[GroupKind]) -> bool {
        let covered = self.stored.covers(member, kinds) && self.pending().is_none_or(|it| it.covers(member, kinds));
        (self.finalizer && covered) || !Safeguard::RecordFirst.is_on()
    }

    /// Takes a new version of the source.
    pub fn set(&mut self, record: Record, finalizer: bool) {
        (self.stored, self.finalizer) = (record, finalizer);
        self.version_changed();
    }

    /// Every write names the version that it was decided on, so none from before can land any more.
    pub fn version_changed(&mut self) {
        self.pending = None;
    }

    pub fn write_started(&mut self, record: Record) {
        let in_doubt = self.pending.is_some();
        self.pending = Some(Box::new(PendingWrite { record, in_doubt }));
    }

    /// The host has said no to the last attempt, which tells nothing of earlier ones that got no answer.
    pub fn write_refused(&mut self) {
        self.pending.take_if(|pending| !pending.in_doubt);
    }

    /// Returns the refusal before it.
    pub fn set_refusal(&mut self, refusal: Option<Failure>) -> Option<Box<Failure>> {
        std::mem::replace(&mut self.refusal, refusal.map(Box::new))
    }
}

fn is_entry(text: &str) -> bool {
    !text.contains(',') && text.trim() == text
}
