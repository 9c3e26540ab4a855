//! Carries out a worker's jobs. Every write to a member goes through [`Call::send`], and every
//! delete through [`Call::delete`].

use std::ops::ControlFlow;

use serde_json::{Value, json};

use super::{
    connection::PROBE_DEADLINE,
    job::{Apply, Job, ObjectJob, ObjectOutcome, Operation, Outcome},
    probes::{probe, review},
};
use crate::{
    api::{Reason, marks},
    model::{Failure, Meta, Refusal, Resource, Scope, printable},
    recovery::{AddressCheck, Attempt, Verb, classify, read_failure},
    render,
    rules::{Preconditions, Safeguard},
    runtime::{Client, Request},
};

/// No object has this resourceVersion, so an apply that names it can only create.
const CREATE_ONLY: &str = "1";

pub async fn perform(client: Client, job: Job) -> Outcome {
    match job {
        Job::Probe { number } => {
            let late = || Refusal::Transport(format!("no answer within {}s", PROBE_DEADLINE.as_secs()));
            let result = tokio::time::timeout(PROBE_DEADLINE, probe(&client)).await.unwrap_or_else(|_| Err(late()));
            let failure =
                |refusal| Failure { scope: Scope::Cluster, ..read_failure(&refusal, &Resource::namespaces(), "") };
            Outcome::Probe { number, result: result.map_err(failure) }
        }
        Job::Discover { group } => {
            let result = client.discover(&group).await.map_err(|refusal| {
                let failure = read_failure(&refusal, &Resource::new(&group, "", "", "", false), "");
                let message = format!("discovery of the API group {group:?} failed: {}", failure.message);
                Failure { message: printable(&message).into(), ..failure }
            });
            Outcome::Discover { group, result }
        }
        Job::Review { access } => {
            let result = review(&client, &access).await;
            Outcome::Review {
                access,
                result: result.map_err(|refusal| read_failure(&refusal, &Resource::namespaces(), "")),
            }
        }
        Job::Lookup { query, resource } => {
            let result = client.list(&resource, &query).await;
            Outcome::Lookup {
                result: result.map_err(|refusal| read_failure(&refusal, &resource, &query.namespace)),
                query,
            }
        }
        Job::Object(job) => {
            let result = Call { client: &client, job: &job }.run().await.unwrap_or_else(|ended| ended);
            Outcome::Object { key: job.key, result }
        }
    }
}

/// A job on one object. Its steps return `Err` with the outcome as soon as that is decided.
struct Call<'a> {
    client: &'a Client,
    job: &'a ObjectJob,
}

