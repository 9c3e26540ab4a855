//! Asks a member itself, by reads and dry runs. Each call blocks until it is answered.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::{
    dry_run::{Apply, DryRun, MemberFacts},
    edits::Edit,
    quota::Limit,
};
use crate::{
    api::{Reason, marks},
    cli::{preview::Offline, shared::host::everything},
    fields,
    member::{Call, Mode, Writing},
    model::{Apis, Failure, GroupKind, Meta, ObjectKey, Query, Refusal, Resource, Scope, SourceKey},
    recovery::{Attempt, Verb, classify, read_failure},
    render::{Body, Rendered},
    runtime::{Client, Request},
};

pub struct LiveMember<'a> {
    facts: &'a MemberFacts,
    /// Knows the scope of the kinds that the files bring.
    offline: &'a Offline,
    client: Client,
    runtime: Handle,
    groups: HashMap<Box<str>, Result<Vec<Resource>, Failure>>,
    lists: HashMap<Query, Result<Vec<Value>, Failure>>,
}

impl<'a> LiveMember<'a> {
    /// Fails once for a member that is down, in place of once for each object.
    pub fn connect(
        client: Result<Client, String>,
        facts: &'a MemberFacts,
        offline: &'a Offline,
    ) -> Result<Self, Failure> {
        let client = client.map_err(|why| Failure::new(Reason::CredentialsUnavailable, why))?;
        let (runtime, groups, lists) = (Handle::current(), HashMap::new(), HashMap::new());
        let mut member = Self { facts, offline, client, runtime, groups, lists };
        member.resource(&Resource::namespaces().kind, None)?;
        Ok(member)
    }

    /// Without a version, the preferred one.
    fn resource(&mut self, kind: &GroupKind, version: Option<&str>) -> Result<Resource, Failure> {
        let discover = || {
            let found = self.runtime.block_on(self.client.discover(&kind.group));
            found.map_err(|refusal| read_failure(&refusal, &Resource::new(&kind.group, "", "", "", false), ""))
        };
        let resources =
            self.groups.entry(kind.group.as_str().into()).or_insert_with(discover).as_ref().map_err(Failure::clone)?;
        let found = resources
            .iter()
            .find(|resource| resource.kind == *kind && version.is_none_or(|wanted| wanted == &*resource.version));
        found.cloned().ok_or_else(|| {
            let message = format!("the member does not serve {kind} {}", version.unwrap_or_default());
            Failure::scoped(Reason::KindNotServed, Scope::Kind(kind.clone()), message)
        })
    }

    fn list(&mut self, resource: &Resource, query: Query) -> Result<&[Value], Failure> {
        let list = |query: &Query| {
            let listed = self.runtime.block_on(self.client.list(resource, query));
            listed.map_err(|refusal| read_failure(&refusal, resource, &query.namespace))
        };
        self.lists.entry(query).or_insert_with_key(list).as_deref().map_err(Failure::clone)
    }

    fn send(&self, request: Request) -> Result<Value, Refusal> {
        self.runtime.block_on(self.client.json(request))
    }

    /// Every write goes through here, and so is a dry run.
    fn try_write(&self, request: Request, attempt: &Attempt<'_>) -> Result<Value, Failure> {
        self.send(request.dry_run().impersonate(attempt.identity.cloned())).map_err(|refusal| {
            classify(&refusal, attempt).unwrap_or_else(|| Failure::new(Reason::Conflict, "the object has just gone"))
        })
    }

    fn try_namespace(&self, name: &str, identity: Option<&Arc<str>>) -> Result<Value, Failure> {
        let resource = &Resource::namespaces();
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let attempt = Attempt { verb: Verb::Create, resource, namespace: "", name, identity, sensitive: None };
        self.try_write(Request::post(resource.collection(""), &body), &attempt)
    }
}

fn attempt<'a>(verb: Verb, resource: &'a Resource, apply: &'a Apply<'_>) -> Attempt<'a> {
    let (key, identity, sensitive) =
        (&apply.body.key, apply.identity.as_ref(), apply.sensitive.then_some(apply.object));
    Attempt { verb, resource, namespace: key.namespace(), name: key.name(), identity, sensitive }
}

