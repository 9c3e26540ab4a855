//! Looking before applying: validate, render and diff must foretell what the daemon then does.

use std::path::Path;

use fedsync_e2e::*;

const PASSWORDS: [&str; 4] = ["hunter2", "aHVudGVyMg", "swordfish", "c3dvcmRmaXNo"];

fn secret(password: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": password}})
}

pub fn source(name: &str, spec: Value) -> Value {
    let spec = merged(json!({"placement": {"clusterSelector": {}}}), spec);
    json!({"apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedResource", "metadata": {"name": name}, "spec": spec})
}

#[track_caller]
fn assert_no_password(output: &Output) {
    let all = format!("{}{}", output.stdout, output.stderr);
    assert!(PASSWORDS.iter().all(|password| !all.contains(password)), "{all}");
}

/// Each change as `member action object [refusal]`, and the exit code.
fn diff(s: &Scenario, manifest: &Value, flags: &[&str]) -> (Vec<String>, i32) {
    s.write_file("new.json", manifest.to_string().as_bytes());
    let output = s.cli(&[&["diff", "-f", "new.json", "-o", "json"], flags].concat());
    assert_no_password(&output);
    let sections: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", output.stderr));
    let lines = items(&sections).iter().flat_map(|section| {
        items(&section["changes"]).iter().map(|change| {
            let words = [&section["member"], &change["action"], &change["object"], &change["refusal"]["reason"]];
            words.map(text).join(" ").trim_end().to_owned()
        })
    });
    (lines.collect(), output.code)
}

#[track_caller]
pub fn assert_diff(s: &Scenario, manifest: &Value, flags: &[&str], expected: &[&str], code: i32) {
    assert_eq!(diff(s, manifest, flags), (expected.iter().map(ToString::to_string).collect(), code), "{flags:?}");
}

pub const LIVE: &[&str] = &["--config", "config.yaml"];

#[test]
fn the_samples_are_valid_and_a_misspelt_field_is_named() {
    let config = Path::new(env!("CARGO_MANIFEST_DIR")).join("../config");
    let output = run(fedsync().current_dir(&config).args(["validate", "samples"]));
    assert_contains(&output.ok(), "FederatedDefinition/");
    assert_contains(
        &run(fedsync().current_dir(&config).args(["validate", "config.example.yaml"])).ok(),
        "the config of",
    );

    let misspelt = format!("# web\n{:#}", source("web", json!({"createNamspace": true})));
    let error = run_with_input(fedsync().args(["validate", "-"]), misspelt.as_bytes()).err();
    assert_contains(&error, "standard input:2: FederatedResource/web: spec.createNamspace: unknown field");
}

#[test]
fn render_prints_what_the_daemon_writes_from_a_file_however_it_is_saved() {
    let s = Scenario::new(&["a", "b"]);
    s.configure_member("b", json!({"labels": {"rack": "7"}}));
    let yaml = "\
# a comment
---
apiVersion: fedsync.io/v1alpha1
kind: FederatedResource
metadata: {name: web}
spec:
  expand: true
  placement: {clusterSelector: {}}
  resources:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: 'é ${cluster.name}'}}
    - {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hunter2}}
  overrides:
    - {clusterSelector: {matchLabels: {rack: 7}}, target: {kind: ConfigMap}, merge: {data: {extra: here}}}
---
";
    let render = |bytes: &[u8]| {
        s.write_file("web.yaml", bytes);
        let output = run(fedsync().current_dir(&s.dir).args([
            "render",
            "-f",
            "web.yaml",
            "--config",
            "config.yaml",
            "-n",
            &s.id,
        ]));
        assert_no_password(&output);
        assert_contains(&output.stderr, "kubectl sends this value as a number or a boolean");
        output.ok()
    };
    let rendered = render(yaml.as_bytes());
    let windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    assert_eq!(render(windows.as_bytes()), rendered);
    assert_eq!(render(&windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), rendered);

    let _daemon = s.start();
    s.apply_source(yaml_documents(&yaml.replace("rack: 7", "rack: '7'")).remove(0)).wait_synced();
    let copies = yaml_documents(&rendered);
    assert_eq!((copies.len(), &copies[1]["data"]), (4, &json!({"password": "***"})));
    assert_eq!(copies[0]["data"], s.member("a").get("ConfigMap", "settings")["data"]);
    assert_eq!(copies[2]["data"], s.member("b").get("ConfigMap", "settings")["data"]);
    assert_eq!(copies[2]["data"], json!({"value": "é b", "extra": "here"}));
}