impl Call<'_> {
    async fn run(&self) -> Result<ObjectOutcome, ObjectOutcome> {
        match &self.job.operation {
            Operation::Get => self.get().await.map(|object| ObjectOutcome::Present { object, warnings: Vec::new() }),
            Operation::Apply(apply) => self.apply(apply).await,
            Operation::Delete(guard) => self.delete(guard).await,
            Operation::PatchMarks { preconditions: guard, labels, annotations } => {
                let object = self.patch_metadata(guard, json!({"labels": labels, "annotations": annotations})).await?;
                Ok(ObjectOutcome::Present { object, warnings: Vec::new() })
            }
        }
    }

    async fn apply(&self, apply: &Apply) -> Result<ObjectOutcome, ObjectOutcome> {
        let mut body = marked(apply)?;
        let mut guard = apply.preconditions.clone();
        let mut orphaned = false;
        if let Some(guard) = guard.as_mut().filter(|_| apply.adopt || !apply.keep.is_empty()) {
            let live = self.get().await?;
            if (live.uid(), live.resource_version()) != (&*guard.uid, &*guard.resource_version) {
                return Err(ObjectOutcome::Failed(Failure::new(
                    Reason::Conflict,
                    "the object changed while it was being written",
                )));
            }
            render::keep_live(&mut body, &live, &apply.keep);
            if apply.adopt {
                self.take_over(guard, &live, &body).await?;
            }
            orphaned = live.annotation(marks::ORPHANED_FROM).is_some();
        }
        let mut guarded = body;
        match &guard {
            _ if !Safeguard::Preconditions.is_on() => {}
            Some(guard) => name_version(&mut guarded["metadata"], guard),
            None => guarded["metadata"]["resourceVersion"] = CREATE_ONLY.into(),
        }

        let sensitive = apply.sensitive.then_some(&guarded);
        let write = || self.send(Verb::Apply, Request::apply(self.path(), &guarded), sensitive);
        let (mut object, warnings) = match (write().await, &guard) {
            (Err(ObjectOutcome::Failed(failure)), _)
                if failure.reason == Reason::NamespaceMissing && apply.create_namespace =>
            {
                self.create_namespace().await?;
                write().await?
            }
            (Err(ObjectOutcome::Failed(failure)), Some(guard))
                if failure.reason == Reason::Immutable && apply.recreate =>
            {
                self.check_recreatable(apply).await?;
                return self.delete(guard).await;
            }
            (Err(ObjectOutcome::Failed(failure)), _) if failure.reason == Reason::AddressInUse => {
                return Err(ObjectOutcome::Failed(self.check_addresses(&guarded, sensitive, failure).await));
            }
            (result, _) => result?,
        };
        // The note is what lets this source take the object back. Were it cleared first and the write
        // then refused, the source would be locked out.
        if orphaned {
            let landed = Preconditions::of(&object);
            let cleared = self.patch_metadata(&landed, json!({"annotations": {marks::ORPHANED_FROM: null}})).await;
            object = cleared.unwrap_or(object);
        }
        // A warning about a sensitive object may quote it.
        let shown = warnings.iter().filter(|warning| !apply.sensitive || warning.contains(" is deprecated"));
        Ok(ObjectOutcome::Present { object, warnings: shown.map(|warning| printable(warning)).collect() })
    }

    async fn take_over(&self, guard: &mut Preconditions, live: &Value, body: &Value) -> Result<(), ObjectOutcome> {
        if let Some(fields) = render::take_over(live, body) {
            let patched = self.patch_metadata(guard, json!({"managedFields": fields})).await?;
            guard.resource_version = patched.resource_version().into();
        }
        Ok(())
    }

    /// What `body` is refused for, once the addresses that are taken no longer hide it.
    async fn check_addresses(&self, body: &Value, sensitive: Option<&Value>, failure: Failure) -> Failure {
        let (mut check, mut refusal) = (AddressCheck::new(body.clone()), Some(failure));
        loop {
            let request = match check.next(refusal) {
                ControlFlow::Continue(body) => Request::apply(self.path(), body).dry_run(),
                ControlFlow::Break(failure) => return failure,
            };
            refusal = self.send(Verb::Apply, request, sensitive).await.err().map(|outcome| match outcome {
                ObjectOutcome::Failed(failure) | ObjectOutcome::Unknown(failure) => failure,
                _ => Failure::new(Reason::Conflict, "the object changed while it was being written"),
            });
        }
    }

    /// Passes only if nothing but the existing object keeps the new one from being created.
    async fn check_recreatable(&self, apply: &Apply) -> Result<(), ObjectOutcome> {
        let body = marked(apply)?;
        let request = Request::post(self.job.resource.collection(self.job.key.namespace()), &body).dry_run();
        let refusal = match self.client.send(request.impersonate(self.job.identity.clone())).await {
            Ok(_) => return Err(ObjectOutcome::Absent),
            Err(refusal) => refusal,
        };
        let exists = matches!(&refusal, Refusal::Http { code: 409, body, .. }
            if serde_json::from_slice::<Value>(body).is_ok_and(|status| status["reason"] == "AlreadyExists"));
        match self.ended(Verb::Create, &refusal, apply.sensitive.then_some(&body)) {
            ObjectOutcome::Failed(failure) if exists && failure.reason == Reason::Conflict => Ok(()),
            ended => Err(ended),
        }
    }

    async fn create_namespace(&self) -> Result<(), ObjectOutcome> {
        let (namespaces, name) = (Resource::namespaces(), self.job.key.namespace());
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let request = Request::post(namespaces.collection(""), &body);
        let job = ObjectJob {
            key: crate::model::ObjectKey::new(namespaces.kind.clone(), "", name),
            resource: namespaces,
            identity: self.job.identity.clone(),
            operation: Operation::Get,
        };
        match (Call { client: self.client, job: &job }).send(Verb::Create, request, None).await {
            Err(ObjectOutcome::Failed(failure)) if failure.reason == Reason::Conflict => Ok(()),
            result => result.map(drop),
        }
    }

    async fn delete(&self, guard: &Preconditions) -> Result<ObjectOutcome, ObjectOutcome> {
        // Without a policy, a Job would leave its pods behind.
        let mut options = json!({"propagationPolicy": "Background"});
        if Safeguard::Preconditions.is_on() {
            name_version(&mut options["preconditions"], guard);
        }
        let (reply, _) = self.send(Verb::Delete, Request::delete(self.path(), &options), None).await?;
        Ok(ObjectOutcome::Deleted { lingers: reply.is_deleting() })
    }

    async fn patch_metadata(&self, guard: &Preconditions, mut metadata: Value) -> Result<Value, ObjectOutcome> {
        name_version(&mut metadata, guard);
        let request = Request::merge_patch(self.path(), &json!({"metadata": metadata}));
        Ok(self.send(Verb::Patch, request, None).await?.0)
    }

    /// Reads with fedsync's own credentials, as the watches do.
    async fn get(&self) -> Result<Value, ObjectOutcome> {
        let reply = self.client.json(Request::get(self.path())).await;
        reply
            .map_err(|refusal| self.ended(Verb::Get, &refusal, None))
            .and_then(|object| identified(object, ObjectOutcome::Failed))
    }

    async fn send(
        &self,
        verb: Verb,
        request: Request,
        sensitive: Option<&Value>,
    ) -> Result<(Value, Vec<String>), ObjectOutcome> {
        let reply = self.client.send(request.impersonate(self.job.identity.clone())).await;
        let (object, warnings) = reply
            .and_then(|reply| Ok((reply.json()?, reply.warnings)))
            .map_err(|refusal| self.ended(verb, &refusal, sensitive))?;
        // Most kinds answer a delete with a Status in place of the object.
        let is_status = verb == Verb::Delete && object["kind"] == "Status" && object["status"] == "Success";
        Ok((if is_status { object } else { identified(object, ObjectOutcome::Unknown)? }, warnings))
    }

    fn ended(&self, verb: Verb, refusal: &Refusal, sensitive: Option<&Value>) -> ObjectOutcome {
        let ObjectJob { key, resource, identity, .. } = self.job;
        let reads = matches!(verb, Verb::Get);
        let identity = identity.as_ref().filter(|_| !reads);
        let attempt = Attempt { verb, resource, namespace: key.namespace(), name: key.name(), identity, sensitive };
        match classify(refusal, &attempt) {
            None => ObjectOutcome::Absent,
            Some(failure)
                if !reads && matches!(failure.reason, Reason::Unreachable | Reason::ServerError | Reason::Unknown) =>
            {
                ObjectOutcome::Unknown(failure)
            }
            Some(failure) => ObjectOutcome::Failed(failure),
        }
    }

    fn path(&self) -> String {
        self.job.resource.object(self.job.key.namespace(), self.job.key.name())
    }
}

