use serde_json::{Value, json};

use super::draw::Draw;
use crate::{
    cli::shared::terminal::Page,
    view::{MemberView, explain},
};

#[test]
fn members_that_are_alike_are_explained_once() {
    let member = |name: &str, labels: Value| {
        MemberView::read(&json!({"metadata": {"name": name}, "status": {"labels": labels}}))
    };
    let mut members: Vec<MemberView> =
        (0..100).map(|index| member(&format!("p{index:02}"), json!({"tier": "prod"}))).collect();
    let entries: Vec<Value> =
        members.iter().map(|member| json!({"name": member.name, "state": "Synced", "ready": true})).collect();
    members.extend([member("dev", json!({"tier": "dev"})), member("new", json!({}))]);
    let object = json!({
        "apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedResource",
        "metadata": {"name": "web", "namespace": "shop", "generation": 1},
        "spec": {
            "placement": {"clusterSelector": {"matchLabels": {"tier": "prod"}}},
            "overrides": [{"clusters": ["p99"], "target": {"kind": "Secret"}, "merge": {"stringData": {"key": "hunter2"}}}],
        },
        "status": {
            "observedGeneration": 1, "revision": "5f1c9a02", "clusters": entries,
            "totals": {"clusters": 100, "synced": 100, "ready": 100},
            "conditions": [{"type": "Ready", "status": "True", "reason": "Ready", "lastTransitionTime": "2026-01-01T00:00:00Z"}],
        },
    });
    let mut page = Page::default();
    explain::source(&object, None, Some(&members), "").draw(&mut page, jiff::Timestamp::UNIX_EPOCH);
    assert_eq!(
        page.text(),
        "\
fr/shop/web: Ready (written in 100 and Ready in 100 of 100 members, revision 5f1c9a02)

p00, p01, p02, p03, p04, p05, p06, p07 and 91 more: Ready
  Chosen:     its labels match placement.clusterSelector (tier=prod)

p99: Ready
  Chosen:     its labels match placement.clusterSelector (tier=prod)
  Overrides:  overrides[0] on each Secret: merge /stringData/key

dev: not chosen: placement.clusterSelector wants tier=prod, and it has tier=dev
new: not chosen: placement.clusterSelector wants tier=prod, and it has no label tier
"
    );
}

#[test]
fn a_stage_without_members_is_pointed_out_if_the_members_are_known() {
    let object = json!({
        "apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedResource",
        "metadata": {"name": "web", "namespace": "shop", "generation": 1},
        "spec": {
            "placement": {"clusterSelector": {}},
            "rollout": {"stages": [{"name": "canary", "clusters": ["b"]}, {"name": "prod"}]},
        },
        "status": {
            "observedGeneration": 1, "clusters": [{"name": "a", "state": "Synced", "ready": true}],
            "totals": {"clusters": 1, "synced": 1, "ready": 1},
            "conditions": [{"type": "Ready", "status": "True", "reason": "Ready", "lastTransitionTime": "2026-01-01T00:00:00Z"}],
        },
    });
    let warnings = |members: Option<&[MemberView]>| {
        let mut page = Page::default();
        explain::source(&object, None, members, "").draw(&mut page, jiff::Timestamp::UNIX_EPOCH);
        page.text().lines().filter(|line| line.contains("Warning")).map(String::from).collect::<Vec<_>>()
    };
    let found = warnings(Some(&[MemberView::read(&json!({"metadata": {"name": "a"}}))]));
    assert!(found.len() == 1 && found[0].contains("stage canary matches no"), "{found:?}");
    assert_eq!(warnings(None), [""; 0]);
}
