//! Templates, expressions and health: what a source is made from, and when it counts as ready.

use fedsync_e2e::*;

fn from(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "name": name})
}

fn labelled(object: Value, labels: Value) -> Value {
    merged(object, json!({"metadata": {"labels": labels}}))
}

#[test]
fn a_changed_template_reaches_every_source_and_writes_only_what_changed() {
    let s = Scenario::new(&["a", "b"]);
    let (a, other) = (s.member("a"), s.add_namespace("other"));
    let marks = json!({"metadata": {
        "annotations": {"meta.helm.sh/release-name": "web", "argocd.argoproj.io/tracking-id": "web:/ConfigMap:x/y", "team": "blue"},
        "labels": {"kustomize.toolkit.fluxcd.io/name": "apps"},
    }});
    s.host.apply(merged(config_map("settings", "v1"), marks));
    let daemon = s.start();
    let spec = |cluster: &str| {
        json!({"from": [from("ConfigMap", "settings")], "resources": [config_map("inline", "v1")],
               "placement": {"clusters": [cluster]}})
    };
    let (first, second) = (s.federate("first", spec("a")), s.federate("second", spec("b")));
    let revision = first.wait_synced()["status"]["revision"].take();
    second.wait_synced();
    let metadata = a.get("ConfigMap", "settings")["metadata"].take();
    assert_eq!(metadata["annotations"]["team"], "blue");
    assert!(
        !["helm.sh", "argoproj.io", "fluxcd.io"].iter().any(|tool| metadata.to_string().contains(tool)),
        "{metadata}"
    );

    // A template is looked for in the source's own namespace.
    s.federate_in(&other, "third", spec("a")).wait_condition("Synced", "TemplateMissing");

    a.proxy.clear_log();
    s.host.annotate("ConfigMap", "settings", "meta.helm.sh/release-name", json!("renamed"));
    s.barrier();
    assert_eq!(a.proxy.writes(), []);

    s.host.patch("ConfigMap", "settings", json!({"data": {"value": "v2"}}));
    for member in s.members() {
        member.wait_field("ConfigMap", "settings", "/data/value", json!("v2"));
    }
    first.wait(|source| source["status"]["revision"] != revision);
    assert_eq!(a.proxy.writes().len(), 1, "{:#?}", a.proxy.writes());
    assert!(daemon.metric("fedsync_repropagations_total", &[("trigger", "template")]) >= 1.0);
    assert_eq!(s.host.proxy.writes_to("/configmaps/settings"), []);
}

#[test]
fn a_missing_template_deletes_nothing_but_a_shrinking_selector_does() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    s.host.apply(config_map("named", "v1"));
    s.host.apply(labelled(config_map("shared", "v1"), json!({"share": "yes"})));
    let _daemon = s.start();
    let selected = json!({"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": {"share": "yes"}}, "optional": true});
    let web = s.federate("web", json!({"from": [from("ConfigMap", "named"), selected]}));
    web.wait_synced();
    let uid = a.uid("ConfigMap", "named");

    s.host.delete("ConfigMap", "named");
    assert_contains(text(&web.wait_condition("Synced", "TemplateMissing")["message"]), "named");
    s.barrier();
    assert!(a.exists("ConfigMap", "named") && a.exists("ConfigMap", "shared"));

    s.host.apply(config_map("named", "v2"));
    a.wait_field("ConfigMap", "named", "/data/value", json!("v2"));
    assert_eq!(a.uid("ConfigMap", "named"), uid);

    s.host.patch("ConfigMap", "shared", json!({"metadata": {"labels": null}}));
    a.wait_gone("ConfigMap", "shared");
    web.wait_synced();
}

#[test]
fn a_secret_is_a_template_only_once_it_is_exported() {
    let s = Scenario::new(&["a"]);
    s.host.apply(manifest("v1", "Secret", "login", json!({"data": {"password": "aHVudGVyMg=="}})));
    let _daemon = s.start();
    let web = s.federate("web", json!({"from": [from("Secret", "login")]}));
    assert_contains(text(&web.wait_condition("Synced", "TemplateMissing")["message"]), "fedsync.io/export");
    assert!(!s.member("a").exists("Secret", "login"));

    s.host.patch("Secret", "login", json!({"metadata": {"labels": {"fedsync.io/export": "true"}}}));
    let copy = s.member("a").wait_field("Secret", "login", "/data/password", json!("aHVudGVyMg=="));
    assert_eq!(copy["metadata"]["labels"]["fedsync.io/export"], Value::Null);
}

