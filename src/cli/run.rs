//! `fedsync run`: the daemon.

use std::path::PathBuf;

use super::shared::service::ServiceFlags;
use crate::{
    content::Helm,
    daemon::{self, Options},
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
    /// Write only while holding a Lease, so that several replicas can run
    #[arg(long)]
    leader_elect: bool,
    #[command(flatten)]
    service: ServiceFlags,
    #[command(flatten)]
    helm: Helm,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { config, kubeconfig, leader_elect, service, helm } = args;
    service.run(|listen| daemon::run(Options { config, kubeconfig, listen, leader_elect, helm }))
}