#[test]
fn diff_foretells_changes_and_refusals_and_writes_nothing() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let _daemon = s.start();
    let (workload, kept) = (deployment("web", "web:1", 1), config_map("kept", "1"));
    let old = source("web", json!({"resources": [workload, kept, config_map("old", "1"), secret("hunter2")]}));
    let web = s.apply_source(old.clone());
    web.wait_synced();
    for flags in [&[], LIVE] {
        assert_diff(&s, &old, flags, &[], 0);
    }

    let resources =
        json!([deployment("web", "web:2", 1), kept, config_map("x", "1"), config_map("y", "1"), secret("swordfish")]);
    let new = source("web", json!({"resources": resources}));
    let changes = [
        "change Deployment/web",
        "create ConfigMap/x",
        "create ConfigMap/y",
        "change Secret/login",
        "delete ConfigMap/old",
    ];
    let in_both: Vec<String> =
        ["a", "b"].iter().flat_map(|member| changes.map(|change| format!("{member} {change}"))).collect();
    let before = [a.list("ConfigMap"), a.list("Secret"), a.list("Deployment")];
    for flags in [&[], LIVE] {
        assert_eq!(diff(&s, &new, flags), (in_both.clone(), 1), "{flags:?}");
        let page = s.cli(&[&["diff", "-f", "new.json"], flags].concat());
        assert_no_password(&page);
        for expected in
            ["/web in a, b\n", r#"containers[0].image: "web:1" -> "web:2""#, "4 to create, 4 to change, 2 to delete"]
        {
            assert_contains(&page.stdout, expected);
        }
    }
    assert_eq!([a.list("ConfigMap"), a.list("Secret"), a.list("Deployment")], before);

    // The deletion makes room for one of the two new objects.
    b.quota("tight", json!({"configmaps": "2"}));
    b.wait_field("ResourceQuota", "tight", "/status/used/configmaps", json!("2"));
    a.identity.set_rules(&[rule(&["*"], &["*"], &["get", "list", "watch"]), rule(&[""], &["*"], &["*"])]);
    a.apply(config_map("x", "someone else's"));
    let (lines, code) = diff(&s, &new, LIVE);
    let refused: Vec<&str> = lines.iter().map(String::as_str).filter(|line| line.split(' ').count() == 4).collect();
    let expected = [
        "a change Deployment/web Forbidden",
        "a create ConfigMap/x NotOwned",
        "a delete ConfigMap/old DeletesHeld",
        "b create ConfigMap/y QuotaExceeded",
    ];
    assert_eq!((refused, code), (expected.into(), 3));
    s.apply_source(new);
    b.wait_gone("ConfigMap", "old");
    eventually("one of the two to fit", || b.list("ConfigMap").len() == 2);
    web.wait_reason("b", "QuotaExceeded");

    s.write_file("bad.yaml", b"a: [");
    assert_eq!(s.cli(&["diff", "-f", "bad.yaml"]).code, 2);
}

