//! Covers the share of a member in trouble with extra replicas elsewhere, and takes them back.
//!
//! A member that has failed over is still asked for its replicas. That is how it can prove to be
//! Ready before the extras go, and why one that is short of quota does not recover merely by being
//! relieved, only to be loaded again.

use std::{collections::HashMap, time::Duration};

use super::{
    input::{Clock, Gate, Input, Member, Reach, ReachCounts},
    split::{ShareClaim, apportion, check_fit, sum},
};
use crate::{
    api::{Reason, Replicas, ShareStatus, State},
    model::{Cluster, Failure, SourceKey},
    source::settings::{self, check_replicas},
};

/// One member's part while it is being worked out.
struct Part {
    status: ShareStatus,
    claim: ShareClaim,
    /// Its share differs from the stored one, so what it last said was about another number.
    resized: bool,
    /// It can be written to, so it can be given extras.
    open: bool,
}

/// The replicas that the member is asked to run.
pub fn asked(status: &ShareStatus) -> u32 {
    status.share.saturating_add(status.extra)
}

/// The replicas for each of `placed`, in order. `stored` is the source's `status.split`, if it has
/// one; a failover that it records stands.
pub fn shares(
    source: &SourceKey,
    replicas: &Replicas,
    total: u32,
    placed: &[&Cluster],
    stored: &[ShareStatus],
) -> Result<Vec<u32>, Failure> {
    check_replicas(replicas)?;
    let mut parts = parts(source, replicas, total, placed, stored)?;
    cover(&mut parts);
    Ok(parts.iter().map(|part| asked(&part.status)).collect())
}

pub(super) fn advance(
    input: &Input<'_>,
    replicas: &Replicas,
    total: u32,
    gates: &[Gate],
    clock: &mut Clock,
) -> Result<Vec<ShareStatus>, Failure> {
    let placed: Vec<&Cluster> = input.members.iter().map(|member| member.cluster).collect();
    let mut parts = parts(input.source, replicas, total, &placed, input.split)?;
    if let Some(after) = settings::failover_after(replicas)? {
        for ((part, member), gate) in parts.iter_mut().zip(input.members).zip(gates) {
            part.open = !member.suspended && (*gate == Gate::Open || member.is_repaired);
            let sign = ReplicaHealth::of(member, gate, part.resized);
            observe(&mut part.status, sign, input.reach_counts, after, clock);
        }
        cover(&mut parts);
    }
    Ok(parts.into_iter().map(|part| part.status).collect())
}

/// Splits the total by the weights, and carries the stored failover over.
fn parts(
    source: &SourceKey,
    replicas: &Replicas,
    total: u32,
    placed: &[&Cluster],
    stored: &[ShareStatus],
) -> Result<Vec<Part>, Failure> {
    let stored: HashMap<&str, &ShareStatus> = stored.iter().map(|status| (&*status.name, status)).collect();
    let stored_for = |cluster: &Cluster| stored.get(&*cluster.name).copied();
    let claim =
        |cluster| ShareClaim::new(source, replicas, cluster, stored_for(cluster).map_or(0, |status| status.share));
    let claims: Vec<ShareClaim> = placed.iter().copied().map(claim).collect();
    check_fit(total, &claims)?;
    let parts = apportion(total, &claims).into_iter().zip(claims).zip(placed).map(|((share, claim), cluster)| {
        let carried = stored_for(cluster).filter(|_| replicas.failover_after.is_some()).cloned().unwrap_or_default();
        let extra = if claim.weight == 0 { 0 } else { carried.extra.min(claim.max.saturating_sub(share)) };
        let status = ShareStatus { name: cluster.name.clone(), share, extra, ..carried };
        Part { status, claim, resized: share != claim.current, open: true }
    });
    Ok(parts.collect())
}

/// What a member shows of its ability to run its replicas.
#[derive(Clone, Copy, PartialEq)]
enum ReplicaHealth {
    Unknown,
    Ready,
    Trouble,
    /// Not Ready, for a reason that moving replicas would not cure.
    Other,
}

impl ReplicaHealth {
    fn of(member: &Member<'_>, gate: &Gate, resized: bool) -> Self {
        if member.reach == Reach::Down {
            return Self::Trouble;
        }
        let waits = member.suspended || (matches!(gate, Gate::Wait(_)) && !member.is_repaired);
        if member.reach == Reach::Flapping || (member.reach == Reach::Up && waits) {
            return Self::Other;
        }
        let Some(result) = member.result.or(member.repair_result).filter(|_| !resized) else { return Self::Unknown };
        match (result.state, result.cause.as_ref().map(|cause| cause.reason)) {
            _ if result.ready => Self::Ready,
            // Written, and still short of quota: it is the pods that are refused.
            (State::Synced, Some(Reason::QuotaExceeded)) | (_, Some(Reason::Unreachable)) => Self::Trouble,
            _ => Self::Other,
        }
    }
}

/// A member changes sides, either way, only after showing the same sign for all of `after`.
fn observe(
    status: &mut ShareStatus,
    sign: ReplicaHealth,
    reach_counts: ReachCounts,
    after: Duration,
    clock: &mut Clock,
) {
    let awaited = if status.failed_over { ReplicaHealth::Ready } else { ReplicaHealth::Trouble };
    if reach_counts.is_cut_off() {
        // Or the last member to be seen again after a partition would fail over on the spot.
        status.since = None;
    } else if sign == awaited {
        let since = *status.since.get_or_insert(clock.now);
        if clock.has_passed(since, after) && !reach_counts.may_be_cut_off() {
            status.failed_over = !status.failed_over;
            status.since = None;
        }
    } else if sign != ReplicaHealth::Unknown {
        status.since = None;
    }
}

/// Sets the extras so that the members in good standing run the whole total, as far as they can.
///
/// Extras either grow or shrink, and never pass from one such member to another: the one that
/// gave them up would stop its pods before the other's were Ready.
fn cover(parts: &mut [Part]) {
    let narrow = |number: u64| u32::try_from(number).unwrap_or(u32::MAX);
    let total = narrow(sum(parts.iter().map(|part| part.status.share)));
    let (failed, good): (Vec<_>, Vec<_>) = parts.iter_mut().partition(|part| part.status.failed_over);
    let lost = narrow(sum(failed.iter().map(|part| part.status.share)));
    for Part { status, .. } in failed {
        status.extra = status.extra.min(lost.saturating_sub(status.share));
    }

    let growing = sum(good.iter().map(|part| asked(&part.status))) < u64::from(total);
    let claim = |part: &&mut Part| {
        let current = asked(&part.status);
        let (min, max) = match (growing, part.open) {
            (true, true) => (current, part.claim.max),
            (true, false) => (current, current),
            (false, _) => (part.status.share, current),
        };
        ShareClaim { min, max, current, ..part.claim }
    };
    let claims: Vec<ShareClaim> = good.iter().map(claim).collect();
    for (part, replicas) in good.into_iter().zip(apportion(total, &claims)) {
        part.status.extra = replicas.saturating_sub(part.status.share);
    }
}
