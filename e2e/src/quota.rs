//! Real quotas, which are in force when the call returns.

use serde_json::{Value, json};

use crate::{Api, manifest, wait_for};

impl Api {
    /// Creates or changes a ResourceQuota, such as `{"configmaps": "0"}`. Amounts must be strings
    /// in canonical form, and the cluster needs its controllers.
    #[track_caller]
    pub fn quota(&self, name: &str, hard: Value) {
        self.apply(manifest("v1", "ResourceQuota", name, json!({"spec": {"hard": hard}})));
        self.wait_described("ResourceQuota", name, "to be counted", &|quota| {
            let counted = |resource: &String| !quota["status"]["used"][resource].is_null();
            quota["status"]["hard"] == hard && hard.as_object().is_some_and(|hard| hard.keys().all(counted))
        });
        self.wait_for_quota_admission();
    }

    /// Admission follows all quotas through one watch, which no read shows. Once it enforces a newer
    /// quota elsewhere, it has seen every change before that one.
    #[track_caller]
    fn wait_for_quota_admission(&self) {
        let elsewhere = self.within("kube-public");
        let name = format!("marker-{:016x}", rand::random::<u64>());
        let attempt = || elsewhere.dry_run(manifest("v1", "Secret", &name, json!({}))).text;
        // Admission lists a namespace in which it knows of no quota, and keeps that list. It must not hold the marker.
        attempt();
        elsewhere.create(manifest("v1", "ResourceQuota", &name, json!({"spec": {"hard": {"secrets": "0"}}})));
        wait_for("admission to see the quota", || match attempt() {
            reply if reply.contains(&format!("exceeded quota: {name}")) => Ok(()),
            reply => Err(reply),
        });
        elsewhere.delete("ResourceQuota", &name);
    }
}
