//! Manifests as a revision keeps them: cleaned, checked, and stored as bytes.

use std::{collections::BTreeMap, fmt};

use bytes::Bytes;
use serde_json::{Value, json};

use super::{
    Body,
    clean::{clean_live, clean_manifest},
    failed,
    finish::finish,
    json::{items, pack, set, unpack},
    limits::check_object,
    place::{check_kind, identify},
    traits::{HOOK, Provenance},
    within,
};
use crate::{
    api::{FLUX_GROUP, marks},
    definition::{Budget, Template},
    model::{Cluster, Extent, Failure, Hash, Meta, ObjectKey, kind_of},
};

/// JSON that is the same in every member, or that holds expressions over `cluster`.
pub(super) struct Expandable {
    pub form: Form,
    /// The memory that it takes once parsed, as written.
    pub tree: usize,
}

pub(super) enum Form {
    Literal(Bytes),
    Expanded(Box<Template>),
    /// The host has evaluated it for an agent's member.
    Evaluated(Box<(Result<Bytes, Failure>, Vec<String>)>),
}

/// Whether `${...}` is evaluated.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expand {
    No,
    Yes,
    /// Yes, and errors quote none of the text, which may go into a Secret.
    Confidential,
}

impl Expandable {
    pub fn new(value: &Value, expand: Expand, field: &str) -> Result<Self, Failure> {
        let tree = check_object(Extent::of(value)).map_err(|failure| within(field, failure))?.tree;
        let json = pack(value);
        let template = match expand {
            Expand::No => return Ok(Self { form: Form::Literal(json), tree }),
            Expand::Yes => Template::compile(value, &["cluster"], field),
            Expand::Confidential => Template::compile_confidential(value, &["cluster"], field),
        };
        let template = template.map_err(failed)?;
        let is_plain = template.is_literal() && template.warnings().is_empty();
        Ok(Self { form: if is_plain { Form::Literal(json) } else { Form::Expanded(Box::new(template)) }, tree })
    }

    pub fn is_literal(&self) -> bool {
        matches!(self.form, Form::Literal(_))
    }

    pub fn value<'a>(&self, cluster: impl FnOnce() -> &'a Value, budget: &mut Budget) -> Result<Value, Failure> {
        match &self.form {
            Form::Literal(json) => Ok(unpack(json)),
            Form::Expanded(template) => template.evaluate(&[("cluster", cluster())], budget).map_err(failed),
            Form::Evaluated(outcome) => outcome.0.clone().map(|json| unpack(&json)),
        }
    }

    pub fn warnings(&self) -> &[String] {
        match &self.form {
            Form::Literal(_) => &[],
            Form::Expanded(template) => template.warnings(),
            Form::Evaluated(outcome) => &outcome.1,
        }
    }
}

/// What expressions see as `cluster`.
pub(super) fn cluster_variable(cluster: &Cluster) -> Value {
    json!({"name": cluster.name, "labels": cluster.labels})
}

/// A cleaned host object, shared by the sources that use it.
pub struct TemplateObject {
    uid: Box<str>,
    key: ObjectKey,
    manifest: Result<Manifest, Failure>,
    pub(super) hashes: ContentHashes,
    /// Of its UID and resourceVersion.
    pub stored: Hash,
    /// Of a Flux source, whose status names its artifact.
    status: Option<Box<Value>>,
}

impl TemplateObject {
    /// `host_object` has its `apiVersion` and `kind`.
    pub fn new(host_object: &Value) -> Self {
        let mut object = host_object.clone();
        clean_live(&mut object);
        Self::cleaned(host_object, object)
    }

    /// From what [`Self::object`] gave.
    pub fn restored(object: &Value) -> Self {
        Self::cleaned(object, object.clone())
    }

    fn cleaned(host_object: &Value, object: Value) -> Self {
        let key = ObjectKey::new(kind_of(host_object), host_object.namespace(), host_object.name());
        let mut hashes = ContentHashes::of(&object);
        let stored = Hash::of_parts([host_object.uid(), host_object.resource_version()]);
        if key.kind().is("", "Secret") {
            hashes.public = stored;
        }
        let manifest = Manifest::new(object, Expand::No, None, &format!("template {key}"));
        let manifest = manifest.map(|manifest| Manifest { is_template: true, ..manifest });
        let status = (key.kind().group == FLUX_GROUP).then(|| host_object["status"].clone().into());
        Self { uid: host_object.uid().into(), key, manifest, hashes, stored, status }
    }

    /// As it was cleaned.
    pub fn object(&self) -> Result<Value, Failure> {
        Ok(self.manifest()?.json().map(|json| unpack(json)).unwrap_or_default())
    }

    /// About the length of its JSON.
    pub fn bytes(&self) -> usize {
        self.manifest.as_ref().map_or(0, Manifest::bytes)
    }

    /// Null unless it is a Flux source.
    pub fn status(&self) -> &Value {
        self.status.as_deref().unwrap_or(&Value::Null)
    }

    /// Changes with its content, and tells nothing of a Secret's data.
    pub fn version(&self) -> Hash {
        self.hashes.public
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    pub fn key(&self) -> &ObjectKey {
        &self.key
    }

    pub(super) fn manifest(&self) -> Result<&Manifest, Failure> {
        self.manifest.as_ref().map_err(Failure::clone)
    }
}

/// Equal templates make equal revisions.
impl PartialEq for TemplateObject {
    fn eq(&self, other: &Self) -> bool {
        self.uid == other.uid && self.hashes == other.hashes
    }
}

impl fmt::Debug for TemplateObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TemplateObject").field(&self.key).finish()
    }
}

