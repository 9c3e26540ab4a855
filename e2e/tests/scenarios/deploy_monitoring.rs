//! The alerts and the dashboard, in a real Prometheus that scrapes the daemon.

use std::collections::BTreeSet;

use fedsync_e2e::*;

use crate::{
    definitions::{Kind, settings},
    deploy_support::*,
    history_support::{release, stages, wait_stable},
};
use crate::{inventory_support::entry, reload_credentials::with_user};

fn rules(values: Value) -> Value {
    let rendered = render(json!({"prometheusRule": merged(json!({"enabled": true}), values)}));
    object(&rendered, "PrometheusRule", "fedsync")["spec"].clone()
}

fn alerts(rules: &Value) -> &[Value] {
    items(&rules["groups"][0]["rules"])
}

#[test]
fn every_alert_is_tested_and_links_to_its_section_of_the_runbook() {
    let tests = "charts/fedsync/tests/alerts.yaml";
    run(Program::Promtool.command().args(["test", "rules"]).arg(project(tests))).ok();

    let tests = yaml_documents(&read(tests)).remove(0);
    let checks = items(&tests["tests"]).iter().flat_map(|test| items(&test["alert_rule_test"]));
    let firing = checks.filter(|check| !items(&check["exp_alerts"]).is_empty());
    let tested: BTreeSet<&str> = firing.map(|check| text(&check["alertname"])).collect();
    let runbook = read("docs/runbook.md");
    let sections: BTreeSet<&str> = runbook.lines().filter_map(|line| line.strip_prefix("## ")).collect();

    let rules = rules(json!({"runbookUrl": "https://wiki.example.com/runbook"}));
    let names: BTreeSet<&str> = alerts(&rules).iter().map(|alert| text(&alert["alert"])).collect();
    assert_eq!(names, tested);
    assert_eq!(names, sections);
    let (manual, dashboard) = (read("docs/reference/alerts.md"), read("charts/fedsync/files/dashboard.json"));
    names
        .iter()
        .for_each(|name| assert_contains(&manual, &format!("| [{name}](../runbook.md#{})", name.to_lowercase())));
    assert!(metric_names(&rules.to_string()).is_subset(&metric_names(&dashboard)), "an alert has no panel");
    for alert in alerts(&rules) {
        let anchor = text(&alert["alert"]).to_lowercase();
        assert_eq!(alert["annotations"]["runbook_url"], format!("https://wiki.example.com/runbook#{anchor}"));
    }
}

