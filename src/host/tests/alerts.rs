//! Holds the counts of statuses, the alert rules and the manual's table of causes to each other.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use serde_json::{Value, json};

use crate::{
    api::{Class, FEDERATED_RESOURCE, GROUP, Reason, SourceStatus},
    host::status_counts::StatusCounts,
    model::GroupKind,
    telemetry::{MemberGauges, Metrics},
};

const RULES: &str = include_str!("../../../charts/fedsync/files/alerts.yaml");
const MANUAL: &str = include_str!("../../../docs/reference/alerts.md");
const THEN: &str = "2027-01-01T00:00:00Z";

fn condition(name: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": THEN})
}

fn entry(name: &str, state: &str, reason: &str, object: &str) -> Value {
    let reason = Some(reason).filter(|reason| !["Pending", "Removing"].contains(reason));
    json!({"name": name, "state": state, "reason": reason, "object": object, "message": "why"})
}

/// Its `Ready` quotes the first entry.
fn status(entries: &[Value]) -> Value {
    let reason = entries[0]["reason"].as_str().or(entries[0]["state"].as_str()).unwrap();
    json!({"clusters": entries, "conditions": [condition("Ready", "False", reason, "a: why")]})
}

fn replace(status_counts: &mut StatusCounts, metrics: &Metrics, old: Option<&Value>, new: Option<&Value>) {
    let [old, new] = [old, new].map(|it| it.map(|it| serde_json::from_value::<SourceStatus>(it.clone()).unwrap()));
    status_counts.replace(&GroupKind::new(GROUP, FEDERATED_RESOURCE), old.as_ref(), new.as_ref());
    status_counts.publish(metrics);
}

/// The alerts about sources and copies that select a series which is there and not zero.
fn selecting(metrics: &Metrics) -> BTreeSet<&'static str> {
    let (selector, matcher) =
        (Regex::new(r"(fedsync_\w+)\{(.*?)\}").unwrap(), Regex::new(r#"(\w+)([=!]~?=?)"(.*?)""#).unwrap());
    let text = metrics.encode();
    let series: Vec<_> =
        text.lines().filter(|line| !line.ends_with(" 0")).filter_map(|it| selector.captures(it)).collect();
    let selects = |rule: &&str| {
        let rule: Vec<_> = rule.lines().filter(|line| !line.trim().starts_with("unless")).collect();
        selector.captures_iter(&rule.concat()).any(|wanted| {
            series.iter().filter(|it| it[1] == wanted[1] && &it[1] != "fedsync_member_ready").any(|series| {
                let labels: BTreeMap<_, _> =
                    matcher.captures_iter(&series[2]).map(|it| (it[1].to_owned(), it[3].to_owned())).collect();
                matcher.captures_iter(&wanted[2]).filter(|it| &it[1] != "job").all(|it| {
                    it[3].split('|').any(|value| labels.get(&it[1]).is_some_and(|own| own == value))
                        != it[2].starts_with('!')
                })
            })
        })
    };
    RULES.split("- alert: ").skip(1).filter(selects).filter_map(|rule| rule.lines().next()).collect()
}

fn alerts_of(status: &Value, gauges: MemberGauges) -> Vec<&'static str> {
    let metrics = Metrics::new();
    let member = metrics.member("a");
    member.set(&gauges);
    replace(&mut StatusCounts::default(), &metrics, None, Some(status));
    selecting(&metrics).into_iter().collect()
}

/// What a row of the manual's table stands for: a status, and what the worker counts meanwhile.
fn case(cause: &str, state: &str, reason: &str) -> (Value, MemberGauges) {
    let (mut status, mut gauges) = (status(&[entry("a", state, reason, "")]), MemberGauges::default());
    let known = Reason::ALL.iter().copied().find(|known| known.as_str() == reason);
    match cause {
        "a member refuses a copy" | "an object of that name is still being deleted" | "a copy fails for good" => {
            assert_eq!(known.unwrap().class() == Class::Terminal, state == "Failed");
            status["clusters"][0]["object"] = json!("ConfigMap/x");
            gauges.blocked.push((known.unwrap(), 1, THEN.parse().unwrap()));
        }
        "the host lacks or refuses something" | "the host finds a fault in the source" => {
            status["conditions"][0]["message"] = json!("why");
        }
        "deletions are held" => gauges.held_deletes = 1,
        "a stage has failed" | "a rollback by hand stands" => {
            status["clusters"] = json!([{"name": "a", "state": "Synced", "ready": true}]);
            let failure = (cause == "a stage has failed").then(|| json!({"stage": "canary", "message": "why"}));
            let field = if reason == "RolledBack" { "rollback" } else { "rollout" };
            status[field] = json!({"revision": "r2", "from": "r2", "to": "r1", "failure": failure});
        }
        _ => {}
    }
    (status, gauges)
}

