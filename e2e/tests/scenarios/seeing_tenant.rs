//! A tenant with rights to one kind in one namespace can look at everything of theirs, and is advised nothing else.

use fedsync_e2e::*;

/// Each takes the fleet's credentials.
const FLEET_COMMANDS: [&str; 7] =
    ["kubectl ", "--config", " mc/", "fedsync rbac", "fedsync join", "fedsync prune", " -A"];

#[test]
fn a_tenant_of_one_kind_uses_every_reading_command_and_the_page() {
    let s = Scenario::new(&["a", "b"]);
    s.member("b").quota("tight", json!({"configmaps": "0"}));
    let _daemon = s.start();
    let settings = json!({"id": "settings", "template": config_map("${schema.metadata.name}", "${schema.spec.text}")});
    let schema = json!({"group": s.group(), "apiVersion": "v1", "kind": "Note", "spec": {"text": "string"}});
    let federation = json!({"placement": {"clusterSelector": {}}, "historyLimit": 3});
    let spec = json!({"spec": {"schema": schema, "resources": [settings], "federation": federation}});
    s.apply_source(manifest("fedsync.io/v1alpha1", "FederatedDefinition", "note", spec)).wait_ready();
    let note =
        s.apply_source(manifest(&format!("{}/v1", s.group()), "Note", "mine", json!({"spec": {"text": "hello"}})));
    note.wait(|it| member_status(it, "a")["ready"] == true && member_status(it, "b")["reason"] == "QuotaExceeded");
    s.federate("others", json!({"resources": [config_map("others", "v1")], "placement": {"clusters": ["a"]}}))
        .wait_ready();

    s.host.wait_schemas(&format!("{}/v1", s.group()));
    let (identity, tenant) = s.tenant(&[]);
    assert_contains(&run(tenant().arg("status")).err(), "you may list no kind of source in namespace");
    let ui = Ui::start(tenant(), &[]);
    ui.wait("", "You may not list any source");
    identity.set_rules_in(&s.id, &[rule(&[&s.group()], &["notes"], &["*"])]);
    assert_contains(&run(tenant().args(["status", "-A"])).err(), "name your namespace with -n");

    let source = format!("source?name=note.{}/{}/mine", s.group(), s.id);
    let shown = [
        (run(tenant().arg("status")).ok(), "QuotaExceeded"),
        (run(tenant().args(["tree", "note/mine"])).ok(), "ConfigMap/mine"),
        (run(tenant().args(["explain", "note/mine"])).ok(), "ask its operators"),
        (run(tenant().args(["history", "note/mine"])).ok(), "REVISION"),
        (ui.wait("", "QuotaExceeded"), "ask its operators"),
        (ui.wait(&source, "ConfigMap/mine"), "short of 1 configmaps"),
        (ui.get("member?name=b").text, "/mine"),
        (ui.get("members").text, "You may not list the members"),
        (ui.get("definitions").text, "You may not list the definitions"),
    ];
    for (text, expected) in shown {
        assert_contains(&text, expected);
        assert!(!text.contains("/others"), "{text}");
        FLEET_COMMANDS.iter().for_each(|command| assert!(!text.contains(command), "{command:?} in {text}"));
    }
    assert_contains(&s.cli(&["explain", "note/mine"]).ok(), "patch resourcequota tight");
}
