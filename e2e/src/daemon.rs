//! Runs the binary under test.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::{LazyLock, Mutex};

use serde_json::Value;

use crate::agent::Crew;
use crate::{
    Api, Metrics, Port, Process, Reply, Signal, http_get, lock, process, run, wait_eq, wait_for, yaml_documents,
};

/// `FEDSYNC_BIN`, else the `fedsync` built with the same profile as the running test or example.
pub fn fedsync_binary() -> PathBuf {
    let binary = match std::env::var_os("FEDSYNC_BIN") {
        Some(path) => std::path::absolute(path).expect("FEDSYNC_BIN is a path"),
        None => {
            let running = std::env::current_exe().expect("the running executable has a path");
            running.ancestors().nth(2).expect("it is in a target directory").join("fedsync")
        }
    };
    assert!(binary.is_file(), "{} is missing; run `cargo build` or set FEDSYNC_BIN", binary.display());
    binary
}

/// A command that runs the binary and knows of no cluster.
pub fn fedsync() -> Command {
    process::isolated(&fedsync_binary())
}

pub(crate) fn own_crds() -> &'static [Value] {
    static CRDS: LazyLock<Vec<Value>> = LazyLock::new(|| yaml_documents(&run(fedsync().arg("crds")).ok()));
    &CRDS
}

/// Installs what `fedsync crds` prints.
pub fn install_crds(host: &Api) {
    for crd in own_crds() {
        host.install_crd(crd.clone());
    }
}

/// A `fedsync run` or a `fedsync agent`, and through `Deref` its current [`Process`], for `pid` and
/// `signal`. It is killed when dropped.
pub struct Daemon {
    process: Process,
    command: Mutex<Command>,
    port: Port,
    crew: Crew,
}

impl Daemon {
    /// Starts `command`, which must listen on `port`, and does not wait for it.
    pub fn spawn(mut command: Command, port: Port) -> Self {
        Self { process: Process::spawn(&mut command), command: Mutex::new(command), port, crew: Crew::default() }
    }

    pub(crate) fn with_crew(mut self, crew: &Crew) -> Self {
        crew.start();
        self.crew = crew.clone();
        self
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&self) {
        self.process.kill();
        self.crew.kill();
    }

    /// All that it has logged.
    pub fn logs(&self) -> String {
        self.process.logs() + &self.crew.each(Self::logs).concat()
    }

    /// Waits until `/readyz` says so.
    #[track_caller]
    pub fn wait_ready(&self) {
        wait_for("the daemon to be ready", || {
            self.process.assert_running("the daemon");
            let reply = self.get("/readyz");
            if reply.is_ok() { Ok(()) } else { Err(reply.text) }
        });
        self.crew.each(|agent| crate::eventually("an agent to listen", || agent.get("/healthz").is_ok()));
    }

    /// Sends SIGTERM and waits for the end.
    #[track_caller]
    pub fn stop(&self) -> ExitStatus {
        self.crew.kill();
        self.process.signal(Signal::TERM);
        self.process.wait_exit()
    }

    /// Sends SIGHUP.
    pub fn reload(&self) {
        self.process.signal(Signal::HUP);
    }

    /// Kills it if it runs, starts it again with a fresh log, and waits until it is ready.
    #[track_caller]
    pub fn restart(&mut self) {
        self.respawn();
        self.wait_ready();
    }

    /// [`Self::restart`] without the wait.
    pub fn respawn(&mut self) {
        self.process.kill();
        self.process = Process::spawn(&mut lock(&self.command));
        self.crew.start();
    }

    /// Where it listens.
    pub fn address(&self) -> std::net::SocketAddr {
        self.port.address()
    }

    /// A GET to its HTTP server.
    pub fn get(&self, path: &str) -> Reply {
        http_get(self.address(), path)
    }

    /// One scrape of `/metrics`.
    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        let reply = self.get("/metrics");
        assert!(reply.is_ok(), "cannot read the daemon's metrics: {}", reply.text);
        let agents = self.crew.each(|agent| agent.get("/metrics").text);
        if agents.is_empty() {
            return Metrics { text: reply.text };
        }
        // Only a worker counts these, and the host has the rest.
        let is_workers = |line: &&str| {
            let name = line.split('{').next().unwrap_or_default();
            let ends = ["_total", "_bucket", "_sum", "_count", "backoff_seconds", "queue_depth"];
            line.contains("member=\"") && ends.iter().any(|end| name.ends_with(end))
        };
        let counted = agents.iter().flat_map(|text| text.lines().filter(is_workers));
        let lines = reply.text.lines().filter(|line| !is_workers(line)).chain(counted);
        Metrics { text: lines.flat_map(|line| [line, "\n"]).collect() }
    }

    /// The sum of the series with this name and these labels.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.metrics().sum(name, labels)
    }

    /// Waits until [`Self::metric`] is exactly `expected`.
    #[track_caller]
    pub fn wait_metric(&self, name: &str, labels: &[(&str, &str)], expected: f64) {
        wait_eq(&format!("{name}{labels:?}"), expected.into(), || self.metric(name, labels).into());
    }

    /// Waits until [`Self::metric`] is at least `least`.
    #[track_caller]
    pub fn wait_metric_at_least(&self, name: &str, labels: &[(&str, &str)], least: f64) {
        wait_for(&format!("{name}{labels:?} to reach {least}"), || match self.metric(name, labels) {
            value if value >= least => Ok(()),
            value => Err(value.to_string()),
        });
    }

    /// Waits until the log contains `text`.
    #[track_caller]
    pub fn wait_log(&self, text: &str) {
        crate::eventually(&format!("{text:?} in the daemon's log"), || self.logs().contains(text));
    }
}

impl Deref for Daemon {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = self.exit_status().map_or("running".into(), |status| status.to_string());
            eprintln!("--- the daemon's log ({state})\n{}", self.log_tail(40));
            self.crew.each(|agent| eprintln!("--- an agent's log\n{}", agent.log_tail(20)));
        }
        // Otherwise they may be the next daemon's by now.
        if self.exit_status().is_none() {
            self.crew.kill();
        }
    }
}
