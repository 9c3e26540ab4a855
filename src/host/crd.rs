//! Brings a definition's CRD into the host, unless that would overwrite another's or break instances.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::refusals::host_failure;
use crate::{
    api::{GROUP, Reason, marks},
    definition::breaking_changes,
    model::{Failure, Meta, Refusal, Resource},
    rules::Safeguard,
    runtime::{Client, Request},
};

/// How often, and how long apart, a new CRD is read until it is established.
const CHECKS: u32 = 40;
const CHECK_GAP: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, PartialEq)]
pub struct CrdJob {
    pub definition: Arc<str>,
    /// The CRD that has served the definition so far; empty if none.
    pub previous: String,
    /// The CRD that its spec names; empty if it names none.
    pub name: String,
    /// The CRD to serve, as JSON; `None` if the definition does not compile.
    pub wanted: Option<Arc<str>>,
    pub allow_breaking: bool,
    /// False once the definition is being deleted.
    pub create: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Served {
    /// Where the definition's instances are; `None` if nowhere, or if that is not `known`.
    pub resource: Option<Resource>,
    pub known: bool,
    /// Why the wanted CRD is not served.
    pub failure: Option<Failure>,
}

/// The name of the CRD that serves `resource`.
pub fn name(resource: &Resource) -> String {
    format!("{}.{}", resource.plural, resource.kind.group)
}

/// Whether the host says that it has no CRD of this name. A gateway's 404, taken for that, would
/// orphan the copies of every source that is being deleted, or drop a definition's instances.
pub fn is_absent(refusal: &Refusal, name: &str) -> bool {
    refusal.is_not_found(&Resource::crds(), name) || (refusal.code() == Some(404) && !Safeguard::OwnDiscovery.is_on())
}

pub async fn serve(client: &Client, job: &CrdJob) -> Served {
    let live = match find(client, job).await {
        Ok(live) => live,
        Err(refusal) => {
            return Served { resource: None, known: false, failure: Some(host_failure("read the CRD", &refusal)) };
        }
    };
    let mut own = live.clone().filter(|live| is_own(live, job));
    let failure = match change(job, live.as_ref()) {
        Ok(Some(body)) => apply(client, job, &body).await.map(|crd| own = Some(crd)).err(),
        Ok(None) => None,
        Err(failure) => Some(failure),
    };
    let established = own.as_ref().filter(|crd| condition(crd, "Established")["status"] == "True");
    let failure = failure.or_else(|| own.as_ref().and_then(unserved));
    Served { resource: established.and_then(resource), known: true, failure }
}

/// The body to apply, if any, given the CRD that the host has.
pub fn change(job: &CrdJob, live: Option<&Value>) -> Result<Option<Value>, Failure> {
    let refuse = |message: String| Err(Failure::new(Reason::DefinitionInvalid, message));
    let Some(mut wanted) = job.wanted.as_deref().and_then(|json| serde_json::from_str::<Value>(json).ok()) else {
        return Ok(None);
    };

    let Some(live) = live else {
        // No object has this version, so the apply can only create.
        wanted["metadata"]["resourceVersion"] = json!("1");
        return Ok(job.create.then_some(wanted));
    };
    if !is_own(live, job) {
        return refuse(format!(
            "the CRD {} exists and is not this definition's; choose another kind or group",
            job.name
        ));
    }
    if live.name() != job.name {
        return refuse(format!("schema: the kind and group cannot change while the CRD {} exists", live.name()));
    }
    if live.is_deleting() {
        return Err(Failure::new(Reason::Terminating, format!("the CRD {} is being deleted", job.name)));
    }
    if live.annotation(marks::CRD_HASH) == wanted.annotation(marks::CRD_HASH) {
        return Ok(None);
    }
    let breaks = if job.allow_breaking { Vec::new() } else { breaking_changes(live, &wanted) };
    if !breaks.is_empty() {
        let (breaks, annotation) = (breaks.join("; "), marks::ALLOW_BREAKING_CHANGES);
        return refuse(format!("breaking schema change: {breaks}; to accept it, annotate {annotation}=true"));
    }
    wanted["metadata"]["uid"] = json!(live.uid());
    wanted["metadata"]["resourceVersion"] = json!(live.resource_version());
    Ok(Some(wanted))
}

/// The CRD that has served the definition, if it still does; else the one that its spec names.
async fn find(client: &Client, job: &CrdJob) -> Result<Option<Value>, Refusal> {
    if job.previous != job.name
        && let Some(previous) = get(client, &job.previous).await?.filter(|crd| is_own(crd, job))
    {
        return Ok(Some(previous));
    }
    get(client, &job.name).await
}

async fn get(client: &Client, name: &str) -> Result<Option<Value>, Refusal> {
    if name.is_empty() {
        return Ok(None);
    }
    match client.json(Request::get(Resource::crds().object("", name))).await {
        Err(refusal) if is_absent(&refusal, name) => Ok(None),
        Ok(crd) if crd.uid().is_empty() => Err(Refusal::Transport("the reply is not a CRD".into())),
        reply => reply.map(Some),
    }
}

async fn apply(client: &Client, job: &CrdJob, body: &Value) -> Result<Value, Failure> {
    let applied = client.json(Request::apply(Resource::crds().object("", &job.name), body)).await;
    let mut crd = applied.map_err(|refusal| {
        let failure = host_failure("write the CRD", &refusal);
        match refusal.code() {
            Some(400 | 413 | 422) if failure.reason != Reason::PolicyDenied => {
                Failure::new(Reason::DefinitionInvalid, format!("the host refuses the generated CRD: {refusal}"))
            }
            _ => failure,
        }
    })?;
    for _ in 0..CHECKS {
        if unserved(&crd).is_none_or(|failure| failure.reason == Reason::Conflict) {
            break;
        }
        tokio::time::sleep(CHECK_GAP).await;
        crd = get(client, &job.name).await.ok().flatten().unwrap_or(crd);
    }
    Ok(crd)
}

pub fn is_own(crd: &Value, job: &CrdJob) -> bool {
    crd.annotation(marks::DEFINITION) == Some(&job.definition) && crd["spec"]["group"] != GROUP
}

fn unserved(crd: &Value) -> Option<Failure> {
    let names = condition(crd, "NamesAccepted");
    if names["status"] == "False" {
        let why = names["message"].as_str().unwrap_or_default();
        return Some(Failure::new(Reason::Conflict, format!("the host refuses the CRD's names: {why}")));
    }
    let established = condition(crd, "Established")["status"] == "True";
    (!established).then(|| Failure::new(Reason::KindNotServed, "the host has not established the CRD yet"))
}

fn condition<'a>(crd: &'a Value, name: &str) -> &'a Value {
    let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

pub fn resource(crd: &Value) -> Option<Resource> {
    let (spec, names) = (&crd["spec"], &crd["spec"]["names"]);
    let version = spec["versions"].as_array()?.iter().find(|version| version["storage"] == true)?;
    let (group, version) = (spec["group"].as_str()?, version["name"].as_str()?);
    Some(Resource::new(
        group,
        version,
        names["kind"].as_str()?,
        names["plural"].as_str()?,
        spec["scope"] == "Namespaced",
    ))
}
