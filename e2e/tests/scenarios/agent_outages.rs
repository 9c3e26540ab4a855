//! An agent without its host, or with a host that has lost its memory.

use std::time::Duration;

use fedsync_e2e::*;

use crate::agent_support::*;

#[test]
fn cut_off_and_restarted_it_repairs_deletes_nothing_and_is_unreachable() {
    let (s, edge, agent) = fleet();
    let (_daemon, mut process) = (s.start(), agent.start());
    let (web, old) = (s.federate("web", settings(&["web"], "v1")), s.federate("old", settings(&["old"], "v1")));
    [&web, &old].into_iter().for_each(|source| drop(source.wait_synced()));

    // It is under orders to delete, which the member refuses for now.
    edge.identity.set_rules(&[rule(&["*"], &["*"], &["get", "list", "watch", "create", "patch"])]);
    old.edit(json!({"placement": {"clusterSelector": null, "clusters": ["core"]}}));
    old.wait_reason("edge", "Forbidden");
    agent.proxy.cut();
    process.wait_log("cut off from the host");
    edge.identity.allow_everything();
    edge.proxy.clear_log();
    old.edit(json!({"placement": {"clusters": ["core", "edge"]}}));
    web.edit(settings(&["web"], "v2"));
    let uid = edge.uid("ConfigMap", "old");
    see_repair(&edge, "web", "v1");
    process.restart();
    see_repair(&edge, "web", "v1");
    edge.delete("ConfigMap", "web");
    wait_value(&edge, "web", "v1");
    assert_eq!(process.metric("fedsync_host_ready", &[]), 0.0);

    wait_for_within(Duration::from_secs(90), "the member to be Unreachable", || {
        let ready = condition(&s.host.get(MC, "edge"), "Ready").clone();
        if ready["reason"] == "Unreachable" { Ok(()) } else { Err(ready.to_string()) }
    });
    web.wait_reason("edge", "Unreachable");
    assert_contains(&s.cli(&["explain", "mc/edge"]).stdout, "heartbeat");
    s.host.annotate(MC, "edge", "fedsync.io/suspend", json!("true"));
    assert_contains(text(&web.wait_reason("edge", "InputsPending")["message"]), "has not confirmed");
    s.host.annotate(MC, "edge", "fedsync.io/suspend", Value::Null);
    web.wait_reason("edge", "Unreachable");

    agent.proxy.heal();
    [&web, &old].into_iter().for_each(|source| drop(source.wait_synced()));
    wait_value(&edge, "web", "v2");
    assert_eq!((deletes(&edge), edge.uid("ConfigMap", "old")), (vec![], uid));
}

#[test]
fn a_host_that_comes_back_old_half_written_or_empty_deletes_nothing() {
    let (s, edge, agent) = fleet();
    let (mut daemon, mut process) = (s.start(), agent.start());
    let web = s.federate("web", settings(&["one"], "v1"));
    web.wait_synced();
    let old = agent.desk.get("Secret", "orders");
    web.edit(settings(&["one", "two"], "v2"));
    web.wait_synced();
    daemon.kill();
    let number = edition(&agent.desk.get("Secret", "orders"));

    let offer = |orders: Value| drop(agent.desk.patch("Secret", "orders", orders));
    let mut half: Value = serde_json::from_str(&unpacked(&old)).unwrap();
    half["packs"] = json!([{"parts": ["never-written"]}]);
    offer(packed(number + 1, &half.to_string()));
    process.wait_log("a part of it is missing");
    offer(packed(number + 2, &unpacked(&old)[..200]));
    process.wait_log("it is damaged");
    offer(packed(edition(&old), &unpacked(&old)));
    process.wait_log("the host's orders are older");
    process.restart();
    process.wait_log("the host's orders are older");
    see_repair(&edge, "two", "v2");
    assert_eq!(edge.get("ConfigMap", "one")["data"]["value"], "v2");

    // The source is as old as those orders. fedsync counts on from the agent's number, and holds what is newer.
    s.host.force_delete("FederatedResource", "web");
    let web = s.federate("web", settings(&["one"], "v1"));
    daemon.restart();
    web.wait_reason("edge", "DeletesHeld");
    wait_value(&edge, "one", "v1");
    assert!(edition(&agent.desk.get("Secret", "orders")) > number);

    daemon.kill();
    s.host.force_delete("FederatedResource", "web");
    ["edge", "core"].iter().for_each(|name| s.host.delete(MC, name));
    for kind in ["Secret", "Lease", "ServiceAccount"] {
        agent.desk.request("DELETE", &agent.desk.path(kind, ""), None).ok();
    }
    see_repair(&edge, "one", "v1");
    agent.join();
    daemon.restart();
    s.host.wait(MC, "edge", |member| member["status"]["strays"]["count"] == 2);
    assert_eq!((deletes(&edge), edge.list("ConfigMap").len()), (vec![], 2));
}

#[test]
fn what_keeps_orders_from_an_agent_is_in_the_status() {
    let (s, edge, agent) = fleet();
    let message = |reason| text(&condition(&s.wait_member_down("edge", reason), "Ready")["message"]).to_owned();
    let (_daemon, web) = (s.start(), s.federate("web", settings(&["web"], "v1")));
    s.set_way("unjoined", true);
    let unjoined = s.wait_member_down("unjoined", "CredentialsUnavailable");
    assert_contains(text(&condition(&unjoined, "Ready")["message"]), "run `fedsync join unjoined --agent`");
    s.unregister("unjoined");
    assert_contains(&message("Unreachable"), "has never reached the host");
    let process = agent.start();
    web.wait_synced();

    let refusal = s.host.proxy.refuse(|request| request.path.ends_with("/secrets/orders"), 403, "Forbidden", "no");
    web.edit(settings(&["web"], "v2"));
    assert_contains(&message("Forbidden"), "write the orders in namespace fedsync-member-edge");
    web.wait_reason("edge", "Forbidden");
    refusal.release();
    web.wait_synced();

    let refusal = edge.proxy.refuse(|request| request.path.ends_with(".orders"), 500, "InternalError", "a value: v3");
    web.edit(settings(&["web"], "v3"));
    assert_eq!(message("ServerError"), "its agent cannot keep the orders in its own namespace: HTTP 500");
    assert_eq!(edge.get("ConfigMap", "web")["data"]["value"], "v2");
    assert_contains(&s.cli(&["explain", "mc/edge"]).stdout, "let the agent write Secrets in its own namespace");
    refusal.release();
    web.wait_synced();

    agent.proxy.cut();
    process.wait_log("on the host; retrying");
    agent.proxy.heal();
    let refusal = agent.proxy.refuse(|_| true, 401, "Unauthorized", "Unauthorized");
    agent.proxy.drop_connections();
    process.wait_log("its token is refused, so join again");
    refusal.release();

    // Whatever a person deletes there is made again.
    agent.desk.request("DELETE", &agent.desk.path("Secret", ""), None).ok();
    agent.desk.delete("Lease", "agent");
    web.edit(settings(&["web"], "v4"));
    web.wait_synced();
    wait_value(&edge, "web", "v4");
}
