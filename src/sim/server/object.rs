//! Stored objects, their kinds and their keys.

use std::{
    borrow::Cow,
    fmt,
    sync::{Arc, OnceLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use serde_json::{Value, json};

type Text = Cow<'static, str>;

/// No two groups of the model have a kind of the same name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
}

impl Key {
    pub fn new(kind: impl Into<Text>, namespace: impl Into<Text>, name: impl Into<Text>) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, namespace, name } = self;
        if namespace.is_empty() { write!(f, "{kind}/{name}") } else { write!(f, "{kind}/{namespace}/{name}") }
    }
}

#[derive(Debug, Clone)]
pub struct Kind {
    pub group: Text,
    pub version: Text,
    pub name: Text,
    pub plural: Text,
    pub namespaced: bool,
}

impl Kind {
    pub const fn new(api: [&'static str; 4], namespaced: bool) -> Self {
        let [group, version, name, plural] = api;
        use Cow::Borrowed as B;
        Self { group: B(group), version: B(version), name: B(name), plural: B(plural), namespaced }
    }

    pub fn of_crd(crd: &Value) -> Self {
        let text = |value: &Value| Cow::Owned(value.as_str().unwrap().to_owned());
        let spec = &crd["spec"];
        Self {
            group: text(&spec["group"]),
            version: text(&spec["versions"][0]["name"]),
            name: text(&spec["names"]["kind"]),
            plural: text(&spec["names"]["plural"]),
            namespaced: spec["scope"] == "Namespaced",
        }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_string() } else { format!("{}/{}", self.group, self.version) }
    }

    /// As messages name it: `deployments.apps`.
    pub fn resource(&self) -> String {
        if self.group.is_empty() { self.plural.to_string() } else { format!("{}.{}", self.plural, self.group) }
    }
}

/// One version of an object.
#[derive(Debug)]
pub struct Object {
    pub json: Value,
    text: OnceLock<String>,
}

impl Object {
    /// What a Secret between a host and an agent holds.
    pub fn unpacked(&self) -> Option<Value> {
        let compressed = BASE64_STANDARD.decode(self.json["data"]["data.gz"].as_str()?).unwrap();
        serde_json::from_reader(GzDecoder::new(&compressed[..])).unwrap()
    }

    pub fn new(json: Value) -> Arc<Self> {
        Arc::new(Self { json, text: OnceLock::new() })
    }

    pub fn text(&self, metadata_only: bool) -> Cow<'_, str> {
        if metadata_only {
            let metadata = &self.json["metadata"];
            format!(r#"{{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":{metadata}}}"#).into()
        } else {
            self.text.get_or_init(|| serde_json::to_string(&self.json).unwrap()).into()
        }
    }

    /// A string in `metadata`; empty if it is not there.
    pub fn meta(&self, field: &str) -> &str {
        self.json["metadata"][field].as_str().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.meta("uid")
    }

    pub fn generation(&self) -> i64 {
        self.json["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        !self.meta("deletionTimestamp").is_empty()
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.json["metadata"]["labels"][name].as_str()
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.json["metadata"]["annotations"][name].as_str()
    }

    pub fn finalizers(&self) -> &[Value] {
        self.json["metadata"]["finalizers"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The one field of content that the model's objects have.
    pub fn value(&self) -> &str {
        value_of(&self.json)
    }

    pub fn at_version(&self, version: u64) -> Arc<Self> {
        let mut json = self.json.clone();
        json["metadata"]["resourceVersion"] = json!(version.to_string());
        Self::new(json)
    }
}

pub fn value_of(json: &Value) -> &str {
    json["data"]["value"].as_str().or(json["spec"]["value"].as_str()).unwrap_or_default()
}

/// A change of the store.
#[derive(Debug, Clone)]
pub struct Write {
    pub key: Key,
    pub before: Option<Arc<Object>>,
    pub after: Option<Arc<Object>>,
}
