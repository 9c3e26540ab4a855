//! Writes the worker's answers to the host, and after them the heartbeat that vouches for them.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt, stream::BoxStream};
use serde_json::{Value, json};

use super::state::SharedState;
use crate::{
    agent::{
        format::{Answers, BEAT_EVERY, Envelope, Heartbeat, REPORT, REPORT_LIMIT, SUMMARY, lease_path},
        refusals::safe_message,
        slot::SecretSlot,
        throttle::{RETRY, Throttle},
    },
    api::{
        agent::{JOINED, PART, REPORTS, namespace_of},
        marks::JOINED_CLUSTER,
    },
    model::{Meta, Refusal, Resource},
    recovery::Backoff,
    runtime::{
        Client, Event, Request, Watch,
        clock::{self, WallClock},
        follow,
    },
};

const COST_OF_A_WRITE: Duration = Duration::from_millis(30);
const BEAT_DEADLINE: Duration = Duration::from_secs(5);
/// Heartbeats that are asked for come no closer than this.
const BEAT_SPACING: Duration = Duration::from_millis(250);

pub struct ReportSender<'a> {
    shared: &'a SharedState,
    host: Client,
    wall: WallClock,
    namespace: String,
    slots: [SecretSlot; REPORTS.len()],
    /// What the list in progress has named.
    listed: [Option<Value>; REPORTS.len()],
    number: u64,
    last_beat: Option<Instant>,
    throttle: Throttle,
    backoff: Backoff,
    /// What was last logged of a failure that goes on.
    failure: Option<String>,
}

impl<'a> ReportSender<'a> {
    pub fn new(member: &str, host: Client, wall: WallClock, shared: &'a SharedState) -> Self {
        let namespace = namespace_of(member);
        let slots = REPORTS.map(|name| SecretSlot::new(&namespace, name));
        let (listed, number, last_beat, throttle, backoff, failure) = Default::default();
        Self { shared, host, wall, namespace, slots, listed, number, last_beat, throttle, backoff, failure }
    }

    pub async fn run(mut self, member: &Client) -> Infallible {
        let mut has_warned = false;
        loop {
            match self.is_misplaced(member).await {
                Ok(false) => break,
                Ok(true) if std::mem::replace(&mut has_warned, true) => self.throttle.pause(BEAT_EVERY),
                Ok(true) => tracing::error!(
                    "this is not the cluster that was joined under this name, so no order is taken; \
                     check --name and --kubeconfig, or join again with --overwrite"
                ),
                Err(refusal) => self.note_failure(&refusal),
            }
            clock::until(Some(self.throttle.next())).await;
        }
        while let Err(refusal) = self.inherit().await {
            self.note_failure(&refusal);
            clock::until(Some(self.throttle.next())).await;
        }
        let (shared, mut events) = (self.shared, self.follow());
        loop {
            while let Some(Some(event)) = events.next().now_or_never() {
                self.observe(event);
            }
            shared.state().collect();
            let (has_unsent, confirmation) = {
                let state = shared.state();
                (state.has_unsent(), state.confirmation())
            };
            let work = has_unsent.then(clock::now).or(self.next_beat()).map(|due| due.max(self.throttle.next()));
            if work.is_some_and(|due| due <= clock::now()) {
                match Box::pin(self.work()).await {
                    Ok(()) => (self.backoff, self.failure) = Default::default(),
                    Err(refusal) => self.note_failure(&refusal),
                }
                continue;
            }
            tokio::select! {
                biased;
                (key, report) = shared.inbox.reports.recv() => shared.state().hear_report(key, report),
                (worker, summary) = shared.inbox.summaries.recv() => shared.state().hear_summary(worker, summary),
                Some(event) = events.next() => self.observe(event),
                () = shared.for_reporter.notified() => {}
                () = clock::until(work.into_iter().chain(confirmation.err().flatten()).min()) => {}
            }
        }
    }

    fn watch(&self) -> Watch {
        let (namespace, labels) = (self.namespace.as_str().into(), format!("{PART}={REPORT}"));
        Watch { namespace, labels, ..Watch::all(Resource::secrets()) }
    }

