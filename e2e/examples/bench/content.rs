//! A chart on 100 members, and a bundle that is too large for one host object.

use std::time::{Duration, Instant};

use base64::prelude::*;
use fedsync_e2e::*;

use crate::{fleet::*, results::Results};

const OBJECTS: usize = 130;
const BUNDLE_BYTES: usize = 4_000_000;
const ROUNDS: usize = 5;

pub fn chart(results: &mut Results) {
    const MEMBERS: usize = 100;
    const TEMPLATE: &str =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: zone}, data: {value: zone-{{ .Values.zone }} }}";
    let (s, site) = (start(&[], false), Site::start());
    let members = StandIns::start(&s, MEMBERS);
    members.register(&s, 3);
    site.publish(&[&Chart::new("zone", TEMPLATE)]);
    let daemon = s.start_with_helm();
    until(Instant::now(), "the members", || daemon.metric("fedsync_member_ready", &[]) == MEMBERS as f64);

    let chart = json!({"repository": site.url(), "name": "zone", "version": "1.0.0"});
    let entry = json!({"chart": chart, "helm": {"values": {"zone": "${cluster.labels.group}"}}});
    let started = Instant::now();
    s.federate("zone", json!({"expand": true, "content": [entry]}));
    let time = until(started, "the copies", || members.holding(&s.id, "zone", "zone-") == MEMBERS);
    assert_eq!(members.holding(&s.id, "zone", "zone-2"), MEMBERS / 3, "each member gets its own values");
    settle(&s, &daemon, 1);
    let renderings = || daemon.metric("fedsync_chart_renders_total", &[]);
    let before = renderings() + site.visits().len() as f64;
    results.note("a chart on 100 members, until all copies exist", time, "s");
    results.at_most("renderings for 100 members with three sets of values", renderings(), 3.0, "");
    std::thread::sleep(Duration::from_secs(60));
    let since = renderings() + site.visits().len() as f64 - before;
    results.at_most("renderings and fetches in a minute at rest", since, 0.0, "");
}

/// A few objects are large, as CRDs are. The text compresses about as well as their descriptions do.
fn objects(prefix: &str) -> Vec<Value> {
    let word = |_| BASE64_STANDARD.encode(rand::random::<[u8; 6]>());
    let words: Vec<String> = (0..400).map(word).collect();
    let large = 10;
    let object = |n| {
        let bytes = if n < large { BUNDLE_BYTES * 3 / 4 / large } else { BUNDLE_BYTES / 4 / (OBJECTS - large) };
        let text = (0..bytes / 9).map(|_| &*words[rand::random_range(0..words.len())]);
        config_map(&format!("{prefix}-{n}"), &text.collect::<Vec<_>>().join(" "))
    };
    (0..OBJECTS).map(object).collect()
}

pub fn bundle(results: &mut Results) {
    let s = start(&MEMBERS, false);
    let daemon = start_in_pod(&s);
    MEMBERS.iter().for_each(|name| drop(s.wait_member_ready(name)));
    let clusters: Vec<Link> = s.members().into_iter().chain([s.host.clone()]).collect();
    let direct: Vec<Api> = clusters.iter().map(|link| link.add_namespace("direct")).collect();
    let (mut by_hand, mut federated) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let objects = objects(&format!("round-{round}"));
        by_hand.push(in_parallel(OBJECTS, |n| direct.iter().for_each(|api| drop(api.create(objects[n].clone())))));

        s.write_file(
            "bundle.json",
            json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string().as_bytes(),
        );
        let packed = yaml_documents(&s.cli(&["pack", "bundle", "-f", "bundle.json", "--all-clusters"]).ok());
        let started = Instant::now();
        packed.iter().for_each(|object| drop(s.host.create(object.clone())));
        let holding = |copies| s.members().iter().all(|member| count(member, "ConfigMap") == copies);
        federated.push(until(started, "all copies", || holding(OBJECTS)));
        settle(&s, &daemon, 1);
        packed.iter().rev().for_each(|object| s.host.delete(text(&object["kind"]), text(&object["metadata"]["name"])));
        s.host.wait_gone("FederatedResource", "bundle");
    }
    let (by_hand, federated) = (median(by_hand), median(federated));
    results.note("direct writer, 4 MB in 130 objects to the host and three members", by_hand, "s");
    results.at_most("that bundle as one source, over the direct writer's time", federated / by_hand, 2.0, "x");
    results.at_most("peak memory with that bundle", peak_mib(daemon.pid()), 100.0, "MiB");
}
