//! Every kind of state that the release can leave behind, and how a user then brings each to its end.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fedsync_e2e::*;

use crate::{
    fleet::{AP, Crds, EU, Fleet, HOME, KINDS, MC, US},
    report::Report,
    version::Version,
};

const FR: &str = "FederatedResource";
const SUSPEND: &str = "fedsync.io/suspend";
/// The sources that [`finish`] leaves with a hold of their own.
const SLIPS: [&str; 2] = ["invalid", "mistyped"];
const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// Has the released daemon store all the states.
pub fn store(fleet: &Fleet, released: &Version, daemon: &mut Daemon) {
    let s = &fleet.s;
    s.configure_member(US, json!({"labels": {"zone": "old"}}));
    daemon.reload();
    s.host.wait_field(MC, US, "/status/labels/zone", json!("old"));
    store_samples(s, released);
    store_synced(s);
    store_instance(s);
    store_blocked(s);
    store_rollouts(s);
    store_splits(s);
    store_deletions(s);
    store_misplaced(s);

    for template in copies("shared", 5) {
        s.host.apply(merged(template, json!({"metadata": {"labels": {"shared": "yes"}}})));
    }
    let selector = json!({"matchLabels": {"shared": "yes"}});
    let from = json!([{"apiVersion": "v1", "kind": "ConfigMap", "selector": selector, "optional": true}]);
    s.federate("shrunk", json!({"from": from, "placement": {"clusters": [EU, AP]}})).wait_synced();
    let in_zone = json!({"clusterSelector": {"matchLabels": {"zone": "old"}}});
    s.federate("relabelled", json!({"resources": copies("relabelled", 3), "placement": in_zone})).wait_synced();
    for (name, member) in [("restored", EU), ("lost", US), ("suspended", EU), ("late", US), ("mistyped", EU)] {
        federate(s, name, &[member], copies(name, 4), json!({})).wait_synced();
    }
    store_suspended(s);

    // While it is down, so that it meets each change whole.
    assert!(daemon.stop().success());
    s.configure_member(US, json!({"labels": {"zone": null}}));
    (0..4).for_each(|index| s.host.delete("ConfigMap", &format!("shared-{index}")));
    s.host.force_delete(FR, "lost");
    s.host.force_delete(FR, "restored");
    federate(s, "restored", &[EU], copies("restored", 3), json!({}));
    *daemon = fleet.start_pod(released);
    listed(s, US, "heldDeletes", 3);
    listed(s, EU, "heldDeletes", 5);
    listed(s, US, "strays", 4);
}

fn store_samples(s: &Scenario, released: &Version) {
    s.members()
        .iter()
        .for_each(|member| drop(member.patch("Namespace", &s.id, json!({"metadata": {"labels": {"tenant": "true"}}}))));
    let files = released.files("config/samples", ".yaml");
    let mut samples: Vec<Value> = files.iter().flat_map(|file| yaml_documents(&released.read(file))).collect();
    // A definition comes before the definitions that nest it, and those before instances.
    samples.reverse();
    samples.sort_by_key(|sample| sample["kind"] != "FederatedDefinition");
    for sample in samples {
        s.host.apply(sample);
    }
}

fn store_synced(s: &Scenario) {
    s.host.apply(config_map("template", "v1"));
    s.apply_source(synced("v1", 4)).wait_synced();
    s.member(EU).patch("ConfigMap", "synced-0", json!({"data": {"value": "set once", "added": "by hand"}}));

    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim});
    federate(s, "volume", &[EU], vec![claim], json!({})).wait_synced();

    let policy = json!({"deletionPolicy": "Orphan"});
    federate(s, "orphan", &[EU], copies("orphan", 2), policy.clone()).wait_synced();
    federate(s, "orphan", &[EU], copies("orphan", 1), policy).wait_synced();
    s.member(EU).wait_field("ConfigMap", "orphan-1", "/metadata/annotations/fedsync.io~1owner", Value::Null);

    s.member(US).create(config_map("adopted", "theirs"));
    federate(s, "adopted", &[US], vec![config_map("adopted", "v1")], json!({"adopt": true})).wait_synced();
}

fn synced(value: &str, count: usize) -> Value {
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "synced"}, "stringData": {"value": value}});
    let resources = [copies("synced", count), vec![secret, deployment("synced", &format!("web:{value}"), 1)]].concat();
    json!({"apiVersion": "fedsync.io/v1alpha1", "kind": FR, "metadata": {"name": "synced"}, "spec": {
        "placement": {"clusters": [EU, US]},
        "resources": resources,
        "from": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "template"}],
        "overrides": [{"clusters": [US], "target": {"kind": "Deployment"}, "merge": {"spec": {"replicas": 3}}}],
        "createOnly": [{"target": {"name": "synced-0"}, "paths": ["/data/value"]}],
    }})
}

