//! Compiles one entry of a definition's `resources`.

use std::sync::Arc;

use serde_json::Value;

use super::expr::{Allowance, Expression, RESERVED, Scope};
use super::fields::Fields;
use super::graph::{Resource, Role};
use super::metadata::refuse_marks;
use super::tree::{self, Tree};
use super::{Definition, Error, excerpt, limits, schema};

/// Names that mean something else in expressions, here or in kro.
const RESERVED_IDS: &[&str] = &[
    "apiVersion",
    "cluster",
    "context",
    "dependencies",
    "dependency",
    "each",
    "externalRef",
    "externalReference",
    "externalReferences",
    "externalRefs",
    "graph",
    "instance",
    "item",
    "items",
    "kind",
    "kro",
    "metadata",
    "object",
    "resource",
    "resourceGraphDefinition",
    "resourcegraphdefinition",
    "resources",
    "root",
    "runtime",
    "schema",
    "self",
    "serviceAccountName",
    "spec",
    "status",
    "this",
    "variables",
    "vars",
    "version",
];

/// Given a template's `apiVersion` and `kind`, the definition that serves it, if one does.
pub(super) type FindNested<'a> = dyn Fn(&str, &str) -> Result<Option<Arc<Definition>>, String> + 'a;

/// What the resources of one definition share while they compile.
pub(super) struct Context<'a> {
    /// `schema`, `cluster` and every id.
    pub variables: &'a [&'a str],
    pub find_nested: &'a FindNested<'a>,
    pub allowance: Allowance,
}

pub(super) fn compile(id: &str, entry: &Value, context: &mut Context<'_>) -> Result<Resource, Error> {
    let known = ["id", "template", "externalRef", "readyWhen", "includeWhen", "forEach"];
    let entry = Fields::of(entry, "")?.only(&known)?;
    let for_each = iterators(&entry, context)?;
    let (field, body) = match (entry.get("template"), entry.get("externalRef")) {
        (Some(template), None) => ("template", template),
        (None, Some(reference)) if for_each.is_empty() => ("externalRef", reference),
        (None, Some(_)) => return Err(entry.error("forEach", "works only with a template")),
        _ => return Err(entry.error("template", "give either a template or an externalRef")),
    };
    let header = Fields::of(body, field)?;
    let (api_version, kind) = (literal(&header, "apiVersion")?, literal(&header, "kind")?);
    let role = match field {
        "template" => {
            template_role(body, (context.find_nested)(api_version, kind).map_err(|problem| Error::at(field, problem))?)?
        }
        _ => reference_role(header)?,
    };

    let mut variables = context.variables.to_vec();
    variables.extend(for_each.iter().map(|(name, _)| name.as_str()));
    let confidential = matches!(&role, Role::Nested(inner) if inner.writes_secrets());
    let scope = Scope { variables: &variables, omit: field == "template", confidential };
    let body = Tree::compile(body, field, scope, &mut context.allowance)?;
    check_identity(&body, &for_each)?;

    let include_when = conditions(&entry, "includeWhen", context.variables, &mut context.allowance)?;
    let subject = if for_each.is_empty() && !matches!(role, Role::Selected) { id } else { "each" };
    let ready_when = conditions(&entry, "readyWhen", &[subject], &mut context.allowance)?;
    Ok(Resource {
        id: id.into(),
        api_version: api_version.into(),
        kind: kind.into(),
        role,
        body,
        for_each,
        include_when,
        ready_when,
    })
}

/// Checks a resource id or an iterator's name.
pub(super) fn check_name(name: &str) -> Result<(), String> {
    let letters = name.chars().all(|c| c.is_ascii_alphanumeric());
    if !letters || !name.starts_with(|c: char| c.is_ascii_lowercase()) || name.len() > 63 {
        return Err(format!("`{}` must be a lower-case letter and at most 62 letters or digits", excerpt(name)));
    }
    if RESERVED.contains(&name) || RESERVED_IDS.contains(&name) {
        return Err(format!("the name {name} is reserved"));
    }
    Ok(())
}

fn literal<'a>(header: &Fields<'a>, key: &str) -> Result<&'a str, Error> {
    match header.required_text(key)? {
        text if text.contains("${") => Err(header.error(key, "cannot be an expression")),
        text => Ok(text),
    }
}

