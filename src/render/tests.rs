//! A stand-in for a member, and what else the tests of whole renders share.

mod cut;
mod inputs;
mod instances;
mod plain;

use std::sync::Arc;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{json::unpack, *};
use crate::model::{Cluster, Failure, GroupKind, Meta, Query, SourceKey};

pub(super) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() }
}

/// JSON whose few keys and strings are those that the renderer looks at.
pub(super) fn any_json() -> impl Strategy<Value = Value> {
    let key = "name|namespace|metadata|spec|labels|annotations|data|stringData|replicas|ports|ownerReferences|uid|0";
    let leaf =
        prop_oneof![Just(Value::Null), (0..3).prop_map(Value::from), "|a|shop|other|\\.\\./x".prop_map(Value::from)];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::btree_map(key, inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

#[derive(Default)]
struct Fake {
    /// What it holds; `None` until that has been read.
    objects: Option<Vec<Value>>,
    queries: Vec<Query>,
}

impl Fake {
    fn holding(objects: impl IntoIterator<Item = Value>) -> Self {
        Self { objects: Some(objects.into_iter().collect()), queries: Vec::new() }
    }

    fn of_kind(&self, kind: &GroupKind) -> Option<impl Iterator<Item = &Value>> {
        Some(self.objects.as_ref()?.iter().filter(|object| object["kind"] == *kind.kind))
    }
}

impl Member for Fake {
    fn namespaced(&mut self, kind: &GroupKind) -> Option<bool> {
        (&*kind.kind != "Unserved").then(|| !kind.kind.starts_with("Cluster") && &*kind.kind != "Namespace")
    }

    fn is_instance_kind(&mut self, kind: &GroupKind) -> bool {
        kind.is("example.com", "Instance")
    }

    fn copy(&mut self, body: &Body) -> Option<Value> {
        assert!(body.read);
        let is_it = |object: &&Value| object.name() == body.key.name() && object.namespace() == body.key.namespace();
        self.of_kind(body.key.kind())?.find(is_it).cloned()
    }

    fn lookup(&mut self, query: &Query) -> Result<Option<Vec<Value>>, Failure> {
        self.queries.push(query.clone());
        let is_wanted = |object: &&Value| query.matches(object.namespace(), object.name(), &object.labels());
        Ok(self.of_kind(&query.kind).map(|objects| objects.filter(is_wanted).cloned().collect()))
    }
}

fn cluster(region: &str) -> Cluster {
    Cluster { name: format!("{region}-1"), labels: [("region".into(), region.into())].into() }
}

/// A manifest of `Kind` or `Kind.group`, with `rest` merged in.
pub(super) fn object(kind: &str, name: &str, rest: Value) -> Value {
    let (kind, api_version) =
        kind.split_once('.').map_or((kind, "v1".into()), |(kind, group)| (kind, format!("{group}/v1")));
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    patch::merge(&mut object, &rest);
    object
}

fn bare(kind: &str, name: &str) -> Value {
    object(kind, name, json!({}))
}

fn inside(namespace: &str) -> Value {
    json!({"metadata": {"namespace": namespace}})
}

fn tenant(name: &str) -> Value {
    object("Namespace", name, json!({"metadata": {"labels": {"tenant": "true"}}}))
}

fn settings<T: serde::de::DeserializeOwned>(mut written: Value) -> T {
    patch::merge(&mut written, &json!({"placement": {"clusterSelector": {}}}));
    serde_json::from_value(written).unwrap()
}

fn plain(namespace: &str, generation: i64, spec: Value, templates: &[Value]) -> Result<Revision, Failure> {
    let templates: Vec<_> = templates.iter().map(|template| Arc::new(TemplateObject::new(template))).collect();
    Revision::plain(
        &SourceKey::plain(namespace, "web"),
        generation,
        &settings(spec),
        Parts { templates, ..Parts::default() },
    )
}

/// Renders a source in `namespace` for `eu-1`, which an agent must do alike.
fn render(namespace: &str, spec: Value) -> Rendered {
    cut::render_both_ways(&plain(namespace, 1, spec, &[]).unwrap(), namespace, None, &[]).0
}

fn keys(rendered: &Rendered) -> Vec<String> {
    rendered.bodies.iter().map(|body| body.key.to_string()).collect()
}

fn content(rendered: &Rendered, index: usize) -> Value {
    unpack(&rendered.bodies[index].json)
}

/// The one problem, as `object Reason: message`.
fn problem(rendered: &Rendered) -> String {
    let [Problem { object, failure }] = &rendered.problems[..] else { panic!("{rendered:?}") };
    format!("{object} {}: {}", failure.reason, failure.message)
}

#[track_caller]
fn assert_starts(text: impl AsRef<str>, start: &str) {
    assert!(text.as_ref().starts_with(start), "{:?} does not start with {start:?}", text.as_ref());
}
