//! Kinds that lack a verb, and the ways of OpenShift's own API server.

use fedsync_e2e::*;

#[test]
fn a_kind_that_lacks_a_verb_is_named_as_unsupported_and_holds_up_no_deletion() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    a.proxy.refuse(
        |request| request.path.ends_with("/configmaps/settings"),
        415,
        "UnsupportedMediaType",
        "unknown format",
    );
    let _daemon = s.start();
    let review = manifest("authorization.k8s.io/v1", "LocalSubjectAccessReview", "ask", json!({}));
    for resource in [review, config_map("settings", "v1")] {
        let source = s.federate("web", json!({"resources": [resource]}));
        assert_contains(text(&source.wait_reason("a", "Invalid")["message"]), "is not supported");
        source.delete();
        source.wait_gone();
    }
}

#[test]
fn of_two_resources_for_one_kind_the_one_that_stores_it_is_used() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    a.install_crd(crd(&s.group(), "v1", "Template"));
    let path = format!("/apis/{}/v1", s.group());
    let mut document = a.request("GET", &path, None).ok();
    let processed = json!({"name": "processedtemplates", "kind": "Template", "namespaced": true, "verbs": ["create"]});
    document["resources"].as_array_mut().unwrap().insert(0, processed);
    a.proxy.answer(move |request| request.path == path, 200, &[], &document.to_string());
    let _daemon = s.start();
    let template = manifest(&format!("{}/v1", s.group()), "Template", "app", json!({"spec": {"size": 1}}));
    s.federate("web", json!({"resources": [template]})).wait_synced();
}

#[test]
fn a_right_that_validation_asks_for_is_waited_for() {
    let s = Scenario::new(&["a"]);
    let message = r#"Route "web" is invalid: spec.host: Forbidden: you do not have permission to set the host field of the route"#;
    let fault = s.member("a").proxy.refuse(Request::is_write, 422, "Invalid", message);
    let _daemon = s.start();
    let source = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    assert_eq!(source.wait_reason("a", "Forbidden")["state"], "Retrying");
    fault.release();
    source.wait_synced();
}
