//! The Secrets that hold one member's orders: on the host, or where the agent keeps them in its own cluster.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::{
    format::{Edition, Envelope, ORDERS, OrderSet, PackParts, Unreadable, data_of, part_name, secret_with},
    slot::SecretSlot,
};
use crate::{
    api::agent::{KEPT_BY, PART, namespace_of},
    model::{Meta, Refusal, Resource},
    runtime::{Client, Event, Request, Watch},
};

const AT_ONCE: usize = 8;

pub struct OrderStore {
    client: Client,
    namespace: String,
    label: (&'static str, String),
    head: SecretSlot,
    /// The parts that are known to be there.
    present: BTreeSet<String>,
    /// What the list in progress has named.
    listed: (Option<Value>, BTreeSet<String>),
}

/// What the Secrets hold.
#[derive(Default)]
pub struct StoredOrders {
    pub head: Option<Result<Envelope, Unreadable>>,
    pub parts: PackParts,
}

impl OrderStore {
    pub fn on_host(client: Client, member: &str) -> Self {
        Self::new(client, namespace_of(member), ORDERS, (PART, ORDERS.into()))
    }

    pub fn in_member(client: Client, namespace: &str, member: &str) -> Self {
        Self::new(client, namespace.into(), &format!("fedsync-agent-{member}.{ORDERS}"), (KEPT_BY, member.into()))
    }

    fn new(client: Client, namespace: String, head: &str, label: (&'static str, String)) -> Self {
        let (present, listed) = Default::default();
        Self { client, head: SecretSlot::new(&namespace, head), namespace, label, present, listed }
    }

    pub fn watch(&self) -> Watch {
        let labels = format!("{}={}", self.label.0, self.label.1);
        Watch { namespace: self.namespace.as_str().into(), labels, ..Watch::all(Resource::secrets()) }
    }

    /// Of the head, if that is known to be there.
    pub fn edition(&self) -> Option<Edition> {
        self.head.edition()
    }

    pub fn has(&self, part: &str) -> bool {
        self.present.contains(part)
    }

    /// Takes an event of [`Self::watch`], for which metadata is enough.
    pub fn observe(&mut self, event: &Event) {
        let (head, parts) = &mut self.listed;
        match event {
            Event::Listing => self.listed = Default::default(),
            Event::Listed(secret) if secret.name() == self.head.name() => *head = Some(secret.clone()),
            Event::Listed(secret) => parts.extend(part_of(&self.head, secret)),
            Event::Synced => {
                self.head.set(head.take().as_ref());
                self.present = std::mem::take(parts);
            }
            Event::Changed(secret) if secret.name() == self.head.name() => self.head.observe(secret),
            Event::Changed(secret) => self.present.extend(part_of(&self.head, secret)),
            Event::Deleted(secret) if secret.name() == self.head.name() => self.head.set(None),
            Event::Deleted(secret) => drop(part_of(&self.head, secret).map(|part| self.present.remove(&part))),
            Event::Failed(_) => {}
        }
    }

    /// Takes a whole Secret into `contents`, or out of it. A part that is not what its name says counts as missing.
    pub fn collect(&self, contents: &mut StoredOrders, secret: &Value, is_there: bool) {
        if secret.name() == self.head.name() {
            contents.head = Envelope::read(secret).transpose().filter(|_| is_there);
        } else if let Some(name) = part_of(&self.head, secret) {
            match data_of(secret).filter(|bytes| is_there && part_name(bytes) == name) {
                Some(bytes) => contents.parts.insert(name, bytes),
                None => contents.parts.remove(&name),
            };
        }
    }

    pub async fn read(&mut self) -> Result<StoredOrders, Refusal> {
        let (mut list, mut contents) = (self.client.list_each(self.watch(), None), StoredOrders::default());
        self.observe(&Event::Listing);
        while let Some(secret) = list.next().await? {
            self.collect(&mut contents, &secret, true);
            self.observe(&Event::Listed(secret));
        }
        self.observe(&Event::Synced);
        Ok(contents)
    }

    /// Reads the head's metadata, if a write has left that in doubt.
    pub async fn settle(&mut self) -> Result<(), Refusal> {
        self.head.settle(&self.client).await
    }

    /// The head goes last, so that the orders are whole at every moment.
    pub async fn write(&mut self, orders: &OrderSet) -> Result<(), Refusal> {
        let labels = json!({self.label.0: self.label.1});
        let mut creations = Vec::new();
        for (name, bytes) in orders.parts.iter().filter(|(name, _)| !self.has(name)) {
            let (client, path, name) =
                (self.client.clone(), Resource::secrets().collection(&self.namespace), name.clone());
            let (metadata, bytes) = (json!({"name": self.secret_name(&name), "labels": labels}), bytes.clone());
            creations.push(async move {
                let mut secret = secret_with(&bytes);
                (secret["metadata"], secret["immutable"]) = (metadata, json!(true));
                match client.send(Request::post(path, &secret).metadata_only()).await {
                    Err(refusal) if refusal.code() != Some(409) => Err(refusal),
                    _ => Ok(name),
                }
            });
        }
        let mut created = futures::stream::iter(creations).buffered(AT_ONCE);
        while let Some(name) = created.try_next().await? {
            self.present.insert(name);
        }
        self.head.settle(&self.client).await?;
        if self.edition() != Some(orders.head.edition) {
            self.head.write(&self.client, &orders.head, &labels).await?;
        }
        Ok(())
    }

    /// Deletes every part but those that the head names.
    pub async fn sweep(&mut self, named: &PackParts) -> Result<(), Refusal> {
        let unnamed: Vec<String> = self.present.iter().filter(|name| !named.contains_key(*name)).cloned().collect();
        let secrets = Resource::secrets();
        for some in unnamed.chunks(AT_ONCE) {
            // One that may be gone is made again if it is ever needed.
            self.present.retain(|name| !some.contains(name));
            let names: Vec<String> = some.iter().map(|part| self.secret_name(part)).collect();
            futures::future::try_join_all(
                names.iter().map(|name| self.client.discard(&secrets, &self.namespace, name)),
            )
            .await?;
        }
        Ok(())
    }

    fn secret_name(&self, part: &str) -> String {
        format!("{}-{part}", self.head.name())
    }
}

fn part_of(head: &SecretSlot, secret: &Value) -> Option<String> {
    secret.name().strip_prefix(head.name())?.strip_prefix('-').map(String::from)
}
