//! The CustomResourceDefinition that serves a definition's kind.

use serde_json::{Map, Value, json};

use super::fields::Fields;
use super::schema::{Field, instance_schema};
use super::{Error, Kind};
use crate::model::is_dns_label;

const MAX_NAMES: usize = 32;

/// What a definition says about its CRD.
#[derive(Debug)]
pub(super) struct Surface {
    metadata: Map<String, Value>,
    names: Map<String, Value>,
    columns: Vec<Value>,
    schema: Value,
}

impl Surface {
    pub fn compile(schema: &Fields<'_>, kind: &Kind, spec: &Field) -> Result<Self, Error> {
        let mut metadata = metadata(schema.get("metadata"))?;
        metadata.insert("name".into(), kind.crd_name().into());
        let mut names = Map::from_iter([
            ("kind".into(), kind.kind.clone().into()),
            ("listKind".into(), format!("{}List", kind.kind).into()),
            ("plural".into(), kind.plural.clone().into()),
            ("singular".into(), kind.kind.to_ascii_lowercase().into()),
        ]);
        for key in ["shortNames", "categories"] {
            let list = schema.list(key)?;
            if list.len() > MAX_NAMES || !are_distinct_names(list) {
                let problem = format!("must be at most {MAX_NAMES} distinct DNS labels that start with a letter");
                return Err(schema.error(key, problem));
            }
            names.extend((!list.is_empty()).then(|| (key.into(), list.into())));
        }
        let columns = schema.list("additionalPrinterColumns")?.iter().enumerate();
        let columns = columns.map(|(index, value)| column(value, index, schema.get("status")));
        Ok(Self { metadata, names, columns: columns.collect::<Result<_, _>>()?, schema: instance_schema(spec) })
    }

    pub fn crd(&self, kind: &Kind, federation: &Value, status: &Value, columns: &Value) -> Value {
        let mut schema = self.schema.clone();
        if let Some(Value::Object(spec)) = schema.pointer_mut("/properties/spec/properties") {
            spec.insert("federation".into(), federation.clone());
        }
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.insert("apiVersion".into(), json!({"type": "string"}));
            properties.insert("kind".into(), json!({"type": "string"}));
            properties.insert("metadata".into(), json!({"type": "object"}));
            properties.insert("status".into(), status.clone());
        }
        let columns = if self.columns.is_empty() { columns.clone() } else { self.columns.clone().into() };
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": self.metadata,
            "spec": {
                "group": kind.group,
                "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
                "names": self.names,
                "versions": [{
                    "name": kind.version,
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema},
                }],
            },
        })
    }
}

fn metadata(value: Option<&Value>) -> Result<Map<String, Value>, Error> {
    let mut metadata = Map::new();
    let Some(value) = value else {
        return Ok(metadata);
    };
    let fields = Fields::of(value, "schema.metadata")?.only(&["labels", "annotations"])?;
    for key in ["labels", "annotations"] {
        let Some(value) = fields.get(key) else { continue };
        if !value.as_object().is_some_and(|map| map.values().all(Value::is_string)) {
            return Err(fields.error(key, "must map strings to strings"));
        }
        metadata.insert(key.into(), value.clone());
    }
    super::metadata::refuse_marks(value).map_err(|problem| Error::at("schema.metadata", problem))?;
    Ok(metadata)
}

fn are_distinct_names(list: &[Value]) -> bool {
    let is_name = |name: &str| is_dns_label(name) && name.starts_with(|c: char| c.is_ascii_lowercase());
    list.iter()
        .all(|name| name.as_str().is_some_and(is_name) && list.iter().filter(|other| *other == name).count() == 1)
}

fn column(value: &Value, index: usize, outputs: Option<&Value>) -> Result<Value, Error> {
    let path = format!("schema.additionalPrinterColumns[{index}]");
    let fields = Fields::of(value, &path)?.only(&["name", "type", "jsonPath", "description", "format", "priority"])?;
    fields.required_text("name")?;
    if !["string", "integer", "number", "boolean", "date"].contains(&fields.required_text("type")?) {
        return Err(fields.error("type", "must be string, integer, number, boolean or date"));
    }
    let json_path = fields.required_text("jsonPath")?;
    if !json_path.starts_with('.') {
        return Err(fields.error("jsonPath", "must start with a dot"));
    }
    let mut column = value.clone();
    // Status expressions have a value in each member. A table shows the first.
    let is_output =
        |rest: &&str| rest.split(['.', '[']).next().is_some_and(|name| outputs.and_then(|all| all.get(name)).is_some());
    if let Some((rest, slot)) = json_path.strip_prefix(".status.").filter(is_output).zip(column.get_mut("jsonPath")) {
        *slot = format!(".status.clusters[*].outputs.{rest}").into();
    }
    Ok(column)
}
