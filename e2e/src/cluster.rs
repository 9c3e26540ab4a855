//! Runs a control plane: a kube-apiserver on the one shared etcd, and a controller manager.
//!
//! There is no scheduler and no node. [`crate::Kubelet`] stands in for what runs the pods.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use crate::process::{scratch_dir, write_atomically};
use crate::{Api, Port, Process, Program, Signal, http_get, lock, pki, wait_for_within};

/// Starting takes seconds of CPU, which a busy machine may be slow to give.
const START_LIMIT: Duration = Duration::from_secs(300);
const CONTROLLERS: &str =
    "resourcequota,namespace,garbagecollector,serviceaccount,serviceaccount-token,clusterrole-aggregation";
const WORKLOAD_CONTROLLERS: &str = "deployment,replicaset,statefulset,job";

/// The administrator's token, valid in every cluster of this process.
pub(crate) static ADMIN_TOKEN: LazyLock<String> = LazyLock::new(|| format!("{:032x}", rand::random::<u128>()));

/// Signs the tokens of all clusters' ServiceAccounts.
pub(crate) static SIGNING_KEY: LazyLock<rcgen::KeyPair> =
    LazyLock::new(|| rcgen::KeyPair::generate().expect("a key can be made"));

/// The directory with the certificates, keys and tokens of all clusters.
static CREDENTIALS: LazyLock<PathBuf> = LazyLock::new(|| {
    let dir = scratch_dir("credentials");
    for (name, content) in [
        ("ca.crt", pki::SHARED.authority_pem.clone()),
        ("tls.crt", pki::SHARED.certificate_pem.clone()),
        ("tls.key", pki::SHARED.key_pem.clone()),
        ("sa.key", SIGNING_KEY.serialize_pem()),
        ("sa.pub", SIGNING_KEY.public_key_pem()),
        ("tokens.csv", format!("{},admin,admin,system:masters\n", *ADMIN_TOKEN)),
    ] {
        write_atomically(&dir.join(name), content.as_bytes());
    }
    dir
});

struct Etcd {
    process: Process,
    client: Port,
    _peer: Port,
}

static ETCD: LazyLock<Etcd> = LazyLock::new(|| {
    let (client, peer) = (Port::reserve(), Port::reserve());
    let mut command = Program::Etcd.command();
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    command.current_dir(scratch_dir("etcd")).args([
        "--data-dir=data".to_owned(),
        "--unsafe-no-fsync".to_owned(),
        "--quota-backend-bytes=8000000000".to_owned(),
        format!("--listen-client-urls=http://{}", client.address()),
        format!("--advertise-client-urls=http://{}", client.address()),
        format!("--listen-peer-urls=http://{}", peer.address()),
        format!("--initial-advertise-peer-urls=http://{}", peer.address()),
        format!("--initial-cluster=default=http://{}", peer.address()),
    ]);
    let process = Process::spawn(&mut command);
    wait_for_within(START_LIMIT, "etcd to start", || {
        process.assert_running("etcd");
        let reply = http_get(client.address(), "/health");
        if reply.is_ok() { Ok(()) } else { Err(reply.text) }
    });
    Etcd { process, client, _peer: peer }
});

/// A control plane, and through `Deref` its administrator's client. It stops when the last clone
/// is dropped.
#[derive(Clone)]
pub struct Cluster {
    admin: Api,
    plane: Arc<Mutex<Plane>>,
}

struct Plane {
    server: Option<Process>,
    controllers: Option<Process>,
    wants_controllers: bool,
    has_workloads: bool,
    etcd_prefix: u64,
    flags: Vec<String>,
    port: Port,
}

impl Cluster {
    /// Starts a cluster with its controllers, which count quotas, empty deleted namespaces and
    /// collect garbage.
    pub fn start() -> Self {
        let cluster = Self::start_bare(&[]);
        cluster.start_controllers();
        cluster
    }

    /// [`Self::start`] with the controllers of Deployments, ReplicaSets, StatefulSets and Jobs too.
    pub fn start_with_workloads() -> Self {
        let cluster = Self::start_bare(&[]);
        lock(&cluster.plane).has_workloads = true;
        cluster.start_controllers();
        cluster
    }

