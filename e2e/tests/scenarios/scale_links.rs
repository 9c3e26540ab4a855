//! Connections to a member: how many there are, and what they survive.

use fedsync_e2e::*;

fn of_many_kinds(tag: &str) -> Value {
    let labelled = |object| merged(object, json!({"metadata": {"labels": {"tag": tag}}}));
    let plain = |kind| manifest("v1", kind, "app", json!({}));
    let resources = [
        config_map("app", tag),
        deployment("app", "example.com/app:1", 1),
        plain("Secret"),
        plain("ServiceAccount"),
        manifest("rbac.authorization.k8s.io/v1", "Role", "app", json!({})),
        manifest("networking.k8s.io/v1", "NetworkPolicy", "app", json!({"spec": {"podSelector": {}}})),
    ];
    json!({"resources": resources.map(labelled)})
}

fn is_list(request: &Request) -> bool {
    request.method == "GET" && request.query.contains("limit=")
}

#[test]
fn a_member_costs_one_connection_and_more_only_if_its_server_needs_them() {
    let s = Scenario::new(&["usual", "narrow", "old"]);
    let (usual, narrow, old) = (s.member("usual"), s.member("narrow"), s.member("old"));
    narrow.proxy.limit_streams(4);
    old.proxy.speak_http1();
    let _daemon = s.start();
    let app = s.federate("app", of_many_kinds("v1"));
    app.wait_synced();
    eventually("each kind to be watched", || s.members().iter().all(|it| it.proxy.open_watches().len() >= 6));
    app.edit(of_many_kinds("v2"));
    app.wait_synced();
    for member in s.members() {
        assert_eq!(member.get("NetworkPolicy", "app")["metadata"]["labels"]["tag"], "v2");
    }
    eventually("one connection", || usual.proxy.open_connections() == 1);
    assert!(narrow.proxy.open_connections() >= 3 && old.proxy.open_connections() >= 6);
}

#[test]
fn a_new_token_for_the_same_cluster_causes_no_list() {
    let s = Scenario::new(&["a"]);
    let (a, _daemon) = (s.member("a"), s.start());
    let web = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    web.wait_synced();
    s.barrier();
    a.proxy.clear_log();
    a.use_admin_token();
    let old = format!("Bearer {}", a.identity.token());
    eventually("a write with the new token", || {
        web.edit(json!({"resources": [config_map("settings", &rand::random::<u32>().to_string())]}));
        web.wait_synced();
        a.proxy.writes().iter().any(|write| write.header("authorization") != old)
    });
    a.patch("ConfigMap", "settings", json!({"data": {"value": "drifted"}}));
    a.wait("ConfigMap", "settings", |it| it["data"]["value"] != "drifted");
    assert_eq!(a.proxy.matching(is_list), []);
}

#[test]
fn lists_are_compressed_and_their_pages_shrink_for_large_objects() {
    let s = Scenario::new(&["a"]);
    let (a, mut daemon) = (s.member("a"), s.start());
    let resources: Vec<_> = (0..130).map(|n| config_map(&format!("large-{n}"), "v1")).collect();
    let overrides = json!([{"merge": {"data": {"value": "x".repeat(80_000)}}}]);
    s.federate("large", json!({"resources": resources, "overrides": overrides})).wait_synced();
    a.proxy.clear_log();
    daemon.restart();
    s.barrier();
    let pages = a.proxy.matching(|request| is_list(request) && request.path.ends_with("/configmaps"));
    let limit = |page: &Request| page.query.split(['=', '&']).nth(1).unwrap().parse::<usize>().unwrap();
    assert!(pages.iter().all(|page| page.header("accept-encoding") == "gzip"), "{pages:?}");
    assert!(limit(&pages[1]) * 80_000 <= 8 << 20, "{pages:?}");
    assert_eq!(a.proxy.writes(), []);
}

#[test]
fn a_member_that_flaps_is_written_to_and_stays_not_ready_until_it_is_calm_or_retried() {
    let s = Scenario::new(&["a"]);
    let (a, _daemon) = (s.member("a"), s.start());
    let web = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    web.wait_synced();
    // A failed write reads `Unreachable` too, but a cut is an outage only once a probe has met it.
    let flap = |value: &str, wait_for_probe: &dyn Fn() -> Value| {
        a.proxy.cut();
        web.edit(json!({"resources": [config_map("settings", value)]}));
        web.wait_reason("a", "Unreachable");
        wait_for_probe();
        a.proxy.heal();
        a.wait_field("ConfigMap", "settings", "/data/value", json!(value));
    };
    flap("v2", &|| s.wait_member_down("a", "Unreachable"));
    web.wait_synced();
    for value in ["v3", "v4", "v5"] {
        flap(value, &|| web.wait(|it| text(&member_status(it, "a")["message"]).contains("it keeps going down")));
    }
    let member = s.wait_member_down("a", "Unreachable");
    assert_contains(text(&condition(&member, "Ready")["message"]), "it keeps going down");
    assert_eq!(condition(&web.get(), "Ready")["status"], "False");
    assert!(s.events("web").iter().all(|event| event["reason"] != "Unreachable"), "{:?}", s.events("web"));

    s.host.annotate("MemberCluster", "a", "fedsync.io/retry", json!("now"));
    wait_for_within(std::time::Duration::from_secs(30), "the hold of a minute to end", || {
        (condition(&web.get(), "Ready")["status"] == "True").then_some(()).ok_or("it lasts".into())
    });
}