/// An edit for `diff`, which creates, changes and deletes, and of which a part is refused.
pub fn pending_edit() -> Value {
    let mut edit = synced("v2", 1);
    let more = [config_map("synced-new", "v2"), config_map("theirs", "v2")];
    edit["spec"]["resources"] = [items(&edit["spec"]["resources"]), &more].concat().into();
    edit
}

/// Its copies show its annotations, so they would change if a new annotation of fedsync's own reached expressions.
fn store_instance(s: &Scenario) {
    let part = merged(
        config_map("${schema.metadata.name}-${part}", "${json.marshal(schema.metadata.annotations)}"),
        json!({"data": {"part": "${part}"}}),
    );
    s.host.apply(json!({"apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedDefinition", "metadata": {"name": "kit"}, "spec": {
        "schema": {"apiVersion": "v1alpha1", "kind": "Kit", "spec": {"parts": "[]string"}},
        "resources": [{"id": "parts", "forEach": [{"part": "${schema.spec.parts}"}], "template": part}],
        "federation": {"placement": {"clusters": [EU, US]}, "dependsOn": [{"kind": FR, "name": "base"}]},
    }}));
    federate(s, "base", &[EU, US], copies("base", 1), json!({}));
    let spec = json!({"parts": ["a", "b", "c", "d"]});
    s.apply_source(
        json!({"apiVersion": "apps.fedsync.io/v1alpha1", "kind": "Kit", "metadata": {"name": "kit"}, "spec": spec}),
    )
    .wait_synced();
}

fn store_blocked(s: &Scenario) {
    // The second stays blocked to the end, as the clock of `rest`.
    for suffix in ["tight", "full"] {
        let namespace = s.add_namespace(suffix);
        s.member(US).within(&namespace).quota("small", json!({"configmaps": "0"}));
        let spec =
            json!({"resources": [config_map(&format!("blocked-{suffix}"), "v1")], "placement": {"clusters": [EU, US]}});
        s.federate_in(&namespace, "blocked", spec).wait_reason(US, "QuotaExceeded");
    }
    federate(s, "invalid", &[EU], vec![deployment("invalid", "web:1", -1)], json!({})).wait_reason(EU, "Invalid");
    s.member(EU).create(config_map("theirs", "theirs"));
    federate(s, "foreign", &[EU], vec![config_map("theirs", "ours")], json!({})).wait_reason(EU, "NotOwned");

    s.host.apply(config_map("missing", "v1"));
    let from = json!({"from": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "missing"}]});
    let missing = federate(s, "missing", &[EU], Vec::new(), from);
    missing.wait_synced();
    s.host.delete("ConfigMap", "missing");
    missing.wait_condition("Synced", "TemplateMissing");

    federate(s, "database", &[EU], vec![deployment("database", "db:1", 1)], json!({})).wait_synced();
    federate(s, "waiting", &[EU], copies("waiting", 1), json!({"dependsOn": [{"name": "database"}]}))
        .wait_reason(EU, "DependencyNotReady");
}

/// Each second revision also drops three copies, which the later stage still has to delete.
fn store_rollouts(s: &Scenario) {
    for (name, canary, rest) in
        [("gated", json!({}), json!({"approval": true})), ("soaking", json!({"soak": "1h"}), json!({}))]
    {
        let source = federate(s, name, &[EU, US], copies(name, 4), json!({}));
        source.wait_synced();
        source.edit(json!({"resources": [config_map(&format!("{name}-0"), "v2")], "rollout": stages(canary, rest)}));
        s.member(EU).wait_gone("ConfigMap", &format!("{name}-3"));
        source.wait_state(US, "Waiting");
    }
}

fn stages(canary: Value, rest: Value) -> Value {
    json!({"stages": [merged(json!({"name": "canary", "clusters": [EU]}), canary), merged(json!({"name": "prod"}), rest)]})
}

fn store_splits(s: &Scenario) {
    let split = |name, replicas: Value| {
        let replicas = merged(json!({"target": {"kind": "Deployment", "name": name}}), replicas);
        federate(s, name, &[EU, US], vec![deployment(name, "web:1", 6)], json!({"replicas": replicas}))
    };
    split("split", json!({"weights": [{"clusters": [EU], "weight": 2}, {}]})).wait_synced();

    s.member(US).quota("pods", json!({"pods": "0"}));
    let covered = split("covered", json!({"failoverAfter": "500ms"}));
    s.member(EU).kubelet().scale_to("covered", 6);
    covered.wait_reason(US, "QuotaExceeded");
}