/// Two hashes of some content.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ContentHashes {
    /// May be shown: a Secret's data cannot be guessed from it.
    pub public: Hash,
    pub exact: Hash,
}

impl ContentHashes {
    pub fn of(value: &Value) -> Self {
        let hash = Hash::of_json(value);
        Self { public: hash, exact: hash }
    }

    pub fn of_parts(parts: &[ContentHashes]) -> Self {
        Self {
            public: Hash::of_parts(parts.iter().map(|part| part.public)),
            exact: Hash::of_parts(parts.iter().map(|part| part.exact)),
        }
    }
}

/// One object of a plain source.
pub(super) struct Manifest {
    /// As written, so it may hold expressions.
    pub key: ObjectKey,
    pub content: Expandable,
    /// The body for every member where no rule touches it, which is the common case.
    pub untouched: Option<Body>,
    /// `spec.replicas`, if it is a plain number.
    pub replicas: Option<u64>,
    pub is_template: bool,
    /// It has a wave or is a hook.
    pub is_staged: bool,
    /// If it comes from `content`.
    pub provenance: Option<Box<Provenance>>,
}

impl Manifest {
    /// Reads an entry of `spec.resources`. `namespace` is the default.
    pub fn inline(
        written: &Value,
        namespace: &str,
        expand: Expand,
        field: &str,
    ) -> Result<(Self, ContentHashes), Failure> {
        let object = cleaned(written.clone(), namespace);
        let hashes = ContentHashes::of(&object);
        Ok((Self::new(object, expand, None, field)?, hashes))
    }

    /// Reads an object of a chart or a bundle, and gives its hash too.
    pub fn of_content(
        object: Value,
        namespace: &str,
        provenance: Provenance,
        field: &str,
    ) -> Result<(Self, Hash), Failure> {
        let object = cleaned(object, namespace);
        let hash = Hash::of_json(&object);
        Ok((Self::new(object, Expand::No, Some(provenance), field)?, hash))
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        let own = self.untouched.iter().map(|body| &body.json);
        let lengths: BTreeMap<_, _> = own.chain(self.json()).map(|json| (json.as_ptr(), json.len())).collect();
        size_of::<Self>() + lengths.values().sum::<usize>()
    }

    pub fn json(&self) -> Option<&Bytes> {
        if let Form::Literal(json) = &self.content.form { Some(json) } else { None }
    }

    /// Whether it may become the object with this key, in some namespace.
    pub fn may_become(&self, key: &ObjectKey) -> bool {
        let is_computed = !self.content.is_literal() && (self.key.name().is_empty() || self.key.name().contains("${"));
        self.key.kind() == key.kind() && (is_computed || self.key.name() == key.name())
    }

    /// `object` is clean already.
    pub fn new(object: Value, expand: Expand, provenance: Option<Provenance>, field: &str) -> Result<Self, Failure> {
        let in_field = |failure| within(field, failure);
        let key = ObjectKey::new(check_kind(&object).map_err(in_field)?, object.namespace(), object.name());
        let content = Expandable::new(&object, expand, field)?;
        let replicas = object["spec"]["replicas"].as_u64();
        let is_staged =
            object.annotation(marks::WAVE).or(object.annotation(HOOK).filter(|_| provenance.is_some())).is_some();
        let mut untouched = None;
        if let Form::Literal(json) = &content.form {
            identify(&object).map_err(in_field)?;
            // A failure or a warning is left for each render to report.
            let mut warnings = Vec::new();
            untouched = finish(key.clone(), object, Vec::new(), provenance.as_ref(), &mut warnings)
                .ok()
                .filter(|_| warnings.is_empty());
            untouched.iter_mut().filter(|body| body.json == json).for_each(|body| body.json = json.clone());
            untouched.iter_mut().for_each(|body| body.is_shared = true);
        }
        Ok(Self {
            key,
            content,
            untouched,
            replicas,
            is_template: false,
            is_staged,
            provenance: provenance.map(Box::new),
        })
    }
}

/// `namespace` is given to an object that names none.
fn cleaned(mut object: Value, namespace: &str) -> Value {
    let is_unset = object["metadata"]["namespace"].is_null() || object["metadata"]["namespace"] == "";
    clean_manifest(&mut object);
    if is_unset && !namespace.is_empty() {
        set(&mut object, "/metadata", "namespace", namespace);
    }
    object
}

/// The manifests in `spec.resources`, those inside lists included, each with the field where it stands.
pub fn flatten(resources: &[Value]) -> Vec<(String, &Value)> {
    fn visit<'a>(list: &'a [Value], field: &str, found: &mut Vec<(String, &'a Value)>) {
        for (index, entry) in list.iter().enumerate() {
            let field = format!("{field}[{index}]");
            let kind = entry["kind"].as_str().unwrap_or_default();
            if kind.ends_with("List") && entry["items"].is_array() && entry.name().is_empty() {
                visit(items(&entry["items"]), &format!("{field}.items"), found);
            } else {
                found.push((field, entry));
            }
        }
    }
    let mut found = Vec::new();
    visit(resources, "spec.resources", &mut found);
    found
}
