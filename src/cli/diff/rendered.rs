//! Compares two renderings, for when only the host can be asked.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    change::{Action, Change, Section, pass_over},
    edits::{Edit, Edits, Placed},
    fields,
};
use crate::{
    cli::preview::Offline,
    render::{Body, Rendered, keep_live},
    view::MemberView,
};

pub fn compare(edits: &Edits, members: &[MemberView]) -> Vec<Section> {
    let mut all = Vec::new();
    for cluster in edits.fleet.clusters() {
        let suspended = members.iter().any(|member| member.name == cluster.name && member.status.suspended);
        let concerned = edits.list.iter().filter(|edit| edit.concerns(&cluster.name));
        let mut sections: Vec<_> =
            concerned.map(|edit| section(edit, &cluster.name, suspended, &edits.offline)).collect();
        pass_over(&mut sections);
        all.extend(sections);
    }
    all
}

fn section(edit: &Edit, member: &str, suspended: bool, offline: &Offline) -> Section {
    let mut section = Section::new(edit, member, suspended);
    let Ok(placed) = &edit.new else { return section };
    let render = |placed: &Placed| {
        placed.placement(member).map(|placement| placed.draft.render(&placement.cluster, placement.share, offline))
    };
    let old: Rendered = edit.old.as_ref().and_then(render).unwrap_or_default();
    let new = render(placed).unwrap_or_default();
    section.take_findings(&new);
    if edit.held_in(member) && (edit.old.is_none() || !old.problems.is_empty()) {
        section
            .notes
            .push("the host's version does not render, so what the member holds is unknown; --config asks it".into());
    } else if edit.status.clusters.iter().any(|entry| entry.name == member && entry.revision != edit.status.revision) {
        section
            .notes
            .push("the member does not hold the host's version in full; --config compares with what it holds".into());
    }
    let parsed = |body: &Body| serde_json::from_slice::<Value>(&body.json).unwrap_or_default();
    let mut left: HashMap<_, _> = old.bodies.iter().map(|body| (&body.key, body)).collect();
    for body in &new.bodies {
        let (before, mut after) = (left.remove(&body.key), parsed(body));
        let sensitive = body.sensitive || before.is_some_and(|before| before.sensitive);
        let before = before.map(parsed);
        before.iter().for_each(|before| keep_live(&mut after, before, &body.keep));
        let mut fields = fields::between(before.as_ref(), &after);
        if sensitive {
            fields::mask(&mut fields);
        }
        if before.is_none() || !fields.is_empty() {
            let action = if before.is_none() { Action::Create } else { Action::Change };
            section.changes.push(Change::new(action, edit, &body.key, fields));
        }
    }
    let unwanted = old.bodies.iter().filter(|body| new.is_complete() && left.contains_key(&body.key));
    let policy = placed.draft.settings.deletion_policy;
    section.changes.extend(unwanted.map(|body| Change::removal(edit, &body.key, &parsed(body), policy)));
    section
}
