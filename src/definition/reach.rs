//! All that an instance may write or read in a member, whatever its `includeWhen`s say at present.

use serde_json::{Value, json};

use super::expr::{Expression, Meter, Val, Variables};
use super::graph::{Resource, Role};
use super::preview::forget;
use super::{Definition, inputs, limits};

const NAME: &[&str] = &["metadata", "name"];
const NAMESPACE: &[&str] = &["metadata", "namespace"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Touch {
    Writes,
    ReadsByName,
    ReadsBySelector,
}

/// One template or `externalRef`, once for each turn of its `forEach`.
#[derive(Debug)]
pub struct Outline {
    pub touch: Touch,
    /// The instance leaves it out at present.
    pub is_off: bool,
    /// Its `apiVersion`, `kind`, name, namespace, and the fields that were asked for.
    pub manifest: Value,
    /// Those of them that only a member can tell, each by its last key.
    pub unknown: Vec<&'static str>,
}

/// `fields` are top-level keys.
pub fn reach(definition: &Definition, instance: &Value, cluster: &Value, fields: &[&'static str]) -> Vec<Outline> {
    let mut reach = Reach { cluster, fields, meter: Meter::default(), outlines: Vec::new() };
    reach.instance(definition, instance, &[], Outer { is_off: false, namespace: Some(&Value::Null) });
    reach.outlines
}

struct Reach<'a> {
    cluster: &'a Value,
    fields: &'a [&'static str],
    meter: Meter,
    outlines: Vec<Outline>,
}

/// What a nested instance passes on to its resources.
#[derive(Clone, Copy)]
struct Outer<'a> {
    is_off: bool,
    /// Null if it names none, and `None` if that is not known.
    namespace: Option<&'a Value>,
}

/// The values that are known without a member.
struct Known<'a> {
    variables: Variables<'a>,
    /// Of these variables, only the name and the namespace are.
    objects: Vec<&'a str>,
}

impl Known<'_> {
    fn value(&self, expression: &Expression, meter: &mut Meter) -> Option<Val> {
        let is_known = expression.reads().iter().all(|read| {
            self.variables.contains_key(read.variable)
                && (!self.objects.contains(&read.variable) || read.path == NAME || read.path == NAMESPACE)
        });
        is_known.then(|| expression.evaluate(&self.variables, meter).ok()).flatten()
    }

    /// Null if the resource has no such field.
    fn field(&self, resource: &Resource, path: &[&str], meter: &mut Meter) -> Option<Value> {
        let sites = resource.body.sites();
        let mut sites = sites.iter().filter(|site| site.path.starts_with(path) || path.starts_with(&site.path));
        sites
            .all(|site| self.value(site.expression, meter).is_some())
            .then(|| resource.body.render_at(path, &self.variables, meter).unwrap_or_default())
    }
}

impl Reach<'_> {
    /// `unknown` are the paths in `instance` whose defaults must not stand in for them.
    fn instance(&mut self, definition: &Definition, instance: &Value, unknown: &[Vec<&str>], outer: Outer<'_>) {
        let mut schema = inputs::schema_variable(definition, instance, &mut self.meter).unwrap_or_default();
        unknown.iter().for_each(|path| forget(&mut schema, path));
        let given = [("schema", &schema), ("cluster", self.cluster)].into_iter();
        let variables = given.filter_map(|(name, value)| Some((name, Val::from_json(value).ok()?))).collect();
        let (mut known, mut off) = (Known { variables, objects: Vec::new() }, Vec::new());
        for node in &definition.nodes {
            let resource = &node.resource;
            let is_false = |condition| matches!(known.value(condition, &mut self.meter), Some(Val::Bool(false)));
            let is_off = outer.is_off
                || node.dependencies.iter().any(|position| off.get(*position) == Some(&true))
                || resource.include_when.iter().any(is_false);
            off.push(is_off);
            self.turns(resource, &mut known, Outer { is_off, ..outer }, schema.pointer("/metadata/namespace"));
        }
    }

    fn turns<'a>(&mut self, resource: &'a Resource, known: &mut Known<'a>, outer: Outer<'_>, home: Option<&Value>) {
        let list = |(_, list): &(String, Expression)| match known.value(list, &mut self.meter)?.present()? {
            Val::List(list) => Some(list.content.clone()),
            _ => None,
        };
        let lists: Option<Vec<Vec<Val>>> = resource.for_each.iter().map(list).collect();
        let count = lists.as_ref().map(|lists| lists.iter().map(Vec::len).fold(1, usize::saturating_mul));
        let (Some(lists), Some(count @ 1..=limits::COLLECTION)) = (lists, count) else {
            self.turn(resource, known, Outer { is_off: outer.is_off || count == Some(0), ..outer }, home);
            return;
        };
        for combination in 0..count {
            let mut rest = combination;
            for ((name, _), list) in resource.for_each.iter().zip(&lists) {
                known.variables.extend(list.get(rest % list.len()).map(|item| (name.as_str(), item.clone())));
                rest /= list.len();
            }
            self.turn(resource, known, outer, home);
        }
        known.variables.retain(|name, _| resource.for_each.iter().all(|(iterator, _)| iterator != name));
    }

    /// `home` is the namespace of the instance that has the resource.
    fn turn<'a>(&mut self, resource: &'a Resource, known: &mut Known<'a>, outer: Outer<'_>, home: Option<&Value>) {
        // Once the meter is spent no list is known, which bounds the turns of nested definitions.
        let _ = self.meter.pay(1 + resource.kind.len());
        let name = known.field(resource, NAME, &mut self.meter);
        let namespace = match known.field(resource, NAMESPACE, &mut self.meter) {
            Some(Value::Null) if !matches!(resource.role, Role::Selected) => outer.namespace.cloned(),
            given => given,
        };
        let placed = namespace.as_ref().and_then(|it| if it.is_null() { home } else { Some(it) });
        let identity = [("name", name.as_ref()), ("namespace", placed)];
        let metadata: Value = identity.into_iter().filter_map(|(key, value)| Some((key, value?.clone()))).collect();
        let touch = match &resource.role {
            Role::Written => Some(Touch::Writes),
            Role::Named => Some(Touch::ReadsByName),
            Role::Selected => Some(Touch::ReadsBySelector),
            Role::Nested(inner) => {
                let rendered = resource.body.render_available(&known.variables, &mut self.meter, &mut Vec::new());
                let mut instance = rendered.unwrap_or_default();
                json_patch::merge(&mut instance, &json!({"metadata": metadata}));
                let sites = resource.body.sites().into_iter();
                let unknown = sites.filter(|site| known.value(site.expression, &mut self.meter).is_none());
                let unknown: Vec<_> = unknown.map(|site| site.path).collect();
                self.instance(inner, &instance, &unknown, Outer { namespace: namespace.as_ref(), ..outer });
                None
            }
        };
        if let Some(touch) = touch {
            let mut manifest = json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {}});
            let mut unknown = Vec::new();
            let mut set = |place: &mut Value, key, value| match value {
                Some(value) => place[key] = value,
                None => unknown.push(key),
            };
            set(&mut manifest["metadata"], "name", name);
            set(&mut manifest["metadata"], "namespace", namespace);
            for key in self.fields {
                set(&mut manifest, key, known.field(resource, &[key], &mut self.meter));
            }
            self.outlines.push(Outline { touch, is_off: outer.is_off, manifest, unknown });
        }
        if !resource.is_collection() {
            known.objects.push(&resource.id);
            known.variables.extend(Val::from_json(&json!({"metadata": metadata})).map(|it| (&*resource.id, it)));
        }
    }
}
