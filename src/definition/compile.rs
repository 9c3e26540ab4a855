//! Compiles one definition: its schema, then its resources, which are sorted by what they read.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::crd::Surface;
use super::expr::{Allowance, Expression, Scope};
use super::fields::{self, Fields};
use super::graph::{Definition, Node, Resource};
use super::reading::Readings;
use super::resource::{self, Context, FindNested};
use super::tree::Tree;
use super::{Error, deciding, inputs, kind_of, limits, schema, secrecy};

const SCHEMA_FIELDS: &[&str] = &[
    "apiVersion",
    "kind",
    "group",
    "scope",
    "spec",
    "types",
    "status",
    "metadata",
    "shortNames",
    "categories",
    "additionalPrinterColumns",
];

pub(super) fn compile(source: &Value, find_nested: &FindNested<'_>) -> Result<Definition, Error> {
    let kind = kind_of(source)?;
    let top = Fields::of(source, "")?.only(&["schema", "resources", "federation"])?;
    let schema = Fields::of(top.required("schema")?, "schema")?.only(SCHEMA_FIELDS)?;
    let spec = schema::parse(schema.get("spec"), schema.get("types"))?;
    let surface = Surface::compile(&schema, &kind, &spec)?;

    let entries = top.list("resources")?;
    let ids = ids(entries)?;
    let variables = [&["schema", "cluster"], ids.as_slice()].concat();
    let mut context = Context { variables: &variables, find_nested, allowance: Allowance::default() };
    let (mut resources, mut warnings) = (Vec::new(), Vec::new());
    for (id, entry) in ids.iter().zip(entries) {
        resources.push(resource::compile(id, entry, &mut context).map_err(|error| error.in_resource(id))?);
        warnings.extend(context.allowance.warnings.drain(..).map(|warning| format!("resource {id}: {warning}")));
    }
    let status = schema.get("status").map(|status| compile_status(status, &mut context)).transpose()?;
    let nodes = link(sort(resources)?, status.as_ref());

    let nested = || nodes.iter().filter_map(Node::nested);
    let nesting = 1 + nested().map(|inner| inner.nesting).max().unwrap_or(0);
    let size = nodes.len() + nested().map(|inner| inner.size).sum::<usize>();
    if nesting > limits::NESTING {
        return Err(top.error("resources", format!("definitions nest more than {} deep", limits::NESTING)));
    }
    if size > limits::RESOURCES {
        return Err(too_many_resources());
    }
    let fingerprint = fingerprint(top.required("schema")?, entries, nested());
    let readings = Readings::new();
    warnings.append(&mut context.allowance.warnings);
    warnings.extend(nested().flat_map(|inner| &inner.warnings).cloned());
    warnings.truncate(limits::WARNINGS);
    let text = serde_json::json!({"schema": source["schema"], "resources": source["resources"]}).to_string().into();
    let definition =
        Definition { kind, fingerprint, text, surface, spec, nodes, status, readings, nesting, size, warnings };
    inputs::check(&definition)?;
    secrecy::check(&definition)?;
    Ok(Definition { readings: deciding::readings(&definition), ..definition })
}

fn too_many_resources() -> Error {
    Error::at("resources", format!("more than {}, those of nested definitions included", limits::RESOURCES))
}

fn ids(entries: &[Value]) -> Result<Vec<&str>, Error> {
    if entries.len() > limits::RESOURCES {
        return Err(too_many_resources());
    }
    let mut ids = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let path = format!("resources[{index}]");
        let blame = |problem| Error::at(format_args!("{path}.id"), problem);
        let Some(id) = entry.get("id").and_then(Value::as_str) else {
            return Err(blame("is required".to_owned()));
        };
        resource::check_name(id).map_err(blame)?;
        if ids.contains(&id) {
            return Err(blame(format!("{id} is used twice")));
        }
        ids.push(id);
    }
    Ok(ids)
}

fn compile_status(status: &Value, context: &mut Context<'_>) -> Result<Tree, Error> {
    Fields::of(status, "schema.status")?;
    let tree = Tree::compile(status, "schema.status", Scope::of(context.variables), &mut context.allowance)?;
    match first_literal(status, "schema.status") {
        Some(path) => Err(Error::at(path, "must be a ${...} expression")),
        None => Ok(tree),
    }
}

