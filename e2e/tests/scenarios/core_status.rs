//! The status, events and logs tell the story once, and are silent at rest.

use fedsync_e2e::*;

/// The words of the one row that `kubectl get` printed.
fn row(s: &Scenario, args: &[&str]) -> Vec<String> {
    let table = s.kubectl(&[&["get", "--no-headers"], args].concat()).ok();
    table.split_whitespace().map(String::from).collect()
}

#[test]
fn kubectl_events_and_logs_tell_of_a_failure_and_its_recovery_once() {
    let s = Scenario::new(&["a", "b"]);
    let b = s.member("b");
    b.quota("tight", json!({"configmaps": "0"}));
    s.configure(json!({"retry": {"initial": "100ms", "max": "200ms"}}));
    let daemon = s.start_with(&["--log-format", "json"], &[]);
    s.federate("routine", json!({"resources": [config_map("routine", "v1")], "placement": {"clusters": ["a"]}}))
        .wait_synced();
    let web = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    web.wait_state("a", "Synced");
    web.wait_reason("b", "QuotaExceeded");

    assert_eq!(row(&s, &["fr", "web"])[..5], ["web", "False", "False", "2", "QuotaExceeded"]);
    assert_contains(&row(&s, &["fr", "web", "-o", "wide"]).join(" "), "exceeded quota: tight");
    let failing = web.get();
    let attempts = b.proxy.refused_writes().len();
    eventually("further attempts", || b.proxy.refused_writes().len() >= attempts + 3);
    assert_eq!(web.get(), failing, "an attempt is no news");

    b.quota("tight", json!({"configmaps": "1"}));
    s.kubectl(&["wait", "--for=condition=Synced", "--timeout=60s", "fr/web"]).ok();
    assert_eq!(row(&s, &["fr", "web"])[..4], ["web", "True", "True", "2"]);
    for kind in ["Reconciling", "Stalled"] {
        assert_ne!(condition(&web.get(), kind)["status"], "True");
    }

    eventually("the recovery's event", || s.events("web").iter().any(|event| event["type"] == "Normal"));
    let events = s.events("web");
    assert_eq!(events.len(), 2, "{events:#?}");
    let warning = events.iter().find(|event| event["type"] == "Warning").unwrap();
    assert_eq!(warning["reason"], "QuotaExceeded");
    assert_contains(text(&warning["message"]), "exceeded quota: tight");
    assert!(s.events("routine").is_empty());

    let logs = daemon.logs();
    for line in logs.lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok_and(|line| line.is_object()), "{line}");
    }
    assert_eq!(logs.lines().filter(|line| line.contains("exceeded quota")).count(), 1, "{logs}");

    b.patch("ConfigMap", "settings", json!({"data": {"value": "drifted"}}));
    daemon.wait_log("drift was put back");
    let lines: Vec<Value> = daemon.logs().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    for message in ["propagation failed", "recovered", "drift was put back"] {
        let line = lines.iter().find(|line| line["message"] == message).expect(message);
        assert!(text(&line["object"]).starts_with("ConfigMap/"), "{line}");
    }
    for line in &lines {
        assert!(line.as_object().unwrap().values().all(|field| !text(field).starts_with('"')), "{line}");
    }
}

#[test]
fn a_member_cluster_shows_its_labels_version_and_copies() {
    let s = Scenario::new(&["a"]);
    s.configure_member("a", json!({"labels": {"region": "eu"}}));
    let daemon = s.start();
    s.wait_member_ready("a");
    s.federate("web", json!({"resources": [config_map("one", "v1"), config_map("two", "v1")]}));

    let status = s.host.wait_field("MemberCluster", "a", "/status/counts/copies", json!(2))["status"].take();
    let version = s.member("a").request("GET", "/version", None).ok()["gitVersion"].take();
    assert_eq!(status["labels"], json!({"region": "eu", "fedsync.io/cluster": "a"}));
    assert_eq!(status["version"], version);
    assert_eq!(row(&s, &["mc", "a"])[..2], ["a", "True"]);
    daemon.wait_metric("fedsync_member_ready", &[("member", "a")], 1.0);
}

#[test]
fn fifty_settled_sources_cause_no_writes() {
    let s = Scenario::new(&["a", "b"]);
    let _daemon = s.start();
    s.barrier();
    let placements = [
        (json!({"clusterSelector": {}}), None),
        (json!({"clusters": ["a"]}), None),
        (json!({"clusters": ["b"]}), None),
        (json!({"clusters": []}), None),
        (json!({"clusterSelector": {"matchLabels": {"tier": "none"}}}), Some("NoClusters")),
    ];
    let federate = |(index, (placement, reason)): (usize, &(Value, Option<&'static str>))| {
        let name = format!("source-{index}");
        (s.federate(&name, json!({"resources": [config_map(&name, "v1")], "placement": placement})), *reason)
    };
    let sources: Vec<_> = placements.iter().cycle().take(50).enumerate().map(federate).collect();
    for (source, reason) in &sources {
        match reason {
            Some(reason) => source.wait_condition("Synced", reason),
            None => source.wait_ready(),
        };
    }
    for member in s.members() {
        s.host.wait_field("MemberCluster", &member.name, "/status/counts/copies", json!(21));
        assert_eq!(member.proxy.writes().len(), 20, "one for each copy");
    }
    s.barrier();
    let links = [s.host.clone(), s.member("a"), s.member("b")];
    links.iter().for_each(|link| link.proxy.clear_log());

    // A relist, and a change that means nothing to fedsync, must not stir it either.
    s.host.proxy.drop_connections();
    sources[0].0.annotate("example.com/note", "seen");
    s.barrier();
    s.barrier();

    for link in links {
        assert_eq!(link.proxy.writes(), [], "{}", link.name);
    }
}
