//! Going back to a stored revision, by hand and after a failed stage.

use std::sync::atomic::{AtomicBool, Ordering};

use fedsync_e2e::*;

use crate::{content_support::*, fleet_rollout::restart_quietly, history_support::*};

#[test]
fn a_rollback_outlasts_a_restart_and_a_gitops_loop_and_ends_with_the_next_revision() {
    let s = Scenario::new(&["a", "b"]);
    let members = s.members();
    s.configure(json!({"safety": {"maxDeletes": 0}}));
    let mut daemon = s.start();
    let apply = |value: &str| s.federate("web", merged(release(value), json!({"rollout": stages(json!({}))})));
    let source = apply("v1");
    let good = wait_stable(&source);
    let bad = wait_stable(&apply("v2"));
    let before = source.get();

    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            eventually("the end of the loop", || {
                apply("v2");
                is_over.load(Ordering::Relaxed)
            })
        });
        assert_contains(&s.cli(&["rollback", "fr/web", "--wait"]).ok(), &format!("{good} is Ready in 2 members"));
        members.iter().for_each(|member| wait_release(member, "v1"));
        daemon.wait_metric("fedsync_rollbacks_total", &[("trigger", "manual")], 1.0);
        is_over.store(true, Ordering::Relaxed);
    });
    restart_quietly(&s, &mut daemon);
    apply("v2");
    members[1].delete("ConfigMap", "settings");
    wait_release(&members[1], "v1");
    assert_eq!(source.wait_condition("Ready", "RolledBack")["status"], "False");
    assert_eq!(s.cli(&["status", "fr/web", "--wait"]).code, 3);
    let after = source.get();
    assert!(after["spec"] == before["spec"] && after["metadata"]["generation"] == before["metadata"]["generation"]);
    let listing: Value = serde_json::from_str(&s.cli(&["history", "fr/web", "-o", "json"]).ok()).unwrap();
    let rows: Value =
        items(&listing["history"]).iter().map(|it| json!([it["revision"], it["outcome"], it["members"]])).collect();
    assert_eq!(rows, json!([[bad, "RolledBack", []], [good, "Stable", ["a", "b"]]]));

    wait_stable(&apply("v3"));
    // The annotation is still there, and has served.
    assert_eq!(wait_stable(&apply("v2")), bad);
    restart_quietly(&s, &mut daemon);
    members.iter().for_each(|member| wait_release(member, "v2"));

    source.delete();
    eventually("the revisions to go with their source", || stored(&s).is_empty());
}

