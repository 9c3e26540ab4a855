//! Checks the objects of a `FederatedResource` or a `ClusterFederatedResource`, and finds the hashes that name its revision.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    TemplateObject, Tier,
    bundle::Bundle,
    content::{ContentHashes, Expand, Manifest, flatten},
    failed,
    json::unpack,
    limits::check_total,
    not_allowed,
    parts::{Content, Parts},
    rules::Rules,
};
use crate::{
    api::{Settings, SourceSpec},
    model::{Failure, Hash, ObjectKey, SourceKey, first_image, is_dns_label},
};

/// All that a revision of a plain source is made of.
pub(super) struct CheckedPlain {
    pub inline: Box<[Manifest]>,
    pub templates: Box<[Arc<TemplateObject>]>,
    pub rules: Arc<Rules>,
    pub content: Option<Box<Content>>,
    pub hashes: ContentHashes,
    pub essence: Hash,
    pub version: Option<String>,
}

impl CheckedPlain {
    pub fn new(
        owner: &SourceKey,
        generation: i64,
        spec: &SourceSpec,
        Parts { mut templates, content }: Parts,
    ) -> Result<Self, Failure> {
        let namespace = default_namespace(owner, spec)?;
        if !content.charts.is_empty() && spec.settings.placement.namespace_selector.is_some() {
            return Err(failed("spec.placement.namespaceSelector: a chart is rendered for one namespace"));
        }
        let bundled: HashSet<&ObjectKey> = content.bundles.iter().flat_map(Bundle::keys).collect();
        templates.retain(|it| !(content.referenced.contains(it.key()) && bundled.contains(it.key())));
        templates.sort_by(|a, b| a.key().cmp(b.key()));
        templates.dedup_by(|a, b| a.key() == b.key());
        let resources = flatten(&spec.resources);
        check_total(resources.len() + templates.len(), 0)?;

        // What may hold a Secret's data counts by the generation, so the id tells nothing about it.
        let by_generation = ContentHashes::of(&generation.into());
        let expand = if spec.settings.expand { Expand::Yes } else { Expand::No };
        let mut fields = HashMap::new();
        let (mut inline, mut parts) = (Vec::with_capacity(resources.len()), Vec::new());
        let Settings { overrides, create_only, health, .. } = &spec.settings;
        let mut essence = vec![Hash::of_json(&json!([overrides, spec.settings.expand, create_only, health]))];
        for (field, written) in &resources {
            let (manifest, hashes) = Manifest::inline(written, namespace, expand, field)?;
            if let Some(first) = fields.insert(manifest.key.clone(), field).filter(|_| !manifest.key.name().is_empty())
            {
                return Err(failed(format!("{field}: {} is also {first}", manifest.key)));
            }
            let is_secret = manifest.key.kind().is("", "Secret");
            parts.push(if is_secret { ContentHashes { public: by_generation.public, ..hashes } } else { hashes });
            essence.push(hashes.exact);
            inline.push(manifest);
        }
        for template in &templates {
            if let Some(field) = fields.get(&template.manifest()?.key) {
                return Err(failed(format!("{field}: {} is also a template, by spec.from", template.key())));
            }
            parts.push(template.hashes);
            let is_secret = template.key().kind().is("", "Secret");
            essence.push(if is_secret { Hash::of_parts([template.key().to_string()]) } else { template.hashes.exact });
        }

        let mut keys = fields.keys().chain(templates.iter().map(|template| template.key()));
        let has_secret = keys.any(|key| key.kind().is("", "Secret"))
            || bundled.iter().any(|key| key.kind().is("", "Secret"))
            || !content.charts.is_empty();
        parts.extend(content.bundles.iter().map(|bundle| bundle.hashes));
        parts.extend(content.charts.iter().map(|chart| chart.hashes));
        essence.extend(content.bundles.iter().map(|it| it.essence).chain(content.charts.iter().map(|it| it.essence)));
        let version = content.version.clone().or_else(|| {
            let templates = templates.iter().filter_map(|template| template.manifest().ok());
            let open = content.bundles.iter().filter(|bundle| !bundle.is_secret());
            image_of(resources.iter().map(|(_, written)| *written), templates.chain(open.flat_map(|it| &it.manifests)))
        });
        let rules = Rules::new(&spec.settings, "spec", !owner.namespace().is_empty(), has_secret)?;
        parts.push(rules.hashes);
        let mut hashes = ContentHashes::of_parts(&parts);
        if rules.has_secret_override {
            hashes.public = Hash::of_parts([hashes.public, by_generation.public]);
        }
        if !content.is_empty() {
            let rest = format!("{:?}", (&content.referenced, &content.inputs, &content.warnings));
            hashes.exact = Hash::of_parts([hashes.exact.as_ref(), rest.as_bytes()]);
        }
        Ok(Self {
            inline: inline.into(),
            templates: templates.into(),
            rules: rules.shared(),
            content: (!content.is_empty()).then(|| content.into()),
            hashes,
            essence: Hash::of_parts(essence),
            version,
        })
    }
}

/// The namespace of a plain source's charts, and of its objects that name none. It may be empty.
pub fn default_namespace<'a>(owner: &'a SourceKey, spec: &'a SourceSpec) -> Result<&'a str, Failure> {
    let (own, target) = (owner.namespace(), spec.target_namespace.as_str());
    if target.is_empty() || target == own {
        Ok(own)
    } else if !own.is_empty() {
        Err(not_allowed("spec.targetNamespace: a FederatedResource keeps to its own; use a ClusterFederatedResource"))
    } else if !is_dns_label(target) {
        Err(failed(format!("spec.targetNamespace: {target:?} is not the name of a namespace")))
    } else if spec.settings.placement.namespace_selector.is_some() {
        Err(failed("spec.targetNamespace: give either this or placement.namespaceSelector"))
    } else {
        Ok(target)
    }
}

/// The image of the first workload among the `written` objects, or else among the `others`.
fn image_of<'a>(
    written: impl Iterator<Item = &'a Value>,
    others: impl Iterator<Item = &'a Manifest>,
) -> Option<String> {
    let image = |object: &Value| first_image(object).filter(|image| !image.contains("${")).map(String::from);
    let mut workloads = others.filter(|manifest| Tier::of(manifest.key.kind()) == Tier::Workload);
    written.filter_map(image).next().or_else(|| image(&unpack(workloads.next()?.json()?)))
}
