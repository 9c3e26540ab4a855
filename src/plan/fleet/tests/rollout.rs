use proptest::prelude::*;

use super::*;

/// `a` is the canary and soaks for a minute, `b` and `c` are prod, and `d` matches no stage.
fn staged(mut prod: Value) -> Fleet {
    (prod["name"], prod["clusters"]) = (json!("prod"), json!(["a", "b", "c"]));
    let stages = json!([{"name": "canary", "clusters": ["a"], "soak": "60s"}, prod]);
    Fleet::new("abcd", None, json!({"rollout": {"stages": stages}}))
}

fn past_the_canary(prod: Value) -> Fleet {
    let mut fleet = staged(prod);
    fleet.report("a", ready());
    fleet.run_for(60);
    fleet
}

fn complete(prod: Value) -> Fleet {
    let mut fleet = past_the_canary(prod);
    fleet.approve("prod@r1");
    fleet.report("bc", ready());
    fleet.report("d", ready());
    assert_eq!(fleet.stage(), None);
    fleet
}

#[test]
fn stages_open_in_order_after_their_soak_and_the_rest_go_last() {
    let mut fleet = staged(json!({}));
    assert_eq!(words(&fleet.decision.gates[1]), "RolloutPending: stage prod gets revision r1 after stage canary");
    fleet.run_for(600);
    fleet.report("a", ready());
    fleet.run_for(59);
    assert_eq!((fleet.stage(), &*fleet.open()), (Some("canary"), "a"));
    fleet.run_for(1);
    fleet.report("b", ready());
    assert_eq!((fleet.stage(), &*fleet.open()), (Some("prod"), "abc"));
    fleet.report("c", ready());
    assert_eq!((fleet.stage(), &*fleet.open()), (Some("(rest)"), "abcd"));
}

#[test]
fn a_bad_revision_stops_at_the_canary_and_a_revert_needs_no_other_step() {
    let mut fleet = complete(json!({"approval": true}));
    fleet.approval = None;
    fleet.publish("r2");
    fleet.run_for(600);
    assert_eq!(fleet.open(), "a", "being Ready at r1 says nothing of r2");
    fleet.report("a", starting());
    fleet.run_for(600);
    assert_eq!(fleet.open(), "a");

    fleet.publish("r1");
    assert_eq!(fleet.open(), "abcd");
    fleet.report("abcd", ready());
    fleet.run_for(60);
    assert_eq!(fleet.stage(), None);
}

#[test]
fn a_soak_starts_afresh_after_a_relapse_or_a_new_revision() {
    let interruptions: [fn(&mut Fleet); 3] =
        [|fleet| fleet.report("a", starting()), |fleet| fleet.disconnect("a"), |fleet| fleet.publish("r2")];
    for interrupt in interruptions {
        let mut fleet = staged(json!({}));
        fleet.report("a", ready());
        fleet.run_for(50);
        interrupt(&mut fleet);
        fleet.report("a", ready());
        fleet.run_for(59);
        assert_eq!(fleet.open(), "a");
        fleet.run_for(1);
        assert_eq!(fleet.open(), "abc");
    }
}

#[test]
fn a_restart_in_mid_soak_neither_skips_nor_restarts_it() {
    let mut fleet = staged(json!({}));
    fleet.report("a", ready());
    fleet.run_for(40);
    fleet.restart();
    fleet.report("a", ready());
    fleet.run_for(19);
    assert_eq!(fleet.open(), "a");
    fleet.run_for(1);
    assert_eq!(fleet.open(), "abc");
}

#[test]
fn a_soak_that_ran_out_during_downtime_still_needs_a_fresh_answer() {
    for (answer, open) in [(ready(), "abc"), (starting(), "a")] {
        let mut fleet = staged(json!({}));
        fleet.report("a", ready());
        fleet.now += Duration::from_secs(600);
        fleet.restart();
        fleet.report("a", answer);
        assert_eq!(fleet.open(), open);
    }
}

#[test]
fn a_complete_rollout_stays_open_even_for_a_member_that_never_got_it() {
    let mut fleet = past_the_canary(json!({"maxNotReady": 1}));
    fleet.disconnect("c");
    fleet.report("b", ready());
    fleet.report("d", ready());
    fleet.report("a", starting());
    fleet.restart();
    assert_eq!((fleet.stage(), &*fleet.open()), (None, "abcd"));
}

#[test]
fn an_approval_counts_for_one_stage_and_one_revision() {
    let mut fleet = past_the_canary(json!({"approval": true}));
    assert_eq!(words(&fleet.decision.gates[1]), "ApprovalPending: stage prod waits for approval of revision r1");
    for wrong in ["prod", "prod@", "prod@r0", "canary@r1", "prod@r11"] {
        fleet.approve(wrong);
        assert_eq!(fleet.open(), "a", "{wrong}");
    }
    fleet.approve("prod@r1");
    fleet.approve("later@r1");
    assert_eq!(fleet.open(), "abc", "the annotation is free for the next stage");

    fleet.approve("prod@r1");
    fleet.publish("r2");
    fleet.report("a", ready());
    fleet.run_for(60);
    assert_eq!((fleet.stage(), &*fleet.open()), (Some("prod"), "a"));
}

