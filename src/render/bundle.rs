//! The objects of one entry of `content`: the files of an archive, or what helm printed for some members.

use std::any::Any;

use serde_json::Value;

use super::{
    content::{ContentHashes, Manifest},
    json::set,
    limits::check_total,
    traits::{HOOK, Hook, Provenance},
};
use crate::{
    api::marks,
    model::{Failure, Hash, Meta, ObjectKey, kind_of},
};

/// How many objects or fields a warning names.
const NAMED: usize = 4;

pub struct Bundle {
    /// Such as `spec.content[0]`.
    field: String,
    /// For the objects that name none.
    namespace: String,
    provenance: Provenance,
    pub(super) manifests: Vec<Manifest>,
    left_out: Vec<String>,
    notes: Vec<String>,
    /// Why it may lack objects.
    pub(super) doubt: Option<String>,
    pub(super) hashes: ContentHashes,
    /// Of its objects alone, wherever they are kept.
    pub(super) essence: Hash,
    bytes: usize,
    /// Stands for its memory in the budget.
    charge: Option<Box<dyn Any + Send + Sync>>,
}

impl Bundle {
    /// `public` may be shown, and so stands for the content without following a Secret's data.
    pub fn new(field: &str, namespace: &str, provenance: Provenance, public: Hash) -> Self {
        let exact = Hash::of_parts([public.as_ref(), namespace.as_bytes(), format!("{provenance:?}").as_bytes()]);
        Self {
            field: field.into(),
            namespace: namespace.into(),
            provenance,
            manifests: Vec::new(),
            left_out: Vec::new(),
            notes: Vec::new(),
            doubt: None,
            hashes: ContentHashes { public: Hash::of_parts([public.as_ref(), namespace.as_bytes()]), exact },
            essence: Hash::default(),
            bytes: 0,
            charge: None,
        }
    }

    /// Whether the object is a hook for a test, a rollback or a deletion, and for nothing else.
    pub fn leaves_out(object: &Value) -> bool {
        object.annotation(HOOK).is_some() && Hook::read(&kind_of(object), object).is_none()
    }

    /// Adds the object that stands at `place`. `generated` are pointers to its random fields. Returns its key,
    /// unless it is left out.
    pub fn add(&mut self, mut object: Value, generated: &[String], place: &str) -> Result<Option<ObjectKey>, Failure> {
        if Self::leaves_out(&object) {
            // Its name may be random, and would change the status at each start.
            self.left_out.push(format!("{} in {place}", kind_of(&object).kind));
            return Ok(None);
        }
        if object.annotation("helm.sh/resource-policy").is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
            && object.annotation(marks::DELETION_POLICY).is_none()
        {
            set(&mut object, "/metadata/annotations", marks::DELETION_POLICY, "Orphan");
        }
        if object.annotation(HOOK).is_some() && object.name().is_empty() && !object.meta("generateName").is_empty() {
            let name = format!("{}hook", object.meta("generateName"));
            set(&mut object, "/metadata", "name", name);
        }
        let generated = generated.iter().filter_map(|it| Some((it.clone(), object.pointer(it)?.clone()))).collect();
        let provenance = Provenance { generated, ..self.provenance.clone() };
        let field = format!("{}: {place}", self.field);
        let (manifest, hash) = Manifest::of_content(object, &self.namespace, provenance, &field)?;
        self.hashes.exact = Hash::of_parts([self.hashes.exact, hash]);
        self.essence = Hash::of_parts([self.essence, hash]);
        self.bytes += manifest.bytes();
        let key = manifest.key.clone();
        self.manifests.push(manifest);
        check_total(self.manifests.len(), self.bytes).map(|()| Some(key))
    }

    pub fn warn(&mut self, warning: &str) {
        self.notes.push(format!("{}: {warning}", self.field));
    }

    /// From now on, what it lacks is not deleted.
    pub fn doubt(&mut self, why: &str) {
        self.hashes.exact = Hash::of_parts([self.hashes.exact.as_ref(), why.as_bytes()]);
        self.doubt = Some(format!("{}: {why}", self.field));
    }

    pub fn keep_charge(&mut self, charge: impl Any + Send + Sync) {
        self.charge = Some(Box::new(charge));
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.manifests.iter().map(|manifest| &manifest.key)
    }

    pub(super) fn is_secret(&self) -> bool {
        self.provenance.is_secret
    }

    pub fn draw(&self) -> u32 {
        self.provenance.draw
    }

    /// Each random field: its object, its pointer and its value.
    pub fn generated(&self) -> impl Iterator<Item = (&ObjectKey, &str, &Value)> {
        self.manifests.iter().flat_map(|manifest| {
            let fields = manifest.provenance.iter().flat_map(|provenance| &provenance.generated);
            fields.map(|(pointer, value)| (&manifest.key, pointer.as_str(), value))
        })
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let random = self.generated().map(|(key, pointer, _)| format!("{}/{} {pointer}", key.kind().kind, key.name()));
        let random = some_of(random.collect()).map(|fields| {
            let cure = "to choose one, set it in the values";
            format!(
                "{}: these differ at each rendering, so each is set once and then kept: {fields}; {cure}",
                self.field
            )
        });
        let left_out = some_of(self.left_out.clone())
            .map(|hooks| format!("{}: hooks for tests, rollbacks and deletions are left out: {hooks}", self.field));
        random.into_iter().chain(self.notes.clone()).chain(left_out).collect()
    }
}

fn some_of(mut names: Vec<String>) -> Option<String> {
    let more = names.len().checked_sub(NAMED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    names.truncate(NAMED);
    (!names.is_empty()).then(|| names.join(", ") + &more.unwrap_or_default())
}
