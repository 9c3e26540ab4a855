//! A compiled definition: its schema, and its resources in dependency order.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::Kind;
use super::crd::Surface;
use super::expr::Expression;
use super::reading::Readings;
use super::schema::Field;
use super::tree::Tree;

/// A definition, compiled once and evaluated for each instance in each member.
#[derive(Debug)]
pub struct Definition {
    pub(super) kind: Kind,
    pub(super) fingerprint: [u8; 32],
    /// Its `schema` and `resources`, as JSON.
    pub(super) text: Box<str>,
    pub(super) surface: Surface,
    pub(super) spec: Field,
    /// In dependency order.
    pub(super) nodes: Vec<Node>,
    pub(super) status: Option<Tree>,
    /// What decides the set of objects, when it is not nested in another.
    pub(super) readings: Readings,
    /// Levels of definitions, this one included.
    pub(super) nesting: usize,
    /// Resources, those of nested definitions included.
    pub(super) size: usize,
    pub(super) warnings: Vec<String>,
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
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// A stable hash of the schema and the resources, and of nested definitions.
    pub fn fingerprint(&self) -> [u8; 32] {
        self.fingerprint
    }

    /// Specs that compile to it again: its own, and then those of all that it nests.
    pub fn texts(&self) -> Vec<&str> {
        let nested: BTreeSet<&str> = self.nodes.iter().filter_map(Node::nested).flat_map(|it| it.texts()).collect();
        [&*self.text].into_iter().chain(nested).collect()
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

    /// The number of resources, those of nested definitions included.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether the objects that it makes may depend on a member's labels.
    pub fn reads_labels(&self) -> bool {
        self.nodes.iter().any(|node| {
            let mut reads = node.resource.inputs().flat_map(Expression::reads);
            reads.any(|read| read.variable == "cluster" && read.path != ["name"])
                || node.nested().is_some_and(Self::reads_labels)
        })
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
    pub fn depth_above(&self) -> u16 {
        let inner = self.nested().and_then(|inner| inner.nodes.iter().map(Self::depth_above).max());
        self.depth.saturating_add(inner.unwrap_or(1))
    }
}

#[derive(Debug)]
pub(super) struct Resource {
    pub id: String,
    pub api_version: String,
    pub kind: String,
    pub role: Role,
    /// The template, or the `externalRef`.
    pub body: Tree,
    pub for_each: Vec<(String, Expression)>,
    pub include_when: Vec<Expression>,
    pub ready_when: Vec<Expression>,
}

#[derive(Debug)]
pub(super) enum Role {
    /// An object to write.
    Written,
    /// An instance of another definition, expanded in place.
    Nested(Arc<Definition>),
    /// An object to read, by name.
    Named,
    /// Objects to read, by selector.
    Selected,
}

impl Resource {
    /// Whether its id stands for a list of objects.
    pub fn is_collection(&self) -> bool {
        !self.for_each.is_empty() || matches!(self.role, Role::Selected)
    }

    pub fn is_secret(&self) -> bool {
        self.api_version == "v1" && self.kind == "Secret"
    }

    /// The expressions that decide whether and how it is made; the ids in them are dependencies.
    pub fn inputs(&self) -> impl Iterator<Item = &Expression> {
        let body = self.body.sites().into_iter().map(|site| site.expression);
        body.chain(self.for_each.iter().map(|(_, list)| list)).chain(&self.include_when)
    }
}