#[test]
fn a_kind_that_may_not_be_read_on_the_host_recovers_once_it_may() {
    let s = Scenario::new(&["a"]);
    s.host.apply(manifest("v1", "ServiceAccount", "robot", json!({})));
    s.host.identity.set_rules(&[
        rule(&["fedsync.io", "apiextensions.k8s.io", "coordination.k8s.io"], &["*"], &["*"]),
        rule(&[""], &["events", "namespaces"], &["*"]),
    ]);
    let _daemon = s.start();
    let web = s.federate("web", json!({"from": [from("ServiceAccount", "robot")]}));
    assert_contains(text(&web.wait_condition("Synced", "Forbidden")["message"]), "serviceaccounts");

    s.host.identity.allow_everything();
    web.wait_synced();
    assert!(s.member("a").exists("ServiceAccount", "robot"));
}

#[test]
fn a_terminal_failure_is_cleared_by_a_fix_in_the_template() {
    let s = Scenario::new(&["a"]);
    s.disable_backoff();
    s.host.apply(config_map("settings", "v1"));
    s.host.apply(deployment("web", "web:1", 1));
    let _daemon = s.start();

    let patch = json!([{"op": "replace", "path": "/data/extra", "value": "set"}]);
    let patched =
        s.federate("patched", json!({"from": [from("ConfigMap", "settings")], "overrides": [{"patch": patch}]}));
    assert_contains(text(&patched.wait_reason("a", "RenderFailed")["message"]), "/data/extra");
    s.host.patch("ConfigMap", "settings", json!({"data": {"extra": ""}}));
    patched.wait_synced();

    // The selector is valid only if the pods have its label.
    let narrowed = json!({"spec": {"selector": {"matchLabels": {"tier": "web"}}}});
    let template = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let refused = s.federate("refused", json!({"from": [template], "overrides": [{"merge": narrowed}]}));
    refused.wait_reason("a", "Invalid");
    s.host.patch("Deployment", "web", json!({"spec": {"template": {"metadata": {"labels": {"tier": "web"}}}}}));
    refused.wait_synced();
}

#[test]
fn what_the_host_allocated_is_dropped_and_what_the_member_allocates_survives() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let service = |name, spec| {
        manifest("v1", "Service", name, merged(json!({"spec": {"ports": [{"port": 80}]}}), json!({"spec": spec})))
    };
    s.host.create(service("front", json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"})));
    s.host.create(service("node", json!({"type": "NodePort"})));
    s.host.create(service("headless", json!({"clusterIP": "None", "selector": {"app": "db"}})));
    s.host.create(manifest("v1", "PersistentVolumeClaim", "data", json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": "host-pv"},
    })));
    let _daemon = s.start();
    let templates =
        [("Service", "front"), ("Service", "node"), ("Service", "headless"), ("PersistentVolumeClaim", "data")];
    let web = s.federate("web", json!({"from": templates.map(|(kind, name)| from(kind, name))}));
    web.wait_synced();

    for name in ["front", "node"] {
        let ours = a.get("Service", name)["metadata"]["managedFields"].to_string();
        assert!(!["clusterIP", "nodePort", "healthCheckNodePort"].iter().any(|field| ours.contains(field)), "{ours}");
    }
    assert_eq!(a.get("Service", "headless")["spec"]["clusterIP"], "None");
    let claim = a.get("PersistentVolumeClaim", "data");
    assert!(
        claim["spec"]["volumeName"].is_null() && !claim["metadata"].to_string().contains("bind-completed"),
        "{claim}"
    );

    a.patch_as("binder", "PersistentVolumeClaim", "data", json!({"spec": {"volumeName": "member-pv"}}));
    for (kind, name) in templates {
        let before = a.get(kind, name);
        s.host.patch(kind, name, json!({"metadata": {"labels": {"edited": "yes"}}}));
        assert_eq!(a.wait_field(kind, name, "/metadata/labels/edited", json!("yes"))["spec"], before["spec"]);
    }
    web.wait_synced();
}

