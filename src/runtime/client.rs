//! What can be asked of an API server.

use std::{collections::BTreeMap, sync::Arc};

use futures::{FutureExt, stream::BoxStream};
use serde_json::{Value, json};

use super::{
    apis::read_apis,
    budget::MemoryAccount,
    discovery::discover,
    list::{List, Watch},
    request::{Reply, Request},
    transport::Transport,
    watch::{Event, watch},
};
use crate::model::{Apis, Meta, Query, Refusal, Resource, drop_managed_fields};

/// A connection to one API server. Clones share it.
#[derive(Clone)]
pub struct Client(Transport);

impl Client {
    /// It may read the system's certificates.
    pub fn new(config: kube::Config) -> Result<Self, kube::Error> {
        Transport::new(config).map(Self)
    }

    /// A client whose requests `inner` answers within this process.
    #[cfg(test)]
    pub fn in_process(inner: kube::Client) -> Self {
        Self(Transport::in_process(inner))
    }

    /// Lets go of the pooled connections. After an outage they may be dead without knowing it.
    pub fn reconnect(&self) {
        self.0.reconnect();
    }

    /// A client with the same credentials, now and later, and connections of its own.
    pub fn apart(&self) -> Self {
        Self(self.0.apart())
    }

    /// Whether the two share their credentials.
    pub fn is(&self, other: &Self) -> bool {
        self.0.is(&other.0)
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> String {
        self.config().map_or("default".into(), |config| config.default_namespace.clone())
    }

    /// What it was built from. It holds the credentials.
    pub fn config(&self) -> Option<Arc<kube::Config>> {
        self.0.config()
    }

    /// From now on this client and its clones sign in as `other` does.
    pub fn take_credentials(&self, other: &Self) {
        self.0.take_credentials(&other.0);
    }

    /// Ends once the server has answered a request with 401.
    pub async fn unauthorized(&self) {
        self.0.unauthorized().await;
    }

    pub async fn send(&self, request: Request) -> Result<Reply, Refusal> {
        self.0.send(request).await
    }

    pub async fn json(&self, request: Request) -> Result<Value, Refusal> {
        self.send(request).await?.json()
    }

    /// The object in the reply. A gateway may answer any request with a page of its own, and that is an error.
    pub async fn object(&self, request: Request) -> Result<Value, Refusal> {
        let reply = Some(self.json(request).await?).filter(|reply| !reply.resource_version().is_empty());
        reply.ok_or_else(|| Refusal::Transport("the reply is not an API server's".into()))
    }

    /// The object that `get` asks for. `None` only if the API server says that this very object does not exist.
    pub async fn find(&self, get: Request, resource: &Resource, name: &str) -> Result<Option<Value>, Refusal> {
        match self.object(get).await {
            Err(refusal) if refusal.is_not_found(resource, name) => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// Deletes one of fedsync's own objects, if it is there. It has no precondition, so it must not be used on a copy.
    pub async fn discard(&self, resource: &Resource, namespace: &str, name: &str) -> Result<(), Refusal> {
        match self.send(Request::delete(resource.object(namespace, name), &json!({})).metadata_only()).await {
            Err(refusal) if !refusal.is_not_found(resource, name) => Err(refusal),
            _ => Ok(()),
        }
    }

    /// Every object that `query` matches, sorted by namespace and name, without `managedFields`.
    pub async fn list(&self, resource: &Resource, query: &Query) -> Result<Vec<Value>, Refusal> {
        let (mut list, mut objects) = (self.list_each(Watch::of(resource, query), None), BTreeMap::new());
        while let Some(mut object) = list.next().await? {
            drop_managed_fields(&mut object);
            objects.insert((object.namespace().to_owned(), object.name().to_owned()), object);
        }
        Ok(objects.into_values().collect())
    }

    /// Gives the objects one by one. With an `account`, it waits for the memory that it needs.
    pub fn list_each(&self, what: Watch, account: Option<MemoryAccount>) -> List {
        List::new(self.0.clone(), what, account)
    }

    /// Lists a collection, then follows it until the first failure.
    pub fn watch(&self, what: &Watch, account: Option<MemoryAccount>) -> BoxStream<'static, Event> {
        watch(self.0.clone(), what.clone(), account)
    }

    /// Every kind in every version of `group`, the preferred version first. Empty if the group is
    /// not served. A partial answer is an error, never a shorter list.
    pub async fn discover(&self, group: &str) -> Result<Vec<Resource>, Refusal> {
        discover(&|path| self.json(Request::get(path)).boxed(), group).await
    }

    /// The server's version, and every kind of every group.
    pub async fn apis(&self) -> Result<Apis, Refusal> {
        read_apis(&|request| self.json(request).boxed()).await
    }
}
