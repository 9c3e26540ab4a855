//! Makes an object what creating a manifest would give. `fedsync diff` takes the same steps, as dry runs.
//!
//! Mostly that is one server-side apply. Where that would leave something behind, or is refused for what others
//! left, a JSON Patch first sets the content that [`Leftovers`] has found. The stamp changes only with the apply
//! that comes last, so a write that is cut short is made again.

use std::ops::ControlFlow;

use serde_json::{Value, json};

use super::{
    call::{Call, Step, Written, failure_of, name_version},
    job::ObjectOutcome,
};
use crate::{
    api::{Reason, marks},
    fields::{self, AtCreation, Managers, Path, Role},
    model::{Failure, Hint, Meta},
    recovery::{AddressCheck, Verb},
    render,
    rules::{Clearing, Leftovers, Preconditions, Purpose, Safeguard, may_be_due_to_leftovers},
    runtime::Request,
};

/// No object has this resourceVersion, so an apply that names it can only create.
const CREATE_ONLY: &str = "1";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    Write,
    /// Shows what the member makes of the manifest, and clears nothing.
    Verify,
    /// Shows what a write would give, whatever has happened to the object meanwhile.
    Predict,
}

pub struct Writing<'a> {
    pub call: Call<'a>,
    pub mode: Mode,
    pub purpose: Purpose,
    pub sensitive: bool,
}

/// The object that is written over.
#[derive(Clone)]
pub struct Existing {
    pub version: Preconditions,
    /// `None` if it is thought to hold nothing but fedsync's fields. It is read if that proves wrong.
    pub object: Option<Value>,
}

/// The result of a search, which is an error if the member accepts no replacement.
type Searched = Result<Clearing, Failure>;

impl Existing {
    pub fn of(object: Value) -> Self {
        Self { version: Preconditions::of(&object), object: Some(object) }
    }
}

