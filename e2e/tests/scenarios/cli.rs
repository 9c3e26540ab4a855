//! Seeing and steering a running fleet: status, explain, retry, suspend, approve, prune and join.

use std::process::Stdio;

use fedsync_e2e::*;

/// Runs the commands that an explanation gives for a member.
fn apply_fix(s: &Scenario, member: &str, explanation: &str) {
    let commands = explanation.lines().filter_map(|line| line.get(14..));
    let commands: Vec<&str> =
        commands.filter(|it| ["kubectl ", "fedsync "].iter().any(|start| it.starts_with(start))).collect();
    assert!(!commands.is_empty(), "no command in:\n{explanation}");
    commands.iter().for_each(|command| s.paste(member, command));
}

fn answer(s: &Scenario, args: &[&str], answer: &str) -> Output {
    run_with_input(s.as_admin(fedsync()).args(args), answer.as_bytes())
}

fn parsed(output: Output) -> Value {
    serde_json::from_str(&output.ok()).unwrap()
}

#[test]
fn status_finds_each_cause_and_the_commands_that_explain_gives_fix_it() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    s.configure_member("a", json!({"labels": {"tier": "prod"}}));
    a.identity.allow_only_reads();
    b.quota("tight", json!({"configmaps": "0"}));
    let _daemon = s.start();
    let overrides = json!([{"clusters": ["b"], "merge": {"data": {"value": "b"}}}]);
    let web = s.federate(
        "web",
        json!({"resources": [config_map("one", "1"), config_map("two", "2")], "overrides": overrides}),
    );
    let prod = s.federate("prod", json!({"placement": {"clusterSelector": {"matchLabels": {"tier": "prod"}}}}));
    prod.wait_ready();
    web.wait_reason("a", "Forbidden");
    web.wait_reason("b", "QuotaExceeded");
    s.wait_member_ready("a");
    s.host.wait_field("MemberCluster", "b", "/status/blockers/0/objects", json!(2));

    let status = s.cli(&["status"]).ok();
    assert_contains(&status, &format!("QuotaExceeded (quota {}/tight) in b", s.id));
    assert_contains(&status, &format!("Forbidden (configmaps in {}) in a", s.id));
    assert!(status.find("\nfr/web") < status.find("\nfr/prod") && !status.contains('\x1b'), "{status}");
    assert_contains(&s.cli(&["-n", "default", "status", "-A"]).ok(), &format!("fr/{}/web", s.id));
    let report = parsed(s.cli(&["status", "-o", "json"]));
    assert_eq!((items(&report["members"]).len(), items(&report["troubles"]).len()), (2, 2));
    assert_eq!(s.cli(&["status", "fr/web", "--wait", "--timeout", "300ms"]).code, 4);

    assert_contains(
        &s.cli(&["explain", "fr/prod"]).ok(),
        "b: not chosen: placement.clusterSelector wants tier=prod, and it has no label tier",
    );
    assert_contains(&s.cli(&["explain", "fr/web", "-n", "default"]).err(), &format!("there is one in {}", s.id));
    assert_contains(&s.cli(&["explain", "mc/b"]).ok(), "is short of 2 configmaps");
    let in_b = s.cli(&["explain", "fr/web", "--member", "b"]).ok();
    for expected in
        ["overrides[0] on each object: merge /data/value", "is short of 2 configmaps", "as soon as the quota has room"]
    {
        assert_contains(&in_b, expected);
    }

    let watch = Process::spawn(s.as_admin(fedsync()).args(["status", "--watch"]));
    let wait = Process::spawn(s.as_admin(fedsync()).args(["status", "--wait"]));
    eventually("the watch to show the trouble", || watch.logs().contains("1 blocked, 1 ready"));
    eventually("the wait to show its progress", || wait.logs().contains("1/2 Ready"));
    apply_fix(&s, "b", &in_b);
    apply_fix(&s, "a", &s.cli(&["explain", "fr/web", "--member", "a"]).ok());
    assert!(wait.wait_exit().success(), "{}", wait.logs());
    assert!(a.exists("ConfigMap", "two") && b.exists("ConfigMap", "two"));
    eventually("the watch to show the recovery", || watch.logs().contains(": 2 ready"));
}

