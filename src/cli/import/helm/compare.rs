//! Compares what helm wrote with what the chart prints now, and with what runs.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    cli::shared::{host::find, terminal::note},
    fields,
    model::{POD_TEMPLATE, Resource, rolls},
    render::{Body, Rendered, below, differences, keep_live},
    runtime::Client,
    view::text::some_of,
};

/// From here on, a template prints a float with an exponent.
const LARGE: u64 = 1_000_000;

/// Where the object is now printed otherwise than it was for helm, random values aside. `None` if it is not printed.
pub fn changed_paths(old: &Body, rendered: &Rendered) -> Option<Vec<String>> {
    let new = rendered.bodies.iter().find(|body| body.key == old.key)?;
    let [mut before, mut after] = [old, new].map(|body| serde_json::from_slice(&body.json).unwrap_or(json!({})));
    keep_live(&mut after, &before, &new.keep);
    before["metadata"] = after["metadata"].clone();
    Some(differences(&before, &after).into_iter().filter(|it| it.len() > 1 && it != "/apiVersion").collect())
}

/// Each after its JSON Pointer.
pub fn large_integers(value: &Value, pointer: &str) -> Vec<(String, i64)> {
    let inside = |step: &str, inner| large_integers(inner, &below(pointer, step));
    match value {
        Value::Object(map) => map.iter().flat_map(|(key, inner)| inside(key, inner)).collect(),
        Value::Array(items) => items.iter().enumerate().flat_map(|(at, item)| inside(&at.to_string(), item)).collect(),
        _ => Vec::from_iter(value.as_i64().filter(|it| it.unsigned_abs() >= LARGE).map(|it| (pointer.into(), it))),
    }
}

/// Whether some pod template is no longer as helm wrote it, so that taking over would put it back.
pub async fn edited_by_hand(member: &Client, written: &[Body]) -> Result<bool> {
    let mut restarts = false;
    for Body { key, json, .. } in written.iter().filter(|body| rolls(body.key.kind())) {
        let kind = &key.kind().kind;
        let resource = Resource::new("apps", "v1", kind, &format!("{}s", kind.as_str().to_lowercase()), true);
        let Some(live) = find(member, resource.object(key.namespace(), key.name())).await? else { continue };
        let body: Value = serde_json::from_slice(json)?;
        let template = json!({"apiVersion": "apps/v1", "kind": kind, "spec": {"template": body.pointer(POD_TEMPLATE)}});
        let changes = fields::compare(&template, &live).changes;
        // The server stores no field that is empty, false or zero.
        let is_zero = |set: &Value| *set == "" || *set == false || *set == 0;
        let real = changes.iter().filter(|it| !(it.live.is_null() && it.path.find(&template).is_some_and(is_zero)));
        let changed: Vec<_> = real.map(|it| it.path.show(false)).collect();
        if !changed.is_empty() {
            let cure = "put that into the values, or its pods will restart";
            note(format!("warning: {key}: {} has been changed since helm wrote it; {cure}", some_of(changed, 4)));
            restarts = true;
        }
    }
    Ok(restarts)
}
