//! Stands in for the kubelet, and for nothing else.
//!
//! It writes the status of pods. The cluster's real controllers make those pods, and work out the
//! status of each Deployment, ReplicaSet, StatefulSet and Job from them. With no scheduler a pod is
//! on no node, so it is gone as soon as it is deleted.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{Api, condition, eventually, items, text, wait_for};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// What becomes of a pod's containers.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Ready,
    NotReady,
    Succeeded,
    Failed,
}

/// The pods of one namespace, in a cluster from [`crate::Cluster::start_with_workloads`].
///
/// Only [`Self::run_by_itself`] acts unasked, so a scenario decides when a workload turns healthy.
pub struct Kubelet(Api);

impl Api {
    /// The kubelet for this client's namespace.
    pub fn kubelet(&self) -> Kubelet {
        Kubelet(self.clone())
    }
}

impl Kubelet {
    /// Waits until the Deployment has this image, and starts its pods until the rollout is complete.
    #[track_caller]
    pub fn roll_out(&self, name: &str, image: &str) {
        self.0.wait_field("Deployment", name, IMAGE, json!(image));
        self.start_until_complete("Deployment", name, image);
    }

    /// [`Self::roll_out`] once the Deployment asks for this many pods.
    #[track_caller]
    pub fn scale_to(&self, name: &str, replicas: i64) {
        self.0.wait_field("Deployment", name, "/spec/replicas", json!(replicas));
        self.start_all("Deployment", name);
    }

    /// Starts the pods of a workload as it is now, until all are up to date and available.
    #[track_caller]
    pub fn start_all(&self, kind: &str, name: &str) {
        let workload = self.0.wait_exists(kind, name);
        self.start_until_complete(kind, name, text(workload.pointer(IMAGE).unwrap_or_default()));
    }

    #[track_caller]
    fn start_until_complete(&self, kind: &str, name: &str, image: &str) {
        wait_for(&format!("{kind}/{name} to roll out"), || {
            let workload = self.0.get(kind, name);
            for pod in self.pods_of(&workload).iter().filter(|pod| image_of(pod) == image) {
                self.set(pod, Fate::Ready);
            }
            let (status, wanted) = (&workload["status"], &workload["spec"]["replicas"]);
            let has_all = |count: &str| status[count].as_i64().unwrap_or(0) == *wanted;
            let is_complete = status["observedGeneration"] == workload["metadata"]["generation"]
                && ["replicas", "availableReplicas"].into_iter().all(has_all)
                && (kind == "ReplicaSet" || has_all("updatedReplicas"))
                && (kind != "Deployment" || condition(&workload, "Progressing")["reason"] == "NewReplicaSetAvailable");
            is_complete.then_some(()).ok_or_else(|| status.to_string())
        });
    }

    /// Starts one pod of a workload that is not Ready, once there is one.
    #[track_caller]
    pub fn start_one(&self, kind: &str, name: &str) {
        eventually(&format!("a pod of {kind}/{name} to start"), || {
            let pods = self.pods_of(&self.0.wait_exists(kind, name));
            pods.iter().find(|pod| fate_of(pod) != Some(Fate::Ready)).is_some_and(|pod| self.set(pod, Fate::Ready))
        });
    }

    /// Makes all pods of a workload fail their readiness probes, and waits until its controller has noticed.
    #[track_caller]
    pub fn fail_probes(&self, kind: &str, name: &str) {
        for pod in self.pods_of(&self.0.get(kind, name)) {
            self.set(&pod, Fate::NotReady);
        }
        self.0.wait(kind, name, |workload| workload["status"]["readyReplicas"].as_i64().unwrap_or(0) == 0);
    }

    /// Waits for a Job of this name that has not ended, and ends its pods until it has. Returns its UID.
    ///
    /// One that is to fail needs `backoffLimit: 0`, or its controller tries again for minutes.
    #[track_caller]
    pub fn end_job(&self, name: &str, succeeds: bool) -> String {
        let has_ended = |job: &Value| ["Complete", "Failed"].iter().any(|it| condition(job, it)["status"] == "True");
        let job = self.0.wait("Job", name, |job| !has_ended(job));
        let uid = &job["metadata"]["uid"];
        eventually(&format!("Job/{name} to end"), || {
            for pod in self.pods_of(&job) {
                self.set(&pod, if succeeds { Fate::Succeeded } else { Fate::Failed });
            }
            self.0.find("Job", name).is_none_or(|now| now["metadata"]["uid"] != *uid || has_ended(&now))
        });
        text(uid).into()
    }

    /// From now on starts every pod, and completes those of Jobs. If the image ends in `-broken`, the
    /// pod never turns Ready, or fails.
    pub fn run_by_itself(self) {
        std::thread::spawn(move || {
            loop {
                let pods = self.0.request("GET", &self.0.path("Pod", ""), None).json();
                for pod in items(&pods["items"]).iter().filter(|pod| fate_of(pod).is_none()) {
                    let fate = match (pod["spec"]["restartPolicy"] == "Always", image_of(pod).ends_with("-broken")) {
                        (true, false) => Fate::Ready,
                        (true, true) => Fate::NotReady,
                        (false, false) => Fate::Succeeded,
                        (false, true) => Fate::Failed,
                    };
                    self.set(pod, fate);
                }
                std::thread::sleep(Duration::from_millis(100));
            }
        });
    }

    #[track_caller]
    fn pods_of(&self, workload: &Value) -> Vec<Value> {
        let labels = workload["spec"]["selector"]["matchLabels"].as_object().expect("a selector with matchLabels");
        let terms: Vec<String> = labels.iter().map(|(key, value)| format!("{key}={}", text(value))).collect();
        self.0.list_labelled("Pod", &terms.join(","))
    }

    /// Whether the pod has that fate now. Its controller may have deleted it.
    fn set(&self, pod: &Value, fate: Fate) -> bool {
        if fate_of(pod) == Some(fate) {
            return true;
        }
        let phase = match fate {
            Fate::Ready | Fate::NotReady => "Running",
            Fate::Succeeded => "Succeeded",
            Fate::Failed => "Failed",
        };
        let (metadata, now) = (&pod["metadata"], format!("{:.0}", jiff::Timestamp::now()));
        let ready = if fate == Fate::Ready { "True" } else { "False" };
        let conditions = json!([{"type": "Ready", "status": ready, "lastTransitionTime": now}]);
        // With the UID, a StatefulSet's next pod of the same name does not get this one's fate.
        let patch = json!({"metadata": {"uid": metadata["uid"]}, "status": {"phase": phase, "conditions": conditions}});
        let path = self.0.within(text(&metadata["namespace"])).path("Pod", text(&metadata["name"]));
        self.0.request("PATCH", &format!("{path}/status"), Some(&patch)).is_ok()
    }
}

fn fate_of(pod: &Value) -> Option<Fate> {
    match text(&pod["status"]["phase"]) {
        "Running" if condition(pod, "Ready")["status"] == "True" => Some(Fate::Ready),
        "Running" => Some(Fate::NotReady),
        "Succeeded" => Some(Fate::Succeeded),
        "Failed" => Some(Fate::Failed),
        _ => None,
    }
}

fn image_of(pod: &Value) -> &str {
    text(&pod["spec"]["containers"][0]["image"])
}
