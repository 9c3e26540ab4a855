//! The status names every object and every problem, and `tree` and `explain` show them.

use fedsync_e2e::*;

/// `object state health` of each leaf in a member.
fn leaves(tree: &str, member: &str) -> Vec<String> {
    let tree: Value = tree.parse().unwrap();
    let branch = items(&tree["members"]).iter().find(|it| it["name"] == member).unwrap();
    items(&branch["objects"])
        .iter()
        .map(|it| ["object", "state", "health"].map(|key| text(&it[key])).join(" "))
        .collect()
}

fn problems(source: &Value, member: &str) -> Vec<String> {
    let listed = items(&member_status(source, member)["problems"]).iter();
    let mut found: Vec<String> = listed.map(|it| format!("{} {}", text(&it["object"]), text(&it["reason"]))).collect();
    found.sort();
    found
}

#[test]
fn five_objects_that_fail_for_four_reasons_are_all_shown_and_cost_no_write_at_rest() {
    let s = Scenario::new(&["a", "b"]);
    let b = s.member("b");
    b.quota("tight", json!({"services": "0"}));
    let writable = rule(&["", "apps"], &["configmaps", "services", "deployments"], &["*"]);
    b.identity.set_rules(&[writable, rule(&["*"], &["*"], &["get", "list", "watch"])]);
    b.apply(config_map("theirs", "theirs"));
    let mut daemon = s.start();
    let service = manifest("v1", "Service", "web", json!({"spec": {"clusterIP": "None", "ports": [{"port": 80}]}}));
    let resources = [
        config_map("fine", "v1"),
        config_map("theirs", "ours"),
        config_map("invalid", "v1"),
        manifest("v1", "Secret", "key", json!({"stringData": {"key": "hunter2"}})),
        manifest("v1", "ServiceAccount", "web", json!({})),
        service,
    ];
    let spoil = json!({"clusters": ["b"], "target": {"name": "invalid"}, "merge": {"data": {"not a key": "x"}}});
    let web = s.federate("web", json!({"resources": resources, "overrides": [spoil]}));
    let expected = [
        "ConfigMap/invalid Invalid",
        "ConfigMap/theirs NotOwned",
        "Secret/key Forbidden",
        "Service/web QuotaExceeded",
        "ServiceAccount/web Forbidden",
    ];
    let status = web.wait(|web| problems(web, "b") == expected && member_status(web, "a")["ready"] == true);
    assert_eq!((&status["status"]["objectCount"], items(&status["status"]["objects"]).len()), (&json!(6), 6));
    assert!(items(&web.member("b")["problems"]).iter().all(|it| it["since"].is_string()));
    assert_eq!((&web.member("b")["problemCount"], &web.member("a")["problems"]), (&json!(5), &Value::Null));

    let tree = s.cli(&["tree", "fr/web", "-o", "json"]).ok();
    assert!(leaves(&tree, "a").iter().all(|leaf| leaf.ends_with("Synced Healthy")), "{tree}");
    let first =
        ["ConfigMap/fine Synced Healthy", "ConfigMap/invalid Failed Unknown", "ConfigMap/theirs Retrying Unknown"];
    assert_eq!(leaves(&tree, "b")[..3], first);
    let shown = [&["tree", "fr/web"][..], &["explain", "fr/web"], &["status"]].map(|command| s.cli(command).ok());
    for text in &shown {
        ["Invalid", "NotOwned", "Forbidden", "QuotaExceeded"].iter().for_each(|reason| assert_contains(text, reason));
        assert!(!text.contains("hunter2"), "{text}");
    }
    assert_contains(&s.cli(&["tree", "fr/web", "-m", "c"]).err(), "has no member c; it has a, b");

    daemon.restart();
    s.barrier();
    assert_eq!(
        web.get()["metadata"]["resourceVersion"],
        status["metadata"]["resourceVersion"],
        "{}",
        web.get()["status"]
    );

    b.quota("tight", json!({"services": "1"}));
    web.wait(|web| member_status(web, "b")["problemCount"] == 4);
    b.proxy.cut();
    web.wait_reason("b", "Unreachable");
    let tree = s.cli(&["tree", "fr/web", "-o", "json"]).ok();
    assert!(
        leaves(&tree, "b").len() == 6 && leaves(&tree, "b").iter().all(|leaf| leaf.ends_with("Unknown Unknown")),
        "{tree}"
    );
}

