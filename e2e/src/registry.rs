//! A real OCI registry on loopback, with TLS and a password.

use std::net::TcpStream;
use std::path::PathBuf;

use serde_json::json;

use crate::process::{scratch_dir, write_atomically};
use crate::{Chart, Port, Process, Program, eventually, pki, run};

/// bcrypt of [`Registry::PASSWORD`], the only form that the registry reads.
const PASSWORD_HASH: &str = "$2y$05$abcdefghijklmnopqrstuupx2xBUC4954936wVIjyyPHmUBFu0wCW";

/// It runs until it is dropped.
pub struct Registry {
    port: Port,
    dir: PathBuf,
    _process: Process,
}

impl Registry {
    /// The one user.
    pub const USER: &str = "robot";
    /// That user's password.
    pub const PASSWORD: &str = "open sesame";

    /// Starts an empty one.
    pub fn start() -> Self {
        let (port, dir) = (Port::reserve(), scratch_dir("registry"));
        let file = |name: &str, content: &str| {
            write_atomically(&dir.join(name), content.as_bytes());
            dir.join(name)
        };
        let tls = json!({"certificate": file("tls.crt", &pki::SHARED.certificate_pem), "key": file("tls.key", &pki::SHARED.key_pem)});
        let config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": dir.join("data")}},
            "http": {"addr": port.address(), "tls": tls},
            "auth": {"htpasswd": {"realm": "e2e", "path": file("htpasswd", &format!("{}:{PASSWORD_HASH}\n", Self::USER))}},
        });
        file("ca.crt", Self::authority());
        let process =
            Process::spawn(Program::Registry.command().arg("serve").arg(file("config.json", &config.to_string())));
        eventually("the registry to listen", || {
            process.assert_running("the registry");
            TcpStream::connect(port.address()).is_ok()
        });
        Self { port, dir, _process: process }
    }

    /// What signed its certificate, as PEM.
    pub fn authority() -> &'static str {
        &pki::SHARED.authority_pem
    }

    /// `oci://127.0.0.1:PORT/charts`.
    pub fn url(&self) -> String {
        format!("oci://{}/charts", self.port.address())
    }

    /// Stores the chart with `helm push`.
    pub fn push(&self, chart: &Chart) {
        let mut command = Program::Helm4.command();
        command.arg("push").arg(chart.package()).arg(self.url()).arg("--ca-file").arg(self.dir.join("ca.crt"));
        run(command.args(["--username", Self::USER, "--password", Self::PASSWORD])).ok();
    }
}
