//! Definitions inside definitions.

use super::*;

fn database() -> Value {
    let schema = json!({
        "spec": {"size": "integer | default=1 maximum=9", "owner": "string | required=true"},
        "status": {"host": "${server.status.host}"},
    });
    let server = json!({"id": "server", "readyWhen": ["${has(server.status)}"], "template": {
        "apiVersion": "apps/v1", "kind": "StatefulSet",
        "metadata": {"name": "${schema.metadata.name}-server", "labels": {"uid": "${schema.metadata.uid}"}},
        "spec": {"replicas": "${schema.spec.size}"},
    }});
    spec_of("Database", schema, json!([server, config_map("backup", json!({"of": "${server.metadata.name}"}))]))
}

fn shop(change: Value) -> Value {
    let db = with(instance_of("Database", "db", json!({"owner": "${schema.metadata.name}"})), change);
    app(
        json!({"status": {"db": "${db.status.state}"}}),
        json!([db, config_map("client", json!({"host": "${db.status.host}"}))]),
    )
}

fn running() -> Member {
    Member::answering([("db-server", Answer::Known(json!({"status": {"host": "db.local"}})))])
}

#[test]
fn a_nested_instance_is_expanded_in_place_and_its_status_can_be_read() {
    let definition = compile(&[&shop(json!({})), &database()]).unwrap();
    let mut member = running();
    let evaluation = member.walk(&definition, json!({}));
    assert_eq!(evaluation, Evaluation { outputs: Some(json!({"db": "ACTIVE"})), ..Evaluation::default() });
    let places: Vec<_> = member.emitted.iter().map(|emit| (emit.0.as_str(), emit.2)).collect();
    assert_eq!(places, [("db.server", 0), ("db.backup", 1), ("client", 2)]);
    assert_eq!(member.object("client")["data"]["host"], "db.local");
    let server = member.object("db-server");
    assert_eq!((&server["spec"]["replicas"], &server["metadata"]["namespace"]), (&json!(1), &Value::Null));
    assert_eq!(server["metadata"]["labels"]["uid"].as_str().map(str::len), Some(36));
    assert_eq!(definition.kinds(), [("apps/v1".into(), "StatefulSet".into()), ("v1".into(), "ConfigMap".into())]);
    assert_eq!(definition.size(), 4);
}

#[test]
fn what_waits_inside_waits_outside() {
    let evaluation = Member::default().walk(&compile(&[&shop(json!({})), &database()]).unwrap(), json!({}));
    assert_has(&evaluation.waiting[0], "db.backup waits for db.server: readyWhen[0]");
    assert_eq!(evaluation.waiting[1], "client waits for db: its resources are not all ready");
    assert_eq!(evaluation.outputs, Some(json!({"db": "IN_PROGRESS"})));
}

#[test]
fn the_namespace_of_a_nested_instance_passes_to_its_children() {
    let mut member = running();
    member.walk(
        &compile(&[&shop(json!({"template": {"metadata": {"namespace": "data"}}})), &database()]).unwrap(),
        json!({}),
    );
    let namespaces: Vec<_> = member.emitted.iter().map(|emit| emit.1["metadata"]["namespace"].as_str()).collect();
    assert_eq!(namespaces, [Some("data"), Some("data"), None]);
}

#[test]
fn a_nested_instance_is_checked_against_its_schema() {
    for (spec, problem) in [
        (json!({"size": 10}), "template.spec.size is above maximum=9"),
        (json!({"size": "${'1'}"}), "template.spec.size must be of type integer"),
        (json!({"owner": null}), "template.spec.owner is required"),
        (json!("${{'owner': 'a', 'typo': 1}}"), "template.spec has a field that its schema lacks"),
    ] {
        let mut member = running();
        let definition = compile(&[&shop(json!({"template": {"spec": spec}})), &database()]).unwrap();
        assert_eq!(member.walk(&definition, json!({})).errors[0].message, format!("resource db: {problem}"));
        assert!(member.emitted.is_empty());
    }
    let typo = refusal(&[&shop(json!({"template": {"spec": {"sise": 1}}})), &database()]);
    assert_eq!(typo, "resource db: template.spec.sise: Database has no such field");
    let version = refusal(&[&shop(json!({"template": {"apiVersion": "apps.fedsync.io/v2"}})), &database()]);
    assert_has(&version, "definition d1 serves Database only as apps.fedsync.io/v1");
}

