//! Keeps the data of Secrets out of status expressions.
//!
//! The data is followed through the graph: a field that is made from it is as secret as the data,
//! be that in a ConfigMap, an iterator or the spec of a nested instance.

use std::collections::BTreeMap;

use super::expr::Expression;
use super::tree::{Site, Tree};
use super::{Definition, Error};

type Path<'a> = Vec<&'a str>;

/// The parts of a Secret that hold its data. `kubectl apply` copies it into the annotation.
const SECRET_PARTS: [&[&str]; 3] =
    [&["data"], &["stringData"], &["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"]];

pub(super) fn check(definition: &Definition) -> Result<(), Error> {
    match leaks(definition, Vec::new()).first() {
        Some(site) => Err(site.expression.error("a status may not read a Secret's data, or what is made from it")),
        None => Ok(()),
    }
}

/// The status expressions that read secret data, when these parts of the instance are secret.
fn leaks<'a>(definition: &'a Definition, instance: Vec<Path<'a>>) -> Vec<Site<'a>> {
    definition.status.as_ref().map(|status| follow(definition, instance).sites_in(status)).unwrap_or_default()
}

/// Where secret data gets to, when these parts of the instance are secret.
pub(super) fn follow<'a>(definition: &'a Definition, instance: Vec<Path<'a>>) -> Secrets<'a> {
    let mut secrets = Secrets(BTreeMap::from([("schema", instance)]));
    for node in &definition.nodes {
        let resource = &node.resource;
        for (iterator, list) in &resource.for_each {
            let parts = if secrets.reach(list) { vec![Path::new()] } else { Vec::new() };
            secrets.0.insert(iterator, parts);
        }
        let mut parts: Vec<Path<'_>> = secrets.sites_in(&resource.body).into_iter().map(|site| site.path).collect();
        if let Some(inner) = node.nested() {
            let outputs = leaks(inner, parts.clone());
            parts.extend(outputs.into_iter().map(|site| [vec!["status"], site.path].concat()));
        }
        if resource.is_secret() {
            parts.extend(SECRET_PARTS.map(<[_]>::to_vec));
        }
        secrets.0.insert(&resource.id, parts);
    }
    secrets
}

/// The secret parts of each variable.
pub(super) struct Secrets<'a>(BTreeMap<&'a str, Vec<Path<'a>>>);

impl<'a> Secrets<'a> {
    pub fn parts_of(&self, variable: &str) -> &[Path<'a>] {
        self.0.get(variable).map_or(&[], Vec::as_slice)
    }

    fn reach(&self, expression: &Expression) -> bool {
        expression.reads().iter().any(|read| {
            let mut parts = self.parts_of(read.variable).iter();
            parts.any(|part| read.path.starts_with(part) || read.content && part.starts_with(&read.path))
        })
    }

    fn sites_in(&self, tree: &'a Tree) -> Vec<Site<'a>> {
        tree.sites().into_iter().filter(|site| self.reach(site.expression)).collect()
    }
}
