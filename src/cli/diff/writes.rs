//! Predicts what becomes of one object that a source wants.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    change::Action,
    dry_run::{Apply, DryRun, MemberFacts},
    edits::{Edit, Edits, Placed},
    fields::{self, Field},
};
use crate::{
    api::{Drift, Reason, marks},
    config::Tenancy,
    model::{Failure, Hash, ObjectKey, REPLICAS, SourceKey, Stamp, rolls},
    render::{self, Body},
    rules::{self, Claim, ClaimFacts, LiveCopy, Marks, Policy, Purpose},
};

/// One source in one member.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub edits: &'a Edits,
    pub facts: &'a MemberFacts,
    pub edit: &'a Edit,
    /// The source as it will be.
    pub placed: &'a Placed,
}

pub struct Write {
    pub action: Action,
    pub fields: Vec<Field>,
    pub refusal: Option<Failure>,
    pub warning: Option<&'static str>,
    pub restarts_pods: bool,
    /// The source that hands it over.
    pub from: Option<SourceKey>,
    /// What has its name before the write.
    pub live: Option<LiveCopy>,
    /// The copy as it would be, if the dry run passed.
    pub result: Option<Value>,
}

impl Write {
    fn new(action: Action, live: Option<LiveCopy>, outcome: Result<Value, Failure>) -> Self {
        let (result, refusal) = (outcome.as_ref().ok().cloned(), outcome.err());
        Self { action, fields: Vec::new(), refusal, warning: None, restarts_pods: false, from: None, live, result }
    }

    /// The source does not get the object, and no request is made.
    fn denied(object: &Value, live: Option<LiveCopy>, failure: Failure) -> Self {
        Self { fields: fields::between(None, object), ..Self::new(Action::Create, live, Err(failure)) }
    }

    pub fn idle() -> Self {
        Self::new(Action::Change, None, Ok(Value::Null))
    }

    pub fn is_idle(&self) -> bool {
        self.action == Action::Change && self.fields.is_empty() && self.refusal.is_none() && !self.restarts_pods
    }

    /// Of a ConfigMap or a Secret.
    pub fn changes_data(&self) -> bool {
        self.changes("data") || self.changes("binaryData")
    }

    fn changes(&self, path: &str) -> bool {
        let is_below =
            |field: &Field| field.path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        self.refusal.is_none() && self.fields.iter().any(is_below)
    }
}

