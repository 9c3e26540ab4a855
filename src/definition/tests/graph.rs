//! Walking a graph: order, waiting, conditions, collections and outputs.

use super::*;

fn web() -> Arc<Definition> {
    let spec = yaml(
        r#"
schema:
  apiVersion: v1
  kind: App
  spec: {greeting: string | default="hello", public: boolean | default=false}
  status:
    address: ${service.spec.clusterIP}
    where: {region: "${cluster.labels.region}", zone: "${cluster.labels.zone}"}
    ingress: {name: "${ingress.metadata.name}"}
resources:
  - id: client
    template: {apiVersion: v1, kind: ConfigMap, metadata: {name: client}, data: {url: "http://${service.spec.clusterIP}"}}
  - id: settings
    template: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {greeting: "${schema.spec.greeting}"}}
  - id: service
    readyWhen: ["${service.status.up}"]
    template: {apiVersion: v1, kind: Service, metadata: {name: service}}
  - id: ingress
    includeWhen: ["${schema.spec.public}"]
    template: {apiVersion: x.io/v1, kind: Ingress, metadata: {name: ingress}, spec: {to: "${client.metadata.name}"}}
  - id: record
    template: {apiVersion: x.io/v1, kind: Record, metadata: {name: record}, spec: {to: "${ingress.metadata.name}"}}
"#,
    );
    compile(&[&spec]).unwrap()
}

fn service(added: Value) -> Member {
    Member::answering([("service", Answer::Known(added))])
}

fn up() -> Member {
    service(json!({"spec": {"clusterIP": "10.0.0.1"}, "status": {"up": true}}))
}

#[test]
fn resources_go_in_dependency_order_and_otherwise_as_declared() {
    let definition = web();
    assert_eq!(definition.order(), ["settings", "service", "client", "ingress", "record"]);
    let kinds: Vec<_> = definition.kinds().into_iter().map(|(version, kind)| format!("{version} {kind}")).collect();
    assert_eq!(kinds, ["v1 ConfigMap", "v1 Service", "x.io/v1 Ingress", "x.io/v1 Record"]);

    let mut member = up();
    assert!(member.walk(&definition, json!({"public": true})).is_complete());
    let places: Vec<_> = member.emitted.iter().map(|emit| (emit.2, emit.3)).collect();
    assert_eq!(places, [(0, false), (0, true), (1, true), (2, true), (3, false)]);
    assert_eq!(member.object("client")["data"]["url"], "http://10.0.0.1");
}

#[test]
fn exclusion_passes_to_dependants_and_leaves_their_outputs_out() {
    let mut member = up();
    let outputs = Some(json!({"address": "10.0.0.1", "where": {"region": "eu"}}));
    assert_eq!(member.walk(&web(), json!({})), Evaluation { outputs, ..Evaluation::default() });
    assert_eq!(member.names(), ["settings", "service", "client"]);
    assert_eq!(member.object("settings")["data"]["greeting"], "hello");
}

#[test]
fn whatever_holds_a_dependency_back_shows_its_dependants_as_waiting() {
    let not_ready = "readyWhen[0]: ${service.status.up} does not hold";
    for (mut member, reason, unready) in [
        (service(json!({})), format!("service: {not_ready}"), 1),
        (service(json!({"status": {"up": false}})), format!("service: {not_ready}"), 1),
        (Member::answering([("service", Answer::Waiting("not written".into()))]), "service: not written".into(), 1),
        (Member::answering([("service", Answer::Failed)]), "service: it failed".into(), 1),
        (
            service(json!({"status": {"up": true}})),
            "template.data.url: ${service.spec.clusterIP}: service.spec is not set".into(),
            0,
        ),
    ] {
        let evaluation = member.walk(&web(), json!({"public": true}));
        let expected = [
            &format!("client waits for {reason}"),
            "ingress waits for client: it is waiting",
            "record waits for ingress: it is waiting",
        ];
        assert_eq!(evaluation.waiting, expected);
        assert_eq!((evaluation.errors.len(), evaluation.unready.len()), (0, unready));
        assert_eq!(member.names(), ["settings", "service"]);
    }
}

