//! The life of a release on a real host, with the daemon run as its pod would be.

use std::path::{Path, PathBuf};
use std::process::Command;

use fedsync_e2e::*;

use crate::{deploy_pod::Pod, deploy_support::*, inventory_support as listed};

const CRD: &str = "CustomResourceDefinition";
const SOURCES: &str = "federatedresources.fedsync.io";

#[test]
fn a_release_is_installed_used_upgraded_and_removed() {
    let host = Cluster::start_bare(&[]);
    let s = Scenario::on_host(&host, &["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let release = Release::prepare(&s);

    // Helm 3 installs, and Helm 4 takes the release over.
    release.install(Program::Helm3, &chart_with_older_crds(), &["a", "unused"]);
    release.assert_pod_is_restricted();
    release.assert_account_is_confined();
    let daemon = release.pod.run();
    s.wait_member_down("unused", "CredentialsUnavailable");

    let web = a_template_lands_once_a_quota_has_room(&s, &a);
    a_cluster_wide_source_comes_and_goes(&s, &a);
    a_definition_comes_changes_and_goes(&s, &a);

    let pod_template = || release.home.get("Deployment", "fedsync")["spec"]["template"].take();
    let short_names = || host.get(CRD, SOURCES)["spec"]["names"]["shortNames"].take();
    let before = pod_template();
    assert_eq!(short_names(), json!(["older"]));
    release.install(Program::Helm4, &chart(), &["a", "b"]);
    release.pod.mount_config();
    web.wait_state("b", "Synced");
    host.wait_gone("MemberCluster", "unused");
    assert_eq!(pod_template(), before, "a new member must restart no pod");
    assert_eq!(short_names(), json!(["fr"]));

    assert_eq!(forbidden(&s.host), []);

    // The daemon outlives its roles here, as a real pod does for a moment.
    s.barrier();
    let copies = || [&a, &b].map(|member| member.get("ConfigMap", "settings"));
    let before = copies();
    release.helm(Program::Helm4, &["uninstall", "fedsync"]);
    assert!(!release.home.exists("Deployment", "fedsync"));
    daemon.stop();
    assert_eq!(copies(), before);
    assert!(web.get()["metadata"]["deletionTimestamp"].is_null());

    // A new release finds the CRDs, the sources and the copies, and carries on. The old daemon
    // had lost the right to give up its Lease, and there is no need to wait for that to expire.
    release.home.delete("Lease", &format!("fedsync-{}", s.id));
    release.install(Program::Helm4, &chart(), &["a", "b"]);
    let daemon = release.pod.run();
    s.barrier();
    assert!(daemon.stop().success());

    release.helm(Program::Helm3, &["uninstall", "fedsync"]);
    assert!(web.exists());
    run_from_the_manual(&s, "docs/guides/uninstall.md", "kubectl delete crd");
    assert!(!host.exists(CRD, SOURCES));
    assert_eq!(copies(), before);
}

#[test]
fn the_chart_grants_what_the_inventories_need_and_no_more() {
    let host = Cluster::start_bare(&[]);
    let s = Scenario::on_host(&host, &["a", "b", "c"]);
    let (release, own) = (Release::prepare(&s), s.link("eu-1", &Cluster::start()));
    let [fleet, argo, profiles] = ["fleet", "argocd", "inventory"].map(|name| s.host.add_namespace(name));
    let reply = crate::reload_credentials::credential(json!({"token": s.member("c").identity.token()}));
    let exec = crate::reload_credentials::plugin(&s, "plugin", &format!("echo '{reply}'"));
    let inventories = json!([
        {"clusterAPI": {"namespaces": ["fleet"]}},
        {"argoCD": {"namespaces": ["argocd"]}},
        {"clusterProfiles": {"namespaces": ["inventory"], "providersFile": "providers.json"}},
    ]);
    let values = values_file(&json!({
        "listen": {"host": "127.0.0.1", "port": release.pod.port()},
        "config": {"federation": s.id, "inventories": inventories},
        "providers": [{"name": "plugin", "execConfig": exec["exec"]}],
    }));
    release.helm(
        Program::Helm4,
        &["install", "fedsync", &chart().to_string_lossy(), "--values", &values.to_string_lossy()],
    );
    let _daemon = release.pod.run();

    s.host.install_crd(listed::cluster_crd("v1beta2"));
    s.host.install_crd(listed::profile_crd());
    listed::create_cluster(&fleet, "v1beta2", "a", json!({}));
    listed::initialize_cluster(&fleet, "v1beta2", "a");
    fleet.apply(listed::capi_secret("a", "kubeconfig", &s.member("a").kubeconfig().to_string()));
    argo.apply(listed::argo_secret("b", "b", &s.member("b"), json!({"bearerToken": s.member("b").identity.token()})));
    let cluster = s.member("c").kubeconfig()["clusters"][0]["cluster"].take();
    listed::create_profile(&profiles, "c", json!({"accessProviders": [{"name": "plugin", "cluster": cluster}]}));
    s.paste("host", &code_blocks("docs/guides/clusters.md", "sh")[0]);
    let web = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    web.wait(|source| source["status"]["totals"]["ready"] == 4);
    assert!(own.exists("ConfigMap", "settings"));
    eventually("each inventory's status", || {
        s.host.list("MemberInventory").iter().filter(|it| it["status"]["members"] == 1).count() == 4
    });
    assert_eq!(forbidden(&s.host), []);

    let account = release.home.with_token(&release.pod.token());
    assert!(may(&account, "patch", "secrets", "eu-1-kubeconfig"));
    for (namespace, verb, resource) in [
        ("fleet", "patch", "secrets"),
        ("fleet", "patch", "cluster.x-k8s.io/clusters"),
        ("argocd", "patch", "secrets"),
        ("argocd", "list", "cluster.x-k8s.io/clusters"),
        ("inventory", "list", "secrets"),
        ("default", "list", "multicluster.x-k8s.io/clusterprofiles"),
        ("", "list", "secrets"),
    ] {
        assert!(!may(&account.within(namespace), verb, resource, ""), "fedsync may {verb} {resource} in {namespace:?}");
    }
}

fn a_template_lands_once_a_quota_has_room(s: &Scenario, a: &Link) -> Source {
    a.quota("tight", json!({"configmaps": "0"}));
    s.host.apply(config_map("settings", "v1"));
    let web = s.federate("web", json!({"from": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "settings"}]}));
    web.wait_reason("a", "QuotaExceeded");
    s.host.wait_field("MemberCluster", "a", "/status/blockers/0/reason", json!("QuotaExceeded"));
    eventually("an event", || !s.events("web").is_empty());

    a.quota("tight", json!({"configmaps": "9"}));
    web.wait_synced();
    s.host.apply(config_map("settings", "v2"));
    a.wait_field("ConfigMap", "settings", "/data/value", json!("v2"));
    web
}