#[test]
fn values_change_or_drop_each_alert() {
    let defaults = rules(json!({}));
    let each = |change: Value| -> Value {
        alerts(&defaults).iter().map(|alert| (text(&alert["alert"]), change.clone())).collect()
    };
    assert_eq!(alerts(&rules(json!({"alerts": each(json!({"enabled": false}))}))), [Value::Null; 0]);

    let change = json!({"for": "7h", "labels": {"severity": "info"}});
    let changed = rules(json!({"job": "a\"b", "alertLabels": {"team": "platform"}, "alerts": each(change)}));
    assert_eq!(alerts(&changed).len(), alerts(&defaults).len());
    for (alert, default) in alerts(&changed).iter().zip(alerts(&defaults)) {
        assert_eq!(alert["for"], "7h");
        assert_eq!(alert["labels"], json!({"severity": "info", "team": "platform", "namespace": "fedsync-system"}));
        assert_contains(text(&alert["expr"]), r#"job="a\"b""#);
        assert_eq!(text(&alert["expr"]).replace(r#"a\"b"#, "fedsync"), default["expr"]);
    }
}

#[test]
fn a_value_sets_the_age_at_which_a_wait_alerts() {
    let defaults = rules(json!({}));
    let aged: Vec<&Value> = alerts(&defaults).iter().filter(|alert| text(&alert["expr"]).contains("time()")).collect();
    assert_eq!(aged.len(), 8);
    for (age, seconds) in [("45s", 45), ("90m", 5400), ("2h", 7200), ("30d", 2_592_000)] {
        let changes: Value = aged.iter().map(|alert| (text(&alert["alert"]), json!({"age": age}))).collect();
        let changed = rules(json!({"alerts": changes}));
        for default in &aged {
            let alert = alerts(&changed).iter().find(|alert| alert["alert"] == default["alert"]).unwrap();
            let (start, _) = text(&default["expr"]).split_once("time() - ").unwrap();
            assert_eq!(alert["expr"], format!("{start}time() - {seconds}"));
        }
    }
}

/// Every rule, firing at once.
fn impatient_rules() -> Value {
    let change = |alert: &Value| match text(&alert["expr"]).contains("time()") {
        true => json!({"for": "1s", "age": "1s"}),
        false => json!({"for": "1s"}),
    };
    let defaults = rules(json!({}));
    let changes: Value = alerts(&defaults).iter().map(|alert| (text(&alert["alert"]), change(alert))).collect();
    rules(json!({"alerts": changes}))
}

#[track_caller]
fn wait_problems(daemon: &Daemon, name: &str, expected: Value) {
    wait_eq(name, expected, || {
        let samples = daemon.metrics().samples(name, &[]);
        Value::Object(samples.iter().map(|it| (it.labels["reason"].clone(), json!(it.value as u32))).collect())
    });
}

fn template(name: &str) -> Value {
    json!({"from": [{"apiVersion": "v1", "kind": "ConfigMap", "name": name}]})
}

#[test]
fn a_missing_template_alerts_while_a_copy_is_blocked_and_a_member_is_down() {
    let s = Scenario::new(&["a", "b"]);
    s.member("a").quota("tight", json!({"configmaps": "0"}));
    let daemon = s.start();
    let prometheus = Prometheus::start(&s, &[&daemon], &impatient_rules());
    s.federate("blocked", json!({"resources": [config_map("blocked", "v1")]})).wait_state("b", "Synced");
    s.federate("lacking", merged(template("settings"), json!({"placement": {"clusters": ["a"]}})));
    prometheus.wait_firing(&["FedsyncCopiesBlocked QuotaExceeded", "FedsyncSourcesStuck TemplateMissing"]);

    s.member("b").proxy.cut();
    let others = ["FedsyncCopiesBlocked QuotaExceeded", "FedsyncMemberDown"];
    prometheus.wait_firing(&[others[0], others[1], "FedsyncSourcesStuck TemplateMissing"]);
    s.host.apply(config_map("settings", "v1"));
    prometheus.wait_firing(&others);
}

#[test]
fn problems_count_each_source_that_the_host_holds_and_none_that_a_member_refuses() {
    let s = Scenario::new(&["a", "b", "c"]);
    s.configure(json!({"tenancy": {"rules": [{"namespaces": [s.id], "clusters": ["a", "b"]}]}}));
    let is_secret = |request: &Request| request.path.contains("/secrets");
    s.member("b").proxy.refuse(move |it| it.is_write() && is_secret(it), 403, "Forbidden", "secrets is forbidden");
    s.host.proxy.refuse(|it| it.path.contains("/limitranges"), 403, "Forbidden", "limitranges is forbidden");
    let mut daemon = s.start();
    let plain =
        |name: &str, rest: Value| s.federate(name, merged(json!({"resources": [config_map(name, "v1")]}), rest));

    let by_members = [
        (s.federate("secret", json!({"resources": [manifest("v1", "Secret", "pin", json!({}))]})), "Forbidden"),
        (s.federate("invalid", json!({"resources": [deployment("web", "web:1", -1)]})), "Invalid"),
    ];
    by_members.iter().for_each(|(source, reason)| drop(source.wait_reason("b", reason)));
    let ratio = Kind::serve(
        &s,
        "Ratio",
        json!({"schema": {"spec": {"by": "integer"}}, "resources": [settings("text", "${string(1 / schema.spec.by)}")]}),
    );
    ratio.instance("zero", json!({"by": 0})).wait_reason("a", "RenderFailed");
    daemon.wait_metric("fedsync_blocked_copies", &[("member", "a"), ("reason", "RenderFailed")], 1.0);
    wait_problems(&daemon, "fedsync_source_problems", json!({}));

    let held = [
        s.federate("lacking", template("one")),
        s.federate("lacking-too", template("two")),
        s.federate("unreadable", json!({"from": [{"apiVersion": "v1", "kind": "LimitRange", "name": "limits"}]})),
        s.federate("unpacked", json!({"content": [{"archive": {"kind": "ConfigMap", "names": ["damaged"]}}]})),
        plain("nowhere", json!({"placement": {"clusterSelector": {"matchLabels": {"tier": "none"}}}})),
        plain("mistyped", json!({"placement": {"clusters": ["a", "d", "e"]}})),
        plain("trespassing", json!({"placement": {"clusters": ["a", "c"]}})),
        plain("orphan", json!({"dependsOn": [{"name": "nobody"}]})),
        plain("hen", json!({"dependsOn": [{"name": "egg"}]})),
        plain("egg", json!({"dependsOn": [{"name": "hen"}]})),
    ];
    s.host.apply(manifest("v1", "ConfigMap", "damaged", json!({"binaryData": {"app.tar.gz": "AAAA"}})));
    let broken = json!({"resources": [settings("text", "${nothing.here}")]});
    ratio.edit(broken.clone());
    let unused = Kind::apply(&s, "Unused", broken);
    let expected = json!({
        "TemplateMissing": 2, "Forbidden": 1, "ContentUnavailable": 1, "NoClusters": 1, "UnknownCluster": 1,
        "NotAllowed": 1, "DependencyMissing": 1, "DependencyCycle": 2, "DefinitionInvalid": 1,
    });
    for is_restarted in [false, true] {
        if is_restarted {
            daemon.restart();
        }
        wait_problems(&daemon, "fedsync_source_problems", expected.clone());
        wait_problems(&daemon, "fedsync_definition_problems", json!({"DefinitionInvalid": 1}));
        wait_problems(&daemon, "fedsync_unready_sources", json!({}));
    }

    held.iter().for_each(Source::delete);
    let mended = json!({"resources": [settings("text", "fine")]});
    [&ratio, &unused].into_iter().for_each(|kind| kind.edit(mended.clone()));
    wait_problems(&daemon, "fedsync_source_problems", json!({}));
    wait_problems(&daemon, "fedsync_definition_problems", json!({}));
    s.host.delete("FederatedDefinition", "ratio");
    wait_problems(&daemon, "fedsync_definition_problems", json!({"DependentsRemain": 1}));
}

#[test]
fn a_hold_or_a_wait_that_follows_from_another_cause_raises_no_second_alert() {
    let s = Scenario::new(&["a", "b"]);
    let daemon = s.start();
    let prometheus = Prometheus::start(&s, &[&daemon], &impatient_rules());
    let (slipped, renamed) =
        (s.federate("slipped", release("v1")), s.federate("renamed", json!({"resources": [config_map("old", "v1")]})));
    [&slipped, &renamed].into_iter().for_each(|source| drop(source.wait_ready()));
    slipped.edit(json!({"placement": {"clusterSelector": {"matchLabels": {"tier": "none"}}}}));
    renamed.edit(json!({"resources": [deployment("new", "web:1", -1)], "placement": {"clusterSelector": {}}}));
    [&slipped, &renamed].into_iter().for_each(|source| drop(source.wait_condition("DeletesHeld", "DeletesHeld")));
    s.federate("staged", json!({"resources": [deployment("web", "web:1", 1)], "rollout": stages(json!({}))}))
        .wait_reason("b", "RolloutPending");
    prometheus.wait_firing(&[
        "FedsyncSourcesStuck NoClusters",
        "FedsyncSourcesUnhealthy NotReady",
        "FedsyncTerminalFailures Invalid",
    ]);
}

#[test]
fn a_status_that_the_host_refuses_alerts() {
    let s = Scenario::new(&["a"]);
    let daemon = s.start();
    let prometheus = Prometheus::start(&s, &[&daemon], &impatient_rules());
    s.federate("fine", release("v1")).wait_ready();
    assert_eq!(daemon.metric("fedsync_status_write_failures_total", &[]), 0.0);
    s.host.proxy.refuse(|it| it.is_write() && it.path.contains("/lacking/status"), 403, "Forbidden", "it is forbidden");
    s.federate("lacking", template("absent"));
    prometheus.wait_firing(&["FedsyncStatusNotWritten"]);
}

/// Leaves sources waiting in many ways, one of them for `split`. Returns what then fires.
fn leave_waits(s: &Scenario) -> [&'static str; 9] {
    let plain =
        |name: &str, rest: Value| s.federate(name, merged(json!({"resources": [config_map(name, "v1")]}), rest));
    let (reverted, leaving) = (
        s.federate("reverted", json!({"resources": [config_map("reverted", "v1")], "historyLimit": 3})),
        plain("leaving", json!({})),
    );
    wait_stable(&reverted);
    reverted.edit(json!({"resources": [config_map("reverted", "v2")]}));
    wait_stable(&reverted);
    s.cli(&["rollback", "fr/reverted"]).ok();
    leaving.wait_ready();
    s.member("a").patch("ConfigMap", "leaving", json!({"metadata": {"finalizers": ["example.com/keep"]}}));
    leaving.delete();
    plain("dependent", json!({"dependsOn": [{"name": "split"}]}));
    plain("suspended", json!({"suspend": true}));
    let soaking = json!({"stages": [{"name": "canary", "clusters": ["a"], "soak": "1h"}, {"name": "rest"}]});
    plain("soaking", json!({"rollout": soaking}));
    s.member("b").proxy.stall(|request| request.path.contains("/serviceaccounts"));
    s.federate("unanswered", json!({"resources": [manifest("v1", "ServiceAccount", "unanswered", json!({}))]}));
    s.federate("lacking", template("absent"));
    Kind::apply(s, "Unused", json!({"resources": [settings("text", "${nothing.here}")]}));
    [
        "FedsyncRollbackStanding RolledBack",
        "FedsyncRemovalStuck Terminating",
        "FedsyncSourcesWaiting DependencyNotReady",
        "FedsyncSourcesPaused Suspended",
        "FedsyncRolloutStalled RolloutPending",
        "FedsyncSourcesPending Pending",
        "FedsyncSourcesStuck TemplateMissing",
        "FedsyncDefinitionsStuck DefinitionInvalid",
        "FedsyncSourcesUnhealthy NotReady",
    ]
}

#[test]
fn prometheus_sees_a_quota_block_and_answers_every_query_of_the_dashboard() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    b.quota("tight", json!({"configmaps": "0"}));
    s.configure(json!({"inventories": [{"secrets": {}}]}));
    let leader = s.start_with(&["--leader-elect"], &[]);
    leader.wait_metric("fedsync_leader", &[], 1.0);
    let standby = s.start_with(&["--leader-elect"], &[]);
    let rules = impatient_rules();
    let prometheus = Prometheus::start(&s, &[&leader, &standby], &rules);

    s.host.apply(config_map("settings", "v1"));
    let web = s.federate("web", json!({"from": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "settings"}]}));
    prometheus.wait_for(r#"increase(fedsync_retries_total{member="b", reason="QuotaExceeded"}[1m]) > 0"#);
    let blocked = r#"ALERTS{alertname="FedsyncCopiesBlocked", alertstate="firing"}"#;
    let firing = prometheus.wait_for(blocked);
    assert_eq!(firing.len(), 1);
    assert_eq!((text(&firing[0]["metric"]["member"]), text(&firing[0]["metric"]["reason"])), ("b", "QuotaExceeded"));

    b.quota("tight", json!({"configmaps": "100"}));
    web.wait_synced();
    // Nothing else is even pending: a standby must not read as a fault.
    prometheus.wait_for("absent(ALERTS)");

    // Gives every panel something to show.
    s.host.apply(config_map("settings", "v2"));
    a.wait_field("ConfigMap", "settings", "/data/value", json!("v2"));
    a.patch("ConfigMap", "settings", json!({"data": {"value": "drifted"}}));
    s.federate("more", json!({"resources": [config_map("more", "v1")]}));
    s.federate("invalid", json!({"resources": [deployment("web", "web:1", -1)]}));
    let rollout = json!({"stages": [{"name": "prod", "clusterSelector": {}, "approval": true}]});
    s.federate("staged", json!({"resources": [config_map("staged", "v1")], "rollout": rollout}));
    let replicas = json!({"target": {"kind": "Deployment", "name": "split"}});
    s.federate("split", json!({"resources": [deployment("split", "web:1", 4)], "replicas": replicas}));
    prometheus.wait_for(r#"fedsync_split_replicas{member="a", share="own"} == 2"#);
    prometheus.wait_for(r#"fedsync_rollouts{stage="prod", phase="approval"} == 1"#);
    prometheus.wait_for(r#"fedsync_sources{state="Waiting"} == 1"#);
    prometheus.wait_for(r#"ALERTS{alertname="FedsyncTerminalFailures", alertstate="firing", reason="Invalid"}"#);
    let standing = ["FedsyncTerminalFailures Invalid", "FedsyncApprovalPending ApprovalPending"];
    prometheus.wait_firing(&[&standing[..], &leave_waits(&s)].concat());
    // A token that is due, and that its member does not accept.
    let renewal = json!([{"name": "fedsync.io/renew-token", "extension": {"ttl": "10m"}}]);
    let user = json!({"token": token::aged(&a.identity.token(), 9000, 600), "extensions": renewal});
    s.host.apply(entry("expired", &with_user(&a, user), json!({})));
    s.host.apply(entry("empty", &json!({}), json!({})));
    for alert in ["FedsyncTokenRenewalFailing", "FedsyncEntriesRefused"] {
        prometheus.wait_for(&format!(r#"ALERTS{{alertname="{alert}", alertstate="firing"}}"#));
    }

    let dashboard = render(json!({"dashboard": {"enabled": true}}));
    let dashboard = text(&object(&dashboard, "ConfigMap", "fedsync-dashboard")["data"]["fedsync.json"]);
    let parsed: Value = serde_json::from_str(dashboard).expect("the dashboard is JSON");
    let targets: Vec<&Value> = items(&parsed["panels"]).iter().flat_map(|panel| items(&panel["targets"])).collect();
    assert!(targets.len() > 20);
    for target in targets {
        let query = text(&target["expr"]).replace("$job", "fedsync").replace("$member", ".+");
        let series = prometheus.wait_for(&query.replace("$__rate_interval", "1m"));
        for (label, _) in text(&target["legendFormat"]).split("{{").filter_map(|part| part.split_once("}}")) {
            assert!(series[0]["metric"][label].is_string(), "{query} has no label {label}");
        }
    }
    // An `or` or an `unless` would hide a wrong name, and variables have queries too.
    for name in metric_names(&format!("{dashboard} {rules}")) {
        prometheus.wait_for(name);
    }
    for daemon in [&leader, &standby] {
        let mut promtool = Program::Promtool.command();
        run_with_input(promtool.args(["check", "metrics"]), daemon.metrics().text.as_bytes()).ok();
    }
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    words.filter(|word| word.starts_with("fedsync_") || word.starts_with("process_")).collect()
}

struct Prometheus {
    process: Process,
    port: Port,
}

impl Prometheus {
    fn start(s: &Scenario, daemons: &[&Daemon], rules: &Value) -> Self {
        let targets: Vec<String> = daemons.iter().map(|daemon| daemon.address().to_string()).collect();
        let config = json!({
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [s.write_file("rules.yaml", rules.to_string().as_bytes())],
            "scrape_configs": [{"job_name": "fedsync", "static_configs": [{"targets": targets}]}],
        });
        s.write_file("prometheus.yml", config.to_string().as_bytes());
        let (port, mut command) = (Port::reserve(), Program::Prometheus.command());
        command.current_dir(&s.dir).arg(format!("--web.listen-address={}", port.address()));
        Self { process: Process::spawn(&mut command), port }
    }

    /// Waits until these alerts fire and no other is even pending, each given with its reason.
    #[track_caller]
    fn wait_firing(&self, expected: &[&str]) {
        wait_eq("the alerts", json!(BTreeSet::from_iter(expected)), || {
            let name = |series: &Value| {
                let [name, reason, state] = ["alertname", "reason", "alertstate"].map(|it| text(&series["metric"][it]));
                format!("{name} {reason} {}", state.replace("firing", "")).trim().to_owned()
            };
            json!(self.wait_for("ALERTS").iter().map(name).collect::<BTreeSet<_>>())
        });
    }

    /// Waits until a query has an answer, and returns its series.
    #[track_caller]
    fn wait_for(&self, query: &str) -> Vec<Value> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        wait_for(&format!("an answer to {query}"), || {
            self.process.assert_running("prometheus");
            let reply = http_get(self.port.address(), &format!("/api/v1/query?query={encoded}"));
            assert_ne!(reply.json()["status"], "error", "{query}: {}", reply.text);
            let series = items(&reply.json()["data"]["result"]).to_vec();
            if series.is_empty() { Err(reply.text) } else { Ok(series) }
        })
    }
}
