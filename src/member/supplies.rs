//! Gets a request on an object what it needs before it is sent: its memory, and its body.

use bytes::Bytes;

use super::job::{Content, ObjectJob};
use crate::runtime::{Charge, MemoryAccount, Offload, Use};

/// What a request takes, whatever its object.
const REQUEST_COST: usize = 32 << 10;
/// While it is written, an object is in memory about this many times: as text and as a tree, going and coming back.
const COPIES: usize = 10;
const LARGE: usize = 1 << 20;

/// `None` if the worker has recalled the request meanwhile.
pub async fn supply(job: &ObjectJob, account: &MemoryAccount, offload: &Offload) -> Option<(Charge, Bytes)> {
    tokio::select! {
        biased;
        () = job.recalled.notified() => None,
        supplied = charge_and_body(job, account, offload) => supplied,
    }
}

async fn charge_and_body(job: &ObjectJob, account: &MemoryAccount, offload: &Offload) -> Option<(Charge, Bytes)> {
    let Content { json, tree, recipe, .. } = &job.content;
    let cost = REQUEST_COST + COPIES * tree;
    if cost <= LARGE && recipe.is_none() {
        return Some((account.charge(Use::SmallWrite, cost).await, json.clone()));
    }
    let share = if cost <= LARGE { Use::SmallWrite } else { Use::LargeWrite };
    // In this order, whoever has the source's turn waits for no single member.
    let allowed = account.allow(share, cost).await;
    let _turn = offload.turn(&job.source).await;
    let charge = account.budget().charge(share, cost).await.with(allowed);
    let json = match recipe.as_ref().map(|recipe| (recipe, recipe.take_body(&job.key))) {
        None => json.clone(),
        Some((_, Some(json))) => json,
        Some((recipe, None)) => Box::pin(recipe.make_body(&job.key)).await?,
    };
    Some((charge, json))
}
