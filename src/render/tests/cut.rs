//! What an agent is given of a revision.

use std::collections::BTreeMap;

use super::{instances::app, *};
use crate::model::Hash;

/// The render for `eu-1` with these objects, and all that its agent is sent. That must render the same.
#[track_caller]
pub(super) fn render_both_ways(
    whole: &Revision,
    namespace: &str,
    share: Option<u32>,
    live: &[Value],
) -> (Rendered, String) {
    let (eu, mut blueprints, mut sent) = (cluster("eu"), BTreeMap::new(), String::new());
    let mut owner = SourceKey::plain(namespace, "web");
    let cut = CutRevision::new(whole, &eu, &mut |blueprint| {
        owner = SourceKey::new(GroupKind::new("apps.fedsync.io", "App"), namespace, "web");
        sent = json!(CutBlueprint::new(blueprint, &eu)).to_string();
        blueprints.insert("app".into(), serde_json::from_str::<CutBlueprint>(&sent).unwrap().restore(Hash::default()));
        "app".into()
    });
    let text = serde_json::to_string(&cut).unwrap();
    let restored =
        serde_json::from_str::<CutRevision>(&text).unwrap().restore(&owner, Hash::default(), &blueprints).unwrap();
    let member = || if live.is_empty() { Fake::default() } else { Fake::holding(live.to_vec()) };
    let [here, there] = [whole, &restored].map(|revision| revision.render(&eu, share, &mut member()));
    assert_eq!(here, there);
    assert_eq!(
        (whole.id(), whole.kinds(), whole.knows_coming()),
        (restored.id(), restored.kinds(), restored.knows_coming())
    );
    (here, sent + &text)
}

fn overrides() -> Value {
    json!([
        {"clusters": ["us-1"], "merge": {"data": {"password": "of-us-1"}}},
        {"clusterSelector": {"matchLabels": {"region": "eu"}}, "merge": {"data": {"password": "of-eu"}}},
        {"clusters": ["eu-1", "ap-1"], "merge": {"data": {"key": "${cluster.name == 'eu-1' ? 'ours' : 'of-ap-1'}"}}},
        {"target": {"name": "missing"}, "merge": {}},
    ])
}

#[test]
fn an_agent_is_sent_no_other_member_s_overrides_or_values() {
    let zone = json!({"data": {"zone": "${{'eu': 'west', 'us': 'of-us-east'}[cluster.labels.region]}"}});
    let spec = json!({"resources": [object("ConfigMap", "a", zone)], "expand": true, "overrides": overrides()});
    let source = plain("shop", 1, spec, &[]).unwrap();
    let resources = json!([{"id": "a", "template": object("ConfigMap", "a", json!({"data": {"zone": "west"}}))}]);
    for revision in [source, app(resources, json!({"expand": true, "overrides": overrides()}))] {
        let (rendered, sent) = render_both_ways(&revision, "shop", None, &[]);
        assert_eq!(content(&rendered, 0)["data"], json!({"key": "ours", "password": "of-eu", "zone": "west"}));
        assert!(rendered.warnings[0].ends_with("overrides[3].target matches no object"), "{rendered:?}");
        assert!(!["of-us", "of-ap", "us-1", "ap-1"].iter().any(|word| sent.contains(word)), "{sent}");
    }
}

#[test]
fn shares_health_namespaces_templates_and_waits_survive_the_cut() {
    let spec = |replicas: u32| {
        json!({
            "resources": [object("Deployment.apps", "web", json!({"spec": {"replicas": replicas}}))],
            "placement": {"namespaceSelector": {"matchLabels": {"tenant": "true"}}},
            "replicas": {"target": {"kind": "Deployment"}},
            "createOnly": [{"target": {"kind": "ConfigMap"}, "paths": ["/data/seed"]}],
            "health": [{"target": {"kind": "Deployment"}, "readyWhen": ["${self.status.fine}"]}],
        })
    };
    let template = object("ConfigMap", "seed", json!({"data": {"seed": "1"}}));
    let [old, new] =
        [5, 6].map(|replicas| Arc::new(plain("", 1, spec(replicas), std::slice::from_ref(&template)).unwrap()));
    for revision in [&*old, &old.awaiting(Some(&new)), &old.awaiting(None)] {
        let (rendered, _) = render_both_ways(revision, "", Some(2), &[tenant("north"), tenant("south")]);
        assert_eq!((rendered.bodies.len(), rendered.unready.len()), (4, 2), "{rendered:?}");
    }
}

#[test]
fn two_renderings_of_a_chart_differ_only_in_what_is_not_random() {
    let cut = |draw, password: &str, user: &str| {
        let provenance = Provenance { draw, ..Provenance::default() };
        let mut bundle = Bundle::new("spec.content[0]", "shop", provenance, Hash::default());
        let secret = object("Secret", "keys", json!({"stringData": {"password": password, "user": user}}));
        bundle.add(secret, &["/stringData/password".into()], "keys.yaml").unwrap();
        bundle.doubt("it may lack some");
        let base = Arc::new(plain("shop", 1, json!({}), &[]).unwrap());
        let charted = base.charted(vec![bundle.into()], Some(Hash::of_bytes(b"apis")));
        assert!(render_both_ways(&charted, "shop", None, &[]).1.contains(password));
        let mut cut = CutRevision::new(&charted, &cluster("eu"), &mut |_| String::new());
        cut.forget_random_values();
        json!(cut)
    };
    assert_eq!(cut(1, "first", "admin"), cut(2, "second", "admin"));
    assert_ne!(cut(1, "first", "admin"), cut(1, "first", "root"));
}
