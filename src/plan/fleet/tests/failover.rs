use proptest::prelude::*;

use super::*;

fn running(names: &str, total: u32, weights: Value) -> Fleet {
    let replicas = json!({"target": {}, "weights": weights, "failoverAfter": "60s"});
    let mut fleet = Fleet::new(names, Some(total), json!({"replicas": replicas}));
    fleet.report(names, ready());
    fleet
}

fn short_of_quota() -> MemberResult {
    unready(State::Synced, Reason::QuotaExceeded)
}

#[test]
fn a_share_moves_after_the_delay_and_returns_once_it_has_stayed_ready() {
    let mut fleet = running("abc", 6, json!([]));
    fleet.disconnect("a");
    fleet.run_for(59);
    assert_eq!(fleet.shares(), [2, 2, 2]);
    fleet.run_for(1);
    assert_eq!(fleet.shares(), [2, 3, 3]);

    fleet.report("a", starting());
    fleet.run_for(600);
    fleet.report("a", ready());
    fleet.run_for(59);
    assert_eq!(fleet.shares(), [2, 3, 3]);
    fleet.run_for(1);
    assert_eq!((fleet.shares(), fleet.decision.wake), (vec![2, 2, 2], None));
}

#[test]
fn only_an_outage_or_refused_pods_move_a_share() {
    for (result, expected) in [
        (short_of_quota(), [2, 4]),
        (unready(State::Retrying, Reason::Unreachable), [2, 4]),
        (starting(), [2, 2]),
        (unready(State::Retrying, Reason::QuotaExceeded), [2, 2]),
        (unready(State::Retrying, Reason::Unauthorized), [2, 2]),
    ] {
        let mut fleet = running("ab", 4, json!([]));
        fleet.report("a", result);
        fleet.run_for(60);
        assert_eq!(fleet.shares(), expected);
    }
}

#[test]
fn without_failover_after_nothing_moves_and_extras_go() {
    let mut fleet = running("ab", 4, json!([]));
    fleet.disconnect("a");
    fleet.run_for(60);
    fleet.settings.replicas.as_mut().unwrap().failover_after = None;
    fleet.decide();
    assert_eq!((fleet.shares(), fleet.decision.wake), (vec![2, 2], None));
}

#[test]
fn a_flapping_member_changes_no_share() {
    let mut fleet = running("ab", 4, json!([]));
    for expected in [[2, 2], [2, 4]] {
        for _ in 0..5 {
            fleet.report("a", ready());
            fleet.run_for(50);
            assert_eq!(fleet.shares(), expected);
            fleet.disconnect("a");
            fleet.run_for(50);
            assert_eq!(fleet.shares(), expected);
        }
        fleet.run_for(10);
    }
}

#[test]
fn a_member_that_has_no_quota_for_its_extras_is_not_relieved_and_loaded_in_turns() {
    let mut fleet = running("abc", 6, json!([]));
    fleet.disconnect("a");
    fleet.run_for(60);
    fleet.report("b", short_of_quota());
    fleet.run_for(6000);
    assert_eq!(fleet.shares(), [2, 3, 6]);

    fleet.report("ac", ready());
    fleet.run_for(60);
    assert_eq!(fleet.shares(), [2, 2, 4], "c keeps what it runs until b has shown that it is Ready");
    fleet.report("b", ready());
    fleet.run_for(60);
    assert_eq!(fleet.shares(), [2, 2, 2]);
}

#[test]
fn extras_respect_max_and_skip_members_without_weight_or_suspended() {
    let mut fleet = running("abcd", 6, json!([{"clusters": ["b"], "max": 3}, {"clusters": ["a", "c"]}]));
    fleet.change("c", |member| member.suspended = true);
    fleet.disconnect("a");
    fleet.run_for(60);
    assert_eq!(fleet.shares(), [2, 3, 2, 0]);
    fleet.change("c", |member| member.suspended = false);
    assert_eq!(fleet.shares(), [2, 3, 3, 0]);
}

#[test]
fn nothing_moves_while_most_members_are_down_nor_as_they_reappear() {
    let mut fleet = running("abc", 6, json!([]));
    fleet.disconnect("a");
    fleet.run_for(30);
    fleet.disconnect("b");
    fleet.run_for(600);
    fleet.report("b", ready());
    fleet.run_for(59);
    assert_eq!(fleet.shares(), [2, 2, 2]);
    fleet.run_for(1);
    assert_eq!(fleet.shares(), [2, 3, 3]);
}

#[test]
fn a_restart_keeps_the_delay_the_failover_and_the_way_back() {
    let mut fleet = running("abc", 6, json!([]));
    fleet.disconnect("a");
    fleet.run_for(40);
    fleet.restart();
    fleet.disconnect("a");
    fleet.run_for(20);
    assert_eq!(fleet.shares(), [2, 2, 2], "the others may yet turn out to be down too");
    fleet.report("bc", ready());
    assert_eq!(fleet.shares(), [2, 3, 3]);

    fleet.restart();
    fleet.report("abc", ready());
    fleet.run_for(40);
    fleet.restart();
    fleet.report("bc", ready());
    fleet.run_for(600);
    assert_eq!(fleet.shares(), [2, 3, 3], "a has not answered since the restart");
    fleet.report("a", ready());
    assert_eq!(fleet.shares(), [2, 2, 2]);
}

#[test]
fn being_ready_with_a_smaller_share_does_not_end_a_failover() {
    let mut fleet = running("ab", 4, json!([]));
    fleet.disconnect("a");
    fleet.run_for(60);
    fleet.report("a", ready());
    fleet.now += Duration::from_secs(60);
    fleet.settings.replicas.as_mut().unwrap().weights =
        serde_json::from_value(json!([{"clusters": ["a"], "weight": 3}, {}])).unwrap();
    fleet.decide();
    assert_eq!(fleet.shares(), [3, 4]);
}

proptest! {
    #![proptest_config(seeded())]

    /// Counts the pods that are known to run: a member that is asked for more has only the old ones.
    #[test]
    fn the_total_stays_ready_in_whatever_order_members_return(
        total in 0..40_u32,
        weights in proptest::collection::vec(1..5_u32, 5),
        order in Just(vec!["a", "b", "c", "d", "e"]).prop_shuffle(),
        failures in 1..5_usize,
        restart in any::<bool>(),
    ) {
        let entries = order.iter().zip(weights).map(|(name, weight)| json!({"clusters": [name], "weight": weight}));
        let mut fleet = running("abcde", total, entries.collect());
        let at_first = fleet.shares();
        for name in &order[..failures] {
            fleet.report(name, short_of_quota());
            fleet.run_for(60);
        }
        let mut good = order[failures..].concat();
        for name in order[..failures].iter().cycle().skip(total as usize).take(failures) {
            good.push_str(name);
            if restart {
                fleet.restart();
                fleet.change("abcde", |member| member.reach = Reach::Up);
            }
            fleet.report(&good, ready());
            let before = fleet.shares();
            fleet.run_for(60);
            let pods = "abcde".chars().zip(before).zip(fleet.shares()).filter(|((name, _), _)| good.contains(*name));
            prop_assert_eq!(pods.map(|((_, old), new)| old.min(new)).sum::<u32>(), total);
        }
        prop_assert_eq!(fleet.shares(), at_first);
    }
}