#[test]
fn a_job_that_ran_on_the_host_serves_as_a_template() {
    let s = Scenario::new(&["a"]);
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "migrate:1"}]}});
    s.host.create(manifest(
        "batch/v1",
        "Job",
        "migrate",
        json!({"spec": {"ttlSecondsAfterFinished": 60, "template": pod}}),
    ));
    let _daemon = s.start();
    let web = s.federate("web", json!({"from": [{"apiVersion": "batch/v1", "kind": "Job", "name": "migrate"}]}));
    assert_contains(&web.wait_state("a", "Synced")["warnings"].to_string(), "ttlSecondsAfterFinished");
    let copy = s.member("a").get("Job", "migrate");
    assert_eq!(copy["spec"]["selector"]["matchLabels"]["batch.kubernetes.io/controller-uid"], copy["metadata"]["uid"]);
    assert_eq!(copy["spec"]["ttlSecondsAfterFinished"], Value::Null);
}

#[test]
fn a_relabelled_cluster_is_rendered_again_and_no_other() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    s.configure_member("a", json!({"labels": {"region": "eu"}}));
    let daemon = s.start();
    let site = config_map("site", r#"${cluster.name} in ${cluster.labels.region}, ${"${HOME}"}"#);
    let web = s.federate("web", json!({"expand": true, "resources": [site, config_map("plain", "v1")]}));
    a.wait_field("ConfigMap", "site", "/data/value", json!("a in eu, ${HOME}"));
    assert_contains(text(&web.wait_reason("b", "RenderFailed")["message"]), "cluster.labels.region");
    b.wait_exists("ConfigMap", "plain");
    web.wait_state("a", "Synced");
    let revision = web.get()["status"]["revision"].take();

    s.members().iter().for_each(|member| member.proxy.clear_log());
    s.configure_member("b", json!({"labels": {"region": "us"}}));
    b.wait_field("ConfigMap", "site", "/data/value", json!("b in us, ${HOME}"));
    assert_eq!(web.wait_synced()["status"]["revision"], revision);
    assert_eq!((a.proxy.writes().len(), b.proxy.writes().len()), (0, 1));
    assert!(daemon.metric("fedsync_repropagations_total", &[("trigger", "cluster")]) >= 1.0);
}

#[test]
fn ready_follows_the_workload_and_shows_pods_that_a_quota_refuses() {
    let s = Scenario::with_workloads(&["a"]);
    let a = s.member("a");
    a.quota("tight", json!({"pods": "1"}));
    let _daemon = s.start();
    let web = s.federate("web", json!({"resources": [deployment("web", "web:1", 2)]}));
    let entry = web.wait_reason("a", "QuotaExceeded");
    assert!(entry["state"] == "Synced" && entry["ready"] == false, "{entry}");
    assert_contains(text(&entry["message"]), "exceeded quota: tight");

    a.quota("tight", json!({"pods": "9"}));
    assert_eq!(web.wait_reason("a", "NotReady")["state"], "Synced");
    a.kubelet().start_all("Deployment", "web");
    web.wait_ready();

    web.edit(json!({"resources": [deployment("web", "web:2", 2)]}));
    assert_eq!(condition(&web.wait_synced(), "Ready")["status"], "False", "only the old pods are Ready");
    a.kubelet().start_all("Deployment", "web");
    web.wait_ready();
}

