//! A watch that starts again whenever it fails.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream::BoxStream};
use rand::{SeedableRng, rngs::SmallRng};

use super::{client::Client, clock, list::Watch, watch::Event};
use crate::{
    model::{Refusal, Retry, fingerprint},
    recovery::Restarts,
};

/// These watches are of the host, and all else waits for them.
const RESTART: Retry = Retry { initial: Duration::from_millis(200), max: Duration::from_secs(3) };

/// Never ends: after [`Event::Failed`] and a backoff comes a new list. `on_failure` is also told how many
/// failures in a row that makes, so that it can log a run of them once. Cancelling a wait loses nothing.
pub fn follow(
    client: Client,
    watch: Watch,
    on_failure: impl Fn(&Refusal, u32) + Send + 'static,
) -> BoxStream<'static, Event> {
    // The jitter differs between watches, yet a simulation repeats.
    let rng = SmallRng::seed_from_u64(fingerprint(&watch));
    let state = Following { events: None, start: clock::now(), client, watch, restarts: Restarts::default(), rng };
    let events = futures::stream::unfold(state, |mut state| async move {
        let event = state.next().await;
        Some(((event, state.restarts.failures()), state))
    });
    let told = events.map(move |(event, failures)| {
        if let Event::Failed(refusal) = &event {
            on_failure(refusal, failures);
        }
        event
    });
    told.boxed()
}

struct Following {
    client: Client,
    watch: Watch,
    events: Option<BoxStream<'static, Event>>,
    /// When the present run started, or the next one will.
    start: Instant,
    restarts: Restarts,
    rng: SmallRng,
}

impl Following {
    async fn next(&mut self) -> Event {
        if self.events.is_none() && self.start > clock::now() {
            tokio::time::sleep_until(self.start.into()).await;
        }
        let events = self.events.get_or_insert_with(|| self.client.watch(&self.watch, None));
        let event = events.next().await.unwrap_or_else(|| Event::Failed(Refusal::Transport("the watch ended".into())));
        match &event {
            Event::Synced => self.restarts.listed(),
            Event::Failed(refusal) => {
                self.events = None;
                self.start =
                    self.restarts.failed(self.start, clock::now(), refusal.retry_after(), RESTART, &mut self.rng);
            }
            _ => {}
        }
        event
    }
}
