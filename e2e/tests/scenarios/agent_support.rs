//! What the scenarios of agents share.

use std::io::{Read, Write};

use base64::prelude::*;
use fedsync_e2e::*;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use sha2::{Digest, Sha256};

pub const MC: &str = "MemberCluster";

/// The member `edge` with an agent that is not started yet, and `core` with none.
pub fn fleet() -> (Scenario, Link, Agent) {
    let s = Scenario::new(&["core"]);
    let edge = s.link("edge", &Scenario::shared_cluster(1));
    let agent = s.add_agent("edge");
    (s, edge, agent)
}

pub fn settings(names: &[&str], value: &str) -> Value {
    json!({"resources": names.iter().map(|name| config_map(name, value)).collect::<Vec<_>>()})
}

#[track_caller]
pub fn wait_value(member: &Api, name: &str, value: &str) {
    member.wait_field("ConfigMap", name, "/data/value", json!(value));
}

/// Changes a copy by hand, and waits until it has `value` again.
#[track_caller]
pub fn see_repair(member: &Api, name: &str, value: &str) {
    member.patch("ConfigMap", name, json!({"data": {"value": "drifted"}}));
    wait_value(member, name, value);
}

pub fn deletes(member: &Link) -> Vec<Request> {
    member.proxy.matching(|request| request.method == "DELETE")
}

/// The JSON in one of the Secrets between a host and an agent.
pub fn unpacked(secret: &Value) -> String {
    let (compressed, mut json) = (BASE64_STANDARD.decode(text(&secret["data"]["data.gz"])).unwrap(), String::new());
    GzDecoder::new(&compressed[..]).read_to_string(&mut json).unwrap_or_default();
    json
}

/// A patch that makes such a Secret hold `json`.
pub fn packed(number: u64, json: &str) -> Value {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(json.as_bytes()).unwrap();
    let compressed = encoder.finish().unwrap();
    let digest = u32::from_be_bytes(Sha256::digest(&compressed)[..4].try_into().unwrap());
    json!({
        "metadata": {"annotations": {"fedsync.io/format": "1", "fedsync.io/edition": format!("{number}-{digest:08x}")}},
        "data": {"data.gz": BASE64_STANDARD.encode(compressed)},
    })
}

pub fn edition(secret: &Value) -> u64 {
    text(&secret["metadata"]["annotations"]["fedsync.io/edition"]).split('-').next().unwrap().parse().unwrap()
}
