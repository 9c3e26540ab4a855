//! What the host cannot store, or plain `kubectl apply` cannot send.

use serde_json::Value;

use crate::{
    model::{canonical, kind_of},
    source::data,
};

/// etcd's default limit on a request, less room for what the API server adds.
const OBJECT_LIMIT: usize = (1536 - 4) << 10;
/// The API server's limit on the data of a ConfigMap or a Secret.
const DATA_LIMIT: usize = 1 << 20;
/// Its limit on an object's annotations, into one of which a client-side apply puts the whole object.
pub const ANNOTATIONS_LIMIT: usize = 256 << 10;

/// Why the host would refuse the object.
pub fn too_large(object: &Value) -> Option<String> {
    let (kind, bytes) = (kind_of(object), canonical(object).len());
    if kind.is("", "ConfigMap") || kind.is("", "Secret") {
        let keys = ["data", "binaryData", "stringData"]
            .iter()
            .filter_map(|map| object[map].as_object())
            .flat_map(|map| map.keys());
        let bytes: usize = keys.filter_map(|key| data(object, key)).map(|value| value.len()).sum();
        return (bytes > DATA_LIMIT)
            .then(|| format!("its data has {bytes} bytes, and no cluster stores more than 1 MiB"));
    }
    let cure = "`fedsync pack` puts its manifests into an archive";
    (bytes > OBJECT_LIMIT).then(|| format!("it has {bytes} bytes, and the host stores no object above 1.5 MiB; {cure}"))
}

/// A warning for an object that only a server-side apply can send.
pub fn needs_server_side(object: &Value) -> Option<String> {
    let charts = object["spec"]["content"].as_array().into_iter().flatten().map(|entry| &entry["helm"]);
    let mut values = charts.flat_map(|helm| helm["clusterValues"].as_array().into_iter().flatten().chain([helm]));
    if values.any(|layer| has_null(&layer["values"])) {
        return Some("plain `kubectl apply` drops the nulls in its values; use --server-side".into());
    }
    let warning = "it is too large for plain `kubectl apply`; use --server-side, or `fedsync pack`";
    (canonical(object).len() >= ANNOTATIONS_LIMIT && too_large(object).is_none()).then(|| warning.into())
}

fn has_null(values: &Value) -> bool {
    values.as_object().is_some_and(|map| map.values().any(|value| value.is_null() || has_null(value)))
}