#[test]
fn a_source_is_retried_suspended_and_resumed() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let daemon = s.start();
    let bad = s.federate("bad", json!({"resources": [deployment("bad", "bad:1", -1)]}));
    let waited = s.cli(&["status", "fr/bad", "--wait"]);
    assert_eq!(waited.code, 3, "{}", waited.stderr);
    assert_contains(&waited.stderr, "spec.replicas");
    assert_eq!(parsed(s.cli(&["explain", "fr/bad", "-o", "json"]))["members"][0]["finding"]["reason"], "Invalid");
    for (target, retries) in [("fr/bad", 1.0), ("mc/a", 2.0)] {
        s.cli(&["retry", target]).ok();
        daemon.wait_metric_at_least("fedsync_retries_total", &[("trigger", "manual")], retries);
        bad.wait_reason("a", "Invalid");
    }

    let web = s.federate("web", json!({"resources": [config_map("settings", "0")]}));
    let mut written = "0";
    web.wait_synced();
    for target in ["fr/web", "mc/a"] {
        s.cli(&["suspend", target]).ok();
        web.wait_state("a", "Suspended");
        web.edit(json!({"resources": [config_map("settings", target)]}));
        web.wait_state("a", "Suspended");
        assert_eq!(a.get("ConfigMap", "settings")["data"]["value"], written);
        assert_contains(&s.cli(&["explain", "fr/web"]).ok(), &format!("fedsync resume {target}"));
        assert_contains(&s.cli(&["resume", target]).ok(), "resumed");
        a.wait_field("ConfigMap", "settings", "/data/value", json!(target));
        web.wait_synced();
        written = target;
    }

    s.configure_member("a", json!({"suspend": true}));
    s.host.wait_field("MemberCluster", "a", "/status/suspended", json!(true));
    assert_contains(&s.cli(&["resume", "mc/a"]).err(), "config file");
}

#[test]
fn a_rollout_shows_its_stages_and_shares_and_goes_on_when_approved() {
    let s = Scenario::with_workloads(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let _daemon = s.start();
    let web = s.federate("web", json!({
        "resources": [deployment("web", "web:1", 3)],
        "replicas": {"target": {"kind": "Deployment"}, "weights": [{"clusters": ["a"]}, {"clusters": ["b"], "weight": 2}]},
        "rollout": {"stages": [{"name": "canary", "clusters": ["a"]}, {"name": "prod", "clusterSelector": {}, "approval": true}]},
    }));
    web.wait_reason("b", "RolloutPending");
    assert_contains(&s.cli(&["approve", "fr/web"]).err(), "is in stage canary");
    a.kubelet().start_all("Deployment", "web");
    web.wait_reason("b", "ApprovalPending");

    let status = s.cli(&["status"]).ok();
    assert_contains(&status, "prod (needs approval)");
    assert_contains(&status, "Ready x1");
    let explanation = s.cli(&["explain", "fr/web"]).ok();
    for expected in [
        "stage prod waits for approval",
        "> prod",
        "1 replica of each Deployment, by weight 1",
        "fedsync approve fr/web",
    ] {
        assert_contains(&explanation, expected);
    }
    assert_contains(&s.cli(&["approve", "fr/web", "--revision", "00000000"]).err(), "the revision that waits is");
    assert!(!b.exists("Deployment", "web"));
    s.cli(&["approve", "fr/web", "--stage", "prod"]).ok();
    b.wait_field("Deployment", "web", "/spec/replicas", json!(2));
}

#[test]
fn held_deletions_and_strays_go_only_after_a_yes() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    s.configure(json!({"safety": {"maxDeletes": 1}}));
    s.configure_member("a", json!({"labels": {"tier": "prod"}}));
    let mut daemon = s.start();
    let placement = json!({"clusterSelector": {"matchLabels": {"tier": "prod"}}});
    let web = s.federate(
        "web",
        json!({"resources": [config_map("one", "1"), config_map("two", "2")], "placement": placement}),
    );
    web.wait_synced();
    s.federate("lost", json!({"resources": [config_map("stray", "1")]})).wait_synced();
    assert_eq!(s.cli(&["prune"]).ok(), "No strays.\n");

    daemon.stop();
    s.host.force_delete("FederatedResource", "lost");
    s.configure_member("a", json!({"labels": {"tier": "dev"}}));
    daemon.restart();
    s.host.wait("MemberCluster", "a", |member| {
        member["status"]["heldDeletes"]["count"] == 2 && member["status"]["strays"]["count"] == 1
    });

    for (command, copy) in [("approve-deletes", "two"), ("prune", "stray")] {
        assert_contains(&s.cli(&["status"]).ok(), &format!("next: fedsync {command}"));
        assert_contains(&s.cli(&["explain", "mc/a"]).ok(), &format!("fedsync {command} mc/a"));
        assert_contains(&s.cli(&[command, "--dry-run"]).ok(), &format!("ConfigMap/{}/{copy}", s.id));
        assert_contains(&answer(&s, &[command, "mc/a"], "").err(), "--yes");
        assert_eq!(answer(&s, &[command, "mc/a"], "n\n").code, 1);
        assert_contains(&s.cli(&[command, "a", "--yes", "--id", "stale"]).err(), "list it again");
        let annotations = s.host.get("MemberCluster", "a")["metadata"]["annotations"].take();
        assert!(annotations[format!("fedsync.io/{command}")].is_null() && a.exists("ConfigMap", copy));
        answer(&s, &[command, "mc/a"], "y\n").ok();
        a.wait_gone("ConfigMap", copy);
    }
}