#[test]
fn a_false_condition_excludes_even_while_dependencies_wait() {
    let evaluation = service(json!({})).walk(&web(), json!({}));
    assert_eq!(evaluation.waiting.len(), 1, "only the client: {evaluation:?}");
}

#[test]
fn what_cannot_be_decided_waits_and_is_never_left_out() {
    let named = json!({"metadata": {"name": "b-${x}"}});
    for undecided in [
        json!({"includeWhen": ["${a.data.on == 'yes'}"]}),
        json!({"includeWhen": ["${true}", "${cluster.labels.tier == 'prod'}"]}),
        json!({"includeWhen": ["${schema.spec.on}"]}),
        json!({"forEach": [{"x": "${a.data.list.split(',')}"}], "template": named}),
        json!({"forEach": [{"x": "${schema.spec.names}"}], "template": named}),
        json!({"forEach": [{"x": "${schema.spec.?names}"}], "template": named}),
    ] {
        let resources = json!([config_map("a", json!({})), with(config_map("b", json!({})), undecided)]);
        let definition = compile(&[&app(json!({"spec": {"on": "boolean", "names": "[]string"}}), resources)]).unwrap();
        let evaluation = Member::default().walk(&definition, json!({}));
        assert!(matches!(evaluation.waiting.as_slice(), [one] if one.starts_with("b waits for ")), "{evaluation:?}");
    }
}

#[test]
fn a_condition_does_not_read_a_resource_before_it_is_ready() {
    let first = with(config_map("a", json!({})), json!({"readyWhen": ["${has(a.status)}"]}));
    let second = with(config_map("b", json!({})), json!({"includeWhen": ["${has(a.status)}"]}));
    let definition = compile(&[&app(json!({}), json!([first, second]))]).unwrap();
    assert_has(&Member::default().walk(&definition, json!({})).waiting[0], "b waits for a: readyWhen[0]");
}

#[test]
fn an_error_holds_back_only_dependants() {
    let resources = json!([
        config_map("bad", json!({"k": "${string(1 / schema.spec.n)}"})),
        config_map("after", json!({"k": "${bad.data.k}"})),
        config_map("apart", json!({})),
    ]);
    let mut member = Member::default();
    let evaluation =
        member.walk(&compile(&[&app(json!({"spec": {"n": "integer"}}), resources)]).unwrap(), json!({"n": 0}));
    assert_eq!(
        evaluation.errors[0].message,
        "resource bad: template.data.k: ${string(1 / schema.spec.n)}: division by zero"
    );
    assert_eq!(evaluation.waiting, ["after waits for bad: it failed"]);
    assert_eq!(member.names(), ["apart"]);
}

fn shards() -> Arc<Definition> {
    let shard = with(
        config_map("shards", json!({})),
        json!({
            "forEach": [{"zone": "${schema.spec.zones}"}, {"n": "${lists.range(2)}"}],
            "readyWhen": ["${!has(each.down)}"],
            "template": {"metadata": {"name": "${zone}-${string(n)}"}},
        }),
    );
    let index = config_map("index", json!({"all": "${shards.map(s, s.metadata.name).join(' ')}"}));
    compile(&[&app(json!({"spec": {"zones": "[]string"}}), json!([shard, index]))]).unwrap()
}

#[test]
fn a_collection_makes_one_object_for_each_combination() {
    let mut member = Member::default();
    assert!(member.walk(&shards(), json!({"zones": ["x", "y"]})).is_complete());
    assert_eq!(member.object("index")["data"]["all"], "x-0 x-1 y-0 y-1");
    assert_eq!(member.walk(&shards(), json!({"zones": []})), Evaluation::default());
    assert_eq!(member.names(), ["index"]);
}

