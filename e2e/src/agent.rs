//! A member's agent, with just the rights that `config/agent` gives it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::process::write_atomically;
use crate::{Api, Daemon, Link, Port, Proxy, eventually, fedsync, items, lock, text, yaml_documents};

/// Ends the name of the namespace in which an agent keeps its Lease and its orders.
pub(crate) const HOME: &str = "-agent-home";
/// Starts the name of a member's namespace on the host.
pub(crate) const DESK: &str = "fedsync-member-";

const ON_HOST: &str = include_str!("../../config/agent/host.yaml");
const IN_MEMBER: &str = include_str!("../../config/agent/member.yaml");

thread_local! {
    static WITH_AGENTS: Cell<bool> = Cell::new(std::env::var_os("FEDSYNC_E2E_AGENTS").is_some());
}

/// Runs a scenario as `FEDSYNC_E2E_AGENTS` does: each member that it registers has an agent, which starts and ends with
/// the daemon, and whose log and counters read as the daemon's.
pub fn with_agents(scenario: fn()) {
    WITH_AGENTS.set(true);
    scenario();
}

pub(crate) fn is_wanted() -> bool {
    WITH_AGENTS.get()
}

/// Both sides are set up. It is not running until [`Self::start`].
#[derive(Clone)]
pub struct Agent {
    /// What its requests to the host pass. Those to the member pass the member's proxy.
    pub proxy: Proxy,
    /// The administrator, in the member's namespace on the host.
    pub desk: Api,
    /// The member's administrator, in the agent's own namespace.
    pub home: Api,
    /// The file with its credentials for the host.
    pub kubeconfig_path: PathBuf,
    member: Link,
    daemon: String,
}

impl Agent {
    pub(crate) fn set_up(host: &Link, member: &Link, dir: &Path) -> Self {
        let home = member.add_namespace(&format!("{}{HOME}", member.namespace));
        member.identity.set_rules_in(&home.namespace, items(&yaml_documents(IN_MEMBER)[0]["rules"]));
        let agent = Self {
            proxy: Proxy::start(host.cluster.address()),
            desk: host.within(&format!("{DESK}{}", member.name)),
            home,
            kubeconfig_path: dir.join(format!("{}-host.kubeconfig", member.name)),
            member: member.clone(),
            daemon: host.identity.user(),
        };
        agent.join();
        agent
    }

    /// Sets the host's side up, and gives the agent a new token.
    pub fn join(&self) {
        for mut object in yaml_documents(&ON_HOST.replace("MEMBER_NAME", &self.member.name)) {
            match (text(&object["kind"]), text(&object["metadata"]["name"])) {
                // A scenario may rebuild its member.
                ("Secret", _) => continue,
                ("RoleBinding", "fedsync-daemon") => {
                    object["subjects"] = json!([{"kind": "User", "name": self.daemon}])
                }
                _ => {}
            }
            self.desk.apply(object);
        }
        let path = format!("{}/token", self.desk.path("ServiceAccount", "agent"));
        let mut token = Value::Null;
        eventually("the agent's token to be accepted", || {
            let request = json!({"spec": {"expirationSeconds": 30 * 24 * 3600}});
            token = self.desk.request("POST", &path, Some(&request)).json()["status"]["token"].take();
            self.desk.with_token(text(&token)).request("GET", &self.desk.path("Secret", ""), None).is_ok()
        });
        let mut kubeconfig = self.desk.with_token(text(&token)).direct_kubeconfig("host");
        kubeconfig["clusters"][0]["cluster"] = json!({
            "server": format!("https://{}", self.proxy.address()),
            "certificate-authority-data": self.proxy.authority_base64(),
        });
        write_atomically(&self.kubeconfig_path, kubeconfig.to_string().as_bytes());
    }

    /// A client of the host with the agent's credentials, which bypasses the proxy.
    pub fn as_agent(&self) -> Api {
        let kubeconfig: Value =
            serde_json::from_slice(&std::fs::read(&self.kubeconfig_path).expect("it was written")).expect("it is JSON");
        self.desk.with_token(text(&kubeconfig["users"][0]["user"]["token"]))
    }

    /// Points it straight at the host's API server.
    pub fn bypass_proxy(&self) {
        write_atomically(&self.kubeconfig_path, self.as_agent().direct_kubeconfig("host").to_string().as_bytes());
    }

    /// Starts its process, which runs for as long as the result is kept.
    #[must_use]
    pub fn start(&self) -> Daemon {
        self.start_as("pod-0")
    }

    /// [`Self::start`] as the pod of this name.
    #[must_use]
    pub fn start_as(&self, pod: &str) -> Daemon {
        let (port, mut command) = (Port::reserve(), fedsync());
        command.args(["agent", "--name", &self.member.name, "--listen", &port.address().to_string()]);
        command
            .arg("--host-kubeconfig")
            .arg(&self.kubeconfig_path)
            .arg("--kubeconfig")
            .arg(&self.member.kubeconfig_path);
        command.env("POD_NAME", pod).env("POD_NAMESPACE", &self.home.namespace);
        Daemon::spawn(command, port)
    }
}

/// The agents that start and end with a scenario's daemon. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Crew(Arc<Mutex<Aboard>>);

#[derive(Default)]
struct Aboard {
    agents: BTreeMap<String, (Agent, Option<Daemon>)>,
    is_running: bool,
}

impl Crew {
    pub fn has(&self, name: &str) -> bool {
        lock(&self.0).agents.contains_key(name)
    }

    pub fn add(&self, agent: Agent) {
        let mut aboard = lock(&self.0);
        let process = aboard.is_running.then(|| agent.start());
        aboard.agents.insert(agent.member.name.clone(), (agent, process));
    }

    /// Kills those that run, and starts all anew.
    pub fn start(&self) {
        self.kill();
        let mut aboard = lock(&self.0);
        aboard.is_running = true;
        aboard.agents.values_mut().for_each(|(agent, process)| *process = Some(agent.start()));
    }

    /// Their logs stay.
    pub fn kill(&self) {
        lock(&self.0).is_running = false;
        self.each(|process| process.kill());
    }

    pub fn each<T>(&self, look: impl FnMut(&Daemon) -> T) -> Vec<T> {
        lock(&self.0).agents.values().filter_map(|(_, process)| process.as_ref()).map(look).collect()
    }
}
