//! A graph is evaluated in each member, against that member's live objects.

use fedsync_e2e::*;

use crate::definitions::{Kind, settings, wait_value};

fn external(id: &str, kind: &str, metadata: Value) -> Value {
    json!({"id": id, "externalRef": {"apiVersion": "v1", "kind": kind, "metadata": metadata}})
}

#[test]
fn a_dependant_waits_until_its_input_is_ready_and_follows_late_fields() {
    let s = Scenario::with_workloads(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    s.disable_backoff();
    let _daemon = s.start();
    let db =
        json!({"id": "db", "readyWhen": ["${db.status.readyReplicas > 0}"], "template": deployment("db", "db:1", 2)});
    let spec = json!({
        "schema": {"status": {"up": "${db.status.readyReplicas}"}},
        "resources": [settings("client", "${string(db.status.readyReplicas)}"), db, settings("apart", "x")],
    });
    let web = Kind::serve(&s, "App", spec).instance("web", json!({}));
    for member in [&a, &b] {
        member.wait_exists("Deployment", "db");
        web.wait(|web| {
            text(&member_status(web, &member.name)["message"]).contains("client waits for db: readyWhen[0]")
        });
        wait_value(member, "web-apart", "x");
        assert!(!member.exists("ConfigMap", "web-client"));
    }

    a.kubelet().start_one("Deployment", "db");
    wait_value(&a, "web-client", "1");
    web.wait_member("a", "outputs", json!({"up": 1}));
    assert_eq!((&web.member("b")["state"], &web.member("b")["outputs"]), (&json!("Waiting"), &Value::Null));

    for member in [&a, &b] {
        member.kubelet().start_all("Deployment", "db");
        wait_value(member, "web-client", "2");
    }
    web.wait_ready();

    // An input that stops being ready takes nothing away.
    a.kubelet().fail_probes("Deployment", "db");
    web.wait_reason("a", "InputsPending");
    s.barrier();
    assert!(["1", "2"].contains(&text(&a.get("ConfigMap", "web-client")["data"]["value"])), "pods fail one by one");
}

#[test]
fn a_field_that_is_filled_in_after_the_instance_is_ready_reaches_its_readers() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    s.disable_backoff();
    let _daemon = s.start();
    let service = json!({"id": "service", "template": {
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]},
    }});
    let reader = settings("client", "${service.spec.clusterIP} ${service.metadata.annotations.?dns.orValue('none')}");
    Kind::serve(&s, "App", json!({"resources": [service, reader]})).instance("web", json!({})).wait_ready();
    let address = text(&a.get("Service", "web")["spec"]["clusterIP"]).to_owned();
    assert_eq!(a.get("ConfigMap", "web-client")["data"]["value"], format!("{address} none"));

    a.annotate("Service", "web", "dns", json!("web.example.com"));
    wait_value(&a, "web-client", &format!("{address} web.example.com"));
}

#[test]
fn instances_follow_an_object_that_they_only_read_and_go_without_it() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    s.disable_backoff();
    let mut daemon = s.start();
    let resources =
        [external("shared", "ConfigMap", json!({"name": "shared"})), settings("copy", "${shared.data.value}")];
    let app = Kind::serve(&s, "App", json!({"resources": resources}));
    let instances = ["one", "two"].map(|name| app.instance(name, json!({})));
    instances[0]
        .wait(|one| text(&member_status(one, "a")["message"]).contains("ConfigMap shared, which does not exist"));
    a.apply(config_map("shared", "a1"));
    b.apply(config_map("shared", "b1"));
    app.wait_updated(2);
    s.barrier();
    b.proxy.clear_log();

    a.apply(config_map("shared", "a2"));
    wait_value(&a, "one-copy", "a2");
    wait_value(&a, "two-copy", "a2");
    daemon.kill();
    a.apply(config_map("shared", "a3"));
    daemon.restart();
    wait_value(&a, "two-copy", "a3");

    a.delete("ConfigMap", "shared");
    instances[0].wait_reason("a", "InputsPending");
    s.barrier();
    assert!(a.exists("ConfigMap", "one-copy"), "a missing input prunes nothing");
    assert_eq!(b.proxy.writes(), []);

    instances[0].delete();
    instances[0].wait_gone();
    assert!(!a.exists("ConfigMap", "one-copy") && !b.exists("ConfigMap", "one-copy"));
    assert_eq!(b.get("ConfigMap", "shared")["metadata"]["labels"], Value::Null);
}