#[test]
fn a_joined_member_works_and_joining_again_changes_nothing() {
    let s = Scenario::new(&[]);
    let member = s.link("eu", &Scenario::shared_cluster(1));
    s.link("us", &Scenario::shared_cluster(0));
    let join = |name, context| {
        s.cli(&["join", name, "--member-context", context, "--member-namespace", &s.id, "-n", &s.id, "-l", "rack=7"])
    };
    let first = join("eu", "eu");
    let token = text(&member.get("Secret", "fedsync-token")["data"]["token"]).to_owned();
    assert_contains(&first.stderr, "may write configmaps");
    let entries = first.ok();
    assert!(!token.is_empty() && entries.len() < 200, "{entries}");
    let secret = s.host.get("Secret", "eu-kubeconfig");

    let again = join("eu", "eu");
    assert!(!again.stderr.contains("created"), "{}", again.stderr);
    assert_eq!((again.ok(), s.host.get("Secret", "eu-kubeconfig")), (entries.clone(), secret));
    assert_contains(&join("eu", "us").err(), "was not made for this cluster");
    assert!(!s.member("us").exists("ServiceAccount", "fedsync"));

    s.configure(json!({"clusters": yaml_documents(&entries)[0]}));
    let _daemon = s.start();
    let placement = json!({"clusterSelector": {"matchLabels": {"rack": "7"}}});
    s.federate("web", json!({"resources": [config_map("settings", "v1")], "placement": placement})).wait_ready();
    assert_eq!(member.get("ConfigMap", "settings")["data"]["value"], "v1");
    s.host.wait("MemberCluster", "eu", |member| member["status"]["uid"].is_string());

    let fresh = s.host.add_namespace(&format!("{}-fresh", s.id)).namespace.clone();
    let spec = json!({"resources": [config_map("settings", "v1")], "createNamespace": true});
    let creating = s.federate_in(&fresh, "creating", spec);
    creating.wait_reason("eu", "Forbidden");
    s.cli(&["join", "eu", "--member-context", "eu", "--member-namespace", &s.id, "-n", &s.id, "--create-namespaces"])
        .ok();
    creating.wait_synced();
    assert_contains(&join("twin", "eu").err(), "already the member eu");
}

#[test]
fn a_tenant_sees_harmless_text_and_a_watch_outlasts_an_outage() {
    let s = Scenario::new(&[]);
    s.host.identity.set_rules(&[]);
    s.host.identity.set_rules_in(&s.id, &[rule(&["fedsync.io"], &["federatedresources"], &["get", "list", "watch"])]);
    s.federate("web", json!({}));
    let report = |message: &str| {
        let entry = json!({"name": "a", "state": "Retrying", "reason": "PolicyDenied", "message": message});
        s.host.patch_status("FederatedResource", "web", json!({"observedGeneration": 1, "clusters": [entry]}));
    };
    report("denied\x1b[2J\u{9b}31m\u{202e}");
    let tenant = |args: &[&str]| {
        let mut command = fedsync();
        command.args(["-n", &s.id, "--kubeconfig"]).arg(&s.host.kubeconfig_path).args(args);
        command
    };
    for args in
        [&["status"][..], &["status", "-o", "yaml"], &["explain", "fr/web"], &["explain", "fr/web", "-o", "json"]]
    {
        let output = run(&mut tenant(args)).ok();
        assert!(output.contains("denied") && !output.contains(['\x1b', '\u{9b}', '\u{202e}']), "{output:?}");
    }
    assert_contains(&run(&mut tenant(&["status"])).ok(), "you may not list them: MemberCluster");
    assert_contains(&run(&mut tenant(&["suspend", "fr/web"])).err(), "cannot patch");

    let watch = Process::spawn(&mut tenant(&["status", "--watch"]));
    eventually("the first page", || watch.logs().contains("denied"));
    s.host.proxy.cut();
    eventually("the outage to show", || watch.logs().contains("may be out of date"));
    report("denied anew");
    s.host.proxy.heal();
    eventually("the change made meanwhile", || watch.logs().contains("denied anew"));
}

#[test]
fn it_is_a_kubectl_plugin_with_completions() {
    let s = Scenario::new(&[]);
    std::os::unix::fs::symlink(fedsync_binary(), s.dir.join("kubectl-fedsync")).unwrap();
    let kubectl =
        |args: &[&str]| run(s.as_admin(Program::Kubectl.command()).env("PATH", &s.dir).arg("fedsync").args(args));
    assert_contains(&kubectl(&["status", "--context", "host", "-n", "shop"]).ok(), "No sources in namespace shop");
    assert_contains(&kubectl(&["status", "--help"]).ok(), "Usage: kubectl fedsync status");
    assert_contains(&kubectl(&["status", "--wait"]).err(), "no source to wait for");
    assert_eq!(kubectl(&["explain", "web"]).code, 2);
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&s.cli(&["completions", shell]).ok(), "approve-deletes");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let s = Scenario::new(&[]);
    for args in [
        &["status", "--watch"][..],
        &["status", "-o", "json"],
        &["completions", "bash"],
        &["crds"],
        &["validate", "config.yaml"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = s
            .as_admin(fedsync())
            .args(args)
            .stdin(Stdio::null())
            .stdout(writer)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(141), ""), "{args:?}");
    }
}
