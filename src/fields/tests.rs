use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn entry(manager: &str, fields: Value) -> Value {
    let operation = if manager == "fedsync" { "Apply" } else { "Update" };
    json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": {"f:spec": fields}})
}

fn service(spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec})
}

fn live(spec: Value, entries: &[Value]) -> Value {
    let mut object = service(spec);
    object["metadata"]["managedFields"] = entries.into();
    object
}

fn port(number: u16) -> Value {
    json!({"port": number, "protocol": "TCP"})
}

fn claim(numbers: &[u16]) -> Value {
    let item = |number: &u16| (format!("k:{}", port(*number)), json!({".": {}, "f:port": {}}));
    json!({"f:ports": numbers.iter().map(item).collect::<Value>()})
}

#[test]
fn a_value_differs_unless_the_server_is_known_to_make_it_so() {
    for (want, is, while_ours, once_taken) in [
        (json!("a"), json!("a"), false, false),
        (json!("a"), json!("b"), true, true),
        (json!("0.5"), json!("500m"), false, true),
        (json!(1), json!(1.0), false, false),
        (json!(false), Value::Null, false, true),
        (json!([]), Value::Null, false, false),
        (json!([]), json!([{}]), true, true),
        (json!([1, 2]), json!([2, 1]), true, true),
        (json!([{"a": 1}]), json!([{"a": 1, "default": 2}]), false, true),
        (Value::Null, json!("0"), true, false),
    ] {
        for (manager, differs) in [("fedsync", while_ours), ("operator", once_taken)] {
            let live = live(json!({"x": is}), &[entry(manager, json!({"f:x": {}}))]);
            let found = compare(&service(json!({"x": want})), &live);
            assert_eq!(!found.changes.is_empty(), differs, "{want} and {is} by {manager}");
        }
    }
}

#[test]
fn items_are_matched_by_key_and_only_their_own_order_counts() {
    let want = service(json!({"ports": [{"port": 1}, {"port": 2}]}));
    for (ports, differs, extras) in
        [(&[1, 2][..], false, 0), (&[1, 9, 2], false, 1), (&[2, 1], true, 0), (&[1], true, 0), (&[1, 2, 1], true, 0)]
    {
        let entries = [entry("fedsync", claim(&[1, 2])), entry("operator", claim(&[9]))];
        let live = live(json!({"ports": ports.iter().copied().map(port).collect::<Value>()}), &entries);
        let found = compare(&want, &live);
        let of_others = found.extras.iter().filter(|extra| extra.origin == Origin::Other("operator"));
        assert_eq!((!found.changes.is_empty(), of_others.count()), (differs, extras), "{ports:?}");
    }
}

#[test]
fn each_extra_has_the_origin_that_decides_its_fate() {
    let mut scale = entry("kubectl", json!({"f:scaled": {}}));
    scale["subresource"] = json!("scale");
    let entries = [
        entry("fedsync", json!({"f:dropped": {}})),
        entry("kubectl-edit", json!({"f:typed": {}, "f:shared": {}})),
        entry("operator", json!({"f:shared": {}})),
        scale,
    ];
    let live =
        live(json!({"clusterIP": 1, "defaulted": 1, "dropped": 1, "scaled": 1, "shared": 1, "typed": 1}), &entries);
    let found = compare(&service(json!({})), &live);
    let origins: Vec<_> = found.extras.iter().map(|extra| (extra.path.show(false), extra.origin)).collect();
    let expected = [
        ("spec.clusterIP", Origin::Allocated),
        ("spec.defaulted", Origin::Server),
        ("spec.scaled", Origin::Protected),
        ("spec.shared", Origin::Other("operator")),
        ("spec.typed", Origin::Person("kubectl-edit")),
    ];
    assert_eq!(origins, expected.map(|(path, origin)| (path.to_owned(), origin)));
}

#[test]
fn the_applied_manifest_is_read_back_without_defaults() {
    let ours = entry("fedsync", claim(&[1]));
    let live = live(json!({"ports": [port(1), port(9)], "type": "ClusterIP"}), std::slice::from_ref(&ours));
    let extracted = extract(&live, &ours["fieldsV1"]);
    assert_eq!((extracted.manifest, extracted.is_all), (service(json!({"ports": [{"port": 1}]})), false));
}

#[test]
fn only_the_server_says_which_nulls_a_custom_kind_keeps() {
    let spec = json!({"a": null, "list": [{"b": null}], "kept": null});
    let mut built_in = service(spec.clone());
    assert!(!drop_known_nulls(&mut built_in));
    assert_eq!(built_in["spec"], json!({"list": [{}]}));

    let mut custom =
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"labels": null}, "spec": spec});
    assert!(drop_known_nulls(&mut custom));
    drop_pruned_nulls(&mut custom, &json!({"spec": {"list": [{}], "kept": null}}));
    assert_eq!((&custom["metadata"], &custom["spec"]), (&json!({}), &json!({"list": [{}], "kept": null})));
}

fn any_json() -> impl Strategy<Value = Value> {
    let names = ["a", "spec", "metadata", "port", ".", "f:a", "f:spec", "k:{\"a\":1}", "k:{", "v:1"];
    let leaf = prop::sample::select(vec![Value::Null, json!(1), json!("1"), json!({}), json!([])]);
    leaf.prop_recursive(4, 24, 3, move |inner| {
        let field = (prop::sample::select(names.to_vec()), inner.clone());
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Value::from),
            prop::collection::vec(field, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_a_server_sends_each_extra_is_a_place_in_the_object(want in any_json(), is in any_json(), ours in any_json(), theirs in any_json()) {
        let entries = [entry("fedsync", ours), entry("kubectl", theirs)];
        let live = live(is, &entries);
        extract(&live, &entries[0]["fieldsV1"]);
        for extra in compare(&service(want), &live).extras {
            prop_assert!(extra.path.find(&live).is_some(), "{:?}", extra.path);
            Managers::of(&live).tidied(&[extra.path]);
        }
    }
}
