//! One test's fleet: a host, members, a config file, and the means to run fedsync on them.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::agent::{self, Agent, Crew};
use crate::pool::{self, Lease};
use crate::process::{scratch_dir, write_atomically};
use crate::terminal::joint_kubeconfig;
use crate::{
    Cluster, Daemon, Identity, Link, Output, Port, Program, Source, condition, config_map, fedsync, items, lock,
    merged, run, text,
};

/// Part of the path of every request that a barrier causes.
pub const BARRIER: &str = "e2e-barrier";

/// A fleet with a namespace and a federation name of its own.
///
/// Members are shared with other scenarios: put [`Self::id`] into every cluster-scoped name and
/// into every label that selects across namespaces.
pub struct Scenario {
    /// The federation's name, the namespace on the host and in each member, and the daemon's own
    /// namespace.
    pub id: String,
    /// Holds the config file and the kubeconfigs. Commands run here.
    pub dir: PathBuf,
    /// The host.
    pub host: Link,
    members: Mutex<Vec<Link>>,
    config: Mutex<Value>,
    crew: Crew,
    _lease: Option<Lease>,
}

/// The fleet.
impl Scenario {
    /// Leases a host that has the CRDs and no controllers, and registers up to three shared
    /// members under these names.
    pub fn new(members: &[&str]) -> Self {
        Self::leased(members, pool::member)
    }

    /// [`Self::new`] with members that run the real workload controllers, for a scenario in which
    /// health matters. Their pods start when [`crate::Kubelet`] says so.
    pub fn with_workloads(members: &[&str]) -> Self {
        Self::leased(members, pool::member_with_workloads)
    }

    fn leased(members: &[&str], shared: fn(usize) -> Cluster) -> Self {
        std::thread::scope(|scope| {
            for index in 0..members.len() {
                scope.spawn(move || shared(index));
            }
            let (lease, host) = Lease::take();
            Self::assemble(&host, Some(lease), members, shared)
        })
    }

    /// [`Self::new`] on a host of the caller's own, into which nothing is installed; see
    /// [`crate::install_crds`].
    pub fn on_host(host: &Cluster, members: &[&str]) -> Self {
        Self::assemble(host, None, members, pool::member)
    }

    fn assemble(host: &Cluster, lease: Option<Lease>, members: &[&str], shared: fn(usize) -> Cluster) -> Self {
        let id = format!("t{:08x}", rand::random::<u32>());
        let dir = scratch_dir(&id);
        let config = json!({"federation": id, "clusters": [], "retry": {"initial": "200ms", "max": "2s"}});
        let scenario = Self {
            host: Link::create("host", host, &id, &dir),
            id,
            dir,
            members: Mutex::default(),
            config: Mutex::new(config),
            crew: Crew::default(),
            _lease: lease,
        };
        scenario.edit_config(|_| {});
        for (index, name) in members.iter().enumerate() {
            scenario.add_member(name, &shared(index));
        }
        scenario
    }

    /// One of the three shared members, for [`Self::add_member`] and [`Self::link`].
    pub fn shared_cluster(index: usize) -> Cluster {
        pool::member(index)
    }

    /// The member of this name.
    #[track_caller]
    pub fn member(&self, name: &str) -> Link {
        let found = self.members().into_iter().find(|member| member.name == name);
        found.unwrap_or_else(|| panic!("the scenario has no member {name}"))
    }

    /// All members, registered or not.
    pub fn members(&self) -> Vec<Link> {
        lock(&self.members).clone()
    }

    /// Makes a cluster, which may be the host's, a member, and registers it.
    pub fn add_member(&self, name: &str, cluster: &Cluster) -> Link {
        let member = self.link(name, cluster);
        self.register(name);
        member
    }

    /// [`Self::add_member`] without the registration. It replaces a member of the same name.
    pub fn link(&self, name: &str, cluster: &Cluster) -> Link {
        let member = Link::create(name, cluster, &self.id, &self.dir);
        let mut members = lock(&self.members);
        members.retain(|other| other.name != name);
        members.push(member.clone());
        member
    }

    /// Sets an agent up for a linked member, and registers the member as having one.
    pub fn add_agent(&self, name: &str) -> Agent {
        let agent = Agent::set_up(&self.host, &self.member(name), &self.dir);
        self.set_way(name, true);
        agent
    }