#[test]
fn the_steps_of_one_explain_land_an_application_in_a_member_without_its_rights_or_its_namespace() {
    let s = Scenario::new(&["a"]);
    let (a, namespace) = (s.member("a"), format!("{}-new", s.id));
    s.host.add_namespace(&namespace);
    a.identity.set_rules(&[]);
    let _daemon = s.start();
    let resources = [
        config_map("settings", "v1"),
        manifest("v1", "Secret", "key", json!({})),
        manifest("v1", "ServiceAccount", "web", json!({})),
        manifest("networking.k8s.io/v1", "NetworkPolicy", "web", json!({"spec": {"podSelector": {}}})),
    ];
    s.wait_member_ready("a");
    let web = s.federate_in(&namespace, "web", json!({"resources": resources}));
    web.wait(|web| member_status(web, "a")["problemCount"] == 4);
    let explained: Value = s.cli(&["explain", "fr/web", "-n", &namespace, "-o", "json"]).ok().parse().unwrap();
    let steps = items(&explained["members"][0]["steps"]);
    assert_eq!(steps.len(), 3, "{steps:?}");
    // The step for the namespace is harmless to one that exists.
    let labelled = manifest("v1", "Namespace", &s.id, json!({"metadata": {"labels": {"kept": "yes"}}}));
    s.write_file("namespace.json", labelled.to_string().as_bytes());
    s.paste("a", "kubectl apply -f namespace.json");
    s.paste("a", &text(&steps[0]["command"]).replace(&namespace, &s.id));
    assert_eq!(a.get("Namespace", &s.id)["metadata"]["labels"]["kept"], "yes");
    for step in steps {
        s.paste(if step["on"] == "member" { "a" } else { "host" }, text(&step["command"]));
    }
    web.wait_ready();
}

/// A person's `kubectl rollout restart`, whose pods never start.
fn restart_in_vain(member: &Api, name: &str) {
    let mark = json!({"annotations": {"kubectl.kubernetes.io/restartedAt": "2030-01-01T00:00:00Z"}});
    member.patch("Deployment", name, impatient(json!({"spec": {"template": {"metadata": mark}}})));
}

fn problems_that_say(source: &Value, words: &str) -> usize {
    items(&member_status(source, "a")["problems"]).iter().filter(|it| text(&it["message"]).contains(words)).count()
}

