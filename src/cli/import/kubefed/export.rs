//! KubeFed's objects, sorted by what they are.

use anyhow::Result;

use super::{
    installation::{CORE_GROUP, Installation, is_setting},
    report::Report,
    types::{FEDERATED_GROUP, Types},
};
use crate::{
    cli::shared::files::Manifest,
    model::{Meta, kind_of},
};

pub const SCHEDULING_GROUP: &str = "scheduling.kubefed.io";

pub struct Export {
    pub installation: Installation,
    pub types: Types,
    /// The federated objects.
    pub objects: Vec<Manifest>,
    pub clusters: Vec<Manifest>,
    pub secrets: Vec<Manifest>,
    pub preferences: Vec<Manifest>,
}

impl Export {
    pub fn sort(mut manifests: Vec<Manifest>, kubefed_namespace: &str, report: &mut Report) -> Result<Self> {
        let installation = Installation::find(manifests.iter().map(|manifest| &manifest.value), kubefed_namespace)?;
        manifests.retain(|manifest| {
            let checked = if is_setting(&kind_of(&manifest.value)) {
                installation.check_setting(&manifest.value)
            } else {
                Ok(())
            };
            checked.map_err(|why| report.fail(manifest, why)).is_ok()
        });
        let is_type = |manifest: &Manifest| kind_of(&manifest.value).is(CORE_GROUP, "FederatedTypeConfig");
        let (configs, others): (Vec<_>, Vec<_>) = manifests.into_iter().partition(is_type);
        let types = Types::read(&configs, report);
        let mut export =
            Self { installation, types, objects: vec![], clusters: vec![], secrets: vec![], preferences: vec![] };
        for manifest in others {
            let kind = kind_of(&manifest.value);
            match (&*kind.group, &*kind.kind) {
                (CORE_GROUP, "KubeFedCluster") => export.clusters.push(manifest),
                (CORE_GROUP, "KubeFedConfig") => warn_of_adoption(&manifest, report),
                (SCHEDULING_GROUP, "ReplicaSchedulingPreference") => export.preferences.push(manifest),
                ("", "Secret") => export.secrets.push(manifest),
                (CORE_GROUP, "PropagatedVersion" | "ClusterPropagatedVersion" | "FederatedServiceStatus") => {
                    report.note(format!("{}: KubeFed's own bookkeeping, of no use to fedsync", manifest.title()));
                }
                _ if &*kind.group == FEDERATED_GROUP || export.types.knows(&kind) => export.objects.push(manifest),
                (_, "") => report.fail(&manifest, "it has no kind"),
                _ => report.fail(&manifest, "it is not one of KubeFed's kinds"),
            }
        }
        for secret in &export.secrets {
            let names_it = |cluster: &Manifest| cluster.value["spec"]["secretRef"]["name"] == secret.value.name();
            if !export.clusters.iter().any(names_it) {
                report.note(format!("{}: no KubeFedCluster names it, so it is left out", secret.title()));
            }
        }
        Ok(export)
    }
}

fn warn_of_adoption(config: &Manifest, report: &mut Report) {
    if config.value["spec"]["syncController"]["adoptResources"] == "Disabled" {
        let why = "KubeFed did not adopt existing objects, but the sources must, to take over its copies";
        report.warn(config, format!("{why}; remove `adopt: true` from them after the handover"));
    }
}
