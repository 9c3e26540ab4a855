//! One change of a definition, over 1,000 instances and three members.

use std::time::{Duration, Instant};

use fedsync_e2e::*;

use crate::{fleet::*, results::Results, throughput::edit};

const INSTANCES: usize = 1000;

fn definition(tag: &str, description: &str) -> Value {
    let data = json!({"data": {"size": "${string(schema.spec.size)}", "member": "${cluster.name}"}});
    json!({
        "apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedDefinition", "metadata": {"name": "app"},
        "spec": {
            "schema": {"apiVersion": "v1alpha1", "kind": "App", "spec": {"size": format!("integer | default=1 description=\"{description}\"")}},
            "resources": [{"id": "settings", "template": merged(kilobyte("${schema.metadata.name}", tag), data)}],
            "federation": {"placement": {"clusterSelector": {}}},
        },
    })
}

pub fn run(results: &mut Results) {
    let s = start(&MEMBERS, false);
    let (daemon, members) = (s.start(), s.members());
    let change = |tag, description| {
        let generation = s.host.apply(definition(tag, description))["metadata"]["generation"].clone();
        move |s: &Scenario| {
            until(Instant::now(), "every instance", || {
                let status = s.host.get("FederatedDefinition", "app")["status"].take();
                status["observedGeneration"] == generation && status["updatedInstances"] == INSTANCES
            });
            std::thread::sleep(Duration::from_secs(3));
        }
    };
    let updated = change("v1", "first");
    s.federate("single", json!({"resources": [kilobyte("single", "")]})).wait_synced();
    let namespaces: Vec<Api> = (0..10).map(|n| s.host.within(&s.add_namespace(&n.to_string()))).collect();
    s.host.wait("FederatedDefinition", "app", |definition| condition(definition, "Ready")["status"] == "True");
    in_parallel(INSTANCES, |n| {
        let instance = json!({"apiVersion": "apps.fedsync.io/v1alpha1", "kind": "App", "metadata": {"name": format!("app-{n}")}, "spec": {}});
        namespaces[n % 10].create(instance);
    });
    updated(&s);

    let direct: Vec<Api> = members.iter().map(|member| member.add_namespace("direct")).collect();
    let write = |tag| {
        in_parallel(INSTANCES, |n| direct.iter().for_each(|api| drop(api.apply(kilobyte(&format!("direct-{n}"), tag)))))
    };
    write("v1");
    let direct_time = write("v2");
    results.note("direct writer, 3,000 updates", direct_time, "s");

    let (before, started) = (member_writes(&s), Instant::now());
    let updated = change("v2", "first");
    let updates = || daemon.metric("fedsync_writes_total", &[("operation", "update"), ("result", "done")]);
    until(started, "the change to be under way", || updates() >= 300.0);
    let single = edit(&s, &s.id, "single");
    let time = until(started, "3,000 updates", || updates() >= (3 * INSTANCES + 3) as f64);
    updated(&s);
    assert_eq!(member_writes(&s) - before, (3 * INSTANCES + 3) as f64, "the members count other writes than fedsync");
    results.at_most("definition change, over the direct writer's time", time / direct_time, 2.0, "x");
    results.at_most("a single edit made meanwhile", single, 1.0, "s");

    let before = member_writes(&s);
    change("v2", "second")(&s);
    results.at_most("member writes for a change that alters no copy", member_writes(&s) - before, 0.0, "");
}
