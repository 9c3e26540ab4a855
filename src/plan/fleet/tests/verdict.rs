//! When a stage has failed, and when it has passed.

use super::*;

/// `a` and `b` are the canary, and `c` is prod.
fn staged(mut canary: Value, timeout: Option<&str>) -> Fleet {
    (canary["name"], canary["clusters"]) = (json!("canary"), json!(["a", "b"]));
    Fleet::new("abc", None, json!({"rollout": {"stages": [canary, {"name": "prod"}], "timeout": timeout}}))
}

fn given_up() -> MemberResult {
    let cause = Cause { reason: Reason::NotReady, object: "Deployment/web".into(), message: "no progress".into() };
    MemberResult { failed: Some(cause.into()), ..starting() }
}

fn failure(fleet: &Fleet) -> Option<&str> {
    fleet.decision.rollout.as_ref().unwrap().failure.as_ref().map(|failure| &*failure.message)
}

fn frozen() -> Gate {
    Gate::wait(Reason::Frozen, "frozen")
}

#[test]
fn only_a_terminal_failure_or_a_failed_workload_fails_a_stage() {
    for (answer, fails) in [
        (given_up(), true),
        (unready(State::Failed, Reason::Invalid), true),
        (starting(), false),
        (unready(State::Retrying, Reason::QuotaExceeded), false),
        (unready(State::Retrying, Reason::Unreachable), false),
    ] {
        let mut fleet = staged(json!({}), None);
        fleet.report("a", answer.clone());
        fleet.run_for(86_400);
        assert_eq!(failure(&fleet).is_some(), fails, "{answer:?}");
    }
}

#[test]
fn a_failure_beyond_the_tolerance_lasts_through_a_restart_and_clears_on_recovery() {
    let mut fleet = staged(json!({"maxNotReady": 1, "soak": "1m"}), None);
    fleet.report("a", given_up());
    assert_eq!(failure(&fleet), None);
    fleet.report("b", given_up());
    fleet.restart();
    assert_eq!(failure(&fleet), Some("stage canary has failed: a: Deployment/web: no progress (and 1 more)"));
    fleet.report("ab", ready());
    fleet.run_for(60);
    assert_eq!((failure(&fleet), &*fleet.open()), (None, "abc"));
}

#[test]
fn the_timeout_counts_through_a_restart() {
    let mut fleet = staged(json!({}), Some("10m"));
    fleet.run_for(400);
    fleet.restart();
    fleet.report("ab", starting());
    fleet.run_for(198);
    assert_eq!(failure(&fleet), None);
    fleet.run_for(3);
    assert_eq!(failure(&fleet), Some("stage canary is not Ready after 10m: a (and 1 more)"));
}

#[test]
fn a_deadline_that_passed_during_downtime_fails_no_stage_that_is_ready() {
    let mut fleet = staged(json!({}), Some("10m"));
    fleet.now += Duration::from_secs(3600);
    fleet.decide();
    assert_eq!(failure(&fleet), None);
    fleet.report("ab", ready());
    assert_eq!((failure(&fleet), fleet.stage()), (None, Some("prod")));
}

#[test]
fn the_timeout_stops_for_a_freeze_a_suspension_and_a_soak() {
    type Pause = fn(&mut Fleet, bool);
    let pauses: [Pause; 3] = [
        |fleet, on| fleet.change("b", |member| member.dependencies = if on { frozen() } else { Gate::Open }),
        |fleet, on| fleet.change("ab", |member| member.suspended = on),
        |fleet, on| fleet.report("ab", if on { ready() } else { starting() }),
    ];
    for (index, pause) in pauses.into_iter().enumerate() {
        let mut fleet = staged(json!({"soak": "48h"}), Some("10m"));
        fleet.report("ab", starting());
        fleet.run_for(400);
        pause(&mut fleet, true);
        fleet.run_for(86_400);
        pause(&mut fleet, false);
        fleet.report("ab", starting());
        fleet.run_for(198);
        assert_eq!(failure(&fleet), None, "pause {index}");
        fleet.run_for(3);
        assert!(failure(&fleet).is_some(), "pause {index}");
    }
}

