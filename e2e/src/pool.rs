//! Shares control planes between scenarios, since each takes seconds to start.
//!
//! Members are used by all scenarios at once. A daemon acts on every source of its host, so a
//! host is leased to one scenario at a time and wiped in between. Both start on first use.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};

use crate::daemon::own_crds;
use crate::{Api, Cluster, install_crds, items, lock, text};

const HOSTS: usize = 3;
const CRD: &str = "CustomResourceDefinition";

static MEMBERS: [OnceLock<Cluster>; 3] = [const { OnceLock::new() }; 3];
static WITH_WORKLOADS: [OnceLock<Cluster>; 3] = [const { OnceLock::new() }; 3];
static POOL: Mutex<Pool> = Mutex::new(Pool { leased: 0, idle: Vec::new() });
static RETURNED: Condvar = Condvar::new();

struct Pool {
    leased: usize,
    idle: Vec<Cluster>,
}

/// One of the shared members.
pub(crate) fn member(index: usize) -> Cluster {
    let slot = MEMBERS.get(index).expect("three members are shared; start further ones with Cluster::start");
    slot.get_or_init(Cluster::start).clone()
}

/// One of the shared members whose workloads have controllers. They are apart, since in the others a scenario
/// can count on being the only one who writes a Deployment.
pub(crate) fn member_with_workloads(index: usize) -> Cluster {
    let slot = WITH_WORKLOADS.get(index).expect("three members with workloads are shared");
    slot.get_or_init(Cluster::start_with_workloads).clone()
}

/// The sole use of a host that has fedsync's CRDs and none of its objects.
pub(crate) struct Lease {
    /// Empty while the host is being prepared, so that one which fails there is not used again.
    host: Option<Cluster>,
}

impl Lease {
    pub fn take() -> (Self, Cluster) {
        let used = {
            let mut pool =
                RETURNED.wait_while(lock(&POOL), |pool| pool.leased == HOSTS).unwrap_or_else(PoisonError::into_inner);
            pool.leased += 1;
            pool.idle.pop()
        };
        let mut lease = Self { host: None };
        let host = used.unwrap_or_else(|| Cluster::start_bare(&[]));
        wipe(&host.within(""));
        lease.host = Some(host.clone());
        (lease, host)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut pool = lock(&POOL);
        pool.leased -= 1;
        pool.idle.extend(self.host.take());
        RETURNED.notify_one();
    }
}

fn wipe(host: &Api) {
    for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
        host.request("DELETE", &host.path(kind, ""), None).ok();
    }
    let mut own_kept = 0;
    for crd in host.list(CRD) {
        let (name, metadata) = (text(&crd["metadata"]["name"]), &crd["metadata"]);
        wipe_objects_of(host, &crd);
        let is_own = own_crds().iter().any(|own| own["metadata"]["name"] == name);
        if is_own && metadata["generation"] == 1 && metadata["deletionTimestamp"].is_null() {
            own_kept += 1;
        } else {
            host.force_delete(CRD, name);
            host.wait_gone(CRD, name);
        }
    }
    for kind in ["Event", "Lease"] {
        let objects = host.list(kind);
        let namespaces: BTreeSet<&str> = objects.iter().map(|object| text(&object["metadata"]["namespace"])).collect();
        for namespace in namespaces.into_iter().filter(|&namespace| namespace != "kube-system") {
            host.request("DELETE", &host.within(namespace).path(kind, ""), None).ok();
        }
    }
    for secret in host.list_labelled("Secret", "fedsync.io/agent-part") {
        let metadata = &secret["metadata"];
        host.within(text(&metadata["namespace"])).force_delete("Secret", text(&metadata["name"]));
    }
    host.forget();
    if own_kept < own_crds().len() {
        install_crds(host);
    }
}

/// Goes by path and not by discovery, which leaves out a CRD that is being deleted.
fn wipe_objects_of(host: &Api, crd: &serde_json::Value) {
    let spec = &crd["spec"];
    let root = format!("/apis/{}/{}", text(&spec["group"]), text(&spec["versions"][0]["name"]));
    let plural = text(&spec["names"]["plural"]);
    let metadata_only = ("accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
    let list = host.send("GET", &format!("{root}/{plural}"), &[metadata_only], None).json();
    for metadata in items(&list["items"]).iter().map(|object| &object["metadata"]) {
        let scope = metadata["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        let path = format!("{root}{scope}/{plural}/{}", text(&metadata["name"]));
        let release = serde_json::json!({"metadata": {"finalizers": null}});
        for reply in [host.request("PATCH", &path, Some(&release)), host.request("DELETE", &path, None)] {
            assert!(reply.is_ok() || reply.code == 404, "cannot wipe {path}: {}", reply.text);
        }
    }
}
