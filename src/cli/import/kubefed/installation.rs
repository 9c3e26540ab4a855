//! The KubeFed that the objects belonged to, and which of them it ignored.
//!
//! The host stores whatever fits a CRD. Converting an object that KubeFed never acted on would send
//! it, or what it places, to clusters that never had it.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde_json::Value;

use super::{report::ignored, types::Type};
use crate::{
    model::{GroupKind, Meta, kind_of},
    view::text::some_of,
};

pub const CORE_GROUP: &str = "core.kubefed.io";
/// The only KubeFedConfig that KubeFed reads.
const CONFIG_NAME: &str = "kubefed";
const SCHEDULED_KINDS: [&str; 2] = ["FederatedDeployment", "FederatedReplicaSet"];

pub struct Installation {
    /// Where KubeFed runs.
    pub namespace: String,
    /// The `spec` of its KubeFedConfig; null if there is none.
    config: Value,
}

/// Whether objects of the kind set KubeFed up.
pub fn is_setting(kind: &GroupKind) -> bool {
    ["FederatedTypeConfig", "KubeFedCluster", "KubeFedConfig"].iter().any(|name| kind.is(CORE_GROUP, name))
}

fn is_config(object: &Value) -> bool {
    kind_of(object).is(CORE_GROUP, "KubeFedConfig")
}

impl Installation {
    /// KubeFed is taken to run in the `given` namespace, unless the objects show it in one other.
    pub fn find<'a>(objects: impl Iterator<Item = &'a Value>, given: &str) -> Result<Self> {
        let settings: Vec<&Value> = objects.filter(|object| is_setting(&kind_of(object))).collect();
        let namespaces = |only_configs: bool| -> BTreeSet<&str> {
            let objects = settings.iter().filter(|object| !only_configs || is_config(object));
            objects.map(|object| object.namespace()).filter(|namespace| !namespace.is_empty()).collect()
        };
        let found = Some(namespaces(true)).filter(|found| !found.is_empty()).unwrap_or_else(|| namespaces(false));
        let namespace = match found.first() {
            Some(only) if found.len() == 1 => only,
            Some(_) if !found.contains(given) => {
                bail!(
                    "KubeFed is set up in several namespaces ({}); choose with --kubefed-namespace",
                    some_of(found, 10)
                )
            }
            _ => given,
        };
        let mut installation = Self { namespace: namespace.into(), config: Value::Null };
        let config = settings.iter().find(|object| is_config(object) && installation.check_setting(object).is_ok());
        installation.config = config.map(|config| config["spec"].clone()).unwrap_or_default();
        Ok(installation)
    }

    /// It looks after its own namespace only.
    pub fn is_namespace_scoped(&self) -> bool {
        self.config["scope"] == "Namespaced"
    }

    /// False if it writes nothing to any member.
    pub fn propagates(&self) -> bool {
        self.has_feature("PushReconciler")
    }

    /// The error says why KubeFed ignored one of the objects that set it up.
    pub fn check_setting(&self, object: &Value) -> Result<(), String> {
        if !object.namespace().is_empty() && object.namespace() != self.namespace {
            return Err(ignored(format!("it is not in KubeFed's namespace, {}", self.namespace)));
        }
        if is_config(object) && object.name() != CONFIG_NAME {
            return Err(ignored(format!("it is not named {CONFIG_NAME}")));
        }
        if kind_of(object).is(CORE_GROUP, "FederatedTypeConfig") && object.is_deleting() {
            return Err(ignored("it is being deleted"));
        }
        Ok(())
    }

    /// The same for a federated object, which the host stores in `namespace`.
    pub fn check_object(&self, target: &Type, namespace: &str, name: &str) -> Result<(), String> {
        if target.is_namespace() && namespace != name {
            return Err(ignored(format!("its name is not that of its namespace, {namespace}")));
        }
        if self.is_namespace_scoped() && !target.namespaced && !target.is_namespace() {
            return Err(ignored("its kind is cluster-scoped, and KubeFedConfig says `scope: Namespaced`"));
        }
        if self.is_namespace_scoped() && namespace != self.namespace {
            return Err(ignored(format!("`scope: Namespaced` confines KubeFed to namespace {}", self.namespace)));
        }
        Ok(())
    }

    /// The same for a ReplicaSchedulingPreference.
    pub fn check_preference(&self, preference: &Value) -> Result<(), String> {
        if !self.has_feature("SchedulerPreferences") {
            return Err(ignored("KubeFedConfig disables SchedulerPreferences"));
        }
        if !SCHEDULED_KINDS.iter().any(|kind| preference["spec"]["targetKind"] == *kind) {
            return Err(ignored(format!("its targetKind is not {}", SCHEDULED_KINDS.join(" or "))));
        }
        if preference.is_deleting() {
            return Err("it is being deleted".into());
        }
        Ok(())
    }

    /// Both features that matter here are on by default.
    fn has_feature(&self, name: &str) -> bool {
        let mut gates = self.config["featureGates"].as_array().into_iter().flatten();
        !gates.any(|gate| gate["name"] == name && gate["configuration"] == "Disabled")
    }
}