#[test]
fn the_timeout_starts_with_the_approval() {
    let mut fleet = staged(json!({"approval": true}), Some("10m"));
    fleet.run_for(86_400);
    fleet.approve("canary@r1");
    fleet.report("ab", starting());
    fleet.run_for(598);
    assert_eq!(failure(&fleet), None);
    fleet.run_for(3);
    assert!(failure(&fleet).is_some());
}

#[test]
fn a_frozen_canary_holds_later_stages() {
    let mut fleet = staged(json!({}), None);
    fleet.change("b", |member| member.dependencies = frozen());
    fleet.report("a", ready());
    fleet.run_for(600);
    assert_eq!(fleet.open(), "a");
}

#[test]
fn a_stage_that_is_wholly_suspended_holds_later_ones_until_it_is_approved() {
    let mut fleet = staged(json!({}), None);
    fleet.change("ab", |member| member.suspended = true);
    fleet.restart();
    assert!(words(&fleet.decision.gates[2]).starts_with("ApprovalPending: every member of stage canary is suspended"));
    fleet.approve("canary@r1");
    assert_eq!(fleet.open(), "c");
}

#[test]
fn the_approval_that_started_a_stage_does_not_skip_it() {
    let mut fleet = staged(json!({"approval": true}), None);
    fleet.approve("canary@r1");
    fleet.report("ab", starting());
    fleet.change("ab", |member| member.suspended = true);
    assert_eq!(fleet.open(), "");
    fleet.approve("canary@r1@skip");
    assert_eq!(fleet.open(), "c");
}

#[test]
fn a_stage_that_is_put_before_the_current_one_has_not_passed() {
    let stages = |stages: Value| settings(json!({"rollout": {"stages": stages}}));
    let (canary, prod) = (json!({"name": "canary", "clusters": ["a"]}), json!({"name": "prod", "approval": true}));
    let mut fleet = Fleet::new("abc", None, json!({"rollout": {"stages": [canary, prod]}}));
    fleet.report("a", ready());
    fleet.settings = stages(json!([canary, {"name": "early", "clusters": ["b"], "approval": true}, prod]));
    fleet.approve("prod@r1");
    assert_eq!((fleet.stage(), &*fleet.open()), (Some("early"), "a"));
}

#[test]
fn the_stages_before_one_that_the_first_release_stored_have_passed() {
    let mut fleet = staged(json!({"approval": true}), None);
    fleet.decision.rollout = serde_json::from_value(json!({"revision": "r1", "stage": "prod"})).unwrap();
    fleet.decide();
    assert_eq!((fleet.stage(), &*fleet.open()), (Some("prod"), "abc"));
}

#[test]
fn a_failed_stage_whose_members_leave_holds_later_ones_until_it_is_approved() {
    for approval in [false, true] {
        let mut fleet = staged(json!({"approval": approval}), None);
        approval.then(|| fleet.approve("canary@r1"));
        fleet.report("ab", given_up());
        fleet.members.drain(..2);
        fleet.decide();
        fleet.restart();
        assert!(failure(&fleet).is_some() && words(&fleet.decision.gates[0]).contains("stage canary has left"));
        fleet.approve("canary@r1@skip");
        assert_eq!((failure(&fleet), &*fleet.open()), (None, "c"));
    }
}

#[test]
fn a_failed_workload_that_is_tolerated_gives_up_its_place() {
    let mut fleet = staged(json!({"maxConcurrent": 1, "maxNotReady": 1}), None);
    fleet.report("a", given_up());
    assert_eq!((failure(&fleet), &*fleet.open()), (None, "ab"));
    fleet.report("b", given_up());
    assert!(failure(&fleet).is_some());
}
