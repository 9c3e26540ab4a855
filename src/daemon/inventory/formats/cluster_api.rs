//! Cluster API's `Cluster`, in v1beta1 and v1beta2, and the Secret with its kubeconfig.

use serde_json::Value;

use crate::{
    daemon::inventory::object::{CredentialSource, Leaving, Object, kubeconfig_in},
    model::Meta,
};

pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
const PAUSED: &str = "cluster.x-k8s.io/paused";
const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

pub fn read(cluster: &Value) -> Object {
    let status = &cluster["status"];
    let is_up = status["initialization"]["controlPlaneInitialized"] == true || status["controlPlaneReady"] == true;
    let paused = cluster["spec"]["paused"] == true || cluster.annotation(PAUSED).is_some();
    // `clusterctl move` pauses the object and deletes it, and the cluster lives on.
    let is_moved = paused || cluster.annotation(DELETE_FOR_MOVE).is_some();
    Object {
        unready: (!is_up).then_some("its control plane has not come up yet"),
        paused,
        leaving: ((cluster.is_deleting() || status["phase"] == "Deleting") && !is_moved).then_some(Leaving::Deleted),
        ..Object::new(cluster, cluster.name(), CredentialSource::Beside)
    }
}

/// The cluster's authority, its machines' bootstrap data and a kubeconfig for people have the same label.
pub fn read_secret(secret: &Value) -> Option<Object> {
    let cluster = secret.name().strip_suffix("-kubeconfig").filter(|name| secret.label(CLUSTER_NAME) == Some(name))?;
    Some(Object::new(secret, cluster, kubeconfig_in(secret, "value")))
}
