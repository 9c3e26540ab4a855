//! A fleet as the release's manual sets it up: its chart on the host, and its `join` for the members.
//!
//! The roles stay the released ones, as they do for whoever manages RBAC apart from the chart. Only the one for stored
//! revisions is added, late.

use std::process::Command;

use fedsync_e2e::*;

use crate::{
    chart::CHART,
    version::{Version, scratch_file},
};

/// The names that the released samples use, and one more.
pub const EU: &str = "eu-1";
pub const US: &str = "us-1";
pub const AP: &str = "ap-1";
pub const CRD: &str = "CustomResourceDefinition";
pub const MC: &str = "MemberCluster";
/// Low, so that three deletions that are taken for unasked show as a hold.
const MAX_DELETES: usize = 2;
pub const HOME: &str = "fedsync-system";

/// The kinds that are federated here, which the released writer role must be extended to.
pub const KINDS: [(&str, &str, &str); 8] = [
    ("", "configmaps", "ConfigMap"),
    ("", "secrets", "Secret"),
    ("", "services", "Service"),
    ("", "namespaces", "Namespace"),
    ("", "resourcequotas", "ResourceQuota"),
    ("", "persistentvolumeclaims", "PersistentVolumeClaim"),
    ("apps", "deployments", "Deployment"),
    ("networking.k8s.io", "networkpolicies", "NetworkPolicy"),
];

/// The CRDs under which the new version finishes what the release left open.
#[derive(Clone, Copy, PartialEq)]
pub enum Crds {
    Old,
    New,
}

pub struct Fleet {
    pub s: Scenario,
    /// The released Deployment's container.
    container: Value,
}

impl Fleet {
    pub fn install(released: &Version) -> Self {
        let (host, members) = std::thread::scope(|scope| {
            let members = [EU, US, AP].map(|_| scope.spawn(Cluster::start_with_workloads));
            (Cluster::start_bare(&[]), members.map(|member| member.join().expect("a member starts")))
        });
        let mut fleet = Self { s: Scenario::on_host(&host, &[]), container: Value::Null };
        let (s, home) = (&fleet.s, host.add_namespace(HOME));
        let mut entries = Vec::new();
        for (name, cluster) in [EU, US, AP].into_iter().zip(&members) {
            let member = s.link(name, cluster);
            entries.push(yaml_documents(&fleet.join(released, &member))[0][0].take());
            s.kubectl(&["--context", name, "apply", "-f", &released.path("config/member/optional")]).ok();
            let mut rules = member.get("ClusterRole", "fedsync-writer")["rules"].take();
            let verbs = rules[0]["verbs"].clone();
            let more =
                KINDS.map(|(group, plural, _)| json!({"apiGroups": [group], "resources": [plural], "verbs": verbs}));
            rules = [items(&rules), &more].concat().into();
            member.patch("ClusterRole", "fedsync-writer", json!({"rules": rules}));
        }
        s.configure(json!({"clusters": entries, "safety": {"maxDeletes": MAX_DELETES}}));

        let values = json!({"image": {"repository": "registry.example.com/fedsync"}, "config": s.config()});
        let (chart, values) = (released.path(CHART), scratch_file(&values.to_string()));
        run(s.as_admin(Program::Helm3.command()).args(["install", "fedsync", &chart, "-n", HOME, "-f", &values])).ok();
        let pod = home.get("Deployment", "fedsync")["spec"]["template"]["spec"].take();
        let account = home.path("ServiceAccount", text(&pod["serviceAccountName"]));
        let token = home.request("POST", &format!("{account}/token"), Some(&json!({"spec": {}}))).ok();
        let mut kubeconfig = s.host.kubeconfig();
        kubeconfig["users"][0]["user"] = json!({"token": token["status"]["token"]});
        s.host.write_kubeconfig(&kubeconfig);
        fleet.container = pod["containers"][0].clone();
        fleet
    }

    /// Returns the entry for the config file.
    pub fn join(&self, version: &Version, member: &Link) -> String {
        let server = format!("https://{}", member.proxy.address());
        let labels = match member.name.as_str() {
            EU => ["-l=region=eu", "-l=tier=canary"],
            US => ["-l=region=us", "-l=tier=prod"],
            _ => ["-l=region=ap", "-l=tier=prod"],
        };
        let flags = ["--member-context", &member.name, "--server", &server];
        run(self.cli(version).args(["join", &member.name]).args(flags).args(labels)).ok()
    }

    /// A member's entry in the config file.
    pub fn entry(&self, member: &str) -> Value {
        items(&self.s.config()["clusters"]).iter().find(|entry| entry["name"] == member).cloned().unwrap_or_default()
    }

    /// The command line, as the administrator.
    pub fn cli(&self, version: &Version) -> Command {
        self.s.as_admin(version.command())
    }

    /// Runs a version as the released pod would, and waits until it is ready. It may be a standby.
    pub fn start_pod(&self, version: &Version) -> Daemon {
        let (port, mut command) = (Port::reserve(), version.command());
        let mounts = items(&self.container["volumeMounts"]);
        let config = mounts.iter().find(|mount| mount["name"] == "config").expect("the config is mounted");
        for arg in items(&self.container["args"]).iter().map(text) {
            command.arg(match arg.starts_with("--listen=") {
                true => format!("--listen={}", port.address()),
                false => arg.replace(text(&config["mountPath"]), &self.s.dir.to_string_lossy()),
            });
        }
        for variable in items(&self.container["env"]) {
            let value = match text(&variable["valueFrom"]["fieldRef"]["fieldPath"]) {
                "metadata.name" => &format!("fedsync-{:08x}", rand::random::<u32>()),
                "metadata.namespace" => HOME,
                _ => text(&variable["value"]),
            };
            command.env(text(&variable["name"]), value);
        }
        command.env("KUBECONFIG", &self.s.host.kubeconfig_path);
        let daemon = Daemon::spawn(command, port);
        daemon.wait_ready();
        daemon
    }

    pub fn apply_crds(&self, version: &Version) {
        let path = scratch_file(&run(version.command().arg("crds")).ok());
        self.s.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", &path]).ok();
    }

    /// Applies the role for stored revisions from that version's chart, and its binding.
    pub fn allow_history(&self, version: &Version) {
        let (chart, image) = (version.path(CHART), "image.repository=registry.example.com/fedsync");
        let rendered =
            run(Program::Helm3.command().args(["template", "fedsync", &chart, "-n", HOME, "--set", image])).ok();
        let objects = yaml_documents(&rendered).into_iter().filter(|it| it["metadata"]["name"] == "fedsync-history");
        objects.for_each(|object| drop(self.s.host.within(HOME).apply(object)));
    }

    /// A rolling update: the new pod stands by until the old one has stopped.
    pub fn replace_pod(&self, daemon: &mut Daemon, version: &Version) {
        let next = self.start_pod(version);
        assert_eq!(next.metric("fedsync_leader", &[]), 0.0, "two versions lead at once");
        assert!(daemon.stop().success());
        *daemon = next;
        daemon.wait_metric("fedsync_leader", &[], 1.0);
    }

    /// The host's objects of every kind that fedsync defines or serves, but for the barrier's source.
    pub fn own_objects(&self) -> Vec<Value> {
        let host = self.s.host.within("");
        let objects = host.list(CRD).into_iter().flat_map(|crd| host.list(text(&crd["spec"]["names"]["kind"])));
        objects.filter(|object| !text(&object["metadata"]["name"]).contains(BARRIER)).collect()
    }

    pub fn links(&self) -> Vec<Link> {
        [self.s.members(), vec![self.s.host.clone()]].concat()
    }
}
