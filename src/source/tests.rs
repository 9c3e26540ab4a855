use serde_json::{Value, json};

use super::{definitions::CompiledDefinitions, *};
use crate::{api::DeletionPolicy, model::canonical};

fn definition(kind: &str, template: Value) -> Value {
    json!({
        "schema": {"apiVersion": "v1", "group": "example.com", "kind": kind},
        "resources": [{"id": "only", "template": template}],
        "federation": {"placement": {"clusterSelector": {}}},
    })
}

fn manifest(api_version: &str, kind: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}})
}

fn patched(mut value: Value, patch: Value) -> Value {
    json_patch::merge(&mut value, &patch);
    value
}

/// `top` nests `outer`, which nests `inner`. Each has been served as the kind of its name.
fn nest(inner: &Value, refused: bool) -> CompiledDefinitions {
    let specs = [
        ("top", "tops.example.com", canonical(&definition("Top", manifest("example.com/v1", "Outer")))),
        ("outer", "outers.example.com", canonical(&definition("Outer", manifest("example.com/v1", "Inner")))),
        ("inner", "inners.example.com", canonical(inner)),
        ("apart", "aparts.example.com", canonical(&definition("Apart", manifest("example.com/v1", "Foreign")))),
    ];
    let inputs = specs.iter().map(|(name, served_crd, spec)| DefinitionInput {
        name,
        spec,
        served_crd,
        refused: refused && *name == "inner",
    });
    compile(&inputs.collect::<Vec<_>>())
}

#[test]
fn a_definition_that_is_not_in_effect_fails_all_that_nest_it() {
    let inner = definition("Inner", manifest("v1", "ConfigMap"));
    let sound = nest(&inner, false);
    assert!(sound.values().all(Result::is_ok));
    for (patch, refused, own_fault) in [
        (json!({"schema": {"kind": "Renamed"}}), false, None),
        (json!({"schema": {"kind": "Renamed"}}), true, None),
        (json!({"schema": {"kind": "INNER"}}), true, None),
        (json!({"schema": {"kind": "Outer"}}), false, Some("already serves")),
        (json!({"schema": {"group": "example.org"}}), true, None),
        (json!({"schema": {"kind": "inner"}}), false, Some("schema.kind")),
        (json!({"schema": null}), false, Some("schema: is required")),
        (json!({"resources": 7}), false, Some("resources")),
        (json!({"federation": {"placement": {"clusterSelector": null}}}), false, Some("spec.federation.placement")),
        (json!({"federation": {"adopt": "yes"}}), false, Some("federation: ")),
        (json!({}), true, None),
    ] {
        let compiled = nest(&patched(inner.clone(), patch.clone()), refused);
        let fault = |name: &str| compiled[name].as_ref().err().map_or("", |failure| &*failure.message);
        assert!(fault("outer").contains("definition inner, which serves Inner"), "{patch}: {:?}", fault("outer"));
        assert!(fault("top").contains("definition outer, which serves Outer"), "{patch}: {:?}", fault("top"));
        assert!(own_fault.is_none_or(|text| fault("inner").contains(text)), "{patch}: {:?}", fault("inner"));
        assert_eq!(fault("apart"), "", "{patch}");
    }
}

#[test]
fn an_instance_changes_only_with_what_its_author_decides() {
    let object = patched(manifest("example.com/v1", "Inner"), json!({"spec": {"size": 1}}));
    for (patch, same) in [
        (json!({"status": {"revision": "a"}, "metadata": {"resourceVersion": "9", "finalizers": ["a"]}}), true),
        (json!({"metadata": {"annotations": {"fedsync.io/members": "a", "kubectl.kubernetes.io/x": "y"}}}), true),
        (json!({"metadata": {"labels": {"tier": "web"}}}), false),
        (json!({"metadata": {"uid": "another"}}), false),
        (json!({"spec": {"size": 2}}), false),
        (json!({"spec": {"federation": {"suspend": true}}}), false),
    ] {
        assert_eq!(Instance::read(&object) == Instance::read(&patched(object.clone(), patch.clone())), same, "{patch}");
    }
}

#[test]
fn an_instance_whose_own_settings_cannot_be_read_has_no_revision() {
    let compiled = nest(&definition("Inner", manifest("v1", "ConfigMap")), false).remove("inner").unwrap().unwrap();
    let object = patched(manifest("example.com/v1", "Inner"), json!({"spec": {"federation": {"placement": "a"}}}));
    let failure = Instance::read(&object).revision(&key_of(&object), &compiled).unwrap_err();
    assert!(failure.message.starts_with("spec.federation: placement"), "{}", failure.message);
}

#[test]
fn a_spec_that_cannot_be_read_still_says_how_to_clean_up() {
    for (policy, expected) in [
        (json!(null), DeletionPolicy::Delete),
        (json!("Orphan"), DeletionPolicy::Orphan),
        (json!("orphan"), DeletionPolicy::Orphan),
    ] {
        let spec = json!({"placement": 7, "deletionPolicy": policy, "serviceAccountName": "deployer"});
        let plain = Plain::read(&spec);
        assert!(plain.settings().is_err());
        assert_eq!((plain.cleanup().policy, &*plain.cleanup().account), (expected, "deployer"));
    }
}
