//! One round of `fedsync rbac` and `kubectl apply` gives a source all that it needs in a member, and little more.

use fedsync_e2e::*;

use crate::{cli_preview::source, content_support::*, deploy_support::*};

const RBAC: &str = "rbac.authorization.k8s.io";
const PASSWORD: &str = "hunter2";

/// A member `a` in which fedsync has only these roles of config/member. Only a signal can explain a recovery.
fn with_roles(files: &[&str]) -> (Scenario, Link) {
    let s = Scenario::new(&["a"]);
    let (a, roles) = (s.member("a"), files.iter().map(|it| read(&format!("config/member/{it}.yaml"))));
    let rules = roles.flat_map(|role| items(&yaml_documents(&role)[0]["rules"]).to_vec());
    a.identity.set_rules(&rules.collect::<Vec<_>>());
    s.disable_backoff();
    (s, a)
}

/// A namespace that only the host has.
fn missing_namespace(s: &Scenario) -> String {
    let name = format!("{}-new", s.id);
    s.host.add_namespace(&name);
    name
}

/// Runs `fedsync rbac` for `a`, and applies its output there. Returns the objects, and the notes.
#[track_caller]
fn grant(s: &Scenario, args: &[&str]) -> (Vec<Value>, String) {
    s.wait_member_ready("a");
    let output = s.cli(&[&["rbac", "--member", "a"], args].concat());
    let (notes, yaml) = (output.stderr.clone(), output.ok());
    assert!(!format!("{notes}{yaml}").contains(PASSWORD), "{notes}{yaml}");
    s.write_file("roles.yaml", yaml.as_bytes());
    s.kubectl(&["--context", "a", "apply", "-f", "roles.yaml"]).ok();
    (yaml_documents(&yaml), notes)
}

/// Waits until each object that member `a` lacks has been refused.
fn wait_tried(source: &Source) {
    source.wait(|it| {
        let problems = items(&member_status(it, "a")["problems"]);
        !problems.is_empty() && problems.iter().all(|problem| !text(&problem["message"]).contains("waits for its turn"))
    });
}

fn kinds(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| text(&object["kind"])).collect()
}

fn secret(name: &str) -> Value {
    manifest("v1", "Secret", name, json!({"stringData": {"password": PASSWORD}}))
}

fn role(name: &str, resource: &str) -> Value {
    manifest(&format!("{RBAC}/v1"), "Role", name, json!({"rules": [rule(&[""], &[resource], &["get", "list"])]}))
}

fn binding(name: &str, kind: &str, role: &str) -> Value {
    let subjects = json!([{"kind": "ServiceAccount", "name": "web"}]);
    let rest = json!({"roleRef": {"apiGroup": RBAC, "kind": kind, "name": role}, "subjects": subjects});
    manifest(&format!("{RBAC}/v1"), "RoleBinding", name, rest)
}

pub fn application() -> Vec<Value> {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let scaling = json!({"spec": {"scaleTargetRef": target, "maxReplicas": 3}});
    vec![
        deployment("web", "web:1", 1),
        secret("login"),
        manifest("v1", "ServiceAccount", "web", json!({})),
        role("web", "pods"),
        binding("web", "Role", "web"),
        manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", scaling),
        manifest("policy/v1", "PodDisruptionBudget", "web", json!({"spec": {"minAvailable": 1}})),
        manifest("networking.k8s.io/v1", "NetworkPolicy", "web", json!({"spec": {"podSelector": {}}})),
    ]
}