#[test]
fn objects_that_turn_healthy_one_by_one_add_no_status_write() {
    let s = Scenario::with_workloads(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let names = ["a", "b", "c", "d"];
    let web = s.federate("web", json!({"resources": names.map(|name| deployment(name, "example.com/app:1", 1))}));
    names.iter().for_each(|name| drop(a.wait_field("Deployment", name, "/status/updatedReplicas", json!(1))));
    s.barrier();
    web.wait(|web| text(&member_status(web, "a")["message"]).contains("readyReplicas is 0 of 1"));
    web.wait_member("a", "problemCount", json!(4));
    s.host.proxy.clear_log();
    // The first is the one that the entry itself is about.
    for name in names.iter().rev() {
        a.kubelet().start_all("Deployment", name);
        s.barrier();
    }
    web.wait_ready();
    assert_eq!(s.host.proxy.writes_to("/web/status").len(), 1);

    restart_in_vain(&a, "a");
    restart_in_vain(&a, "c");
    let source = web.wait(|web| problems_that_say(web, "ProgressDeadlineExceeded") == 2);
    assert_eq!(problems(&source, "a"), ["Deployment/a NotReady", "Deployment/c NotReady"]);
    let tree = s.cli(&["tree", "fr/web", "-o", "json"]).ok();
    assert_eq!(leaves(&tree, "a")[..2], ["Deployment/a Synced Unhealthy", "Deployment/b Synced Healthy"]);
    assert_contains(&s.cli(&["tree", "fr/web"]).ok(), "a: NotReady, version example.com/app:1, revision");
    ["NotReady (failed workloads) in a", "1 blocked"]
        .iter()
        .for_each(|it| assert_contains(&s.cli(&["status"]).ok(), it));
    let explained: Value = s.cli(&["explain", "fr/web", "-o", "json"]).ok().parse().unwrap();
    s.paste("a", text(&explained["members"][0]["steps"][1]["command"]));

    // An edit that a freeze keeps out makes nothing healthier.
    s.cli(&["freeze", "mc/a", "--for", "1h"]).ok();
    s.host.wait("MemberCluster", "a", |it| it["status"]["frozen"].is_object());
    web.edit(json!({"resources": names.map(|name| deployment(name, "example.com/app:2", 1))}));
    web.wait_reason("a", "Frozen");
    restart_in_vain(&a, "b");
    s.host.wait_field("MemberCluster", "a", "/status/counts/unready", json!(3));
}

#[test]
fn an_object_that_a_member_does_not_get_is_not_shown_as_healthy_there() {
    let s = Scenario::new(&["a", "b"]);
    let _daemon = s.start();
    let web = s.federate(
        "web",
        json!({"expand": true, "resources": [config_map("all", "v1"), config_map("only-${cluster.name}", "v1")]}),
    );
    assert_eq!(web.wait_ready()["status"]["objects"], json!(["ConfigMap/all", "ConfigMap/only-a", "ConfigMap/only-b"]));
    let tree = || s.cli(&["tree", "fr/web", "-o", "json"]).ok();
    assert_eq!(leaves(&tree(), "b"), ["ConfigMap/all Synced Healthy", "ConfigMap/only-b Synced Healthy"]);

    s.configure(json!({"statusDetail": "Troubled"}));
    web.wait(|web| web["status"]["clusters"].is_null());
    assert!(leaves(&tree(), "b").iter().all(|leaf| leaf.ends_with("Unknown Unknown")), "{}", tree());
}

#[test]
fn an_instance_shows_which_object_fails_its_ready_when_and_keeps_its_objects_when_it_cannot_render() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let each = json!({"id": "each1", "forEach": [{"name": "${schema.spec.names}"}], "readyWhen": ["${each.data.value == 'good'}"], "template": config_map("${name}", "${name}")});
    let share = json!({"id": "share", "template": config_map("share", "${string(1 / schema.spec.parts)}")});
    let schema = json!({"group": s.group(), "apiVersion": "v1", "kind": "Many", "spec": {"names": "[]string", "parts": "integer"}});
    let spec =
        json!({"schema": schema, "resources": [each, share], "federation": {"placement": {"clusterSelector": {}}}});
    s.apply_source(manifest("fedsync.io/v1alpha1", "FederatedDefinition", "many", json!({"spec": spec}))).wait_ready();
    let spec = json!({"spec": {"names": ["bad", "good", "worse"], "parts": 1}});
    let many = s.apply_source(manifest(&format!("{}/v1", s.group()), "Many", "m", spec));
    many.wait(|it| member_status(it, "a")["state"] == "Synced" && member_status(it, "a")["problemCount"] == 2);
    let shown = || leaves(&s.cli(&["tree", "many/m", "-o", "json"]).ok(), "a").join(", ").replace("ConfigMap/", "");
    assert_eq!(shown(), "bad Synced Unhealthy, good Synced Healthy, share Synced Healthy, worse Synced Unhealthy");

    many.edit(json!({"parts": 0}));
    many.wait_reason("a", "RenderFailed");
    assert_contains(&shown(), "share Unknown Unknown");
}

#[test]
fn the_lists_are_cut_at_500_objects_and_10_problems_and_the_counts_are_whole() {
    let s = Scenario::new(&["a"]);
    s.configure_member("a", json!({"qps": 1000, "burst": 1000}));
    s.member("a").identity.allow_only_reads();
    let _daemon = s.start();
    let unserved = manifest(&format!("{}/v1", s.group()), "Widget", "last", json!({}));
    let resources: Vec<Value> = (0..509).map(|n| config_map(&format!("c{n:03}"), "v1")).chain([unserved]).collect();
    let web = s.federate("web", json!({"resources": resources}));
    let status = web.wait(|web| member_status(web, "a")["problemCount"] == 510);
    let lengths =
        [&status["status"]["objects"], &member_status(&status, "a")["problems"]].map(|list| items(list).len());
    assert_eq!((lengths, &status["status"]["objectCount"]), ([500, 10], &json!(510)));
    let tree = s.cli(&["tree", "fr/web", "--full"]).ok();
    ["no room to name 10 more objects", "no room for 500 more problems"]
        .iter()
        .for_each(|it| assert_contains(&tree, it));
    assert!(problems(&status, "a").contains(&"Widget/last KindNotServed".into()), "{tree}");
    assert!(!tree.contains("Healthy"), "{tree}");
}