#[test]
fn a_failed_stage_is_rolled_back_by_itself_until_it_is_retried() {
    let s = Scenario::with_workloads(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let mut daemon = s.start();
    let web = |image: &str| json!({"resources": [deployment("web", image, 1)]});
    let rollout = merged(stages(json!({})), json!({"onFailure": "Rollback"}));
    let source = s.federate("web", merged(web("web:1"), json!({"rollout": rollout})));
    [&a, &b].iter().for_each(|member| member.kubelet().roll_out("web", "web:1"));
    wait_stable(&source);
    b.proxy.clear_log();

    // The short deadline is set in the member. As part of the revision, it would come back with the retry.
    let set_deadline =
        |seconds: u32| a.patch("Deployment", "web", json!({"spec": {"progressDeadlineSeconds": seconds}}));
    set_deadline(1);
    source.edit(web("web:2"));
    source.wait_condition("Stalled", "RolledBack");
    set_deadline(600);
    a.kubelet().roll_out("web", "web:1");
    assert_contains(text(&source.wait_condition("Stalled", "RolledBack")["message"]), "a: Deployment/web");
    daemon.wait_metric("fedsync_rollbacks_total", &[("trigger", "failure")], 1.0);
    eventually("the event", || s.events("web").iter().any(|event| event["reason"] == "RolledBack"));
    source.wait_member("a", "ready", json!(true));
    assert_eq!(b.proxy.writes(), []);
    restart_quietly(&s, &mut daemon);
    daemon.wait_metric("fedsync_rollouts", &[("phase", "failed")], 1.0);

    s.cli(&["retry", "fr/web"]).ok();
    source.wait_reason("b", "RolloutPending");
    [&a, &b].iter().for_each(|member| member.kubelet().roll_out("web", "web:2"));
    wait_stable(&source);
    assert_eq!(outcomes(&source), json!(["Stable", "Stable"]));
}

#[test]
pub fn a_chart_is_rolled_back_with_its_registry_down_and_runs_no_hook_for_it() {
    let (s, registry) = (Scenario::with_workloads(&["a"]), Registry::start());
    let a = s.member("a");
    let chart = Chart::shop(None);
    registry.push(&chart);
    chart.replace("Chart.yaml", "version: 1.0.0", "version: 2.0.0");
    chart.write("templates/new.yaml", &config_map("new", "x").to_string());
    registry.push(&chart);
    let mut daemon = s.start_with_helm();
    let login = json!({"username": Registry::USER, "password": Registry::PASSWORD, "ca.crt": Registry::authority()});
    s.host.apply(exported("login", login));
    let content = |version: &str| {
        let entry = chart_at(&registry.url(), "shop", json!({"hooks": true, "image": format!("shop:{version}")}));
        json!({"content": [merged(entry, json!({"chart": {"version": version, "secretRef": {"name": "login"}}}))]})
    };
    let upgrade = |version: &str| {
        a.kubelet().end_job("web-migrate", true);
        a.kubelet().roll_out("web", &format!("shop:{version}"));
        a.kubelet().end_job("web-announce", true);
    };
    let source = s.federate("web", content("1.0.0"));
    a.kubelet().end_job("web-prepare", true);
    upgrade("1.0.0");
    wait_stable(&source);
    source.edit(content("2.0.0"));
    upgrade("2.0.0");
    wait_stored(&s, &wait_stable(&source));
    let migration = a.uid("Job", "web-migrate");

    drop(registry);
    daemon.restart();
    wait_fault(&source, "ContentUnavailable", "");
    a.delete("ConfigMap", "new");
    a.wait_exists("ConfigMap", "new");
    s.cli(&["rollback", "fr/web", "--to", "1.0.0"]).ok();
    a.kubelet().roll_out("web", "shop:1.0.0");
    a.wait_gone("ConfigMap", "new");
    daemon.restart();
    a.delete("ServiceAccount", "web");
    a.wait_exists("ServiceAccount", "web");
    s.cli(&["rollback", "fr/web", "--to", "1.0.0", "--wait"]).ok();
    assert_eq!(a.uid("Job", "web-migrate"), migration);
}

#[test]
fn an_old_revision_takes_a_secret_s_present_value_and_never_stores_it() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    s.host.apply(exported("keys", json!({"password": "hunter2-first"})));
    s.host.apply(config_map("settings", "v1"));
    let from = [("Secret", "keys"), ("ConfigMap", "settings")]
        .map(|(kind, name)| json!({"apiVersion": "v1", "kind": kind, "name": name}));
    let source = s.federate("web", json!({"from": from, "historyLimit": 5}));
    let good = wait_stable(&source);
    let kept = stored_text(&wait_stored(&s, &good));
    assert!(
        kept.contains("\"v1\"") && kept.contains("keys") && !kept.contains("hunter2") && !kept.contains("aHVudGVy")
    );

    s.host.apply(config_map("settings", "v2"));
    source.wait(|it| it["status"]["stableRevision"] != good);
    s.cli(&["rollback", "fr/web", "--wait"]).ok();
    for password in ["second", "third"] {
        if password == "third" {
            daemon.kill();
        }
        s.host.apply(exported("keys", json!({"password": password})));
        if password == "third" {
            daemon.restart();
        }
        a.wait("Secret", "keys", |secret| secret_value(secret, "password") == password);
        s.barrier();
        assert_eq!(a.get("ConfigMap", "settings")["data"]["value"], "v1");
        source.wait_condition("Ready", "RolledBack");
    }

    s.host.patch("Secret", "keys", json!({"metadata": {"labels": {"fedsync.io/export": null}}}));
    source.wait_condition("Synced", "TemplateMissing");
    s.host.apply(exported("keys", json!({"password": "third"})));
    s.cli(&["rollback", "fr/web", "--cancel"]).ok();
    a.wait_field("ConfigMap", "settings", "/data/value", json!("v2"));
}

/// What a stored revision says, unpacked.
fn stored_text(secret: &Value) -> String {
    use base64::prelude::*;
    let packed = BASE64_STANDARD.decode(text(&secret["data"]["file-0"])).unwrap();
    std::io::read_to_string(flate2::read::GzDecoder::new(&packed[..])).unwrap()
}