#[test]
fn one_round_lands_an_application_whether_or_not_its_namespace_exists() {
    let (s, a) = with_roles(&["writer"]);
    // Without the observer's role, nothing signals that a namespace has appeared.
    s.configure(json!({"retry": {"initial": "200ms", "max": "1s"}}));
    let _daemon = s.start();
    let namespaces = [s.id.clone(), missing_namespace(&s)];
    let sources = namespaces.each_ref().map(|it| s.federate_in(it, "web", json!({"resources": application()})));
    for (namespace, web) in namespaces.iter().zip(&sources) {
        wait_tried(web);
        let (mut objects, notes) = grant(&s, &["fr/web", "-n", namespace]);
        if *namespace != s.id {
            assert_eq!(objects.remove(0)["kind"], "Namespace");
        }
        assert_eq!(kinds(&objects), ["Role", "RoleBinding"]);
        assert!(!notes.contains("administrator"), "{notes}");
        web.wait_synced();
        let again = grant(&s, &["fr/web", "-n", namespace, "--user", &a.identity.user()]).0;
        assert_eq!(again, objects);
    }
    let (inside, outside) = (a.as_daemon(), a.as_daemon().within("default"));
    assert!(!may(&outside, "list", "secrets", "") && !may(&inside, "update", "secrets", ""));
    assert!(["escalate", "bind"].iter().all(|verb| !may(&inside, verb, &format!("{RBAC}/roles"), "web")));

    // The roles for an edit, applied before it, leave the rights to delete what it drops.
    let edit = json!({"resources": [config_map("settings", "v1"), binding("view", "ClusterRole", "view")]});
    s.write_file("edit.json", source("web", edit.clone()).to_string().as_bytes());
    grant(&s, &["-f", "edit.json", "-n", &s.id, "--user", &a.identity.user()]);
    sources[0].edit(edit);
    sources[0].wait_synced();
    ["Secret/login", "Role/web", "NetworkPolicy/web"].iter().filter_map(|it| it.split_once('/')).for_each(|it| {
        a.wait_gone(it.0, it.1);
    });
    assert!(!may(&inside, "bind", &format!("{RBAC}/clusterroles"), "admin"));
}

#[test]
fn a_source_that_brings_its_namespace_and_a_chart_with_a_crd_lands() {
    let (s, a) = with_roles(&["writer", "observer"]);
    let (namespace, group) = (format!("{}-own", s.id), s.group());
    let chart = Chart::shop(Some(&group));
    let content = archive(&s, "chart", &std::fs::read(chart.package()).unwrap());
    let content = merged(content, json!({"archive": {"namespace": s.id}, "helm": {"values": {"password": PASSWORD}}}));
    let helm = Program::Helm4.path().to_string_lossy().into_owned();
    let _daemon = s.start_with(&["--helm", &helm, "--leader-elect"], &[]);
    let own = manifest("v1", "Namespace", &namespace, json!({"metadata": {"labels": {"team": "shop"}}}));
    let base =
        s.federate_cluster("base", json!({"resources": [own], "content": [content], "targetNamespace": namespace}));
    wait_tried(&base);

    let (_, notes) = grant(&s, &["cfr/base", "--helm", &helm]);
    assert_contains(&notes, "marked for it to take over");
    assert!(!notes.contains("guess"), "{notes}");
    a.within(&namespace).wait_exists(&format!("{group}/v1/Widget"), "base");
    base.wait_synced();
    assert_eq!(a.get("Namespace", &namespace)["metadata"]["labels"]["team"], "shop");
    assert!(!may(&a.as_daemon(), "list", "secrets", ""));

    // Files alone do not tell whether it exists, so the namespace is left for fedsync to make.
    let namespace = format!("{}-second", s.id);
    let resources = [manifest("v1", "Namespace", &namespace, json!({})), secret("login")];
    let second = source("second", json!({"resources": resources, "targetNamespace": namespace}));
    let second = merged(second, json!({"kind": "ClusterFederatedResource"}));
    s.write_file("second.json", second.to_string().as_bytes());
    let (objects, notes) = grant(&s, &["-f", "second.json", "--user", &a.identity.user()]);
    assert_eq!(kinds(&objects), ["ClusterRole", "ClusterRoleBinding"]);
    assert_contains(&notes, "it may read every Secret");
    s.apply_source(second).wait_synced();
}