#[test]
fn an_approval_does_not_overrule_a_canary_that_has_gone_bad() {
    let mut fleet = past_the_canary(json!({"approval": true}));
    fleet.restart();
    fleet.approve("prod@r1");
    assert_eq!(fleet.open(), "a");
    fleet.report("a", starting());
    fleet.report("a", ready());
    assert_eq!((fleet.stage(), &*fleet.open()), (Some("canary"), "a"));
    fleet.run_for(60);
    assert_eq!(fleet.open(), "abc");
}

#[test]
fn max_concurrent_gives_turns_and_only_a_tolerated_failure_gives_its_place_up() {
    let refused = unready(State::Retrying, Reason::Forbidden);
    for (max_not_ready, answer, open) in [
        (0, ready(), "abc"),
        (0, starting(), "ab"),
        (0, refused.clone(), "ab"),
        (2, starting(), "ab"),
        (1, refused, "abc"),
    ] {
        let mut fleet = past_the_canary(json!({"maxConcurrent": 1, "maxNotReady": max_not_ready}));
        assert_eq!(fleet.open(), "ab");
        fleet.report("b", answer);
        assert_eq!(fleet.open(), open);
        fleet.restart();
    }
}

#[test]
fn no_more_turns_are_given_while_an_earlier_stage_is_bad() {
    let mut fleet = past_the_canary(json!({"maxConcurrent": 1}));
    fleet.report("a", starting());
    fleet.report("b", ready());
    assert_eq!(fleet.open(), "ab");
    fleet.report("a", ready());
    assert_eq!(fleet.open(), "abc");
}

#[test]
fn a_suspended_member_is_not_waited_for_but_a_suspended_source_stands_still() {
    let mut fleet = past_the_canary(json!({}));
    fleet.report("b", ready());
    fleet.change("c", |member| member.suspended = true);
    assert_eq!(fleet.open(), "abd");

    fleet.change("abcd", |member| member.suspended = true);
    fleet.publish("r2");
    fleet.run_for(600);
    fleet.change("abcd", |member| member.suspended = false);
    assert_eq!(fleet.open(), "a");
}

#[test]
fn a_canary_that_waits_for_a_dependency_holds_the_rollout() {
    let mut fleet = staged(json!({}));
    fleet.report("a", ready());
    fleet.change("ab", |member| member.dependencies = Gate::wait(Reason::DependencyMissing, "gone"));
    fleet.run_for(600);
    assert_eq!((&*fleet.open(), &*words(&fleet.decision.gates[1])), ("", "DependencyMissing: gone"));
}

#[test]
fn a_stage_without_members_is_skipped_and_one_that_is_edited_away_starts_over() {
    let empty = json!({"name": "empty", "clusters": [], "soak": "1h", "approval": true});
    let stages = json!([empty, {"name": "first", "clusters": ["a"]}, {"name": "second", "clusters": ["b"]}]);
    let mut fleet = Fleet::new("abc", None, json!({"rollout": {"stages": stages}}));
    fleet.report("a", ready());
    assert_eq!(fleet.stage(), Some("second"));
    fleet.settings.rollout.as_mut().unwrap().stages[2].name = "renamed".to_owned();
    fleet.decide();
    assert_eq!((fleet.stage(), &*fleet.open()), (Some("renamed"), "ab"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_happens_gates_open_only_in_order_and_never_close(
        events in proptest::collection::vec((0..8_u8, 0..4_usize), 0..60),
    ) {
        let mut fleet = staged(json!({"maxConcurrent": 1, "approval": true}));
        for (event, index) in events {
            let (before, name) = (fleet.open(), &"abcd"[index..=index]);
            match event {
                0..3 if before.contains(name) => fleet.report(name, ready()),
                3 if before.contains(name) => fleet.report(name, starting()),
                4 => fleet.disconnect(name),
                5 if index == 0 => fleet.restart(),
                6 => fleet.approve("prod@r1"),
                _ => fleet.run_for(45),
            }
            let open = fleet.open();
            prop_assert!(open.starts_with(&before) && "abcd".starts_with(&open), "{before} became {open}");
            if open != before {
                let is_ready = |member: &Simulated| member.result == Some(ready());
                prop_assert!(fleet.members[..open.len() - 1].iter().all(is_ready) && fleet.approval.is_some());
            }
            let decided = fleet.decision.clone();
            fleet.decide();
            prop_assert_eq!(&fleet.decision, &decided);
        }
    }
}
