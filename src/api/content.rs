//! `spec.content`: charts and bundles of manifests, which lie outside the source.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ClusterChoice, is_default, schema};

/// A chart or a bundle of manifests, from one origin.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.chart) ? 1 : 0) + (has(self.archive) ? 1 : 0) + (has(self.flux) ? 1 : 0) == 1",
    "message": "give exactly one of chart, archive and flux",
}]))]
pub struct ContentEntry {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<ChartRef>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive: Option<ArchiveRef>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flux: Option<FluxRef>,
    /// The folder or file within an archive or a Flux artifact. The default is the top.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm: Option<HelmSettings>,
}

/// A chart in a chart repository or an OCI registry.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartRef {
    /// An https://, http:// or oci:// URL, without the chart's name.
    pub repository: String,
    /// The chart's name in the repository.
    pub name: String,
    /// An exact version.
    pub version: String,
    /// An exported Secret with `username` and `password`, or a `.dockerconfigjson`, and perhaps `ca.crt`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<ContentSecretRef>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContentSecretRef {
    /// The Secret's name.
    pub name: String,
    /// For cluster-scoped sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// One .tar.gz, cut into parts under the key archive.tar.gz of these host objects.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ArchiveRef {
    pub kind: DataKind,
    /// For cluster-scoped sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// In order.
    #[schemars(length(min = 1))]
    pub names: Vec<String>,
    /// Of the whole archive, in hex. Nothing is written until the parts match it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

/// A source of source.toolkit.fluxcd.io on the host, such as a GitRepository.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FluxRef {
    /// A kind of source.toolkit.fluxcd.io, such as GitRepository.
    pub kind: String,
    /// For cluster-scoped sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The Flux source's name.
    pub name: String,
}

/// How a chart is rendered. Values are merged in the order valuesFrom, values, clusterValues.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmSettings {
    /// The default is the source's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub release_name: String,
    /// The chart's values for all members.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::object")]
    pub values: Option<Value>,
    /// Files of values in host objects, followed live.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values_from: Vec<ValuesRef>,
    /// Values for some clusters.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_values: Vec<ClusterValues>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ValuesRef {
    pub kind: DataKind,
    /// For cluster-scoped sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The name of the object that holds the values.
    pub name: String,
    /// The default is values.yaml.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterValues {
    #[serde(flatten)]
    pub choice: ClusterChoice,
    /// The values for these members.
    #[schemars(schema_with = "schema::object")]
    pub values: Value,
}

/// A Secret needs the label fedsync.io/export=true.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DataKind {
    #[default]
    ConfigMap,
    Secret,
}

impl DataKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
        }
    }
}

/// The key under which a host object holds its part of an archive.
pub const ARCHIVE_KEY: &str = "archive.tar.gz";
/// The API group of Flux's sources.
pub const FLUX_GROUP: &str = "source.toolkit.fluxcd.io";