#[test]
fn an_account_writes_and_fedsync_reads_what_a_definition_may_come_to_need() {
    let (s, a) = with_roles(&["writer", "observer"]);
    s.configure(json!({"tenancy": {"serviceAccountName": "deployer"}}));
    let definition = |kind: &str, spec: Value, resources: Value| {
        let schema = json!({"apiVersion": "v1", "kind": kind, "group": s.group(), "spec": spec});
        let spec = json!({"schema": schema, "resources": resources, "federation": {"placement": {"clusters": ["a"]}}});
        let name = kind.to_lowercase();
        s.host.apply(manifest("fedsync.io/v1alpha1", "FederatedDefinition", &name, json!({"spec": spec})));
        s.host.wait("FederatedDefinition", &name, |it| condition(it, "Ready")["status"] == "True");
    };
    let _daemon = s.start();
    let access = json!([
        {"id": "role", "template": role("${schema.metadata.name}", "pods")},
        {"id": "binding", "template": binding("web", "Role", "${role.metadata.name}")},
    ]);
    definition("Access", json!({"note": "string"}), access);
    let nested = manifest(&format!("{}/v1", s.group()), "Access", "inner", json!({}));
    let resources = json!([
        {"id": "given", "externalRef": manifest("v1", "ServiceAccount", "given", json!({}))},
        {"id": "settings", "template": config_map("settings", "${given.metadata.uid}")},
        {"id": "access", "includeWhen": ["${schema.spec.access}"], "template": nested},
    ]);
    definition("App", json!({"access": "boolean | default=false"}), resources);
    a.apply(manifest("v1", "ServiceAccount", "given", json!({})));
    let app = s.apply_source(manifest(&format!("{}/v1", s.group()), "App", "web", json!({"spec": {}})));
    app.wait_reason("a", "Forbidden");

    let (objects, _) = grant(&s, &["app/web", "--config", "config.yaml"]);
    assert!(!json!(objects).to_string().contains("\"bind\""), "{objects:?}");
    app.wait_synced();
    app.edit(json!({"access": true}));
    app.wait_synced();
    assert!(a.exists("RoleBinding", "web"));
    let fedsync = a.as_daemon();
    assert!(
        !may(&fedsync, "create", &format!("{RBAC}/roles"), "") && !may(&fedsync, "impersonate", "serviceaccounts", "x")
    );

    // Without the config file, the refusal names the account.
    let other = missing_namespace(&s);
    let plain = s.federate_in(&other, "plain", json!({"resources": [config_map("settings", "v1")]}));
    plain.wait_reason("a", "Forbidden");
    // That refusal says nothing of the namespace.
    assert_contains(&s.cli(&["rbac", "fr/plain", "-n", &other]).stderr, "if not, create it first");
    a.add_namespace(&other);
    grant(&s, &["fr/plain", "-n", &other]);
    plain.wait_synced();
}

#[test]
fn templates_a_selector_of_namespaces_and_a_rollback_are_covered() {
    let (s, a) = with_roles(&["writer"]);
    let _daemon = s.start();
    s.host.apply(exported("login", json!({"password": PASSWORD})));
    let from = json!([{"apiVersion": "v1", "kind": "Secret", "name": "login"}]);
    let web = s.federate("web", json!({"from": from, "resources": [role("web", "pods")], "historyLimit": 3}));
    a.patch("Namespace", &s.id, json!({"metadata": {"labels": {&s.id: "yes"}}}));
    let placement = json!({"clusters": ["a"], "namespaceSelector": {"matchLabels": {&s.id: "yes"}}});
    let accounts = [manifest("v1", "ServiceAccount", "everywhere", json!({}))];
    let wide = s.federate_cluster("wide", json!({"resources": accounts, "placement": placement}));
    [&web, &wide].iter().for_each(|it| drop(it.wait_reason("a", "Forbidden")));
    let (objects, notes) = grant(&s, &["fr/web", "cfr/wide"]);
    assert_contains(&notes, "does not say that the member has the namespace");
    assert_eq!(kinds(&objects), ["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"]);
    wide.wait_synced();
    let first = web.wait(|it| it["status"]["stableRevision"].is_string())["status"]["revision"].take();

    web.edit(json!({"from": null, "resources": [config_map("settings", "v2")]}));
    web.wait(|it| it["status"]["stableRevision"] != first);
    a.wait_gone("Role", "web");
    // With the earlier roles gone, only the record and the refusals tell what the old revision needs.
    s.kubectl(&["--context", "a", "delete", "rolebinding", "-l", "fedsync.io/rights-of"]).ok();
    eventually("the rights to be gone", || !may(&a.as_daemon(), "create", "secrets", ""));
    s.cli(&["rollback", "fr/web"]).ok();
    web.wait_reason("a", "Forbidden");
    grant(&s, &["fr/web"]);
    a.wait_exists("Secret", "login");
    web.wait(|it| text(&member_status(it, "a")["message"]).contains("attempting to grant"));
    assert_contains(&grant(&s, &["fr/web"]).1, "as good as an administrator of namespace");
    a.wait_exists("Role", "web");
}

