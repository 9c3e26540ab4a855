//! Follows one key of one Secret on the host.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, stream::BoxStream};
use serde_json::Value;

use super::renewal::KubeconfigSecret;
use crate::{
    model::Resource,
    runtime::{Client, Event, Watch, follow},
};

/// After this many failures in a row, it is more than a dropped connection.
const FAILURES_TO_WARN: u32 = 4;

/// The key's value, or why there is none.
pub type KeyValue = Result<Vec<u8>, String>;

pub struct SecretKey {
    client: Client,
    watch: Watch,
    key: String,
    /// `Secret <namespace>/<name>`.
    pub name: String,
    events: Option<BoxStream<'static, Event>>,
    /// What the list in progress has shown.
    listed: Option<Value>,
    /// Whether the host has ever answered.
    known: bool,
}

impl SecretKey {
    pub fn new(client: Client, namespace: &str, name: &str, key: &str) -> Self {
        Self {
            client,
            watch: Watch { namespace: namespace.into(), name: Some(name.into()), ..Watch::all(Resource::secrets()) },
            key: key.into(),
            name: format!("Secret {namespace}/{name}"),
            events: None,
            listed: None,
            known: false,
        }
    }

    /// `content` is what the key was last seen to hold.
    pub fn stored_in(&self, content: Arc<[u8]>) -> KubeconfigSecret {
        let (namespace, name) =
            (self.watch.namespace.to_string(), self.watch.name.as_deref().unwrap_or_default().into());
        KubeconfigSecret { host: self.client.clone(), namespace, name, key: self.key.clone(), content }
    }

    /// Reads the Secret afresh, in case the watch has gone quiet.
    pub fn restart(&mut self) {
        self.events = None;
    }

    /// Waits for news, which may be the same again. Cancelling the wait loses nothing.
    pub async fn next(&mut self) -> KeyValue {
        loop {
            let events = self.events.get_or_insert_with(|| {
                let secret = self.name.clone();
                follow(self.client.clone(), self.watch.clone(), move |refusal, failures| {
                    if failures == FAILURES_TO_WARN {
                        tracing::warn!(secret, error = %refusal, "cannot follow a Secret; its last value, if any, stands");
                    }
                })
            });
            let secret = match events.next().await {
                Some(Event::Listing) => {
                    self.listed = None;
                    continue;
                }
                Some(Event::Listed(secret)) => {
                    self.listed = Some(secret);
                    continue;
                }
                Some(Event::Synced) => self.listed.take(),
                Some(Event::Changed(secret)) => Some(secret),
                Some(Event::Deleted(_)) => None,
                Some(Event::Failed(refusal)) if !self.known => {
                    return Err(format!("cannot read {}: {refusal}", self.name));
                }
                // Once the Secret is known it stands, so that an outage of the host cuts off no member.
                Some(Event::Failed(_)) | None => continue,
            };
            self.known = true;
            return self.value(secret);
        }
    }

    fn value(&self, secret: Option<Value>) -> KeyValue {
        let secret = secret.ok_or_else(|| format!("{} does not exist", self.name))?;
        let Some(value) = secret["data"][&self.key].as_str() else {
            let keys: Vec<_> = secret["data"].as_object().into_iter().flat_map(|data| data.keys()).collect();
            return Err(format!("{} has no key {:?}; its keys are {keys:?}", self.name, self.key));
        };
        BASE64_STANDARD.decode(value).map_err(|_| format!("{} is not base64", self.name))
    }
}
