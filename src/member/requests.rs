//! Carries out a worker's jobs.

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::{
    call::{Call, Step, Written},
    found::{Finding, Found},
    job::{Apply, Content, Job, ObjectJob, ObjectOutcome, Operation, Outcome, WriteMarks},
    probes::{probe, review},
    supplies::supply,
    writing::{Existing, Mode, Writing},
};
use crate::{
    api::{Reason, marks},
    fields,
    model::{Failure, Meta, ObjectKey, Query, Resource, Scope, printable},
    recovery::read_failure,
    render,
    rules::{Baseline, Generated, Marks, Preconditions, calls_for_recreation, changes_data},
    runtime::{Client, MemoryAccount, Offload, Watch},
};

/// What a worker's jobs are carried out with.
#[derive(Clone)]
pub struct JobContext {
    pub client: Client,
    pub account: MemoryAccount,
    pub offload: Offload,
}

/// Each sort of job is boxed on its own, so that one which waits for memory takes little.
pub fn perform(means: JobContext, job: Job) -> BoxFuture<'static, Outcome> {
    match job {
        Job::Probe { number } => Box::pin(async move {
            let result = probe(&means.client).await;
            let failure =
                |refusal| Failure { scope: Scope::Cluster, ..read_failure(&refusal, &Resource::namespaces(), "") };
            Outcome::Probe { number, result: result.map_err(failure) }
        }),
        Job::Discover { group } => Box::pin(async move {
            let result = means.client.discover(&group).await.map_err(|refusal| {
                let failure = read_failure(&refusal, &Resource::new(&group, "", "", "", false), "");
                let message = format!("discovery of the API group {group:?} failed: {}", failure.message);
                Failure { message: printable(&message).into(), ..failure }
            });
            Outcome::Discover { group, result }
        }),
        Job::ReadApis => Box::pin(async move {
            Outcome::Apis(means.client.apis().await.map_err(|refusal| {
                let failure = read_failure(&refusal, &Resource::new("", "", "", "", false), "");
                let message =
                    format!("a chart needs the member's APIs, and their discovery failed: {}", failure.message);
                Failure { message: printable(&message).into(), ..failure }
            }))
        }),
        Job::Review { access } => Box::pin(async move {
            let result = review(&means.client, &access).await;
            let result = result.map_err(|refusal| read_failure(&refusal, &Resource::namespaces(), ""));
            Outcome::Review { access, result }
        }),
        Job::Lookup { query, resource } => {
            Box::pin(async move { Outcome::Lookup { result: look_up(means, &resource, &query).await, query } })
        }
        Job::Object(job) => Box::pin(async move {
            let Some((_charge, json)) = supply(&job, &means.account, &means.offload).await else {
                return Outcome::Object { key: job.key, result: ObjectOutcome::Unsent, content: Content::default() };
            };
            let result = Box::pin(operate(&means.client, &job, &json)).await.unwrap_or_else(|ended| ended);
            Outcome::Object { key: job.key, result, content: Content { json, ..job.content } }
        }),
    }
}

async fn look_up(means: JobContext, resource: &Resource, query: &Query) -> Result<Found, Failure> {
    let mut list = means.client.list_each(Watch::of(resource, query), Some(means.account));
    let mut finding = Finding::default();
    while let Some(object) = list.next().await.map_err(|refusal| read_failure(&refusal, resource, &query.namespace))? {
        finding.add(query, object, means.offload.budget())?;
    }
    Ok(finding.finish())
}

async fn operate(client: &Client, job: &ObjectJob, json: &[u8]) -> Step<ObjectOutcome> {
    let call = Call { client, key: &job.key, resource: &job.resource, identity: job.identity.as_ref() };
    match &job.operation {
        Operation::Get => call.get().await.map(ObjectOutcome::Present),
        Operation::Apply(apply) => write(call, apply, json).await,
        Operation::Delete(guard) => call.delete(guard).await,
        Operation::PatchMarks { preconditions: guard, labels, annotations } => {
            let metadata = json!({"labels": labels, "annotations": annotations});
            call.patch_metadata(guard, metadata).await.map(ObjectOutcome::Present)
        }
    }
}

async fn write(call: Call<'_>, apply: &Apply, json: &[u8]) -> Step<ObjectOutcome> {
    let mut body = marked(call.key, apply, json)?;
    let mut existing = apply.preconditions.clone().map(|version| Existing { version, object: None });
    let mut orphaned = false;
    if let Some(existing) = existing.as_mut().filter(|_| apply.reads_first || !apply.keep.is_empty()) {
        let mut live = call.get_as_judged(&existing.version).await?;
        let lacks_value = render::keep_live(&mut body, &live, &apply.keep);
        let WriteMarks { always, if_changed } = apply.marks;
        let config = if_changed.filter(|_| changes_data(&body, &live));
        let generated = always.generated.filter(|_| lacks_value).map(|it| match apply.purpose.edits {
            // An added value is from another rendering than those in the other copies.
            true => Generated { draw: it.draw.wrapping_add(1), ..it },
            false => Generated { is_anew: true, ..it },
        });
        Marks { config, generated, ..Marks::default() }.write(call.key, &mut body);
        if let Some(entries) = apply.purpose.adopts.then(|| fields::take_over(&live, &body)).flatten() {
            live = call.patch_metadata(&existing.version, json!({"managedFields": entries})).await?;
        }
        orphaned = live.annotation(marks::ORPHANED_FROM).is_some();
        *existing = Existing::of(live);
    }

    let mode = if apply.verifies { Mode::Verify } else { Mode::Write };
    let writing = Writing { call, mode, purpose: apply.purpose, sensitive: apply.sensitive };
    let version = existing.as_ref().map(|existing| existing.version.clone());
    let Written { mut object, warnings, notes } = match (writing.run(body, existing).await, &version) {
        (Err(ObjectOutcome::Failed(failure)), None)
            if failure.reason == Reason::NamespaceMissing && apply.create_namespace =>
        {
            call.create_namespace().await?;
            writing.run(marked(call.key, apply, json)?, None).await?
        }
        (Err(ObjectOutcome::Failed(failure)), Some(version)) if apply.recreate && calls_for_recreation(&failure) => {
            let mut body = marked(call.key, apply, json)?;
            fields::drop_known_nulls(&mut body);
            call.check_recreatable(&body, apply.sensitive).await?;
            return call.delete(version).await;
        }
        (result, _) => result?,
    };
    let baseline = Baseline::new(json, &apply.keep, &object, apply.sensitive, apply.purpose.strict);
    let content = apply.stamp.content;
    if apply.verifies {
        return Ok(ObjectOutcome::Verified { content, baseline });
    }
    // The note is what lets this source take the object back. Were it cleared first and the write
    // then refused, the source would be locked out.
    if orphaned {
        let landed = Preconditions::of(&object);
        let cleared = call.patch_metadata(&landed, json!({"annotations": {marks::ORPHANED_FROM: null}})).await;
        object = cleared.unwrap_or(object);
    }
    // A warning about a sensitive object may quote it.
    let shown = warnings.iter().filter(|warning| !apply.sensitive || warning.contains(" is deprecated"));
    let warnings = notes.iter().chain(shown).map(|warning| printable(warning)).collect();
    Ok(ObjectOutcome::Applied { object, warnings, content, baseline })
}

/// The body with fedsync's marks.
pub(super) fn marked(key: &ObjectKey, apply: &Apply, json: &[u8]) -> Result<Value, ObjectOutcome> {
    let mut body: Value = serde_json::from_slice(json).unwrap_or_default();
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
    apply.marks.always.write(key, &mut body);
    Ok(body)
}
