//! Whether one change costs more as namespaces and definitions add up.

use std::time::{Duration, Instant};

use fedsync_e2e::*;

use crate::{fleet::*, results::Results};

pub fn run(results: &mut Results) {
    definitions(results);
    namespaces(results);
}

fn definitions(results: &mut Results) {
    let [few, many] = [20, 200].map(|definitions| {
        let s = start(&[], false);
        let daemon = s.start();
        let before = cpu_seconds(daemon.pid());
        for n in 0..definitions {
            let data =
                Value::from_iter((0..20).map(|k| (format!("k{k}"), format!("${{string(schema.spec.size + {k})}}"))));
            let template = merged(config_map("${schema.metadata.name}", "v"), json!({"data": data}));
            let spec = json!({
                "schema": {"apiVersion": "v1", "kind": format!("App{n}"), "spec": {"size": "integer | default=1"}},
                "resources": [{"id": "settings", "template": template}],
                "federation": {"placement": {"clusterSelector": {}}},
            });
            let name = format!("app-{n}");
            s.host.create(manifest("fedsync.io/v1alpha1", "FederatedDefinition", &name, json!({"spec": spec})));
            s.host.wait("FederatedDefinition", &name, |it| condition(it, "Ready")["status"] == "True");
        }
        (cpu_seconds(daemon.pid()) - before) / f64::from(definitions)
    });
    results.at_most("CPU for each new definition, of 200 over of 20", many / few, 1.5, "x");
}

fn namespaces(results: &mut Results) {
    const CHANGES: usize = 100;
    let s = start(&["a"], false);
    let a = s.member("a");
    a.save_kubeconfig();
    let label = json!({"metadata": {"labels": {"team": "yes"}}});
    let add = |n: usize| drop(a.create(manifest("v1", "Namespace", &format!("team-{n}"), label.clone())));
    in_parallel(1000, add);
    let daemon = s.start();
    let placement = json!({"clusterSelector": {}, "namespaceSelector": {"matchLabels": {"team": "yes"}}});
    s.federate_cluster("everywhere", json!({"resources": [kilobyte("everywhere", "")], "placement": placement}));
    settle(&s, &daemon, 1);
    let cost = |change: &dyn Fn(usize)| {
        a.proxy.clear_log();
        let before = cpu_seconds(daemon.pid());
        for n in 0..CHANGES {
            change(n);
            std::thread::sleep(Duration::from_millis(100));
        }
        let lists = a.proxy.matching(|it| it.path == "/api/v1/namespaces" && !it.is_watch()).len();
        ((cpu_seconds(daemon.pid()) - before) * 1000.0 / CHANGES as f64, lists as f64 / CHANGES as f64)
    };
    let (cpu, lists) = cost(&|n| drop(a.annotate("Namespace", &format!("team-{n}"), "note", json!("seen"))));
    results.at_most("one of 1,000 chosen namespaces is annotated: lists", lists, 0.0, "");
    results.note("one of 1,000 chosen namespaces is annotated: CPU", cpu, "ms");
    let (cpu, _) = cost(&|n| {
        add(1000 + n);
        until(Instant::now(), "its copy", || a.within(&format!("team-{}", 1000 + n)).exists("ConfigMap", "everywhere"));
    });
    results.note("one more namespace is chosen: CPU", cpu, "ms");
}
