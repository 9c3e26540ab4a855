//! `fedsync diff` for users with rights in one namespace: it says what they can know, and what they cannot.

use fedsync_e2e::*;

use crate::{cli_preview::source, deploy_support::*};

const EDITOR: &[&str] = &["get", "list", "watch", "create", "update", "patch", "delete"];

struct Tenant<'a> {
    s: &'a Scenario,
    link: Link,
}

impl<'a> Tenant<'a> {
    /// One who has only this rule, in the scenario's namespace.
    fn with(s: &'a Scenario, rule: Value) -> Self {
        let link = s.link("tenant", &s.host.cluster);
        link.identity.set_rules(&[]);
        link.identity.set_rules_in(&s.id, &[rule]);
        Self { s, link }
    }

    #[track_caller]
    fn run(&self, manifests: &[&Value], flags: &[&str]) -> Output {
        let files: String = manifests.iter().map(|manifest| format!("---\n{manifest}\n")).collect();
        self.s.write_file("new.yaml", files.as_bytes());
        let kubeconfig = self.link.kubeconfig_path.to_string_lossy();
        let output =
            self.s.cli(&[&["diff", "-f", "new.yaml", "-n", &self.s.id, "--kubeconfig", &kubeconfig], flags].concat());
        let all = format!("{}{}", output.stdout, output.stderr);
        for word in ["--config", "mc/", "kubectl", "hunter2", "swordfish"] {
            assert!(!all.contains(word), "{word} is in:\n{all}");
        }
        output
    }

    /// `expected` has `member action object` for each change, and `host` for the source itself. Returns the text.
    #[track_caller]
    fn expect(&self, manifests: &[&Value], expected: &[&str], code: i32) -> String {
        let output = self.run(manifests, &["-o", "json"]);
        let sections: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", output.stderr));
        let lines = items(&sections).iter().flat_map(|section| {
            let place = if section["runsIn"].is_array() { "host" } else { text(&section["member"]) };
            let line =
                move |it: &Value| [place, text(&it["action"]), text(&it["object"])].join(" ").trim_end().to_owned();
            items(&section["changes"]).iter().map(line)
        });
        assert_eq!(
            (lines.collect::<Vec<_>>(), output.code),
            (expected.iter().map(ToString::to_string).collect(), code)
        );
        self.run(manifests, &[]).stdout
    }
}

fn secret(password: &str) -> Value {
    manifest("v1", "Secret", "login", json!({"stringData": {"password": password}}))
}