#[test]
fn diff_follows_a_template_and_a_definition_into_the_sources_that_use_them() {
    let s = Scenario::new(&["a"]);
    let daemon = s.start();
    s.host.apply(config_map("template", "1"));
    let user = s.federate("user", json!({"from": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "template"}]}));
    let definition = |greeting: &str| {
        json!({"apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedDefinition", "metadata": {"name": "banner"}, "spec": {
            "schema": {"apiVersion": "v1", "kind": "Banner", "group": s.group(), "spec": {"text": format!("string | default=\"{greeting}\"")}},
            "resources": [{"id": "text", "template": config_map("${schema.metadata.name}", "${schema.spec.text}")}],
            "federation": {"placement": {"clusterSelector": {}}, "rollout": {"stages": [{"name": "first", "clusters": ["a"]}]}},
        }})
    };
    s.host.apply(definition("hello"));
    s.host.wait("FederatedDefinition", "banner", |definition| condition(definition, "Ready")["status"] == "True");
    let instance =
        json!({"apiVersion": format!("{}/v1", s.group()), "kind": "Banner", "metadata": {"name": "front"}, "spec": {}});
    s.apply_source(instance.clone()).wait_ready();
    user.wait_synced();
    assert_contains(&s.cli(&["status"]).ok(), "banner/front");
    assert_contains(
        &s.cli(&["explain", "banners/front"]).ok(),
        "the definition's placement.clusterSelector takes every member",
    );
    assert_contains(&s.cli(&["explain", "fd/banner"]).ok(), "fd/banner: Ready");

    for flags in [&[], LIVE] {
        assert_diff(&s, &config_map("template", "2"), flags, &["a change ConfigMap/template"], 1);
        assert_diff(&s, &instance, flags, &[], 0);
        assert_diff(&s, &definition("goodbye"), flags, &["a change ConfigMap/front"], 1);
    }
    assert_contains(&s.cli(&["diff", "-f", "new.json"]).stdout, "in a (in stage first)");

    // What the status said of the last spec does not hold for the next.
    daemon.stop();
    s.host.apply(definition("goodbye"));
    assert_contains(&s.cli(&["explain", "fd/banner"]).ok(), "fd/banner: Pending");
}

#[test]
fn a_slip_in_a_protective_setting_or_a_name_is_pointed_out() {
    let s = Scenario::new(&["a"]);
    let validate = |spec: Value| {
        s.write_file("web.json", source("web", spec).to_string().as_bytes());
        s.cli(&["validate", "web.json", "config.yaml"])
    };
    let misspelt = json!({"metadata": {"annotations": {"fedsync.io/deletionPolicy": "Orphan"}}});
    let create_only = json!([{"target": {"kind": "ConfigMap"}, "paths": ["/data/value", "/date/value"]}]);
    let output =
        validate(json!({"resources": [merged(config_map("settings", "v1"), misspelt)], "createOnly": create_only}));
    assert_contains(&output.stderr, "fedsync.io/deletionPolicy means nothing");
    assert_contains(&output.stderr, "no object sets /date/value");
    assert!(!output.stderr.contains("/data/value"), "{}", output.stderr);
    assert_contains(
        &validate(json!({"resources": [config_map("new_name", "v1")]})).err(),
        "metadata.name may have only",
    );
}

#[test]
fn diff_names_the_registered_members_that_its_config_lacks() {
    let s = Scenario::new(&["a", "b"]);
    let _daemon = s.start();
    let web = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    s.write_file("web.json", web.wait_synced().to_string().as_bytes());
    ["a", "b"].iter().for_each(|name| drop(s.wait_member_ready(name)));
    let mut part = s.config();
    part["clusters"].as_array_mut().unwrap().pop();
    s.write_file("part.yaml", part.to_string().as_bytes());

    let warnings = |config| s.cli(&["diff", "-f", "web.json", "--config", config]).stderr;
    assert_contains(&warnings("part.yaml"), "this config lacks the registered members b,");
    assert_eq!(warnings("config.yaml"), "");
}

#[test]
fn diff_finds_the_copies_that_a_rebuilt_host_has_no_record_of() {
    let s = Scenario::new(&["a"]);
    let daemon = s.start();
    let web = s.federate("web", json!({"resources": [config_map("settings", "v1"), config_map("later", "v1")]}));
    web.wait_synced();
    daemon.stop();
    s.host.patch("FederatedResource", "web", json!({"metadata": {"finalizers": null}}));
    web.delete();
    s.host.delete("MemberCluster", "a");

    let older = source("web", json!({"resources": [config_map("settings", "v1")]}));
    let held = ["a delete ConfigMap/later DeletesHeld"];
    assert_diff(&s, &older, LIVE, &held, 3);
    s.apply_source(older.clone());
    assert_diff(&s, &older, LIVE, &held, 3);

    let _daemon = s.start();
    let member = s.host.wait("MemberCluster", "a", |member| member["status"]["heldDeletes"]["count"] == 1);
    assert_contains(text(&member["status"]["heldDeletes"]["objects"][0]["object"]), "/later");
}
