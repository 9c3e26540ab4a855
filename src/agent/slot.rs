//! One Secret that is written again and again. Each write names the version before it, so that a late one cannot land.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::format::{Edition, Envelope};
use crate::{
    model::{Meta, Refusal, Resource},
    runtime::{Client, Request},
};

/// The most writes whose echo is waited for.
const ECHOES: usize = 256;

pub struct SecretSlot {
    namespace: String,
    name: String,
    state: State,
    /// The versions that its own writes have made, since it last heard of another's.
    own: VecDeque<String>,
}

enum State {
    /// It has not been read, or a write may or may not have landed.
    Unknown,
    Absent,
    Present {
        uid: String,
        version: String,
        edition: Option<Edition>,
    },
}

impl SecretSlot {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), state: State::Unknown, own: VecDeque::new() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` if it is not known to hold one.
    pub fn edition(&self) -> Option<Edition> {
        if let State::Present { edition, .. } = self.state { edition } else { None }
    }

    /// Takes what a list or a read has found.
    pub fn set(&mut self, secret: Option<&Value>) {
        self.own.clear();
        self.take(secret);
    }

    /// Takes what a watch has told.
    pub fn observe(&mut self, secret: &Value) {
        if !self.own.iter().any(|version| version == secret.resource_version()) {
            self.set(Some(secret));
        }
    }

    /// Reads it, if it is not known.
    pub async fn settle(&mut self, client: &Client) -> Result<(), Refusal> {
        if matches!(self.state, State::Unknown) {
            let found =
                client.find(Request::get(self.path()).metadata_only(), &Resource::secrets(), &self.name).await?;
            self.set(found.as_ref());
        }
        Ok(())
    }

    /// It is created if it is known to be absent.
    pub async fn write(&mut self, client: &Client, envelope: &Envelope, labels: &Value) -> Result<(), Refusal> {
        self.settle(client).await?;
        let mut secret = envelope.secret();
        (secret["metadata"]["name"], secret["metadata"]["labels"]) = (json!(self.name), labels.clone());
        let request = match std::mem::replace(&mut self.state, State::Unknown) {
            State::Present { uid, version, .. } => {
                (secret["metadata"]["uid"], secret["metadata"]["resourceVersion"]) = (json!(uid), json!(version));
                Request::merge_patch(self.path(), &secret)
            }
            _ => Request::post(Resource::secrets().collection(&self.namespace), &secret),
        };
        let reply = client.object(request.metadata_only()).await?;
        self.take(Some(&reply));
        self.own.truncate(ECHOES);
        self.own.push_front(reply.resource_version().into());
        Ok(())
    }

    fn take(&mut self, secret: Option<&Value>) {
        let present = |it: &Value| State::Present {
            uid: it.uid().into(),
            version: it.resource_version().into(),
            edition: Edition::of(it),
        };
        self.state = secret.map_or(State::Absent, present);
    }

    fn path(&self) -> String {
        Resource::secrets().object(&self.namespace, &self.name)
    }
}