#[test]
fn a_fault_touches_only_the_definitions_concerned() {
    let nests = |kind: &str, inner: &str| spec_of(kind, json!({}), json!([instance_of(inner, "inner", json!({}))]));
    let specs = [
        ("above", nests("Above", "Ping")),
        ("ping", nests("Ping", "Pong")),
        ("pong", nests("Pong", "Ping")),
        ("own", nests("Own", "Own")),
        ("broken", spec_of("Broken", json!({"spec": {"a": "strin"}}), json!([]))),
        ("user", nests("User", "Broken")),
        ("z-first", database()),
        ("a-second", database()),
        ("nameless", json!({})),
        ("shop", shop(json!({}))),
    ];
    let compiled = compile_all(&specs.iter().map(|(name, spec)| (*name, spec)).collect::<Vec<_>>(), &[]);
    assert_eq!(compiled.len(), specs.len());
    assert!(compiled["shop"].is_ok() && compiled["z-first"].is_ok());
    for (name, problem) in [
        ("above", "definition ping, which serves Ping, is invalid"),
        ("ping", "cycle: ping -> pong -> ping"),
        ("pong", "cycle: ping -> pong -> ping"),
        ("own", "cycle: own -> own"),
        ("user", "definition broken, which serves Broken, is invalid"),
        ("a-second", "definition z-first already serves databases.apps.fedsync.io"),
        ("nameless", "schema: is required"),
    ] {
        assert_has(&compiled[name].as_ref().unwrap_err().message, problem);
    }
}

#[test]
fn the_fingerprint_follows_nested_definitions_but_not_federation() {
    let fingerprint = |outer: &Value, inner: &Value| compile(&[outer, inner]).unwrap().fingerprint();
    let (outer, inner) = (shop(json!({})), database());
    let before = fingerprint(&outer, &inner);
    assert_eq!(before, fingerprint(&with(outer.clone(), json!({"federation": {"adopt": true}})), &inner));
    assert_ne!(before, fingerprint(&shop(json!({"template": {"spec": {"size": 2}}})), &inner));
    assert_ne!(before, fingerprint(&outer, &with(inner, json!({"schema": {"spec": {"size": "integer | default=2"}}}))));
}

#[test]
fn a_preview_holds_what_the_instance_alone_decides() {
    let preview = |change: Value| {
        let definition = compile(&[&shop(change), &database()]).unwrap();
        preview(&definition, &json!({"metadata": {"name": "web", "namespace": "shop"}}))
    };
    let server = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db-server"}, "spec": {"replicas": 1}});
    assert_eq!((preview(json!({})).len(), &preview(json!({}))[0]), (3, &server));
    assert_eq!(
        preview(json!({"template": {"spec": {"size": "${size(schema.metadata.name)}"}}}))[0]["spec"],
        json!({"replicas": 3})
    );
    assert_eq!(preview(json!({"template": {"spec": {"size": "${size(cluster.name)}"}}}))[0]["spec"], json!({}));
    assert_eq!(preview(json!({"includeWhen": ["${cluster.name == 'a'}"]})).len(), 3);
    assert_eq!(preview(json!({"includeWhen": ["${schema.metadata.name == 'other'}"]})), [] as [Value; 0]);
}

#[test]
fn what_reads_a_nested_instance_waits_for_all_of_it() {
    let mut member = running();
    member.answers.insert("backup", Answer::Waiting("not written".into()));
    let evaluation = member.walk(&compile(&[&shop(json!({})), &database()]).unwrap(), json!({}));
    assert_eq!(evaluation.waiting, ["client waits for db: its resources are not all ready"]);
    assert!(member.emitted.iter().all(|emit| emit.3));
}
