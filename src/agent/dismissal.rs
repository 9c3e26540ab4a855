//! Tells a member's former agent to let go, and finds out whether it has.

use std::time::Duration;

use super::{
    format::{Envelope, Head, Heartbeat, OrderSet, PackParts, lease_path},
    order_store::OrderStore,
};
use crate::{
    api::agent::{AGENT, AgentStatus, REPORTS, namespace_of},
    model::{Meta, Refusal, Resource},
    runtime::{Client, Request},
};

/// An agent that is there answers within these pauses, so that a move shows no failure.
const PAUSES: [u64; 5] = [50, 100, 200, 400, 600];

#[derive(Debug)]
pub enum Dismissed {
    /// It has let go, or never had orders.
    Done,
    Remains(AgentStatus),
}

/// It can be repeated. The first time waits a moment for the answer, and writes even over an earlier release, so that
/// no orders which are still on their way can land.
pub async fn dismiss(client: &Client, member: &str, is_first: bool) -> Result<Dismissed, Refusal> {
    let (mut order_store, namespace) = (OrderStore::on_host(client.clone(), member), namespace_of(member));
    let contents = order_store.read().await?;
    let is_release =
        |head: &Envelope| !is_first && Head::open(head, &contents.parts).is_ok_and(|head| head.settings.is_none());
    let mut release = contents.head.clone().and_then(Result::ok).filter(is_release).map(|head| head.edition);
    let mut pauses = PAUSES.iter().filter(|_| is_first);
    loop {
        let lease = client.find(Request::get(lease_path(&namespace)), &Resource::leases(), AGENT).await?;
        let beat = lease.as_ref().and_then(Heartbeat::read);
        let taken = beat.as_ref().map(|beat| beat.taken).unwrap_or_default();
        if release == Some(taken) || (contents.head.is_none() && beat.is_none()) {
            break;
        }
        if release.is_none_or(|release| taken.outranks(release)) {
            let number = taken.number.max(order_store.edition().unwrap_or_default().number) + 1;
            let head = Envelope::new(number, &Head::default());
            release = Some(head.edition);
            order_store.write(&OrderSet { head, parts: PackParts::new() }).await?;
            order_store.sweep(&PackParts::new()).await?;
        }
        let Some(pause) = pauses.next() else {
            let id = lease.as_ref().map_or("unknown", Meta::uid).into();
            return Ok(Dismissed::Remains(AgentStatus { id, version: beat.map(|it| it.version).unwrap_or_default() }));
        };
        tokio::time::sleep(Duration::from_millis(*pause)).await;
    }
    // What it has said would be taken for the word of the next agent.
    if release.is_some() {
        order_store.sweep(&PackParts::new()).await?;
        let secrets = Resource::secrets();
        futures::future::try_join_all(REPORTS.map(|name| client.discard(&secrets, &namespace, name))).await?;
    }
    Ok(Dismissed::Done)
}
