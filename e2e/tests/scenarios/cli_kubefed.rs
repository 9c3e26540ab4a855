//! The handover from KubeFed. KubeFed itself does not run: its objects and its copies are written here.

use fedsync_e2e::*;

/// The field manager of KubeFed's writes, after the name of its binary.
const KUBEFED: &str = "controller-manager";
const KINDS: [&str; 4] = ["Deployment", "Service", "ConfigMap", "ServiceAccount"];

fn install_kubefed(host: &Api) {
    let federated = KINDS.iter().chain(&["Namespace"]).map(|kind| ("types", "v1beta1", format!("Federated{kind}")));
    let own = [
        ("core", "v1beta1", "KubeFedCluster".into()),
        ("core", "v1beta1", "FederatedTypeConfig".into()),
        ("scheduling", "v1alpha1", "ReplicaSchedulingPreference".into()),
    ];
    let crds: Vec<Value> = federated
        .chain(own)
        .map(|(group, version, kind)| crd(&format!("{group}.kubefed.io"), version, &kind))
        .collect();
    crds.iter().for_each(|crd| drop(host.apply(crd.clone())));
    crds.into_iter().for_each(|crd| host.install_crd(crd));
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn federated(copy: &Value, spec: Value) -> Value {
    let template = merged(copy.clone(), json!({"apiVersion": null, "kind": null, "metadata": {"name": null}}));
    let spec = merged(json!({"template": template, "placement": {"clusterSelector": {}}}), spec);
    object(
        "types.kubefed.io/v1beta1",
        &format!("Federated{}", text(&copy["kind"])),
        text(&copy["metadata"]["name"]),
        spec,
    )
}

pub fn type_config(kind: &str) -> Value {
    let name = format!("{}s{}", kind.to_lowercase(), if kind == "Deployment" { ".apps" } else { "" });
    let types = json!({
        "federatedType": {"group": "types.kubefed.io", "version": "v1beta1", "kind": format!("Federated{kind}")},
        "targetType": {"version": "v1", "kind": kind, "scope": if kind == "Namespace" { "Cluster" } else { "Namespaced" }},
    });
    object("core.kubefed.io/v1beta1", "FederatedTypeConfig", &name, types)
}

/// KubeFed creates whole objects, with its label.
fn propagate(member: &Api, copy: &Value) {
    let copy = merged(copy.clone(), json!({"metadata": {"labels": {"kubefed.io/managed": "true"}}}));
    member
        .request("POST", &format!("{}?fieldManager={KUBEFED}", member.path(text(&copy["kind"]), "")), Some(&copy))
        .ok();
}

fn register(host: &Api, member: &Link) {
    let (name, kubeconfig) = (&member.name, member.as_daemon().direct_kubeconfig("only"));
    let cluster = &kubeconfig["clusters"][0]["cluster"];
    host.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"token": member.identity.token()}}));
    let spec = json!({"apiEndpoint": cluster["server"], "caBundle": cluster["certificate-authority-data"], "secretRef": {"name": name}});
    host.apply(merged(
        object("core.kubefed.io/v1beta1", "KubeFedCluster", name, spec),
        json!({"metadata": {"labels": {"region": name}}}),
    ));
}

/// Everything whose change would restart a pod, move an address or lose an identity.
fn essentials(member: &Link) -> Value {
    let copies = KINDS.iter().flat_map(|kind| member.list_labelled(kind, "app=shop"));
    let essential = |copy: Value| {
        json!([copy["metadata"]["name"], copy["metadata"]["uid"], copy["spec"], copy["data"], copy["secrets"]])
    };
    json!({"namespace": member.uid("Namespace", &member.namespace), "copies": copies.map(essential).collect::<Vec<_>>()})
}

