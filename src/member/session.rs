//! Whether the member may be worked on: it answers, and the host has admitted the cluster that was found.

use std::time::Instant;

use super::{connection::Connection, context::Context, flapping::Flapping, job::Identity};
use crate::{
    api::Reason,
    model::{Failure, Scope},
    protocol::{Admission, AgentRecord},
};

#[derive(Default)]
pub struct Session {
    connection: Connection,
    /// The cluster that everything the worker knows was learnt from.
    identity: Option<Identity>,
    online: bool,
    /// Why the member is not ready, and since when. New credentials take it offline without one.
    outage: Option<(Failure, Instant)>,
    flapping: Flapping,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SessionChange {
    WentOnline,
    WentOffline,
    /// Another cluster answers under the member's name.
    Replaced,
    Upgraded,
    OutageChanged,
}

impl Session {
    pub fn is_online(&self) -> bool {
        self.online
    }

    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
    }

    pub fn outage(&self) -> Option<&(Failure, Instant)> {
        self.outage.as_ref()
    }

    /// Why a member that answers does not count as ready yet.
    pub fn held_down(&self) -> Option<&Failure> {
        self.flapping.held_down().map(|(failure, _)| failure)
    }

    /// When the sources that are at rest are to hear of the outage.
    pub fn outage_is_news_at(&self) -> Option<Instant> {
        self.outage.as_ref().map(|(failure, since)| *since + self.flapping.grace(failure))
    }

    pub fn end_hold(&mut self, now: Instant) {
        self.flapping.forgive(now);
    }

    pub fn tick(&mut self, now: Instant) -> Vec<SessionChange> {
        Vec::from_iter(self.flapping.tick(now).then_some(SessionChange::OutageChanged))
    }

    /// There are new credentials, or `problem` says why there are none.
    pub fn handle_credentials(&mut self, cx: &Context, problem: Option<Failure>) -> Vec<SessionChange> {
        self.connection.credentials_changed(cx.now, problem);
        self.update(cx)
    }

    pub fn handle_probe(&mut self, cx: &Context, number: u64, result: Result<Identity, Failure>) -> Vec<SessionChange> {
        if let Some((failure, _)) = self.outage.as_ref().filter(|_| result.is_err()) {
            cx.metrics.retry(failure.reason, "backoff");
        }
        self.connection.handle_probe(cx.now, number, result);
        self.update(cx)
    }

    /// Brings a probe forward if the failure may concern the whole member.
    pub fn suspect(&mut self, now: Instant, failure: &Failure) {
        if failure.scope == Scope::Cluster || matches!(failure.reason, Reason::ServerError | Reason::Unknown) {
            self.probe_soon(now);
        }
    }

    pub fn probe_soon(&mut self, now: Instant) {
        self.connection.suspect(now);
    }

    pub fn poll_probe(&mut self, now: Instant) -> Option<u64> {
        self.connection.poll_probe(now)
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        self.connection.next_wakeup().into_iter().chain(self.flapping.held_down().map(|(_, until)| until)).min()
    }

    /// Follows the last probe and the host's admission.
    pub fn update(&mut self, cx: &Context) -> Vec<SessionChange> {
        let mut changes = Vec::new();
        if let Some(found) = self.connection.identity().cloned() {
            match self.identity.replace(found.clone()) {
                Some(known) if !known.uid.is_empty() && !found.uid.is_empty() && known.uid != found.uid => {
                    tracing::warn!(uid = found.uid, "another cluster answers under this name; starting afresh");
                    changes.extend(self.set_online(false));
                    changes.push(SessionChange::Replaced);
                }
                Some(known) if known.version != found.version => changes.push(SessionChange::Upgraded),
                _ => {}
            }
        }
        let uid = self.connection.identity().map(|identity| identity.uid.as_str());
        let (admitted, duplicate) = match &cx.control.admission {
            _ if uid == Some("") => (true, None),
            Admission::Granted { uid: granted } => (uid == Some(granted), None),
            Admission::Duplicate { uid: refused, other } if uid == Some(refused) => {
                let message = format!("this cluster is already registered as {other:?}; remove one of the two entries");
                (false, Some(Failure::scoped(Reason::DuplicateCluster, Scope::Cluster, message)))
            }
            _ => (false, None),
        };
        let name = cx.member();
        let former_agent = (cx.control.agent == AgentRecord::Stored).then(|| {
            let cure = format!("if it cannot answer, uninstall it and run `fedsync unjoin {name} --only agent`");
            Failure::scoped(Reason::AgentRemains, Scope::Cluster, format!("its former agent has not let go; {cure}"))
        });
        let admitted = admitted && cx.control.agent == AgentRecord::None;
        let failure = former_agent.or(self.connection.failure().cloned()).or(duplicate);
        if failure.is_some() || admitted {
            changes.extend(self.set_outage(cx, failure));
        }
        changes.extend(self.set_online(admitted));
        changes
    }

    fn set_outage(&mut self, cx: &Context, failure: Option<Failure>) -> Option<SessionChange> {
        let failure = failure.map(|failure| self.flapping.went_down(cx.now, &failure));
        if failure.as_ref() == self.outage.as_ref().map(|(known, _)| known) {
            return None;
        }
        let before = self.outage.take();
        if let Some(failure) = failure {
            tracing::warn!(reason = %failure.reason, detail = %failure.message, "member is not ready");
            cx.metrics.error(failure.reason);
            self.outage = Some((failure, before.map_or(cx.now, |(_, since)| since)));
        } else if let Some((failure, since)) = before {
            self.flapping.came_back(cx.now);
            match self.flapping.held_down().map(|(_, until)| (until - cx.now).as_secs()) {
                Some(seconds) => tracing::info!(seconds, "member answers again, and is held down since it flaps"),
                None => tracing::info!(reason = %failure.reason, "member is ready again"),
            }
            cx.metrics.retry(failure.reason, "signal");
            cx.metrics.recovered(failure.reason, cx.now - since);
        }
        Some(SessionChange::OutageChanged)
    }

    fn set_online(&mut self, online: bool) -> Option<SessionChange> {
        let change = if online { SessionChange::WentOnline } else { SessionChange::WentOffline };
        (std::mem::replace(&mut self.online, online) != online).then_some(change)
    }
}
