//! Later releases must read a stored revision, so one is spelt out here, as it lies in Secrets.

use std::io::Write;

use base64::prelude::*;
use fedsync_e2e::*;
use flate2::{Compression, write::GzEncoder};

use crate::{content_support::*, history_support::*};

#[test]
fn a_revision_in_the_first_stored_format_is_rolled_back_to() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    s.host.apply(exported("keys", json!({"password": "present"})));
    let source = s.federate("web", merged(release("v1"), json!({"historyLimit": 2})));
    let revision = wait_stable(&source);
    let name = text(&wait_stored(&s, &revision)["metadata"]["name"]).to_owned();
    source.edit(release("v2"));
    wait_stable(&source);

    let (owner, uid) = (format!("FederatedResource/{}/web", s.id), source.get()["metadata"]["uid"].take());
    let from = [("ConfigMap", "template"), ("Secret", "keys")];
    let from = from.map(|(kind, name)| json!({"apiVersion": "v1", "kind": kind, "name": name}));
    let content = json!([{"archive": {"kind": "ConfigMap", "names": ["gone"]}}]);
    let template = merged(config_map("template", "stored"), json!({"metadata": {"namespace": s.id}}));
    let plain = json!({
        "spec": {"placement": {"clusters": []}, "resources": [config_map("inline", "stored")], "from": from, "content": content},
        "templates": [{"whole": template}, {"secret": {"namespace": s.id, "name": "keys"}}],
        "referenced": [],
        "inputs": "",
        "content": [{"urls": [], "version": vec![7; 16], "isInSecrets": false, "values": []}],
    });
    let stored = json!({"source": owner, "uid": uid, "revision": revision, "generation": 1, "inputs": "", "body": {"plain": plain}});
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(stored.to_string().as_bytes()).unwrap();
    let (first, second) = (encoder.finish().unwrap(), bundle("", &[config_map("bundled", "stored")]));
    let part = name.replace(&revision, &sha256(&second)[..16]);
    let files = json!([{"sha256": sha256(&first), "parts": []}, {"sha256": sha256(&second), "parts": [part]}]);
    let store = |name: &str, annotations: Value, data: Value| {
        let annotations = merged(annotations, json!({"fedsync.io/source": owner, "fedsync.io/source-uid": uid}));
        let metadata = json!({"labels": {"fedsync.io/revision-of": s.id}, "annotations": annotations});
        s.host.create(manifest(
            "v1",
            "Secret",
            name,
            json!({"type": "fedsync.io/revision", "metadata": metadata, "data": data}),
        ));
    };
    s.host.delete("Secret", &name);
    // The part comes last, since one that no revision names is cleared away.
    store(
        &name,
        json!({"fedsync.io/revision": revision, "fedsync.io/parts": part}),
        json!({"files.json": BASE64_STANDARD.encode(files.to_string()), "file-0": BASE64_STANDARD.encode(first)}),
    );
    store(&part, json!({}), json!({"part": BASE64_STANDARD.encode(second)}));

    s.cli(&["rollback", "fr/web", "--wait"]).ok();
    for name in ["inline", "template", "bundled"] {
        assert_eq!(a.get("ConfigMap", name)["data"]["value"], "stored");
    }
    assert_eq!(secret_value(&a.get("Secret", "keys"), "password"), "present");
}
