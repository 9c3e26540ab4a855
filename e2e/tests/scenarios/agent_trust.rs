//! What an agent is shown, and what its word is worth.

use std::sync::atomic::{AtomicU64, Ordering};

use fedsync_e2e::*;

use crate::agent_support::*;

#[test]
fn an_agent_is_sent_nothing_of_another_member_s() {
    let (s, edge, agent) = fleet();
    let (_daemon, _process) = (s.start(), agent.start());
    let secret = |name: &str, value: &str| manifest("v1", "Secret", name, json!({"stringData": {"key": value}}));
    let overrides = json!([
        {"clusters": ["core"], "target": {"kind": "Secret"}, "merge": {"stringData": {"key": "override-of-core"}}},
        {"clusterSelector": {"matchLabels": {"tier": "gold"}}, "merge": {"metadata": {"labels": {"gold": "yes"}}}},
    ]);
    let computed = config_map("web", "${cluster.name == 'edge' ? 'ours' : 'value-of-core'}");
    let web = s.federate(
        "web",
        json!({"resources": [secret("keys", "shared"), computed], "expand": true, "overrides": overrides}),
    );
    s.federate(
        "private",
        json!({"resources": [secret("private", "secret-of-core")], "placement": {"clusters": ["core"]}}),
    )
    .wait_synced();
    web.wait_synced();
    wait_value(&edge, "web", "ours");
    let seen: String = agent.as_agent().list("Secret").iter().map(unpacked).collect();
    assert!(seen.contains("shared") && !["core", "private", "gold"].iter().any(|word| seen.contains(word)), "{seen}");

    // A new label brings the overrides that it chooses.
    s.configure_member("edge", json!({"labels": {"tier": "gold"}}));
    edge.wait_field("ConfigMap", "web", "/metadata/labels/gold", json!("yes"));
}

#[test]
fn a_false_or_oversized_report_harms_only_its_own_member_s_status() {
    let (s, _, agent) = fleet();
    let (daemon, process, thief) = (s.start(), agent.start(), agent.as_agent());
    let web = s.federate("web", settings(&["web"], "v1"));
    let private =
        s.federate("private", merged(settings(&["private"], "v1"), json!({"placement": {"clusters": ["core"]}})));
    let selector = json!({"matchLabels": {"for": s.id}});
    let from = json!([{"apiVersion": "v1", "kind": "Secret", "selector": selector, "optional": true}]);
    let pull = s.federate_cluster("pull", json!({"from": from, "placement": {"clusters": ["core"]}}));
    [&web, &private, &pull].into_iter().for_each(|source| drop(source.wait_ready()));
    note_cluster(&agent, s.wait_member_ready("edge")["status"]["uid"].take());
    process.kill();

    let (before, number) = ([&private, &pull].map(Source::get), AtomicU64::new(1_000));
    let read = |name: &str| serde_json::from_str::<Value>(&unpacked(&thief.get("Secret", name))).unwrap();
    let say = |name: &str, json: &str| {
        drop(thief.patch("Secret", name, packed(number.fetch_add(1, Ordering::Relaxed), json)))
    };
    let beat = |formats: Value| {
        let beat =
            json!({"version": "9.0.0", "formats": formats, "taken": {"number": u64::MAX, "digest": 0}, "reported": 0});
        let renewed = format!("{:.6}", jiff::Timestamp::now());
        thief.patch("Lease", "agent", json!({"metadata": {"annotations": {"fedsync.io/heartbeat": beat.to_string()}}, "spec": {"renewTime": renewed}}));
    };
    let (summary, key) = (read("summary"), format!("FederatedResource/{}/web", s.id));
    let mut answer = (0..8).map(|place| read(&format!("report-{place}"))[&key].take()).find(Value::is_object).unwrap();
    let (long, forged) = ("\u{1b}[2J".repeat(20_000), json!([{"group": "", "kind": "Secret"}, s.id, "forged"]));
    answer = merged(
        answer,
        json!({"report": {"Result": {
            "result": {"warnings": vec![&long; 8], "held": u32::MAX, "problem_count": u32::MAX, "outputs": {"a": long}},
            "objects": {"keys": [forged], "count": 1},
        }}}),
    );
    let unassigned = json!({"report": "Unassigned", "uid": 0});
    let answers = json!({key: answer, format!("FederatedResource/{}/private", s.id): unassigned, "ClusterFederatedResource/pull": unassigned});
    (0..8).for_each(|place| say(&format!("report-{place}"), &answers.to_string()));
    thief.patch("Secret", "summary", json!({"metadata": {"labels": {"for": s.id, "fedsync.io/export": "true"}}}));
    let status = web.wait(|web| member_status(web, "edge")["warnings"].is_array())["status"].to_string();
    assert!(status.len() < 8_000 && !status.contains("forged") && !status.contains("\\u001b"), "{status}");
    assert_eq!(web.member("core")["ready"], true);

    let core = s.host.get(MC, "core")["status"]["uid"].take();
    let message = |reason| text(&condition(&s.wait_member_down("edge", reason), "Ready")["message"]).to_owned();
    say("summary", &merged(summary.clone(), json!({"uid": core})).to_string());
    assert_contains(&message("CredentialsUnavailable"), "in another cluster than the one that was joined");
    say("summary", &summary.to_string());
    beat(json!([1]));
    say("report-0", &" ".repeat(100 << 20));
    assert_contains(&message("ServerError"), "report-0 is refused: it unpacks to more than 2 MiB");
    say("report-0", "{}");
    beat(json!([3, 4]));
    assert_contains(&message("VersionSkew"), "its agent (9.0.0) reads the formats [3, 4]");
    web.wait_reason("edge", "VersionSkew");

    s.barrier_on(&["core"]);
    s.wait_member_ready("core");
    assert_eq!([&private, &pull].map(Source::get), before);
    private.delete();
    private.wait_gone();
    daemon.assert_running("the daemon");
}

#[test]
fn an_agent_in_another_cluster_than_the_joined_one_keeps_no_orders() {
    let (s, edge, agent) = fleet();
    let (_daemon, mut process) = (s.start(), agent.start());
    s.federate("web", settings(&["web"], "v1")).wait_synced();
    process.kill();
    agent.home.request("DELETE", &agent.home.path("Secret", ""), None).ok();
    edge.delete("ConfigMap", "web");
    note_cluster(&agent, json!("another"));
    process.respawn();
    process.wait_log("this is not the cluster that was joined");
    // By then it has given up waiting for the host's word.
    process.wait_metric("fedsync_host_ready", &[], 1.0);
    assert_eq!((agent.home.list("Secret"), edge.list("ConfigMap")), (vec![], vec![]));
}

/// As `join` does.
fn note_cluster(agent: &Agent, uid: Value) {
    let (labels, annotations) = (json!({"fedsync.io/agent-part": "joined"}), json!({"fedsync.io/joined-cluster": uid}));
    let metadata = json!({"name": "joined", "labels": labels, "annotations": annotations});
    agent.desk.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}));
}
