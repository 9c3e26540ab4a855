//! Drift is put back, and other writers are not fought.

use fedsync_e2e::*;

fn assert_no_more_writes(s: &Scenario, member: &Link, daemon: &mut Daemon) {
    member.proxy.clear_log();
    s.barrier();
    daemon.restart();
    s.barrier();
    assert_eq!(member.proxy.writes(), []);
}

#[test]
fn our_fields_are_put_back_and_the_fields_of_others_stay() {
    let s = Scenario::new(&["a"]);
    s.disable_backoff();
    let a = s.member("a");
    let mut daemon = s.start();
    let source = s.federate(
        "web",
        json!({"resources": [config_map("settings", "v1"), deployment("web", "example.com/web:1", 2)]}),
    );
    source.wait_synced();
    let uid = a.uid("ConfigMap", "settings");

    a.patch("ConfigMap", "settings", json!({"data": {"value": "drift", "theirs": "kept"}}));
    let repaired = a.wait_field("ConfigMap", "settings", "/data/value", json!("v1"));
    assert_eq!(repaired["data"]["theirs"], "kept");
    a.patch("ConfigMap", "settings", json!({"metadata": {"labels": {"fedsync.io/federation": null}}}));
    a.wait_field("ConfigMap", "settings", "/metadata/labels/fedsync.io~1federation", json!(s.id));
    assert_eq!(a.uid("ConfigMap", "settings"), uid);
    a.delete("ConfigMap", "settings");
    a.wait_exists("ConfigMap", "settings");
    a.patch("Deployment", "web/scale", json!({"spec": {"replicas": 7}}));
    a.wait_field("Deployment", "web", "/spec/replicas", json!(2));
    daemon.wait_metric("fedsync_drift_corrections_total", &[("member", "a")], 4.0);

    daemon.stop();
    a.patch("ConfigMap", "settings", json!({"data": null}));
    let containers = json!({"containers": [{"name": "web", "image": "example.com/other"}]});
    a.patch("Deployment", "web", json!({"spec": {"template": {"spec": containers}}}));
    daemon.respawn();
    a.wait_field("ConfigMap", "settings", "/data/value", json!("v1"));
    a.wait_field("Deployment", "web", "/spec/template/spec/containers/0/image", json!("example.com/web:1"));
    assert_no_more_writes(&s, &a, &mut daemon);
}

#[test]
fn the_only_field_of_a_free_form_map_is_put_back() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    a.install_crd(crd(&s.group(), "v1", "Widget"));
    let mut daemon = s.start();
    let widget = merged(crate::recovery_signals::widget(&s, "v1", 1), json!({"spec": {"paint": {"colour": "red"}}}));
    s.federate("w", json!({"resources": [widget]})).wait_synced();
    let kind = format!("{}/v1/Widget", s.group());
    for colour in [json!("green"), Value::Null] {
        a.patch(&kind, "w", json!({"spec": {"paint": {"colour": colour}}}));
        a.wait_field(&kind, "w", "/spec/paint/colour", json!("red"));
    }
    assert_no_more_writes(&s, &a, &mut daemon);
}

#[test]
fn repeated_drift_backs_off_and_names_the_other_writer() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let source = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    source.wait_synced();
    let fighting = wait_for("the fight to show", || {
        a.patch_as("rival", "ConfigMap", "settings", json!({"data": {"value": "theirs"}}));
        Some(source.member("a")).filter(|status| status["reason"] == "Conflict").ok_or_else(String::new)
    });
    assert_contains(text(&fighting["message"]), "\"rival\"");
    a.wait_field("ConfigMap", "settings", "/data/value", json!("v1"));
    source.wait_synced();
}

#[test]
fn an_autoscaler_keeps_its_replicas_for_as_long_as_it_exists() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    a.create(deployment("web", "example.com/web:1", 5));
    a.create(json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"maxReplicas": 9, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}},
    }));
    let source = s.federate("web", json!({"adopt": true, "resources": [deployment("web", "example.com/web:1", 2)]}));
    source.wait_synced();
    assert_eq!(a.get("Deployment", "web")["spec"]["replicas"], 5);
    a.patch_as("kube-controller-manager", "Deployment", "web/scale", json!({"spec": {"replicas": 7}}));
    assert_no_more_writes(&s, &a, &mut daemon);

    source.edit(json!({"resources": [deployment("web", "example.com/web:2", 2)]}));
    let updated =
        a.wait_field("Deployment", "web", "/spec/template/spec/containers/0/image", json!("example.com/web:2"));
    assert_eq!(updated["spec"]["replicas"], 7);
    source.wait_synced();
    assert_no_more_writes(&s, &a, &mut daemon);

    a.delete("HorizontalPodAutoscaler", "web");
    a.wait_field("Deployment", "web", "/spec/replicas", json!(2));
}

