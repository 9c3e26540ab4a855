//! Whether what an agent has said can be believed now. It goes by the host's clocks alone.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    agent::{
        format::{BEAT_EVERY, FORMAT, Heartbeat, SILENCE},
        refusals::safe_message,
    },
    api::{
        Reason,
        agent::{AgentStatus, namespace_of},
    },
    model::{Failure, Meta, Refusal, Scope},
};

/// After the host has been out of sight, an agent gets this long to find it again.
const RETURN: Duration = BEAT_EVERY.saturating_add(Duration::from_secs(5));
/// And this long to find the Lease that has just been made for it.
const FIRST_BEAT: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Liveness {
    heard: Option<LastHeartbeat>,
    /// For the watches of the Lease and of the reports.
    watches: [WatchState; 2],
    /// The last verdict was that it can be believed.
    is_believed: bool,
    /// Until then, silence is the host's fault.
    excused_until: Option<Instant>,
}

struct LastHeartbeat {
    beat: Heartbeat,
    lease: String,
    renewed: Value,
    /// When it stops counting as alive.
    ends: Instant,
    at: Timestamp,
}

#[derive(Default)]
enum WatchState {
    #[default]
    Unlisted,
    Clear,
    Failing(Refusal, Instant),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum AgentHealth {
    /// Nothing is said yet.
    #[default]
    Unknown,
    Alive,
    Down(Failure),
}

impl Liveness {
    /// A Lease that was `listed` may be old, or come from a backup.
    pub fn observe(&mut self, lease: &Value, is_listed: bool, (now, wall): (Instant, Timestamp)) {
        let Some(beat) = Heartbeat::read(lease) else { return };
        let renewed = lease["spec"]["renewTime"].clone();
        if self.heard.as_ref().is_some_and(|heard| heard.renewed == renewed && heard.beat == beat) {
            return;
        }
        // The API server dates each writer's last change, and the agent's own clock may be off.
        let time = |text: &Value| text.as_str()?.parse::<Timestamp>().ok();
        let written = lease["metadata"]["managedFields"].as_array().into_iter().flatten();
        let at = written.filter_map(|entry| time(&entry["time"])).max().or(time(&renewed)).unwrap_or_default();
        let at = if is_listed { at.min(wall) } else { wall };
        let mut ends = now + SILENCE.saturating_sub(wall.duration_since(at).unsigned_abs());
        if let Some(earlier) = &self.heard {
            ends = ends.max(earlier.ends);
        }
        self.heard = Some(LastHeartbeat { beat, lease: lease.uid().into(), renewed, ends, at });
    }

    /// There is no Lease, so no agent has had a chance to answer.
    pub fn miss_lease(&mut self, now: Instant) {
        self.excused_until.get_or_insert(now + FIRST_BEAT);
    }

    pub fn synced(&mut self, watch: usize, now: Instant) {
        if let WatchState::Failing(refusal, since) = std::mem::replace(&mut self.watches[watch], WatchState::Clear)
            && refusal.code() != Some(403)
            && self.heard.as_ref().is_some_and(|heard| heard.ends > since)
        {
            self.excused_until = Some(now + RETURN);
        }
    }

    pub fn failed(&mut self, watch: usize, refusal: Refusal, now: Instant) {
        if !matches!(&self.watches[watch], WatchState::Failing(known, _) if known.code() == refusal.code()) {
            let since = if let WatchState::Failing(_, since) = self.watches[watch] { since } else { now };
            self.watches[watch] = WatchState::Failing(refusal, since);
        }
    }

    pub fn beat(&self) -> Option<&Heartbeat> {
        self.heard.as_ref().map(|heard| &heard.beat)
    }

    pub fn last_seen(&self) -> Option<Timestamp> {
        self.heard.as_ref().map(|heard| heard.at)
    }

    pub fn status(&self) -> Option<AgentStatus> {
        self.heard.as_ref().map(|it| AgentStatus { id: it.lease.clone(), version: it.beat.version.clone() })
    }

    pub fn next_wakeup(&self, now: Instant) -> Option<Instant> {
        let blind = self
            .watches
            .iter()
            .filter_map(|it| if let WatchState::Failing(_, at) = it { Some(*at + SILENCE) } else { None });
        self.heard.iter().map(|heard| heard.ends).chain(self.excused_until).chain(blind).filter(|at| *at > now).min()
    }

    /// `reported` is the number of the latest report that has been read. One that comes back is believed only once the
    /// reports have caught up with its heartbeat, so that what it said before it went is never taken for news.
    pub fn judge(&mut self, member: &str, reported: u64, now: Instant) -> Option<AgentHealth> {
        let down = |reason, message: String| AgentHealth::Down(Failure::scoped(reason, Scope::Cluster, message));
        let (namespace, join) = (namespace_of(member), format!("`fedsync join {member} --agent`"));
        let is_silent = self.heard.as_ref().is_some_and(|heard| now >= heard.ends);
        let failing = self
            .watches
            .iter()
            .filter_map(|it| if let WatchState::Failing(why, at) = it { Some((why, at)) } else { None });
        let health = match (failing.max_by_key(|(why, _)| why.code() == Some(403)), &self.heard) {
            (Some((why, _)), _) if why.code() == Some(403) => down(
                Reason::CredentialsUnavailable,
                format!(
                    "fedsync may not read the namespace {namespace} on the host; {join} makes it and lets fedsync in"
                ),
            ),
            // It does not fail over for that.
            (Some((why, since)), _) if now >= *since + SILENCE || is_silent => down(
                Reason::ServerError,
                format!("the namespace {namespace} on the host cannot be followed: {}", safe_message(why)),
            ),
            _ if self.watches.iter().any(|watch| !matches!(watch, WatchState::Clear)) && !self.is_believed => {
                return None;
            }
            (_, None) if self.excused_until.is_some_and(|until| now < until) => return None,
            (_, None) => down(Reason::Unreachable, "its agent has never reached the host; is it installed?".into()),
            (_, Some(LastHeartbeat { beat, .. })) if !is_silent && !beat.formats.contains(&FORMAT) => {
                let (own, Heartbeat { version, formats, .. }) = (env!("CARGO_PKG_VERSION"), beat);
                let gap =
                    format!("its agent ({version}) reads the formats {formats:?}, and fedsync {own} writes {FORMAT}");
                down(Reason::VersionSkew, format!("{gap}; upgrade the older one"))
            }
            _ if is_silent && self.excused_until.is_some_and(|until| now < until) => {
                down(Reason::ServerError, "the host was out of sight, and the agent has not been heard since".into())
            }
            _ if is_silent => down(
                Reason::Unreachable,
                format!("its agent has sent no heartbeat for {} s or more", SILENCE.as_secs()),
            ),
            (_, Some(LastHeartbeat { beat, .. })) if !self.is_believed && reported < beat.reported => return None,
            _ => AgentHealth::Alive,
        };
        self.is_believed = health == AgentHealth::Alive;
        Some(health)
    }
}
