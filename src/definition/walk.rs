//! Walks a definition's graph for one instance in one member.
//!
//! Every resource ends in exactly one way: handed to the world, excluded (by an `includeWhen` that
//! was decided, or for want of a namespace), or listed as waiting or failed. Pruning relies on there
//! being no fifth.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Answer, Budget, Definition, Emit, Error, Evaluation, External, World, excerpt,
    expr::{Fault, Meter, Val, Variables},
    graph::{Node, Resource, Role},
    inputs, limits,
    metadata::{derived_uid, metadata_text, name_of, namespace_of, nested_status, refuse_marks, set_metadata},
    reading::Readings,
};
use crate::model::split_api_version;

/// Walks the graph for one instance in one member. `cluster` has `name` and `labels`.
pub fn evaluate(
    definition: &Definition,
    instance: &Value,
    cluster: &Value,
    world: &mut dyn World,
    Budget(meter): &mut Budget,
) -> Evaluation {
    let start = inputs::schema_variable(definition, instance, meter)
        .and_then(|schema| Ok((Val::from_json(&schema)?, Val::from_json(cluster)?)));
    let (schema, cluster) = match start {
        Ok(variables) => variables,
        Err(fault) => return Evaluation { errors: vec![fault.at("instance").into()], ..Evaluation::default() },
    };
    let namespace = metadata_text(instance, "namespace");
    let mut walk = Walk {
        world,
        meter,
        readings: &definition.readings,
        cluster,
        namespace,
        objects: BTreeSet::new(),
        saw_secret: false,
        unplaced: 0,
        report: Evaluation::default(),
    };
    let place = Place {
        prefix: String::new(),
        depth: 0,
        read: false,
        namespace,
        uid: metadata_text(instance, "uid").unwrap_or(""),
    };
    let (_, outputs) = walk.instance(definition, schema, &place);
    Evaluation { outputs, ..walk.report }
}

struct Walk<'a> {
    world: &'a mut dyn World,
    meter: &'a mut Meter,
    readings: &'a Readings,
    cluster: Val,
    /// The namespace of the outermost instance, which the world fills in.
    namespace: Option<&'a str>,
    /// The group, kind, namespace and name of each object so far.
    objects: BTreeSet<[String; 4]>,
    /// Once a Secret has been read, a computed name may hold its data.
    saw_secret: bool,
    /// How many objects have had no namespace to be in.
    unplaced: usize,
    report: Evaluation,
}

/// Where an instance stands among those that nest it.
struct Place<'a> {
    /// The ids that lead to it, each with a dot after it.
    prefix: String,
    depth: u16,
    /// Whether something reads the instance. Its readiness then counts, which takes every live object.
    read: bool,
    namespace: Option<&'a str>,
    uid: &'a str,
}

/// How a resource ended, as its dependants see it.
#[derive(Clone)]
enum State {
    Ready,
    Excluded,
    /// Why its dependants wait.
    Held(String),
}

/// One object of a resource.
struct Object {
    /// Absent until the world has it.
    live: Option<Val>,
    held: Option<String>,
}

impl Object {
    fn held(reason: impl Into<String>) -> Self {
        Self { live: None, held: Some(reason.into()) }
    }

    fn from_json(live: &Value) -> Result<Self, Fault> {
        Ok(Self { live: Some(Val::from_json(live)?), held: None })
    }
}

const FAILED: &str = "it failed";

