//! The host's part in telling an edit from everything else that can make a copy unwanted.
//!
//! Each order carries a fingerprint of what the host knows to decide the set of copies. The worker
//! reports it back with each finished prune, and the status keeps it. `fedsync diff` asks the same.

use std::collections::BTreeSet;

use crate::{
    api::{ClusterStatus, Reason, SourceStatus, State},
    model::{Hash, Inputs, ObjectKey, SourceKey},
    render::Revision,
    rules::{LastPrune, PlacementFacts, Slip, judge_slip},
    source::Reference,
};

/// A source as it stands.
pub struct PruneFacts<'a> {
    key: &'a SourceKey,
    generation: i64,
    revision: &'a str,
    /// It has templates or a definition, which can change without an edit.
    follows_others: bool,
    placement: &'a PlacementFacts,
    marks: Inputs,
    /// What the orders for all members have in common.
    shared: Inputs,
}

#[derive(Debug, Clone, Copy)]
pub struct MemberFacts<'a> {
    pub name: &'a str,
    /// From `rules::labels_input`.
    pub labels: (Hash, Hash),
    pub placed: bool,
    /// It is drained, or tenancy does not let the source reach it.
    pub excluded: bool,
    /// Its labels are not those that its `MemberCluster` showed when fedsync started.
    pub relabelled: bool,
}

/// What an instance takes from a definition with this `Compiled::fingerprint`.
pub fn definition_inputs(fingerprint: Hash) -> Inputs {
    let mut inputs = Inputs::default();
    inputs.add(Hash::of_bytes(b"definition"), fingerprint);
    inputs
}

/// Which objects each entry of `from` found. Their content is left out: it makes no copy unwanted, and may be a Secret's.
pub fn template_inputs<'a, K: IntoIterator<Item = &'a ObjectKey>>(
    found: impl IntoIterator<Item = (&'a Reference, K)>,
) -> Inputs {
    let mut inputs = Inputs::default();
    // One that must find one certain object finds it or fails the source, so it cannot shrink.
    for (Reference { query, .. }, keys) in found.into_iter().filter(|(it, _)| it.optional || it.query.name.is_none()) {
        let (kind, selector) = (query.kind.to_string(), query.selector.to_string());
        let name = Hash::of_parts([&kind, &*query.namespace, query.name.as_deref().unwrap_or_default(), &selector]);
        let keys = BTreeSet::from_iter(keys);
        inputs.add(name, Hash::of_parts(keys.iter().flat_map(|key| [key.namespace(), key.name()])));
    }
    inputs
}

/// Adds what the revision's content and references bring. Without those, the inputs stay as they were stored.
pub fn with_content_inputs(templates: Inputs, revision: Option<&Revision>) -> Inputs {
    match revision.map(Revision::inputs).filter(|inputs| !inputs.is_empty()) {
        Some(content) => templates.joined(&content),
        None => templates,
    }
}

impl<'a> PruneFacts<'a> {
    /// `content` is from [`definition_inputs`] or [`template_inputs`], and empty for a source with neither.
    pub fn new(
        key: &'a SourceKey,
        generation: i64,
        revision: &'a str,
        content: &Inputs,
        placement: &'a PlacementFacts,
    ) -> Self {
        let marks = placement.marks();
        let shared = content.joined(&marks);
        Self { key, generation, revision, follows_others: !content.is_empty(), placement, marks, shared }
    }

    /// For the member's order.
    pub fn inputs(&self, member: &MemberFacts<'_>) -> Inputs {
        let (mut inputs, (name, labels)) = (self.shared.clone(), member.labels);
        inputs.add(name, labels);
        if member.excluded {
            inputs.add(name, Hash::of_bytes(b"excluded"));
        }
        inputs
    }

    /// Whether the member keeps its copies because the placement looks mistyped. A drain or a
    /// tenancy rule empties it whatever the placement says, or a typo would be a way to stay.
    pub fn slip(&self, last: &LastPrune, member: &MemberFacts<'_>) -> Option<Slip> {
        (!member.placed && !member.excluded).then(|| judge_slip(self.placement, &last.inputs)).flatten()
    }

    /// Stands for the last prune of a member that has never finished one, and that no edit has left.
    pub fn never_pruned(&self) -> LastPrune {
        LastPrune { inputs: Inputs::unknown().joined(&self.marks), ..LastPrune::default() }
    }

    /// The member's last finished prune by `status`. The first release, and its CRDs, store only the
    /// generation: then the inputs count as unchanged, unless something shows that they are not.
    pub fn last_prune(&self, status: &SourceStatus, member: &MemberFacts<'_>) -> LastPrune {
        let entry = status.entry(member.name);
        if let Some(entry) = entry.filter(|entry| !entry.pruned_inputs.is_empty()) {
            return LastPrune {
                generation: entry.pruned_generation,
                inputs: entry.pruned_inputs.to_string().into(),
                missing: entry.pruned_missing.parse().unwrap_or_default(),
            };
        }
        let generation = entry.map_or(0, |entry| entry.pruned_generation);
        let mut inputs = match entry {
            Some(entry) if generation > 0 && !self.has_changed_otherwise(status, entry, member) => self.inputs(member),
            _ => Inputs::unknown().joined(&self.marks),
        };
        // An instance's placement can also be edited in its definition, which its generation does not show.
        let may_be_edited =
            self.generation > generation.max(1) || !(self.key.is_plain() || entry.is_some_and(is_leaving));
        if !member.placed && may_be_edited {
            inputs = inputs.without_marks();
        }
        LastPrune { generation, inputs, ..LastPrune::default() }
    }

    /// Whether an entry without inputs shows that more than an edit has happened since its last prune.
    fn has_changed_otherwise(&self, status: &SourceStatus, entry: &ClusterStatus, member: &MemberFacts<'_>) -> bool {
        let unedited = status.observed_generation == self.generation;
        let had_caught_up = entry.pruned_generation >= status.observed_generation;
        let was_placed = !matches!(entry.state, State::Removing | State::Suspended);
        let left_unasked = (unedited && was_placed) || (had_caught_up && (unedited || is_leaving(entry)));
        let waited = matches!(entry.state, State::Pending | State::Waiting | State::Suspended);
        let kept_behind = waited && had_caught_up && !entry.revision.is_empty() && entry.revision != status.revision;
        let revised = unedited && !status.revision.is_empty() && status.revision != self.revision;
        // Nobody knows what the templates or the definition did while the source had no revision.
        let was_unbuilt = status.revision.is_empty()
            || matches!(entry.reason, Some(Reason::TemplateMissing | Reason::DefinitionInvalid));
        member.excluded
            || member.relabelled
            || (!member.placed && left_unasked)
            || kept_behind
            || revised
            || (self.follows_others && was_unbuilt)
    }
}

/// Whether the member had been told to remove the source. That clears its entry's revision.
fn is_leaving(entry: &ClusterStatus) -> bool {
    entry.state == State::Removing || (entry.state == State::Suspended && entry.revision.is_empty())
}
