//! `fedsync ui`: follows the host with the user's own credentials, and serves the page of it.

use std::{convert::Infallible, net::SocketAddr, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::{net::TcpListener, sync::watch};

use super::shared::{
    follower::{Follower, Forbidden, Selection},
    host::{Host, HostFlags},
    terminal::{note, say},
};
use crate::ui::{self, LoadState, Scene};

/// The wait before a host that could not be read is tried again.
const RETRY: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
#[command(after_help = "\
It prints the page's URL on standard output, and runs until Ctrl-C. The URL holds a token: whoever has it, on this
machine, sees what you may see. Without -n it shows all namespaces or, if you may not list those, the context's.

Examples:
  fedsync ui
  fedsync ui -n shop --listen 127.0.0.1:8642   # a fixed port, as for ssh -L")]
pub struct Args {
    /// A loopback address and port; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = loopback)]
    listen: SocketAddr,
}

fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text
        .strip_prefix("localhost:")
        .or(text.strip_prefix(':'))
        .map_or(text.into(), |port| format!("127.0.0.1:{port}"));
    let address: SocketAddr = text.parse().map_err(|_| "use an address and a port, such as 127.0.0.1:8642")?;
    let why = "the page shows what your credentials may see, without TLS, so it listens on loopback only; from another machine, use ssh -L";
    if address.ip().is_loopback() { Ok(address) } else { Err(why) }
}

pub async fn run(args: Args, flags: HostFlags) -> Result<ExitCode> {
    let host = flags.connect().await?;
    let listener = TcpListener::bind(args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
    let token = format!("{:032x}", rand::random::<u128>());
    say(format!("http://{}/{token}/", listener.local_addr()?))?;
    note("Open that URL in a browser. Ctrl-C stops the page.");

    let server = host.client.config().and_then(|config| {
        let url = &config.cluster_url;
        Some(url.host()?.to_owned() + &url.port().map(|port| format!(":{port}")).unwrap_or_default())
    });
    let scene = Scene {
        host: flags.context.or(server).unwrap_or_default(),
        host_flags: host.flags.clone(),
        namespace: flags.namespace,
        picture: LoadState::Loading,
    };
    let scenes = watch::Sender::new(Arc::new(scene));
    tokio::select! {
        outcome = ui::serve(listener, &token, scenes.subscribe()) => outcome.context("the page's server failed")?,
        never = follow(host, &scenes) => match never {},
    }
    Ok(ExitCode::SUCCESS)
}

async fn follow(host: Host, scenes: &watch::Sender<Arc<Scene>>) -> Infallible {
    let blank = Scene::clone(&scenes.borrow());
    let show = |namespace, picture| drop(scenes.send_replace(Arc::new(Scene { namespace, picture, ..blank.clone() })));
    let mut follower = loop {
        match start(&host, blank.namespace.is_some()).await {
            Ok(follower) => break follower,
            Err(error) if error.is::<Forbidden>() => show(Some(host.namespace.clone()), LoadState::Forbidden),
            Err(error) => show(blank.namespace.clone(), LoadState::Unread(format!("{error:#}"))),
        }
        tokio::time::sleep(RETRY).await;
    };
    let namespace = matches!(follower.selection, Selection::Namespace(_)).then_some(host.namespace);
    loop {
        show(namespace.clone(), LoadState::Read(follower.overview.clone()));
        follower.change().await;
    }
}

async fn start(host: &Host, is_narrow: bool) -> Result<Follower> {
    let within = || Follower::start(host.clone(), Selection::Namespace(host.namespace.clone()), true);
    if is_narrow {
        return within().await;
    }
    match Follower::start(host.clone(), Selection::All, true).await {
        Err(error) if error.is::<Forbidden>() => within().await,
        started => started,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_address_is_taken() {
        for text in ["127.0.0.1:80", "localhost:80", ":80", "[::1]:80"] {
            assert!(loopback(text).is_ok_and(|address| address.ip().is_loopback() && address.port() == 80), "{text}");
        }
        for text in ["0.0.0.0:80", "[::]:80", "192.0.2.1:80", "example.com:80", "127.0.0.1", ""] {
            assert!(loopback(text).is_err(), "{text}");
        }
    }
}
