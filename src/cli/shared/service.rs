//! The flags of the two commands that run until they are stopped.

use std::net::{SocketAddr, ToSocketAddrs};

use crate::telemetry::{self, LogFormat};

// A doc comment here would become the help of each command.
#[derive(clap::Args)]
pub struct ServiceFlags {
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
    /// The form of the logs on standard error. RUST_LOG sets their level
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    log_format: LogFormat,
}

impl ServiceFlags {
    /// `service` is told where to listen.
    pub fn run(self, service: impl FnOnce(SocketAddr) -> anyhow::Result<()>) -> anyhow::Result<()> {
        telemetry::init_logs(self.log_format);
        match service(self.listen) {
            // A collector of JSON logs would drop the most important line if it were plain text.
            Err(error) if self.log_format == LogFormat::Json => {
                tracing::error!(error = format!("{error:#}"), "stopped");
                std::process::exit(1)
            }
            outcome => outcome,
        }
    }
}

/// As in Go programs, `:8080` is every interface.
fn address(text: &str) -> Result<SocketAddr, String> {
    let host = if text.starts_with(':') && !text.starts_with("::") { "0.0.0.0" } else { "" };
    let first = format!("{host}{text}").to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or_else(|| "expected HOST:PORT, such as 127.0.0.1:8080".into())
}
