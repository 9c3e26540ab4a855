//! `fedsync run`: the daemon.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
};

use crate::{
    content::Helm,
    daemon::{self, Options},
    telemetry::{self, LogFormat},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  fedsync run --config config.yaml --kubeconfig host.kubeconfig")]
pub struct Args {
    /// The config file, which lists the members. It is reloaded when it changes
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The host's kubeconfig [default: KUBECONFIG, ~/.kube/config, then the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
    /// Write only while holding a Lease, so that several replicas can run
    #[arg(long)]
    leader_elect: bool,
    /// The form of the logs on standard error. RUST_LOG sets their level
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    log_format: LogFormat,
    #[command(flatten)]
    helm: Helm,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { config, kubeconfig, listen, leader_elect, log_format, helm } = args;
    telemetry::init_logs(log_format);
    match daemon::run(Options { config, kubeconfig, listen, leader_elect, helm }) {
        // A collector of JSON logs would drop the most important line if it were plain text.
        Err(error) if log_format == LogFormat::Json => {
            tracing::error!(error = format!("{error:#}"), "stopped");
            std::process::exit(1)
        }
        outcome => outcome,
    }
}

/// As in Go programs, `:8080` is every interface.
fn address(text: &str) -> Result<SocketAddr, String> {
    let host = if text.starts_with(':') && !text.starts_with("::") { "0.0.0.0" } else { "" };
    let first = format!("{host}{text}").to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or_else(|| "expected HOST:PORT, such as 127.0.0.1:8080".into())
}
