//! Whole renders of instances of definitions.

use super::*;
use crate::definition::compile_all;

pub(super) fn blueprint(scope: &str, resources: Value, federation: Value) -> Arc<Blueprint> {
    let schema = json!({"apiVersion": "v1", "kind": "App", "scope": scope, "spec": {"size": "integer | default=3"}});
    let definition =
        compile_all(&[("app", &json!({"schema": schema, "resources": resources}))], &[]).remove("app").unwrap();
    Arc::new(Blueprint::new(definition.unwrap(), &settings(federation)).unwrap())
}

pub(super) fn instance(blueprint: &Arc<Blueprint>, rest: Value) -> Revision {
    let namespace = if blueprint.definition().kind().namespaced { "shop" } else { "" };
    let owner = SourceKey::new(GroupKind::new("apps.fedsync.io", "App"), namespace, "web");
    Revision::instance(&owner, blueprint, &object("App.apps.fedsync.io", "web", rest)).unwrap()
}

pub(super) fn app(resources: Value, federation: Value) -> Revision {
    instance(&blueprint("Namespaced", resources, federation), inside("shop"))
}

fn reader(expression: &str) -> Value {
    json!({"id": "reader", "template": object("ConfigMap", "reader", json!({"data": {"key": expression}}))})
}

fn service_in(namespace: &str, address: &str) -> Value {
    object("Service", "a", json!({"metadata": {"namespace": namespace}, "spec": {"clusterIP": address}}))
}

#[test]
fn a_resource_waits_for_the_copy_that_it_reads() {
    let resources = json!([reader("${front.spec.clusterIP}"), {"id": "front", "template": bare("Service", "a")}]);
    let revision =
        app(resources, json!({"overrides": [{"target": {"name": "reader"}, "merge": {"data": {"more": "x"}}}]}));
    assert_eq!(revision.kinds(), [GroupKind::new("", "ConfigMap"), GroupKind::new("", "Service")]);

    let early = revision.render(&cluster("eu"), None, &mut Fake::default());
    assert_eq!(keys(&early), ["Service/shop/a"]);
    assert!(!early.is_complete() && early.problems.is_empty() && early.warnings.is_empty());

    let late = revision.render(&cluster("eu"), None, &mut Fake::holding([service_in("shop", "10.0.0.1")]));
    assert_eq!(content(&late, 1)["data"], json!({"key": "10.0.0.1", "more": "x"}));
    let flags: Vec<_> = late.bodies.iter().map(|body| (body.depth, body.read, body.sensitive)).collect();
    assert!(late.is_complete() && flags == [(0, true, false), (1, false, false)], "{flags:?}");
}

#[test]
fn reading_a_secret_makes_every_body_sensitive() {
    let resources = json!([
        {"id": "first", "template": bare("Pod", "a")},
        {"id": "login", "externalRef": bare("Secret", "login")},
        reader("${login.data.key}"),
    ]);
    let secret = object("Secret", "login", json!({"metadata": {"namespace": "shop"}, "data": {"key": "eA=="}}));
    let rendered = app(resources, json!({})).render(&cluster("eu"), None, &mut Fake::holding([secret]));
    assert!(rendered.bodies.len() == 2 && rendered.bodies.iter().all(|body| body.sensitive));
}

#[test]
fn an_instance_is_confined_unless_its_definition_says_otherwise() {
    for role in ["template", "externalRef"] {
        for far in
            [object("ConfigMap", "a", inside("${cluster.name}")), bare("ClusterRole", "a"), bare("X.fedsync.io", "a")]
        {
            let resources = json!([{"id": "far", role: far}]);
            let mut member = Fake::holding([]);
            let confined = app(resources.clone(), json!({})).render(&cluster("eu"), None, &mut member);
            assert_starts(problem(&confined), "far NotAllowed: ");
            assert!(confined.bodies.is_empty() && member.queries.is_empty());

            let free = app(resources, json!({"unconfined": true})).render(&cluster("eu"), None, &mut member);
            assert!(free.problems.is_empty() && free.bodies.len() + member.queries.len() == 1);
        }
    }
}

#[test]
fn a_selector_without_a_namespace_reads_only_as_far_as_the_instance_reaches() {
    let reference = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"selector": {"matchLabels": {"a": "b"}}}});
    for (unconfined, namespace) in [(false, "shop"), (true, "")] {
        let mut member = Fake::holding([]);
        app(json!([{"id": "pods", "externalRef": reference}]), json!({"unconfined": unconfined})).render(
            &cluster("eu"),
            None,
            &mut member,
        );
        assert_eq!((&*member.queries[0].namespace, &*member.queries[0].selector.to_string()), (namespace, "a=b"));
    }
}

