//! Compiles all definitions together, since one may nest another.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    object::parse,
    settings::{check_federation, without_content},
};
use crate::{
    api::{self, DefinitionFederation, Reason, Settings, marks},
    definition::{Definition, compile_all},
    model::{Failure, GroupKind, Hash, split_api_version},
    render::Blueprint,
};

/// What a definition gives its instances.
pub struct Compiled {
    pub blueprint: Arc<Blueprint>,
    /// Without what only rendering needs.
    pub settings: Arc<Settings>,
    /// Of everything that instances take from it.
    pub fingerprint: Hash,
    /// The CRD to serve, as JSON, marked with the definition's name and its own hash.
    pub crd: Arc<str>,
    pub order: Vec<String>,
    /// What it takes to compile it again, if its instances keep a history.
    pub texts: Option<DefinitionTexts>,
}

/// A definition with all that it was compiled with. It is part of a stored revision, so its form never changes.
#[derive(Clone, Serialize, Deserialize)]
pub struct DefinitionTexts {
    pub name: String,
    /// Each one's name, spec and served CRD, as in [`DefinitionInput`].
    pub all: Vec<(String, String, String)>,
}

pub struct DefinitionInput<'a> {
    pub name: &'a str,
    /// Its `spec`, as JSON.
    pub spec: &'a [u8],
    /// The name of the CRD that has served it so far, as in `status.crd`; empty if none.
    pub served_crd: &'a str,
    /// The host does not serve it as it stands, so no other may nest it.
    pub refused: bool,
}

/// By the definition's name.
pub type CompiledDefinitions = BTreeMap<String, Result<Arc<Compiled>, Failure>>;

/// Of two definitions of one kind, the earlier wins. One that fails, for whatever cause, fails all that nest it.
pub fn compile(inputs: &[DefinitionInput<'_>]) -> CompiledDefinitions {
    let (first, unfit) = compile_without(inputs, &[]);
    if unfit.is_empty() {
        return first;
    }
    // Those that nest an unfit one have taken in an edit that was refused, and would prune by it.
    let (mut second, _) = compile_without(inputs, &unfit);
    second.extend(first.into_iter().filter(|(name, _)| unfit.contains(&name.as_str())));
    second
}

/// The kinds that a spec's templates name, even if it does not compile.
pub fn template_kinds(spec: &Value) -> Vec<GroupKind> {
    let kind = |resource: &Value| {
        let template = &resource["template"];
        Some(GroupKind::new(split_api_version(template["apiVersion"].as_str()?).0, template["kind"].as_str()?))
    };
    spec["resources"].as_array().into_iter().flatten().filter_map(kind).collect()
}

/// Takes `refused` as refused too. Also returns the unfit: those whose graph compiles and whose `federation` fails.
fn compile_without<'a>(inputs: &[DefinitionInput<'a>], refused: &[&str]) -> (CompiledDefinitions, Vec<&'a str>) {
    let read = |input: &DefinitionInput<'_>| {
        let spec: Value = serde_json::from_slice(input.spec).unwrap_or_default();
        let is_refused = input.refused || refused.contains(&input.name);
        // It keeps its kind, and fails to compile.
        if is_refused { json!({"schema": spec["schema"], "resources": "refused"}) } else { spec }
    };
    let specs: Vec<Value> = inputs.iter().map(read).collect();
    let named: Vec<(&str, &Value)> = inputs.iter().map(|input| input.name).zip(&specs).collect();
    let served: Vec<(&str, &str)> = inputs.iter().map(|input| (input.name, input.served_crd)).collect();
    let mut graphs = compile_all(&named, &served);
    let text =
        |(input, spec): (&DefinitionInput<'_>, &Value)| (input.name.into(), spec.to_string(), input.served_crd.into());
    let texts = || inputs.iter().zip(&specs).map(text).collect();
    let (mut compiled, mut unfit) = (CompiledDefinitions::new(), Vec::new());
    for (input, spec) in inputs.iter().zip(&specs) {
        let result = match graphs.remove(input.name) {
            Some(Ok(graph)) => {
                complete(input.name, graph, &spec["federation"], texts).inspect_err(|_| unfit.push(input.name))
            }
            Some(Err(error)) => Err(error.message),
            None => continue,
        };
        compiled.insert(input.name.into(), result.map_err(|why| Failure::new(Reason::DefinitionInvalid, why)));
    }
    (compiled, unfit)
}

fn complete(
    name: &str,
    definition: Arc<Definition>,
    raw: &Value,
    texts: impl FnOnce() -> Vec<(String, String, String)>,
) -> Result<Arc<Compiled>, String> {
    static SCHEMAS: LazyLock<[Value; 3]> =
        LazyLock::new(|| [api::instance_federation_schema(), api::source_status_schema(), api::source_columns()]);
    let [instance, status, columns] = &*SCHEMAS;
    let federation: DefinitionFederation = parse(raw).map_err(|failure| format!("federation: {}", failure.message))?;
    check_federation(&federation.settings, definition.kind()).map_err(|failure| failure.message.to_string())?;
    let blueprint = Blueprint::new(definition.clone(), &federation).map_err(|failure| failure.message.to_string())?;
    Ok(Arc::new(Compiled {
        blueprint: Arc::new(blueprint),
        settings: Arc::new(without_content(&federation.settings)),
        fingerprint: Hash::of_parts([&definition.fingerprint()[..], Hash::of_json(raw).as_ref()]),
        crd: stamped(definition.crd(instance, status, columns), name),
        order: definition.order().into_iter().map(Into::into).collect(),
        texts: (federation.settings.revisions_kept() > 0).then(|| DefinitionTexts { name: name.into(), all: texts() }),
    }))
}

fn stamped(mut crd: Value, definition: &str) -> Arc<str> {
    let hash = Hash::of_json(&crd).to_string();
    crd["metadata"]["annotations"][marks::DEFINITION] = json!(definition);
    crd["metadata"]["annotations"][marks::CRD_HASH] = json!(hash);
    crd.to_string().into()
}
