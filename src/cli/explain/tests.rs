use serde_json::{Value, json};

use super::draw::Draw;
use crate::{
    cli::shared::terminal::Page,
    config::Config,
    view::{
        MemberView, Members, SourceView,
        explain::{self, ExplainInputs},
    },
};

fn explained(object: &Value, members: Option<&[MemberView]>, config: Option<&Config>) -> explain::SourceExplanation {
    let members: Option<Members> =
        members.map(|all| all.iter().map(|it| (it.name.clone(), it.clone().into())).collect());
    explain::source(
        &SourceView::read(object),
        &ExplainInputs { members: members.as_ref(), config, ..ExplainInputs::default() },
    )
}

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
    explained(&object, Some(&members), None).draw(&mut page, jiff::Timestamp::UNIX_EPOCH);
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
        explained(&object, members, None).draw(&mut page, jiff::Timestamp::UNIX_EPOCH);
        page.text().lines().filter(|line| line.contains("Warning")).map(String::from).collect::<Vec<_>>()
    };
    let found = warnings(Some(&[MemberView::read(&json!({"metadata": {"name": "a"}}))]));
    assert!(found.len() == 1 && found[0].contains("stage canary matches no"), "{found:?}");
    assert_eq!(warnings(None), [""; 0]);
}

fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": "1970-01-01T00:00:00Z"})
}

/// A source in `shop` whose status is current, and lists these entries.
fn web(spec: Value, entries: Value, conditions: Value) -> Value {
    let totals = json!({"clusters": entries.as_array().unwrap().len()});
    json!({
        "apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedResource",
        "metadata": {"name": "web", "namespace": "shop", "generation": 1},
        "spec": spec,
        "status": {"observedGeneration": 1, "clusters": entries, "totals": totals, "conditions": conditions},
    })
}

/// Members `a` and `b`, each with its name as the label `zone`.
fn explain_among_two(object: &Value, config: Option<&Config>) -> (String, Value) {
    let member = |name| MemberView::read(&json!({"metadata": {"name": name}, "status": {"labels": {"zone": name}}}));
    let members = ["a", "b"].map(member);
    let (explanation, mut page) = (explained(object, Some(&members), config), Page::default());
    explanation.draw(&mut page, jiff::Timestamp::UNIX_EPOCH);
    (page.text().into(), json!(explanation))
}

#[test]
fn tenancy_is_blamed_only_by_the_rules_themselves() {
    let (entries, ready) = (json!([{"name": "a", "state": "Synced"}]), condition("Ready", "True", "Ready", ""));
    let object = web(json!({"placement": {"clusterSelector": {}}}), entries, json!([ready]));
    let config = |zone: &str| {
        let rule = format!("{{namespaces: [shop], clusterSelector: {{matchLabels: {{zone: {zone}}}}}}}");
        let text = format!("{{clusters: [{{name: a, inCluster: true}}], tenancy: {{rules: [{rule}]}}}}");
        crate::config::parse(text.as_bytes(), "config.yaml".as_ref()).unwrap()
    };
    for (config, why) in [
        (Some(config("a")), "no tenancy rule lets namespace shop reach it"),
        (Some(config("b")), "it matches, but the status does not list it yet"),
        (None, "it matches, but is not in the status; give --config to have `tenancy.rules` checked too"),
    ] {
        assert_eq!(explain_among_two(&object, config.as_ref()).1["notChosen"], json!([{"name": "b", "why": why}]));
    }
}

#[test]
fn stages_and_verdicts_are_the_daemons() {
    let entries = json!([{"name": "a", "state": "Synced"}, {"name": "b", "state": "Removing"}]);
    let explained = |placement: Value| {
        let spec = json!({"placement": placement, "rollout": {"stages": [{"name": "all"}]}});
        explain_among_two(&web(spec, entries.clone(), json!([condition("Ready", "False", "Pending", "")])), None).1
    };
    assert_eq!(explained(json!({"clusters": ["a"]}))["stages"][0]["members"], json!(["a"]));
    // The daemon refuses this selector, and so leaves no member because of it.
    let invalid = explained(json!({"clusterSelector": {"matchExpressions": [{"key": "zone", "operator": "In"}]}}));
    assert_eq!([&invalid["members"][0]["chosen"], &invalid["members"][1]["chosen"]], [""; 2]);
}

#[test]
fn a_hold_of_the_source_says_what_stays_why_and_both_ways_on() {
    let held = |mut object: Value| {
        let copy = json!({"object": "Deployment.apps/shop/web", "owner": "FederatedResource/shop/web", "member": "a"});
        object["status"]["heldDeletes"] = json!({"id": "1f2e", "count": 1, "objects": [copy]});
        explain_among_two(&object, None)
    };
    let conditions = |reason| {
        json!([condition("Ready", "False", reason, ""), condition("DeletesHeld", "True", "DeletesHeld", "why")])
    };
    let refused = json!([{"name": "a", "state": "Failed", "reason": "Invalid", "object": "Deployment/web-v2", "sourceHold": {"id": "7", "count": 1}}]);
    let (page, output) = held(web(json!({"placement": {"clusters": ["a"]}}), refused, conditions("Invalid")));
    let expected = "
1 held deletion (id 1f2e)
  OBJECT                    MEMBER
  Deployment.apps/shop/web  a
  Message:    why
  Since:      1970-01-01T00:00:00Z (0s ago)
  Retry:      none is needed: fedsync goes on as soon as this changes
  Fix:        get the replacement accepted (Deployment/web-v2 in a); the old copies then go by themselves
              or approve, to remove 1 copy all the same
  Run:        fedsync approve-deletes fr/web -n shop
";
    assert!(page.contains(expected), "{page}");
    assert_eq!(
        (&output["heldDeletes"]["id"], &output["heldDeletes"]["objects"][0]["member"]),
        (&json!("1f2e"), &json!("a"))
    );

    // Approving the member would release nothing, unless `maxDeletes` holds copies there too.
    for (in_member, command) in [(0, "fedsync approve-deletes fr/web -n shop"), (3, "fedsync approve-deletes mc/a")] {
        let left = json!([{"name": "a", "state": "Removing", "reason": "DeletesHeld", "heldDeletes": in_member, "sourceHold": {"id": "7", "count": 1, "slip": true}}]);
        let (_, output) = held(web(json!({"placement": {"clusters": ["c"]}}), left, conditions("UnknownCluster")));
        assert!(output["heldDeletes"]["finding"]["fix"][0].as_str().unwrap().starts_with("correct the placement"));
        assert_eq!(output["members"][0]["finding"]["hostCommands"], json!([command]));
    }
    let (page, output) = explain_among_two(&web(json!({}), json!([]), conditions("Invalid")), None);
    assert!(page.contains("Deletions are held, and the status does not list them: why."), "{page}");
    assert_eq!(output.get("heldDeletes"), None);
}