#[test]
fn a_collection_follows_a_selector_and_a_condition() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    s.disable_backoff();
    let tenant = |name| merged(config_map(name, name), json!({"metadata": {"labels": {"tenant": "true"}}}));
    a.apply(tenant("red"));
    a.within(&s.add_namespace("other")).apply(tenant("foreign"));
    let _daemon = s.start();
    let shards = json!({
        "id": "shards",
        "includeWhen": ["${schema.spec.enabled}"],
        "forEach": [{"tenant": "${tenants}"}, {"n": "${lists.range(schema.spec.count)}"}],
        "template": config_map("${tenant.metadata.name}-${string(n)}", "x"),
    });
    let spec = json!({
        "schema": {"spec": {"enabled": "boolean | default=true", "count": "integer | default=2"}},
        "resources": [
            external("tenants", "ConfigMap", json!({"selector": {"matchLabels": {"tenant": "true"}}})),
            shards,
            settings("index", "${shards.map(shard, shard.metadata.name).join(' ')}"),
        ],
    });
    let web = Kind::serve(&s, "App", spec).instance("web", json!({}));
    wait_value(&a, "web-index", "red-0 red-1");
    a.apply(tenant("blue"));
    wait_value(&a, "web-index", "blue-0 blue-1 red-0 red-1");
    a.delete("ConfigMap", "red");
    a.wait_gone("ConfigMap", "red-1");
    wait_value(&a, "web-index", "blue-0 blue-1");

    web.edit(json!({"count": 1001}));
    assert_contains(text(&web.wait_reason("a", "RenderFailed")["message"]), "forEach: makes more than 1000 objects");
    s.barrier();
    assert!(a.exists("ConfigMap", "blue-1") && !a.exists("ConfigMap", "blue-2"));

    web.edit(json!({"count": 1}));
    a.wait_gone("ConfigMap", "blue-1");
    web.edit(json!({"enabled": false}));
    a.wait_gone("ConfigMap", "blue-0");
    a.wait_gone("ConfigMap", "web-index");
    web.wait_ready();
}

#[test]
fn a_greedy_expression_fails_alone() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let cube = "${cel.bind(r, lists.range(schema.spec.n), string(r.map(x, r.map(y, r.map(z, 1).sum()).sum()).sum()))}";
    let spec =
        json!({"schema": {"spec": {"n": "integer"}}, "resources": [settings("cube", cube), settings("apart", "x")]});
    let app = Kind::serve(&s, "App", spec);
    let greedy = app.instance("greedy", json!({"n": 5000}));
    app.instance("modest", json!({"n": 3})).wait_ready();
    wait_value(&s.member("a"), "modest-cube", "27");

    greedy.wait_reason("a", "RenderFailed");
    assert_contains(text(&greedy.wait_state("a", "Failed")["message"]), "takes more than 250000 steps");
    wait_value(&s.member("a"), "greedy-apart", "x");
    greedy.edit(json!({"n": 2}));
    wait_value(&s.member("a"), "greedy-cube", "8");
}

#[test]
fn a_secret_that_the_graph_reads_reaches_no_status_event_or_log() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let secret = |name: &str, data: Value| {
        merged(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}), data)
    };
    a.apply(secret("key", json!({"stringData": {"password": "hunter2 x"}})));
    let daemon = s.start();
    let plain = "string(base64.decode(key.data.password))";
    let key = external("key", "Secret", json!({"name": "key"}));
    let spec = json!({"schema": {"status": {"leak": "${key.data.password}"}}, "resources": [key]});
    let app = Kind::apply(&s, "App", spec);
    assert_contains(&app.wait_refused(), "a status may not read a Secret's data");

    let copy = json!({"id": "copy", "template": secret("copy", json!({"data": {"p": "${key.data.password}"}}))});
    app.edit(json!({"schema": {"status": {"leak": null, "name": "${key.metadata.name}"}}, "resources": [key, copy]}));
    app.wait_ready();
    let web = app.instance("web", json!({}));
    web.wait_member("a", "outputs", json!({"name": "key"}));
    a.wait_field("Secret", "copy", "/data/p", json!("aHVudGVyMiB4"));

    // The member echoes a label value that it refuses.
    let label =
        merged(settings("bad", "x"), json!({"template": {"metadata": {"labels": {"p": format!("${{{plain}}}")}}}}));
    let mut shown = Vec::new();
    for (resource, reason) in
        [(settings("bad", &format!("${{string(int({plain}))}}")), "RenderFailed"), (label, "Invalid")]
    {
        app.edit(json!({"resources": [key, copy, resource]}));
        web.wait_reason("a", reason);
        shown.push(web.get());
    }
    s.barrier();
    shown.extend(s.events("web").into_iter().chain([s.host.get("MemberCluster", "a")]));
    let shown = format!("{shown:?} {}", daemon.logs());
    assert!(!shown.contains("hunter2") && !shown.contains("aHVudGVy"), "{shown}");
}