impl DryRun for LiveMember<'_> {
    fn scope(&mut self, kind: &GroupKind) -> Option<bool> {
        self.resource(kind, None).ok().map(|resource| resource.namespaced).or_else(|| self.offline.scope(kind))
    }

    fn apis(&mut self) -> Result<Apis, Failure> {
        let read = self.runtime.block_on(self.client.apis());
        read.map_err(|refusal| read_failure(&refusal, &Resource::new("", "", "", "", false), ""))
    }

    fn lookup(&mut self, query: &Query) -> Result<Option<Vec<Value>>, Failure> {
        let resource = self.resource(&query.kind, Some(&query.version))?;
        self.list(&resource, query.clone()).map(|found| Some(found.to_vec()))
    }

    fn amend(&self, _: &mut Rendered, _: &SourceKey) {}

    fn get(&mut self, body: &Body) -> Result<Option<Value>, Failure> {
        let key = &body.key;
        let resource = self.resource(key.kind(), Some(&body.version))?;
        match self.send(Request::get(resource.object(key.namespace(), key.name()))) {
            Ok(live) => Ok(Some(live)),
            Err(refusal) if refusal.is_not_found(&resource, key.name()) => Ok(None),
            Err(refusal) => Err(read_failure(&refusal, &resource, key.namespace())),
        }
    }

    fn copies(&mut self, edit: &Edit, notes: &mut Vec<String>) -> Vec<(ObjectKey, Value)> {
        let facts = self.facts;
        let own = if edit.key.is_plain() { edit.key.namespace() } else { "" };
        let recorded = facts.status.kinds.iter();
        let mut places: BTreeSet<(GroupKind, &str)> = recorded
            .filter(|kind| own.is_empty() || kind.namespace.is_empty() || kind.namespace == own)
            .map(|kind| {
                (GroupKind::new(&kind.group, &kind.kind), if kind.namespace.is_empty() { own } else { &kind.namespace })
            })
            .collect();
        if places.is_empty() {
            places.extend(edit.old.iter().flat_map(|old| old.draft.revision.kinds()).map(|kind| (kind, own)));
        }
        // A restored host may lack the record, and the daemon then finds the copies among the kinds that it writes.
        let placed = edit.placed().filter(|new| new.placement(&facts.cluster.name).is_some());
        let written = placed.into_iter().flat_map(|new| new.draft.revision.kinds()).map(|kind| (kind, own));
        let unrecorded: Vec<_> = written.filter(|place| !places.contains(place)).collect();
        let has_record = edit.held_in(&facts.cluster.name);
        let places = places.into_iter().map(|it| (it, has_record)).chain(unrecorded.into_iter().map(|it| (it, false)));

        let (mut copies, owner) = (BTreeMap::new(), edit.key.to_string());
        for ((kind, namespace), expects_copies) in places {
            let listed = self.resource(&kind, None).and_then(|resource| {
                let mut query = everything(&resource, if resource.namespaced { namespace } else { "" });
                query.selector.match_labels.insert(marks::FEDERATION.into(), facts.federation.clone());
                self.list(&resource, query)
            });
            match listed {
                Ok(objects) => {
                    let marked = objects.iter().filter(|object| object.annotation(marks::OWNER) == Some(&owner));
                    copies
                        .extend(marked.map(|it| (ObjectKey::new(kind.clone(), it.namespace(), it.name()), it.clone())));
                }
                Err(failure) if !expects_copies || failure.reason == Reason::KindNotServed => {}
                Err(failure) => notes.push(format!("deletions of {kind} are unknown: {}", failure.message)),
            }
        }
        copies.into_iter().collect()
    }

    fn apply(&mut self, apply: &Apply<'_>) -> Result<Value, Failure> {
        let key = &apply.body.key;
        let resource = self.resource(key.kind(), Some(&apply.body.version))?;
        let call = Call { client: &self.client, key, resource: &resource, identity: apply.identity.as_ref() };
        let writing = Writing { call, mode: Mode::Predict, purpose: apply.purpose, sensitive: apply.sensitive };
        let mut object = apply.object.clone();
        // A Job without any label would be given those of its pods.
        if let Some(federation) = apply.stored.and_then(|stored| stored.label(marks::FEDERATION)) {
            json_patch::merge(&mut object, &json!({"metadata": {"labels": {marks::FEDERATION: federation}}}));
        }
        let result = self.runtime.block_on(writing.predict(object, apply.stored.cloned()));
        if apply.create_namespace && result.as_ref().is_err_and(|failure| failure.reason == Reason::NamespaceMissing) {
            self.try_namespace(key.namespace(), apply.identity.as_ref())?;
        }
        result.map(|written| written.object)
    }

    fn check_recreatable(&mut self, apply: &Apply<'_>) -> Result<(), Failure> {
        let key = &apply.body.key;
        let resource = self.resource(key.kind(), Some(&apply.body.version))?;
        let mut object: Value = serde_json::from_slice(&apply.body.json).unwrap_or_default();
        fields::drop_known_nulls(&mut object);
        let request = Request::post(resource.collection(key.namespace()), &object);
        match self.try_write(request, &attempt(Verb::Create, &resource, apply)) {
            Err(failure) if failure.reason != Reason::Conflict => Err(failure),
            _ => Ok(()),
        }
    }

    fn remove(&mut self, key: &ObjectKey, deletes: bool, identity: Option<Arc<str>>) -> Result<(), Failure> {
        let (resource, namespace, name) = (&self.resource(key.kind(), None)?, key.namespace(), key.name());
        let path = resource.object(namespace, name);
        let (verb, request) = match deletes {
            // A delete with a body takes its options from there, and ignores those in the URL.
            true => (Verb::Delete, Request::delete(path, &json!({"dryRun": ["All"]}))),
            false => (Verb::Patch, Request::merge_patch(path, &json!({}))),
        };
        let attempt = Attempt { verb, resource, namespace, name, identity: identity.as_ref(), sensitive: None };
        self.try_write(request, &attempt).map(drop)
    }

    fn limits(&mut self, key: &ObjectKey) -> Vec<(Limit, i128)> {
        let Some(counted) = self.resource(key.kind(), None).ok().filter(|resource| resource.namespaced) else {
            return Vec::new();
        };
        let resource = Resource::quotas();
        let quotas = self.list(&resource, everything(&resource, key.namespace())).unwrap_or_default();
        quotas.iter().flat_map(|quota| Limit::on(&counted, quota)).collect()
    }
}
