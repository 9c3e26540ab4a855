//! A member with an agent beside one without: one rollout, moves between the two ways, and replicas.

use fedsync_e2e::*;

use crate::agent_support::*;

#[test]
fn one_rollout_passes_an_agent_and_a_push_member_and_a_restart_writes_nothing() {
    let (s, edge, agent) = fleet();
    let (core, mut daemon, mut process) = (s.member("core"), s.start(), agent.start());
    let stages = json!([{"name": "canary", "clusters": ["edge"]}, {"name": "rest", "clusterSelector": {}}]);
    let web = s.federate("web", merged(settings(&["web"], "v1"), json!({"rollout": {"stages": stages}})));
    web.wait_ready();
    s.federate("many", crate::recovery_signals::config_maps(150)).wait_ready();

    // What the agent has said of v1 does not let v2 through.
    let stall = agent.proxy.stall(|request| request.path.contains("/secrets/report-"));
    web.edit(settings(&["web"], "v2"));
    wait_value(&edge, "web", "v2");
    web.wait_reason("core", "RolloutPending");
    s.barrier_on(&["core"]);
    assert_eq!(core.get("ConfigMap", "web")["data"]["value"], "v1");
    stall.release();
    wait_value(&core, "web", "v2");
    web.wait_ready();

    let status = s.host.wait(MC, "edge", |member| member["status"]["counts"]["copies"] == 151)["status"].take();
    assert_eq!(
        (&status["uid"], &status["agent"]["id"]),
        (&json!(edge.uid("Namespace", "kube-system")), &json!(agent.desk.uid("Lease", "agent")))
    );
    assert!(daemon.metric("fedsync_agent_last_seen_timestamp_seconds", &[("member", "edge")]) > 1e9);
    daemon.wait_metric("fedsync_member_ready", &[("member", "edge")], 1.0);
    assert_eq!(process.metric("fedsync_writes_total", &[("operation", "create"), ("result", "done")]), 151.0);

    let versions = || [&agent.desk, &agent.home].map(|api| json!(api.list("Secret")).to_string());
    let (before, beat) = (versions(), || agent.desk.get("Lease", "agent")["spec"]["renewTime"].take());
    edge.proxy.clear_log();
    process.kill();
    let last_beat = beat();
    daemon.restart();
    process.restart();
    eventually("a heartbeat", || beat() != last_beat);
    s.barrier_on(&["core"]);
    assert!(versions() == before, "a restart has written orders or reports");
    assert_eq!(edge.proxy.writes(), []);
    web.wait_ready();
}

#[test]
fn a_member_moves_to_an_agent_and_back_with_no_copy_rewritten_and_one_writer_at_a_time() {
    let (s, edge, agent) = fleet();
    s.set_way("edge", false);
    let (mut daemon, process) = (s.start(), agent.start());
    let web = s.federate("web", settings(&["one", "two"], "v1"));
    web.wait_synced();
    let (copies, writes) = (edge.list("ConfigMap"), || process.metric("fedsync_writes_total", &[]));
    let wait_way = |has_agent: bool| {
        s.host.wait(MC, "edge", |member| member["status"]["agent"]["id"].is_string() == has_agent);
        s.barrier();
        web.wait_synced();
    };
    edge.proxy.clear_log();
    for has_agent in [true, false, true] {
        s.set_way("edge", has_agent);
        wait_way(has_agent);
        assert_eq!(writes() > 0.0, has_agent);
    }
    assert_eq!((edge.proxy.writes(), edge.list("ConfigMap")), (vec![], copies));

    // One that cannot answer is waited for, also by the next process, and under another name.
    agent.proxy.cut();
    s.set_way("edge", false);
    web.edit(settings(&["one"], "v2"));
    daemon.restart();
    let down = s.wait_member_down("edge", "AgentRemains");
    assert_contains(text(&condition(&down, "Ready")["message"]), "fedsync unjoin edge --only agent");
    web.wait_reason("edge", "AgentRemains");
    s.configure_member("edge", json!({"name": "renamed"}));
    s.wait_member_down("renamed", "DuplicateCluster");
    s.configure_member("renamed", json!({"name": "edge"}));
    s.wait_member_down("edge", "AgentRemains");
    assert_eq!(edge.proxy.writes(), []);

    process.kill();
    s.host.annotate(MC, "edge", "fedsync.io/agent-removed", down["status"]["agent"]["id"].clone());
    wait_value(&edge, "one", "v2");
    wait_way(false);
}

#[test]
fn an_agent_whose_member_leaves_the_config_lets_go_and_keeps_no_orders() {
    let (s, edge, agent) = fleet();
    let (_daemon, process) = (s.start(), agent.start());
    s.federate("many", crate::recovery_signals::config_maps(150)).wait_synced();
    assert!(agent.home.list("Secret").len() > 1);
    s.unregister("edge");
    s.host.wait(MC, "edge", |member| member["status"]["agent"].is_null());
    process.wait_log("told this agent to let go");
    agent.home.wait_count("Secret", 1);
    assert_eq!((edge.list("ConfigMap").len(), agent.desk.list("Secret").len()), (150, 1));
    assert!(!process.metrics().has("fedsync_member_ready", &[]), "a worker still runs");
}

#[test]
fn of_two_replicas_one_writes_and_the_other_takes_over() {
    let (s, edge, agent) = fleet();
    let (_daemon, first) = (s.start(), agent.start_as("first"));
    let web = s.federate("web", settings(&["web"], "v1"));
    web.wait_synced();
    let second = agent.start_as("second");
    second.wait_ready();
    web.edit(settings(&["web"], "v2"));
    web.wait_synced();
    let roles = [&first, &second].map(|it| (it.metric("fedsync_leader", &[]), it.metric("fedsync_writes_total", &[])));
    assert_eq!(roles, [(1.0, 2.0), (0.0, 0.0)]);

    assert!(first.stop().success());
    web.edit(settings(&["web"], "v3"));
    wait_value(&edge, "web", "v3");
    second.wait_metric("fedsync_writes_total", &[], 1.0);
}