fn a_cluster_wide_source_comes_and_goes(s: &Scenario, a: &Link) {
    let manifest = merged(config_map("wide", "v1"), json!({"metadata": {"namespace": s.id}}));
    let source = s.federate_cluster("wide", json!({"resources": [manifest]}));
    source.wait_synced();
    source.delete();
    source.wait_gone();
    assert!(!a.exists("ConfigMap", "wide"));
}

fn a_definition_comes_changes_and_goes(s: &Scenario, a: &Link) {
    let definition = |default: &str| {
        json!({
            "apiVersion": "fedsync.io/v1alpha1",
            "kind": "FederatedDefinition",
            "metadata": {"name": "greeter"},
            "spec": {
                "schema": {
                    "apiVersion": "v1alpha1",
                    "kind": "Greeter",
                    "spec": {"greeting": format!("string | default=\"{default}\""), default: "string"},
                },
                "resources": [{"id": "text", "template": config_map("${schema.metadata.name}", "${schema.spec.greeting}")}],
                "federation": {"placement": {"clusterSelector": {}}},
            },
        })
    };
    s.host.apply(definition("hello"));
    let instance = s.apply_source(
        json!({"apiVersion": "apps.fedsync.io/v1alpha1", "kind": "Greeter", "metadata": {"name": "door"}, "spec": {}}),
    );
    instance.wait_synced();
    a.wait_field("ConfigMap", "door", "/data/value", json!("hello"));

    // A further field makes fedsync update the CRD.
    s.host.apply(merged(definition("welcome"), json!({"spec": {"schema": {"spec": {"hello": "string"}}}})));
    a.wait_field("ConfigMap", "door", "/data/value", json!("welcome"));
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/welcome/type";
    s.host.wait_field(CRD, "greeters.apps.fedsync.io", field, json!("string"));

    instance.delete();
    instance.wait_gone();
    s.host.delete("FederatedDefinition", "greeter");
    s.host.wait_gone("FederatedDefinition", "greeter");
}