#[test]
fn a_health_rule_stands_in_for_kstatus() {
    let s = Scenario::new(&["a"]);
    let (a, version) = (s.member("a"), format!("{}/v1", s.group()));
    let kind = format!("{version}/Database");
    a.install_crd(crd(&s.group(), "v1", "Database"));
    let _daemon = s.start();
    let web = s.federate(
        "web",
        json!({
            "resources": [manifest(&version, "Database", "db", json!({"spec": {"size": 1}}))],
            "health": [{"target": {"kind": "Database"}, "readyWhen": ["${self.status.phase == 'Up'}"]}],
        }),
    );
    web.wait_synced();
    assert_contains(text(&web.wait_reason("a", "NotReady")["message"]), "self.status.phase == 'Up'");

    a.patch_status(&kind, "db", json!({"phase": "Up", "conditions": [{"type": "Ready", "status": "False"}]}));
    web.wait_ready();
    a.patch_status(&kind, "db", json!({"phase": "Down"}));
    web.wait_reason("a", "NotReady");

    // What the status said of the last spec does not hold for the next.
    a.patch_status(&kind, "db", json!({"phase": "Up", "observedGeneration": 1}));
    web.wait_ready();
    web.edit(json!({"resources": [manifest(&version, "Database", "db", json!({"spec": {"size": 2}}))]}));
    web.wait_synced();
    assert_contains(text(&web.wait_reason("a", "NotReady")["message"]), "has not seen the latest change");
    a.patch_status(&kind, "db", json!({"observedGeneration": 2}));
    web.wait_ready();
}

#[test]
fn the_samples_land() {
    let s = Scenario::new(&["eu-1", "us-1"]);
    let (eu, us) = (s.member("eu-1"), s.member("us-1"));
    s.configure_member("eu-1", json!({"labels": {"tier": "prod", "region": "eu"}}));
    s.configure_member("us-1", json!({"labels": {"tier": "prod"}}));
    let _daemon = s.start();
    let team = format!("{}-blue", s.id);
    for sample in [
        include_str!("../../../config/samples/plain.yaml"),
        include_str!("../../../config/samples/templates.yaml"),
        include_str!("../../../config/samples/cluster-scoped.yaml"),
    ] {
        s.write_file("sample.yaml", sample.replace("team-blue", &team).as_bytes());
        s.kubectl(&["apply", "-f", "sample.yaml"]).ok();
    }
    eu.wait_field("Deployment", "web", "/spec/template/spec/containers/0/image", json!("eu.example.com/web:2"));
    us.wait_field("Deployment", "web", "/spec/replicas", json!(5));
    eu.wait_field("ConfigMap", "settings", "/data", json!({"greeting": "hello", "cluster": "eu-1", "region": "eu"}));
    us.wait_field("ConfigMap", "settings", "/data/region", json!("none"));
    us.within(&team).wait_exists("ResourceQuota", "compute");
}

#[test]
fn a_kind_is_watched_only_while_it_is_used_and_a_host_token_is_never_copied() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let token = json!({
        "type": "kubernetes.io/service-account-token",
        "metadata": {"annotations": {"kubernetes.io/service-account.name": "robot"}},
        "stringData": {"token": "the-hosts-own"},
    });
    s.host.create(labelled(manifest("v1", "Secret", "token", token), json!({"fedsync.io/export": "true"})));
    let _daemon = s.start();
    let is_for = |watch: &Request, plural: &str| watch.path.ends_with(plural) && !watch.query.contains("revision-of");
    let watches = |plural: &str| s.host.proxy.open_watches().iter().any(|watch| is_for(watch, plural));
    s.barrier();
    assert!(watches("/federatedresources") && !watches("/secrets"));

    let robot = manifest("v1", "ServiceAccount", "robot", json!({}));
    let web = s.federate("web", json!({"resources": [robot], "from": [from("Secret", "token")]}));
    web.wait_synced();
    let issued = a.wait("Secret", "token", |secret| secret["data"]["token"].is_string());
    assert_ne!(issued["data"]["token"], s.host.get("Secret", "token")["data"]["token"]);
    eventually("Secrets to be watched", || watches("/secrets"));
    assert!(!watches("/configmaps"));

    web.edit(json!({"from": null}));
    eventually("the watch on Secrets to end", || !watches("/secrets"));
}

#[test]
fn a_selector_too_long_for_a_url_fails_alone() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let values: Vec<String> = (0..1000).map(|n| format!("{n:0>62}")).collect();
    let selector = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": values}]});
    let long = s.federate("long", json!({"from": [{"apiVersion": "v1", "kind": "ConfigMap", "selector": selector}]}));
    long.wait(|source| text(&condition(source, "Synced")["message"]).contains("more than 60000 bytes"));
    s.barrier();
}