    /// Creates the namespace `<id>-<suffix>` on the host and in every member, and returns its name.
    pub fn add_namespace(&self, suffix: &str) -> String {
        let name = format!("{}-{suffix}", self.id);
        for link in self.members().iter().chain([&self.host]) {
            link.add_namespace(&name);
        }
        name
    }

    /// Whether it runs [`crate::with_agents`].
    pub fn has_agents(&self) -> bool {
        agent::is_wanted()
    }

    /// An API group that no other scenario uses.
    pub fn group(&self) -> String {
        format!("{}.example.com", self.id)
    }
}

/// The config file. It starts with the federation, the members and `retry: {initial: 200ms,
/// max: 2s}`, and is replaced at each change.
impl Scenario {
    /// Where it is.
    pub fn config_path(&self) -> PathBuf {
        self.dir.join("config.yaml")
    }

    /// What it says.
    pub fn config(&self) -> Value {
        lock(&self.config).clone()
    }

    /// Changes it freely.
    pub fn edit_config(&self, edit: impl FnOnce(&mut Value)) {
        let mut config = lock(&self.config);
        edit(&mut config);
        self.write_file("config.yaml", format!("{config:#}\n").as_bytes());
    }

    /// Merges `patch` into it.
    pub fn configure(&self, patch: Value) {
        self.edit_config(|config| *config = merged(config.take(), patch));
    }

    /// Merges `patch` into one member's entry.
    pub fn configure_member(&self, name: &str, patch: Value) {
        self.edit_config(|config| {
            let entry = clusters(config).iter_mut().find(|entry| entry["name"] == name);
            let entry = entry.unwrap_or_else(|| panic!("{name} is not registered"));
            *entry = merged(entry.take(), patch);
        });
    }

    /// Sets the backoff to an hour, so that only a wake-up signal can explain a recovery.
    pub fn disable_backoff(&self) {
        self.configure(json!({"retry": {"initial": "1h", "max": "1h"}}));
    }

    /// Adds the entry for a linked member, unless there is one.
    pub fn register(&self, name: &str) {
        if items(&self.config()["clusters"]).iter().any(|entry| entry["name"] == name) {
            return;
        }
        if agent::is_wanted() && !self.crew.has(name) {
            self.crew.add(Agent::set_up(&self.host, &self.member(name), &self.dir));
        }
        self.set_way(name, agent::is_wanted());
    }

    /// Makes a member's entry, which is added if there is none, one with an agent or one with a kubeconfig.
    pub fn set_way(&self, name: &str, has_agent: bool) {
        let (agent, kubeconfig) = (has_agent.then_some(true), (!has_agent).then(|| format!("{name}.kubeconfig")));
        self.edit_config(|config| {
            if !clusters(config).iter().any(|entry| entry["name"] == name) {
                clusters(config).push(json!({"name": name}));
            }
            for entry in clusters(config).iter_mut().filter(|entry| entry["name"] == name) {
                *entry = merged(entry.take(), json!({"agent": agent, "kubeconfig": kubeconfig}));
            }
        });
    }

    /// Removes a member's entry.
    pub fn unregister(&self, name: &str) {
        self.edit_config(|config| clusters(config).retain(|entry| entry["name"] != name));
    }

    /// Writes a file into [`Self::dir`] in one step; `config.yaml` is the config file.
    pub fn write_file(&self, name: &str, content: &[u8]) -> PathBuf {
        let path = self.dir.join(name);
        write_atomically(&path, content);
        path
    }
}

fn clusters(config: &mut Value) -> &mut Vec<Value> {
    config["clusters"].as_array_mut().expect("the config has a list of clusters")
}

/// Programs.
impl Scenario {
    /// Starts a daemon and waits until it is ready. It runs for as long as the result is kept.
    #[track_caller]
    #[must_use]
    pub fn start(&self) -> Daemon {
        self.start_with(&[], &[])
    }

    /// [`Self::start`] with extra flags and environment. Call it twice for two replicas.
    #[track_caller]
    #[must_use]
    pub fn start_with(&self, flags: &[&str], env: &[(&str, &str)]) -> Daemon {
        let daemon = self.spawn(flags, env);
        daemon.wait_ready();
        daemon
    }

