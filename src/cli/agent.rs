//! `fedsync agent`: the worker of a member that the host does not reach.

use std::path::PathBuf;

use super::shared::{account::MEMBER_NAMESPACE, host, service::ServiceFlags};
use crate::{
    api::agent,
    config::check_name,
    daemon::agent::{Options, run as run_agent},
};

#[derive(clap::Args)]
#[command(after_help = "\
It runs in the member, and talks only to that and to the host's API server. `fedsync join NAME --agent` sets it up.

Example:
  fedsync agent --name edge-1 --host-kubeconfig host.kubeconfig --kubeconfig edge-1.kubeconfig")]
pub struct Args {
    /// The member's name in fedsync
    #[arg(long, value_name = "NAME", value_parser = name)]
    name: String,
    /// The kubeconfig for the host, from the member's Secret fedsync-host
    #[arg(long, value_name = "FILE")]
    host_kubeconfig: PathBuf,
    /// The member's kubeconfig [default: KUBECONFIG, ~/.kube/config, then the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where in the member it keeps its Lease, its last orders and its token
    #[arg(long, value_name = "NAME", env = "POD_NAMESPACE", default_value = MEMBER_NAMESPACE, value_parser = host::namespace)]
    namespace: String,
    #[command(flatten)]
    service: ServiceFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { name, host_kubeconfig, kubeconfig, namespace, service } = args;
    service.run(|listen| run_agent(Options { name, host_kubeconfig, kubeconfig, namespace, listen }))
}

fn name(text: &str) -> Result<String, String> {
    check_name(text, 63).and_then(|()| agent::check_name(text)).map(|()| text.into())
}
