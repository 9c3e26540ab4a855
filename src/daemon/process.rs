//! What the daemon and an agent do alike as processes.

use std::{net::SocketAddr, time::Duration};

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::TcpListener,
    runtime::{Builder, Handle},
};

/// Runs `start` on this thread, with a runtime for each name and number of threads.
///
/// The lease, HTTP and signals have this thread to themselves, so that no load on the others delays them.
pub fn run<const N: usize>(
    runtimes: [(&str, usize); N],
    start: impl AsyncFnOnce([Handle; N]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    allow_more_sockets();
    let build = |(name, threads): &(&str, usize)| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(*threads).thread_name(*name).thread_stack_size(8 << 20).enable_all().build()
    };
    let others = runtimes.iter().map(build).collect::<Result<Vec<_>, _>>()?;
    let own = Builder::new_current_thread().enable_all().build()?;
    let outcome = own.block_on(start(std::array::from_fn(|index| others[index].handle().clone())));
    // A name lookup that hangs must not hold up the exit.
    others.into_iter().chain([own]).for_each(|runtime| runtime.shutdown_timeout(Duration::from_millis(100)));
    outcome
}

pub async fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// Without HTTP/2, each watch and each request in flight takes a socket, and the usual soft limit is only 1,024.
fn allow_more_sockets() {
    const ENOUGH: u64 = 1 << 16;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < ENOUGH) {
        let current = Some(maximum.map_or(ENOUGH, |maximum| maximum.min(ENOUGH)));
        setrlimit(Resource::Nofile, Rlimit { current, maximum }).ok();
    }
}
