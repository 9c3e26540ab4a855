//! Turns Unix signals into things to wait for.

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};

pub struct ProcessSignals {
    stopping: watch::Sender<bool>,
    hangups: watch::Sender<()>,
}

/// Each holder hears of each SIGHUP.
#[derive(Clone)]
pub struct Hangups(watch::Receiver<()>);

impl ProcessSignals {
    pub fn listen() -> std::io::Result<Self> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut hangup = signal(SignalKind::hangup())?;
        let signals = Self { stopping: watch::Sender::new(false), hangups: watch::Sender::new(()) };
        let (stopping, hangups) = (signals.stopping.clone(), signals.hangups.clone());
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    Some(()) = hangup.recv() => hangups.send_replace(()),
                    _ = terminate.recv() => break,
                    _ = interrupt.recv() => break,
                }
            }
            stopping.send_replace(true);
        });
        Ok(signals)
    }

    /// Ends once SIGTERM or SIGINT has come.
    pub async fn stop(&self) {
        self.stopping.subscribe().wait_for(|stopping| *stopping).await.ok();
    }

    pub fn hangups(&self) -> Hangups {
        Hangups(self.hangups.subscribe())
    }
}

impl Hangups {
    /// For one who hears of none.
    pub fn none() -> Self {
        Self(watch::channel(()).1)
    }

    /// For a new listener, which does not hear of earlier signals.
    pub fn subscribe(&self) -> Self {
        let mut receiver = self.0.clone();
        receiver.mark_unchanged();
        Self(receiver)
    }

    pub async fn next(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}
