//! SimpleSchema, the CRD that it gives, and which changes to it break instances.

use super::*;

fn types() -> Value {
    json!({
        "Name": "string | required=true",
        "Range": {"low": "integer | default=1", "high": "integer", "unit": {"name": "string | default=s"}},
        "Port": {"name": "string | required=true", "protocol": "string | default=TCP", "weight": "float | default=1"},
    })
}

fn crd_of(schema: Value) -> Value {
    let definition = compile(&[&app(with(json!({"types": types()}), schema), json!([]))]).unwrap();
    definition.crd(&json!({"type": "object"}), &json!({"type": "object"}), &json!([{"name": "Default"}]))
}

fn root(spec: Value) -> Value {
    crd_of(json!({"spec": spec}))["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take()
}

pub fn openapi(field: &str) -> Value {
    root(json!({"x": field}))["properties"]["spec"]["properties"]["x"].take()
}

#[test]
fn types_and_markers_become_openapi_without_defaults() {
    for (field, expected) in [
        (
            "string | default=\"a b\" description=\"say \\\"hi\\\" | \\d\"",
            json!({"type": "string", "description": "say \"hi\" | \\d\n\nDefault: \"a b\""}),
        ),
        (
            "integer|minimum=-1  maximum=5 enum=1,2",
            json!({"type": "integer", "minimum": -1, "maximum": 5, "enum": [1, 2]}),
        ),
        ("float | minimum=0.5", json!({"type": "number", "minimum": 0.5})),
        (
            "string | enum=\"a, b\" pattern=^[a b]+$ maxLength=3",
            json!({"type": "string", "enum": ["a", "b"], "pattern": "^[a b]+$", "maxLength": 3}),
        ),
        (
            "object | default={\"a\": [1, \"} \"]}",
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "description": r#"Default: {"a":[1,"} "]}"#}),
        ),
        (
            "[]boolean | uniqueItems=true minItems=1",
            json!({"type": "array", "items": {"type": "boolean"}, "minItems": 1, "x-kubernetes-list-type": "set"}),
        ),
        (
            "map[string][]string",
            json!({"type": "object", "additionalProperties": {"type": "array", "items": {"type": "string"}}}),
        ),
    ] {
        assert_eq!(openapi(field), expected, "{field}");
    }
}

#[test]
fn a_default_is_told_in_the_description_and_a_long_one_is_cut() {
    assert_eq!(openapi("boolean | default=false")["description"], "Default: false");
    assert_eq!(openapi("map[string]string | default={}")["description"], "Default: {}");
    let long = openapi(&format!("string | default={}", "x".repeat(5000)));
    assert_eq!(long["description"], format!("Default: \"{}...", "x".repeat(199)));
    let nested = &root(json!({"ingress": {"enabled": "boolean | default=true"}}))["properties"]["spec"];
    assert_eq!(nested["properties"]["ingress"]["properties"]["enabled"]["description"], "Default: true");
    assert_eq!((nested.get("description"), nested["properties"]["ingress"].get("description")), (None, None));
}

#[test]
fn only_a_list_key_has_its_default_stored() {
    let list = openapi("[]Port | listType=map listMapKey=name listMapKey=protocol");
    assert_eq!(list["x-kubernetes-list-map-keys"], json!(["name", "protocol"]));
    assert_eq!(
        list["items"]["properties"]["protocol"],
        json!({"type": "string", "default": "TCP", "description": "Default: \"TCP\""})
    );
    assert_eq!(list["items"]["properties"]["weight"].get("default"), None);
}

#[test]
fn a_field_with_a_default_is_not_required() {
    let schema = root(
        json!({"a": "string | required=true", "b": "string | required=true default=x", "c": "Name", "d": "[]Name"}),
    );
    assert_eq!(
        (&schema["required"], &schema["properties"]["spec"]["required"]),
        (&json!(["spec"]), &json!(["a", "c"]))
    );
    assert_eq!(root(json!({"b": "string | required=true default=x"}))["required"], Value::Null);
}

#[test]
fn defaults_are_applied_when_rendering() {
    let spec = json!({"n": "integer | default=2", "range": "Range", "port": "Port", "ports": "[]Port | default=[{\"name\": \"a\"}]", "byName": "map[string]Range"});
    let definition =
        compile(&[&app(json!({"spec": spec, "types": types()}), json!([config_map("a", json!("${schema.spec}"))]))])
            .unwrap();
    let mut member = Member::default();
    member.walk(&definition, json!({"n": 0, "byName": {"k": {"low": null, "unit": {"name": ""}}}}));
    let expected = json!({
        "n": 0,
        "range": {"low": 1, "unit": {"name": "s"}},
        "ports": [{"name": "a", "protocol": "TCP", "weight": 1}],
        "byName": {"k": {"low": 1, "unit": {"name": ""}}},
    });
    assert_eq!(member.object("a")["data"], expected);
}

#[test]
fn a_rule_sees_the_defaults_that_are_not_stored() {
    for (name, rule, expected) in [
        ("integer", "self%2 == 0", "self%2 == 0"),
        ("Range", "self.high > 0", "self.high > 0"),
        (
            "Range",
            "!has(self.high) || self.low <= self.high",
            "((!has(self.high)) || ((has(self.low) ? self.low : 1) <= self.high))",
        ),
        (
            "Range",
            "has(self.low) ? self.unit.name in ['s'] : false",
            r#"(true ? ((has(self.unit) && has(self.unit.name) ? self.unit.name : "s") in ["s"]) : false)"#,
        ),
        ("[]Port", "self.all(p, p.weight > -1.5)", "self.all(p, ((has(p.weight) ? p.weight : 1.0) > -1.5))"),
        ("map[string]Range", "self.all(k, self[k].low > 0)", "self.all(k, ((has(self[k].low) ? self[k].low : 1) > 0))"),
    ] {
        let validation = &openapi(&format!("{name} | validation=\"{rule}\""))["x-kubernetes-validations"][0];
        assert_eq!(*validation, json!({"rule": expected, "message": format!("failed rule: {rule}")}));
    }
}

#[test]
fn rewriting_a_rule_cannot_explode() {
    let rule = format!("{}0{} > 0", "self[".repeat(30), "].low".repeat(30));
    let schema = openapi(&format!("[]Range | validation=\"{rule}\""));
    assert!(schema.to_string().len() < 10_000);
}

#[test]
fn immutability_is_checked_from_the_root() {
    let schema = root(json!({"namespace": "string | immutable=true"}));
    let rule = "!(has(oldSelf.spec) && has(oldSelf.spec.__namespace__)) \
        || has(self.spec) && has(self.spec.__namespace__) && self.spec.__namespace__ == oldSelf.spec.__namespace__";
    assert_eq!(schema["x-kubernetes-validations"], json!([{"rule": rule, "message": "spec.namespace is immutable"}]));
}

#[test]
fn the_crd_has_the_names_and_columns_and_no_owner() {
    let plain = crd_of(json!({"shortNames": ["ap"], "metadata": {"labels": {"team": "a"}}}));
    assert_eq!(plain["metadata"], json!({"name": "apps.apps.fedsync.io", "labels": {"team": "a"}}));
    assert_eq!(
        plain["spec"]["names"],
        json!({"kind": "App", "listKind": "AppList", "plural": "apps", "singular": "app", "shortNames": ["ap"]})
    );
    assert_eq!(plain["spec"]["versions"][0]["additionalPrinterColumns"], json!([{"name": "Default"}]));

    let columns =
        [".status.host", ".status.revision"].map(|path| json!({"name": "A", "type": "string", "jsonPath": path}));
    let own = crd_of(json!({"status": {"host": "${cluster.name}"}, "additionalPrinterColumns": columns}));
    let columns = &own["spec"]["versions"][0]["additionalPrinterColumns"];
    assert_eq!(
        [&columns[0]["jsonPath"], &columns[1]["jsonPath"]],
        [".status.clusters[*].outputs.host", ".status.revision"]
    );
}

#[test]
fn a_bad_field_is_refused_with_its_path() {
    for (field, problem) in [
        ("strng", "unknown type `strng`"),
        ("map[int]string", "unknown type"),
        ("string | colour=red", "marker colour: unknown marker"),
        ("string | required", "marker `required` has no =value"),
        ("string | required=yes", "must be true or false"),
        ("string | default=a default=b", "given twice"),
        ("string | default=\"a", "quote is not closed"),
        ("string | minimum=1", "does not apply to type string"),
        ("string | pattern=(", "regular expression is not valid"),
        ("string | enum=a,b default=c", "default is not one of its enum"),
        ("string | pattern=^a default=b", "default does not match the pattern"),
        ("string | validation=\"self ==\"", "marker validation: syntax error"),
        ("integer | default=1.5", "default must be of type integer"),
        ("integer | default=one", "must be JSON of type integer"),
        ("integer | default=0 minimum=1", "default is below minimum=1"),
        ("integer | minimum=2 maximum=1", "minimum is above maximum"),
        ("[]string | default=[1]", "default[0] must be of type string"),
        ("[]string | default=[\"a\"", "not closed"),
        ("[]Port | listMapKey=name", "need each other"),
        ("[]Range | listType=map listMapKey=high", "required or has a default"),
        ("Port | default={}", "default.name is required"),
    ] {
        let message = refusal(&[&app(json!({"spec": {"a": {"b": field}}, "types": types()}), json!([]))]);
        assert!(message.starts_with("schema.spec.a.b: "), "{message}");
        assert_has(&message, problem);
    }
    let cyclic = json!({"types": {"A": {"b": "[]B"}, "B": {"a": "A"}}});
    assert_has(&refusal(&[&app(cyclic, json!([]))]), "types form a cycle: A -> B -> A");
    assert_has(&refusal(&[&app(json!({"spec": {"a": 5}}), json!([]))]), "schema.spec.a: must be a mapping, or a type");
}

fn changes(old: Value, new: Value) -> Vec<String> {
    let crd = |field: Value| crd_of(with(json!({"spec": {}}), json!({"spec": {"x": field}})));
    breaking_changes(&crd(old), &crd(new))
}

#[test]
fn what_would_break_stored_instances_is_found() {
    for (old, new, expected) in [
        (json!("string"), json!(null), "spec.x is removed"),
        (json!("string"), json!("integer"), "spec.x changes type from string to integer"),
        (json!(null), json!("Name"), "spec.x becomes required, and has no default"),
        (json!("Name | default=a"), json!("Name"), "spec.x becomes required, and has no default"),
        (json!({"y": "string"}), json!({"y": "Name"}), "spec.x.y becomes required, and has no default"),
        (json!("string | enum=a,b"), json!("string | enum=a,c"), "spec.x loses the enum value b"),
        (json!("string"), json!("string | enum=a"), "spec.x gets an enum"),
        (json!("string | pattern=a"), json!("string | pattern=b"), "spec.x gets a new pattern"),
        (json!("integer"), json!("integer | minimum=0"), "spec.x is tightened to minimum=0"),
        (json!("string | maxLength=5"), json!("string | maxLength=4"), "spec.x is tightened to maxLength=4"),
        (json!("integer"), json!("integer | validation=self>0"), "spec.x gets the rule self>0"),
        (json!("map[string]string"), json!("map[string]integer"), "spec.x[*] changes type from string to integer"),
        (json!("map[string]string"), json!({"y": "string"}), "spec.x is no longer a map"),
        (json!("object"), json!({"y": "string"}), "spec.x no longer takes any object"),
        (json!("[][]string"), json!("[]string"), "spec.x[] changes type from array to string"),
        (json!("[]string"), json!("[]string | uniqueItems=true"), "spec.x changes listType from atomic to set"),
        (
            json!("[]Port | listType=map listMapKey=name"),
            json!("[]Port | listType=map listMapKey=protocol"),
            "spec.x changes its listMapKey",
        ),
    ] {
        assert_eq!(changes(old, new), [expected]);
    }
    let before = crd_of(json!({}));
    assert_eq!(
        breaking_changes(&before, &crd_of(json!({"scope": "Cluster"}))),
        ["scope changes from Namespaced to Cluster"]
    );
    let mut after = before.clone();
    after["spec"]["versions"][0]["name"] = json!("v2");
    after["spec"]["names"]["kind"] = json!("APP");
    assert_eq!(breaking_changes(&before, &after), ["kind changes from App to APP", "apiVersion changes from v1 to v2"]);
}

#[test]
fn loosening_and_adding_break_nothing() {
    for (old, new) in [
        (json!(null), json!("Name | default=a immutable=true")),
        (json!(null), json!("Port")),
        (json!("Name"), json!("string")),
        (json!("integer"), json!("float")),
        (json!("string | default=a"), json!("string | default=b description=new minLength=0")),
        (json!("string | enum=a pattern=a maxLength=1 validation=true"), json!("string | enum=b,a maxLength=2")),
        (json!("float | minimum=1.0"), json!("float | minimum=1")),
        (json!("[]string | listType=set"), json!("[]string")),
        (json!("Range"), json!("object")),
    ] {
        assert_eq!(changes(old.clone(), new), [""; 0], "{old}");
    }
}
