//! A compiled definition: its schema, and its resources in dependency order.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::catalog::Catalog;
use super::crd::Surface;
use super::expr::{Allowance, Expression, Scope};
use super::fields::{self, Fields};
use super::reading::Readings;
use super::resource::{self, Context, Resource, Role};
use super::schema::{self, Field};
use super::tree::Tree;
use super::{Budget, Error, Evaluation, Kind, World, deciding, inputs, kind_of, limits, preview, secrecy, walk};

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

/// A definition, compiled once and evaluated for each instance in each member.
#[derive(Debug)]
pub struct Definition {
    kind: Kind,
    fingerprint: [u8; 32],
    surface: Surface,
    pub(super) spec: Field,
    /// In dependency order.
    pub(super) nodes: Vec<Node>,
    pub(super) status: Option<Tree>,
    /// What decides the set of objects, when it is not nested in another.
    pub(super) readings: Readings,
    /// Levels of definitions, this one included.
    nesting: usize,
    /// Resources, those of nested definitions included.
    size: usize,
}

/// A resource and its place in the graph.
#[derive(Debug)]
pub(super) struct Node {
    pub resource: Resource,
    /// Positions of earlier nodes.
    pub dependencies: Vec<usize>,
    /// For each `includeWhen`, the dependencies that it reads.
    pub condition_dependencies: Vec<Vec<usize>>,
    pub depth: u16,
    /// Whether some expression reads its live object.
    pub read: bool,
}

impl Definition {
    pub(super) fn compile(source: &Value, catalog: &Catalog<'_>) -> Result<Self, Error> {
        let kind = kind_of(source)?;
        let top = Fields::of(source, "")?.only(&["schema", "resources", "federation"])?;
        let schema = Fields::of(top.required("schema")?, "schema")?.only(SCHEMA_FIELDS)?;
        let spec = schema::parse(schema.get("spec"), schema.get("types"))?;
        let surface = Surface::compile(&schema, &kind, &spec)?;

        let entries = top.list("resources")?;
        let ids = ids(entries)?;
        let variables = [&["schema", "cluster"], ids.as_slice()].concat();
        let mut context = Context { variables: &variables, catalog, allowance: Allowance::default() };
        let mut resources = Vec::new();
        for (id, entry) in ids.iter().zip(entries) {
            resources.push(Resource::compile(id, entry, &mut context).map_err(|error| error.in_resource(id))?);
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
        let definition = Self { kind, fingerprint, surface, spec, nodes, status, readings, nesting, size };
        inputs::check(&definition)?;
        secrecy::check(&definition)?;
        Ok(Self { readings: deciding::readings(&definition), ..definition })
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// A stable hash of the schema and the resources, and of nested definitions.
    pub fn fingerprint(&self) -> [u8; 32] {
        self.fingerprint
    }

    /// The resource ids, each after those that it reads.
    pub fn order(&self) -> Vec<&str> {
        self.nodes.iter().map(|node| node.resource.id.as_str()).collect()
    }

    /// The `apiVersion` and `kind` of all that it may write, nested definitions included; sorted.
    pub fn kinds(&self) -> Vec<(String, String)> {
        let mut kinds = BTreeSet::new();
        for Node { resource, .. } in &self.nodes {
            match &resource.role {
                Role::Written => kinds.extend([(resource.api_version.clone(), resource.kind.clone())]),
                Role::Nested(inner) => kinds.extend(inner.kinds()),
                Role::Named | Role::Selected => {}
            }
        }
        kinds.into_iter().collect()
    }

    /// The CRD to serve. `federation` and `status` are the schemas of an instance's
    /// `spec.federation` and `status`; `columns` are used unless the definition has its own.
    pub fn crd(&self, federation: &Value, status: &Value, columns: &Value) -> Value {
        self.surface.crd(&self.kind, federation, status, columns)
    }

    /// Walks the graph for one instance in one member. `cluster` has `name` and `labels`.
    pub fn evaluate(
        &self,
        instance: &Value,
        cluster: &Value,
        world: &mut dyn World,
        budget: &mut Budget,
    ) -> Evaluation {
        walk::evaluate(self, instance, cluster, world, &mut budget.0)
    }

    /// A skeleton of each template that may be included: its `apiVersion` and `kind`, and its
    /// `metadata.name`, `metadata.namespace` and `spec.replicas` where the instance alone decides
    /// them. A `forEach` counts once.
    pub fn preview(&self, instance: &Value) -> Vec<Value> {
        preview::preview(self, instance)
    }

    /// The number of resources, those of nested definitions included.
    pub fn size(&self) -> usize {
        self.size
    }

    pub(super) fn writes_secrets(&self) -> bool {
        self.kinds().iter().any(|(api_version, kind)| api_version == "v1" && kind == "Secret")
    }
}

impl Node {
    pub fn nested(&self) -> Option<&Definition> {
        match &self.resource.role {
            Role::Nested(inner) => Some(inner),
            _ => None,
        }
    }

    /// The depth of what depends on it, which comes after all of a nested definition.
    fn depth_above(&self) -> u16 {
        let inner = self.nested().and_then(|inner| inner.nodes.iter().map(Self::depth_above).max());
        self.depth.saturating_add(inner.unwrap_or(1))
    }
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