#[test]
fn an_edited_record_gets_a_tenant_no_right_beyond_its_namespace() {
    let s = Scenario::new(&[]);
    let web = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    web.annotate(
        "fedsync.io/kinds",
        &format!("Secret,*,Secret.*,Node,ClusterRole.{RBAC},FederatedResource.fedsync.io"),
    );
    let objects = yaml_documents(&s.cli(&["rbac", "fr/web"]).ok());
    assert_eq!(kinds(&objects), ["Role", "RoleBinding"]);
    let expected = [
        rule(&[""], &["configmaps"], &["create", "delete", "get", "list", "patch", "watch"]),
        rule(&[""], &["secrets"], &["delete", "get", "list", "patch", "watch"]),
    ];
    assert_eq!(objects[0]["rules"], json!(expected));
    assert_contains(&s.cli(&["rbac", "fr/web", "--member", "nowhere"]).err(), "no member nowhere is registered");
    assert_contains(&s.cli(&["rbac", "fr/gone"]).err(), "not found");
    assert_contains(&s.cli(&["rbac", "mc/a"]).err(), "is not a source");
}

fn offline(manifests: &[Value], flags: &[&str]) -> Output {
    let input: String = manifests.iter().map(|manifest| format!("---\n{manifest}\n")).collect();
    let mut command = fedsync();
    command.env("KUBECONFIG", process::scratch_dir("rbac").join("none"));
    run_with_input(command.args(["rbac", "-f", "-", "-n", "shop", "-o", "json"]).args(flags), input.as_bytes())
}

#[test]
fn files_suffice_without_a_cluster_and_bad_input_is_named() {
    let more = json!([{"op": "add", "path": "/rules/-", "value": rule(&[""], &["events"], &["create"])}]);
    let overrides =
        json!([{"clusterSelector": {"matchLabels": {"tier": "prod"}}, "target": {"kind": "Role"}, "patch": more}]);
    let mouse = manifest("example.com/v1", "Mouse", "m", json!({}));
    let resources = [role("web", "pods"), binding("all", "ClusterRole", "admin"), mouse];
    let web = source("web", json!({"resources": resources, "overrides": overrides}));
    let output = offline(std::slice::from_ref(&web), &[]);
    assert_contains(&output.stderr, "its plural, mouses, are a guess");
    assert_contains(&output.stderr, "as good as an administrator of namespace shop");
    let list: Value = serde_json::from_str(&output.ok()).unwrap();
    assert!(items(&list["items"][1]["rules"]).contains(&rule(&[""], &["events"], &["create"])), "{list}");
    let joined = json!([{"kind": "ServiceAccount", "namespace": "fedsync-member", "name": "fedsync"}]);
    assert_eq!(list["items"][2]["subjects"], joined);

    let mice = merged(crd("example.com", "v1", "Mouse"), json!({"spec": {"names": {"plural": "mice"}}}));
    let twin = merged(web.clone(), json!({"metadata": {"name": "web.x"}}));
    let other = merged(web.clone(), json!({"metadata": {"name": "web-x"}}));
    let list: Value = serde_json::from_str(&offline(&[twin, other, mice], &["--skip-namespaces"]).ok()).unwrap();
    assert_eq!(kinds(items(&list["items"])), ["Role", "RoleBinding", "Role", "RoleBinding"]);
    assert_ne!(list["items"][0]["metadata"]["name"], list["items"][2]["metadata"]["name"]);
    assert_contains(&list.to_string(), "\"mice\"");

    let cluster = |spec| merged(source("base", spec), json!({"kind": "ClusterFederatedResource"}));
    let by_name = merged(secret("login"), json!({"metadata": {"namespace": "${cluster.name}"}}));
    let by_name = cluster(json!({"resources": [by_name], "expand": true}));
    assert_contains(&offline(std::slice::from_ref(&by_name), &["-m", "eu-1"]).ok(), "\"namespace\": \"eu-1\"");
    let templated = source("web", json!({"from": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "gone"}]}));
    for (manifest, flags, words) in [
        (by_name, &[][..], "depends on the member's name"),
        (templated, &[], "give it with -f"),
        (config_map("settings", "v1"), &[], "the files hold no source"),
        (manifest("apps.fedsync.io/v1", "WebApp", "web", json!({})), &[], "give its definition"),
        (source("web", json!({"resources": [manifest("v1", "Namespace", "x", json!({}))]})), &[], "cluster-scoped"),
        (web.clone(), &["--service-account", "fedsync"], "NAMESPACE/NAME"),
        (web, &["fr/web"], "cannot be used with"),
    ] {
        assert_contains(&offline(&[manifest], flags).err(), words);
    }
}

