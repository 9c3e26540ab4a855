//! Renders an instance of a definition: stands for the member while the graph is walked.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Body,
    clean::clean_manifest,
    failed,
    pass::Pass,
    place::{Home, check_kind, check_segment, identify},
};
use crate::{
    api::LabelSelector,
    definition::{Answer, Definition, Emit, External, World, evaluate},
    model::{Failure, ObjectKey, Query, printable, split_api_version},
};

/// Walks the graph once for each home, so that an expression reads the objects of its own namespace.
pub(super) fn render(pass: &mut Pass<'_, '_>, definition: &Definition, instance: &Value) {
    let cluster = pass.variable().clone();
    definition.warnings().iter().for_each(|warning| pass.warn(warning));
    let mut budget = pass.steps();
    let mut seen = HashSet::new();
    for (index, home) in pass.homes().iter().enumerate() {
        let (mut walk, before) = (Walk { pass, home, is_repeat: index > 0, read: HashMap::new() }, budget.left());
        let evaluation = evaluate(definition, instance, &cluster, &mut walk, &mut budget);
        let read = walk.read;
        let unmet: HashSet<&ObjectKey> =
            evaluation.unmet.iter().filter_map(|(id, at)| read.get(id)?.get(*at)).collect();
        if !unmet.is_empty() {
            pass.out.bodies.iter_mut().for_each(|body| body.fails_health_rule |= unmet.contains(&body.key));
        }
        pass.pay_for_steps(before, &budget);
        if !pass.has_room() {
            return;
        }
        let mut is_new = |line: &String| seen.insert(line.clone());
        for message in evaluation.errors.into_iter().map(|error| error.message).filter(&mut is_new) {
            pass.fail(String::new(), failed(message));
        }
        pass.out.waiting.extend(evaluation.waiting.iter().map(|line| printable(line)).filter(&mut is_new));
        pass.out.unready.extend(evaluation.unready.iter().map(|line| printable(line)).filter(&mut is_new));
        evaluation.inputs.into_iter().for_each(|(name, value)| pass.out.inputs.add(name, value));
        if index == 0 {
            pass.out.outputs = evaluation.outputs;
        }
    }
}

struct Walk<'a, 'b, 'c> {
    pass: &'a mut Pass<'b, 'c>,
    home: &'a Home,
    /// An earlier walk has made the cluster-scoped objects.
    is_repeat: bool,
    /// For each resource whose live objects are read, those objects.
    read: HashMap<String, Vec<ObjectKey>>,
}

impl World for Walk<'_, '_, '_> {
    fn emit(&mut self, object: Emit<'_>) -> Answer<Value> {
        if !self.pass.has_room() {
            return Answer::Failed;
        }
        let id = object.id;
        let answer = self.write(object);
        self.or_fail(id, answer)
    }

    fn external(&mut self, id: &str, reference: &External) -> Answer<Vec<Value>> {
        let answer = self.read(reference);
        self.or_fail(id, answer)
    }
}

impl Walk<'_, '_, '_> {
    fn or_fail<T>(&mut self, id: &str, answer: Result<Answer<T>, Failure>) -> Answer<T> {
        answer.unwrap_or_else(|failure| {
            self.pass.fail(id.to_owned(), failure);
            Answer::Failed
        })
    }

    fn write(&mut self, Emit { id, mut manifest, depth, read }: Emit<'_>) -> Result<Answer<Value>, Failure> {
        clean_manifest(&mut manifest);
        let given = identify(&manifest)?;
        let namespaced = self.pass.member.namespaced(given.kind());
        let Some(key) = self.pass.place(&given, namespaced, self.home)? else {
            return Ok(Answer::NoNamespace);
        };
        if read {
            self.read.entry(id.into()).or_default().push(key.clone());
        }
        self.pass.has_read_secret |= read && key.kind().is("", "Secret");
        let live = match self.pass.accepted(&key).filter(|_| self.is_repeat && key.namespace().is_empty()).cloned() {
            Some(body) if read => self.pass.member.copy(&body),
            Some(_) => None,
            None if !read && !self.pass.effort.bodies.include(&key) => None,
            None => {
                let body = self.pass.build(&key, manifest, None)?;
                self.pass.accept(Body { depth, read, ..body })?
            }
        };
        Ok(match live {
            _ if !read => Answer::Known(Value::Null),
            Some(live) => Answer::Known(live),
            None => Answer::Waiting(format!("its {} is not written yet", key.kind().kind)),
        })
    }

    fn read(&mut self, reference: &External) -> Result<Answer<Vec<Value>>, Failure> {
        let Some(query) = self.query(reference)? else { return Ok(Answer::NoNamespace) };
        self.pass.has_read_secret |= query.kind.is("", "Secret");
        let found = self.pass.member.lookup(&query)?;
        Ok(found.map_or_else(|| Answer::Waiting(format!("{} has not been read yet", query.kind)), Answer::Known))
    }

    /// `None` if the reference belongs in a home, and there is none.
    fn query(&mut self, reference: &External) -> Result<Option<Query>, Failure> {
        let kind = check_kind(&json!({"apiVersion": reference.api_version, "kind": reference.kind}))?;
        let given = reference.namespace.as_deref().unwrap_or_default();
        if !given.is_empty() {
            check_segment("externalRef.metadata.namespace", given)?;
        }
        let namespaced = self.pass.member.namespaced(&kind);
        let confinement = self.pass.confinement;
        confinement.check(&kind, namespaced, given)?;
        let namespace = match &reference.name {
            Some(name) => {
                check_segment("externalRef.metadata.name", name)?;
                let home = if given.is_empty() { self.home } else { &Home::Own };
                let Some(key) = self.pass.place(&ObjectKey::new(kind.clone(), given, name), namespaced, home)? else {
                    return Ok(None);
                };
                key.namespace().into()
            }
            None if confinement.is_confined => confinement.namespace.into(),
            None if namespaced == Some(false) => "".into(),
            None => given.into(),
        };
        Ok(Some(Query {
            kind,
            version: split_api_version(&reference.api_version).1.into(),
            namespace,
            name: reference.name.as_deref().map(Into::into),
            selector: reference.selector.as_ref().map(|value| self.selector(value)).transpose()?.unwrap_or_default(),
            names_only: false,
        }))
    }

    fn selector(&self, value: &Value) -> Result<LabelSelector, Failure> {
        let parsed = LabelSelector::deserialize(value).map_err(|error| error.to_string());
        parsed.and_then(|selector| selector.validate().map(|()| selector)).map_err(|error| {
            let cause = if self.pass.has_read_secret { "is not a label selector" } else { &error };
            failed(format!("externalRef.metadata.selector: {cause}"))
        })
    }
}
