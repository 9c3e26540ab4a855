//! Reserves loopback ports, so that a server can stop and come back on the same one.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

use tokio::net::TcpStream;
use tokio::task::{JoinHandle, JoinSet};

use crate::http::RUNTIME;
use crate::wait_for;

/// Below the range that the kernel hands to outgoing connections.
const PORTS: Range<u16> = 12000..32000;

/// A TCP port that no other harness on this machine takes until this is dropped.
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number serves as a lock that the kernel frees when we die.
    _claim: UdpSocket,
}

impl Port {
    /// Finds a free port.
    pub fn reserve() -> Self {
        (0..1000)
            .find_map(|_| {
                let address = SocketAddr::from((Ipv4Addr::LOCALHOST, rand::random_range(PORTS)));
                let claim = UdpSocket::bind(address).ok()?;
                TcpListener::bind(address).ok()?;
                Some(Self { address, _claim: claim })
            })
            .expect("a free loopback port")
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves each connection until the result is aborted. One that outlived its server would answer for the next
    /// server on this port, since clients reuse connections by address.
    pub(crate) fn serve<F: Future<Output: Send> + Send + 'static>(
        &self,
        serve: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> JoinHandle<()> {
        let listener = self.listen();
        RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(stream));
                while connections.try_join_next().is_some() {}
            }
        })
    }

    pub(crate) fn listen(&self) -> tokio::net::TcpListener {
        // A child between fork and exec may hold the previous socket for an instant.
        wait_for("a reserved port to be free", || {
            RUNTIME.block_on(tokio::net::TcpListener::bind(self.address)).map_err(|error| error.to_string())
        })
    }
}
