use proptest::prelude::*;

use super::*;
use crate::{
    model::Hash,
    plan::fleet::split::{ShareClaim, apportion, check_fit, sum},
};

fn split(name: &str, total: u32, weights: Value) -> Result<Vec<u32>, Failure> {
    let replicas = serde_json::from_value(json!({"target": {}, "weights": weights})).unwrap();
    let clusters = ["a", "b", "c"].map(cluster);
    shares(&SourceKey::plain("shop", name), &replicas, total, &clusters.each_ref(), &[])
}

#[test]
fn shares_follow_the_first_matching_weight_within_its_bounds() {
    for (total, weights, expected) in [
        (6, json!([]), [2, 2, 2]),
        (0, json!([]), [0, 0, 0]),
        (8, json!([{"clusters": ["a"], "weight": 2}, {}]), [4, 2, 2]),
        (9, json!([{"clusters": ["a"], "weight": 9, "max": 1}, {}]), [1, 4, 4]),
        (9, json!([{"clusters": ["a"], "min": 7}, {}]), [7, 1, 1]),
        (9, json!([{"clusters": ["a"], "min": 2}, {}]), [3, 3, 3]),
        (9, json!([{"clusters": ["a"], "weight": 0, "min": 1}, {}]), [1, 4, 4]),
        (4, json!([{"clusters": ["b", "c"]}]), [0, 2, 2]),
        (u32::MAX, json!([{"weight": u32::MAX}]), [u32::MAX / 3; 3]),
        (u32::MAX, json!([{"clusters": ["a"], "weight": u32::MAX, "max": 0}, {"clusters": ["b"]}]), [0, u32::MAX, 0]),
    ] {
        assert_eq!(split("web", total, weights.clone()), Ok(expected.to_vec()), "{total} by {weights}");
    }
}

#[test]
fn bounds_that_cannot_add_up_to_the_total_are_refused() {
    for (weights, expected) in [
        (json!([{"min": 2}]), "each placed cluster's min adds up to 6, above the total of 5"),
        (json!([{"max": 1}]), "each placed cluster's max adds up to 3, below the total of 5"),
        (json!([{"clusters": ["elsewhere"]}]), "no placed cluster has a weight above zero"),
    ] {
        assert_eq!(*split("web", 5, weights).unwrap_err().message, format!("replicas.weights: {expected}"));
    }
}

#[test]
fn single_replicas_of_many_sources_spread_over_the_members() {
    let splits: Vec<_> = (0..90).map(|index| split(&format!("web-{index}"), 1, json!([])).unwrap()).collect();
    for member in 0..3 {
        assert!((20..=40).contains(&sum(splits.iter().map(|shares| shares[member]))));
    }
}

/// Claims, and a total that fits them.
fn cases(members: usize, spare: u32) -> impl Strategy<Value = (Vec<ShareClaim>, u32)> {
    let weight = prop_oneof![8 => 0..4_u32, 1 => any::<u32>()];
    let claim = (weight, 0..3_u32, proptest::option::weighted(0.3, 0..6_u32), 0..6_u32, any::<u64>()).prop_map(
        |(weight, min, above, current, lot)| ShareClaim {
            weight,
            min,
            max: above.map_or(u32::MAX, |above| min + above),
            current,
            lot: Hash::of_bytes(&lot.to_be_bytes()),
        },
    );
    (proptest::collection::vec(claim, 1..=members), 0..spare)
        .prop_map(|(claims, spare)| {
            let total = claims.iter().map(|claim| claim.min).sum::<u32>() + spare;
            (claims, total)
        })
        .prop_filter("the total must fit", |(claims, total)| check_fit(*total, claims).is_ok())
}

/// The claims once their split is running.
fn settled(total: u32, claims: &[ShareClaim]) -> Vec<ShareClaim> {
    claims.iter().zip(apportion(total, claims)).map(|(claim, current)| ShareClaim { current, ..*claim }).collect()
}

fn moved(claims: &[ShareClaim], shares: &[u32]) -> u64 {
    sum(claims.iter().zip(shares).map(|(claim, share)| share.saturating_sub(claim.current)))
}

/// No replica would be cheaper in another member that has room for it.
fn is_proportional(claims: &[ShareClaim], shares: &[u32]) -> bool {
    let pairs = || claims.iter().zip(shares.iter().map(|share| u128::from(*share)));
    pairs().filter(|(giver, has)| *has > giver.min.into()).all(|(giver, has)| {
        let mut takers = pairs().filter(|(taker, got)| *got < taker.max.into());
        giver.weight > 0
            && takers.all(|(taker, got)| (2 * has - 1) * taker.weight as u128 <= (2 * got + 1) * giver.weight as u128)
    })
}

fn every_split(total: u32, claims: &[ShareClaim]) -> Vec<Vec<u32>> {
    let Some((first, others)) = claims.split_first() else { return vec![vec![]; usize::from(total == 0)] };
    let with = |share| every_split(total - share, others).into_iter().map(move |rest| [vec![share], rest].concat());
    (first.min..=first.max.min(total)).flat_map(with).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn shares_sum_to_the_total_in_proportion_and_within_bounds(
        (claims, total) in prop_oneof![cases(12, 40), cases(12, 1 << 31)],
    ) {
        let shares = apportion(total, &claims);
        prop_assert_eq!(sum(shares.iter().copied()), u64::from(total));
        prop_assert!(claims.iter().zip(&shares).all(|(claim, share)| (claim.min..=claim.max).contains(share)));
        prop_assert!(is_proportional(&claims, &shares));
    }

    #[test]
    fn neither_the_order_of_members_nor_splitting_again_changes_a_share((claims, total) in cases(12, 40)) {
        let shares = apportion(total, &claims);
        let reversed: Vec<_> = claims.iter().rev().copied().collect();
        prop_assert!(apportion(total, &reversed).iter().rev().eq(&shares));
        prop_assert_eq!(apportion(total, &settled(total, &claims)), shares);
    }

    #[test]
    fn no_proportional_split_moves_fewer_replicas((claims, total) in cases(4, 9)) {
        let rivals = every_split(total, &claims).into_iter().filter(|shares| is_proportional(&claims, shares));
        let least = rivals.map(|shares| moved(&claims, &shares)).min();
        prop_assert_eq!(Some(moved(&claims, &apportion(total, &claims))), least);
    }

    #[test]
    fn scaling_only_adds_or_only_removes((claims, total) in cases(12, 40), step in 1..9_u32) {
        let running = settled(total, &claims);
        prop_assert!(apportion(total + step, &running).iter().zip(&running).all(|(new, old)| *new >= old.current));
        prop_assert_eq!(moved(&running, &apportion(total.saturating_sub(step), &running)), 0);
    }

    #[test]
    fn a_member_that_leaves_or_joins_moves_nothing_among_the_others((claims, total) in cases(12, 40)) {
        let others = &settled(total, &claims)[1..];
        prop_assert!(apportion(total, others).iter().zip(others).all(|(new, old)| *new >= old.current));

        let others = settled(total, &claims[1..]);
        let joined = [&[ShareClaim { current: 0, ..claims[0] }], &others[..]].concat();
        prop_assert_eq!(moved(&others, &apportion(total, &joined)[1..]), 0);
    }
}
