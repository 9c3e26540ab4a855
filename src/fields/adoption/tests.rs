use super::*;

fn entry(manager: &str, operation: &str, fields: Value) -> Value {
    json!({"manager": manager, "operation": operation, "apiVersion": "apps/v1", "time": "2026-01-01T00:00:00Z",
           "fieldsType": "FieldsV1", "fieldsV1": fields})
}

fn adopt(entries: &[Value]) -> Option<Value> {
    let body = json!({"apiVersion": "apps/v1", "metadata": {"labels": {"a": "b"}}, "spec": {"l": [{"name": "c", "image": "i"}]}});
    take_over(&json!({"metadata": {"managedFields": entries}}), &body)
}

fn item(field: &str) -> Value {
    json!({r#"k:{"name":"c"}"#: {".": {}, "f:name": {}, field: {}}})
}

#[test]
fn adoption_takes_the_writers_fields_and_spares_the_rest() {
    let spared = json!({"f:metadata": {"f:finalizers": {"v:\"x\"": {}}}, "f:spec": {"f:replicas": {}}});
    let taken = json!({"f:spec": {"f:l": item("f:image"), "f:paused": {}}});
    let mut written = spared.clone();
    unite(&mut written, taken.clone());

    let mut status = entry("helm", "Update", taken.clone());
    status["subresource"] = "status".into();
    let bystanders = [
        status,
        entry("kube-controller-manager", "Update", taken.clone()),
        entry("injector", "Apply", json!({"f:spec": {"f:l": item("f:env")}})),
        entry("labeller", "Update", json!({"f:metadata": {"f:labels": {}}})),
    ];
    assert_eq!(adopt(&bystanders), None);

    let after = [&bystanders[..], &[entry("helm", "Update", spared), entry("fedsync", "Apply", taken)]].concat();
    assert_eq!(adopt(&[&bystanders[..], &[entry("helm", "Update", written)]].concat()), Some(json!(after)));
    assert_eq!(adopt(&after), None);
}

#[test]
fn adoption_adds_to_the_entry_that_we_have() {
    let label = |name: &str| json!({"f:metadata": {"f:labels": {name: {}}}});
    assert_eq!(
        adopt(&[entry("fedsync", "Apply", label("f:z")), entry("kubectl", "Update", label("f:a"))]),
        Some(json!([entry("fedsync", "Apply", json!({"f:metadata": {"f:labels": {"f:a": {}, "f:z": {}}}}))]))
    );
}
