//! A chart as a revision keeps it: its files, and what makes its values for each member. Nothing here runs helm.

use std::{any::Any, collections::BTreeSet};

use bytes::Bytes;
use serde_json::{Value, json};
use url::Url;

use super::{
    content::{ContentHashes, Expand, Expandable},
    failed,
    json::{pack, unpack},
    limits::check_rules,
    not_allowed,
    traits::Release,
    within,
};
use crate::{
    api::{ClusterChoice, HelmSettings},
    config::ChartPrefix,
    definition::Budget,
    model::{Cluster, Failure, Hash, is_dns_subdomain},
};

/// The longest release name that helm takes.
const RELEASE_NAME: usize = 53;

/// A chart's files, checked, with what their text shows.
#[derive(Default)]
pub struct Package {
    /// A `.tgz`, as helm reads it.
    pub archive: Bytes,
    /// Of the files, however they were packed.
    pub digest: Hash,
    /// As its `Chart.yaml` has it.
    pub version: Option<String>,
    /// What its `crds/` define, in the forms of [`crate::model::Apis::names`].
    pub own_apis: BTreeSet<String>,
    /// The groups and versions of which its text names a kind, as a test for an API does.
    pub named_apis: BTreeSet<String>,
    pub calls_lookup: bool,
    pub reads_clock: bool,
    pub reads_revision: bool,
    /// Each address that had a part in fetching it; none for an archive or a Flux artifact.
    pub urls: Vec<Url>,
    /// Stands for its memory in the budget.
    pub charge: Option<Box<dyn Any + Send + Sync>>,
}

/// What a chart takes from outside its source's spec.
pub struct ChartInputs {
    pub package: Package,
    /// The maps of `valuesFrom`, in order.
    pub values: Vec<Value>,
    /// Of the files and those values, as far as no Secret holds them.
    pub public: Hash,
    /// Of the versions of the Secrets that hold the rest, if any does.
    pub secrets: Option<Hash>,
}

pub struct Chart {
    /// Such as `spec.content[0]`.
    pub field: String,
    pub package: Package,
    pub release_name: String,
    pub namespace: String,
    /// [`Release::name`].
    name: u32,
    /// All of `valuesFrom`, merged.
    base: Bytes,
    /// `values`, for every cluster, and then `clusterValues`.
    layers: Vec<(ClusterChoice, Expandable)>,
    public: Hash,
    secrets: Option<Hash>,
    pub(super) hashes: ContentHashes,
    /// Of its files and all values that no Secret holds.
    pub(super) essence: Hash,
}

/// A chart's values for one member.
pub struct Values {
    pub merged: Value,
    pub release: Release,
    /// Of the chart and these values. It follows Secret data, so it is never shown.
    pub fingerprint: Hash,
}

/// What the spec says of one chart.
pub struct ChartSettings<'a> {
    pub field: &'a str,
    pub helm: &'a HelmSettings,
    pub release_name: &'a str,
    pub namespace: &'a str,
    /// [`Release::name`].
    pub name: u32,
    pub expands: bool,
}

impl Chart {
    pub fn new(settings: ChartSettings<'_>, inputs: ChartInputs) -> Result<Self, Failure> {
        let ChartSettings { field, helm, release_name, namespace, name, expands } = settings;
        let ChartInputs { package, values, public, secrets } = inputs;
        if namespace.is_empty() {
            return Err(failed(format!("spec.targetNamespace: is required, as the namespace of the chart in {field}")));
        }
        if release_name.len() > RELEASE_NAME || !is_dns_subdomain(release_name) {
            let rule = format!("use at most {RELEASE_NAME} lower-case letters, digits, '-' or '.'");
            return Err(failed(format!("{field}.helm.releaseName: {release_name:?} cannot name a release; {rule}")));
        }
        check_rules(&format!("{field}.helm.clusterValues"), helm.cluster_values.len())?;
        let expand = if expands { Expand::Yes } else { Expand::No };
        let mut layers = Vec::new();
        if let Some(values) = &helm.values {
            layers.push((ClusterChoice::default(), layer(values, expand, &format!("{field}.helm.values"))?));
        }
        for (index, entry) in helm.cluster_values.iter().enumerate() {
            let field = format!("{field}.helm.clusterValues[{index}]");
            let checked = entry.choice.cluster_selector.iter().try_for_each(|selector| selector.validate());
            checked.map_err(|why| within(format_args!("{field}.clusterSelector"), failed(why)))?;
            layers.push((entry.choice.clone(), layer(&entry.values, expand, &format!("{field}.values"))?));
        }
        let base = pack(&values.iter().fold(json!({}), merge_values));
        let written = Hash::of_json(&json!([release_name, namespace, expands, helm.values, helm.cluster_values]));
        let shown = Hash::of_parts([public, secrets.unwrap_or_default(), written]);
        let rest = Hash::of_bytes(format!("{:?}", (field, name, &package.urls)).as_bytes());
        let exact = Hash::of_parts([shown, package.digest, Hash::of_bytes(&base), rest]);
        let (field, release_name, namespace) = (field.into(), release_name.into(), namespace.into());
        let (hashes, essence) =
            (ContentHashes { public: shown, exact }, Hash::of_parts([public, written, package.digest]));
        Ok(Self { field, package, release_name, namespace, name, base, layers, public, secrets, hashes, essence })
    }