#[test]
fn a_tenant_of_one_kind_sees_the_change_of_its_instance() {
    let s = Scenario::new(&["a", "b"]);
    let _daemon = s.start();
    let schema = json!({"apiVersion": "v1", "kind": "Login", "group": s.group(), "spec": {"password": "string"}});
    let resources = json!([{"id": "login", "template": secret("${schema.spec.password}")}]);
    let spec = json!({"schema": schema, "resources": resources, "federation": {"placement": {"clusters": ["a"]}}});
    let logins = manifest("fedsync.io/v1alpha1", "FederatedDefinition", "login", json!({"spec": spec}));
    for definition in [yaml_documents(&read("config/samples/definition.yaml")).remove(0), logins] {
        let name = s.host.apply(definition)["metadata"]["name"].take();
        s.host.wait("FederatedDefinition", text(&name), |it| condition(it, "Ready")["status"] == "True");
    }
    let app = |name, spec| manifest("apps.fedsync.io/v1alpha1", "WebApp", name, json!({"spec": spec}));
    let web = s.apply_source(app("web", json!({"image": "web:1"})));
    let before = web.wait_synced();
    let tenant = Tenant::with(&s, rule(&["apps.fedsync.io"], &["webapps"], &["*"]));

    assert_eq!(tenant.expect(&[&app("web", json!({"image": "web:1"}))], &[], 0), "No changes.\n");
    let page = tenant.expect(&[&app("web", json!({"image": "web:2"}))], &["host change WebApp/web"], 1);
    for words in ["(it runs in a, b)", r#"spec.image: "web:1" -> "web:2""#, "deleted in members is unknown"] {
        assert_contains(&page, words);
    }
    assert!(!page.contains("metadata"), "{page}");
    let page = tenant.expect(&[&app("new", json!({"image": "web:1"}))], &["host create WebApp/new"], 1);
    assert_contains(&page, r#"+ spec.image: "web:1""#);
    for (spec, words) in
        [(json!({"replicas": 99}), "less than or equal to 20"), (json!({"replica": 1}), "spec.replica")]
    {
        let output = tenant.run(&[&app("web", merged(json!({"image": "web:1"}), spec))], &[]);
        assert_eq!(output.code, 2);
        assert_contains(&output.stderr, words);
    }
    let beside = [&app("web", json!({"image": "web:1"})), &config_map("settings", "v1")];
    assert_contains(&tenant.expect(&beside, &["host change ConfigMap/settings"], 1), "is unknown");
    assert_eq!(tenant.run(&beside, &["--artifact", "."]).code, 2);
    assert_eq!(web.get()["metadata"]["generation"], before["metadata"]["generation"]);
    assert!(!s.host.exists("WebApp", "new"));

    // A kind in a group of its own, whose field ends in a Secret, for one who may only read it.
    let login =
        |password| manifest(&format!("{}/v1", s.group()), "Login", "db", json!({"spec": {"password": password}}));
    s.apply_source(login("hunter2")).wait_synced();
    s.host.wait_schemas(&format!("{}/v1", s.group()));
    tenant.link.identity.set_rules_in(&s.id, &[rule(&[&s.group()], &["logins"], &["get"])]);
    let page = tenant.expect(&[&login("swordfish")], &["host change Login/db"], 1);
    assert_contains(&page, "the host has not checked it");
}

#[test]
fn an_editor_sees_each_member_whose_labels_do_not_matter() {
    let s = Scenario::new(&["a", "b"]);
    ["a", "b"].iter().for_each(|name| s.configure_member(name, json!({"labels": {"tier": "prod"}})));
    let _daemon = s.start();
    let (prod, keys) = (json!({"matchLabels": {"tier": "prod"}}), secret("hunter2"));
    let spec = json!({"placement": {"clusterSelector": prod}, "resources": [config_map("old", "v1"), keys]});
    let web = s.federate("web", spec.clone());
    web.wait_synced();
    let tenant = Tenant::with(&s, rule(&["fedsync.io"], &["federatedresources"], EDITOR));
    let edited = |patch: Value| source("web", merged(spec.clone(), patch));
    const HOST: &str = "host change FederatedResource/web";

    tenant.expect(&[&edited(json!({}))], &[], 0);
    let resources = json!({"resources": [secret("swordfish")]});
    let changes =
        ["a change Secret/login", "a delete ConfigMap/old", "b change Secret/login", "b delete ConfigMap/old"];
    let page = tenant.expect(&[&edited(resources.clone())], &changes, 1);
    assert!(!page.contains("warning") && !page.contains("unknown"), "{page}");

    let by_label =
        json!({"overrides": [{"clusters": ["b"], "clusterSelector": prod, "merge": {"stringData": {"x": "hunter2"}}}]});
    let page = tenant.expect(&[&edited(merged(resources, by_label))], &[HOST, changes[0], changes[1]], 1);
    assert_contains(&page, "deleted in b is unknown");
    let relabelled = json!({"placement": {"clusterSelector": {"matchLabels": {"tier": "test"}}}});
    assert_contains(&tenant.expect(&[&edited(relabelled)], &[HOST], 1), "deleted in a, b is unknown");
    let narrowed = json!({"placement": {"clusters": ["a"]}});
    tenant.expect(&[&edited(narrowed)], &["b delete ConfigMap/old", "b delete Secret/login"], 1);
    let mistyped = edited(json!({"placement": {"clusters": ["a", "bb"]}}));
    assert_contains(&tenant.run(&[&mistyped], &[]).stdout, "held instead");

    let templated = json!({"from": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "settings"}]});
    assert_contains(&tenant.expect(&[&edited(templated)], &[HOST], 1), "you may not read its templates");
    tenant.expect(&[&source("new", spec.clone())], &["host create FederatedResource/new"], 1);
    let wide = source("new", json!({"resources": [manifest("v1", "Namespace", "x", json!({}))]}));
    tenant.expect(&[&wide], &["host create FederatedResource/new", "host fail"], 3);

    s.member("b").identity.allow_only_reads();
    let next = json!({"resources": [config_map("old", "v2")]});
    web.edit(next.clone());
    web.wait_reason("b", "Forbidden");
    assert_contains(&tenant.expect(&[&edited(next)], &[], 0), "does not hold the host's version in full");
}
