//! Tests of the language through its public face, and the member that they walk graphs in.

mod bounds;
mod differential;
mod expressions;
mod graph;
mod nesting;
mod properties;
mod refusals;
mod schemas;
mod secrets;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::*;

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// The spec of a definition of `kind`; `schema` adds to its names.
fn spec_of(kind: &str, mut schema: Value, resources: Value) -> Value {
    schema["apiVersion"] = json!("v1");
    schema["kind"] = json!(kind);
    json!({"schema": schema, "resources": resources})
}

fn app(schema: Value, resources: Value) -> Value {
    spec_of("App", schema, resources)
}

/// Compiles all of `specs`, and returns the first.
fn compile(specs: &[&Value]) -> Result<Arc<Definition>, Error> {
    let names: Vec<String> = (0..specs.len()).map(|index| format!("d{index}")).collect();
    let named: Vec<_> = names.iter().map(String::as_str).zip(specs.iter().copied()).collect();
    compile_all(&named, &[]).remove("d0").unwrap()
}

#[track_caller]
fn refusal(specs: &[&Value]) -> String {
    compile(specs).map(drop).expect_err("the definition was accepted").message
}

/// A resource that is a ConfigMap named like its id.
fn config_map(id: &str, data: Value) -> Value {
    json!({"id": id, "template": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": id}, "data": data}})
}

/// A resource that is an instance of `kind`, named like its id.
fn instance_of(kind: &str, id: &str, spec: Value) -> Value {
    json!({"id": id, "template": {"apiVersion": "apps.fedsync.io/v1", "kind": kind, "metadata": {"name": id}, "spec": spec}})
}

fn with(mut value: Value, patch: Value) -> Value {
    json_patch::merge(&mut value, &patch);
    value
}

fn evaluate(text: &str) -> Result<Value, Error> {
    let data = json!({"n": 3, "s": "héllo", "list": [3, 1, 2], "map": {"b": 2, "a": 1}, "none": null, "f": 1.5});
    Template::compile(&json!(text), &["v"], "field")?.evaluate(&[("v", &data)], &mut Budget::default())
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}

/// A member in which every write lands at once, unless `answers` says otherwise.
#[derive(Default)]
struct Member {
    /// By name: what the member adds to an object, or why it has none.
    answers: BTreeMap<&'static str, Answer<Value>>,
    externals: Vec<Value>,
    emitted: Vec<(String, Value, u16, bool)>,
    asked: Vec<External>,
}

impl Member {
    fn answering<const N: usize>(answers: [(&'static str, Answer<Value>); N]) -> Self {
        Self { answers: answers.into(), ..Self::default() }
    }

    fn walk(&mut self, definition: &Definition, spec: Value) -> Evaluation {
        self.emitted.clear();
        let instance = json!({"metadata": {"name": "web", "namespace": "shop", "uid": "u1"}, "spec": spec});
        walk::evaluate(
            definition,
            &instance,
            &json!({"name": "eu-1", "labels": {"region": "eu"}}),
            self,
            &mut Budget::default(),
        )
    }

    fn names(&self) -> Vec<&str> {
        self.emitted.iter().map(|emit| emit.1["metadata"]["name"].as_str().unwrap()).collect()
    }

    fn object(&self, name: &str) -> &Value {
        &self.emitted.iter().find(|emit| emit.1["metadata"]["name"] == name).unwrap().1
    }
}

impl World for Member {
    fn emit(&mut self, object: Emit<'_>) -> Answer<Value> {
        let answer = self.answers.get(object.manifest["metadata"]["name"].as_str().unwrap()).cloned();
        self.emitted.push((object.id.into(), object.manifest.clone(), object.depth, object.read));
        match answer.unwrap_or(Answer::Known(json!({}))) {
            Answer::Known(_) if !object.read => Answer::Known(Value::Null),
            Answer::Known(added) => Answer::Known(with(object.manifest, added)),
            other => other,
        }
    }

    fn external(&mut self, id: &str, reference: &External) -> Answer<Vec<Value>> {
        self.asked.push(reference.clone());
        let matches = |live: &&Value| reference.name.as_ref().is_none_or(|name| live["metadata"]["name"] == *name);
        match self.answers.get(id) {
            Some(Answer::Waiting(reason)) => Answer::Waiting(reason.clone()),
            Some(Answer::Failed) => Answer::Failed,
            _ => Answer::Known(self.externals.iter().filter(matches).cloned().collect()),
        }
    }
}

#[test]
fn what_is_compiled_can_be_shared_between_threads() {
    fn shared<T: Send + Sync>() {}
    let _ = (shared::<Definition>, shared::<Template>, shared::<Predicate>);
    let definition = compile(&[&app(json!({}), json!([config_map("a", json!({"k": "${cluster.name}"}))]))]).unwrap();
    let walk = move || {
        let mut member = Member::default();
        member.walk(&definition, json!({}));
        member.object("a")["data"].clone()
    };
    assert_eq!(std::thread::spawn(walk).join().unwrap(), json!({"k": "eu-1"}));
}