    /// A Secret feeds it, so anything that it prints may hold a Secret's values.
    pub fn is_secret(&self) -> bool {
        self.secrets.is_some()
    }

    /// Clusters with equal variants get equal values. It is quick, and evaluates nothing.
    pub fn variant(&self, cluster: &Cluster) -> Hash {
        let places: Vec<usize> = self.layers_for(cluster).map(|(place, _)| place).collect();
        let is_literal = self.layers_for(cluster).all(|(_, values)| values.is_literal());
        Hash::of_bytes(format!("{:?}", (places, (!is_literal).then_some(cluster))).as_bytes())
    }

    pub fn values(&self, cluster: &Cluster) -> Result<Values, Failure> {
        let (variable, mut budget) = (json!({"name": cluster.name, "labels": cluster.labels}), Budget::default());
        let (mut all, mut written) = (unpack(&self.base), json!({}));
        for (_, layer) in self.layers_for(cluster) {
            let values = layer.value(|| &variable, &mut budget)?;
            (all, written) = (merge_values(all, &values), merge_values(written, &values));
        }
        let version = Hash::of_json(&json!([self.public.to_string(), self.release_name, self.namespace, written]));
        let secrets = self.secrets.unwrap_or_default();
        let release = Release { name: self.name, version: version.prefix(), secrets: secrets.prefix() };
        let own = Hash::of_parts([self.field.as_bytes(), &self.name.to_be_bytes()]);
        let fingerprint = Hash::of_parts([own, version, secrets, self.package.digest, Hash::of_json(&all)]);
        Ok(Values { merged: all, release, fingerprint })
    }

    /// Refuses a chart that did not come wholly from the `allowed` places.
    pub fn check_origin(&self, allowed: &[ChartPrefix]) -> Result<(), Failure> {
        let urls = &self.package.urls;
        let mut places = urls.iter().map(Some).chain(urls.is_empty().then_some(None));
        let checked = places.try_for_each(|url| check_chart_origin(url, allowed));
        checked.map_err(|failure| within(&self.field, failure))
    }

    fn layers_for<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = (usize, &'a Expandable)> {
        let layers = self.layers.iter().enumerate();
        layers.filter(|(_, (choice, _))| choice.matches(&cluster.name, &cluster.labels)).map(|(at, it)| (at, &it.1))
    }
}

/// `None` stands for an archive or a Flux artifact.
pub fn check_chart_origin(url: Option<&Url>, allowed: &[ChartPrefix]) -> Result<(), Failure> {
    if allowed.iter().any(|prefix| prefix.allows(url)) {
        return Ok(());
    }
    Err(not_allowed(match url {
        Some(url) => format!("no tenancy rule has a prefix of {} in `charts`", shown_url(url)),
        None => "a chart from an archive or from Flux takes a tenancy rule with `charts: [\"*\"]`".into(),
    }))
}

/// Without a login or a query, which may be a signature.
pub fn shown_url(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
}

fn layer(values: &Value, expand: Expand, field: &str) -> Result<Expandable, Failure> {
    if values.is_object() {
        Expandable::new(values, expand, field)
    } else {
        Err(failed(format!("{field}: must be a map")))
    }
}

/// As helm merges files of values. A null stays, so that it removes the chart's default.
pub fn merge_values(mut base: Value, over: &Value) -> Value {
    let (Value::Object(map), Value::Object(changes)) = (&mut base, over) else { return over.clone() };
    for (key, change) in changes {
        let value = merge_values(map.remove(key).unwrap_or_default(), change);
        map.insert(key.clone(), value);
    }
    base
}
