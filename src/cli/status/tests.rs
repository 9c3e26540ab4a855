use jiff::Timestamp;
use serde_json::{Value, json};

use super::draw::StatusPage;
use crate::{
    cli::shared::terminal::Page,
    view::{Overview, Progress, progress, troubles::gather},
};

const SINCE: &str = "2026-01-01T00:00:00Z";

fn condition(kind: &str, holds: bool, reason: &str) -> Value {
    json!({"type": kind, "status": if holds { "True" } else { "False" }, "reason": reason, "lastTransitionTime": SINCE})
}

fn member(name: &str) -> Value {
    json!({
        "apiVersion": "fedsync.io/v1alpha1", "kind": "MemberCluster", "metadata": {"name": name},
        "status": {"conditions": [condition("Ready", true, "Ready")], "version": "v1.34.3"},
    })
}

fn ready(member: &str) -> Value {
    json!({"name": member, "state": "Synced", "ready": true})
}

fn over_quota(member: &str, quota: &str) -> Value {
    let message = format!("exceeded quota: {quota}, requested: pods=1, used: pods=4, limited: pods=4");
    json!({"name": member, "state": "Retrying", "reason": "QuotaExceeded", "message": message, "since": SINCE})
}

fn source(name: &str, clusters: Vec<Value>) -> Value {
    let reason = clusters.iter().find_map(|entry| entry["reason"].as_str());
    let ready = clusters.iter().filter(|entry| entry["ready"] == true).count();
    json!({
        "apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedResource",
        "metadata": {"name": name, "namespace": "shop", "generation": 2},
        "status": {
            "observedGeneration": 2,
            "conditions": [
                condition("Ready", reason.is_none(), reason.unwrap_or("Ready")),
                condition("Stalled", reason == Some("Invalid"), reason.unwrap_or("Ready")),
            ],
            "totals": {"clusters": clusters.len(), "ready": ready},
            "clusters": clusters,
        },
    })
}

fn overview(objects: impl IntoIterator<Item = Value>) -> Overview {
    let mut overview = Overview::default();
    objects.into_iter().for_each(|object| overview.insert(&object));
    overview
}

fn draw(overview: &Overview) -> String {
    let view = StatusPage { full: false, namespace: Some("shop".into()), host_flags: String::new() };
    view.draw(Page::default(), overview, "2026-01-01T00:05:00Z".parse::<Timestamp>().unwrap()).text().into()
}

#[test]
fn a_small_fleet_gets_a_column_for_each_member_and_troubles_first() {
    let sources = [source("api", vec![ready("eu")]), source("web", vec![ready("eu"), over_quota("us", "small")])];
    assert_eq!(
        draw(&overview([member("eu"), member("us")].into_iter().chain(sources))),
        "\
MEMBER  STATUS  VERSION  COPIES  BLOCKED  UNREADY  LABELS
eu      Ready   v1.34.3  0       0        0
us      Ready   v1.34.3  0       0        0

QuotaExceeded (quota shop/small) in us, for 5m
  exceeded quota: small, requested: pods=1, used: pods=4, limited: pods=4
  holds 1 source: fr/web
  next: fedsync explain fr/web -n shop

SOURCE  READY  STATUS         eu     us
fr/web  1/2    QuotaExceeded  Ready  QuotaExceeded
fr/api  1/1    Ready          Ready  -

2 sources in namespace shop: 1 blocked, 1 ready
"
    );
}

#[test]
fn a_hundred_members_and_ten_thousand_sources_fit_on_a_page() {
    let name = |index: usize| format!("m{:02}", index % 100);
    let sources = (0..10_000).map(|index| {
        let clusters = match index {
            9_000 => (0..100).map(|member| over_quota(&name(member), "large")).collect(),
            9_001..9_500 => vec![over_quota(&name(index), "large")],
            9_500..9_600 => vec![over_quota("m07", &format!("q{index}"))],
            _ => vec![ready(&name(index))],
        };
        source(&format!("s{index:04}"), clusters)
    });
    let page = draw(&overview((0..100).map(|index| member(&name(index))).chain(sources)));
    assert!(page.lines().count() < 100 && page.lines().all(|line| line.len() <= 132), "{page}");
    let first_cause = page.lines().find(|line| line.starts_with("QuotaExceeded"));
    assert_eq!(first_cause, Some("QuotaExceeded (quota shop/large) in m00, m01, m02, m03, m04 and 95 more, for 5m"));
    for expected in ["holds 500 sources", "and 93 more causes", &"!".repeat(100), "600 blocked, 9400 ready"] {
        assert!(page.contains(expected), "{expected}: {page}");
    }
}

#[test]
fn a_trouble_of_the_whole_source_is_a_cause_too() {
    let mut nowhere = source("web", vec![]);
    nowhere["status"]["conditions"] = json!([condition("Ready", false, "NoClusters")]);
    let overview = overview([nowhere]);
    let troubles = gather(&overview);
    assert_eq!(troubles.iter().map(|trouble| trouble.reason.as_str()).collect::<Vec<_>>(), ["NoClusters"]);
}

#[test]
fn a_wait_ends_only_on_a_status_that_answers_the_current_spec() {
    let invalid = json!({"name": "eu", "state": "Failed", "reason": "Invalid"});
    let failed = Progress::Failed("fr/shop/web is Invalid".into());
    for (entry, outcome) in [(ready("eu"), Progress::Done), (invalid, failed)] {
        let mut web = source("web", vec![entry]);
        assert_eq!(progress(&overview([web.clone()]), "Ready"), outcome);
        web["metadata"]["generation"] = json!(3);
        let pending = Progress::Going { arrived: 0, text: "0/1 Ready; fr/shop/web is Pending".into() };
        assert_eq!(progress(&overview([web]), "Ready"), pending);
    }
}

#[test]
fn a_hold_of_a_source_is_shown_beside_the_refusal_that_causes_it() {
    let mut web = source("web", vec![ready("eu"), over_quota("us", "small")]);
    let copy = json!({"object": "Secret/shop/old", "owner": "FederatedResource/shop/web", "member": "us"});
    web["status"]["heldDeletes"] = json!({"id": "5f1c9a02", "count": 1, "objects": [copy]});
    web["status"]["conditions"].as_array_mut().unwrap().push(condition("DeletesHeld", true, "DeletesHeld"));
    let page = draw(&overview([member("eu"), member("us"), web]));
    for expected in [
        "QuotaExceeded (quota shop/small) in us",
        "DeletesHeld (on the source) in us, for 5m\n  holds 1 source: fr/web\n",
        "1 held deletion of fr/web\n  next: fedsync approve-deletes fr/web -n shop --dry-run\n",
    ] {
        assert!(page.contains(expected), "{page}");
    }
}

#[test]
fn a_fleet_with_agents_shows_their_versions() {
    let with = |name: &str, agent: Value| {
        let mut member = member(name);
        member["status"]["agent"] = agent;
        member
    };
    let page = draw(&overview([with("a", json!({"id": "1", "version": "0.2.0"})), with("b", json!({})), member("c")]));
    let last_words = Vec::from_iter(page.lines().take(4).filter_map(|line| line.split(' ').next_back()));
    assert_eq!(last_words, ["AGENT", "0.2.0", "awaited", "-"], "{page}");
}
