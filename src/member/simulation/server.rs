//! A model of an API server that holds ConfigMaps: guards, quotas, RBAC, namespaces and a policy.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};

use crate::{
    api::Reason,
    member::{
        job::{Identity, Job, ObjectJob, ObjectOutcome, Operation, Outcome, Rights},
        requests::marked,
    },
    model::{Access, Failure, Hint, Meta, Resource, Scope, Shortage},
    rules::{Baseline, Preconditions},
    runtime::{Event, Watch},
};

pub const NAMESPACES: [&str; 3] = ["red", "green", "blue"];
/// The value that no member accepts.
pub const INVALID: &str = "invalid";

#[derive(Default)]
pub struct Server {
    pub objects: BTreeMap<(String, String), Value>,
    pub quotas: BTreeMap<String, usize>,
    pub forbidden: BTreeSet<String>,
    pub missing: BTreeSet<String>,
    pub throttles: bool,
    /// Names that a policy refuses.
    pub denied: BTreeSet<String>,
    /// What happened since it was last taken: the kind, and the event.
    pub news: Vec<(&'static str, Event)>,
    version: u64,
}

impl Server {
    pub fn perform(&mut self, job: Job) -> Outcome {
        match job {
            Job::Probe { number } => Outcome::Probe { number, result: Ok(Identity::default()) },
            Job::Discover { group } => {
                Outcome::Discover { group, result: Ok(vec![Resource::new("", "v1", "ConfigMap", "configmaps", true)]) }
            }
            Job::ReadApis => Outcome::Apis(Ok(Default::default())),
            Job::Review { access } => {
                let rights = if self.forbidden.contains(&access.namespace) { Rights::Denied } else { Rights::Allowed };
                Outcome::Review { access, result: Ok(rights) }
            }
            Job::Lookup { query, .. } => Outcome::Lookup { query, result: Ok(Default::default()) },
            Job::Object(job) => {
                let result = self.answer(&job).unwrap_or_else(ObjectOutcome::Failed);
                Outcome::Object { result, key: job.key, content: job.content }
            }
        }
    }

    pub fn list(&self, watch: &Watch) -> Vec<Value> {
        match &*watch.resource.kind.kind {
            "ConfigMap" => self.objects.values().filter(|object| selects(watch, object)).cloned().collect(),
            "ResourceQuota" => self.quotas.keys().map(|namespace| self.quota(namespace)).collect(),
            _ => Vec::new(),
        }
    }

    pub fn store(&mut self, mut object: Value) -> Value {
        self.version += 1;
        let key = (object.namespace().to_owned(), object.name().to_owned());
        let uid = self.objects.get(&key).map_or(format!("uid-{}", self.version), |old| old.uid().into());
        object["metadata"]["uid"] = json!(uid);
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        self.objects.insert(key.clone(), object.clone());
        self.news.push(("ConfigMap", Event::Changed(object.clone())));
        self.count(&key.0);
        object
    }

    pub fn remove(&mut self, key: &(String, String)) {
        let Some(mut object) = self.objects.remove(key) else { return };
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        self.news.push(("ConfigMap", Event::Deleted(object)));
        self.count(&key.0);
    }

    pub fn set_quota(&mut self, namespace: &str, limit: Option<usize>) {
        match limit {
            Some(limit) => drop(self.quotas.insert(namespace.into(), limit)),
            None if self.quotas.contains_key(namespace) => {
                self.news.push(("ResourceQuota", Event::Deleted(self.quota(namespace))));
                self.quotas.remove(namespace);
            }
            None => {}
        }
        self.count(namespace);
    }

    pub fn create_namespace(&mut self, name: &str) {
        if self.missing.remove(name) {
            self.news.push(("Namespace", Event::Changed(json!({"metadata": {"name": name}}))));
        }
    }

