//! The variables `schema` and `cluster`: what they hold, and that expressions read only that.

use serde_json::{Map, Value, json};

use super::expr::{Expression, Fault, Meter, Read};
use super::schema::{Field, fill};
use super::tree::Tree;
use super::{Definition, Error, excerpt};

/// The rest of an instance's metadata is the server's, and would rewrite copies for no reason.
const METADATA: [&str; 5] = ["name", "namespace", "uid", "labels", "annotations"];

/// Annotations that steer or record, and say nothing about what the instance should be.
const BOOKKEEPING: [&str; 4] = [
    "fedsync.io/approve",
    "fedsync.io/members",
    "fedsync.io/retry",
    "kubectl.kubernetes.io/last-applied-configuration",
];

/// `instance` as the variable `schema`, with its defaults.
pub(super) fn schema_variable(definition: &Definition, instance: &Value, meter: &mut Meter) -> Result<Value, Fault> {
    let given = |key: &str| instance.get("metadata")?.get(key).filter(|value| !value.is_null());
    let mut metadata: Map<_, _> =
        METADATA.iter().filter_map(|key| Some((key.to_string(), given(key)?.clone()))).collect();
    metadata.entry("labels").or_insert_with(|| json!({}));
    if let Value::Object(annotations) = metadata.entry("annotations").or_insert_with(|| json!({})) {
        annotations.retain(|key, _| !BOOKKEEPING.contains(&key.as_str()));
    }
    let mut spec = instance.get("spec").filter(|spec| !spec.is_null()).cloned().unwrap_or_else(|| json!({}));
    if let Some(spec) = spec.as_object_mut() {
        spec.remove("federation");
    }
    fill(&definition.spec, &mut spec, meter)?;
    let kind = definition.kind();
    let fields = [
        ("apiVersion", kind.api_version().into()),
        ("kind", kind.kind.clone().into()),
        ("metadata", metadata.into()),
        ("spec", spec),
    ];
    Ok(fields.into_iter().collect::<Value>())
}

/// Refuses an expression that reads a field which cannot exist, or is a field of the wrong type.
pub(super) fn check(definition: &Definition) -> Result<(), Error> {
    let spec = &definition.spec;
    for node in &definition.nodes {
        let resource = &node.resource;
        let conditions = resource.include_when.iter().map(|condition| (condition, Some("boolean")));
        let lists = resource.for_each.iter().map(|(_, list)| (list, Some("array")));
        for (expression, wanted) in uses(&resource.body).chain(conditions).chain(lists) {
            check_expression(expression, wanted, spec).map_err(|error| error.in_resource(&resource.id))?;
        }
    }
    let mut outputs = definition.status.iter().flat_map(uses);
    outputs.try_for_each(|(expression, wanted)| check_expression(expression, wanted, spec))
}

/// Each expression of `tree`, with the type that it must have, if any.
fn uses(tree: &Tree) -> impl Iterator<Item = (&Expression, Option<&'static str>)> {
    tree.sites().into_iter().map(|site| {
        let is_name = matches!(site.path.as_slice(), ["metadata", "name" | "namespace"]);
        (site.expression, (site.in_string || is_name).then_some("string"))
    })
}

fn check_expression(expression: &Expression, wanted: Option<&str>, spec: &Field) -> Result<(), Error> {
    for read in expression.reads() {
        if let Some(length) = impossible(&read, spec) {
            let path: Vec<_> = read.path.into_iter().take(length).collect();
            return Err(expression.error(format!("unknown field {}.{}", read.variable, excerpt(&path.join(".")))));
        }
    }
    if let (Some(wanted), Some(["schema", "spec", path @ ..])) = (wanted, expression.as_path().as_deref())
        && let Ok(Some(field)) = spec.find(path)
        && field.shape.name() != wanted
    {
        let hint = if wanted == "string" { "; wrap it in string()" } else { "" };
        return Err(expression.error(format!("is of type {}, not {wanted}{hint}", field.shape.name())));
    }
    Ok(())
}

/// The length of the first prefix of the path that cannot exist.
fn impossible(read: &Read<'_>, spec: &Field) -> Option<usize> {
    match (read.variable, read.path.as_slice()) {
        ("schema", ["spec", path @ ..]) => spec.find(path).err().map(|length| length + 1),
        ("schema", ["metadata", field, ..]) => (!METADATA.contains(field)).then_some(2),
        ("schema", [] | ["apiVersion" | "kind" | "metadata"]) | ("cluster", [] | ["name"] | ["labels", ..]) => None,
        ("schema" | "cluster", path) => Some(path.len()),
        _ => None,
    }
}
