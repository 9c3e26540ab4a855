//! Runs `fedsync ui`.

use std::{net::SocketAddr, ops::Deref, process::Command};

use crate::{Process, Reply, http_get, wait_for};

/// A running `fedsync ui`, and through `Deref` its [`Process`].
pub struct Ui {
    process: Process,
    /// As it was printed.
    pub url: String,
    /// Where it listens.
    pub address: SocketAddr,
    /// The path of `url`, which holds the token.
    pub root: String,
}

impl Ui {
    /// `fedsync` is a command that knows the host, such as [`crate::Scenario::as_admin`] makes.
    #[track_caller]
    pub fn start(mut fedsync: Command, flags: &[&str]) -> Self {
        let process = Process::spawn(fedsync.arg("ui").args(flags));
        let url = wait_for("the page's URL", || {
            process.assert_running("fedsync ui");
            process.logs().split_once('\n').map(|(url, _)| url.to_owned()).ok_or_else(|| process.logs())
        });
        let (address, root) = url.trim_start_matches("http://").split_once('/').expect("a URL with a path");
        Self { address: address.parse().expect("an address and a port"), root: format!("/{root}"), process, url }
    }

    /// A view, such as `source?name=fr/shop/web`.
    pub fn get(&self, view: &str) -> Reply {
        http_get(self.address, &format!("{}{view}", self.root))
    }

    /// Waits until the view's HTML contains `text`, and returns it.
    #[track_caller]
    pub fn wait(&self, view: &str, text: &str) -> String {
        wait_for(&format!("{text:?} in the view {view:?}"), || match self.get(view).text {
            html if html.contains(text) => Ok(html),
            html => Err(html),
        })
    }
}

impl Deref for Ui {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