    /// [`Self::start`] with the harness's Helm 4, for a scenario with charts.
    #[track_caller]
    #[must_use]
    pub fn start_with_helm(&self) -> Daemon {
        self.start_with(&["--helm", &Program::Helm4.path().to_string_lossy()], &[])
    }

    /// [`Self::start_with`] without the wait.
    #[must_use]
    pub fn spawn(&self, flags: &[&str], env: &[(&str, &str)]) -> Daemon {
        let (port, mut command) = (Port::reserve(), fedsync());
        command.args(["run", "--listen", &port.address().to_string()]);
        command.arg("--config").arg(self.config_path()).arg("--kubeconfig").arg(&self.host.kubeconfig_path);
        command.args(flags).envs(env.iter().copied());
        Daemon::spawn(command, port).with_crew(&self.crew)
    }

    /// Runs a subcommand as the administrator.
    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> Output {
        run(self.as_admin(fedsync()).args(args))
    }

    /// Runs kubectl as the administrator.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        run(self.as_admin(Program::Kubectl.command()).args(args))
    }

    /// Runs a line that fedsync has advised, as the administrator's shell would, with kubectl in this context.
    #[track_caller]
    pub fn paste(&self, context: &str, line: &str) {
        let script = format!(r#"fedsync() {{ "$F" "$@"; }}; kubectl() {{ "$K" --context {context} "$@"; }}; {line}"#);
        let mut shell = self.as_admin(crate::process::isolated("sh".as_ref()));
        run(shell.env("F", crate::fedsync_binary()).env("K", Program::Kubectl.path()).args(["-c", &script])).ok();
    }

    /// Makes `command` run in [`Self::dir`] with [`Self::admin_kubeconfig`].
    pub fn as_admin(&self, mut command: Command) -> Command {
        command.current_dir(&self.dir).env("HOME", &self.dir).env("KUBECONFIG", self.admin_kubeconfig());
        command
    }

    /// A user of the host whose only rights are `rules`, in the scenario's namespace. Returns them, and what makes a
    /// command that runs fedsync as them.
    pub fn tenant(&self, rules: &[Value]) -> (Identity, impl Fn() -> Command) {
        let identity = Identity::create(&self.host, &format!("{}-tenant", self.id));
        identity.set_rules(&[]);
        identity.set_rules_in(&self.id, rules);
        let kubeconfig = self.host.with_token(&identity.token()).direct_kubeconfig("host");
        let path = self.write_file("tenant.kubeconfig", kubeconfig.to_string().as_bytes());
        let command = move || {
            let mut command = fedsync();
            command.current_dir(&self.dir).env("KUBECONFIG", &path);
            command
        };
        (identity, command)
    }

    /// Writes a kubeconfig whose current context is `host`, with a further one named after each
    /// member. All are the administrator's, in the scenario's namespace, and bypass the proxies.
    pub fn admin_kubeconfig(&self) -> PathBuf {
        let members = lock(&self.members);
        let links = [&self.host].into_iter().chain(members.iter());
        let kubeconfig = joint_kubeconfig(&Vec::from_iter(links.map(|link| (&*link.name, link.within(&self.id)))));
        self.write_file("admin.kubeconfig", kubeconfig.to_string().as_bytes())
    }
}

/// Sources and what the host says of them.
impl Scenario {
    /// Applies a `FederatedResource`. A spec without a `placement` goes to every member.
    #[track_caller]
    pub fn federate(&self, name: &str, spec: Value) -> Source {
        self.federate_in(&self.id, name, spec)
    }

    /// [`Self::federate`] in another namespace.
    #[track_caller]
    pub fn federate_in(&self, namespace: &str, name: &str, spec: Value) -> Source {
        self.apply_source(source("FederatedResource", json!({"name": name, "namespace": namespace}), spec))
    }

    /// [`Self::federate`] for a `ClusterFederatedResource`.
    #[track_caller]
    pub fn federate_cluster(&self, name: &str, spec: Value) -> Source {
        self.apply_source(source("ClusterFederatedResource", json!({"name": name}), spec))
    }

