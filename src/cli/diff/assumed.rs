//! Stands for a member when only the host can be asked. It is taken to hold the host's version of each
//! source, and to accept whatever it is sent.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{
    dry_run::{Apply, DryRun, MemberFacts},
    edits::{Edit, Edits},
    quota::Limit,
    writes::with_marks,
};
use crate::{
    api::{Reason, State},
    cli::{
        preview::{Offline, check_scalars},
        shared::kinds,
    },
    model::{Apis, Failure, GroupKind, Inputs, ObjectKey, Query, SourceKey},
    render::{Body, Member, Rendered},
    rules,
};

pub struct AssumedMember<'a> {
    name: &'a str,
    offline: &'a Offline,
    /// Only its version is known.
    apis: Apis,
    objects: BTreeMap<ObjectKey, (&'a SourceKey, Value)>,
    /// The sources whose version on the host does not render.
    unknown: Vec<&'a SourceKey>,
    /// The user may be able to ask the member itself.
    advises_config: bool,
}

impl<'a> AssumedMember<'a> {
    pub fn new(edits: &'a Edits, facts: &'a MemberFacts) -> Self {
        let name = facts.cluster.name.as_str();
        let apis = Apis::new(&facts.status.version, Default::default());
        let mut member = Self {
            name,
            apis: apis.clone(),
            offline: &edits.offline,
            objects: BTreeMap::new(),
            unknown: Vec::new(),
            advises_config: !edits.members_are_hidden && !facts.has_agent,
        };
        let mut holders: Vec<&Edit> = edits.list.iter().collect();
        // Of two sources that want one object, only its owner is Synced.
        holders.sort_by_key(|edit| edit.entry(name).is_some_and(|entry| entry.state == State::Synced));
        for edit in holders {
            let render = |old: &super::edits::Placed| {
                let placement = old.placement(name);
                placement
                    .map(|it| old.draft.render(&it.cluster, it.share, &edits.offline, Some(&apis)))
                    .unwrap_or_default()
            };
            let rendered = edit.old.as_ref().map(render);
            if rendered.as_ref().is_none_or(|rendered| !rendered.problems.is_empty()) {
                member.unknown.push(&edit.key);
            }
            for body in rendered.iter().flat_map(|rendered| &rendered.bodies) {
                if !rules::is_own_template(body, facts.is_host) && check_served(body).is_ok() {
                    let object = serde_json::from_slice(&body.json).unwrap_or_default();
                    let copy = with_marks(object, &body.key, facts, edit, edit.stored_generation);
                    member.objects.insert(body.key.clone(), (&edit.key, copy));
                }
            }
        }
        member
    }
}

/// No member serves a misspelt kind of Kubernetes' own.
fn check_served(body: &Body) -> Result<(), Failure> {
    let kind = body.key.kind();
    let api_version = format!("{}/{}", kind.group, body.version);
    match kinds::near_miss(api_version.trim_start_matches('/'), &kind.kind) {
        Some((version, meant)) => {
            let message = format!("no member serves {kind} {}; did you mean {meant} of {version}?", body.version);
            Err(Failure::new(Reason::KindNotServed, message))
        }
        None => Ok(()),
    }
}

impl DryRun for AssumedMember<'_> {
    fn scope(&mut self, kind: &GroupKind) -> Option<bool> {
        self.offline.scope(kind)
    }

    fn apis(&mut self) -> Result<Apis, Failure> {
        Ok(self.apis.clone())
    }

    fn lookup(&mut self, query: &Query) -> Result<Option<Vec<Value>>, Failure> {
        self.offline.lookup(query)
    }

    fn amend(&self, rendered: &mut Rendered, source: &SourceKey) {
        check_scalars(rendered, source);
        // These come from the files, and would look like a change beside the member's own.
        rendered.inputs = Inputs::default();
    }

    fn get(&mut self, body: &Body) -> Result<Option<Value>, Failure> {
        check_served(body).map(|()| self.objects.get(&body.key).map(|(_, object)| object.clone()))
    }

    fn copies(&mut self, edit: &Edit, notes: &mut Vec<String>) -> Vec<(ObjectKey, Value)> {
        if !edit.held_in(self.name) {
            return Vec::new();
        }
        let mut note = |fact: &str, cure| notes.push([fact, if self.advises_config { cure } else { "" }].concat());
        if self.unknown.contains(&&edit.key) {
            note("the host's version does not render, so what the member holds is unknown", "; --config asks it");
        } else if edit.entry(self.name).is_some_and(|entry| entry.revision != edit.status.revision) {
            note("the member does not hold the host's version in full", "; --config compares with what it holds");
        }
        let own = self.objects.iter().filter(|(_, (owner, _))| **owner == edit.key);
        own.map(|(key, (_, object))| (key.clone(), object.clone())).collect()
    }

    fn apply(&mut self, apply: &Apply<'_>) -> Result<Value, Failure> {
        Ok(apply.object.clone())
    }

    fn check_recreatable(&mut self, _: &Apply<'_>) -> Result<(), Failure> {
        Ok(())
    }

    fn remove(&mut self, _: &ObjectKey, _: bool, _: Option<Arc<str>>) -> Result<(), Failure> {
        Ok(())
    }

    fn limits(&mut self, _: &ObjectKey) -> Vec<(Limit, i128)> {
        Vec::new()
    }
}