impl Walk<'_> {
    /// Whether all its resources are ready, and its outputs.
    fn instance(&mut self, definition: &Definition, schema: Val, place: &Place<'_>) -> (bool, Option<Value>) {
        let mut variables = Variables::from([("schema", schema), ("cluster", self.cluster.clone())]);
        let mut states: Vec<(String, State)> = Vec::new();
        for node in &definition.nodes {
            // The error that spent the budget is on record, so this walk is known to be incomplete.
            if self.meter.is_spent() && !self.report.errors.is_empty() {
                return (false, None);
            }
            let id = format!("{}{}", place.prefix, node.resource.id);
            let state = self
                .resource(node, &id, &states, &mut variables, place)
                .unwrap_or_else(|fault| self.record(&id, fault));
            states.push((id, state));
        }
        let mut errors = Vec::new();
        let outputs =
            definition.status.as_ref().and_then(|status| status.render_available(&variables, self.meter, &mut errors));
        let ready = errors.is_empty() && !states.iter().any(|(_, state)| matches!(state, State::Held(_)));
        self.report.errors.extend(errors.into_iter().map(|error| match place.prefix.strip_suffix('.') {
            Some(id) => error.in_resource(id),
            None => error,
        }));
        (ready, outputs)
    }

    fn record(&mut self, id: &str, fault: Fault) -> State {
        match fault {
            Fault::Missing(what) => {
                self.report.waiting.push(format!("{id} waits for {what}"));
                State::Held("it is waiting".into())
            }
            fault => {
                self.report.errors.push(Error::from(fault).in_resource(id));
                State::Held(FAILED.into())
            }
        }
    }

    fn resource<'d>(
        &mut self,
        node: &'d Node,
        id: &str,
        states: &[(String, State)],
        variables: &mut Variables<'d>,
        place: &Place<'_>,
    ) -> Result<State, Fault> {
        self.meter.pay(1 + node.dependencies.len() / 8)?;
        if !self.is_included(node, states, variables)? {
            return Ok(State::Excluded);
        }
        let (resource, unplaced) = (&node.resource, self.unplaced);
        let objects = match resource.role {
            Role::Named | Role::Selected => self.external(resource, id, variables, place)?,
            Role::Written | Role::Nested(_) => self.templates(node, id, variables, place)?,
        };
        // Its dependants would wait for ever, and while anything waits no copy is pruned.
        if self.unplaced > unplaced {
            return Ok(State::Excluded);
        }
        let mut held = objects.iter().find_map(|object| object.held.clone());
        let live: Option<Vec<Val>> = objects.into_iter().map(|object| object.live).collect();
        if let Some(live) = &live {
            let value = if resource.is_collection() { Some(Val::list(live.clone())) } else { live.first().cloned() };
            variables.extend(value.map(|value| (resource.id.as_str(), value)));
        }
        let unready = match (&live, &held) {
            (Some(live), _) => self.unready(resource, id, live)?,
            (None, held) => held.clone().filter(|_| !resource.ready_when.is_empty()),
        };
        if let Some(reason) = unready {
            self.report.unready.push(format!("{id}: {reason}"));
            held = Some(reason);
        }
        Ok(held.map_or(State::Ready, State::Held))
    }

    /// One false condition excludes a resource, even while others cannot be decided.
    fn is_included(
        &mut self,
        node: &Node,
        states: &[(String, State)],
        variables: &Variables<'_>,
    ) -> Result<bool, Fault> {
        let all_ready = |positions: &[usize]| {
            positions.iter().filter_map(|position| states.get(*position)).try_for_each(|(id, state)| match state {
                State::Held(reason) => Err(Fault::Missing(format!("{id}: {reason}"))),
                State::Ready | State::Excluded => Ok(()),
            })
        };
        if node.dependencies.iter().any(|position| matches!(states.get(*position), Some((_, State::Excluded)))) {
            return Ok(false);
        }
        let mut undecided = None;
        for (condition, needs) in node.resource.include_when.iter().zip(&node.condition_dependencies) {
            match all_ready(needs).and_then(|()| condition.test(variables, self.meter)) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(fault) => undecided = undecided.or(Some(fault)),
            }
        }
        undecided.map_or_else(|| all_ready(&node.dependencies).map(|()| true), Err)
    }

    /// The first `readyWhen` that does not hold. It also notes each object that fails any.
    fn unready(&mut self, resource: &Resource, id: &str, live: &[Val]) -> Result<Option<String>, Fault> {
        let subject = if resource.is_collection() { "each" } else { &resource.id };
        let mut first = None;
        for condition in &resource.ready_when {
            for (position, object) in live.iter().enumerate() {
                match condition.test(&Variables::from([(subject, object.clone())]), self.meter) {
                    Ok(true) => continue,
                    Ok(false) | Err(Fault::Missing(_)) => {}
                    // A condition may count on those before it.
                    Err(_) if first.is_some() => {}
                    Err(fault) => return Err(fault),
                }
                first.get_or_insert_with(|| format!("{} does not hold", condition.place()));
                self.report.unmet.push((id.into(), position));
            }
        }
        Ok(first)
    }

    fn external(
        &mut self,
        resource: &Resource,
        id: &str,
        variables: &Variables<'_>,
        place: &Place<'_>,
    ) -> Result<Vec<Object>, Fault> {
        let body = resource.body.render(variables, self.meter)?;
        let blame = |fault: Fault| fault.at("externalRef.metadata");
        let (name, selector) = match (&resource.role, body.pointer("/metadata/selector")) {
            (Role::Named, _) => (Some(name_of(&body).map_err(blame)?.to_owned()), None),
            (_, Some(selector @ Value::Object(_))) => (None, Some(selector.clone())),
            _ => return Err(blame(Fault::invalid("the selector must be a mapping"))),
        };
        let namespace = namespace_of(&body).map_err(blame)?.or(self.inherited(place)).map(str::to_owned);
        let reference = External {
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
            namespace,
            name,
            selector,
        };
        // Asking has its price, or a collection of nested instances could ask without end.
        self.meter.pay(100)?;
        let found = match self.world.external(id, &reference) {
            Answer::Known(found) => found,
            Answer::Waiting(reason) => {
                return Err(Fault::Missing(format!("its {}: {reason}", excerpt(&reference.kind))));
            }
            Answer::NoNamespace => return Ok(vec![self.leave_unplaced()]),
            Answer::Failed => return Ok(vec![Object::held(FAILED)]),
        };
        if let (Some(name), []) = (&reference.name, found.as_slice()) {
            let what =
                if self.saw_secret { format!("its {}", reference.kind) } else { format!("{} {name}", reference.kind) };
            return Err(Fault::Missing(format!("{}, which does not exist", excerpt(&what))));
        }
        let objects = found.iter().map(|live| self.read(resource, live)).collect::<Result<_, _>>()?;
        if let Some(reading) = self.readings.get(id) {
            let mut asked = body;
            set_metadata(&mut asked, "namespace", reference.namespace.as_deref());
            let live = if reference.name.is_some() { found.into_iter().next().into() } else { found.into() };
            self.report.inputs.push(reading.input(id, asked, live));
        }
        Ok(objects)
    }

    fn leave_unplaced(&mut self) -> Object {
        self.unplaced += 1;
        Object { live: None, held: None }
    }

    fn read(&mut self, resource: &Resource, live: &Value) -> Result<Object, Fault> {
        self.saw_secret |= resource.is_secret();
        let object = Object::from_json(live)?;
        self.meter.pay(object.live.as_ref().map_or(0, Val::size))?;
        Ok(object)
    }

    /// The namespace of a nested instance, where that is not the one that the world fills in.
    fn inherited<'p>(&self, place: &Place<'p>) -> Option<&'p str> {
        place.namespace.filter(|_| place.namespace != self.namespace)
    }

    /// Makes one object for each combination of the iterators. One that fails does not stop the rest.
    fn templates<'d>(
        &mut self,
        node: &'d Node,
        id: &str,
        variables: &mut Variables<'d>,
        place: &Place<'_>,
    ) -> Result<Vec<Object>, Fault> {
        let (lists, count) = self.iterators(&node.resource, variables)?;
        let mut objects = Vec::with_capacity(count);
        let mut first_fault = None;
        for combination in 0..count {
            let mut rest = combination;
            for ((name, _), list) in node.resource.for_each.iter().zip(&lists).rev() {
                variables.extend(list.get(rest % list.len()).map(|item| (name.as_str(), item.clone())));
                rest /= list.len();
            }
            match self.template(node, id, variables, place) {
                Ok(object) => objects.push(object),
                Err(limit @ Fault::Limit(_)) => return Err(limit),
                Err(fault) => first_fault = first_fault.or(Some(fault)),
            }
        }
        first_fault.map_or(Ok(objects), Err)
    }

    /// The list of each iterator, and the number of their combinations.
    fn iterators(&mut self, resource: &Resource, variables: &Variables<'_>) -> Result<(Vec<Vec<Val>>, usize), Fault> {
        let mut lists = Vec::new();
        for (_, expression) in &resource.for_each {
            match expression.evaluate(variables, self.meter)?.present() {
                Some(Val::List(list)) => {
                    self.meter.pay(list.content.len())?;
                    lists.push(list.content.clone());
                }
                // Not knowing the list is not the same as its being empty.
                Some(Val::Null) | None => return Err(expression.blame(Fault::Missing("there is no list yet".into()))),
                Some(other) => return Err(expression.blame(Fault::expected("a list", other))),
            }
        }
        let count = lists.iter().map(Vec::len).fold(1, usize::saturating_mul);
        if count > limits::COLLECTION {
            return Err(Fault::Limit(format!("forEach: makes more than {} objects", limits::COLLECTION)));
        }
        Ok((lists, count))
    }

    fn template(
        &mut self,
        node: &Node,
        id: &str,
        variables: &Variables<'_>,
        place: &Place<'_>,
    ) -> Result<Object, Fault> {
        let mut manifest = node.resource.body.render(variables, self.meter)?;
        self.claim(&node.resource, &mut manifest, place).map_err(|fault| fault.at("template.metadata"))?;
        let (depth, read) = (place.depth.saturating_add(node.depth), place.read || node.read);
        if let Some(inner) = node.nested() {
            return self.nested(inner, manifest, Place { prefix: format!("{id}."), depth, read, ..*place });
        }
        let reading = self.readings.get(id).map(|reading| (reading, manifest.clone()));
        match self.world.emit(Emit { id, manifest, depth, read }) {
            Answer::Known(live) => {
                let object = self.read(&node.resource, &live)?;
                self.report.inputs.extend(reading.map(|(reading, asked)| reading.input(id, asked, live)));
                Ok(object)
            }
            Answer::NoNamespace => Ok(self.leave_unplaced()),
            Answer::Waiting(reason) => Ok(Object::held(reason)),
            Answer::Failed => Ok(Object::held(FAILED)),
        }
    }

    /// Checks a manifest's identity, settles its namespace, and notes it as taken.
    fn claim(&mut self, resource: &Resource, manifest: &mut Value, place: &Place<'_>) -> Result<(), Fault> {
        let own = namespace_of(manifest)?;
        let namespace = own.or(place.namespace).unwrap_or("");
        let identity = [split_api_version(&resource.api_version).0, &resource.kind, namespace, name_of(manifest)?]
            .map(str::to_owned);
        if own.is_none() {
            set_metadata(manifest, "namespace", self.inherited(place));
        }
        refuse_marks(manifest.get("metadata").unwrap_or(&Value::Null)).map_err(Fault::Invalid)?;
        if self.objects.len() >= limits::OBJECTS {
            return Err(Fault::Limit(format!("the instance makes more than {} objects", limits::OBJECTS)));
        }
        if !self.objects.insert(identity) {
            return Err(Fault::invalid("the instance makes this object twice"));
        }
        Ok(())
    }

    /// Expands an instance of another definition, and returns it as if it were live.
    fn nested(&mut self, definition: &Definition, mut manifest: Value, outer: Place<'_>) -> Result<Object, Fault> {
        let namespace = metadata_text(&manifest, "namespace").or(outer.namespace).map(str::to_owned);
        let uid = derived_uid(outer.uid, &definition.kind().kind, namespace.as_deref(), name_of(&manifest)?);
        set_metadata(&mut manifest, "namespace", namespace.as_deref());
        set_metadata(&mut manifest, "uid", Some(&uid));
        let mut instance = inputs::schema_variable(definition, &manifest, self.meter)?;
        super::schema::check(
            &definition.spec,
            instance.get("spec").unwrap_or(&Value::Null),
            "template.spec",
            self.meter,
        )?;

        let place = Place { namespace: namespace.as_deref(), uid: &uid, ..outer };
        let (ready, outputs) = self.instance(definition, Val::from_json(&instance)?, &place);
        if let Some(instance) = instance.as_object_mut() {
            instance.insert("status".into(), nested_status(ready, outputs));
        }
        let held = (!ready).then(|| "its resources are not all ready".to_owned());
        Ok(Object { held, ..Object::from_json(&instance)? })
    }
}
