//! A revision reaches the members stage by stage, and a bad one stops early.

use std::time::{Duration, SystemTime};

use fedsync_e2e::*;
use jiff::Timestamp;

const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// `a` is the canary and all others are prod.
fn stages(canary: Value, prod: Value) -> Value {
    let canary = merged(json!({"name": "canary", "clusters": ["a"]}), canary);
    json!({"stages": [canary, merged(json!({"name": "prod", "clusterSelector": {}}), prod)]})
}

fn web(image: &str) -> Value {
    json!([deployment("web", image, 1)])
}

/// Kills the daemon, and checks that the next one writes to no source and no copy.
#[track_caller]
pub fn restart_quietly(s: &Scenario, daemon: &mut Daemon) {
    s.barrier();
    daemon.kill();
    let links = [s.members(), vec![s.host.clone()]].concat();
    links.iter().for_each(|link| link.proxy.clear_log());
    daemon.restart();
    s.barrier();
    for link in links {
        // A member's counts are stored at leisure, so the kill may have come before them.
        let writes = link.proxy.matching(|request| request.is_write() && !request.path.contains("/memberclusters/"));
        assert_eq!(writes, [], "{}", link.name);
    }
}

#[test]
fn a_bad_canary_stops_the_rollout_and_a_revert_heals_it() {
    let s = Scenario::with_workloads(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let mut daemon = s.start();
    let source = s.federate("web", json!({"resources": web("web:1"), "rollout": stages(json!({}), json!({}))}));
    a.kubelet().roll_out("web", "web:1");
    b.kubelet().roll_out("web", "web:1");
    let good = source.wait_ready()["status"]["revision"].take();
    b.proxy.clear_log();

    // Until its controller looks, the canary's status still says that all is well.
    source.edit(json!({"resources": web("web:bad")}));
    source.wait_reason("a", "NotReady");
    assert_contains(text(&source.wait_state("b", "Waiting")["message"]), "after stage canary");
    b.patch("Deployment", "web", json!({"spec": {"replicas": 7}}));
    b.wait_field("Deployment", "web", "/spec/replicas", json!(1));
    restart_quietly(&s, &mut daemon);
    assert_eq!(source.get()["status"]["rollout"]["stage"], "canary");
    assert_eq!(source.member("b")["revision"], good);
    assert_eq!(b.get("Deployment", "web").pointer(IMAGE), Some(&json!("web:1")));

    source.edit(json!({"resources": web("web:1")}));
    a.kubelet().roll_out("web", "web:1");
    b.kubelet().roll_out("web", "web:1");
    assert_eq!(source.wait_ready()["status"]["rollout"], json!({"revision": good}));

    // Neither a relapse nor a restart closes a finished rollout again.
    a.kubelet().fail_probes("Deployment", "web");
    source.wait_reason("a", "NotReady");
    restart_quietly(&s, &mut daemon);
    b.delete("Deployment", "web");
    b.wait_exists("Deployment", "web");
    assert_eq!(source.get()["status"]["rollout"], json!({"revision": good}));
}

#[test]
fn sigkill_in_mid_soak_neither_skips_nor_restarts_the_stage() {
    let s = Scenario::new(&["a", "b"]);
    let b = s.member("b");
    let mut daemon = s.start();
    let rollout = |soak: &str| stages(json!({"soak": soak}), json!({}));
    let source = s.federate("web", json!({"resources": [config_map("settings", "v1")], "rollout": rollout("1h")}));
    let soaking =
        source.wait(|source| source["status"]["rollout"]["soakStart"].is_string())["status"]["rollout"].take();

    restart_quietly(&s, &mut daemon);
    assert_eq!(source.get()["status"]["rollout"], soaking);
    assert!(!b.exists("ConfigMap", "settings"));

    // The soak is no part of the revision, so it can be cut to end shortly, on a timer alone.
    let start = SystemTime::from(text(&soaking["soakStart"]).parse::<Timestamp>().unwrap());
    let soak = Duration::from_secs(start.elapsed().unwrap().as_secs() + 2);
    source.edit(json!({"rollout": rollout(&format!("{}s", soak.as_secs()))}));
    source.wait(|source| {
        let rollout = &source["status"]["rollout"];
        assert!(*rollout == soaking || rollout["stage"] != "canary", "the soak started again: {rollout}");
        condition(source, "Ready")["status"] == "True"
    });
    assert!(start.elapsed().unwrap() >= soak && b.exists("ConfigMap", "settings"));
}

#[test]
fn a_stage_takes_turns_and_passes_over_a_tolerated_failure() {
    let s = Scenario::with_workloads(&["a", "b", "c"]);
    let (a, b, c) = (s.member("a"), s.member("b"), s.member("c"));
    a.identity.allow_only_reads();
    let _daemon = s.start();
    let stage = json!({"name": "all", "maxConcurrent": 1, "maxNotReady": 1});
    let source = s.federate("web", json!({"resources": web("web:1"), "rollout": {"stages": [stage]}}));
    source.wait_reason("a", "Forbidden");
    source.wait_reason("b", "NotReady");
    s.barrier_on(&["b", "c"]);
    assert_contains(text(&source.wait_state("c", "Waiting")["message"]), "maxConcurrent is 1");
    assert!(!c.exists("Deployment", "web"));

    b.kubelet().roll_out("web", "web:1");
    c.kubelet().roll_out("web", "web:1");
    source.wait(|source| source["status"]["rollout"] == json!({"revision": source["status"]["revision"]}));
}

#[test]
fn a_changed_template_needs_an_approval_of_its_own_revision() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let _daemon = s.start();
    s.host.apply(config_map("settings", "v1"));
    let from = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "settings"}]);
    let source = s.federate("web", json!({"from": from, "rollout": stages(json!({}), json!({"approval": true}))}));

    for (value, before) in [("v1", Value::Null), ("v2", json!("v1"))] {
        s.host.apply(config_map("settings", value));
        a.wait_field("ConfigMap", "settings", "/data/value", json!(value));
        source.wait_reason("b", "ApprovalPending");
        s.barrier();
        assert_eq!(b.find("ConfigMap", "settings").unwrap_or_default()["data"]["value"], before);

        let revision = source.get()["status"]["revision"].take();
        source.annotate("fedsync.io/approve", &format!("prod@{}", text(&revision)));
        source.wait_ready();
        assert_eq!(b.get("ConfigMap", "settings")["data"]["value"], value);
    }
}

