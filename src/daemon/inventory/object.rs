//! What is kept of an inventory's object. Most changes of a `Cluster`'s status leave it as it is.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{api::Labels, model::Meta};

/// A kubeconfig, or why there is none.
pub type Content = Result<Arc<[u8]>, String>;

#[derive(PartialEq)]
pub struct Object {
    /// What it calls the cluster.
    pub cluster: String,
    pub created: String,
    pub labels: Labels,
    pub access: CredentialSource,
    /// Why the cluster is not to be used yet. It does not concern one that is a member already.
    pub unready: Option<&'static str>,
    pub paused: bool,
    pub leaving: Option<Leaving>,
}

#[derive(PartialEq)]
pub enum CredentialSource {
    Kubeconfig(Content),
    /// It is in a Secret beside the object.
    Beside,
    /// A ClusterProfile's, by name: the fields of a kubeconfig's cluster.
    Providers(Vec<(String, Value)>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leaving {
    /// The cluster itself is being deleted.
    Deleted,
    Unjoined,
}

impl Object {
    pub fn new(value: &Value, cluster: &str, access: CredentialSource) -> Self {
        let (cluster, created) = (cluster.into(), value.meta("creationTimestamp").into());
        Self { cluster, created, labels: value.labels(), access, unready: None, paused: false, leaving: None }
    }
}

/// The value of a Secret's key. The error completes "the Secret ...".
pub fn secret_key(secret: &Value, key: &str) -> Result<Vec<u8>, String> {
    let Some(value) = secret["data"][key].as_str() else {
        let keys: Vec<_> = secret["data"].as_object().into_iter().flat_map(|data| data.keys()).collect();
        return Err(format!("has no key {key:?}; its keys are {keys:?}"));
    };
    BASE64_STANDARD.decode(value).map_err(|_| format!("has a key {key:?} that is not base64"))
}

/// The kubeconfig under a Secret's key.
pub fn kubeconfig_in(secret: &Value, key: &str) -> CredentialSource {
    let named = |why| format!("Secret {}/{} {why}", secret.namespace(), secret.name());
    CredentialSource::Kubeconfig(secret_key(secret, key).map(Arc::from).map_err(named))
}

/// A kubeconfig with one context.
pub fn kubeconfig_of(cluster: Value, user: Value) -> Arc<[u8]> {
    let kubeconfig = serde_json::json!({
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
    });
    crate::runtime::as_yaml(&kubeconfig).into()
}
