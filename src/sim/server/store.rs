//! What one server holds: objects with UIDs, versions, generations and finalizers, and the watches on them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    fields,
    object::{Key, Kind, Object, Write, value_of},
    watch::{Events, Filter, Watcher},
};

const EVERYWHERE: [Kind; 10] = [
    Kind::new(["", "v1", "Namespace", "namespaces"], false),
    Kind::new(["", "v1", "ConfigMap", "configmaps"], true),
    Kind::new(["", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"], true),
    Kind::new(["", "v1", "ResourceQuota", "resourcequotas"], true),
    Kind::new(["", "v1", "Secret", "secrets"], true),
    Kind::new(["", "v1", "Event", "events"], true),
    Kind::new(["coordination.k8s.io", "v1", "Lease", "leases"], true),
    Kind::new(["apps", "v1", "Deployment", "deployments"], true),
    Kind::new(["rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles"], false),
    Kind::new(["apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions"], false),
];
const ON_THE_HOST: [Kind; 5] = [
    Kind::new(["fedsync.io", "v1alpha1", "FederatedResource", "federatedresources"], true),
    Kind::new(["fedsync.io", "v1alpha1", "ClusterFederatedResource", "clusterfederatedresources"], false),
    Kind::new(["fedsync.io", "v1alpha1", "FederatedDefinition", "federateddefinitions"], false),
    Kind::new(["fedsync.io", "v1alpha1", "MemberCluster", "memberclusters"], false),
    Kind::new(["fedsync.io", "v1alpha1", "MemberInventory", "memberinventories"], false),
];
pub const OWN_NAMESPACE: &str = "fedsync-system";
const CRD: &str = "CustomResourceDefinition";
/// Nothing reads the time of a creation or a deletion.
const SOME_TIME: &str = "2030-01-01T00:00:00Z";

pub type Backup = BTreeMap<Key, Arc<Object>>;

pub struct Store {
    /// How long an event takes to arrive.
    pub lag: Duration,
    pub(super) kinds: Vec<Kind>,
    /// Makes its UIDs differ from those of any other server.
    name: String,
    /// The host leaves `managedFields` out of updates, which saves time and which nothing there reads.
    is_host: bool,
    objects: Backup,
    version: u64,
    /// A watch cannot start before this version.
    compacted: u64,
    log: Vec<(u64, Write)>,
    watchers: Vec<Watcher>,
    /// Writes that `take_writes` has not returned yet.
    unreported: Vec<Write>,
}

impl Store {
    pub fn host() -> Self {
        let mut store = Self { is_host: true, ..Self::member("host".into()) };
        store.edit(&Key::new("Namespace", "", OWN_NAMESPACE), |_| {});
        for kind in ON_THE_HOST {
            let scope = if kind.namespaced { "Namespaced" } else { "Cluster" };
            let names = json!({"kind": kind.name, "plural": kind.plural});
            let versions = json!([{"name": kind.version, "storage": true}]);
            let spec = json!({"group": kind.group, "names": names, "scope": scope, "versions": versions});
            store.edit(&Key::new(CRD, "", kind.resource()), |crd| crd["spec"] = spec);
        }
        store
    }

    pub fn member(name: String) -> Self {
        let mut store = Self {
            lag: Duration::ZERO,
            kinds: EVERYWHERE.into(),
            name,
            is_host: false,
            objects: Backup::new(),
            version: 100,
            compacted: 100,
            log: Vec::new(),
            watchers: Vec::new(),
            unreported: Vec::new(),
        };
        for namespace in ["kube-system", "shop"] {
            store.edit(&Key::new("Namespace", "", namespace), |_| {});
        }
        store
    }

    pub fn kind(&self, name: &str) -> Option<&Kind> {
        self.kinds.iter().find(|kind| kind.name == name)
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(key)
    }

    pub fn objects(&self) -> impl Iterator<Item = (&Key, &Arc<Object>)> {
        self.objects.iter()
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn take_writes(&mut self) -> Vec<Write> {
        std::mem::take(&mut self.unreported)
    }

    /// Changes or creates an object, as a person with kubectl does.
    pub fn edit(&mut self, key: &Key, change: impl FnOnce(&mut Value)) {
        let live = self.get(key).map_or(json!({"metadata": {}}), |live| live.json.clone());
        let mut next = live.clone();
        change(&mut next);
        self.record_update(&live, &mut next, "kubectl-edit");
        self.put(key, next);
    }

    pub(super) fn record_update(&self, live: &Value, next: &mut Value, manager: &str) {
        if !self.is_host {
            fields::update(live, next, manager);
        }
    }

    /// Returns the object if a finalizer keeps it.
    pub fn delete(&mut self, key: &Key) -> Option<Arc<Object>> {
        let live = self.get(key)?.clone();
        if live.finalizers().is_empty() {
            self.commit(key, None);
        } else if !live.is_deleting() {
            let mut next = live.json.clone();
            next["metadata"]["deletionTimestamp"] = SOME_TIME.into();
            next["metadata"]["generation"] = (live.generation() + 1).into();
            self.commit(key, Some(next));
        }
        self.get(key).cloned()
    }

    /// Stores a write that was admitted, and returns the reply. One that changes nothing keeps the version.
    pub fn put(&mut self, key: &Key, mut next: Value) -> Arc<Object> {
        let live = self.get(key).cloned();
        let kind = self.kind(&key.kind).expect("the kind is served");
        (next["apiVersion"], next["kind"]) = (kind.api_version().into(), (*key.kind).into());
        let edited = live.as_ref().is_none_or(|live| live.json["spec"] != next["spec"]);
        let generation = live.as_ref().map_or(0, |live| live.generation()) + i64::from(edited);
        let metadata = next["metadata"].as_object_mut().expect("metadata is a map");
        let is_empty = |value: &Value| {
            value.as_object().is_some_and(|map| map.is_empty()) || value.as_array().is_some_and(Vec::is_empty)
        };
        metadata.retain(|_, value| !is_empty(value));
        let uid = live.as_ref().map_or_else(|| format!("{}-{}", self.name, self.version), |live| live.uid().into());
        let version = live.as_ref().map_or("", |live| live.meta("resourceVersion"));
        let own = [("name", &*key.name), ("uid", &uid), ("resourceVersion", version), ("creationTimestamp", SOME_TIME)];
        metadata.extend(own.map(|(field, text)| (field.into(), text.into())));
        if kind.namespaced {
            metadata.insert("namespace".into(), (*key.namespace).into());
        }
        if key.kind != "ConfigMap" {
            metadata.insert("generation".into(), generation.into());
        }
        let released = metadata.contains_key("deletionTimestamp") && !metadata.contains_key("finalizers");
        if let Some(status) = controller_status(&key.kind, generation, value_of(&next)) {
            next["status"] = status;
        }
        match live {
            Some(live) if live.json == next => live,
            Some(live) if released => {
                self.commit(key, None);
                live.at_version(self.version)
            }
            _ => self.commit(key, Some(next)).expect("it was stored"),
        }
    }

    pub(super) fn watch(&mut self, filter: Filter, since: u64) -> Events {
        let (watcher, events) = Watcher::new(filter);
        if !(self.compacted..=self.version).contains(&since) {
            watcher.expire();
            return events;
        }
        let missed = &self.log[self.log.partition_point(|(version, _)| *version <= since)..];
        missed.iter().for_each(|(version, write)| watcher.tell(*version, write, self.lag));
        self.watchers.retain(Watcher::is_open);
        self.watchers.push(watcher);
        events
    }

    /// Makes every watch list again.
    pub fn compact(&mut self) {
        self.compacted = self.version;
        self.log.clear();
        self.watchers.drain(..).for_each(Watcher::expire);
    }

    pub fn sever_watches(&mut self) {
        self.watchers.drain(..).for_each(Watcher::sever);
    }

    pub fn sever_watches_in(&mut self, namespace: &str) {
        self.watchers.extract_if(.., |watcher| watcher.is_in(namespace)).for_each(Watcher::sever);
    }

    pub fn backup(&self) -> Backup {
        self.objects.clone()
    }

    /// As etcd is restored: the objects have their old versions, and the server's own goes on rising.
    pub fn restore(&mut self, backup: Backup) {
        self.sever_watches();
        self.objects = backup;
        self.version += 1000;
        self.compact();
        self.serve_crds();
    }

    fn commit(&mut self, key: &Key, next: Option<Value>) -> Option<Arc<Object>> {
        self.version += 1;
        let after = next.map(|mut next| {
            next["metadata"]["resourceVersion"] = self.version.to_string().into();
            Object::new(next)
        });
        let before = match &after {
            Some(after) => self.objects.insert(key.clone(), after.clone()),
            None => self.objects.remove(key),
        };
        let write = Write { key: key.clone(), before, after: after.clone() };
        let open = self.watchers.iter().filter(|watcher| watcher.is_open());
        open.for_each(|watcher| watcher.tell(self.version, &write, self.lag));
        self.log.push((self.version, write.clone()));
        self.unreported.push(write);
        match &*key.kind {
            CRD => self.serve_crds(),
            "ConfigMap" => self.recount_quota(key),
            _ => {}
        }
        after
    }

    fn serve_crds(&mut self) {
        let crds = self.objects.iter().filter(|(key, _)| key.kind == CRD);
        self.kinds = EVERYWHERE.into_iter().chain(crds.map(|(_, crd)| Kind::of_crd(&crd.json))).collect();
    }

    /// Lets `namespace` hold this many ConfigMaps.
    pub fn set_quota(&mut self, namespace: &'static str, limit: usize) {
        let key = Key::new("ResourceQuota", namespace, "quota");
        self.edit(&key, |quota| quota["spec"] = json!({"hard": {"configmaps": limit.to_string()}}));
        self.recount_quota(&key);
    }

    /// How many ConfigMaps `namespace` holds, and how many its quota allows.
    pub fn quota_usage(&self, namespace: &str) -> Option<(u32, u32)> {
        let quota = self.get(&Key::new("ResourceQuota", namespace.to_owned(), "quota"))?;
        let count = |field: &str| quota.json["status"][field]["configmaps"].as_str().unwrap().parse::<u32>().unwrap();
        Some((count("used"), count("hard")))
    }

    fn recount_quota(&mut self, near: &Key) {
        let key = Key::new("ResourceQuota", near.namespace.clone(), "quota");
        let Some(mut quota) = self.get(&key).map(|quota| quota.json.clone()) else { return };
        let used = self.objects.keys().filter(|it| it.kind == "ConfigMap" && it.namespace == key.namespace).count();
        quota["status"] = json!({"hard": quota["spec"]["hard"], "used": {"configmaps": used.to_string()}});
        self.put(&key, quota);
    }
}

/// The model's controllers are done the moment that an object is written.
fn controller_status(kind: &str, generation: i64, value: &str) -> Option<Value> {
    let holds = |name: &str, reason: &str| json!({"type": name, "status": "True", "reason": reason});
    Some(match kind {
        "PersistentVolumeClaim" => json!({"phase": "Bound"}),
        "Deployment" if value.ends_with("broken") => {
            json!({"observedGeneration": generation, "conditions": [{"type": "Progressing", "status": "False"}]})
        }
        "Deployment" => json!({
            "observedGeneration": generation,
            "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
            "conditions": [holds("Available", ""), holds("Progressing", "NewReplicaSetAvailable")],
        }),
        CRD => json!({"conditions": [holds("NamesAccepted", ""), holds("Established", "")]}),
        _ => return None,
    })
}
