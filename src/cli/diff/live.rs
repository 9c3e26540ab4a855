//! Compares with one member as it is. Every write here is a dry run, made as the daemon would make it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    adoption,
    change::{Action, Change, Section, pass_over},
    edits::{Edit, Edits, Placed},
    fields, quota,
    remote::Remote,
};
use crate::{
    api::{MemberStatus, Reason, marks},
    cli::shared::host::everything,
    config::{ClusterConfig, Config},
    model::{Failure, GroupKind, Meta, ObjectKey, Query, REPLICAS, Refusal, Resource, Scope, Stamp},
    recovery::{Attempt, Verb, classify, read_failure},
    render::{self, Body},
    runtime::{Client, Request},
};

/// It blocks, so it runs off the async threads.
pub fn compare(
    edits: &Edits,
    config: &Config,
    entry: &ClusterConfig,
    status: &MemberStatus,
    client: Result<Client, String>,
) -> Vec<Section> {
    let name = &entry.cluster.name;
    let mut remote = Remote::connect(client);
    let mut sections = Vec::new();
    for edit in edits.list.iter().filter(|edit| edit.concerns(name)) {
        let mut section = Section::new(edit, name, entry.suspend || status.suspended);
        match (&edit.new, &mut remote) {
            (Err(_), _) => {}
            (_, Err(failure)) => section.changes.push(Change::failed(failure.reason, &*failure.message)),
            (Ok(placed), Ok(remote)) => {
                let (draft, tenancy) = (&placed.draft, config.tenancy.as_ref());
                let namespace = draft.key.namespace();
                let may_adopt =
                    namespace.is_empty() || tenancy.is_none_or(|rules| rules.may_adopt(namespace, &entry.cluster));
                let mut trial = Trial {
                    identity: draft.identity(tenancy).unwrap_or_default(),
                    adopt: draft.settings.adopt && may_adopt,
                    federation: &config.federation,
                    tried: HashMap::new(),
                    remote,
                    edits,
                    edit,
                    placed,
                };
                trial.fill(&mut section, name, status);
            }
        }
        sections.push(section);
    }
    pass_over(&mut sections);
    if let Ok(remote) = &mut remote {
        remote.excuse(&mut sections);
        quota::judge(&mut sections, remote);
    }
    sections
}

/// One source in one member.
struct Trial<'a> {
    remote: &'a mut Remote,
    edits: &'a Edits,
    edit: &'a Edit,
    placed: &'a Placed,
    federation: &'a str,
    identity: Option<Arc<str>>,
    adopt: bool,
    /// For each body: its change, if any, and the copy as it would then be.
    tried: HashMap<ObjectKey, (Option<Change>, Option<Value>)>,
}

impl render::Member for Trial<'_> {
    fn namespaced(&mut self, kind: &GroupKind) -> Option<bool> {
        self.remote
            .resource(kind, None)
            .ok()
            .map(|resource| resource.namespaced)
            .or_else(|| self.edits.offline.scope(kind))
    }

    fn copy(&mut self, body: &Body) -> Option<Value> {
        self.try_once(body).1.clone()
    }

    fn lookup(&mut self, query: &Query) -> Result<Option<Vec<Value>>, Failure> {
        let resource = self.remote.resource(&query.kind, Some(&query.version))?;
        self.remote.list(&resource, query.clone()).map(|found| Some(found.to_vec()))
    }
}