#[test]
fn every_reason_and_state_raises_the_one_alert_that_the_manual_names() {
    let table = MANUAL.split("## Which alert a cause raises").nth(1).unwrap().split("\n## ").next().unwrap();
    let mut mapped = BTreeSet::new();
    for row in table.lines().filter(|line| line.starts_with("| ")).skip(1) {
        let [_, cause, states, reasons, alert, _] = row.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let words = |cell: &'static str| cell.split('`').skip(1).step_by(2);
        for (state, reason) in words(states).flat_map(|state| words(reasons).map(move |reason| (state, reason))) {
            mapped.extend([state, reason]);
            let (status, gauges) = case(cause, state, reason);
            // These two give way to FedsyncMemberDown, as the rules' own tests show.
            let unless_down = if state == "Removing" { "FedsyncRemovalStuck" } else { "FedsyncSourcesPending" };
            let expected = if alert == "FedsyncMemberDown" { unless_down } else { alert };
            assert_eq!(alerts_of(&status, gauges), [expected], "{cause}: {state}, {reason}");
        }
    }
    let states = serde_json::to_value(schemars::schema_for!(crate::api::State)).unwrap();
    let states = states["enum"].as_array().unwrap().iter().filter_map(Value::as_str);
    let unmapped: Vec<_> =
        Reason::ALL.iter().map(|it| it.as_str()).chain(states).filter(|it| !mapped.contains(it)).collect();
    assert!(unmapped.is_empty(), "no alert is named for {unmapped:?}");
}

#[test]
fn what_follows_from_another_cause_in_the_same_source_raises_nothing() {
    let alerts = |status: &Value| alerts_of(status, MemberGauges::default());
    let mut staged =
        status(&[entry("a", "Synced", "NotReady", "Deployment/x"), entry("b", "Waiting", "RolloutPending", "")]);
    assert_eq!(alerts(&staged), ["FedsyncSourcesUnhealthy"]);
    staged["rollout"] = json!({"revision": "r", "stage": "canary", "failure": {"stage": "canary", "message": "why"}});
    assert_eq!(alerts(&staged), ["FedsyncRolloutFailed"]);

    let held = |entry| {
        let mut status = status(&[entry]);
        status["conditions"].as_array_mut().unwrap().push(condition("DeletesHeld", "True", "DeletesHeld", "why"));
        alerts(&status)
    };
    assert_eq!(held(entry("a", "Waiting", "DeletesHeld", "ConfigMap/x")), ["FedsyncDeletesHeld"]);
    assert_eq!(held(entry("a", "Retrying", "QuotaExceeded", "ConfigMap/x")), [""; 0]);
}

#[test]
fn a_fault_on_the_host_is_not_hidden_by_a_members_in_the_same_source() {
    let refused = entry("a", "Retrying", "Forbidden", "ConfigMap/x");
    let mut unrecorded = entry("b", "Retrying", "Forbidden", "");
    unrecorded["message"] = json!("cannot set the source's finalizer and record on the host: forbidden");
    for own in [unrecorded, entry("b", "Failed", "RenderFailed", ""), entry("b", "Retrying", "UnknownCluster", "")] {
        assert_eq!(alerts_of(&status(&[refused.clone(), own]), MemberGauges::default()), ["FedsyncSourcesStuck"]);
    }
}

#[test]
fn the_age_is_that_of_the_oldest_wait_that_still_stands() {
    let (mut status_counts, metrics) = (StatusCounts::default(), Metrics::new());
    let [old, young] = [100, 200].map(|second| {
        let mut status = status(&[entry("a", "Synced", "NotReady", "Deployment/x")]);
        status["clusters"][0]["since"] = json!(jiff::Timestamp::from_second(second).unwrap());
        status
    });
    let mut values_after = |old, new| {
        replace(&mut status_counts, &metrics, old, new);
        let text = metrics.encode();
        let lines = text.lines().filter(|line| line.starts_with("fedsync_unready_s"));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect::<Vec<u32>>()
    };
    assert_eq!(values_after(None, Some(&young)), [200, 1]);
    assert_eq!(values_after(None, Some(&old)), [100, 2]);
    assert_eq!(values_after(None, Some(&old)), [100, 3]);
    assert_eq!(values_after(Some(&old), None), [100, 2]);
    assert_eq!(values_after(Some(&old), None), [200, 1]);
    assert_eq!(values_after(Some(&young), None), [0; 0]);
}