fn store_deletions(s: &Scenario) {
    let operator = federate(s, "operator", &[EU], copies("operator", 3), json!({}));
    federate(s, "dependent", &[EU], copies("dependent", 1), json!({"dependsOn": [{"name": "operator"}]})).wait_synced();
    operator.delete();
    operator.wait_reason(EU, "DependentsRemain");

    let going = federate(s, "going", &[EU, US], copies("going", 3), json!({}));
    going.wait_synced();
    s.member(EU).patch("ConfigMap", "going-0", json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    s.member(US).annotate("ConfigMap", "going-0", SUSPEND, json!("true"));
    s.barrier_on(&[EU, US]);
    going.delete();
    s.member(US).wait_gone("ConfigMap", "going-2");
}

/// The release has acted on these placements already, so they are no slips to hold anything for.
fn store_misplaced(s: &Scenario) {
    federate(s, "unknown", &[EU, "mars-1"], copies("unknown", 4), json!({})).wait_state(EU, "Synced");
    let nowhere =
        json!({"resources": copies("nowhere", 1), "placement": {"clusterSelector": {"matchLabels": {"no": "such"}}}});
    s.federate("nowhere", nowhere).wait_condition("Synced", "NoClusters");
}

fn store_suspended(s: &Scenario) {
    let suspended = source(s, "suspended");
    suspended.edit(json!({"suspend": true, "resources": [config_map("suspended-0", "v2")]}));
    suspended.wait_state(EU, "Suspended");

    let hotfix = federate(s, "hotfix", &[EU], copies("hotfix", 1), json!({}));
    hotfix.wait_synced();
    let patch = json!({"metadata": {"annotations": {SUSPEND: "true"}}, "data": {"value": "hotfix"}});
    s.member(EU).patch("ConfigMap", "hotfix-0", patch);
    hotfix.wait_reason(EU, "Suspended");

    // The samples must have arrived, or resuming would be the first time that they do.
    s.member(AP).wait_exists("Service", "storefront");
    let far = federate(s, "far", &[AP], copies("far", 1), json!({}));
    far.wait_synced();
    s.host.annotate(MC, AP, SUSPEND, json!("true"));
    far.wait_state(AP, "Suspended");
    far.edit(json!({"resources": [config_map("far-0", "v2")]}));
    far.wait_state(AP, "Suspended");
}

/// Takes away what holds each state, and waits for its end. An edit here that drops three copies
/// would be held if it were taken for unasked.
pub fn finish(fleet: &Fleet, released: &Version, new: &Version, daemon: &mut Daemon, report: &mut Report) {
    let s = &fleet.s;
    let (eu, us, ap) = (s.member(EU), s.member(US), s.member(AP));
    let cli = |version, args: &[&str]| drop(run(fleet.cli(version).args(args)).ok());
    let value =
        |member: &Api, name, value: &str| drop(member.wait_field("ConfigMap", name, "/data/value", json!(value)));
    let gone = |member: &Link, prefix: &str, range: std::ops::Range<usize>| {
        range.for_each(|index| member.wait_gone("ConfigMap", &format!("{prefix}-{index}")));
    };
    let (mut count, mut problems) = (0, Vec::new());
    let mut step = |what: &str, step: &mut dyn FnMut()| {
        count += 1;
        // The panic has printed what was waited for.
        problems.extend(catch_unwind(AssertUnwindSafe(step)).err().map(|_| format!("it is not true that {what}")));
    };

    step("an approval and an edit count that were made while no daemon ran", &mut || {
        assert!(daemon.stop().success());
        cli(released, &["approve-deletes", &format!("mc/{EU}"), "--yes"]);
        source(s, "late").edit(json!({"resources": copies("late", 1)}));
        *daemon = fleet.start_pod(new);
        gone(&eu, "shared", 0..4);
        gone(&eu, "restored", 3..4);
        gone(&us, "late", 1..4);
    });
    step("a hold and strays are released by the ids that the release gave them", &mut || {
        let member = format!("mc/{US}");
        cli(new, &["approve-deletes", &member, "--id", &listed(s, US, "heldDeletes", 3), "--yes"]);
        gone(&us, "relabelled", 0..3);
        cli(new, &["prune", &member, "--id", &listed(s, US, "strays", 4), "--yes"]);
        gone(&us, "lost", 0..4);
    });
    step("a resumed member gets the edit, and holds what nobody asked for", &mut || {
        cli(new, &["resume", &format!("mc/{AP}")]);
        value(&ap, "far-0", "v2");
        listed(s, AP, "heldDeletes", 4);
    });
    step("a suspended source and a suspended copy catch up", &mut || {
        cli(new, &["resume", "fr/suspended"]);
        value(&eu, "suspended-0", "v2");
        gone(&eu, "suspended", 1..4);
        eu.annotate("ConfigMap", "hotfix-0", SUSPEND, Value::Null);
        value(&eu, "hotfix-0", "v1");
        cli(new, &["suspend", "fr/hotfix"]);
        source(s, "hotfix").wait_state(EU, "Suspended");
    });
    step("edits reach the same objects, and drift is repaired", &mut || {
        let uid = us.uid("Deployment", "synced");
        s.apply_source(synced("v2", 1));
        s.host.apply(config_map("template", "v2"));
        assert_eq!(us.wait_field("Deployment", "synced", IMAGE, json!("web:v2"))["metadata"]["uid"], uid);
        value(&us, "template", "v2");
        gone(&eu, "synced", 1..4);
        cli(new, &["status", "fr/synced", "--wait", "--for", "synced"]);
        assert_eq!(eu.get("ConfigMap", "synced-0")["data"], json!({"value": "set once", "added": "by hand"}));
        us.patch("ConfigMap", "adopted", json!({"data": {"value": "drift"}}));
        value(&us, "adopted", "v1");
    });
    step("an instance and a source with an unknown cluster prune on an edit", &mut || {
        Source::new(&s.host, "Kit", "kit").edit(json!({"parts": ["a"]}));
        ["kit-b", "kit-c", "kit-d"].iter().for_each(|name| us.wait_gone("ConfigMap", name));
        source(s, "unknown").edit(json!({"resources": copies("unknown", 1)}));
        gone(&eu, "unknown", 1..4);
    });
    step("an orphan is taken back", &mut || {
        let uid = eu.uid("ConfigMap", "orphan-1");
        federate(s, "orphan", &[EU], copies("orphan", 2), json!({})).wait_synced();
        assert_eq!(eu.uid("ConfigMap", "orphan-1"), uid);
    });
    step("what was blocked lands", &mut || {
        let tight = us.within(&format!("{}-tight", s.id));
        tight.quota("small", json!({"configmaps": "5"}));
        value(&tight, "blocked-tight", "v1");
        federate(s, "invalid", &[EU], vec![deployment("invalid", "web:1", 1)], json!({})).wait_synced();
        eu.delete("ConfigMap", "theirs");
        cli(new, &["retry", "fr/foreign"]);
        value(&eu, "theirs", "ours");
        s.host.apply(config_map("missing", "v2"));
        value(&eu, "missing", "v2");
        eu.kubelet().scale_to("database", 1);
        value(&eu, "waiting-0", "v1");
    });
    step("rollouts are stored once the role allows it, and go on", &mut || {
        fleet.allow_history(new);
        wait_for("both revisions to be stored", || {
            let secrets = s.host.within(HOME).list_labelled("Secret", "fedsync.io/revision-of");
            let owners: Value =
                secrets.iter().map(|it| it["metadata"]["annotations"]["fedsync.io/source"].clone()).collect();
            let owners = owners.to_string();
            ["/gated", "/soaking"].iter().all(|name| owners.contains(name)).then_some(()).ok_or(owners)
        });
        value(&us, "gated-0", "v1");
        cli(new, &["approve", "fr/gated", "--stage", "prod"]);
        source(s, "soaking").edit(json!({"rollout": stages(json!({"soak": "1s"}), json!({}))}));
        for (name, first) in [("gated", "gated-0"), ("soaking", "soaking-0")] {
            value(&us, first, "v2");
            gone(&us, name, 1..4);
        }
    });
    step("a split scales, and a failover ends", &mut || {
        source(s, "split").edit(json!({"resources": [deployment("split", "web:1", 9)]}));
        eu.kubelet().scale_to("split", 6);
        us.quota("pods", json!({"pods": "99"}));
        us.kubelet().scale_to("split", 3);
        us.kubelet().scale_to("covered", 3);
        eu.kubelet().scale_to("covered", 3);
    });
    step("deletions end", &mut || {
        source(s, "dependent").delete();
        eu.patch("ConfigMap", "going-0", json!({"metadata": {"finalizers": null}}));
        us.annotate("ConfigMap", "going-0", SUSPEND, Value::Null);
        ["dependent", "operator", "going"].iter().for_each(|name| source(s, name).wait_gone());
        gone(&eu, "operator", 0..3);
        gone(&us, "going", 0..3);
    });
    // These holds stay, since the old CRDs cannot store all that the new version says of them.
    step("a refused rename and a mistyped selector cost no copy", &mut || {
        federate(s, "invalid", &[EU], vec![deployment("renamed", "web:1", -1)], json!({}));
        let nowhere = json!({"clusters": null, "clusterSelector": {"matchLabels": {"teir": "canary"}}});
        source(s, "mistyped").edit(json!({"placement": nowhere}));
        SLIPS.iter().for_each(|name| drop(source(s, name).wait_condition("DeletesHeld", "DeletesHeld")));
        assert!(eu.exists("Deployment", "invalid") && eu.exists("ConfigMap", "mistyped-0"));
    });
    step("a hold grows until its source wants nothing", &mut || {
        s.host.delete("ConfigMap", "shared-4");
        gone(&eu, "shared", 4..5);
    });
    step("nothing else is held", &mut || {
        for member in [EU, US] {
            s.host.wait_field(MC, member, "/status/heldDeletes", Value::Null);
        }
        listed(s, AP, "heldDeletes", 5);
    });
    report.check(count, "kinds of open work are finished", problems);
}

/// Under the old CRDs, only the message of a source's condition has the id of its hold.
pub fn approve_slips(fleet: &Fleet, new: &Version, crds: Crds) {
    for name in SLIPS {
        let source = source(&fleet.s, name);
        if crds == Crds::New {
            run(fleet.cli(new).args(["approve-deletes", &format!("fr/{name}"), "--yes"])).ok();
        } else {
            let held = source.wait_condition("DeletesHeld", "DeletesHeld");
            let (_, id) = text(&held["message"]).rsplit_once("the id ").expect("the message has the id");
            source.annotate("fedsync.io/approve-deletes", id);
        }
    }
    fleet.s.member(EU).wait_gone("Deployment", "invalid");
    fleet.s.member(EU).wait_gone("ConfigMap", "mistyped-3");
}

/// A copy that the new version does not find, or does not take for its own, would be left behind.
pub fn delete_all(fleet: &Fleet, report: &mut Report) {
    let s = &fleet.s;
    let copies = || -> Vec<String> {
        let of_kind = |member: &Link, kind| {
            let copies = member.within("").list_labelled(kind, "fedsync.io/federation").into_iter();
            copies
                .map(|copy| format!("{}: {kind}/{}", member.name, text(&copy["metadata"]["name"])))
                .collect::<Vec<_>>()
        };
        let all = s.members().into_iter().flat_map(|member| KINDS.map(|(.., kind)| of_kind(&member, kind))).flatten();
        all.filter(|copy| !copy.contains(BARRIER)).collect()
    };
    let count = copies().len();
    let mut sources = fleet.own_objects();
    sources.retain(|object| ![MC, "FederatedDefinition"].contains(&text(&object["kind"])));
    let handle = |source: &Value| {
        let metadata = &source["metadata"];
        Source::new(&s.host.within(text(&metadata["namespace"])), text(&source["kind"]), text(&metadata["name"]))
    };
    sources.iter().map(handle).for_each(|source| source.delete());
    sources.iter().map(handle).for_each(|source| source.wait_gone());
    let mut problems: Vec<String> = copies().iter().map(|copy| format!("left behind in {copy}")).collect();
    let claim = s.member(EU).find("PersistentVolumeClaim", "data");
    if claim.is_none_or(|claim| !claim["metadata"]["deletionTimestamp"].is_null()) {
        problems.push("the PersistentVolumeClaim was deleted, not orphaned".into());
    }
    report.check(count, "copies go with their sources", problems);
}

fn copies(prefix: &str, count: usize) -> Vec<Value> {
    (0..count).map(|index| config_map(&format!("{prefix}-{index}"), "v1")).collect()
}

fn federate(s: &Scenario, name: &str, members: &[&str], resources: Vec<Value>, more: Value) -> Source {
    s.federate(name, merged(json!({"resources": resources, "placement": {"clusters": members}}), more))
}

fn source(s: &Scenario, name: &str) -> Source {
    Source::new(&s.host, FR, name)
}

/// Waits until a `MemberCluster` lists `count` copies under `field`, and returns their id.
#[track_caller]
fn listed(s: &Scenario, member: &str, field: &str, count: usize) -> String {
    let object = s.host.wait_field(MC, member, &format!("/status/{field}/count"), json!(count));
    text(&object["status"][field]["id"]).into()
}
