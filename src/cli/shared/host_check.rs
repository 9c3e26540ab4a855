//! Asks the host every few seconds whether it answers, and whether a fedsync still renews its Lease.
//!
//! A watch that has gone silent looks like a fleet at rest, and so does a fleet without its daemon.

use std::time::Duration;

use futures::{StreamExt, stream::BoxStream};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::{host::Host, terminal::note};
use crate::{
    api::{agent::is_agents_namespace, marks},
    model::{Meta, Refusal, Resource, encode},
    runtime::Request,
    view::Leader,
};

const INTERVAL: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(4);
/// Longer than a standby takes to step in.
const SILENCE: Duration = Duration::from_secs(20);
/// The same for a renewal that is judged by the time in it, which is from another clock.
const SILENCE_BY_CLOCK: Duration = Duration::from_secs(60);
/// The same for a Lease that its holder has given up, which a standby takes at once.
const VACANCY: Duration = Duration::from_secs(5);

/// An error says why the host cannot be asked.
pub type HostCheck = Result<Leader, String>;

struct Prober {
    host: Host,
    may_list: bool,
    /// The Lease that was renewed last, and when that was seen to happen.
    seen: Option<(Value, Option<Instant>)>,
}

/// Warns if nothing keeps the statuses true, as far as the user can tell.
pub async fn warn_of_silence(host: &Host) {
    let leader = host_checks(host.clone()).next().await.and_then(Result::ok).unwrap_or_default();
    if let Some(doubt) = leader.doubt(Timestamp::now()) {
        note(format!("warning: this may be out of date: {doubt}"));
    }
}

/// The first at once, and then each that differs from the one before.
pub fn host_checks(host: Host) -> BoxStream<'static, HostCheck> {
    let next = async |(mut prober, last): (Prober, Option<HostCheck>)| loop {
        if last.is_some() {
            tokio::time::sleep(INTERVAL).await;
        }
        let host_check =
            prober.ask().await.map_err(|refusal| format!("{:#}", prober.host.refused(&Resource::leases(), refusal)));
        if host_check.is_err() {
            prober.host.client.reconnect();
        }
        if last.as_ref() != Some(&host_check) {
            return Some((host_check.clone(), (prober, Some(host_check))));
        }
    };
    futures::stream::unfold((Prober { host, may_list: true, seen: None }, None), next).boxed()
}

impl Prober {
    async fn ask(&mut self) -> Result<Leader, Refusal> {
        // While one leads, only its namespace need be looked at.
        let known = self.seen.as_ref().filter(|_| self.leader() == Leader::Running);
        let collection = Resource::leases().collection(known.map_or("", |(lease, _)| lease.namespace()));
        let labelled = format!("{collection}?resourceVersion=0&labelSelector={}", encode(marks::LEADER));
        let path = if self.may_list { labelled } else { "/version".into() };
        let mut reply = match self.host.client.json(Request::get(path).deadline(DEADLINE)).await {
            // It has answered, which is all that can be learned then.
            Err(refusal) if matches!(refusal.code(), Some(403 | 404)) => {
                (self.may_list, self.seen) = (false, None);
                return Ok(Leader::Unknown);
            }
            Err(refusal) => {
                self.seen = None;
                return Err(refusal);
            }
            Ok(reply) => reply,
        };
        self.seen = latest(&mut reply).map(|lease| match self.seen.take() {
            Some((earlier, at)) if renewed(&earlier) >= renewed(lease) => (lease.take(), at),
            earlier => (lease.take(), earlier.map(|_| Instant::now())),
        });
        Ok(self.leader())
    }

    fn leader(&self) -> Leader {
        let Some((lease, seen)) = &self.seen else { return Leader::Unknown };
        let since = renewed(lease).unwrap_or_default();
        let (silence, limit) = match seen {
            Some(at) => (at.elapsed(), SILENCE),
            None => (since.duration_until(Timestamp::now()).try_into().unwrap_or_default(), SILENCE_BY_CLOCK),
        };
        match silence > if lease["spec"]["holderIdentity"] == "" { VACANCY } else { limit } {
            true => Leader::Silent { lease: format!("{}/{}", lease.namespace(), lease.name()), since },
            false => Leader::Running,
        }
    }
}

/// The Lease of a list that was renewed last. An agent can give its own any label and any time.
fn latest(list: &mut Value) -> Option<&mut Value> {
    let leases = list.get_mut("items")?.as_array_mut()?.iter_mut();
    leases.filter(|lease| !is_agents_namespace(lease.namespace())).max_by_key(|lease| renewed(lease))
}

fn renewed(lease: &Value) -> Option<Timestamp> {
    lease["spec"]["renewTime"].as_str()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_agents_lease_is_never_taken_for_the_leaders() {
        let lease = |namespace: &str, year: u32| json!({"metadata": {"namespace": namespace}, "spec": {"renewTime": format!("{year}-01-01T00:00:00Z")}});
        let (old, own, forged) = (lease("old", 2025), lease("fedsync-system", 2026), lease("fedsync-member-eu", 2099));
        assert_eq!(latest(&mut json!({"items": [old, own, forged]})).cloned(), Some(own));
        assert_eq!(latest(&mut json!({"items": [forged]})), None);
    }
}
