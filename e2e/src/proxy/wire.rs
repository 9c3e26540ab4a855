//! What a proxy's connections are like: their protocol, their speed and their latency.

use std::pin::Pin;
use std::time::Duration;

use anyhow::Result;
use futures::future::{BoxFuture, FutureExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

/// As many as kube-apiserver allows.
pub(crate) const STREAMS: u32 = 100;

#[derive(Clone, Copy)]
pub(super) struct Wire {
    /// The limit of HTTP/2 streams, or `None` for HTTP/1.
    pub streams: Option<u32>,
    pub pace: Option<Pace>,
}

#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub bits_per_second: u64,
    pub round_trip: Duration,
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

impl Default for Wire {
    fn default() -> Self {
        Self { streams: Some(STREAMS), pace: None }
    }
}

/// The stream as it is seen at the far end of a slow link, and the work that carries its bytes.
pub(super) fn paced(stream: TcpStream, pace: Option<Pace>) -> (Pin<Box<dyn Stream>>, BoxFuture<'static, Result<()>>) {
    let Some(pace) = pace else { return (Box::pin(stream), futures::future::ok(()).boxed()) };
    let (near, far) = tokio::io::duplex(64 << 10);
    let ((from_client, to_client), (from_server, to_server)) = (stream.into_split(), tokio::io::split(near));
    let both = futures::future::try_join(carry(from_client, to_server, pace), carry(from_server, to_client, pace));
    (Box::pin(far), both.map(|ended| ended.map(drop)).boxed())
}

async fn carry(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, pace: Pace) -> Result<()> {
    let (sent, mut on_the_way) = mpsc::unbounded_channel();
    let send = async move {
        let (mut buffer, mut free_at) = (vec![0; 64 << 10], Instant::now());
        while let length @ 1.. = from.read(&mut buffer).await? {
            let time = Duration::from_secs_f64(length as f64 * 8.0 / pace.bits_per_second as f64);
            free_at = free_at.max(Instant::now()) + time;
            sent.send((free_at + pace.round_trip / 2, buffer[..length].to_vec()))?;
            sleep_until(free_at - Duration::from_millis(10)).await;
        }
        anyhow::Ok(())
    };
    let deliver = async {
        while let Some((due, bytes)) = on_the_way.recv().await {
            sleep_until(due).await;
            to.write_all(&bytes).await?;
        }
        Ok(to.shutdown().await?)
    };
    tokio::try_join!(send, deliver).map(drop)
}
