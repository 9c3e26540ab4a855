//! What the scenarios with `content` share.

use base64::prelude::*;
use fedsync_e2e::*;
use sha2::{Digest, Sha256};

/// An entry for version 1.0.0 of a chart.
pub fn chart_at(repository: &str, name: &str, values: Value) -> Value {
    json!({"chart": {"repository": repository, "name": name, "version": "1.0.0"}, "helm": {"values": values}})
}

/// Stores `bytes` on the host as the one part of an archive, and returns the entry for it.
pub fn archive(s: &Scenario, name: &str, bytes: &[u8]) -> Value {
    s.host.apply(manifest(
        "v1",
        "ConfigMap",
        name,
        json!({"binaryData": {"archive.tar.gz": BASE64_STANDARD.encode(bytes)}}),
    ));
    json!({"archive": {"kind": "ConfigMap", "names": [name]}})
}

/// An archive with one file for each manifest.
pub fn bundle(folder: &str, manifests: &[Value]) -> Vec<u8> {
    let files: Vec<_> = manifests
        .iter()
        .map(|it| (format!("{folder}{}.yaml", text(&it["metadata"]["name"])), it.to_string()))
        .collect();
    tar_gz(&files.iter().map(|(name, content)| (name.as_str(), content.as_str())).collect::<Vec<_>>())
}

pub fn exported(name: &str, data: Value) -> Value {
    manifest("v1", "Secret", name, json!({"metadata": {"labels": {"fedsync.io/export": "true"}}, "stringData": data}))
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub fn secret_value(secret: &Value, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap()).unwrap()
}

/// Waits until the source is not Synced for this reason, in words that hold `words`.
#[track_caller]
pub fn wait_fault(source: &Source, reason: &str, words: &str) {
    wait_for(&format!("{reason}: {words}"), || {
        let found = source.get();
        let synced = condition(&found, "Synced");
        let is_current = found["status"]["observedGeneration"] == found["metadata"]["generation"];
        let is_it = is_current && synced["reason"] == reason && text(&synced["message"]).contains(words);
        is_it.then_some(()).ok_or(synced.to_string())
    });
}

#[track_caller]
pub fn wait_warning(source: &Source, member: &str, words: &str) {
    wait_for(&format!("a warning with {words:?}"), || {
        let warnings = source.member(member)["warnings"].to_string();
        warnings.contains(words).then_some(()).ok_or(warnings)
    });
}

pub fn renders(daemon: &Daemon) -> f64 {
    daemon.metric("fedsync_chart_renders_total", &[])
}

/// Restarts the daemon, and waits until it has rendered `charts` charts and had the time to act on them.
#[track_caller]
pub fn restart_and_settle(s: &Scenario, daemon: &mut Daemon, charts: usize) {
    daemon.restart();
    daemon.wait_metric_at_least("fedsync_chart_renders_total", &[], charts as f64);
    s.barrier();
}