impl Trial<'_> {
    fn fill(&mut self, section: &mut Section, member: &str, status: &MemberStatus) {
        let placed = self.placed;
        let placement = placed.placement(member);
        let rendered = placement
            .map(|placement| placed.draft.revision.render(&placement.cluster, placement.share, self))
            .unwrap_or_default();
        section.take_findings(&rendered);
        for body in &rendered.bodies {
            let mut change = self.try_once(body).0.take();
            // Only at the end of a render is it known that an expression has read a Secret.
            if let Some(change) = change.as_mut().filter(|_| body.sensitive || self.edit.may_expose_old_secrets()) {
                fields::mask(&mut change.fields);
            }
            section.changes.extend(change);
        }
        if rendered.is_complete() && self.edit.held_in(member) {
            let wanted: HashSet<&ObjectKey> = rendered.bodies.iter().map(|body| &body.key).collect();
            self.remove_others(section, &wanted, status);
        }
    }

    fn try_once(&mut self, body: &Body) -> &mut (Option<Change>, Option<Value>) {
        let outcome = self.tried.remove(&body.key).unwrap_or_else(|| {
            let object: Value = serde_json::from_slice(&body.json).unwrap_or_default();
            self.note_coming(&body.key, &object);
            self.try_body(body, object.clone()).unwrap_or_else(|(action, failure)| {
                let fields = if action == Action::Create { fields::between(None, &object) } else { Vec::new() };
                (Some(Change::new(action, self.edit, &body.key, fields).refused(Some(failure))), None)
            })
        });
        self.tried.entry(body.key.clone()).or_insert(outcome)
    }

    fn note_coming(&mut self, key: &ObjectKey, object: &Value) {
        let (coming, text) =
            (&mut self.remote.coming, |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default());
        if key.kind().is("", "Namespace") {
            coming.insert(Scope::Namespace(key.name().into()));
        } else if key.kind().is_crd() {
            coming.insert(Scope::Kind(GroupKind::new(text("/spec/group"), text("/spec/names/kind"))));
        } else if self.placed.draft.settings.create_namespace {
            coming.insert(Scope::Namespace(key.namespace().into()));
        }
    }

    fn try_body(
        &mut self,
        body: &Body,
        mut object: Value,
    ) -> Result<(Option<Change>, Option<Value>), (Action, Failure)> {
        let key = &body.key;
        let resource =
            self.remote.resource(key.kind(), Some(&body.version)).map_err(|failure| (Action::Create, failure))?;
        let path = resource.object(key.namespace(), key.name());
        let live = match self.remote.send(Request::get(&path)) {
            Ok(live) => Some(live),
            Err(refusal) if refusal.code() == Some(404) => None,
            Err(refusal) => return Err((Action::Fail, read_failure(&refusal, &resource, key.namespace()))),
        };
        let mut action = match &live {
            Some(live) => self.claim(key, live).map_err(|failure| (Action::Create, failure))?,
            None => Action::Create,
        };
        if let Some(live) = &live {
            let is_scaled = body.replicas.is_some() && !body.split && self.remote.is_autoscaled(key);
            let keep: Vec<String> = body.keep.iter().cloned().chain(is_scaled.then(|| REPLICAS.into())).collect();
            render::keep_live(&mut object, live, &keep);
        }
        let request = Request::apply(path, &object).dry_run().impersonate(self.identity.clone());
        let (mut result, mut refusal) = match self.remote.send(request) {
            Ok(result) => (Some(result), None),
            Err(refusal) => {
                let is_sensitive = body.sensitive || self.placed.draft.handles_secrets;
                (None, Some(self.failure(&refusal, Verb::Apply, &resource, key, is_sensitive.then_some(&object))))
            }
        };
        if refusal.take_if(|failure| failure.reason == Reason::Immutable && body.recreate).is_some() {
            action = Action::Recreate;
        }
        let warning = match (&live, &mut result) {
            (Some(live), Some(result)) if action == Action::Adopt => adoption::foretell(live, &object, result),
            _ => None,
        };
        let fields = match (&live, &result) {
            (Some(live), Some(result)) => fields::between(Some(&content(live)), &content(result)),
            // With no result to compare with, the fields that the body sets are all that is known.
            (Some(live), None) => {
                fields::between(Some(&content(live)), &object).into_iter().filter(|field| field.new.is_some()).collect()
            }
            (None, _) => fields::between(None, &object),
        };
        let is_idle = action == Action::Change && fields.is_empty() && refusal.is_none();
        let change = Change { warning, ..Change::new(action, self.edit, key, fields).refused(refusal) };
        Ok(((!is_idle).then_some(change), result))
    }

    /// Whether the source may write an object that exists.
    fn claim(&self, key: &ObjectKey, live: &Value) -> Result<Action, Failure> {
        let not_owned = |why: String| Err(Failure::new(Reason::NotOwned, why));
        match (Stamp::read(self.federation, key, live), live.label(marks::FEDERATION)) {
            (Some((owner, _)), _) if owner == self.edit.key => Ok(Action::Change),
            (Some((owner, _)), _) => not_owned(format!("it belongs to {owner}")),
            (None, Some(other)) if other != self.federation => {
                not_owned(format!("it belongs to the federation {other}"))
            }
            _ if self.adopt
                || live.annotation(marks::ORPHANED_FROM) == Some(&format!("{}/{}", self.federation, self.edit.key)) =>
            {
                Ok(Action::Adopt)
            }
            _ => not_owned("it exists and is not fedsync's; `adopt: true` takes it over".into()),
        }
    }

    fn remove_others(&mut self, section: &mut Section, wanted: &HashSet<&ObjectKey>, status: &MemberStatus) {
        let own = if self.edit.key.is_plain() { self.edit.key.namespace() } else { "" };
        let recorded =
            status.kinds.iter().filter(|kind| own.is_empty() || kind.namespace.is_empty() || kind.namespace == own);
        let mut places: BTreeSet<(GroupKind, &str)> = recorded
            .map(|kind| {
                (GroupKind::new(&kind.group, &kind.kind), if kind.namespace.is_empty() { own } else { &kind.namespace })
            })
            .collect();
        if places.is_empty() {
            places.extend(self.edit.old.iter().flat_map(|old| old.draft.revision.kinds()).map(|kind| (kind, own)));
        }
        let mut seen = HashSet::new();
        for (kind, namespace) in places {
            let Ok(resource) = self.remote.resource(&kind, None) else { continue };
            let mut query = everything(&resource, if resource.namespaced { namespace } else { "" });
            query.selector.match_labels.insert(marks::FEDERATION.into(), self.federation.into());
            let copies = self.remote.list(&resource, query).unwrap_or_else(|failure| {
                section.notes.push(format!("deletions of {kind} are unknown: {}", failure.message));
                &[]
            });
            let unwanted = copies.iter().filter_map(|copy| {
                let key = ObjectKey::new(kind.clone(), copy.namespace(), copy.name());
                let (owner, _) = Stamp::read(self.federation, &key, copy)?;
                let policy = self.placed.draft.settings.deletion_policy;
                (owner == self.edit.key && !wanted.contains(&key) && seen.insert(key.clone()))
                    .then(|| (Change::removal(self.edit, &key, copy, policy), key))
            });
            for (change, key) in unwanted.collect::<Vec<_>>() {
                let path = resource.object(key.namespace(), key.name());
                let (verb, request) = match change.action {
                    // A delete with a body takes its options from there, and ignores those in the URL.
                    Action::Delete => (Verb::Delete, Request::delete(path, &json!({"dryRun": ["All"]}))),
                    _ => (Verb::Patch, Request::merge_patch(path, &json!({}))),
                };
                let refusal = self.remote.send(request.dry_run().impersonate(self.identity.clone())).err();
                section
                    .changes
                    .push(change.refused(refusal.map(|refusal| self.failure(&refusal, verb, &resource, &key, None))));
            }
        }
    }

    fn failure(
        &self,
        refusal: &Refusal,
        verb: Verb,
        resource: &Resource,
        key: &ObjectKey,
        sensitive: Option<&Value>,
    ) -> Failure {
        let identity = self.identity.as_ref();
        let attempt = Attempt { verb, resource, namespace: key.namespace(), name: key.name(), identity, sensitive };
        classify(refusal, &attempt).unwrap_or_else(|| Failure::new(Reason::Conflict, "the object has just gone"))
    }
}

/// A live object without what changes at every write, or is not the source's to say.
fn content(object: &Value) -> Value {
    let mut content = object.clone();
    let own_marks = [marks::FEDERATION, marks::OWNER, marks::STAMP, marks::ORPHANED_FROM];
    let removals: [(&str, &[&str]); 4] = [
        ("", &["status"]),
        ("/metadata", &["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"]),
        ("/metadata/labels", &own_marks),
        ("/metadata/annotations", &own_marks),
    ];
    for (pointer, keys) in removals {
        if let Some(map) = content.pointer_mut(pointer).and_then(Value::as_object_mut) {
            map.retain(|key, _| !keys.contains(&key.as_str()));
        }
    }
    if let Some(metadata) = content.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|_, value| *value != json!({}));
    }
    content
}
