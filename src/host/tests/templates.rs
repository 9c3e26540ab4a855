//! Sources that follow objects on the host.

use serde_json::json;

use super::{rig::*, *};
use crate::model::{GroupKind, ObjectKey};

fn template(name: &str, labels: Value) -> Value {
    let mut object = config_map(name, "v1");
    object["metadata"] = json!({"name": name, "namespace": "shop", "labels": labels});
    object
}

fn template_key(name: &str) -> ObjectKey {
    ObjectKey::new(GroupKind::new("", "ConfigMap"), "shop", name)
}

fn user(name: &str, mut reference: Value) -> Value {
    let mut full = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    json_patch::merge(&mut full, &reference.take());
    source(name, json!({"resources": null, "from": [full]}))
}

fn size(rig: &Rig, name: &str) -> usize {
    match &rig.order("a", &key(name)).assignment {
        Assignment::Apply { revision, .. } => revision.size(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn one_read_serves_all_users_and_only_a_change_of_content_reaches_members() {
    let users = ["one", "two"].map(|name| user(name, json!({"name": "settings"})));
    let mut rig = Rig::with([template("settings", json!({})), template("other", json!({}))].into_iter().chain(users));
    rig.reads = 0;
    rig.patch(&template_key("other"), json!({"data": {"value": "v2"}}));
    rig.run(SECOND);
    assert_eq!(rig.reads, 0);
    rig.patch(&template_key("settings"), json!({"metadata": {"finalizers": ["example.com/x"]}}));
    rig.run(SECOND);
    assert!(rig.told("a", &key("one")).is_empty() && rig.writes.is_empty());
    rig.patch(&template_key("settings"), json!({"data": {"value": "v2"}}));
    rig.run(SECOND);
    assert_eq!(rig.reads, 2);
    assert_eq!(rig.writes, ["status one", "status two"]);
    assert!(rig.order("a", &key("two")).bulk);
    rig.restart();
    rig.run(60 * SECOND);
    assert!(rig.writes.is_empty());
}

#[test]
fn a_selector_follows_labels_and_its_shrinking_is_never_asked_for() {
    let web = json!({"app": "web"});
    let selecting = user("web", json!({"selector": {"matchLabels": web}}));
    let copy = template("copy", json!({"app": "web", "fedsync.io/federation": "default"}));
    let mut rig = Rig::with([template("one", web.clone()), template("two", web), copy, selecting]);
    assert_eq!(size(&rig, "web"), 2);

    // The template changes under a suspension, whose end is an edit.
    rig.worker("a").answer = None;
    rig.patch(&key("web"), json!({"spec": {"suspend": true}}));
    rig.run(SECOND);
    rig.patch(&template_key("two"), json!({"metadata": {"labels": {"app": "other"}}}));
    rig.run(SECOND);
    rig.restart();
    rig.patch(&key("web"), json!({"spec": {"suspend": false}}));
    rig.run(SECOND);
    assert_eq!(size(&rig, "web"), 1);
    assert_eq!(rig.deletions("a", &key("web")), Deletions::Unasked);
}

#[test]
fn an_edit_asks_unless_a_selector_has_shrunk_meanwhile() {
    for (shrinks, restarts, old_crds) in (0..8).map(|bits| (bits & 1 > 0, bits & 2 > 0, bits & 4 > 0)) {
        let (web, mut rig) = (json!({"app": "web"}), Rig::new());
        let mut both = user("web", json!({"selector": {"matchLabels": web}, "optional": true}));
        both["spec"]["from"]
            .as_array_mut()
            .unwrap()
            .push(json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "base"}));
        rig.old_crds = old_crds;
        [template("one", web), template("base", json!({})), both].into_iter().for_each(|object| rig.create(object));
        rig.run(5 * SECOND);
        rig.worker("a").answer = None;
        rig.delete(&template_key("base"));
        rig.run(SECOND);
        if shrinks {
            rig.delete(&template_key("one"));
        }
        rig.patch(&key("web"), json!({"spec": {"createNamespace": true}}));
        rig.run(SECOND);
        if restarts {
            rig.restart();
            rig.run(5 * SECOND);
        }
        rig.create(template("base", json!({})));
        rig.run(5 * SECOND);
        // Old CRDs keep nothing that would show the selector unchanged.
        let expected = if shrinks || (restarts && old_crds) { Deletions::Unasked } else { Deletions::Asked };
        assert_eq!(rig.deletions("a", &key("web")), expected, "{shrinks} {restarts} {old_crds}");
    }
}

#[test]
fn a_template_that_cannot_be_read_is_not_an_empty_one() {
    for (code, reason) in [(403, "Forbidden"), (500, "ServerError")] {
        let mut rig =
            Rig::with([template("settings", json!({})), user("web", json!({"selector": {}, "optional": true}))]);
        rig.refused.insert("read", code);
        rig.restart();
        rig.run(10 * SECOND);
        assert_eq!(rig.told("a", &key("web")), ["Hold"]);
        assert_eq!(condition(rig.get(&key("web")), "Ready")["reason"], reason);
        rig.refused.clear();
        rig.run(3 * SECOND);
        assert_eq!(size(&rig, "web"), 1);
    }
}

#[test]
fn a_kind_that_cannot_be_watched_is_polled() {
    let mut rig = Rig::new();
    rig.unlisted.push("ConfigMap");
    rig.create(user("web", json!({"name": "settings"})));
    rig.run(5 * SECOND);
    rig.create(template("settings", json!({})));
    rig.run(3 * SECOND);
    assert_eq!(size(&rig, "web"), 1);
}

#[test]
fn a_reference_that_cannot_be_followed_says_why() {
    let mut secret = template("token", json!({}));
    secret["kind"] = json!("Secret");
    for (reference, reason, words) in [
        (json!({"name": "missing"}), "TemplateMissing", "in namespace shop"),
        (json!({"kind": "Secret", "name": "token"}), "TemplateMissing", "fedsync.io/export=true"),
        (json!({"name": "x", "namespace": "other"}), "NotAllowed", "its own namespace"),
        (json!({"kind": "Namespace", "name": "shop"}), "NotAllowed", "cluster-scoped"),
        (json!({"kind": "Widget", "name": "x"}), "KindNotServed", "Widget"),
        (json!({"name": "../x"}), "Invalid", "not a name"),
        (json!({"selector": {"matchLabels": {"a,b": "c"}}}), "Invalid", "not a label key"),
    ] {
        let rig = Rig::with([secret.clone(), user("web", reference)]);
        let ready = condition(rig.get(&key("web")), "Ready");
        let message = ready["message"].as_str().unwrap();
        assert!(ready["reason"] == reason && message.starts_with("from[0]: ") && message.contains(words), "{ready}");
    }
}