fn template_role(template: &Value, nested: Option<Arc<Definition>>) -> Result<Role, Error> {
    let fields = Fields::of(template, "template")?;
    let metadata = fields.required("metadata")?;
    if !metadata.is_string() {
        Fields::of(metadata, "template.metadata")?.required_text("name")?;
        refuse_marks(metadata).map_err(|problem| Error::at("template.metadata", problem))?;
    }
    let Some(inner) = nested else {
        return Ok(Role::Written);
    };
    let spec = fields.only(&["apiVersion", "kind", "metadata", "spec"])?.get("spec");
    match spec.and_then(|spec| schema::unknown_key(&inner.spec, spec, "template.spec")) {
        Some(path) => Err(Error::at(path, format!("{} has no such field", inner.kind().kind))),
        None => Ok(Role::Nested(inner)),
    }
}

fn reference_role(reference: Fields<'_>) -> Result<Role, Error> {
    let metadata = reference.only(&["apiVersion", "kind", "metadata"])?.required("metadata")?;
    let metadata = Fields::of(metadata, "externalRef.metadata")?.only(&["name", "namespace", "selector"])?;
    metadata.text("namespace")?;
    match (metadata.text("name")?, metadata.get("selector")) {
        (Some(_), None) => Ok(Role::Named),
        (None, Some(Value::String(_))) => Ok(Role::Selected),
        (None, Some(selector)) => {
            Fields::of(selector, "externalRef.metadata.selector")?.only(&["matchLabels", "matchExpressions"])?;
            Ok(Role::Selected)
        }
        _ => Err(metadata.error("name", "give either a name or a selector")),
    }
}

fn conditions(
    entry: &Fields<'_>,
    key: &str,
    variables: &[&str],
    allowance: &mut Allowance,
) -> Result<Vec<Expression>, Error> {
    let compile = |(index, value): (usize, &Value)| expression(value, &format!("{key}[{index}]"), variables, allowance);
    entry.list(key)?.iter().enumerate().map(compile).collect()
}

fn expression(value: &Value, field: &str, variables: &[&str], allowance: &mut Allowance) -> Result<Expression, Error> {
    let text = value.as_str().ok_or_else(|| Error::at(field, "must be one ${...} expression"))?;
    tree::standalone(text, field, Scope::of(variables), allowance)
}

fn iterators(entry: &Fields<'_>, context: &mut Context<'_>) -> Result<Vec<(String, Expression)>, Error> {
    let entries = entry.list("forEach")?;
    if entries.len() > limits::ITERATORS {
        return Err(entry.error("forEach", format!("has more than {} iterators", limits::ITERATORS)));
    }
    let mut iterators: Vec<(String, Expression)> = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let field = format!("forEach[{index}]");
        let Some((name, list)) = entry.as_object().filter(|map| map.len() == 1).and_then(|map| map.iter().next())
        else {
            return Err(Error::at(field, "must map one name to a ${...} list"));
        };
        check_name(name).map_err(|problem| Error::at(&field, problem))?;
        if context.variables.contains(&name.as_str()) || iterators.iter().any(|(known, _)| known == name) {
            return Err(Error::at(field, format!("the name {name} is taken")));
        }
        let list = expression(list, &format!("{field}.{name}"), context.variables, &mut context.allowance)?;
        iterators.push((name.clone(), list));
    }
    Ok(iterators)
}

/// An iterator that is in neither the name nor the namespace would make one object many times.
fn check_identity(body: &Tree, iterators: &[(String, Expression)]) -> Result<(), Error> {
    let sites = body.sites();
    let naming =
        sites.iter().filter(|site| matches!(site.path.as_slice(), ["metadata"] | ["metadata", "name" | "namespace"]));
    let used: Vec<_> = naming.flat_map(|site| site.expression.reads()).map(|read| read.variable).collect();
    match iterators.iter().find(|(name, _)| !used.contains(&name.as_str())) {
        Some((name, _)) => {
            Err(Error::at("template.metadata", format!("the name or namespace must use the iterator {name}")))
        }
        None => Ok(()),
    }
}
