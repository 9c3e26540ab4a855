//! Shares a number of replicas out by weight, within bounds.
//!
//! The method is Sainte-Laguë's: a member's replica number `k`, from 0, costs `(2k + 1) / weight`,
//! and the cheapest are taken. Unlike rounding by remainders, it never moves a replica between two
//! members because a third one, or the total, has changed. A tie goes to whoever runs the replica.

use crate::{
    api::Replicas,
    model::{Cluster, Failure, Hash, SourceKey},
    source::settings::refuse,
};

/// What one member may be given.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct ShareClaim {
    pub weight: u32,
    pub min: u32,
    /// At least `min`.
    pub max: u32,
    /// What it runs now.
    pub current: u32,
    /// Settles the remaining ties. It differs by source, so small workloads do not pile up in one member.
    pub lot: Hash,
}

impl ShareClaim {
    pub fn new(source: &SourceKey, replicas: &Replicas, cluster: &Cluster, current: u32) -> Self {
        let entry = replicas.weights.iter().find(|entry| entry.choice.matches(&cluster.name, &cluster.labels));
        let (weight, min, max) = match entry {
            Some(entry) => (entry.weight.unwrap_or(1), entry.min, entry.max.unwrap_or(u32::MAX)),
            None => (u32::from(replicas.weights.is_empty()), 0, u32::MAX),
        };
        Self { weight, min, max, current, lot: Hash::of_parts([&source.to_string(), &cluster.name]) }
    }

    /// The most that it can be given.
    fn room(&self) -> u32 {
        if self.weight == 0 { self.min } else { self.max }
    }

    /// What it gets if every replica that costs at most `price / scale` is taken.
    fn at_price(&self, price: u128, scale: u128) -> u32 {
        let replicas = (price * u128::from(self.weight) / scale).div_ceil(2);
        u32::try_from(replicas).unwrap_or(u32::MAX).min(self.max).max(self.min)
    }
}

/// Refuses claims that cannot add up to `total`.
pub(super) fn check_fit(total: u32, claims: &[ShareClaim]) -> Result<(), Failure> {
    let least = sum(claims.iter().map(|claim| claim.min));
    let most = sum(claims.iter().map(ShareClaim::room));
    let why = if least > u64::from(total) {
        format!("each placed cluster's min adds up to {least}, above the total of {total}")
    } else if claims.is_empty() || most >= u64::from(total) {
        return Ok(());
    } else if claims.iter().all(|claim| claim.weight == 0) {
        "no placed cluster has a weight above zero".to_owned()
    } else {
        format!("each placed cluster's max adds up to {most}, below the total of {total}")
    };
    Err(refuse("replicas.weights", why))
}

/// Comes as close to `total` as the bounds allow. The time taken does not depend on `total`.
pub(super) fn apportion(total: u32, claims: &[ShareClaim]) -> Vec<u32> {
    // At this scale, one step in price gives no member more than one replica.
    let scale = u128::from(claims.iter().map(|claim| claim.weight).max().unwrap_or(0).max(1));
    let (mut price, mut too_high) = (0, scale << 34);
    while too_high - price > 1 {
        let middle = price.midpoint(too_high);
        if sum(claims.iter().map(|claim| claim.at_price(middle, scale))) <= u64::from(total) {
            price = middle;
        } else {
            too_high = middle;
        }
    }
    let mut shares: Vec<u32> = claims.iter().map(|claim| claim.at_price(price, scale)).collect();
    let left = u64::from(total).saturating_sub(sum(shares.iter().copied()));

    let mut next: Vec<(&ShareClaim, &mut u32)> =
        claims.iter().zip(&mut shares).filter(|(claim, share)| claim.at_price(too_high, scale) > **share).collect();
    next.sort_by(|(a, a_share), (b, b_share)| {
        let cost = |share: u32, other: &ShareClaim| (2 * u128::from(share) + 1) * u128::from(other.weight);
        let tie = |claim: &ShareClaim, share: u32| (claim.current <= share, claim.lot);
        cost(**a_share, b).cmp(&cost(**b_share, a)).then_with(|| tie(a, **a_share).cmp(&tie(b, **b_share)))
    });
    for ((_, share), _) in next.into_iter().zip(0..left) {
        *share += 1;
    }
    shares
}

pub(super) fn sum(numbers: impl Iterator<Item = u32>) -> u64 {
    numbers.map(u64::from).sum()
}
