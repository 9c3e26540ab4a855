//! Which kind each federated kind stands for: by its FederatedTypeConfig, or else by its name.

use std::collections::HashMap;

use serde_json::Value;

use super::report::{Report, ignored};
use crate::{
    cli::shared::{files::Manifest, kinds},
    model::{GroupKind, Meta, kind_of, split_api_version},
};

pub const FEDERATED_GROUP: &str = "types.kubefed.io";

#[derive(Debug, Clone)]
pub struct Type {
    pub api_version: String,
    pub kind: String,
    pub namespaced: bool,
    /// False if the type config says `propagation: Disabled`.
    pub propagated: bool,
}

pub struct Types {
    configured: HashMap<GroupKind, Type>,
    /// These are all of KubeFed's type configs, so it propagated no other kind.
    is_whole: bool,
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

impl Type {
    pub fn is_namespace(&self) -> bool {
        self.kind == "Namespace" && self.api_version == "v1"
    }
}

/// The kind of the federated objects that a type config is about.
pub fn federated_kind(config: &Value) -> Option<GroupKind> {
    let federated = &config["spec"]["federatedType"];
    Some(GroupKind::new(text(&federated["group"]).unwrap_or(FEDERATED_GROUP), text(&federated["kind"])?))
}

impl Types {
    pub fn read(configs: &[Manifest], report: &mut Report) -> Self {
        let mut types = HashMap::new();
        for config in configs {
            let (spec, target) = (&config.value["spec"], &config.value["spec"]["targetType"]);
            let (Some(federated), Some(version), Some(kind)) =
                (federated_kind(&config.value), text(&target["version"]), text(&target["kind"]))
            else {
                report.fail(config, "it needs spec.federatedType.kind, and spec.targetType's version and kind");
                continue;
            };
            // A type config is named `<plural>.<group>`.
            let api_version = match text(&target["group"]).or_else(|| Some(config.value.name().split_once('.')?.1)) {
                Some(group) => format!("{group}/{version}"),
                None => version.into(),
            };
            if spec["statusCollection"] == "Enabled" {
                report.warn(config, "fedsync reports each copy's health, but does not collect its whole status");
            }
            let (namespaced, propagated) = (target["scope"] != "Cluster", spec["propagation"] != "Disabled");
            types.insert(federated, Type { api_version, kind: kind.into(), namespaced, propagated });
        }
        // KubeFed cannot run without the one for namespaces. Without it, these are only a part of what it had.
        Self { is_whole: types.values().any(Type::is_namespace), configured: types }
    }

    pub fn knows(&self, kind: &GroupKind) -> bool {
        self.configured.contains_key(kind)
    }

    pub fn of(&self, object: &Value) -> Result<Type, String> {
        let federated = kind_of(object);
        let written = text(&object["spec"]["template"]["apiVersion"]);
        if let Some(known) = self.configured.get(&federated) {
            return Ok(Type { api_version: written.unwrap_or(&known.api_version).into(), ..known.clone() });
        }
        if self.is_whole {
            return Err(ignored("there is no FederatedTypeConfig for its kind"));
        }
        let unknown = |why| format!("there is no FederatedTypeConfig for its kind, and {why}");
        let kind = federated.kind.strip_prefix("Federated").filter(|kind| !kind.is_empty());
        let kind = kind.ok_or_else(|| unknown("the kind's name does not tell"))?;
        let api_version = written.or_else(|| kinds::api_version(kind));
        let api_version = api_version.ok_or_else(|| unknown("spec.template.apiVersion is not set; add either"))?;
        let built_in = kinds::is_namespaced(&GroupKind::new(split_api_version(api_version).0, kind));
        let namespaced = built_in.unwrap_or(!object.namespace().is_empty());
        Ok(Type { api_version: api_version.into(), kind: kind.into(), namespaced, propagated: true })
    }
}
