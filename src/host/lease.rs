//! Leader election through a Lease.
//!
//! No process compares its clock with another's. A standby takes the Lease once it has itself
//! seen it unchanged for [`DURATION`]. The leader gives up [`RENEW_DEADLINE`] after it *sent* the
//! last renewal that succeeded, which is before any standby can have seen that renewal.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    api::{agent::KEPT_BY, marks},
    model::{Meta, Refusal, Resource},
    runtime::{Client, Request},
};

const DURATION: Duration = Duration::from_secs(15);
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(400);
/// Short enough that a renewal which hangs leaves time for another.
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

/// One process's part in the election.
pub struct Lease {
    client: Client,
    namespace: String,
    name: String,
    identity: String,
    label: (&'static str, String),
    /// The Lease as last read or written, and when it was first seen so.
    seen: Option<(Value, Instant)>,
    /// When the last write that succeeded was sent.
    renewed: Instant,
}

#[derive(Debug, thiserror::Error)]
pub enum Lost {
    #[error("lost the lease: it could not be renewed for {}s: {}", RENEW_DEADLINE.as_secs(), .cause)]
    Expired {
        /// The HTTP status of the last refusal, if there was an answer.
        code: Option<u16>,
        cause: String,
    },
    #[error("lost the lease to {0:?}")]
    Taken(String),
}

enum Outcome {
    Ours,
    HeldBy(String),
}

impl Lease {
    pub fn new(client: Client, namespace: &str, federation: &str) -> Self {
        let machine = std::env::var("POD_NAME").or_else(|_| std::env::var("HOSTNAME"));
        Self {
            client,
            namespace: namespace.into(),
            name: format!("fedsync-{federation}"),
            identity: format!("{}_{:016x}", machine.as_deref().unwrap_or("fedsync"), rand::random::<u64>()),
            label: (marks::LEADER, "true".into()),
            seen: None,
            renewed: Instant::now(),
        }
    }

    /// For the replicas of a member's agent. A pod runs one process at a time, so its next one need not wait for the last.
    pub fn of_agent(client: Client, namespace: &str, member: &str) -> Self {
        let lease = Self::new(client, namespace, &format!("agent-{member}"));
        let pod = std::env::var("POD_NAME").ok().filter(|name| !name.is_empty());
        Self { label: (KEPT_BY, member.into()), identity: pod.unwrap_or(lease.identity.clone()), ..lease }
    }

    /// Waits until this process leads. `standing_by` is told after each try whether another was seen to.
    pub async fn acquire(&mut self, standing_by: impl Fn(bool)) {
        let mut logged = String::new();
        loop {
            match self.contend().await {
                Ok(Outcome::Ours) => return tracing::info!(identity = self.identity, "became the leader"),
                Ok(Outcome::HeldBy(leader)) => {
                    standing_by(true);
                    if leader != logged {
                        tracing::info!(leader, "standing by");
                        logged = leader;
                    }
                }
                // Another standby was quicker.
                Err(refusal) if refusal.code() == Some(409) => {}
                Err(refusal) => {
                    standing_by(false);
                    let error = refusal.to_string();
                    if error != logged {
                        tracing::warn!(namespace = self.namespace, lease = self.name, error, "cannot take the lease");
                        logged = error;
                    }
                }
            }
            sleep(POLL_EVERY).await;
        }
    }

    /// Renews the Lease for as long as it can. When this returns, all writes must stop at once.
    pub async fn hold(&mut self) -> Lost {
        let mut pause = RENEW_EVERY;
        let mut refused: Option<Refusal> = None;
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renewal = async {
                sleep(pause).await;
                self.contend().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Ok(Outcome::Ours)) => (pause, refused) = (RENEW_EVERY, None),
                Ok(Ok(Outcome::HeldBy(other))) => return Lost::Taken(other),
                Ok(Err(refusal)) => (pause, refused) = (POLL_EVERY, Some(refusal)),
                Err(_) => {
                    let cause = refused.as_ref().map_or("no answer in time".into(), Refusal::to_string);
                    return Lost::Expired { code: refused.and_then(|refusal| refusal.code()), cause };
                }
            }
        }
    }

    /// Lets a standby take over at once, if the Lease is ours. Call it only after all writes have stopped.
    pub async fn release(self) {
        let release = async {
            loop {
                match self.vacate().await {
                    // A renewal that was abandoned has landed meanwhile.
                    Err(refusal) if refusal.code() == Some(409) => {}
                    outcome => return outcome,
                }
            }
        };
        if !matches!(timeout(RELEASE_DEADLINE, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot release the lease; if it is ours, it will expire");
        }
    }

    async fn vacate(&self) -> Result<(), Refusal> {
        let Some(mut lease) = self.read().await?.filter(|lease| holder(lease) == self.identity) else { return Ok(()) };
        lease["spec"]["holderIdentity"] = json!("");
        self.send(Request::put(self.path(), &lease)).await.map(drop)
    }

    /// Takes or renews the Lease, unless another process holds it.
    async fn contend(&mut self) -> Result<Outcome, Refusal> {
        let current = self.read().await?;
        if let Some(lease) = &current
            && self.seen.as_ref().is_none_or(|(seen, _)| seen.resource_version() != lease.resource_version())
        {
            self.seen = Some((lease.clone(), Instant::now()));
        }
        // If the Lease was deleted, its last holder may still be writing, so what was seen stands.
        if let Some((lease, since)) = &self.seen
            && !["", &self.identity].contains(&holder(lease))
            && since.elapsed() < DURATION
        {
            return Ok(Outcome::HeldBy(holder(lease).into()));
        }
        let request = match current {
            Some(lease) => Request::put(self.path(), &self.claimed(lease)),
            None => {
                let metadata = json!({"name": self.name, "namespace": self.namespace});
                let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
                Request::post(Resource::leases().collection(&self.namespace), &self.claimed(lease))
            }
        };
        let sent = Instant::now();
        self.seen = Some((self.send(request).await?, sent));
        self.renewed = sent;
        Ok(Outcome::Ours)
    }

    /// `lease` keeps its resourceVersion, so of two that claim it only one succeeds.
    fn claimed(&self, mut lease: Value) -> Value {
        lease["metadata"]["labels"][self.label.0] = json!(self.label.1);
        let now = json!(format!("{:.6}", jiff::Timestamp::now()));
        let transitions = lease["spec"]["leaseTransitions"].as_i64();
        let (acquired, transitions) = if holder(&lease) == self.identity {
            (&lease["spec"]["acquireTime"], transitions.unwrap_or(0))
        } else {
            (&now, transitions.map_or(0, |count| count.saturating_add(1).min(i32::MAX.into())))
        };
        lease["spec"] = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": DURATION.as_secs(),
            "acquireTime": acquired,
            "renewTime": now,
            "leaseTransitions": transitions,
        });
        lease
    }

    async fn read(&self) -> Result<Option<Value>, Refusal> {
        self.client.find(Request::get(self.path()).deadline(REQUEST_DEADLINE), &Resource::leases(), &self.name).await
    }

    async fn send(&self, request: Request) -> Result<Value, Refusal> {
        self.client.object(request.deadline(REQUEST_DEADLINE)).await
    }

    fn path(&self) -> String {
        Resource::leases().object(&self.namespace, &self.name)
    }
}

fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}
