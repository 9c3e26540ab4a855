//! Requests on one object. Every write to a member goes through [`Call::send`], and every delete through
//! [`Call::delete`].

use std::sync::Arc;

use serde_json::{Value, json};

use super::job::ObjectOutcome;
use crate::{
    api::Reason,
    model::{Failure, Meta, ObjectKey, Refusal, Resource},
    recovery::{Attempt, Verb, classify, redact},
    rules::{Preconditions, Safeguard},
    runtime::{Client, Request},
};

/// A step returns `Err` with the job's outcome as soon as that is decided.
pub type Step<T> = Result<T, ObjectOutcome>;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub client: &'a Client,
    pub key: &'a ObjectKey,
    pub resource: &'a Resource,
    /// The user that writes impersonate.
    pub identity: Option<&'a Arc<str>>,
}

/// The object that a write returned.
pub struct Written {
    pub object: Value,
    /// The server's.
    pub warnings: Vec<String>,
    /// fedsync's own warnings, which quote no value.
    pub notes: Vec<String>,
}

impl Call<'_> {
    /// Reads with fedsync's own credentials, as the watches do.
    pub(super) async fn get(&self) -> Step<Value> {
        let reply = self.client.json(Request::get(self.path())).await;
        reply
            .map_err(|refusal| self.ended(Verb::Get, &refusal, None))
            .and_then(|object| identified(object, ObjectOutcome::Failed))
    }

    pub(super) async fn get_as_judged(&self, judged: &Preconditions) -> Step<Value> {
        let live = self.get().await?;
        if Preconditions::of(&live) == *judged { Ok(live) } else { Err(ObjectOutcome::Failed(changed())) }
    }

    pub(super) async fn delete(&self, guard: &Preconditions) -> Step<ObjectOutcome> {
        // Without a policy, a Job would leave its pods behind.
        let mut options = json!({"propagationPolicy": "Background"});
        if Safeguard::Preconditions.is_on() {
            name_version(&mut options["preconditions"], guard);
        }
        let reply = self.send(Verb::Delete, Request::delete(self.path(), &options), None).await?;
        Ok(ObjectOutcome::Deleted { lingers: reply.object.is_deleting() })
    }

    pub(super) async fn patch_metadata(&self, guard: &Preconditions, mut metadata: Value) -> Step<Value> {
        name_version(&mut metadata, guard);
        let request = Request::merge_patch(self.path(), &json!({"metadata": metadata}));
        Ok(self.send(Verb::Patch, request, None).await?.object)
    }

    /// Passes only if nothing but the existing object keeps `body` from being created.
    pub(super) async fn check_recreatable(&self, body: &Value, sensitive: bool) -> Step<()> {
        let request = self.create(body).dry_run().impersonate(self.identity.cloned());
        let Err(refusal) = self.client.send(request).await else { return Err(ObjectOutcome::Absent) };
        let exists = matches!(&refusal, Refusal::Http { code: 409, body, .. }
            if serde_json::from_slice::<Value>(body).is_ok_and(|status| status["reason"] == "AlreadyExists"));
        match self.ended(Verb::Create, &refusal, sensitive.then_some(body)) {
            ObjectOutcome::Failed(failure) if exists && failure.reason == Reason::Conflict => Ok(()),
            ended => Err(ended),
        }
    }

    pub(super) async fn create_namespace(&self) -> Step<()> {
        let (resource, name) = (&Resource::namespaces(), self.key.namespace());
        let call = Call { key: &ObjectKey::new(resource.kind.clone(), "", name), resource, ..*self };
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        match call.send(Verb::Create, call.create(&body), None).await {
            Err(ObjectOutcome::Failed(failure)) if failure.reason == Reason::Conflict => Ok(()),
            result => result.map(drop),
        }
    }

    pub(super) async fn send(&self, verb: Verb, request: Request, sensitive: Option<&Value>) -> Step<Written> {
        let reply = self.client.send(request.impersonate(self.identity.cloned())).await;
        let (object, warnings) = match reply.and_then(|reply| Ok((reply.json()?, reply.warnings))) {
            Ok(read) => read,
            Err(refusal) => {
                let is_secret = sensitive.is_some() || self.key.kind().is("", "Secret");
                return Err(match self.ended(verb, &refusal, sensitive) {
                    ObjectOutcome::Failed(failure) if is_secret && failure.reason == Reason::PolicyDenied => {
                        ObjectOutcome::Failed(self.without_live_values(failure).await)
                    }
                    ended => ended,
                });
            }
        };
        // Most kinds answer a delete with a Status in place of the object.
        let is_status = verb == Verb::Delete && object["kind"] == "Status" && object["status"] == "Success";
        let object = if is_status { object } else { identified(object, ObjectOutcome::Unknown)? };
        Ok(Written { object, warnings, notes: Vec::new() })
    }

    /// A policy sees the object as it is too, and may quote it.
    async fn without_live_values(&self, failure: Failure) -> Failure {
        let message = match self.get().await {
            Ok(live) => redact(&failure.message, Some(&live), true),
            Err(ObjectOutcome::Absent) => return failure,
            Err(_) => "a policy denied the request; its words may quote a Secret, and are left out".into(),
        };
        Failure { message: message.into(), ..failure }
    }

    pub(super) fn create(&self, body: &Value) -> Request {
        Request::post(self.resource.collection(self.key.namespace()), body)
    }

    pub(super) fn path(&self) -> String {
        self.resource.object(self.key.namespace(), self.key.name())
    }

    fn ended(&self, verb: Verb, refusal: &Refusal, sensitive: Option<&Value>) -> ObjectOutcome {
        let (Self { key, resource, .. }, reads) = (*self, verb == Verb::Get);
        let identity = self.identity.filter(|_| !reads);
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
}

/// Makes the server refuse the request unless the object is as it was judged.
pub(super) fn name_version(fields: &mut Value, judged: &Preconditions) {
    fields["uid"] = judged.uid.to_string().into();
    fields["resourceVersion"] = (*judged.resource_version).into();
}

/// Why a dry run did not pass.
pub(super) fn failure_of(outcome: ObjectOutcome) -> Failure {
    match outcome {
        ObjectOutcome::Failed(failure) | ObjectOutcome::Unknown(failure) => failure,
        _ => changed(),
    }
}

fn changed() -> Failure {
    Failure::new(Reason::Conflict, "the object changed while it was being written")
}

/// A 2xx that is no object comes from something in front of the API server.
fn identified(object: Value, ended: fn(Failure) -> ObjectOutcome) -> Step<Value> {
    if object.uid().is_empty() {
        return Err(ended(Failure::new(Reason::Unknown, "the reply is not a Kubernetes object")));
    }
    Ok(object)
}