fn first_literal(value: &Value, path: &str) -> Option<String> {
    match value {
        Value::Object(map) => map.iter().find_map(|(key, value)| first_literal(value, &fields::join(path, key))),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| first_literal(item, &format!("{path}[{index}]")))
        }
        Value::String(text) if text.contains("${") => None,
        _ => Some(path.to_owned()),
    }
}

/// The positions in `resources` of the ids that `expressions` name.
fn named<'a>(expressions: impl IntoIterator<Item = &'a Expression>, resources: &[Resource]) -> Vec<usize> {
    let names: BTreeSet<&str> = expressions.into_iter().flat_map(Expression::reads).map(|read| read.variable).collect();
    let positions = resources.iter().enumerate().filter(|(_, resource)| names.contains(resource.id.as_str()));
    positions.map(|(position, _)| position).collect()
}

/// Repeatedly takes the earliest declared resource whose dependencies are placed.
fn sort(resources: Vec<Resource>) -> Result<Vec<Resource>, Error> {
    let mut unplaced: BTreeMap<usize, Vec<usize>> =
        resources.iter().map(|resource| named(resource.inputs(), &resources)).enumerate().collect();
    let mut ranks = BTreeMap::new();
    while !unplaced.is_empty() {
        let Some((&next, _)) = unplaced.iter().find(|(_, needs)| needs.is_empty()) else {
            return Err(cycle(&unplaced, &resources));
        };
        unplaced.remove(&next);
        unplaced.values_mut().for_each(|needs| needs.retain(|need| *need != next));
        ranks.insert(next, ranks.len());
    }
    let mut resources: Vec<_> = resources.into_iter().enumerate().collect();
    resources.sort_by_key(|(declared, _)| ranks.get(declared).copied());
    Ok(resources.into_iter().map(|(_, resource)| resource).collect())
}

/// Every unplaced resource needs another, so following the needs must come round.
fn cycle(unplaced: &BTreeMap<usize, Vec<usize>>, resources: &[Resource]) -> Error {
    let mut trail = Vec::new();
    let mut next = unplaced.keys().next();
    while let Some(position) = next.filter(|position| !trail.contains(position)) {
        trail.push(position);
        next = unplaced.get(position).and_then(|needs| needs.first());
    }
    let round = trail.into_iter().skip_while(|position| Some(*position) != next).chain(next);
    let ids: Vec<_> =
        round.filter_map(|position| resources.get(*position)).map(|resource| resource.id.as_str()).collect();
    Error::at("resources", format!("dependencies form a cycle: {}", super::excerpt(&ids.join(" -> "))))
}

fn link(resources: Vec<Resource>, status: Option<&Tree>) -> Vec<Node> {
    let outputs = status.map(Tree::sites).unwrap_or_default();
    let readers = resources.iter().flat_map(Resource::inputs).chain(outputs.iter().map(|site| site.expression));
    let read = named(readers, &resources);
    let edges = |resource: &Resource| {
        let conditions = resource.include_when.iter().map(|condition| named([condition], &resources));
        (named(resource.inputs(), &resources), conditions.collect())
    };
    let edges: Vec<(Vec<usize>, _)> = resources.iter().map(edges).collect();
    let mut nodes: Vec<Node> = Vec::new();
    for (resource, (dependencies, condition_dependencies)) in resources.into_iter().zip(edges) {
        let depth = dependencies.iter().filter_map(|position| nodes.get(*position)).map(Node::depth_above).max();
        let read = read.contains(&nodes.len()) || !resource.ready_when.is_empty();
        nodes.push(Node { resource, dependencies, condition_dependencies, depth: depth.unwrap_or(0), read });
    }
    nodes
}

/// `Value` keeps its keys sorted, so its text is canonical.
fn fingerprint<'a>(schema: &Value, resources: &[Value], nested: impl Iterator<Item = &'a Definition>) -> [u8; 32] {
    let mut hash = Sha256::new();
    [schema].into_iter().chain(resources).for_each(|part| hash.update(part.to_string()));
    nested.for_each(|inner| hash.update(inner.fingerprint));
    hash.finalize().into()
}