impl Writing<'_> {
    pub async fn predict(&self, body: Value, live: Option<Value>) -> Result<Written, Failure> {
        let taken = live.as_ref().filter(|_| self.purpose.adopts).and_then(|live| {
            let (entries, mut taken) = (fields::take_over(live, &body)?, live.clone());
            taken["metadata"]["managedFields"] = entries;
            Some((body.clone(), taken))
        });
        let written = self.run(body, live.map(Existing::of)).await.map_err(failure_of)?;
        // An adoption first takes over the former tool's fields, which a dry run of the apply cannot go by.
        let Some((mut body, taken)) = taken else { return Ok(written) };
        fields::drop_known_nulls(&mut body);
        Ok(self.outcome(self.search(&body, &taken).await.map_err(failure_of)??))
    }

    pub(super) async fn run(&self, mut body: Value, existing: Option<Existing>) -> Step<Written> {
        let has_nulls = fields::drop_known_nulls(&mut body);
        let version = existing.as_ref().map(|existing| existing.version.clone());
        let written = match existing {
            Some(existing) => self.update_and_warn(&mut body, existing, has_nulls).await,
            None => self.create(&mut body, has_nulls).await,
        };
        match written {
            Err(ObjectOutcome::Failed(failure)) if failure.reason == Reason::AddressInUse => {
                Err(ObjectOutcome::Failed(self.check_addresses(body, version.as_ref(), failure).await))
            }
            Err(ObjectOutcome::Failed(failure))
                if (failure.reason, &failure.hint) == (Reason::Invalid, &Hint::None)
                    && version.is_some()
                    && self.mode != Mode::Verify =>
            {
                Err(ObjectOutcome::Failed(self.check_manifest(&body, failure).await))
            }
            written => written,
        }
    }

    /// `Invalid` is for a manifest that the member would not create either.
    async fn check_manifest(&self, body: &Value, failure: Failure) -> Failure {
        if self.call.check_recreatable(body, self.sensitive).await.is_err() {
            return failure;
        }
        let cure = "the member takes this only for a new object, so revert it, or delete the copy by hand";
        Failure { hint: Hint::Transition, ..Failure::new(Reason::Immutable, format!("{cure}: {}", failure.message)) }
    }

    async fn update_and_warn(&self, body: &mut Value, mut existing: Existing, has_nulls: bool) -> Step<Written> {
        let mut dropped: Vec<_> = AtCreation::left_out_of(body).filter(|_| self.purpose.edits).collect();
        if !dropped.is_empty() {
            let live = self.read(&mut existing).await?;
            dropped.retain(|field| field.is_off_in(live) && Managers::of(live).we_own(&field.path));
        }
        for field in dropped.iter().filter(|field| field.is_immutable) {
            if self.apply(body, Some(&existing.version), true).await.is_ok_and(|it| field.is_off_in(&it.object)) {
                let message = format!("{}: the field is immutable, so it cannot be unset", field.path.join("."));
                return Err(ObjectOutcome::Failed(Failure::new(Reason::Immutable, message)));
            }
        }
        let is_restored = self.purpose.edits
            && !self.purpose.adopts
            && existing.object.as_ref().is_some_and(|live| Managers::of(live).ours().is_none());
        let mut outdated = Vec::new();
        let mut written = self.update(body, existing, has_nulls, &mut outdated).await?;
        let unlike = dropped.iter().filter(|field| !field.is_immutable).map(|field| field.path.join("."));
        for field in unlike.chain(outdated.iter().map(|path| path.show(self.sensitive))) {
            let cause = "was not given its default anew, so a new copy may differ; set it in the manifest";
            written.notes.push(self.note(format!("{field} {cause}")));
        }
        if is_restored {
            let stays = "spec.replicas and what the member allocates";
            let note =
                format!("it had lost its managedFields, so all that the manifest lacks was removed, but for {stays}");
            written.notes.push(self.note(note));
        }
        Ok(written)
    }

    async fn create(&self, body: &mut Value, has_nulls: bool) -> Step<Written> {
        if has_nulls {
            let request = self.call.create(body).dry_run();
            let stored = self.call.send(Verb::Create, request, self.sensitive.then_some(body)).await?;
            fields::drop_pruned_nulls(body, &stored.object);
        }
        self.apply(body, None, self.mode != Mode::Write).await
    }

    /// `outdated` takes [`Clearing::outdated`].
    async fn update(
        &self,
        body: &mut Value,
        mut existing: Existing,
        has_nulls: bool,
        outdated: &mut Vec<Path>,
    ) -> Step<Written> {
        let (writes, clears) = (self.mode == Mode::Write, self.mode != Mode::Verify);
        // An apply would not show whether what stands in an empty map is a default.
        if has_nulls || (!clears && fields::may_hide_filling(body)) {
            let live = self.read(&mut existing).await?;
            let clearing = self.search(body, live).await?.map_err(ObjectOutcome::Failed)?;
            if !clears {
                return Ok(self.outcome(clearing));
            }
            fields::drop_pruned_nulls(body, &clearing.result);
        }
        let mut searched = None;
        if clears && (existing.object.is_some() || fields::has_empty_container(body)) {
            let live = self.read(&mut existing).await?;
            if Managers::of(live).span_versions() || Leftovers::new(body, live, self.purpose).are_suspect() {
                searched = Some(self.search(body, live).await?);
            }
        }

        let clearing = searched.as_ref().and_then(|searched| searched.as_ref().ok());
        outdated.extend(clearing.iter().flat_map(|clearing| clearing.outdated.clone()));
        let is_needed = clearing.is_some_and(|clearing| clearing.is_needed);
        match existing.object.as_ref().filter(|_| clears).and_then(|live| self.entries_for(live, clearing)) {
            Some(entries) if writes => existing = self.set_entries(&existing.version, entries).await?,
            // A dry run of the apply would go by the entries as they are.
            Some(_) => {
                let live = self.read(&mut existing).await?;
                let searched = if let Some(searched) = searched { searched } else { self.search(body, live).await? };
                return Ok(self.outcome(searched.map_err(ObjectOutcome::Failed)?));
            }
            None => {}
        }

        // A patch takes what an apply refuses as malformed, so it is never sent before an apply has been tried.
        let applied = self.apply(body, Some(&existing.version), is_needed || !writes).await;
        let clearing = match (applied, searched) {
            (Ok(applied), Some(Ok(clearing))) if is_needed => {
                if clearing.dropped.is_empty() && patch(&applied.object, &clearing.result).is_empty() {
                    return if writes { self.apply(body, Some(&existing.version), false).await } else { Ok(applied) };
                }
                clearing
            }
            (Err(ObjectOutcome::Failed(failure)), searched) if clears && may_be_due_to_leftovers(&failure) => {
                let live = self.read(&mut existing).await?;
                let searched = if let Some(searched) = searched { searched } else { self.search(body, live).await? };
                // The apply's own words are the better ones, unless leftovers have hidden that a recreation would do.
                let hid = |other: &Failure| other.reason == Reason::Immutable && failure.reason == Reason::Invalid;
                searched.map_err(|other| ObjectOutcome::Failed(if hid(&other) { other } else { failure.clone() }))?
            }
            // The server may have failed on the entries of another version, which a patch does not need.
            (Err(ObjectOutcome::Unknown(failure) | ObjectOutcome::Failed(failure)), Some(searched))
                if matches!(failure.reason, Reason::ServerError | Reason::WebhookUnavailable)
                    && existing.object.as_ref().is_some_and(|live| Managers::of(live).span_versions()) =>
            {
                searched.map_err(ObjectOutcome::Failed)?
            }
            (applied, _) => return applied,
        };
        if writes { self.replace(body, existing, clearing).await } else { Ok(self.outcome(clearing)) }
    }

    /// The `managedFields` that an apply needs, if the object has others.
    fn entries_for(&self, live: &Value, clearing: Option<&Clearing>) -> Option<Value> {
        let managers = Managers::of(live);
        // A server that cannot convert the entries drops them all.
        let is_untracked = |it: &Clearing| Managers::of(&it.result).iter().next().is_none();
        let relabels = managers.span_versions() && clearing.is_some_and(is_untracked);
        // What the server would put straight back need only lose its claims.
        let released = clearing.filter(|it| !it.is_needed).map_or(&[][..], |it| &it.dropped);
        let is_due = match managers.ours() {
            Some(_) => self.purpose.edits && managers.need_tidying(),
            // This write takes back a restored copy, whose restorer would be a co-owner from then on.
            None => !self.purpose.edits && managers.iter().any(|it| it.role == Role::Restorer),
        };
        let tidies = is_due || !released.is_empty();
        let tidied = tidies.then(|| managers.tidied(released));
        if !relabels {
            return tidied;
        }
        let entries = tidied.unwrap_or_else(|| live["metadata"]["managedFields"].clone());
        Some(
            Managers::of(&json!({"apiVersion": live["apiVersion"], "metadata": {"managedFields": entries}}))
                .in_one_version(),
        )
    }

    async fn replace(&self, body: &Value, mut existing: Existing, mut clearing: Clearing) -> Step<Written> {
        let live = self.read(&mut existing).await?;
        let mut object = std::mem::take(&mut clearing.object);
        if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
            annotations.remove(marks::STAMP);
            annotations.extend(live.annotation(marks::STAMP).map(|stamp| (marks::STAMP.to_owned(), stamp.into())));
        }
        let guard = ["uid", "resourceVersion"].map(
            |field| json!({"op": "replace", "path": format!("/metadata/{field}"), "value": live["metadata"][field]}),
        );
        let operations = guard.into_iter().chain(patch(live, &object)).collect();
        let request = Request::json_patch(self.call.path(), &operations);
        let patched = self.call.send(Verb::Patch, request, self.sensitive.then_some(&object)).await?.object;
        if !clearing.dropped.is_empty() {
            let removed: Vec<_> = clearing.dropped.iter().map(|path| path.show(self.sensitive)).collect();
            let fields = crate::model::printable(&removed.join(", "));
            tracing::info!(object = self.call.key.to_string(), fields, "fields that the manifest lacks were cleared");
        }

        let entries = Managers::of(&patched).tidied_after_patch(&clearing.dropped, clearing.empties);
        let tidied = self.set_entries(&Preconditions::of(&patched), entries).await?;
        let mut written = self.apply(body, Some(&tidied.version), false).await?;
        written.notes = self.outcome(clearing).notes;
        Ok(written)
    }

    fn outcome(&self, clearing: Clearing) -> Written {
        let describe = |(path, manager): &(Path, String)| format!("{} (set by {manager})", path.show(self.sensitive));
        let lost: Vec<_> = clearing.in_the_way.iter().map(describe).collect();
        let note = (!lost.is_empty())
            .then(|| self.note(format!("the manifest cannot be applied without removing {}", lost.join(", "))));
        Written { object: clearing.result, warnings: Vec::new(), notes: Vec::from_iter(note) }
    }

    fn note(&self, text: String) -> String {
        format!("{}/{}: {text}", self.call.key.kind().kind, self.call.key.name())
    }

    async fn search(&self, body: &Value, live: &Value) -> Step<Searched> {
        let try_out = |object: Value| async move {
            let request = Request::json_patch(self.call.path(), &patch(live, &object).into()).dry_run();
            let reply = self.call.send(Verb::Patch, request, self.sensitive.then_some(&object)).await;
            reply.map(|written| written.object).map_err(failure_of)
        };
        Leftovers::new(body, live, self.purpose).clear(try_out).await.map_err(ObjectOutcome::Failed)
    }

    async fn read<'a>(&self, existing: &'a mut Existing) -> Step<&'a Value> {
        let object = match existing.object.take() {
            Some(object) => object,
            None => self.call.get_as_judged(&existing.version).await?,
        };
        Ok(existing.object.insert(object))
    }

    async fn set_entries(&self, version: &Preconditions, entries: Value) -> Step<Existing> {
        self.call.patch_metadata(version, json!({"managedFields": entries})).await.map(Existing::of)
    }

    /// Without a `version`, it can only create.
    async fn apply(&self, body: &Value, version: Option<&Preconditions>, dry_run: bool) -> Step<Written> {
        let mut guarded = body.clone();
        match version {
            _ if !Safeguard::Preconditions.is_on() || self.mode == Mode::Predict => {}
            Some(version) => name_version(&mut guarded["metadata"], version),
            None => guarded["metadata"]["resourceVersion"] = CREATE_ONLY.into(),
        }
        let request = Request::apply(self.call.path(), &guarded);
        let request = if dry_run { request.dry_run() } else { request };
        self.call.send(Verb::Apply, request, self.sensitive.then_some(body)).await
    }

    /// What `body` is refused for, once the addresses that are taken no longer hide it.
    async fn check_addresses(&self, body: Value, version: Option<&Preconditions>, failure: Failure) -> Failure {
        let (mut check, mut refusal) = (AddressCheck::new(body), Some(failure));
        loop {
            match check.next(refusal) {
                ControlFlow::Continue(body) => refusal = self.apply(body, version, true).await.err().map(failure_of),
                ControlFlow::Break(failure) => return failure,
            }
        }
    }
}

/// The JSON Patch that gives `live` the content of `object`. The status and the server's own metadata stay.
fn patch(live: &Value, object: &Value) -> Vec<Value> {
    let names = [live, object].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
    let content = names.filter(|name| !matches!(name.as_str(), "apiVersion" | "kind" | "metadata" | "status"));
    let content = content.map(|name| render::below("", name));
    let metadata = ["labels", "annotations", "finalizers"].map(|name| format!("/metadata/{name}"));
    let pointers: std::collections::BTreeSet<String> = content.chain(metadata).collect();
    let operation = |path: String| match object.pointer(&path) {
        new if new == live.pointer(&path) => None,
        Some(value) => Some(json!({"op": "add", "path": path, "value": value})),
        None => Some(json!({"op": "remove", "path": path})),
    };
    pointers.into_iter().filter_map(operation).collect()
}