    /// Applies a whole manifest of any kind of source, such as an instance of a definition.
    #[track_caller]
    pub fn apply_source(&self, manifest: Value) -> Source {
        let applied = self.host.apply(manifest);
        let host = self.host.within(text(&applied["metadata"]["namespace"]));
        Source::new(&host, text(&applied["kind"]), text(&applied["metadata"]["name"]))
    }

    /// Waits until a `MemberCluster` is `Ready`, and returns it.
    #[track_caller]
    pub fn wait_member_ready(&self, name: &str) -> Value {
        let ready = |member: &Value| condition(member, "Ready")["status"] == "True";
        self.host.wait_described("MemberCluster", name, "to be Ready", &ready)
    }

    /// Waits until a `MemberCluster` is not `Ready` for this reason, and returns it.
    #[track_caller]
    pub fn wait_member_down(&self, name: &str, reason: &str) -> Value {
        self.host.wait_described("MemberCluster", name, &format!("to be {reason}"), &|member| {
            let ready = condition(member, "Ready");
            ready["status"] != "True" && ready["reason"] == reason
        })
    }

    /// The events in the scenario's namespace about the object of this name.
    #[track_caller]
    pub fn events(&self, name: &str) -> Vec<Value> {
        let events = self.host.list("Event").into_iter();
        events.filter(|event| event["involvedObject"]["name"] == name).collect()
    }

    /// Returns once two edits of a sentinel source, one after the other, have reached every
    /// registered member and the host's status. What the daemon meant to write before has then
    /// had its turn, so a test can assert that nothing was written without sleeping.
    ///
    /// The sentinel's own requests are not [`crate::Request::is_write`]. Its first passage does
    /// change the counts in `MemberCluster`s: to count host writes, pass one barrier, clear the
    /// log, and pass another.
    #[track_caller]
    pub fn barrier(&self) {
        let config = self.config();
        let names: Vec<&str> = items(&config["clusters"]).iter().map(|entry| text(&entry["name"])).collect();
        self.barrier_on(&names);
    }

    /// [`Self::barrier`] through these members only, which must be able to write a ConfigMap in
    /// the namespace `<id>-e2e-barrier`.
    #[track_caller]
    pub fn barrier_on(&self, members: &[&str]) {
        let namespace = format!("{}-{BARRIER}", self.id);
        for name in members {
            let link = self.members().into_iter().find(|member| member.name == *name);
            link.as_ref().unwrap_or(&self.host).add_namespace(&namespace);
        }
        // One sentinel for each set of members, so that none has to leave a member that is down.
        let name = format!("{BARRIER}-{}", members.join("-"));
        for _ in 0..2 {
            let mut sentinel = config_map(&name, &rand::random::<u64>().to_string());
            sentinel["metadata"]["namespace"] = json!(namespace);
            self.federate_cluster(&name, json!({"resources": [sentinel], "placement": {"clusters": members}}))
                .wait_synced();
        }
    }

    /// Must not panic: it runs while a failed test unwinds.
    fn print_state(&self) {
        let list = |path: &str| self.host.request("GET", path, None).json()["items"].take();
        for crd in items(&list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")) {
            let spec = &crd["spec"];
            let (group, version) = (text(&spec["group"]), text(&spec["versions"][0]["name"]));
            let objects = list(&format!("/apis/{group}/{version}/{}", text(&spec["names"]["plural"])));
            for object in items(&objects).iter().take(8) {
                let (kind, metadata) = (text(&object["kind"]), &object["metadata"]);
                eprintln!(
                    "--- {kind}/{} at generation {}: {}",
                    text(&metadata["name"]),
                    metadata["generation"],
                    object["status"]
                );
            }
        }
        for member in self.members() {
            let writes = member.proxy.writes();
            eprintln!("--- last writes to {}: {:#?}", member.name, &writes[writes.len().saturating_sub(8)..]);
        }
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_state();
        }
        // A daemon that outlives its scenario must not act on the host's next one.
        self.host.proxy.cut();
    }
}

fn source(kind: &str, metadata: Value, mut spec: Value) -> Value {
    if spec["placement"].is_null() {
        spec["placement"] = json!({"clusterSelector": {}});
    }
    json!({"apiVersion": "fedsync.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
}
