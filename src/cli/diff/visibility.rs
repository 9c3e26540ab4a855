//! For a user who may not list the members: those of a source's status in which its edit can be played through,
//! since the result does not depend on their labels.

use serde_json::Value;

use crate::{
    api::{ClusterChoice, ClusterStatus, Reason, State},
    cli::preview::{Draft, LabelUse, chooses},
    view::{SourceView, text::some_of},
};

const NEW: &str = "which members it reaches, and what they get, is unknown: you may not list the members";
const MOVED: &str = "its placement changes, so it may reach further members, and you may not list those";
const MAY_BE_HELD: &str = "the removals are held instead if the placement names an unknown cluster, or chooses none";

/// One version of a source.
pub struct Version<'a> {
    pub draft: &'a mut Draft,
    pub labels: LabelUse,
}

#[derive(Default)]
pub struct Visibility {
    /// Where the edit can be played through.
    pub members: Vec<String>,
    /// What that leaves unknown.
    pub gaps: Vec<String>,
    /// Which stage a member is in takes its labels to tell.
    pub hides_stages: bool,
}

/// Places both versions on just the members that can be told about. `old` is `None` if it does not build.
pub fn narrow(stored: Option<&Value>, old: Option<Version<'_>>, new: Version<'_>) -> Visibility {
    let source = stored.map(SourceView::read);
    let (Some(source), Some(old)) = (source.as_ref().filter(|it| it.is_current() && !it.deleting), old) else {
        new.draft.place_on(Vec::new());
        let unsettled =
            "what its members hold is unknown: its version on the host does not build, or has no status yet";
        return Visibility {
            gaps: vec![if source.is_some() { unsettled } else { NEW }.into()],
            ..Visibility::default()
        };
    };
    let is_moved = !old.draft.choices().eq(new.draft.choices());
    let entries = || source.status.clusters.iter().filter(|entry| entry.reason != Some(Reason::UnknownCluster));
    let stays = |entry: &ClusterStatus| {
        let is_plain = !old.labels.matters_in(&entry.name) && !new.labels.matters_in(&entry.name);
        (is_placed(entry) && is_plain).then(|| is_still_chosen(old.draft, new.draft, &entry.name)).flatten()
    };
    let mut told: Vec<(String, bool)> = entries().filter_map(|it| Some((it.name.to_string(), stays(it)?))).collect();

    // Each member's share depends on all the others.
    let splits = || [&old, &new].into_iter().filter_map(|version| version.draft.settings.replicas.as_ref());
    let by_labels = |choice: &ClusterChoice| entries().any(|entry| chooses(choice, &entry.name).is_none());
    if splits().any(|it| is_moved || told.len() < entries().count() || it.weights.iter().any(|w| by_labels(&w.choice)))
    {
        told.clear();
    }
    let hides_stages =
        new.draft.settings.rollout.take_if(|it| it.stages.iter().any(|s| by_labels(&s.choice))).is_some();

    let members: Vec<String> = told.iter().map(|(name, _)| name.clone()).collect();
    let untold: Vec<_> =
        entries().map(|it| it.name.as_str()).filter(|name| !members.iter().any(|it| it == name)).collect();
    let mut gaps = Vec::new();
    if !untold.is_empty() {
        gaps.push(format!(
            "what is created, changed or deleted in {} is unknown: it depends on labels or a state that you may not see",
            some_of(untold, 20)
        ));
    }
    if is_moved && !keeps_to(new.draft, &members) {
        gaps.push(MOVED.into());
        gaps.extend(told.iter().any(|(_, stays)| !stays).then(|| MAY_BE_HELD.into()));
    } else if entries().next().is_none() {
        gaps.push("it runs in no member at present".into());
    }
    old.draft.place_on(members.clone());
    new.draft.place_on(told.into_iter().filter(|(_, stays)| *stays).map(|(name, _)| name).collect());
    Visibility { members, gaps, hides_stages }
}

/// False also where the entry may be that of a member which the placement has left.
fn is_placed(entry: &ClusterStatus) -> bool {
    !matches!(entry.state, State::Removing | State::Suspended)
        && !matches!(entry.reason, Some(Reason::NotAllowed | Reason::Frozen | Reason::DeletesHeld))
        && entry.held_deletes == 0
}

/// A member that is chosen now matches each selector that stays as it is.
fn is_still_chosen(old: &Draft, new: &Draft, member: &str) -> Option<bool> {
    let is_kept = |choice: &ClusterChoice| old.choices().any(|it| it.cluster_selector == choice.cluster_selector);
    let answer = |choice| chooses(choice, member).or(is_kept(choice).then_some(true));
    let answers: Vec<Option<bool>> = new.choices().map(answer).collect();
    if answers.contains(&Some(false)) { Some(false) } else { (!answers.contains(&None)).then_some(true) }
}

/// Whether its placement is a list of some of these members, and nothing more.
fn keeps_to(draft: &Draft, members: &[String]) -> bool {
    let lists = || draft.choices().filter_map(|choice| choice.clusters.as_ref());
    let is_chosen =
        |name: &String| members.contains(name) && draft.choices().all(|it| chooses(it, name) != Some(false));
    lists().next().is_some() && lists().flatten().all(is_chosen)
}
