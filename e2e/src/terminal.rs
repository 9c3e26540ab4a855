//! What a person's shell needs to work on some clusters: a kubeconfig, the programs and a directory.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::process::{isolated, scratch_dir, write_atomically};
use crate::{Api, Cluster, Program, fedsync_binary, items};

/// An administrator's shell, with `fedsync`, `kubectl` and `helm` on its path.
pub struct Terminal {
    /// Where it works; at first a new directory.
    pub dir: PathBuf,
    kubeconfig: PathBuf,
    programs: PathBuf,
    _clusters: Vec<Cluster>,
}

impl Terminal {
    /// Has a context for each client, with that client's namespace. The first is the current one.
    pub fn new(contexts: &[(&str, Api)]) -> Self {
        let programs = scratch_dir("bin");
        for (name, program) in
            [("kubectl", Program::Kubectl.path()), ("helm", Program::Helm4.path()), ("fedsync", fedsync_binary())]
        {
            std::os::unix::fs::symlink(program, programs.join(name)).expect("a link in a scratch directory");
        }
        let kubeconfig = scratch_dir("kube").join("config");
        write_atomically(&kubeconfig, joint_kubeconfig(contexts).to_string().as_bytes());
        Self { dir: scratch_dir("work"), kubeconfig, programs, _clusters: Vec::new() }
    }

    /// Starts the tutorial's clusters, which know nothing of fedsync: `host`, `eu-1` and `us-1`.
    pub fn on_empty_clusters() -> Self {
        let clusters = std::thread::scope(|scope| {
            let members = [(); 2].map(|()| scope.spawn(Cluster::start_with_workloads));
            let host = Cluster::start_bare(&[]);
            [vec![host], members.map(|member| member.join().expect("a member starts")).into()].concat()
        });
        clusters[1..].iter().for_each(|member| member.within("").kubelet().run_by_itself());
        let clients = clusters.iter().map(|cluster| cluster.within("default"));
        let contexts: Vec<_> = ["host", "eu-1", "us-1"].into_iter().zip(clients).collect();
        let terminal = Self::new(&contexts);
        Self { _clusters: clusters, ..terminal }
    }

    /// The line that turns any shell into this one.
    pub fn set_up(&self) -> String {
        let quoted = |path: &Path| format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"));
        let (kubeconfig, programs, dir) = (quoted(&self.kubeconfig), quoted(&self.programs), quoted(&self.dir));
        format!(r#"export KUBECONFIG={kubeconfig} PATH={programs}:"$PATH"; cd {dir}"#)
    }

    /// Runs `line` after [`Self::set_up`]. A pipe fails if any of its parts does.
    pub fn command(&self, line: &str) -> Command {
        let mut shell = isolated(Path::new("bash"));
        shell.args(["-e", "-o", "pipefail", "-c"]).arg(format!("{}\n{line}", self.set_up()));
        shell
    }
}

/// One kubeconfig for several clients. The first is its current context.
pub(crate) fn joint_kubeconfig(contexts: &[(&str, Api)]) -> Value {
    let each = contexts.iter().map(|(name, client)| client.direct_kubeconfig(name));
    let joint = each.reduce(|mut joint, next| {
        for list in ["clusters", "users", "contexts"] {
            joint[list] = [items(&joint[list]), items(&next[list])].concat().into();
        }
        joint
    });
    joint.expect("a context")
}
