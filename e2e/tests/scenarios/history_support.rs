//! What the scenarios of history, rollbacks and freezes share.

use fedsync_e2e::*;

pub const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// `a` is the canary, and all others are prod.
pub fn stages(prod: Value) -> Value {
    json!({"stages": [{"name": "canary", "clusters": ["a"]}, merged(json!({"name": "prod"}), prod)]})
}

/// A spec whose ConfigMap `settings` has this value, and that has `only-<value>` beside it.
pub fn release(value: &str) -> Value {
    json!({"resources": [config_map("settings", value), config_map(&format!("only-{value}"), "x")]})
}

/// Waits until the member holds that release, and no part of another.
#[track_caller]
pub fn wait_release(member: &Api, value: &str) {
    wait_eq("the release", json!([[format!("only-{value}"), "x"], ["settings", value]]), || {
        let copies = member.list_labelled("ConfigMap", "fedsync.io/federation");
        copies.iter().map(|copy| json!([copy["metadata"]["name"], copy["data"]["value"]])).collect()
    });
}

/// Waits until the source's revision is Ready and stable, and returns it.
#[track_caller]
pub fn wait_stable(source: &Source) -> String {
    let is_stable = |it: &Value| it["status"]["stableRevision"] == it["status"]["revision"];
    text(&source.wait(|it| is_stable(it) && condition(it, "Ready")["status"] == "True")["status"]["revision"]).into()
}

/// The revision of the source's present generation.
#[track_caller]
pub fn revision(source: &Source) -> String {
    text(&source.wait(|it| it["status"]["revision"].is_string())["status"]["revision"]).into()
}

/// The Secrets that hold revisions.
pub fn stored(s: &Scenario) -> Vec<Value> {
    s.host.list_labelled("Secret", "fedsync.io/revision-of")
}

/// Waits until the revision is stored, and returns its Secret.
#[track_caller]
pub fn wait_stored(s: &Scenario, revision: &str) -> Value {
    let has_it = |secret: &Value| secret["metadata"]["annotations"]["fedsync.io/revision"] == revision;
    let found = wait_for("the revision to be stored", || stored(s).into_iter().find(has_it).ok_or_else(String::new));
    s.host.get("Secret", text(&found["metadata"]["name"]))
}

pub fn outcomes(source: &Source) -> Value {
    items(&source.get()["status"]["history"]).iter().map(|entry| entry["outcome"].clone()).collect()
}
