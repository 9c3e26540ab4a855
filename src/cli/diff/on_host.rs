//! The change of a source itself, as the host's dry run shows it. It stands in where the copies cannot be known.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::{
    change::{Action, Change, Section},
    edits::HostEdit,
    fields::{self, Field},
};
use crate::{
    api::{GROUP, Reason, marks},
    cli::shared::host::Host,
    model::{Meta, Resource, canonical, kind_of},
    plan::Record,
    recovery::{Denial, redact},
    runtime::Request,
    view::{SourceView, names::full_name},
};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const UNTRIED: &str = "you may not write it, so the host has not checked it";

/// `None` if the members' sections say all. It fails if the host would refuse the source.
pub async fn section(host: &Host, edit: &HostEdit) -> Result<Option<Section>> {
    let (stored, mut notes) = (edit.stored.as_ref(), edit.gaps.clone());
    let mut result = edit.object.clone();
    if let Some(resource) = &edit.resource {
        result = applied(edit);
        match dry_run(host, resource, edit, &result).await? {
            Some(tried) => result = tried,
            None => notes.push(UNTRIED.into()),
        }
    }
    let mut fields = fields::between(stored.map(content).as_ref(), &content(&result));
    let changes = !fields.is_empty() || stored.is_none() || edit.has_other_inputs;
    if edit.failures.is_empty() && (edit.gaps.is_empty() || !changes) {
        return Ok(None);
    }
    for field in fields.iter_mut().filter(|field| edit.is_secret || may_be_secret(field, stored, &result)) {
        fields::mask(std::slice::from_mut(field));
    }
    let action = if stored.is_none() && !edit.has_other_inputs { Action::Create } else { Action::Change };
    let object = format!("{}/{}", edit.key.kind().kind, edit.key.name());
    let change = changes.then(|| Change { fields, ..Change::of(action, object) });
    let failures = edit.failures.iter().map(|failure| Change::failed(failure.reason, &*failure.message));
    Ok(Some(Section {
        source: full_name(&edit.key),
        member: String::new(),
        runs_in: Some(stored.map(members_of).unwrap_or_default()),
        terms: Vec::new(),
        changes: change.into_iter().chain(failures).collect(),
        notes,
    }))
}

/// The manifest with the labels and annotations that an apply leaves in place.
fn applied(HostEdit { key, stored, object, .. }: &HostEdit) -> Value {
    let mut applied = object.clone();
    let identity = json!({"namespace": Some(key.namespace()).filter(|it| !it.is_empty()), "resourceVersion": null});
    json_patch::merge(&mut applied, &json!({"metadata": identity, "status": null}));
    let Some(stored) = stored else { return applied };
    let last: Value = stored.annotation(LAST_APPLIED).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    for map in ["labels", "annotations"] {
        let mut kept = stored["metadata"][map].as_object().cloned().unwrap_or_default();
        kept.retain(|key, _| last["metadata"][map].get(key).is_none());
        let mut merged = Value::Object(kept);
        object["metadata"].get(map).iter().filter(|it| !it.is_null()).for_each(|it| json_patch::merge(&mut merged, it));
        json_patch::merge(&mut applied, &json!({"metadata": {map: merged}}));
    }
    applied
}

/// `None` if the user may not write it.
async fn dry_run(host: &Host, resource: &Resource, edit: &HostEdit, object: &Value) -> Result<Option<Value>> {
    let (key, strict) = (&edit.key, "?fieldValidation=Strict");
    let request = match edit.stored {
        None => Request::post(resource.collection(key.namespace()) + strict, object),
        Some(_) => {
            let add = |path: String| json!({"op": "add", "value": object.pointer(&path), "path": path});
            let own = object.as_object().into_iter().flatten().filter(|(field, _)| *field != "metadata");
            let own = own.map(|(field, _)| format!("/{}", field.replace('~', "~0").replace('/', "~1")));
            let paths = ["/spec", "/metadata/labels", "/metadata/annotations"].map(String::from).into_iter().chain(own);
            let patch: Vec<Value> = BTreeSet::from_iter(paths).into_iter().map(add).collect();
            Request::json_patch(resource.object(key.namespace(), key.name()) + strict, &patch.into())
        }
    };
    let refusal = match host.client.json(request.dry_run()).await {
        Ok(result) => return Ok(Some(result)),
        Err(refusal) => refusal,
    };
    let mut message = refusal.to_string();
    match refusal.code() {
        Some(403) if Denial::read(&message).is_some() => return Ok(None),
        None | Some(401) => return Err(host.refused(resource, refusal)),
        _ => {}
    }
    // A refusal of unknown fields quotes the whole object before it names them.
    if let Some((_, fields)) = message.rsplit_once("strict decoding error: ") {
        message = fields.into();
    }
    for version in edit.stored.iter().chain([object]).filter(|it| edit.is_secret || may_hold_secret(&it["spec"])) {
        message = redact(&message, Some(version), true);
    }
    Err(anyhow!("{}: the host would refuse it: {message}", full_name(key)))
}

/// What its author has a say in.
fn content(source: &Value) -> Value {
    let own = |map: &str| -> Option<Value> {
        let mut own = source["metadata"][map].as_object()?.clone();
        own.retain(|key, _| ![LAST_APPLIED, marks::MEMBERS, marks::KINDS, marks::DEPENDS_ON].contains(&key.as_str()));
        (!own.is_empty()).then(|| own.into())
    };
    let mut content = json!({});
    json_patch::merge(&mut content, &json!({"metadata": {"labels": own("labels"), "annotations": own("annotations")}}));
    // With the name there, `metadata` is never shown as an empty map.
    content["metadata"]["name"] = source.name().into();
    source.get("spec").into_iter().for_each(|spec| content["spec"] = spec.clone());
    content
}

fn may_hold_secret(value: &Value) -> bool {
    let text = String::from_utf8_lossy(&canonical(value)).into_owned();
    ["\"Secret\"", "\"SecretList\"", "\"content\":[", "\"references\":true"].iter().any(|sign| text.contains(sign))
}

/// Whether a field of a plain source is in a Secret, or in an override or a chart's values that may reach one.
fn may_be_secret(Field { path, .. }: &Field, old: Option<&Value>, new: &Value) -> bool {
    let mut specs = old.into_iter().chain([new]).filter(|it| kind_of(it).group == GROUP).map(|it| &it["spec"]);
    if let Some(rest) = path.strip_prefix("spec.resources") {
        let place = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')?.0.parse::<usize>().ok());
        return specs.any(|spec| may_hold_secret(place.map_or(&spec["resources"], |place| &spec["resources"][place])));
    }
    let is_change = path.starts_with("spec.overrides") && (path.contains("].merge") || path.contains("].patch"));
    (is_change || (path.starts_with("spec.content") && path.contains("].helm"))) && specs.any(may_hold_secret)
}

fn members_of(stored: &Value) -> Vec<String> {
    let (status, record) = (SourceView::read(stored).status, Record::read(stored));
    let entries = status.clusters.iter().filter(|entry| entry.reason != Some(Reason::UnknownCluster));
    let names = entries.map(|entry| entry.name.as_str()).chain(record.members.iter().map(|name| &**name));
    BTreeSet::from_iter(names).into_iter().map(Into::into).collect()
}