    /// Starts an API server alone, with extra flags.
    pub fn start_bare(flags: &[&str]) -> Self {
        let port = Port::reserve();
        let admin = Api::new(port.address(), &ADMIN_TOKEN);
        let plane = Plane {
            server: None,
            controllers: None,
            wants_controllers: false,
            has_workloads: false,
            etcd_prefix: rand::random(),
            flags: flags.iter().map(|&flag| flag.into()).collect(),
            port,
        };
        let cluster = Self { admin, plane: Arc::new(Mutex::new(plane)) };
        cluster.restart();
        cluster
    }

    /// Starts the controllers, unless they run.
    pub fn start_controllers(&self) {
        let mut plane = lock(&self.plane);
        plane.wants_controllers = true;
        let has_workloads = plane.has_workloads;
        plane.controllers.get_or_insert_with(|| Process::spawn(&mut controllers_command(&self.admin, has_workloads)));
    }

    /// Kills the API server. Its data stays.
    pub fn stop(&self) {
        let mut plane = lock(&self.plane);
        (plane.controllers, plane.server) = (None, None);
        self.admin.forget();
    }

    /// Kills the API server if it runs, starts it on the same port and waits until it is ready.
    pub fn restart(&self) {
        self.stop();
        let mut plane = lock(&self.plane);
        let server = Process::spawn(&mut server_command(&plane));
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            wait_for_within(START_LIMIT, "kube-apiserver to start", || {
                server.assert_running("kube-apiserver");
                let reply = self.admin.request("GET", path, None);
                if reply.is_ok() { Ok(()) } else { Err(reply.text) }
            });
        }
        plane.server = Some(server);
        if plane.wants_controllers {
            plane.controllers = Some(Process::spawn(&mut controllers_command(&self.admin, plane.has_workloads)));
        }
    }

    /// Replaces the cluster by an empty one at the same address. Of its identities only the
    /// administrator survives; see [`crate::Link::use_admin_token`].
    pub fn rebuild(&self) {
        lock(&self.plane).etcd_prefix = rand::random();
        self.restart();
    }

    /// Freezes the API server: it accepts connections and never answers.
    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    /// Ends a [`Self::pause`].
    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        lock(&self.plane).server.as_ref().expect("the API server runs").signal(signal);
    }

    /// The API server's process id.
    pub fn pid(&self) -> u32 {
        lock(&self.plane).server.as_ref().expect("the API server runs").pid()
    }

    /// The process id of the etcd that all clusters share.
    pub fn etcd_pid() -> u32 {
        ETCD.process.pid()
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.admin
    }
}

fn server_command(plane: &Plane) -> Command {
    let mut command = Program::KubeApiserver.command();
    command.current_dir(&*CREDENTIALS).args([
        &format!("--etcd-servers=http://{}", ETCD.client.address()),
        &format!("--etcd-prefix=/{:x}", plane.etcd_prefix),
        &format!("--secure-port={}", plane.port.address().port()),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=tls.crt",
        "--tls-private-key-file=tls.key",
        "--client-ca-file=ca.crt",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=sa.pub",
        "--service-account-signing-key-file=sa.key",
        "--profiling=false",
    ]);
    command.args(&plane.flags);
    command
}

fn controllers_command(admin: &Api, has_workloads: bool) -> Command {
    let kubeconfig = scratch_dir("controllers").join("kubeconfig");
    write_atomically(&kubeconfig, admin.direct_kubeconfig("cluster").to_string().as_bytes());
    let mut command = Program::KubeControllerManager.command();
    command.current_dir(&*CREDENTIALS).arg("--kubeconfig").arg(kubeconfig).args([
        &format!("--controllers={CONTROLLERS}"),
        "--leader-elect=false",
        "--secure-port=0",
        "--service-account-private-key-file=sa.key",
        "--root-ca-file=ca.crt",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ]);
    command.args(has_workloads.then(|| format!("--controllers={WORKLOAD_CONTROLLERS}")));
    command
}