#[test]
fn an_instance_goes_back_to_its_own_earlier_values_but_to_no_earlier_definition() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let define = |prefix: &str| {
        let spec = json!({
            "schema": {"apiVersion": "v1", "group": s.group(), "kind": "Shop", "spec": {"motto": "string"}},
            "resources": [{"id": "settings", "template": config_map("settings", &format!("{prefix}-${{schema.spec.motto}}"))}],
            "federation": {"placement": {"clusterSelector": {}}, "historyLimit": 5},
        });
        s.host.apply(json!({"apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedDefinition", "metadata": {"name": "shop"}, "spec": spec}))
    };
    let wait_value = |value: &str| a.wait_field("ConfigMap", "settings", "/data/value", json!(value));
    define("old");
    s.host.wait("FederatedDefinition", "shop", |definition| condition(definition, "Ready")["status"] == "True");
    let api_version = format!("{}/v1", s.group());
    let shop = s.apply_source(
        json!({"apiVersion": api_version, "kind": "Shop", "metadata": {"name": "one"}, "spec": {"motto": "a"}}),
    );
    let first = wait_stable(&shop);
    shop.edit(json!({"motto": "b"}));
    wait_stable(&shop);
    let name = format!("shops.{}/one", s.group());
    s.cli(&["rollback", &name, "--wait"]).ok();
    wait_value("old-a");
    let left = revision(&shop);
    shop.annotate("note", "incident 42");
    let noted = shop.wait(|it| it["status"]["revision"] != left);
    assert_eq!(noted["status"]["rollback"]["to"], first);

    define("new");
    wait_value("new-b");
    wait_stable(&shop);
    assert_contains(&s.cli(&["rollback", &name, "--to", &first]).err(), "earlier definition");
    wait_stable(&shop);
    wait_value("new-b");
}

#[test]
fn a_rollback_deletes_no_copy_that_was_handed_over_or_adopted() {
    let s = Scenario::new(&["a", "b"]);
    let members = s.members();
    let _daemon = s.start();
    let old = s.federate("old", json!({"resources": [config_map("moved", "v1")]}));
    let source = s.federate("web", merged(release("v1"), json!({"rollout": stages(json!({}))})));
    old.wait_ready();
    wait_stable(&source);
    members.iter().for_each(|member| drop(member.apply(config_map("found", "by hand"))));
    let uids =
        || Vec::from_iter(members.iter().flat_map(|it| [it.uid("ConfigMap", "moved"), it.uid("ConfigMap", "found")]));
    let before = uids();

    let resources = |value: &str| json!(["moved", "found", "made"].map(|name| config_map(name, value)));
    source.edit(json!({"resources": resources("v2"), "adopt": true, "rollout": stages(json!({"approval": true}))}));
    source.wait_reason("a", "NotOwned");
    old.delete();
    old.wait_gone();
    source.wait_reason("b", "ApprovalPending");
    s.cli(&["rollback", "fr/web", "--wait"]).ok();
    members.iter().for_each(|member| wait_release(member, "v1"));
    assert!(uids() == before && !members[0].exists("ConfigMap", "made"));

    source.edit(json!({"resources": resources("v3"), "rollout": stages(json!({}))}));
    wait_stable(&source);
    assert_eq!(uids(), before);
}

#[test]
fn a_split_workload_that_was_renamed_is_rolled_back_under_its_old_name() {
    let s = Scenario::with_workloads(&["a", "b"]);
    let _daemon = s.start();
    let split =
        |name: &str| json!({"resources": [deployment(name, "web:1", 6)], "replicas": {"target": {"name": name}}});
    let source = s.federate("web", merged(split("web"), json!({"historyLimit": 2})));
    s.members().iter().for_each(|member| member.kubelet().roll_out("web", "web:1"));
    wait_stable(&source);
    source.edit(split("renamed"));
    s.member("a").wait_gone("Deployment", "web");
    source.wait_synced();
    s.cli(&["rollback", "fr/web"]).ok();
    for member in s.members() {
        member.wait_field("Deployment", "web", "/spec/replicas", json!(3));
        member.wait_gone("Deployment", "renamed");
    }
}