#[test]
fn a_takeover_keeps_every_uid_and_changes_no_pod_template() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    install_kubefed(&s.host);
    let kubefed = s.host.add_namespace(&format!("{}-kubefed", s.id));
    register(&kubefed, &a);
    register(&kubefed, &b);
    for kind in KINDS.iter().chain(&["Namespace"]) {
        kubefed.apply(type_config(kind));
    }
    s.host.apply(object(
        "types.kubefed.io/v1beta1",
        "FederatedNamespace",
        &s.id,
        json!({"placement": {"clusterSelector": {}}}),
    ));

    let labelled = |copy| merged(copy, json!({"metadata": {"labels": {"app": "shop"}}}));
    let workload = |name, image, replicas| labelled(deployment(name, image, replicas));
    let ports = json!([{"name": "http", "port": 80, "protocol": "TCP"}]);
    let service = labelled(object(
        "v1",
        "Service",
        "web",
        json!({"type": "NodePort", "selector": {"app": "web"}, "ports": ports}),
    ));
    let account = labelled(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "web"}}));
    let settings = labelled(config_map("settings", "v1"));
    let image = json!([{"clusterName": "b", "clusterOverrides": [{"path": "/spec/template/spec/containers/0/image", "value": "web:b"}]}]);
    let planned = |cluster, replicas| json!({"clusterName": cluster, "clusterOverrides": [{"path": "/spec/replicas", "value": replicas}]});
    for object in [
        federated(&workload("web", "web:1", 2), json!({"overrides": image, "retainReplicas": true})),
        federated(&workload("split", "split:1", 1), json!({"overrides": [planned("a", 4), planned("b", 2)]})),
        federated(&service, json!({})),
        federated(&account, json!({})),
        federated(&settings, json!({"placement": {"clusterSelector": {"matchLabels": {"region": "a"}}}})),
    ] {
        s.host.apply(object);
    }
    let preference = json!({"targetKind": "FederatedDeployment", "totalReplicas": 6, "clusters": {"a": {"weight": 2}, "*": {"weight": 1}}});
    s.host.apply(object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", "split", preference));

    for (member, image, share) in [(&a, "web:1", 4), (&b, "web:b", 2)] {
        [&workload("web", image, 2), &workload("split", "split:1", share), &service, &account]
            .iter()
            .for_each(|copy| propagate(member, copy));
        // What happens to copies in the course of their lives.
        member.patch_as("autoscaler", "Deployment", "web/scale", json!({"spec": {"replicas": 7}}));
        member.patch_as(
            "kube-controller-manager",
            "ServiceAccount",
            "web",
            json!({"secrets": [{"name": "web-token"}]}),
        );
    }
    propagate(&a, &settings);
    let before = [essentials(&a), essentials(&b)];
    assert_eq!(before.each_ref().map(|member| items(&member["copies"]).len()), [5, 4]);

    let places = ["--kubefed-namespace", &kubefed.namespace, "--fedsync-namespace", &s.id];
    let import = s.cli(
        &[&["import", "kubefed", "--config-out", "imported.yaml", "--secrets-out", "secrets.yaml"], &places[..]]
            .concat(),
    );
    assert_contains(&import.stderr, "6 sources written, 0 objects not converted");
    assert!(
        !import.stderr.contains("warning")
            && !format!("{}{}", import.stdout, import.stderr).contains(&a.identity.token()),
        "{}",
        import.stderr
    );
    let sources = import.ok();
    s.write_file("sources.yaml", sources.as_bytes());

    // KubeFed's own host says which kinds it propagated.
    kubefed.delete("FederatedTypeConfig", "services");
    let without = s.cli(&[&["import", "kubefed"], &places[..]].concat());
    assert_contains(&without.stderr, "/web: KubeFed ignored it: there is no FederatedTypeConfig");
    assert_eq!((without.code, yaml_documents(&without.stdout).len()), (3, 5));
    kubefed.apply(type_config("Service"));

    // An export converts alike.
    let kinds = "federatedtypeconfigs,kubefedclusters,replicaschedulingpreferences,federatedconfigmaps,federateddeployments,\
                 federatednamespaces,federatedserviceaccounts,federatedservices";
    s.write_file("export.yaml", s.kubectl(&["get", kinds, "-A", "-o", "yaml"]).ok().as_bytes());
    let sorted =
        |yaml: &str| yaml_documents(yaml).iter().map(Value::to_string).collect::<std::collections::BTreeSet<_>>();
    assert_eq!(sorted(&s.cli(&["import", "kubefed", "-f", "export.yaml"]).ok()), sorted(&sources));

    s.kubectl(&["create", "-f", "secrets.yaml"]).ok();
    s.configure(yaml_documents(&std::fs::read_to_string(s.dir.join("imported.yaml")).unwrap()).remove(0));
    s.cli(&["validate", "config.yaml", "sources.yaml"]).ok();
    let preview = s.cli(&["diff", "-f", "sources.yaml", "--config", "config.yaml"]);
    assert!(
        preview.stdout.ends_with("\n11 to adopt\n") && !preview.stdout.contains("spec."),
        "{}{}",
        preview.stdout,
        preview.stderr
    );

    let _daemon = s.start();
    s.kubectl(&["create", "-f", "sources.yaml"]).ok();
    s.cli(&["status", "-f", "sources.yaml", "--wait", "--for", "synced", "--timeout", "1m"]).ok();
    assert_eq!([essentials(&a), essentials(&b)], before);
    for (member, copies) in [(&a, 5), (&b, 4)] {
        let count = |selector: &str| KINDS.iter().flat_map(|kind| member.list_labelled(kind, selector)).count();
        assert_eq!((count(&format!("fedsync.io/federation={}", s.id)), count("kubefed.io/managed")), (copies, 0));
    }

    // The copies now follow their sources, also where a field is removed.
    let source = Source::new(&s.host, "FederatedResource", "settings-configmap");
    source.edit(json!({"resources": [merged(settings, json!({"data": {"value": null, "next": "v2"}}))]}));
    a.wait_field("ConfigMap", "settings", "/data", json!({"next": "v2"}));
}

#[test]
fn what_cannot_be_converted_is_reported_and_the_rest_is_written() {
    let widget = object("types.kubefed.io/v1beta1", "FederatedWidget", "w", json!({}));
    let input = format!("{}\n---\n{widget}", federated(&config_map("settings", "v1"), json!({})));
    let output = run_with_input(fedsync().args(["import", "kubefed", "-f", "-", "--own-placement"]), input.as_bytes());
    assert_eq!((output.code, yaml_documents(&output.stdout).len()), (3, 1));
    assert_contains(&output.stderr, "not converted: standard input:3: FederatedWidget/w");
}