#[test]
pub fn a_definition_rolls_out_by_stages_splits_and_waits_for_its_dependency() {
    let s = Scenario::with_workloads(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let _daemon = s.start();
    let define = |image: &str| {
        let template = merged(deployment("web", image, 0), json!({"spec": {"replicas": "${schema.spec.size}"}}));
        s.host.apply(json!({
            "apiVersion": "fedsync.io/v1alpha1",
            "kind": "FederatedDefinition",
            "metadata": {"name": "shop"},
            "spec": {
                "schema": {"apiVersion": "v1", "group": s.group(), "kind": "Shop", "spec": {"size": "integer"}},
                "resources": [{"id": "web", "template": template}],
                "federation": {
                    "placement": {"clusterSelector": {}},
                    "dependsOn": [{"kind": "FederatedResource", "name": "settings"}],
                    "rollout": stages(json!({}), json!({})),
                    "replicas": {"target": {"kind": "Deployment"}, "weights": [{"clusters": ["b"], "weight": 3}, {}]},
                },
            },
        }))
    };
    define("web:1");
    s.host.wait("FederatedDefinition", "shop", |definition| condition(definition, "Ready")["status"] == "True");
    let api_version = format!("{}/v1", s.group());
    let shop = s.apply_source(
        json!({"apiVersion": api_version, "kind": "Shop", "metadata": {"name": "one"}, "spec": {"size": 8}}),
    );
    shop.wait_reason("a", "DependencyMissing");
    s.federate("settings", json!({"resources": [config_map("settings", "v1")]}));
    a.kubelet().roll_out("web", "web:1");
    b.kubelet().roll_out("web", "web:1");
    let status = shop.wait_ready()["status"].take();
    assert_eq!(status["split"], json!([{"name": "a", "share": 2}, {"name": "b", "share": 6}]));
    assert_eq!([&a, &b].map(|member| member.get("Deployment", "web")["spec"]["replicas"].take()), [2, 6]);

    define("web:2");
    a.wait_field("Deployment", "web", IMAGE, json!("web:2"));
    shop.wait_reason("b", "RolloutPending");
    s.barrier();
    assert_eq!(b.get("Deployment", "web").pointer(IMAGE), Some(&json!("web:1")));
    a.kubelet().roll_out("web", "web:2");
    b.kubelet().roll_out("web", "web:2");
    shop.wait_ready();
}
