//! Reads the record that helm keeps of a release in its cluster.

use std::io::Read;

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::{
    cli::shared::host::everything,
    config::input::{Author, each_object},
    content::{Files, UNPACKED_LIMIT},
    model::{Meta, Resource},
    runtime::{Client, as_yaml},
    source::data,
};

pub struct Release {
    record: Value,
    /// `secrets` or `configmaps`.
    pub storage: Box<str>,
}

impl Release {
    /// Its latest revision, which must be deployed: any other may have left the objects half changed.
    pub async fn read(client: &Client, namespace: &str, name: &str) -> Result<Self> {
        for resource in [Resource::secrets(), Resource::new("", "v1", "ConfigMap", "configmaps", true)] {
            let mut query = everything(&resource, namespace);
            query.selector.match_labels = [("owner".into(), "helm".into()), ("name".into(), name.into())].into();
            let all = client.list(&resource, &query).await.context("cannot read helm's records in the member")?;
            let revision = |record: &&Value| record.label("version").and_then(|text| text.parse::<u64>().ok());
            let Some(latest) = all.iter().max_by_key(revision) else { continue };
            let status = latest.label("status").unwrap_or_default();
            ensure!(
                status == "deployed",
                "the release is {status:?} and not deployed; finish it or roll it back with helm"
            );
            let record =
                decode(latest).with_context(|| format!("{} is not a record that helm wrote", latest.name()))?;
            return Ok(Self { record, storage: resource.plural });
        }
        Err(anyhow!("the member has no release {name:?} in namespace {namespace}; -n names another"))
    }

    /// The chart's name and version.
    pub fn chart(&self) -> (&Value, &Value) {
        (&self.record["chart"]["metadata"]["name"], &self.record["chart"]["metadata"]["version"])
    }

    /// Those that the user gave.
    pub fn values(&self) -> Value {
        Some(self.record["config"].clone()).filter(Value::is_object).unwrap_or(json!({}))
    }

    /// `None` if the chart has subcharts, which helm does not store.
    pub fn files(&self) -> Option<Files> {
        let chart = &self.record["chart"];
        chart["metadata"]["dependencies"][0].is_null().then_some(())?;
        let bytes = |encoded: &Value| BASE64_STANDARD.decode(encoded.as_str()?).ok();
        let stored = ["templates", "files"].iter().filter_map(|list| chart[list].as_array()).flatten();
        let mut files: Vec<_> =
            stored.filter_map(|it| Some((it["name"].as_str()?, bytes(&it["data"]).unwrap_or_default()))).collect();
        files.push(("Chart.yaml", as_yaml(&chart["metadata"])));
        files.extend(chart["values"].is_object().then(|| ("values.yaml", as_yaml(&chart["values"]))));
        files.extend(bytes(&chart["schema"]).map(|schema| ("values.schema.json", schema)));
        Some(Files(files.into_iter().map(|(name, content)| (format!("chart/{name}"), content)).collect()))
    }

    /// What helm wrote, without its hooks and the chart's `crds/`.
    pub fn objects(&self) -> Result<Vec<Value>> {
        parse(&self.record["manifest"])
    }

    pub fn hooks(&self) -> Result<Vec<Value>> {
        let hooks = self.record["hooks"].as_array().into_iter().flatten().map(|hook| parse(&hook["manifest"]));
        Ok(hooks.collect::<Result<Vec<_>>>()?.concat())
    }
}

fn decode(stored: &Value) -> Option<Value> {
    let packed = BASE64_STANDARD.decode(data(stored, "release")?).ok()?;
    let mut json = Vec::new();
    GzDecoder::new(&packed[..]).take(UNPACKED_LIMIT as u64).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

fn parse(manifest: &Value) -> Result<Vec<Value>> {
    let (text, mut objects) = (manifest.as_str().unwrap_or_default(), Vec::new());
    each_object(text.as_bytes(), "the release's manifest", (Author::Helm, usize::MAX), |_, object| {
        objects.push(object);
        anyhow::Ok(())
    })??;
    Ok(objects)
}
