//! Whose fields an adoption takes.

use serde_json::{Value, json};

use super::{
    managers::{Managers, Role, own_entry},
    path::Step,
    set::{ListKeys, child, is_leaf, item_nodes, split_off, unite},
};

/// The `metadata.managedFields` with which to adopt `live`, or `None` if they would not change.
///
/// The fields of the tools that wrote what `body` sets become ours, so that the next apply removes
/// those that `body` lacks. What the cluster runs on, and what it allocated, stays with its manager.
pub fn take_over(live: &Value, body: &Value) -> Option<Value> {
    let spared = spared_paths(body);
    let mut ours = json!({});
    let mut time = None;
    let mut entries = Vec::new();
    let mut took_any = false;
    for manager in Managers::of(live).iter() {
        let (entry, mut fields) = (manager.entry, manager.fields().clone());
        if manager.role == Role::Ours {
            time = entry.get("time");
            unite(&mut ours, fields);
            continue;
        }
        let mut left = json!({});
        spared.iter().filter_map(|path| split_off(&mut fields, path)).for_each(|part| unite(&mut left, part));
        let is_the_clusters = matches!(manager.role, Role::Subresource | Role::ControlPlane);
        if is_the_clusters || is_leaf(&fields) || !owns_a_leaf(&fields, body) {
            entries.push(entry.clone());
            continue;
        }
        took_any = true;
        time = time.or(entry.get("time"));
        unite(&mut ours, fields);
        if !is_leaf(&left) {
            let mut entry = entry.clone();
            entry["fieldsV1"] = left;
            entries.push(entry);
        }
    }
    entries.push(own_entry(&body["apiVersion"], time, ours));
    took_any.then_some(Value::Array(entries))
}

fn spared_paths(body: &Value) -> Vec<Vec<Step>> {
    let mut paths = vec![vec!["status"], vec!["metadata", "finalizers"], vec!["metadata", "ownerReferences"]];
    let allocated = ["replicas", "volumeName", "clusterIP", "clusterIPs"].into_iter();
    paths.extend(allocated.filter(|name| body["spec"][name].is_null()).map(|name| vec!["spec", name]));
    paths.into_iter().map(|path| path.into_iter().map(|name| Step::Field(name.into())).collect()).collect()
}

/// Whether `node` owns a value that `value` sets. The keys of a list item do not count: whoever adds
/// one field to the item owns them too.
fn owns_a_leaf(node: &Value, value: &Value) -> bool {
    let owns_field = |node: &Value, field: &str, value: &Value| {
        // An empty node here is a map that its manager created and has no entry left in.
        let is_bare_map = |child: &&Value| is_leaf(child) && matches!(field, "labels" | "annotations" | "data");
        child(node, field).filter(|child| !is_bare_map(child)).is_some_and(|child| owns_a_leaf(child, value))
    };
    match value {
        _ if is_leaf(node) => !value.is_null(),
        Value::Object(map) => map.iter().any(|(field, value)| owns_field(node, field, value)),
        Value::Array(list) => ListKeys::of([node].into_iter()).is_some_and(|keys| {
            let mut owned: Vec<_> = item_nodes(node).into_iter().collect();
            owned.sort_by_cached_key(|(identity, _)| identity.to_string());
            let (identities, nodes): (Vec<_>, Vec<_>) = owned.into_iter().unzip();
            let places = keys.locate(list, &identities, |_, _| true).into_iter().zip(list);
            places.filter_map(|(place, item)| Some((nodes[place?], item))).any(|(node, item)| {
                let mut fields = item.as_object().into_iter().flatten();
                is_leaf(node) || fields.any(|(name, value)| !keys.contains(name) && owns_field(node, name, value))
            })
        }),
        _ => false,
    }
}

#[cfg(test)]
mod tests;