#[test]
fn each_selected_namespace_reads_its_own_copies() {
    let resources = json!([
        {"id": "role", "template": bare("ClusterRole", "r")},
        {"id": "front", "template": bare("Service", "a")},
        reader("${front.spec.clusterIP}"),
    ]);
    let revision =
        instance(&blueprint("Cluster", resources, json!({"placement": {"namespaceSelector": {}}})), json!({}));
    let mut member = Fake::holding([tenant("x"), tenant("y"), service_in("x", "1"), service_in("y", "2")]);
    let rendered = revision.render(&cluster("eu"), None, &mut member);
    assert_eq!(
        keys(&rendered),
        ["ClusterRole/r", "Service/x/a", "ConfigMap/x/reader", "Service/y/a", "ConfigMap/y/reader"]
    );
    assert!(rendered.is_complete() && content(&rendered, 4)["data"]["key"] == "2");
}

#[test]
fn the_total_comes_from_the_instance_alone() {
    let total = |replicas: &str| {
        let spec = json!({"spec": {"replicas": replicas, "image": "${cluster.name}/${front.spec.clusterIP}"}});
        let resources = json!([
            {"id": "front", "template": bare("Service", "a")},
            {"id": "web", "template": object("Deployment.apps", "${schema.metadata.name}", spec)},
        ]);
        app(resources, json!({"replicas": {"target": {"kind": "Deployment", "name": "web"}}})).total_replicas()
    };
    assert_eq!(total("${schema.spec.size}"), Ok(Some(3)));
    assert_starts(
        total("${size(cluster.name)}").unwrap_err().message,
        "spec.federation.replicas.target: Deployment.apps/shop/web needs",
    );
}

#[test]
fn the_id_follows_the_definition_and_what_expressions_see() {
    let first = blueprint("Namespaced", json!([reader("a")]), json!({}));
    let id = |blueprint, rest| instance(blueprint, rest).id().to_owned();
    let unseen = json!({"spec": {"federation": {"suspend": true}}, "status": {"a": 1}, "metadata": {
        "generation": 9, "uid": "u", "finalizers": ["x"], "annotations": {"fedsync.io/members": "eu-1"}}});
    assert_eq!(id(&first, json!({})), id(&first, unseen));
    assert_ne!(id(&first, json!({})), id(&first, json!({"spec": {"size": 1}})));
    assert_ne!(id(&first, json!({})), id(&first, json!({"metadata": {"labels": {"a": "b"}}})));
    assert_ne!(id(&first, json!({})), id(&blueprint("Namespaced", json!([reader("b")]), json!({})), json!({})));
    assert_eq!(first.id(), blueprint("Namespaced", json!([reader("a")]), json!({"suspend": true})).id());
}

#[test]
fn without_a_namespace_nothing_waits_for_what_would_be_in_one() {
    let inner = json!({
        "schema": {"apiVersion": "v1", "kind": "Inner", "status": {"ip": "${front.spec.clusterIP}"}},
        "resources": [{"id": "front", "template": bare("Service", "a")}],
    });
    for (read, expression) in [
        (json!({"template": bare("Service", "a")}), "${read.spec.clusterIP}"),
        (json!({"externalRef": bare("Service", "a")}), "${read.spec.clusterIP}"),
        (json!({"template": bare("Inner.apps.fedsync.io", "a")}), "${read.status.ip}"),
    ] {
        let mut resources = json!([read, reader(expression), {"id": "role", "template": bare("ClusterRole", "r")}]);
        resources[0]["id"] = "read".into();
        let outer = json!({"schema": {"apiVersion": "v1", "kind": "App"}, "resources": resources});
        let definition = compile_all(&[("app", &outer), ("inner", &inner)], &[]).remove("app").unwrap().unwrap();
        let federation = settings(json!({"unconfined": true, "placement": {"namespaceSelector": {}}}));
        let revision = instance(&Arc::new(Blueprint::new(definition, &federation).unwrap()), inside("shop"));
        let render = |member: &mut Fake| revision.render(&cluster("eu"), None, member);

        let some = render(&mut Fake::holding([tenant("x"), service_in("x", "1")]));
        assert!(some.is_complete() && keys(&some).contains(&"ConfigMap/x/reader".into()), "{some:?}");
        let none = render(&mut Fake::holding([service_in("x", "1")]));
        assert!(none.is_complete() && keys(&none) == ["ClusterRole/r"], "{none:?}");
        assert!(!render(&mut Fake::default()).is_complete(), "the namespaces are not read yet");
    }
}

#[test]
fn a_share_whose_workload_is_left_out_is_not_ready() {
    let web = object("Deployment.apps", "web", json!({"spec": {"replicas": 6}}));
    let resources = json!([{"id": "web", "includeWhen": ["${cluster.name == 'eu-1'}"], "template": web}]);
    let revision = app(resources, json!({"replicas": {"target": {"kind": "Deployment"}}}));
    for (member, share, ready) in [("eu", 3, true), ("us", 3, false), ("us", 0, true)] {
        let rendered = revision.render(&cluster(member), Some(share), &mut Fake::default());
        assert!(rendered.is_complete() && rendered.unready.is_empty() == ready, "{member}: {rendered:?}");
    }
}

#[test]
fn a_definition_s_unclosed_expression_is_a_warning_on_its_instances() {
    let rendered = app(json!([reader("${never")]), json!({})).render(&cluster("eu"), None, &mut Fake::default());
    assert!(rendered.warnings[0].contains("template.data.key: a `${` is never closed"), "{rendered:?}");
}
