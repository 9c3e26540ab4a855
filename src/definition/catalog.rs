//! Compiles all definitions together, each after those that it nests.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::{Definition, Error, Kind, compile::compile, crd_name, excerpt, kind_of};
use crate::model::split_api_version;

type Compilation = Result<Arc<Definition>, Error>;

/// Compiles each spec, by its definition's name. A fault in one touches only those that nest it.
/// Of two definitions of one kind, the earlier in `specs` wins. `served` has, by a definition's name,
/// the CRD that has served it so far.
pub fn compile_all(specs: &[(&str, &Value)], served: &[(&str, &str)]) -> BTreeMap<String, Compilation> {
    let mut known = Owners { served, ..Owners::default() };
    let mut pending = BTreeMap::new();
    for (name, spec) in specs {
        match known.claim(name, spec) {
            Ok(()) => pending.extend([(*name, *spec)]),
            Err(error) => known.compiled.extend([(name.to_string(), Err(error))]),
        }
    }
    let needs: BTreeMap<_, _> = pending.iter().map(|(name, spec)| (*name, known.nested_in(spec))).collect();
    let unmet = |name: &str, pending: &BTreeMap<&str, &Value>| {
        needs.get(name).into_iter().flatten().copied().find(|need| pending.contains_key(need))
    };
    while let Some((&first, _)) = pending.first_key_value() {
        // Following unmet needs ends at a definition that has none, or comes round.
        let mut trail = vec![first];
        let mut next = unmet(first, &pending);
        while let Some(name) = next.filter(|name| !trail.contains(name)) {
            trail.push(name);
            next = unmet(name, &pending);
        }
        let end = next.or(trail.last().copied());
        let settled: Vec<&str> = trail.into_iter().skip_while(|name| Some(*name) != end).collect();
        for name in &settled {
            let Some(spec) = pending.remove(name) else { continue };
            let compiled = match next {
                Some(start) => Err(cycle(&settled, start)),
                None => compile(spec, &|api_version, kind| known.find(api_version, kind)).map(Arc::new),
            };
            known.compiled.insert(name.to_string(), compiled);
        }
    }
    known.compiled
}

fn cycle(names: &[&str], start: &str) -> Error {
    let round = excerpt(&format!("{} -> {start}", names.join(" -> ")));
    Error::at("resources", format!("definitions nest each other in a cycle: {round}"))
}

/// Which definition serves which kind, and those compiled so far.
#[derive(Default)]
struct Owners<'a> {
    owners: Vec<(Kind, &'a str)>,
    served: &'a [(&'a str, &'a str)],
    compiled: BTreeMap<String, Compilation>,
}

impl<'a> Owners<'a> {
    fn claim(&mut self, name: &'a str, spec: &Value) -> Result<(), Error> {
        let kind = kind_of(spec)?;
        if let Some((_, owner)) =
            self.owners.iter().find(|(other, _)| other.group == kind.group && other.plural == kind.plural)
        {
            return Err(Error::at("schema.kind", format!("definition {owner} already serves {}", kind.crd_name())));
        }
        self.owners.push((kind, name));
        Ok(())
    }

    fn owner(&self, api_version: &str, kind: &str) -> Option<&(Kind, &'a str)> {
        self.owners.iter().find(|(other, _)| other.kind == kind && other.group == split_api_version(api_version).0)
    }

    /// The definition whose CRD still serves a kind, whatever its spec says now.
    fn former_owner(&self, api_version: &str, kind: &str) -> Option<&'a str> {
        let crd = crd_name(split_api_version(api_version).0, kind);
        self.served.iter().find(|(_, served)| *served == crd).map(|(name, _)| *name)
    }

    fn nested_in(&self, spec: &Value) -> BTreeSet<&'a str> {
        let owner = |resource: &Value| {
            let template = resource.get("template")?;
            Some(self.owner(template.get("apiVersion")?.as_str()?, template.get("kind")?.as_str()?)?.1)
        };
        spec.get("resources").and_then(Value::as_array).into_iter().flatten().filter_map(owner).collect()
    }

    /// The definition that serves a template's kind, if one does.
    fn find(&self, api_version: &str, kind: &str) -> Result<Option<Arc<Definition>>, String> {
        let Some((served, name)) = self.owner(api_version, kind) else {
            // Read as a plain object, the template would have all that it expanded to pruned.
            return match self.former_owner(api_version, kind) {
                Some(name) => Err(format!("definition {name}, which serves {kind}, no longer names that kind")),
                None => Ok(None),
            };
        };
        if served.api_version() != api_version {
            return Err(format!("definition {name} serves {kind} only as {}", served.api_version()));
        }
        match self.compiled.get(*name) {
            Some(Ok(definition)) => Ok(Some(definition.clone())),
            _ => Err(format!("definition {name}, which serves {kind}, is invalid")),
        }
    }
}
