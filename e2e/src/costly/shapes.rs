//! The ways in which a source or a definition can be costly.

use serde_json::{Map, Value, json};

use super::Costly;
use crate::{config_map, crd, manifest, merged};

/// A kind that takes any tree under `spec`. Members need it for [`copying`], [`wide`] and [`overridden_by_maps`].
pub fn tree_crd() -> Value {
    crd("costly.example.com", "v1", "Tree")
}

fn tree(name: &str, spec: Value) -> Value {
    manifest("costly.example.com/v1", "Tree", name, json!({"spec": spec}))
}

fn small_maps(count: usize) -> Value {
    (0..count).map(|n| json!({"a": n})).collect()
}

fn config_maps(count: usize) -> Value {
    (0..count).map(|n| config_map(&format!("costly-{n}"), "v")).collect()
}

/// A nested map, which each `copy` doubles.
pub fn copying(depth: usize, copies: usize) -> Costly {
    let deep = (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
    let copy = |n| json!({"op": "copy", "from": "/spec", "path": format!("/spec/c{n}")});
    let overrides = json!([{"patch": Value::from_iter((0..copies).map(copy))}]);
    let spec = json!({"resources": [tree("costly", deep)], "overrides": overrides});
    Costly::source(format!("a map {depth} deep, and {copies} copy operations"), spec)
}

/// One object of many small maps.
pub fn wide(maps: usize) -> Costly {
    let spec = json!({"resources": [tree("costly", json!({"items": small_maps(maps)}))]});
    Costly::source(format!("one object of {maps} small maps"), spec)
}

/// Many objects, each of which gets the same many maps.
pub fn overridden_by_maps(objects: usize, maps: usize) -> Costly {
    let resources: Value = (0..objects).map(|n| tree(&format!("costly-{n}"), json!({}))).collect();
    let spec = json!({"resources": resources, "overrides": [{"merge": {"spec": {"items": small_maps(maps)}}}]});
    Costly::source(format!("{objects} objects, and an override of {maps} small maps"), spec)
}

/// Many ConfigMaps, each of which a short patch blows up to about `kilobytes`.
pub fn inflated(objects: usize, kilobytes: usize) -> Costly {
    let add = json!({"op": "add", "path": "/data/seed", "value": "x".repeat(kilobytes * 10)});
    let copies = (1..100).map(|n| json!({"op": "copy", "from": "/data/seed", "path": format!("/data/c{n}")}));
    let patch: Value = [add].into_iter().chain(copies).collect();
    let spec = json!({"resources": config_maps(objects), "overrides": [{"patch": patch}]});
    Costly::source(format!("{objects} ConfigMaps, and an override to {kilobytes} KB"), spec)
}

/// Many selectors that differ, and all match one template.
pub fn selecting(selectors: usize, kilobytes: usize) -> Costly {
    let entry = |n| {
        let unlike = json!([{"key": format!("other-{n}"), "operator": "DoesNotExist"}]);
        json!({"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": {"costly": "yes"}, "matchExpressions": unlike}})
    };
    let template = config_map("costly", &"x".repeat(kilobytes * 1000));
    Costly {
        what: format!("{selectors} selectors that match one ConfigMap of {kilobytes} KB"),
        templates: vec![merged(template, json!({"metadata": {"labels": {"costly": "yes"}}}))],
        spec: json!({"from": Value::from_iter((0..selectors).map(entry))}),
    }
}

/// One value of many expressions, which are the same if `distinct` is 1.
pub fn expressions(count: usize, distinct: usize) -> Costly {
    let value: String = (0..count).map(|n| format!("${{'{}'}}", n % distinct + 1)).collect();
    let spec = json!({"expand": true, "resources": [config_map("costly", &value)]});
    Costly::source(format!("{count} expressions, {} of them distinct", distinct.min(count)), spec)
}

/// One value of many expressions, none of which gives the string that is needed there.
pub fn integers(count: usize) -> Costly {
    let spec = json!({"expand": true, "resources": [config_map("costly", &"${1}".repeat(count))]});
    Costly::source(format!("{count} times ${{1}}"), spec)
}

/// Many overrides, each of which changes every one of many objects.
pub fn many_overrides(objects: usize, overrides: usize) -> Costly {
    let entries = Value::from_iter((0..overrides).map(|n| json!({"merge": {"data": {format!("k{n}"): "v"}}})));
    let spec = json!({"resources": config_maps(objects), "overrides": entries});
    Costly::source(format!("{objects} ConfigMaps under {overrides} overrides"), spec)
}

/// A definition with comprehensions over ten items, one within the other.
pub fn looping(levels: usize) -> Costly {
    let loops =
        (0..levels).fold("schema.spec.size".to_owned(), |inner, n| format!("[0,1,2,3,4,5,6,7,8,9].map(v{n}, {inner})"));
    let resources = json!([{"id": "only", "template": config_map("costly", &format!("${{string(size({loops}))}}"))}]);
    Costly::source(format!("a definition with {levels} nested loops"), resources)
}

/// A definition whose resources each read the one before, and have many expressions.
pub fn chained(resources: usize, each: usize) -> Costly {
    let resource = |n: usize| {
        let read = n.checked_sub(1).map_or("schema.metadata.name".into(), |before| format!("r{before}.metadata.name"));
        let data: Map<_, _> = (0..each).map(|k| (format!("k{k}"), json!(format!("${{{read} + '{k}'}}")))).collect();
        json!({"id": format!("r{n}"), "template": merged(config_map(&format!("costly-{n}"), "v"), json!({"data": data}))})
    };
    let what = format!("a definition with a chain of {resources} resources of {each} expressions");
    Costly::source(what, (0..resources).map(resource).collect())
}

/// A definition with one expression in many parentheses.
pub fn parenthesised(depth: usize) -> Costly {
    let value = format!("${{{}schema.metadata.name{}}}", "(".repeat(depth), ")".repeat(depth));
    let resources = json!([{"id": "only", "template": config_map("costly", &value)}]);
    Costly::source(format!("a definition with an expression {depth} deep"), resources)
}
