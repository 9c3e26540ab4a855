//! The settings that deletion needs. They are read leniently, so a broken source can still go.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    api::DeletionPolicy,
    model::{Hash, Meta, ObjectKey, kind_of, own_policy},
    render::flatten,
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cleanup {
    pub policy: DeletionPolicy,
    pub spared: Spared,
    pub account: Box<str>,
    pub account_namespace: Box<str>,
    /// It has a field that the first release ignores, and so its copies get [`crate::model::Stamp::is_v2`].
    pub is_v2: bool,
    pub feeds: Feeds,
}

impl Cleanup {
    /// Reads a source's `spec` or a definition's `spec.federation`. In doubt, copies are left alone.
    pub fn read(settings: &Value) -> Self {
        let policy = &settings["deletionPolicy"];
        let deletes = settings.is_object() && (policy.is_null() || policy == "Delete");
        let text = |field: &str| settings[field].as_str().unwrap_or_default().into();
        let items = |field: &str| settings[field].as_array().into_iter().flatten();
        Self {
            policy: if deletes { DeletionPolicy::Delete } else { DeletionPolicy::Orphan },
            spared: Spared::read(settings),
            account: text("serviceAccountName"),
            account_namespace: text("serviceAccountNamespace"),
            is_v2: items("content").next().is_some()
                || settings["targetNamespace"].as_str().is_some_and(|name| !name.is_empty())
                || items("from").any(|entry| entry["references"] == true),
            feeds: Feeds::read(settings),
        }
    }
}

/// The Flux sources and archives that a source follows. One change there can move an object between two sources.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Feeds(Option<Arc<Vec<u32>>>);

impl Feeds {
    fn read(spec: &Value) -> Self {
        let entries = spec["content"].as_array().into_iter().flatten();
        let names = entries.flat_map(|entry| [&entry["flux"]["name"], &entry["archive"]["names"][0]]);
        let feeds: Vec<u32> = names.filter(|name| name.is_string()).map(|name| Hash::of_json(name).prefix()).collect();
        Self((!feeds.is_empty()).then(|| Arc::new(feeds)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn overlap(&self, other: &Self) -> bool {
        self.0.as_ref().zip(other.0.as_ref()).is_some_and(|(own, other)| own.iter().any(|feed| other.contains(feed)))
    }
}

/// The objects whose manifests ask not to be deleted. A key without a namespace stands for any.
///
/// A copy normally says so itself, but one that was suspended or waiting has not been told yet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Spared(Option<Arc<Vec<ObjectKey>>>);

impl Spared {
    /// Reads a source's spec without rendering it. If an override may set the policy, only the copies know it.
    pub fn read(spec: &Value) -> Self {
        if spec["overrides"].to_string().contains("deletion-policy") {
            return Self(None);
        }
        let resources = spec["resources"].as_array().map_or(&[][..], Vec::as_slice);
        let manifests = flatten(resources).into_iter().map(|(_, manifest)| manifest);
        let spared = manifests.filter(|manifest| own_policy(manifest) == Some(DeletionPolicy::Orphan));
        let mut keys: Vec<_> = spared.map(|it| ObjectKey::new(kind_of(it), it.namespace(), it.name())).collect();
        keys.sort();
        Self((!keys.is_empty()).then(|| Arc::new(keys)))
    }

    pub fn contains(&self, key: &ObjectKey) -> bool {
        let anywhere = || ObjectKey::new(key.kind().clone(), "", key.name());
        self.0.as_ref().is_some_and(|keys| keys.binary_search(key).is_ok() || keys.binary_search(&anywhere()).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::GroupKind;

    #[test]
    fn lists_count_and_an_override_of_the_policy_leaves_it_to_the_copy() {
        let manifest = |name: &str, policy: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "annotations": {"fedsync.io/deletion-policy": policy}}});
        let list = json!({"apiVersion": "v1", "kind": "List", "items": [manifest("listed", "Orphan")]});
        let mut spec = json!({"resources": [manifest("kept", "Orphan"), manifest("other", "Delete"), list]});
        let spared = |spec: &Value| {
            let key = |name| ObjectKey::new(GroupKind::new("", "Secret"), "shop", name);
            ["kept", "other", "listed"].map(|name| Spared::read(spec).contains(&key(name)))
        };
        assert_eq!(spared(&spec), [true, false, true]);
        spec["overrides"] =
            json!([{"patch": [{"op": "remove", "path": "/metadata/annotations/fedsync.io~1deletion-policy"}]}]);
        assert_eq!(spared(&spec), [false; 3]);
    }
}