/// Makes the server refuse the request unless the object is as it was judged.
fn name_version(fields: &mut Value, judged: &Preconditions) {
    fields["uid"] = (*judged.uid).into();
    fields["resourceVersion"] = (*judged.resource_version).into();
}

/// A 2xx that is no object comes from something in front of the API server.
fn identified(object: Value, ended: fn(Failure) -> ObjectOutcome) -> Result<Value, ObjectOutcome> {
    if object.uid().is_empty() {
        return Err(ended(Failure::new(Reason::Unknown, "the reply is not a Kubernetes object")));
    }
    Ok(object)
}

/// The body with fedsync's marks.
pub(super) fn marked(apply: &Apply) -> Result<Value, ObjectOutcome> {
    let mut body: Value = serde_json::from_slice(&apply.json).unwrap_or_default();
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if !body["metadata"].is_object()
        || !is_map(&body["metadata"]["labels"])
        || !is_map(&body["metadata"]["annotations"])
    {
        return Err(ObjectOutcome::Failed(Failure::new(
            Reason::Invalid,
            "metadata, its labels and its annotations must be maps",
        )));
    }
    let metadata = &mut body["metadata"];
    metadata["labels"][marks::FEDERATION] = (*apply.federation).into();
    metadata["annotations"][marks::OWNER] = apply.owner.to_string().into();
    metadata["annotations"][marks::STAMP] = apply.stamp.to_string().into();
    Ok(body)
}
