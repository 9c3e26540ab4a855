use serde_json::json;

use super::*;

fn manifest() -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {"image": "a", "open": []}})
}

/// The copy with `patch` merged into its spec, which `manager` then claims. fedsync keeps the rest.
fn copy(manager: &str, patch: Value) -> Value {
    let mut object = manifest();
    json_patch::merge(&mut object["spec"], &patch);
    let entry = |name: &str, operation: &str, is_patched: bool| {
        let names = object["spec"].as_object().unwrap().keys();
        let own = names.filter(|it| is_patched == (manager != "fedsync" && patch.get(it).is_some()));
        let fields: Value = own.map(|it| (format!("f:{it}"), json!({}))).collect();
        json!({"manager": name, "operation": operation, "apiVersion": "example.com/v1", "fieldsV1": {"f:spec": fields}})
    };
    object["metadata"]["managedFields"] = json!([entry("fedsync", "Apply", false), entry(manager, "Update", true)]);
    object
}

/// What is known of the copy once it is compared with the manifest.
fn compared(object: &Value) -> Values {
    let findings = Findings::of(&canonical(&manifest()), &[], object, false);
    Values { state: State::Differs(findings.into()), ..Values::new(object, &Managers::of(object), None, 0) }
}

fn baseline(reply: &Value, strict: bool) -> Baseline {
    Baseline::new(&canonical(&manifest()), &[], reply, false, strict)
}

#[test]
fn a_dry_run_is_spent_only_on_what_the_member_may_have_done() {
    for (manager, patch, repair, strict) in [
        ("fedsync", json!({}), Need::Nothing, Need::Nothing),
        ("fedsync", json!({"image": "mirror/a"}), Need::DryRun, Need::DryRun),
        ("operator", json!({"image": "b"}), Need::Write, Need::Write),
        ("operator", json!({"open": [{}]}), Need::Write, Need::Write),
        ("operator", json!({"more": 1}), Need::Nothing, Need::Nothing),
        ("kubectl-edit", json!({"more": 1}), Need::Nothing, Need::Write),
    ] {
        let values = compared(&copy(manager, patch.clone()));
        assert_eq!((values.need(false), values.need(true)), (repair, strict), "{patch} by {manager}");
    }
}

#[test]
fn the_member_s_answer_excuses_just_the_difference_that_it_had() {
    let answer = baseline(&copy("fedsync", json!({"image": "mirror/a"})), false);
    for (image, need) in [("mirror/a", Need::Nothing), ("a", Need::Nothing), ("mirror/b", Need::Write)] {
        let mut values = compared(&copy("fedsync", json!({"image": image})));
        values.set_baseline(answer);
        assert_eq!(values.need(false), need, "{image}");
    }
}

#[test]
fn strict_does_not_fight_for_an_addition_that_outlasted_its_write() {
    let stubborn = copy("kubectl-edit", json!({"more": 1}));
    for (object, need) in [(&stubborn, Need::Nothing), (&copy("kubectl-edit", json!({"other": 1})), Need::Write)] {
        let mut values = compared(object);
        values.set_baseline(baseline(&stubborn, true));
        assert_eq!(values.need(true), need);
    }
}

#[test]
fn a_warning_names_a_few_additions_and_none_of_their_values() {
    let values = compared(&copy("kubectl-edit", json!({"a": "secret", "b": 1, "c": 1, "d": 1, "e": 1})));
    assert_eq!(values.additions(), Some("kubectl-edit added spec.a, spec.b, spec.c and 2 more"));
}
