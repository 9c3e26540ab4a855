//! One stand-in's objects, and the watches on them.

use std::collections::BTreeMap;
use std::ops::Bound;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::defaults::complete;
use crate::text;

/// The plural, the namespace and the name.
type Key = (String, String, String);
/// A status code, and the reason in its `Status`.
pub(super) type Refused = (u16, &'static str);

#[derive(Default)]
pub(super) struct Store {
    objects: BTreeMap<Key, Stored>,
    watches: Vec<(Selection, mpsc::UnboundedSender<Bytes>)>,
    version: u64,
    /// No watch can go on from before this version.
    last_deletion: u64,
    pub writes: usize,
    pub lists: usize,
}

struct Stored {
    text: String,
    /// Each as `key=value`.
    labels: Vec<String>,
    version: u64,
}

/// What a request is about. Empty parts match all.
pub(super) struct Selection {
    pub plural: String,
    pub namespace: String,
    pub name: String,
    pub label: String,
    pub metadata_only: bool,
}

impl Selection {
    fn key(&self) -> Key {
        (self.plural.clone(), self.namespace.clone(), self.name.clone())
    }

    fn matches(&self, (plural, namespace, name): &Key, stored: &Stored) -> bool {
        *plural == self.plural
            && (self.namespace.is_empty() || *namespace == self.namespace)
            && (self.name.is_empty() || *name == self.name)
            && (self.label.is_empty() || stored.labels.contains(&self.label))
    }

    fn show(&self, stored: &Stored) -> String {
        if !self.metadata_only {
            return stored.text.clone();
        }
        let metadata = parse(stored)["metadata"].take();
        json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": metadata}).to_string()
    }

    fn event(&self, what: &str, stored: &Stored) -> Bytes {
        format!("{{\"type\":\"{what}\",\"object\":{}}}\n", self.show(stored)).into()
    }
}

impl Store {
    pub fn new(namespaces: &[&str]) -> Self {
        let mut store = Self { version: 1, ..Self::default() };
        for name in namespaces {
            let metadata = json!({"name": name, "uid": new_uid()});
            let key = ("namespaces".into(), String::new(), (*name).into());
            store.put(key, json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        }
        store
    }

    pub fn text(&self, plural: &str, namespace: &str, name: &str) -> Option<&str> {
        self.objects.get(&(plural.into(), namespace.into(), name.into())).map(|stored| &*stored.text)
    }

    pub fn get(&self, what: &Selection) -> Result<String, Refused> {
        self.objects.get(&what.key()).map(|stored| what.show(stored)).ok_or((404, "NotFound"))
    }

    /// A token is the namespace and name of the last object before the page.
    pub fn list(&self, what: &Selection, limit: usize, token: &str) -> String {
        let (namespace, name) = token.split_once('/').unwrap_or_default();
        let after = Bound::Excluded((what.plural.clone(), namespace.to_owned(), name.to_owned()));
        let rest = self.objects.range((after, Bound::Unbounded)).take_while(|(key, _)| key.0 == what.plural);
        let mut matching = rest.filter(|(key, stored)| what.matches(key, stored));
        let page: Vec<_> = matching.by_ref().take(limit).collect();
        let token = matching.next().and(page.last()).map(|((_, namespace, name), _)| format!("{namespace}/{name}"));
        let metadata = json!({"resourceVersion": self.version.to_string(), "continue": token.unwrap_or_default()});
        let items: Vec<_> = page.into_iter().map(|(_, stored)| what.show(stored)).collect();
        format!("{{\"kind\":\"List\",\"apiVersion\":\"v1\",\"metadata\":{metadata},\"items\":[{}]}}", items.join(","))
    }

    pub fn watch(&mut self, what: Selection, since: u64) -> mpsc::UnboundedReceiver<Bytes> {
        let (events, received) = mpsc::unbounded_channel();
        if since < self.last_deletion {
            events.send(format!("{}\n", json!({"type": "ERROR", "object": {"code": 410}})).into()).ok();
            return received;
        }
        for (_, stored) in self.objects.iter().filter(|(key, it)| it.version > since && what.matches(key, it)) {
            events.send(what.event("MODIFIED", stored)).ok();
        }
        self.watches.retain(|(_, events)| !events.is_closed());
        self.watches.push((what, events));
        received
    }

    pub fn apply(&mut self, what: &Selection, mut body: Value, is_dry_run: bool) -> Result<String, Refused> {
        let live = self.objects.get(&what.key()).map(parse).unwrap_or_default();
        if !live.is_null() {
            check(&body["metadata"], &live)?;
        } else if !what.namespace.is_empty() && self.text("namespaces", "", &what.namespace).is_none() {
            return Err((404, "NotFound"));
        }
        body["metadata"]["uid"] = live["metadata"]["uid"].as_str().map_or_else(new_uid, Into::into).into();
        let object = complete(body, live["metadata"]["generation"].as_u64().unwrap_or_default() + 1);
        Ok(if is_dry_run { object.to_string() } else { self.put(what.key(), object) })
    }

    pub fn delete(&mut self, what: &Selection, options: &Value) -> Result<String, Refused> {
        let mut live = self.objects.get(&what.key()).map(parse).ok_or((404, "NotFound"))?;
        check(&options["preconditions"], &live)?;
        self.objects.remove(&what.key());
        let stored = self.announce("DELETED", &what.key(), &mut live);
        self.last_deletion = stored.version;
        Ok(stored.text)
    }

    fn put(&mut self, key: Key, mut object: Value) -> String {
        let stored = self.announce("MODIFIED", &key, &mut object);
        let text = stored.text.clone();
        self.objects.insert(key, stored);
        text
    }

    fn announce(&mut self, event: &str, key: &Key, object: &mut Value) -> Stored {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
        let labels = labels.map(|(key, value)| format!("{key}={}", text(value))).collect();
        let stored = Stored { text: object.to_string(), labels, version: self.version };
        for (what, events) in self.watches.iter().filter(|(what, _)| what.matches(key, &stored)) {
            events.send(what.event(event, &stored)).ok();
        }
        stored
    }
}

fn check(guard: &Value, live: &Value) -> Result<(), Refused> {
    let holds = |field: &str| guard[field].is_null() || guard[field] == live["metadata"][field];
    if holds("uid") && holds("resourceVersion") { Ok(()) } else { Err((409, "Conflict")) }
}

fn parse(stored: &Stored) -> Value {
    serde_json::from_str(&stored.text).expect("it was stored as JSON")
}

fn new_uid() -> String {
    let digits = format!("{:032x}", rand::random::<u128>());
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
}
