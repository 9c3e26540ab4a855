//! What an instance makes, as far as that is known without a member.

use serde_json::{Value, json};

use super::expr::{Meter, Val, Variables};
use super::graph::{Resource, Role};
use super::{Definition, inputs};
use crate::model::POD_SPECS;

/// A skeleton of each template that may be included: its `apiVersion` and `kind`, and its
/// `metadata.name`, `metadata.namespace` and `spec.replicas` where the instance alone decides
/// them. The same goes for its first container's image, as `image`. A `forEach` counts once.
pub fn preview(definition: &Definition, instance: &Value) -> Vec<Value> {
    let mut preview = Preview { meter: Meter::default(), skeletons: Vec::new() };
    if let Ok(schema) = inputs::schema_variable(definition, instance, &mut preview.meter) {
        preview.instance(definition, &schema);
    }
    preview.skeletons
}

struct Preview {
    meter: Meter,
    skeletons: Vec<Value>,
}

impl Preview {
    fn instance(&mut self, definition: &Definition, schema: &Value) {
        let variables: Variables<'_> = Val::from_json(schema).map(|schema| ("schema", schema)).into_iter().collect();
        let mut excluded = Vec::new();
        for (position, node) in definition.nodes.iter().enumerate() {
            let resource = &node.resource;
            if node.dependencies.iter().any(|dependency| excluded.contains(dependency))
                || resource
                    .include_when
                    .iter()
                    .any(|condition| condition.test(&variables, &mut self.meter) == Ok(false))
            {
                excluded.push(position);
                continue;
            }
            match &resource.role {
                Role::Written => self.skeleton(resource, &variables),
                Role::Nested(inner) => self.nested(inner, resource, &variables, schema),
                Role::Named | Role::Selected => {}
            }
        }
    }

    fn skeleton(&mut self, resource: &Resource, variables: &Variables<'_>) {
        let mut known = |section, keys: &[&str]| -> Value {
            let field = |key: &&str| {
                Some((key.to_string(), resource.body.render_at(&[section, key], variables, &mut self.meter)?))
            };
            keys.iter().filter_map(field).collect()
        };
        let (metadata, spec) = (known("metadata", &["name", "namespace"]), known("spec", &["replicas"]));
        let image = POD_SPECS.iter().find_map(|place| {
            let path: Vec<&str> = place.split('/').skip(1).chain(["containers", "0", "image"]).collect();
            resource.body.render_at(&path, variables, &mut self.meter)
        });
        let mut skeleton =
            json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, "spec": spec});
        image.into_iter().for_each(|image| skeleton["image"] = image);
        self.skeletons.push(skeleton);
    }

    fn nested(&mut self, inner: &Definition, resource: &Resource, variables: &Variables<'_>, outer: &Value) {
        let mut manifest =
            resource.body.render_available(variables, &mut self.meter, &mut Vec::new()).unwrap_or_default();
        if let Some((Value::Object(metadata), namespace)) =
            manifest.get_mut("metadata").zip(outer.pointer("/metadata/namespace"))
        {
            metadata.entry("namespace").or_insert_with(|| namespace.clone());
        }
        let Ok(mut schema) = inputs::schema_variable(inner, &manifest, &mut self.meter) else { return };
        // A field that only a member can give is unknown; its default must not stand in for it.
        for site in resource.body.sites() {
            if site.expression.evaluate(variables, &mut self.meter).is_err() {
                forget(&mut schema, &site.path);
            }
        }
        self.instance(inner, &schema);
    }
}

pub(super) fn forget(value: &mut Value, path: &[&str]) {
    let (Value::Object(map), [key, rest @ ..]) = (value, path) else { return };
    match map.get_mut(*key) {
        Some(child @ Value::Object(_)) if !rest.is_empty() => forget(child, rest),
        _ => drop(map.remove(*key)),
    }
}