#[test]
fn an_instance_gets_roles_in_the_namespaces_that_it_decides_and_cluster_roles_for_the_rest() {
    let inside = |namespace: &str, object| merged(object, json!({"metadata": {"namespace": namespace}}));
    let account = |namespace| inside(namespace, manifest("v1", "ServiceAccount", "web", json!({})));
    let (rules, off) = (json!({"rules": "${json.unmarshal(given.data.rules)}"}), ["${has(schema.spec.extra)}"]);
    let resources = json!([
        {"id": "given", "externalRef": inside("infra", manifest("v1", "ConfigMap", "given", json!({})))},
        {"id": "keys", "forEach": [{"team": "${schema.spec.teams}"}], "template": inside("${team}", secret("login"))},
        {"id": "found", "template": account("${given.data.home}")},
        {"id": "role", "template": inside("red", merged(role("told", "pods"), rules))},
        {"id": "extra", "includeWhen": off, "template": inside("${schema.spec.extra}", deployment("web", "web:1", 1))},
    ]);
    let schema = json!({"apiVersion": "v1", "kind": "Teams", "scope": "Cluster", "spec": {"teams": "[]string", "extra": "string"}});
    let spec = json!({"schema": schema, "resources": resources, "federation": {"placement": {"clusterSelector": {}}}});
    let definition = manifest("fedsync.io/v1alpha1", "FederatedDefinition", "teams", json!({"spec": spec}));
    let teams = manifest("apps.fedsync.io/v1", "Teams", "all", json!({"spec": {"teams": ["red", "blue"]}}));

    let output = offline(&[definition, teams], &[]);
    assert_contains(&output.stderr, "what its Deployment needs is known only once it is included");
    assert_contains(&output.stderr, "administrator of namespace red: it may put any right into a role");
    let list: Value = serde_json::from_str(&output.ok()).unwrap();
    let granted = items(&list["items"]).iter().flat_map(|role| {
        items(&role["rules"]).iter().map(|rule| {
            let parts = [&rule["resources"][0], &rule["verbs"][0], &rule["resourceNames"][0]].map(text);
            format!("{}: {}", text(&role["metadata"]["namespace"]), parts.join(" ").trim_end())
        })
    });
    let expected = [
        ": serviceaccounts create",
        "blue: secrets create",
        "infra: configmaps list",
        "red: secrets create",
        "red: roles create",
        "red: roles escalate told",
    ];
    assert_eq!(granted.collect::<Vec<_>>(), expected);
}
