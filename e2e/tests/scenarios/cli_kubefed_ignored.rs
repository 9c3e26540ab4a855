//! What KubeFed ignored reaches no cluster by being imported.

use fedsync_e2e::*;

use crate::cli_kubefed::{object, type_config};

const HOME: &str = "kube-federation-system";

fn within(namespace: &str, object: Value) -> Value {
    merged(object, json!({"metadata": {"namespace": namespace}}))
}

/// A federated object that is placed on these clusters.
fn placed(kind: &str, namespace: &str, name: &str, clusters: &[&str]) -> Value {
    let clusters: Vec<Value> = clusters.iter().map(|name| json!({"name": name})).collect();
    let spec = json!({"template": {"spec": {}}, "placement": {"clusters": clusters}});
    within(namespace, object("types.kubefed.io/v1beta1", &format!("Federated{kind}"), name, spec))
}

fn config(namespace: &str, name: &str, spec: Value) -> Value {
    within(namespace, object("core.kubefed.io/v1beta1", "KubeFedConfig", name, spec))
}

fn disabling(feature: &str) -> Value {
    config(HOME, "kubefed", json!({"featureGates": [{"name": feature, "configuration": "Disabled"}]}))
}

fn preference(kind: &str) -> Value {
    let spec = json!({"targetKind": format!("Federated{kind}"), "totalReplicas": 4});
    within("default", object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", "web", spec))
}

fn deleting(object: Value) -> Value {
    merged(object, json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}))
}

fn import(objects: &[Value], flags: &[&str]) -> Output {
    let list = json!({"kind": "List", "items": objects}).to_string();
    run_with_input(fedsync().args(["import", "kubefed", "-f", "-"]).args(flags), list.as_bytes())
}

/// Each source that would write somewhere, with where.
fn reach(import: &Output) -> Vec<String> {
    let sources = yaml_documents(&import.stdout).into_iter().filter(Value::is_object);
    let writing =
        sources.filter(|it| it["spec"]["suspend"] != true && it["spec"]["placement"]["clusters"] != json!([]));
    let line = |source: Value| {
        let clusters = source["spec"]["placement"]["clusters"].as_array();
        let clusters = clusters.map_or("all".into(), |names| names.iter().map(text).collect::<Vec<_>>().join(","));
        format!("{} in {clusters}", text(&source["metadata"]["name"]))
    };
    writing.map(line).collect()
}

#[test]
fn what_kubefed_ignored_is_left_out_and_reported() {
    let secret = |namespace| placed("Secret", namespace, "keys", &["a", "b"]);
    let namespace = |stored_in, name, clusters| placed("Namespace", stored_in, name, clusters);
    let scoped = |namespace, name| config(namespace, name, json!({"scope": "Namespaced"}));
    let default = || namespace("default", "default", &["a", "b"]);
    let web = |kind| placed(kind, "default", "web", &["a"]);
    let types = |kind| within(HOME, type_config(kind));
    let cases: Vec<(Vec<Value>, &[&str], &str)> = vec![
        (
            vec![namespace("other", "shop", &["a", "b"]), secret("shop")],
            &[],
            "name is not that of its namespace, other",
        ),
        (
            vec![namespace("shop", "shop", &["a"]), namespace("other", "shop", &["a", "b"]), secret("shop")],
            &["shop-namespace in a", "keys-secret in a"],
            "name is not that of its namespace, other",
        ),
        (
            vec![namespace("shop", "shop", &["a"]), namespace("shop", "shop", &["a", "b"]), secret("shop")],
            &["shop-namespace in a", "keys-secret in a"],
            "given twice",
        ),
        (vec![deleting(namespace("shop", "shop", &["a"])), secret("shop")], &[], "being deleted"),
        (vec![scoped(HOME, "kubefed"), secret("shop")], &[], "confines KubeFed to namespace kube-federation-system"),
        (
            vec![scoped("team", "kubefed"), secret("team"), namespace("shop", "shop", &["a"]), secret("shop")],
            &["keys-secret in a,b"],
            "confines KubeFed to namespace team",
        ),
        (vec![scoped(HOME, "kubefed"), placed("ClusterRole", "", "admin", &["a"])], &[], "its kind is cluster-scoped"),
        (vec![scoped(HOME, "draft"), secret(HOME)], &[], "it is not named kubefed"),
        (
            vec![config(HOME, "kubefed", json!({})), scoped("shop", "kubefed"), secret("shop")],
            &[],
            "it is not in KubeFed's namespace",
        ),
        (vec![types("Namespace"), default(), secret("default")], &[], "no FederatedTypeConfig for its kind"),
        (
            vec![types("Namespace"), deleting(types("Secret")), default(), secret("default")],
            &[],
            "no FederatedTypeConfig for its kind",
        ),
        (
            vec![types("Namespace"), within("shop", type_config("Secret")), default(), secret("default")],
            &[],
            "it is not in KubeFed's namespace",
        ),
        (vec![default(), web("StatefulSet"), preference("StatefulSet")], &["web-statefulset in a"], "its targetKind"),
        (
            vec![disabling("SchedulerPreferences"), default(), web("Deployment"), preference("Deployment")],
            &["web-deployment in a"],
            "disables SchedulerPreferences",
        ),
        (
            vec![default(), web("Deployment"), deleting(preference("Deployment"))],
            &["web-deployment in a"],
            "being deleted",
        ),
    ];
    let wrong = cases.iter().enumerate().filter_map(|(index, (objects, expected, why))| {
        let import = import(objects, &[]);
        let is_reported = import.stderr.lines().any(|line| line.starts_with("not converted: ") && line.contains(why));
        let is_right = reach(&import) == *expected && is_reported && import.code == 3;
        (!is_right).then(|| format!("case {index}: {:?}, exit code {}\n{}", reach(&import), import.code, import.stderr))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_kubefed_that_wrote_nothing_gives_suspended_sources() {
    let objects = [placed("Namespace", "shop", "shop", &["a"]), placed("Secret", "shop", "keys", &["a"])];
    assert_eq!(reach(&import(&objects, &[])).len(), 2);
    let import = import(&[&objects[..], &[disabling("PushReconciler")]].concat(), &[]);
    assert_eq!((reach(&import), yaml_documents(&import.stdout).len()), (vec![], 2));
    assert_contains(&import.stderr, "the source is suspended");
}

#[test]
fn of_several_kubefeds_one_must_be_chosen() {
    let team = |name| [config(name, "kubefed", json!({"scope": "Namespaced"})), placed("Secret", name, name, &["a"])];
    let objects = [team("red"), team("blue")].concat();
    let refused = import(&objects, &[]);
    assert_eq!((refused.code, &*refused.stdout), (1, ""));
    assert_contains(&refused.stderr, "several namespaces (blue, red); choose with --kubefed-namespace");
    assert_eq!(reach(&import(&objects, &["--kubefed-namespace", "red"])), ["red-secret in a"]);
}