    fn answer(&mut self, job: &ObjectJob) -> Result<ObjectOutcome, Failure> {
        let (namespace, name) = (job.key.namespace(), job.key.name());
        let key = (namespace.to_owned(), name.to_owned());
        let live = self.objects.get(&key).cloned();
        let present = ObjectOutcome::Present;
        let guard = live
            .as_ref()
            .map(|live| Preconditions { uid: live.uid().into(), resource_version: live.resource_version().into() });
        let conflict = || Failure::new(Reason::Conflict, "the object has been modified");
        if !matches!(job.operation, Operation::Get) && self.forbidden.contains(namespace) {
            let (verb, resource) = ("patch".into(), "configmaps".into());
            let access = Access { identity: None, verb, group: String::new(), resource, namespace: namespace.into() };
            return Err(Failure::scoped(Reason::Forbidden, Scope::Access(Arc::new(access)), "cannot patch"));
        }
        match (&job.operation, live) {
            (Operation::Apply(apply), live) => {
                let mut body = marked(&job.key, apply, &job.content.json).unwrap();
                if apply.preconditions != guard {
                    return Err(conflict());
                }
                self.admit(&body, live.is_none())?;
                let fields = json!({"f:data": {"f:value": {}}});
                body["metadata"]["managedFields"] =
                    json!([{"manager": "fedsync", "operation": "Apply", "fieldsV1": fields}]);
                let (content, baseline) = (apply.stamp.content, Baseline::default());
                Ok(match apply.verifies {
                    true => ObjectOutcome::Verified { content, baseline },
                    false => {
                        ObjectOutcome::Applied { object: self.store(body), warnings: Vec::new(), content, baseline }
                    }
                })
            }
            (_, None) => Ok(ObjectOutcome::Absent),
            (Operation::Get, Some(live)) => Ok(present(live)),
            (Operation::Delete(given) | Operation::PatchMarks { preconditions: given, .. }, _)
                if Some(given) != guard.as_ref() =>
            {
                Err(conflict())
            }
            (Operation::Delete(_), _) => {
                self.remove(&key);
                Ok(ObjectOutcome::Deleted { lingers: false })
            }
            (Operation::PatchMarks { labels, annotations, .. }, Some(mut live)) => {
                json_patch::merge(&mut live, &json!({"metadata": {"labels": labels, "annotations": annotations}}));
                Ok(present(self.store(live)))
            }
        }
    }

    fn admit(&self, body: &Value, creates: bool) -> Result<(), Failure> {
        let namespace = body.namespace();
        if self.throttles {
            return Err(Failure::scoped(Reason::Throttled, Scope::Cluster, "too many requests"));
        }
        if creates && self.missing.contains(namespace) {
            return Err(Failure::scoped(Reason::NamespaceMissing, Scope::Namespace(namespace.into()), "not found"));
        }
        if body["data"]["value"].as_str().unwrap().starts_with(INVALID) {
            return Err(Failure::new(Reason::Invalid, "is invalid"));
        }
        if self.denied.contains(body.name()) {
            return Err(Failure::new(Reason::PolicyDenied, "denied"));
        }
        match self.quotas.get(namespace).filter(|limit| creates && self.used(namespace) >= **limit) {
            Some(limit) => {
                let limit = *limit as i128 * crate::model::UNIT;
                let hint = Hint::Quota(
                    [Shortage { resource: "configmaps".into(), requested: crate::model::UNIT, used: limit, limit }]
                        .into(),
                );
                let scope = Scope::Quota { namespace: namespace.into(), name: "q".into() };
                Err(Failure { hint, ..Failure::scoped(Reason::QuotaExceeded, scope, "exceeded quota") })
            }
            None => Ok(()),
        }
    }

    fn used(&self, namespace: &str) -> usize {
        self.objects.keys().filter(|(other, _)| other == namespace).count()
    }

    fn quota(&self, namespace: &str) -> Value {
        let (hard, used) = (self.quotas[namespace].to_string(), self.used(namespace).to_string());
        json!({"metadata": {"namespace": namespace, "name": "q"}, "status": {"hard": {"configmaps": hard}, "used": {"configmaps": used}}})
    }

    fn count(&mut self, namespace: &str) {
        if self.quotas.contains_key(namespace) {
            self.news.push(("ResourceQuota", Event::Changed(self.quota(namespace))));
        }
    }
}

pub fn selects(watch: &Watch, object: &Value) -> bool {
    watch.labels.split_once('=').is_none_or(|(key, value)| object.label(key) == Some(value))
}
