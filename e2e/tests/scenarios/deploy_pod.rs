//! Runs an installed Deployment's container as a process, since the host has no kubelet.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use fedsync_e2e::*;

/// A pod of the Deployment `fedsync` in the namespace `fedsync-system`.
pub struct Pod<'a> {
    s: &'a Scenario,
    /// The administrator's client in that namespace.
    home: Api,
    /// Stands for the ConfigMap's volume.
    volume: PathBuf,
    port: RefCell<Port>,
}

impl<'a> Pod<'a> {
    pub fn new(s: &'a Scenario) -> Self {
        let home = s.host.within("fedsync-system");
        Self { s, home, volume: process::scratch_dir("volume"), port: Port::reserve().into() }
    }

    /// The port on which the next run must listen.
    pub fn port(&self) -> u16 {
        self.port.borrow().address().port()
    }

    pub fn spec(&self) -> Value {
        self.home.get("Deployment", "fedsync")["spec"]["template"]["spec"].take()
    }

    /// The pod's token.
    pub fn token(&self) -> String {
        let account = self.home.path("ServiceAccount", text(&self.spec()["serviceAccountName"]));
        let reply = self.home.request("POST", &format!("{account}/token"), Some(&json!({"spec": {}}))).ok();
        text(&reply["status"]["token"]).into()
    }

    /// Updates the volume as the kubelet does: a new directory, and one symlink swapped.
    pub fn mount_config(&self) {
        let version = process::scratch_dir("version");
        for (name, content) in self.home.get("ConfigMap", "fedsync")["data"].as_object().expect("data") {
            process::write_atomically(&version.join(name), text(content).as_bytes());
            if !self.volume.join(name).is_symlink() {
                std::os::unix::fs::symlink(Path::new("..data").join(name), self.volume.join(name)).unwrap();
            }
        }
        std::os::unix::fs::symlink(version, self.volume.join("..data_tmp")).unwrap();
        std::fs::rename(self.volume.join("..data_tmp"), self.volume.join("..data")).unwrap();
    }

    /// Runs the container's arguments and environment, with the account's token and no other.
    pub fn run(&self) -> Daemon {
        self.mount_config();
        let container = self.spec()["containers"][0].take();
        let mount = items(&container["volumeMounts"]).iter().find(|mount| mount["name"] == "config").expect("a mount");
        let mut command = fedsync();
        for arg in items(&container["args"]) {
            let arg = text(arg).replace(text(&mount["mountPath"]), &self.volume.to_string_lossy());
            // A pod has a network of its own, and this process has not.
            command.arg(arg.replace("0.0.0.0:8080", &self.port.borrow().address().to_string()));
        }
        for variable in items(&container["env"]) {
            let value = match text(&variable["valueFrom"]["fieldRef"]["fieldPath"]) {
                "metadata.name" => "fedsync-0",
                "metadata.namespace" => &self.home.namespace,
                _ => text(&variable["value"]),
            };
            command.env(text(&variable["name"]), value);
        }
        let mut kubeconfig = self.s.host.kubeconfig();
        kubeconfig["users"][0]["user"] = json!({"token": self.token()});
        command.env("KUBECONFIG", self.s.write_file("pod.kubeconfig", kubeconfig.to_string().as_bytes()));

        let daemon = Daemon::spawn(command, self.port.replace(Port::reserve()));
        for probe in ["livenessProbe", "readinessProbe"] {
            eventually(probe, || daemon.get(text(&container[probe]["httpGet"]["path"])).is_ok());
        }
        daemon
    }
}