#[test]
fn what_controllers_and_webhooks_fill_in_is_not_drift() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mutator = Webhook::start(|_| Webhook::patch(json!([{"op": "add", "path": "/data/value", "value": "mutated"}])));
    mutator.mutate(&a, &["configmaps"]);
    let hook = |bundle: Value, name: &str| {
        json!({"name": name, "admissionReviewVersions": ["v1"], "sideEffects": "None",
               "clientConfig": {"url": "https://127.0.0.1:1/", "caBundle": bundle}})
    };
    let placed = |object: Value| merged(object, json!({"metadata": {"namespace": s.id}}));
    let resources = |label: &str| {
        let objects = [
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": s.id},
                   "webhooks": [hook(json!(""), "empty.example.com"), hook(Value::Null, "absent.example.com")]}),
            placed(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}})),
            placed(json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token",
                          "metadata": {"name": "token", "annotations": {"kubernetes.io/service-account.name": "robot"}}})),
            placed(config_map("settings", "v1")),
        ];
        json!({"resources": objects.map(|object| merged(object, json!({"metadata": {"labels": {"round": label}}})))})
    };
    let mut daemon = s.start();
    let source = s.federate_cluster("base", resources("1"));
    source.wait_synced();

    let token = a.wait("Secret", "token", |secret| secret["data"]["token"].is_string())["data"]["token"].clone();
    a.patch_as("tokens", "ServiceAccount", "robot", json!({"secrets": [{"name": "token"}]}));
    let mut hooks = a.get("ValidatingWebhookConfiguration", &s.id)["webhooks"].take();
    hooks.as_array_mut().unwrap().iter_mut().for_each(|hook| hook["clientConfig"]["caBundle"] = json!("aW5qZWN0ZWQ="));
    a.patch_as("injector", "ValidatingWebhookConfiguration", &s.id, json!({"webhooks": hooks}));
    assert_no_more_writes(&s, &a, &mut daemon);

    source.edit(resources("2"));
    source.wait_synced();
    assert_eq!(a.get("ValidatingWebhookConfiguration", &s.id)["webhooks"], hooks);
    assert_eq!(a.get("ServiceAccount", "robot")["secrets"], json!([{"name": "token"}]));
    assert_eq!(a.get("Secret", "token")["data"]["token"], token);
    assert_eq!(a.get("ConfigMap", "settings")["data"]["value"], "mutated");
}

#[test]
fn a_create_only_field_keeps_its_live_value() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let spec = |value, seed| {
        let resource = merged(config_map("settings", value), json!({"data": {"seed": seed}}));
        json!({"resources": [resource], "createOnly": [{"target": {"kind": "ConfigMap"}, "paths": ["/data/seed"]}]})
    };
    let source = s.federate("web", spec("v1", json!(1)));
    source.wait_reason("a", "Invalid");
    source.edit(spec("v1", json!("first")));
    source.wait_synced();
    assert_eq!(a.get("ConfigMap", "settings")["data"]["seed"], "first");
    a.patch("ConfigMap", "settings", json!({"data": {"seed": "theirs"}}));
    source.edit(spec("v1", json!("second")));
    source.wait_synced();
    assert_no_more_writes(&s, &a, &mut daemon);

    source.edit(spec("v2", json!("second")));
    source.wait_synced();
    assert_eq!(a.get("ConfigMap", "settings")["data"], json!({"value": "v2", "seed": "theirs"}));
}

#[test]
pub fn a_suspended_copy_or_member_keeps_its_hotfix() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let _daemon = s.start();
    let source = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    source.wait_synced();
    let hotfix = json!({"data": {"value": "hotfix"}});
    a.patch(
        "ConfigMap",
        "settings",
        merged(hotfix.clone(), json!({"metadata": {"annotations": {"fedsync.io/suspend": "true"}}})),
    );
    s.host.annotate("MemberCluster", "b", "fedsync.io/suspend", json!("true"));
    source.wait_state("b", "Suspended");
    b.patch("ConfigMap", "settings", hotfix);

    source.edit(json!({"resources": [config_map("settings", "v2")]}));
    source.wait_state("a", "Suspended");
    s.barrier_on(&["a"]);
    for member in [&a, &b] {
        assert_eq!(member.get("ConfigMap", "settings")["data"]["value"], "hotfix");
    }
    a.annotate("ConfigMap", "settings", "fedsync.io/suspend", Value::Null);
    s.host.annotate("MemberCluster", "b", "fedsync.io/suspend", Value::Null);
    source.wait_synced();
    for member in [&a, &b] {
        assert_eq!(member.get("ConfigMap", "settings")["data"]["value"], "v2");
    }
}

#[test]
fn a_job_loses_its_time_to_live_so_that_it_is_not_run_again() {
    let s = Scenario::with_workloads(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "example.com/c"}]});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"},
                     "spec": {"ttlSecondsAfterFinished": 0, "template": {"spec": pod}}});
    let source = s.federate("job", json!({"resources": [job]}));
    assert_contains(text(&member_status(&source.wait_synced(), "a")["warnings"][0]), "ttlSecondsAfterFinished");
    assert_eq!(a.get("Job", "once")["spec"]["ttlSecondsAfterFinished"], Value::Null);

    a.kubelet().end_job("once", true);
    source.wait_ready();
    assert_no_more_writes(&s, &a, &mut daemon);
}
