//! `api-errors.jsonl` holds replies recorded from kube-apiserver 1.34.3. Its `expect` is model-labelled.

use base64::{Engine, prelude::BASE64_STANDARD};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::model::{GroupKind, UNIT};

fn recorded() -> impl Iterator<Item = Value> {
    include_str!("api-errors.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

fn replay(line: &Value) -> Option<Failure> {
    let path = line["request"]["path"].as_str().unwrap().split('?').next().unwrap();
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    let (group, version, rest) = match &segments[..] {
        ["api", version, rest @ ..] => ("", version, rest),
        ["apis", group, version, rest @ ..] => (*group, version, rest),
        _ => panic!("{path}"),
    };
    let (namespace, rest) = match rest {
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
        _ => ("", rest),
    };
    let (plural, name) = (rest.first().copied().unwrap_or_default(), rest.get(1).copied().unwrap_or_default());
    let verb = match line["request"]["method"].as_str().unwrap() {
        "PATCH" => Verb::Apply,
        "POST" => Verb::Create,
        "DELETE" => Verb::Delete,
        _ if name.is_empty() => Verb::List,
        _ => Verb::Get,
    };
    let kind = if plural == "secrets" { "Secret" } else { "Thing" };
    let resource = Resource::new(group, version, kind, plural, !namespace.is_empty());
    let refusal = Refusal::Http {
        code: line["code"].as_u64().unwrap() as u16,
        body: line["body"].as_str().map_or_else(|| line["body"].to_string(), str::to_owned).into(),
        retry_after: line["retry_after"].to_string().trim_matches('"').parse().ok().map(Duration::from_secs),
    };
    classify(&refusal, &Attempt { verb, resource: &resource, namespace, name, identity: None, sensitive: None })
}

fn named(name: &str) -> Failure {
    replay(&recorded().find(|line| line["name"] == name).unwrap()).unwrap()
}

fn status(message: &str) -> String {
    json!({"kind": "Status", "status": "Failure", "message": message}).to_string()
}

/// Classifies a reply about the ConfigMap `shop/a`, written as `tenant`.
fn answer(verb: Verb, code: u16, body: &str, sensitive: Option<&Value>) -> Option<Failure> {
    let resource = Resource::new("", "v1", "ConfigMap", "configmaps", true);
    let identity = Arc::from("tenant");
    let attempt =
        Attempt { verb, resource: &resource, namespace: "shop", name: "a", identity: Some(&identity), sensitive };
    classify(&Refusal::Http { code, body: body.to_owned().into(), retry_after: None }, &attempt)
}

#[test]
fn every_recorded_refusal_gets_its_reason() {
    let refusals: Vec<Value> = recorded().filter(|line| line["code"].as_u64() >= Some(400)).collect();
    assert_eq!(refusals.len(), 124);
    for line in refusals {
        assert_eq!(replay(&line).map(|failure| failure.reason.as_str()), line["expect"].as_str(), "{}", line["name"]);
    }
}

#[test]
fn the_manual_gives_every_reason_its_cause_retry_and_fix() {
    for reason in Reason::ALL {
        let start = format!("| `{reason}` |");
        let row = include_str!("../../../docs/reference/reasons.md").lines().find(|line| line.starts_with(&start));
        let cells = row.unwrap_or_default().split('|').filter(|cell| !cell.trim().is_empty());
        assert_eq!(cells.count(), 4, "docs/reference/reasons.md needs a whole row for {reason}");
    }
}

#[test]
fn the_scope_is_what_the_cause_holds_back() {
    for (name, scope) in [
        ("quota-count", "quota q1/q"),
        ("quota-status-unknown", "quota q3/q"),
        ("rbac-no-patch-grouped", "patch deployments.apps in rb"),
        ("rbac-patch-without-create", "create configmaps in rb"),
        ("rbac-cluster-scoped", "patch namespaces"),
        ("rbac-no-list", "list configmaps"),
        ("rbac-escalation-role", "escalate roles.rbac.authorization.k8s.io in esc"),
        ("namespace-missing", "namespace absent"),
        ("namespace-terminating", "namespace term"),
        ("webhook-timeout", "webhook live.example.com"),
        ("conversion-webhook-down", "webhook converting Conv.probe.example.com"),
        ("unauthorized", "cluster"),
        ("apf-too-many-requests", "cluster"),
        ("webhook-deny-429", "object"),
        ("etcd-unresponsive", "object"),
    ] {
        assert_eq!(named(name).scope.to_string(), scope, "{name}");
    }
    assert_eq!(named("crd-terminating").scope, Scope::Kind(GroupKind::new("probe.example.com", "Thing")));
}

#[test]
fn a_refused_impersonation_is_our_own_missing_right() {
    let scope = |words: &str| answer(Verb::Apply, 403, &status(words), None).unwrap().scope.to_string();
    let denial = |verb: &str, resource: &str| {
        format!(
            r#"{resource} "a" is forbidden: User "u" cannot {verb} resource "{resource}" in API group "" in the namespace "shop""#
        )
    };
    assert_eq!(scope(&denial("impersonate", "serviceaccounts")), "impersonate serviceaccounts in shop");
    assert_eq!(scope(&denial("patch", "configmaps")), "patch configmaps in shop as tenant");
}

#[test]
fn hints_say_when_a_retry_can_pass() {
    assert_eq!(named("apf-too-many-requests").hint, Hint::RetryAfter(Duration::from_secs(1)));
    assert_eq!(named("quota-status-unknown").hint, Hint::None);
    let words = "pods \"a\" is forbidden: exceeded quota: q, requested: cpu=500m,cpu.x=1Ki, \
                 used: cpu.x=0,cpu=1, limited: cpu=1200m,cpu.x=1";
    let shortage =
        |resource: &str, requested, used, limit| Shortage { resource: resource.into(), requested, used, limit };
    assert_eq!(
        answer(Verb::Apply, 403, &status(words), None).unwrap().hint,
        Hint::Quota([shortage("cpu", UNIT / 2, UNIT, 1_200_000_000), shortage("cpu.x", 1024 * UNIT, 0, UNIT)].into())
    );
}

#[test]
fn other_wordings_and_echoes_of_other_errors_do_not_mislead() {
    use Reason::*;
    let invalid = |cause: &str| format!(r#"Thing "a" is invalid: {cause}"#);
    for (code, words, reason) in [
        (403, r#"roles "x is forbidden: exceeded quota: q" is forbidden: User "u" cannot patch resource "roles" in API group "r""#.into(), Forbidden),
        (403, r#"pods "a" is forbidden: User "u" cannot patch resource "pods" in API group "": requires one of ["container.pods.update"]"#.into(), Forbidden),
        (403, "access denied by the gateway".into(), Forbidden),
        (403, r#"admission webhook "w" denied the request: pods "a" is forbidden: exceeded quota: q"#.into(), PolicyDenied),
        (401, r#"pods "a" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no"#.into(), PolicyDenied),
        (413, r#"pods "a" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: big"#.into(), PolicyDenied),
        (403, r#"pods "a" is forbidden: ValidatingAdmissionPolicy 'p' denied request: exceeded quota: q"#.into(), PolicyDenied),
        (403, r#"pods "a" is forbidden: no PriorityClass with name high was found"#.into(), DependencyMissing),
        (403, r#"pods "a" is forbidden: insufficient quota to match these scopes: [{PriorityClass In [x]}]"#.into(), QuotaExceeded),
        (405, "create not allowed while custom resource definition is terminating".into(), KindNotServed),
        (422, invalid(r#"metadata.labels: Invalid value: "x\": field is immutable": not a label"#), Invalid),
        (422, invalid(r#"spec.immutable: Unsupported value: "x": supported values: "immutable""#), Invalid),
        (422, invalid(r#"spec.x: Invalid value: core.X{Immutable:true}: must be set"#), Invalid),
        (422, invalid(r#"spec.x: Invalid value: "port is already allocated": must be a number"#), Invalid),
        (422, invalid("spec.name: Too long: may not be more than 63 bytes"), Invalid),
        (422, invalid("metadata.annotations: Too long: must have at most 262144 bytes"), TooLarge),
        (422, invalid(r#"roleRef: Invalid value: rbac.RoleRef{Kind:"Role", Name:"b"}: cannot change roleRef"#), Immutable),
        (422, invalid("parameters: Forbidden: updates to parameters are forbidden."), Immutable),
        (422, invalid(r#"spec.clusterIPs: Invalid value: []string{"10.0.0.5"}: failed to allocate IP 10.0.0.5: provided IP is already allocated"#), AddressInUse),
        (429, "storage is (re)initializing".into(), ServerError),
        (500, "Internal error occurred: failed to allocate a nodePort: range is full".into(), AddressInUse),
        (500, "failed to create typed patch object (a): .x: conversion webhook for a/v1, Kind=B failed: y".into(), Invalid),
        (500, "failed to convert new object to proper version: conversion webhook for a/v1, Kind=B failed: EOF".into(), WebhookUnavailable),
        (500, "failed to create typed live object (a): .x: field not declared in schema".into(), ServerError),
        (500, "etcdserver: mvcc: database space exceeded".into(), ServerError),
        (418, "something new".into(), Unknown),
    ] {
        let words: String = words;
        assert_eq!(answer(Verb::Apply, code, &status(&words), None).unwrap().reason, reason, "{words}");
    }
}

#[test]
fn an_object_that_is_also_invalid_is_not_called_immutable() {
    let body = json!({"kind": "Status", "message": "x", "details": {"causes": [
        {"field": "spec.selector", "message": "Invalid value: {}: field is immutable"},
        {"field": "spec.replicas", "message": "Invalid value: -1: must be greater than or equal to 0"},
    ]}});
    assert_eq!(answer(Verb::Apply, 422, &body.to_string(), None).unwrap().reason, Reason::Invalid);
}

#[test]
fn only_the_api_server_can_say_that_an_object_is_absent_or_invalid() {
    let reason = |verb, code, body: &str| answer(verb, code, body, None).map(|failure| failure.reason);
    let not_found = |patch: Value| {
        let mut status = json!({
            "kind": "Status", "status": "Failure", "reason": "NotFound", "message": r#"configmaps "a" not found"#,
            "details": {"name": "a", "kind": "configmaps"},
        });
        json_patch::merge(&mut status, &patch);
        status.to_string()
    };
    for verb in [Verb::Get, Verb::Delete, Verb::Patch] {
        assert_eq!(reason(verb, 404, &not_found(json!({}))), None);
        for look_alike in [
            json!({"kind": null}),
            json!({"reason": null}),
            json!({"details": null}),
            json!({"details": {"name": "b"}}),
            json!({"details": {"kind": "routes"}}),
            json!({"details": {"group": "gateway.example.com"}}),
            json!({"message": r#"namespaces "shop" not found"#, "details": {"name": "shop", "kind": "namespaces"}}),
        ] {
            assert!(reason(verb, 404, &not_found(look_alike.clone())).is_some(), "{verb:?} {look_alike}");
        }
        assert!(reason(verb, 404, &status(r#"clusters.example.com "a" not found"#)).is_some());
        assert!(reason(verb, 404, &status(r#"admission webhook "w" denied the request: not found"#)).is_some());
        assert_eq!(reason(verb, 404, r#"{"message": "no Route matched"}"#), Some(Reason::Unknown));
    }
    assert_eq!(reason(Verb::Apply, 400, "<html>plain HTTP sent to an HTTPS port</html>"), Some(Reason::Unknown));
    assert_eq!(reason(Verb::Apply, 422, "[1]"), Some(Reason::Unknown));
    let gateway = answer(Verb::Apply, 502, "<html>\n<style>a{}</style><h1>Bad Gateway</h1></html>", None).unwrap();
    assert_eq!((gateway.reason, &*gateway.message), (Reason::ServerError, "HTTP 502: Bad Gateway"));
}

fn secret(value: &str) -> Value {
    json!({"kind": "Secret", "metadata": {"name": "a"}, "data": {"pin": BASE64_STANDARD.encode(value)}})
}

fn shown(words: &str, body: &Value) -> String {
    answer(Verb::Apply, 400, &status(words), Some(body)).unwrap().message.to_string()
}

#[test]
fn secret_values_are_left_out_in_every_form() {
    let body = secret("hunter2\"<é\n");
    for (echo, expected) in [
        ("pin hunter2\"<é is weak", "pin [redacted] is weak"),
        (r#"pin "hunter2\"<é\n" is weak"#, r#"pin "[redacted]" is weak"#),
        (r#"pin "hunter2\"\u003cé\n" is weak"#, r#"pin "[redacted]" is weak"#),
        ("pin aHVudGVyMiI8w6kK is weak", "pin [redacted] is weak"),
        ("pin aHVudGVyMi... is weak", "pin [redacted]... is weak"),
        ("pin 68756e74657232 is weak", "pin [redacted] is weak"),
        ("pin hunter2 is weak", "pin [redacted] is weak"),
        ("pin [104 117 110 116] is weak", "pin [redacted] is weak"),
        ("pin []byte{0x68, 0x75} is weak", "pin []byte[redacted] is weak"),
        ("was b2xkLXBpbg== before", "was [redacted] before"),
        ("was map[pin:old] before", "was [redacted] before"),
        (r#"was {"data":{"pin":"o}ld"}} before"#, "was [redacted] before"),
        (r#"data[pin]: Invalid value: "old": too short"#, "data[pin]: Invalid value: [redacted]: too short"),
        ("may not change\n@@ -1 +1 @@\n- \"old\"\n+ \"new\"", "may not change [redacted]"),
        ("may not change\n  core.PodSpec{\n- \tValue: \"old\",\n  }", "may not change [redacted]"),
        (r#"label "team" is required"#, r#"label "team" is required"#),
    ] {
        let head = r#"admission webhook "w" denied the request: "#;
        assert_eq!(shown(&format!("{head}{echo}"), &body), format!("{head}{expected}"));
    }
    assert_eq!(shown("7 is not 17", &secret("7")), "[redacted] is not 17");
    let workload = json!({"spec": {"env": [{"value": "postgres://app:s3cr3t@db"}]}});
    assert_eq!(shown("found s3cr3t in env", &workload), "found [redacted] in env");
}

#[test]
fn a_secret_is_redacted_even_without_its_body() {
    let message = named("secret-wrong-type-echoes-value").message;
    assert!(message.ends_with(".stringData.pin: expected string, got [redacted]"), "{message}");
    assert!(named("wrong-type-configmap-value").message.ends_with("{Value:1}"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_echo_of_a_value_survives(value in "[A-Z0-9][!-~é]{3,40}", before in "\\PC{0,20}", after in "\\PC{0,20}") {
        for echo in [value.clone(), BASE64_STANDARD.encode(&value), format!("{value:?}")] {
            let message = shown(&format!("said {before}{echo}{after}"), &secret(&value));
            prop_assert!(!message.contains(&echo) && !message.contains(&value), "{message}");
        }
    }

    #[test]
    fn any_reply_to_a_write_is_a_failure_with_a_message(code in 400u16..600, words in "(\\PC|[\"{\\[\\\\:\n]){0,80}") {
        for body in [status(&words), status(&format!("X \"a\" is invalid: f: Invalid value: {words}")), words.clone()] {
            prop_assert!(answer(Verb::Apply, code, &body, Some(&secret(&words))).is_some_and(|failure| failure.message.len() <= 1024));
        }
    }
}