/// A copy of the chart in which one CRD differs, as in an earlier release.
fn chart_with_older_crds() -> PathBuf {
    let copy = process::scratch_dir("chart").join("fedsync");
    run(Command::new("cp").arg("-R").arg(chart()).arg(&copy)).ok();
    let mut crds = yaml_documents(&read("charts/fedsync/files/crds.yaml"));
    for crd in crds.iter_mut().filter(|crd| crd["metadata"]["name"] == SOURCES) {
        crd["spec"]["names"]["shortNames"] = json!(["older"]);
    }
    let documents: Vec<String> = crds.iter().map(Value::to_string).collect();
    process::write_atomically(&copy.join("files/crds.yaml"), documents.join("\n---\n").as_bytes());
    copy
}

/// The release `fedsync`.
struct Release<'a> {
    s: &'a Scenario,
    /// The administrator's client in the release's namespace.
    home: Api,
    pod: Pod<'a>,
}

impl<'a> Release<'a> {
    /// Makes a namespace that enforces the restricted standard, and a Secret for each member.
    fn prepare(s: &'a Scenario) -> Self {
        let home = s.host.add_namespace("fedsync-system");
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        home.patch("Namespace", "fedsync-system", json!({"metadata": {"labels": labels}}));
        // Cluster API keeps a kubeconfig in the namespace of its Cluster, as b's is here.
        for (name, namespace) in [("a", &home), ("b", &*s.host)] {
            namespace.apply(json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": format!("{name}-kubeconfig")},
                "stringData": {"value": s.member(name).kubeconfig().to_string()},
            }));
        }
        Self { s, home, pod: Pod::new(s) }
    }

    #[track_caller]
    fn helm(&self, helm: Program, args: &[&str]) {
        run(self.s.as_admin(helm.command()).args(["--namespace", "fedsync-system"]).args(args)).ok();
    }

    /// Installs or upgrades. The member `unused` has no Secret and is in no placement. The listen
    /// address stays as it is while a release exists.
    #[track_caller]
    fn install(&self, helm: Program, chart: &Path, members: &[&str]) {
        let entry = |&name: &&str| {
            let secret = json!({"name": format!("{name}-kubeconfig"), "key": "value"});
            let namespace = json!({"namespace": (name == "b").then_some(&self.s.id)});
            json!({"name": name, "secretRef": merged(secret, namespace), "drain": name == "unused"})
        };
        let port = self.listen_port().unwrap_or_else(|| self.pod.port());
        let values = values_file(&json!({
            "listen": {"host": "127.0.0.1", "port": port},
            "config": {"federation": self.s.id, "clusters": members.iter().map(entry).collect::<Vec<_>>()},
            "initContainers": [{"name": "plugin", "image": "registry.example.com/plugin"}],
            "networkPolicy": {"enabled": true},
            "dashboard": {"enabled": true},
        }));
        let (chart, values) = (chart.to_string_lossy(), values.to_string_lossy());
        self.helm(helm, &["upgrade", "--install", "fedsync", &chart, "--values", &values]);
    }

    fn listen_port(&self) -> Option<u16> {
        self.home.find("Service", "fedsync")?["spec"]["ports"][0]["port"].as_u64()?.try_into().ok()
    }

    fn assert_pod_is_restricted(&self) {
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": self.pod.spec()});
        self.home.dry_run(pod.clone()).ok();
        let context = &mut pod["spec"]["containers"][0]["securityContext"];
        assert_eq!(context["readOnlyRootFilesystem"], true);
        context["allowPrivilegeEscalation"] = json!(true);
        assert_contains(&self.home.dry_run(pod).text, "violates PodSecurity");
    }

    fn assert_account_is_confined(&self) {
        let account = self.home.with_token(&self.pod.token());
        assert!(may(&account, "watch", "secrets", "a-kubeconfig"));
        assert!(may(&account, "create", "secrets", "") && !may(&account.within("default"), "list", "secrets", ""));
        for (verb, resource, name) in [
            ("update", "secrets", "a-kubeconfig"),
            ("patch", "configmaps", "fedsync"),
            ("create", "pods", ""),
            ("delete", "apiextensions.k8s.io/customresourcedefinitions", SOURCES),
            ("update", "coordination.k8s.io/leases", "other"),
            ("create", "fedsync.io/federatedresources", ""),
            ("delete", "fedsync.io/federatedresources", "web"),
        ] {
            assert!(!may(&account, verb, resource, name), "fedsync may {verb} {resource} {name}");
        }
    }
}