#[test]
fn a_collection_is_ready_only_when_every_object_is() {
    for answer in [Answer::Known(json!({"down": true})), Answer::Waiting("not written".into())] {
        let mut member = Member::answering([("x-0", answer)]);
        let evaluation = member.walk(&shards(), json!({"zones": ["x"]}));
        assert_has(&evaluation.waiting[0], "index waits for shards");
        assert_eq!((evaluation.unready.len(), member.names()), (1, vec!["x-0", "x-1"]));
    }
}

#[test]
fn a_bad_identity_is_an_error() {
    let twice = Member::default().walk(&shards(), json!({"zones": ["x", "x"]}));
    assert_has(&twice.errors[0].message, "resource shards: template.metadata: the instance makes this object twice");
    for (metadata, problem) in [
        (json!({"name": "a", "namespace": "shop"}), "this object twice"),
        (json!({"name": "${omit()}"}), "the name must be"),
        (json!({"name": "${1}"}), "the name must be"),
        (json!({"namespace": "${1}"}), "the namespace must be"),
        (json!({"labels": "${{'fedsync.io/owner': 'me'}}"}), "fedsync.io/owner is set by fedsync only"),
    ] {
        let second = with(config_map("b", json!({})), json!({"template": {"metadata": metadata}}));
        let definition = compile(&[&app(json!({}), json!([config_map("a", json!({})), second]))]).unwrap();
        assert_has(&Member::default().walk(&definition, json!({})).errors[0].message, problem);
    }
}

fn reading(metadata: Value, data: &str) -> Arc<Definition> {
    let reference =
        json!({"id": "other", "externalRef": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}});
    compile(&[&app(json!({}), json!([reference, config_map("a", json!({"k": data}))]))]).unwrap()
}

#[test]
fn an_external_object_is_awaited_and_never_written() {
    let definition = reading(json!({"name": "${schema.metadata.name}-env"}), "${other.data.k}");
    let mut member = Member::default();
    let waiting = member.walk(&definition, json!({})).waiting;
    assert_eq!(
        waiting,
        ["other waits for ConfigMap web-env, which does not exist", "a waits for other: it is waiting"]
    );

    member.externals.push(json!({"metadata": {"name": "web-env"}, "data": {"k": "v"}}));
    assert!(member.walk(&definition, json!({})).is_complete());
    assert_eq!((member.names(), &member.object("a")["data"]["k"]), (vec!["a"], &json!("v")));
}

#[test]
fn a_selector_may_match_nothing_but_an_unknown_answer_is_not_empty() {
    let selector = json!({"matchLabels": {"app": "${schema.metadata.name}"}});
    let definition = reading(json!({"selector": selector, "namespace": "x"}), "${string(size(other))}");
    let mut member = Member::default();
    assert!(member.walk(&definition, json!({})).is_complete());
    assert_eq!(member.object("a")["data"]["k"], "0");
    assert_eq!(member.asked[0].selector, Some(json!({"matchLabels": {"app": "web"}})));
    assert_eq!(member.asked[0].namespace.as_deref(), Some("x"));

    for answer in [Answer::Waiting("not listed".into()), Answer::Failed] {
        let mut member = Member::answering([("other", answer)]);
        assert!(!member.walk(&definition, json!({})).is_complete());
        assert!(member.emitted.is_empty());
    }
}

#[test]
fn an_instance_shows_nothing_that_changes_without_an_edit() {
    let definition = compile(&[&app(json!({}), json!([config_map("a", json!("${schema}"))]))]).unwrap();
    let annotations = json!({"fedsync.io/members": "a,b", "note": "kept"});
    let metadata = json!({"name": "web", "resourceVersion": "7", "generation": 2, "annotations": annotations});
    let mut member = Member::default();
    let instance = json!({"metadata": metadata, "spec": {"federation": {"suspend": true}}, "status": {}});
    walk::evaluate(&definition, &instance, &json!({}), &mut member, &mut Budget::default());
    let metadata = json!({"name": "web", "labels": {}, "annotations": {"note": "kept"}});
    assert_eq!(
        member.object("a")["data"],
        json!({"apiVersion": "apps.fedsync.io/v1", "kind": "App", "metadata": metadata, "spec": {}})
    );
}