impl Context<'_> {
    /// `None` also for a cluster-scoped source, which it does not bind.
    pub fn tenancy(&self) -> Option<&Tenancy> {
        self.edits.fleet.tenancy.as_ref().filter(|_| !self.edit.key.namespace().is_empty())
    }

    pub fn may_adopt(&self) -> bool {
        self.tenancy().is_none_or(|tenancy| tenancy.may_adopt(self.edit.key.namespace(), &self.facts.cluster))
    }

    pub fn adopts(&self) -> bool {
        self.placed.draft.settings.adopt && self.may_adopt()
    }

    pub fn identity(&self) -> Option<Arc<str>> {
        self.placed.draft.identity(self.edits.fleet.tenancy.as_ref()).unwrap_or_default()
    }

    pub fn policy(&self, key: &ObjectKey) -> Policy {
        Policy { default: self.placed.draft.cleanup.policy, spared: self.placed.draft.cleanup.spared.contains(key) }
    }

    pub fn predict_write(&self, member: &mut dyn DryRun, body: &Body) -> Write {
        let object = || serde_json::from_slice(&body.json).unwrap_or_default();
        if rules::is_own_template(body, self.facts.is_host) {
            return Write::new(Action::Change, None, Ok(object()));
        }
        match member.get(body) {
            Ok(live) => self.predict_write_over(member, body, live.as_ref()),
            Err(failure) if failure.reason == Reason::KindNotServed => Write::denied(&object(), None, failure),
            Err(failure) => Write::new(Action::Fail, None, Err(failure)),
        }
    }

    /// A hook's Job or Pod that is to run. One from an earlier run is deleted first.
    pub fn predict_run(&self, member: &mut dyn DryRun, body: &Body) -> Write {
        let mut write = self.predict_write(member, body);
        let is_claimed = matches!(write.action, Action::Change | Action::Adopt | Action::Recreate);
        if is_claimed && write.refusal.as_ref().is_none_or(|refusal| refusal.reason == Reason::Immutable) {
            (write.action, write.refusal) = (Action::Recreate, member.remove(&body.key, true, self.identity()).err());
        }
        write
    }

    /// The marks pass first, so the heir writes the object as its own.
    pub fn predict_handover(&self, member: &mut dyn DryRun, body: &Body, copy: &Value, from: &SourceKey) -> Write {
        let passed = with_marks(copy.clone(), &body.key, self.facts, self.edit, self.edit.generation);
        let write = self.predict_write_over(member, body, Some(&passed));
        let action = if write.action == Action::Change { Action::Adopt } else { write.action };
        Write { action, from: Some(from.clone()), ..write }
    }

    /// `stored` is the object that has the body's name.
    pub fn predict_write_over(&self, member: &mut dyn DryRun, body: &Body, stored: Option<&Value>) -> Write {
        let (key, source) = (&body.key, &self.edit.key);
        let mut object: Value = serde_json::from_slice(&body.json).unwrap_or_default();
        let live = stored.map(|stored| LiveCopy::new(&self.facts.federation, key, stored));
        let owner = live.as_ref().and_then(LiveCopy::owner);
        let facts = ClaimFacts {
            federation: &self.facts.federation,
            source,
            adopt: self.adopts(),
            is_template: self.facts.is_host && stored.is_some_and(|it| self.edits.sources.use_as_template(key, it)),
            // An owner that cannot be looked for is taken to exist.
            owner_exists: owner.map(|owner| self.edits.sources.may_contain(owner)),
        };
        let claim = rules::judge_claim(live.as_ref(), &facts);
        let mut action = match &claim {
            Claim::Refused(_) if live.as_ref().is_some_and(|live| rules::is_shared(body, live)) => {
                return Write::idle();
            }
            Claim::Refused(failure) => return Write::denied(&object, live, failure.clone()),
            Claim::Create => Action::Create,
            _ if owner == Some(source) => Action::Change,
            _ => Action::Adopt,
        };
        let mut is_scaled = false;
        let strict = self.placed.draft.settings.drift == Drift::Strict;
        let may_rescale = |live| body.replicas.is_some() || rules::may_reset_replicas(body, live, strict);
        if body.split || live.as_ref().is_some_and(may_rescale) {
            let autoscalers = member.lookup(&rules::autoscalers(key.namespace())).map(Option::unwrap_or_default);
            match rules::keeps_replicas(body, live.as_ref(), autoscalers.as_deref().ok()) {
                Ok(keeps) => is_scaled = keeps,
                Err(failure) => return Write::new(action, live, Err(failure)),
            }
        }
        if let Some(stored) = stored {
            let keep: Vec<String> = body.keep.iter().cloned().chain(is_scaled.then(|| REPLICAS.into())).collect();
            render::keep_live(&mut object, stored, &keep);
            Marks::read(key, stored).write(key, &mut object);
        }
        let apply = Apply {
            body,
            object: &object,
            stored,
            purpose: Purpose {
                edits: rules::is_edit(source, live.as_ref(), body),
                adopts: action == Action::Adopt,
                strict,
            },
            identity: self.identity(),
            create_namespace: self.placed.draft.settings.create_namespace,
            sensitive: body.sensitive || self.placed.draft.handles_secrets,
        };
        let mut write = Write::new(action, live, member.apply(&apply));
        let is_immutable = write.refusal.as_ref().is_some_and(rules::calls_for_recreation);
        if is_immutable
            && write.live.as_ref().is_some_and(|it| rules::may_recreate(source, it, body, self.policy(key), false))
        {
            action = Action::Recreate;
            write.refusal =
                member.check_recreatable(&apply).and_then(|()| member.remove(key, true, self.identity())).err();
        }
        write.action = action;
        write.fields = match (stored, &write.result) {
            (Some(stored), Some(result)) => fields::between(Some(&content(stored)), &content(result)),
            // With no result to compare with, the fields that the body sets are all that is known.
            (Some(stored), None) => {
                let fields = fields::between(Some(&content(stored)), &object).into_iter();
                fields.filter(|field| field.new.is_some()).collect()
            }
            (None, _) => fields::between(None, &object),
        };
        let is_replaced = action == Action::Recreate && write.refusal.is_none();
        write.restarts_pods = rolls(key.kind()) && stored.is_some() && (is_replaced || write.changes("spec.template"));
        if claim == Claim::Suspended && !write.is_idle() {
            (write.refusal, write.result, write.restarts_pods) = (Some(suspended()), None, false);
        }
        write
    }
}

pub fn suspended() -> Failure {
    Failure::new(Reason::Suspended, "the copy has the annotation fedsync.io/suspend")
}

/// `object` as a copy that this generation of the source has written.
pub fn with_marks(mut object: Value, key: &ObjectKey, facts: &MemberFacts, edit: &Edit, generation: i64) -> Value {
    let identity = Stamp::identity(&facts.federation, key);
    let stamp = Stamp {
        identity,
        content: Hash::default(),
        owner_uid: edit.uid.as_str().into(),
        generation,
        depth: 0,
        is_v2: false,
    };
    let marks = json!({"metadata": {
        "labels": {marks::FEDERATION: facts.federation},
        "annotations": {marks::OWNER: edit.key.to_string(), marks::STAMP: stamp.to_string()},
    }});
    json_patch::merge(&mut object, &marks);
    object
}

/// A live object without what changes at every write, or is not the source's to say.
fn content(object: &Value) -> Value {
    let mut content = object.clone();
    let own_marks = [
        marks::FEDERATION,
        marks::OWNER,
        marks::STAMP,
        marks::ORPHANED_FROM,
        marks::HOOK_RUN,
        marks::GENERATED,
        marks::CONFIG,
        marks::EARLIER_CONTENT,
        marks::TAKEN_OVER,
    ];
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