    fn follow(&self) -> BoxStream<'static, Event> {
        follow(self.host.clone(), Watch { metadata_only: true, ..self.watch() }, |_, _| {})
    }

    /// Whether `join` has noted another cluster. Its orders, with their Secrets, must not be kept in this one.
    async fn is_misplaced(&self, member: &Client) -> Result<bool, Refusal> {
        let (secrets, namespaces) = (Resource::secrets(), Resource::namespaces());
        let get = Request::get(secrets.object(&self.namespace, JOINED)).metadata_only();
        let joined = self.host.find(get, &secrets, JOINED).await?;
        let Some(joined) = joined.as_ref().and_then(|it| it.annotation(JOINED_CLUSTER)) else { return Ok(false) };
        match member.object(Request::get(namespaces.object("", "kube-system")).metadata_only()).await {
            Err(refusal) if refusal.code() == Some(403) => Ok(false),
            own => Ok(own?.uid() != joined),
        }
    }

    /// Reads what the last process has reported. It knew more of its prunes than the orders say.
    async fn inherit(&mut self) -> Result<(), Refusal> {
        let mut list = self.host.list_each(self.watch(), None);
        let (mut summary, mut answers) = (None, <[Answers; REPORTS.len()]>::default());
        while let Some(secret) = list.next().await? {
            match place_of(&secret).zip(Envelope::read(&secret).ok().flatten()) {
                Some((SUMMARY, envelope)) => summary = envelope.open(REPORT_LIMIT).ok().flatten(),
                Some((place, envelope)) => answers[place] = envelope.open(REPORT_LIMIT).unwrap_or_default(),
                None => {}
            }
        }
        self.shared.state().inherit(summary, answers);
        self.shared.for_receiver.notify_one();
        Ok(())
    }

    fn observe(&mut self, event: Event) {
        let mut state = self.shared.state();
        match event {
            Event::Listing => self.listed = Default::default(),
            Event::Listed(secret) => {
                place_of(&secret).into_iter().for_each(|at| self.listed[at] = Some(secret.clone()))
            }
            Event::Synced => {
                for (place, (slot, secret)) in self.slots.iter_mut().zip(&mut self.listed).enumerate() {
                    slot.set(secret.take().as_ref());
                    state.mark_unsent(place);
                }
            }
            Event::Changed(ref secret) | Event::Deleted(ref secret) => {
                let Some(place) = place_of(secret) else { return };
                let (slot, is_there) = (&mut self.slots[place], matches!(event, Event::Changed(_)));
                let before = slot.edition();
                if is_there {
                    slot.observe(secret)
                } else {
                    slot.set(None)
                }
                if before.is_none() || before != slot.edition() {
                    state.mark_unsent(place);
                }
                // The host has only just made it, and was waited for.
                if is_there && slot.edition().is_none() {
                    self.throttle = Throttle::default();
                }
            }
            Event::Failed(_) => {}
        }
    }

    /// `None` while the host would take the last process's reports for this one's, or no new order would arrive.
    fn next_beat(&self) -> Option<Instant> {
        let state = self.shared.state();
        state.confirmation().ok().filter(|()| state.sees_host && !state.has_lost_host)?;
        let pause = if state.is_asked_for { BEAT_SPACING } else { BEAT_EVERY };
        Some(self.last_beat.map_or_else(clock::now, |last| last + pause))
    }

    async fn work(&mut self) -> Result<(), Refusal> {
        let is_beat_due = self.next_beat().is_some_and(|due| due <= clock::now());
        let mut places = self.shared.state().take_unsent();
        while let Some(place) = places.first().copied() {
            if let Err(refusal) = self.send(place).await {
                places.into_iter().for_each(|place| self.shared.state().mark_unsent(place));
                return Err(refusal);
            }
            places.remove(&place);
        }
        if is_beat_due { self.beat().await } else { Ok(()) }
    }

    /// One at a time, so that whoever has seen a number has seen all before it.
    async fn send(&mut self, place: usize) -> Result<(), Refusal> {
        self.slots[place].settle(&self.host).await?;
        self.number = self.number.max(self.latest_number());
        self.shared.state().collect();
        let (envelope, kinds) = self.shared.state().seal(place, self.number + 1);
        let slot = &mut self.slots[place];
        if slot.edition().is_none_or(|stored| stored.digest != envelope.edition.digest) {
            self.number += 1;
            self.throttle.spend(COST_OF_A_WRITE);
            slot.write(&self.host, &envelope, &json!({PART: REPORT})).await?;
        }
        kinds.into_iter().for_each(|kinds| self.shared.state().note_kinds_sent(kinds));
        Ok(())
    }

    async fn beat(&mut self) -> Result<(), Refusal> {
        let (taken, was_asked_for) = {
            let mut state = self.shared.state();
            (state.taken.unwrap_or_default(), std::mem::take(&mut state.is_asked_for))
        };
        let (sent, patch) = (clock::now(), Heartbeat::new(taken, self.latest_number()).patch(self.wall.read()));
        let request = Request::merge_patch(lease_path(&self.namespace), &patch).metadata_only();
        let outcome = self.host.object(request.deadline(BEAT_DEADLINE)).await;
        match outcome {
            Ok(_) => self.last_beat = Some(sent),
            Err(_) => self.shared.state().is_asked_for |= was_asked_for,
        }
        outcome.map(drop)
    }

    fn latest_number(&self) -> u64 {
        self.slots.iter().filter_map(SecretSlot::edition).map(|edition| edition.number).max().unwrap_or_default()
    }

    fn note_failure(&mut self, refusal: &Refusal) {
        self.throttle.pause(self.backoff.next_delay(RETRY));
        if refusal.code().is_none() {
            self.host.reconnect();
            self.shared.state().has_lost_host = true;
            self.shared.for_receiver.notify_one();
        }
        let error = safe_message(refusal);
        if refusal.code() != Some(409) && self.failure.replace(error.clone()).as_ref() != Some(&error) {
            let hint =
                if refusal.code() == Some(404) { "; does the host's config have `agent: true` for it?" } else { "" };
            tracing::warn!(error, "cannot report to the host{hint}");
        }
    }
}

fn place_of(secret: &Value) -> Option<usize> {
    REPORTS.iter().position(|name| *name == secret.name())
}
