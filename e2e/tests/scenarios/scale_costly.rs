//! Sources that cost far more than their size. `make bench` measures what they cost.

use fedsync_e2e::{costly::*, *};

const USED: &str = "fedsync_memory_budget_used_bytes";

fn start(s: &Scenario) -> Daemon {
    s.start_with(&[], &[("FEDSYNC_MEMORY_LIMIT", "512Mi")])
}

fn fate(s: &Scenario, costly: &Costly) -> Fate {
    costly.create(s);
    s.barrier();
    wait_for(&costly.what, || costly.fate(s).ok_or("it is being worked on".into()))
}

#[test]
fn what_can_never_fit_is_too_large_and_survives_a_restart() {
    let s = Scenario::new(&["a"]);
    s.member("a").install_crd(tree_crd());
    let mut daemon = start(&s);
    for costly in [copying(58, 20), wide(60_000), overridden_by_maps(3, 45_000)] {
        let fate = fate(&s, &costly);
        assert!(fate.is_clear() && matches!(&fate, Fate::Refused(reason, _) if reason == "TooLarge"), "{fate:?}");
        daemon.restart();
        s.barrier();
        assert_eq!(costly.fate(&s), Some(fate));
        eventually("its removal", || costly.remove(&s));
    }
    assert_eq!(s.member("a").proxy.writes(), []);
}

#[test]
fn many_selectors_and_expressions_are_served() {
    let s = Scenario::new(&["a"]);
    let daemon = start(&s);
    let selectors = selecting(100, 500);
    assert_eq!(fate(&s, &selectors), Fate::Served);
    eventually("the template to be kept once", || (400e3..1e6).contains(&daemon.metric(USED, &[])));
    eventually("its removal", || selectors.remove(&s));
    assert_eq!(fate(&s, &expressions(9_000, 3)), Fate::Served);
    assert_eq!(s.member("a").get("ConfigMap", "costly")["data"]["value"], "123".repeat(3_000));
}

#[test]
fn a_source_of_more_than_the_budget_waits_for_a_quota_without_its_bodies_and_then_lands() {
    let s = Scenario::new(&["a"]);
    s.configure(json!({"memoryBudget": "16Mi"}));
    s.disable_backoff();
    let (a, daemon, costly) = (s.member("a"), start(&s), inflated(20, 900));
    a.quota("tight", json!({"configmaps": "0"}));
    assert!(matches!(fate(&s, &costly), Fate::Refused(reason, _) if reason == "QuotaExceeded"));
    daemon.wait_metric(USED, &[], 0.0);
    a.delete("ResourceQuota", "tight");
    eventually("the copies", || costly.fate(&s) == Some(Fate::Served));
    assert_eq!(a.get("ConfigMap", "costly-19")["data"]["c99"], "x".repeat(9000));

    a.patch("ConfigMap", "costly-3", json!({"data": {"c7": "drifted"}}));
    a.wait_field("ConfigMap", "costly-3", "/data/c7", json!("x".repeat(9000)));
    daemon.wait_metric(USED, &[], 0.0);
}

#[test]
fn a_change_of_a_namespace_that_changes_no_choice_reads_nothing() {
    let s = Scenario::new(&["a"]);
    let (a, team) = (s.member("a"), s.add_namespace("team"));
    a.patch("Namespace", &team, json!({"metadata": {"labels": {"team": s.id}}}));
    let _daemon = s.start();
    // What was read before the watch began is read once more, a little later. So another source starts the watch.
    let nowhere = json!({"clusterSelector": {}, "namespaceSelector": {"matchLabels": {"opener": s.id}}});
    s.federate_cluster("opener", json!({"resources": [config_map("unplaced", "v1")], "placement": nowhere}));
    let is_list = |request: &Request| request.path == "/api/v1/namespaces" && !request.is_watch();
    eventually("the watch of namespaces", || a.proxy.open_watches().iter().any(|it| it.path == "/api/v1/namespaces"));
    s.barrier();
    let placement = json!({"clusterSelector": {}, "namespaceSelector": {"matchLabels": {"team": s.id}}});
    s.federate_cluster("all", json!({"resources": [config_map("settings", "v1")], "placement": placement}))
        .wait_synced();
    s.barrier();
    a.proxy.clear_log();
    a.annotate("Namespace", &team, "note", json!("seen"));
    s.barrier();
    assert_eq!(a.proxy.matching(|request| is_list(request) && !request.query.contains("opener")), []);
    a.patch("Namespace", &team, json!({"metadata": {"labels": {"team": null}}}));
    a.within(&team).wait_gone("ConfigMap", "settings");
}

#[test]
fn what_found_no_room_beside_others_is_retried_when_asked() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start_with(&[], &[("FEDSYNC_MEMORY_LIMIT", "32Mi")]);
    let large = |name: &str| config_map(name, &"x".repeat(1_000_000));
    // Nothing is placed, so nothing large is written.
    let nowhere = json!({"clusters": []});
    let from = |names: std::ops::Range<usize>| {
        let entries = names.map(|n| s.host.create(large(&format!("large-{n}"))));
        Value::from_iter(
            entries.map(|it| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": it["metadata"]["name"]})),
        )
    };
    let filler = s.federate("filler", json!({"from": from(0..16), "placement": nowhere}));
    eventually("the filler to be built", || filler.get()["status"]["revision"].is_string());
    let late = [json!({"from": from(16..17)}), json!({"resources": [large("inline")]})];
    let late = late.into_iter().enumerate().map(|(n, spec)| s.federate(&format!("late-{n}"), spec));
    let late: Vec<_> =
        late.inspect(|it| eventually("a refusal", || condition(&it.get(), "Synced")["reason"] == "TooLarge")).collect();

    filler.delete();
    eventually("the filler to go", || !filler.exists());
    for source in late {
        source.annotate("fedsync.io/retry", "now");
        source.wait_synced();
    }
}

#[test]
fn the_command_line_judges_by_the_stated_limit() {
    let s = Scenario::new(&[]);
    let tree =
        manifest("costly.example.com/v1", "Tree", "wide", json!({"spec": {"items": vec![json!({"a": 1}); 8000]}}));
    let spec = json!({"resources": [tree], "placement": {"clusterSelector": {}}});
    let source = manifest("fedsync.io/v1alpha1", "FederatedResource", "wide", json!({"spec": spec}));
    let file = s.write_file("wide.json", source.to_string().as_bytes());
    for (limit, complaint) in
        [("", ""), ("512Mi", ""), ("64Mi", "the limit is 3 MiB"), ("lots", "FEDSYNC_MEMORY_LIMIT: expected")]
    {
        let mut command = std::process::Command::new(fedsync_binary());
        let output = command.arg("validate").arg("-f").arg(&file).env("FEDSYNC_MEMORY_LIMIT", limit).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success() == complaint.is_empty() && text.contains(complaint), "{limit}: {text}");
    }
}
