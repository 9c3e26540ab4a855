//! Sources with fields that the release cannot read. It would find their copies unwanted, and must leave them alone.

use fedsync_e2e::*;

use crate::{
    fleet::{EU, Fleet, US},
    report::Report,
    rest::give_time,
    version::Version,
};

const NAMESPACE: &str = "shop";
/// The ConfigMap that only the new field brings, or puts into its namespace, for each source.
const COPIES: [&str; 4] = ["content", "late", "targeted", "referenced"];

pub fn run(old: &Version, new: &Version, report: &mut Report) {
    println!("A rollback under sources with content, targetNamespace and references");
    let fleet = &Fleet::install(old);
    let mut role = fleet.s.host.get("ClusterRole", "fedsync");
    let template = json!({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list", "watch"]});
    role["rules"].as_array_mut().expect("a list").push(template);
    fleet.s.host.patch("ClusterRole", "fedsync", json!({"rules": role["rules"]}));
    // Else a hold would save the copies.
    fleet.s.configure(json!({"safety": {"maxDeletes": 100}}));
    fleet.apply_crds(new);
    let daemon = &mut fleet.start_pod(new);
    let sources = store(fleet);
    // The clock of `give_time`.
    fleet.s.member(US).within(NAMESPACE).quota("full", json!({"configmaps": "0"}));
    let blocked = json!({"resources": [config_map("blocked", "v1")], "placement": {"clusters": [US]}});
    fleet.s.federate_in(NAMESPACE, "blocked", blocked).wait_reason(US, "QuotaExceeded");
    let member = fleet.s.member(EU).within(NAMESPACE);
    let uids = || COPIES.map(|name| member.find("ConfigMap", name).map(|copy| copy["metadata"]["uid"].clone()));
    let before = uids();
    assert!(before.iter().all(Option::is_some), "{before:?}");

    let mut check = |what: &str| {
        give_time(fleet);
        let lost = COPIES.iter().zip(before.iter().zip(uids())).filter(|(_, (before, now))| *before != now);
        report.check(
            COPIES.len(),
            &format!("copies outlast {what}"),
            lost.map(|(name, _)| format!("{name} is lost")).collect(),
        );
    };
    fleet.replace_pod(daemon, old);
    check("the release as leader");
    fleet.replace_pod(daemon, new);
    sources.iter().for_each(|source| drop(source.wait_synced()));
    check("the new version's return");

    fleet.apply_crds(old);
    fleet.replace_pod(daemon, old);
    // A write under the released CRDs stores the source without the fields that they lack.
    sources.iter().for_each(|source| source.annotate("example.com/touched", "yes"));
    check("a rollback of the CRDs too");
    fleet.apply_crds(new);
    fleet.replace_pod(daemon, new);
    assert!(sources[0].get()["spec"]["content"].is_null(), "the released CRDs drop `content`");
    check("an upgrade after which the sources lack those fields");
    store(fleet);
    check("the sources being applied again");
}

/// Applies the sources, and waits until they are Synced.
fn store(fleet: &Fleet) -> Vec<Source> {
    let s = &fleet.s;
    fleet.links().iter().for_each(|link| drop(link.apply(manifest("v1", "Namespace", NAMESPACE, json!({})))));
    let host = s.host.within(NAMESPACE);
    let placed = |spec: Value| merged(spec, json!({"placement": {"clusters": [EU]}}));
    let packed = |name: &str| {
        let archive = tar_gz(&[("a.yaml", &config_map(name, "v1").to_string())]);
        let data = json!({"archive.tar.gz": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, archive)});
        host.apply(manifest("v1", "ConfigMap", &format!("{name}-0"), json!({"binaryData": data})));
        placed(
            json!({"resources": [], "content": [{"archive": {"kind": "ConfigMap", "names": [format!("{name}-0")]}}]}),
        )
    };
    // Its copy was written before the source had `content`, and the content is the same.
    s.federate_in(NAMESPACE, "late", placed(json!({"resources": [config_map("late", "v1")]}))).wait_synced();

    host.apply(config_map("referenced", "v1"));
    let mut workload = deployment("web", "web:1", 1);
    workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "referenced"}}]);
    host.apply(workload);
    let from = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "references": true}]);
    let targeted = json!({"targetNamespace": NAMESPACE, "resources": [config_map("targeted", "v1")]});
    let sources = vec![
        s.federate_in(NAMESPACE, "content", packed("content")),
        s.federate_in(NAMESPACE, "late", packed("late")),
        s.federate_cluster("targeted", placed(targeted)),
        s.federate_in(NAMESPACE, "referenced", placed(json!({"from": from}))),
    ];
    sources.iter().for_each(|source| drop(source.wait_synced()));
    sources
}
