//! Which objects a list or a watch is about, and the events that a watch is sent.

use std::time::Duration;

use bytes::Bytes;
use tokio::{sync::mpsc, time::Instant};

use super::object::{Key, Object, Write};

/// A line and when it arrives. `None` in place of a line breaks the connection.
pub type Events = mpsc::UnboundedReceiver<(Instant, Option<Bytes>)>;

pub struct Filter {
    pub kind: String,
    /// Empty for all.
    pub namespace: String,
    pub name: Option<String>,
    /// Terms such as `a=b`, `a!=b`, `a` or `!a`, between commas.
    pub labels: String,
    pub metadata_only: bool,
}

impl Filter {
    pub fn matches(&self, key: &Key, object: &Object) -> bool {
        let holds = |term: &str| {
            assert!(!term.contains('('), "the model does not read the selector {term}");
            match term.split_once('=') {
                Some((name, value)) if name.ends_with('!') => object.label(name.trim_end_matches('!')) != Some(value),
                Some((name, value)) => object.label(name) == Some(value),
                None => object.label(term.trim_start_matches('!')).is_some() != term.starts_with('!'),
            }
        };
        key.kind == self.kind
            && (self.namespace.is_empty() || key.namespace == self.namespace)
            && self.name.as_ref().is_none_or(|name| key.name == *name)
            && self.labels.split_terminator(',').all(holds)
    }
}

pub struct Watcher {
    filter: Filter,
    events: mpsc::UnboundedSender<(Instant, Option<Bytes>)>,
}

impl Watcher {
    pub fn new(filter: Filter) -> (Self, Events) {
        let (events, receiver) = mpsc::unbounded_channel();
        (Self { filter, events }, receiver)
    }

    pub fn is_in(&self, namespace: &str) -> bool {
        self.filter.namespace == namespace
    }

    pub fn is_open(&self) -> bool {
        !self.events.is_closed()
    }

    /// An object that leaves the selection is reported as deleted, in the form that still matched.
    pub fn tell(&self, version: u64, write: &Write, lag: Duration) {
        let [before, after] = [&write.before, &write.after]
            .map(|object| object.as_ref().filter(|object| self.filter.matches(&write.key, object)));
        let (verb, object) = match (before, after) {
            (None, None) => return,
            (None, Some(after)) => ("ADDED", after.clone()),
            (Some(_), Some(after)) => ("MODIFIED", after.clone()),
            (Some(before), None) => ("DELETED", before.at_version(version)),
        };
        self.send(verb, &object.text(self.filter.metadata_only), lag);
    }

    pub fn expire(self) {
        let status = r#"{"kind":"Status","status":"Failure","message":"too old","reason":"Expired","code":410}"#;
        self.send("ERROR", status, Duration::ZERO);
    }

    pub fn sever(self) {
        self.events.send((Instant::now(), None)).ok();
    }

    fn send(&self, verb: &str, object: &str, lag: Duration) {
        let line = format!("{{\"type\":\"{verb}\",\"object\":{object}}}\n");
        self.events.send((Instant::now() + lag, Some(line.into()))).ok();
    }
}
