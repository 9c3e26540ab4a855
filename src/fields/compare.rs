//! Walks a manifest and a live object together.

use std::collections::HashSet;

use serde_json::{Map, Value};
use smallvec::SmallVec;

use super::{
    claims::{Claims, claims_to_field, find_own_parts, has_a_say, is_atomic, is_ours, list_keys},
    kinds::Kind,
    managers::{Managers, Role},
    path::{Path, Step},
    set::{ListKeys, child, is_leaf, item_nodes},
};
use crate::model::parse_quantity;

#[derive(Debug, Default)]
pub struct Comparison<'a> {
    pub changes: Vec<Change<'a>>,
    pub extras: Vec<Extra<'a>>,
    /// The manifest empties a map or a list that fedsync had filled, where an apply would leave a null or nothing.
    /// Or it puts a null in the place of one, where an apply would leave what others have in it.
    pub empties_own: bool,
    /// A list differs that nobody claims, so an apply may add to it and remove nothing.
    pub has_unclaimed_list: bool,
    /// How many of the manifest's nulls the object lacks, where only the server knows whether the kind keeps them.
    pub missing_nulls: usize,
    /// One of those may have been there. A default in its place shows that it never was.
    pub may_have_lost_null: bool,
}

/// A value that the manifest sets, and the object does not have.
#[derive(Debug)]
pub struct Change<'a> {
    pub path: Path,
    pub live: &'a Value,
    /// No other writer has claimed it, so it may be what the server or a webhook made of fedsync's write.
    pub is_ours: bool,
    /// It can have come about with no claim changing hands: a new order, or what the first release made of a null
    /// or an odd character.
    pub leaves_no_trace: bool,
}

/// Something in the object that the manifest does not set, and that is not fedsync's alone.
#[derive(Debug)]
pub struct Extra<'a> {
    pub path: Path,
    pub value: &'a Value,
    pub origin: Origin<'a>,
    /// The manifest has the map or the list around it empty. What a built-in kind has there unclaimed is a default,
    /// but a write to a custom kind goes unrecorded if the server cannot convert its entries.
    pub fills_empty: bool,
    /// The places inside `value` that are fedsync's alone, and so leave with the manifest that set them.
    own_parts: Vec<Path>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin<'a> {
    /// Nobody claims it: a default, or a webhook's addition.
    Server,
    /// Nobody claims it, and the member would not choose the same again.
    Allocated,
    /// fedsync's entry is lost, so it may as well be from an earlier manifest.
    Unknown,
    Person(&'a str),
    ControlPlane(&'a str),
    Other(&'a str),
    /// It is never removed.
    Protected,
}

impl Extra<'_> {
    /// What an apply would leave of it.
    pub fn remainder(&self) -> Value {
        let mut value = self.value.clone();
        for part in &self.own_parts {
            part.remove(&mut value);
        }
        value
    }
}

pub fn compare<'a>(manifest: &Value, live: &'a Value) -> Comparison<'a> {
    walk(manifest, live, false)
}

/// [`compare`] for a body that has no nulls left but those which its kind keeps.
pub fn compare_pruned<'a>(body: &Value, live: &'a Value) -> Comparison<'a> {
    walk(body, live, true)
}

fn walk<'a>(manifest: &Value, live: &'a Value, is_pruned: bool) -> Comparison<'a> {
    let managers = Managers::of(live);
    let (kind, has_entry) = (Kind::of(manifest), managers.ours().is_some());
    let mut walk = Walk { kind, has_entry, is_pruned, path: Path::default(), found: Comparison::default() };
    let claims: Claims<'a> = managers.iter().map(|manager| (manager, manager.fields())).collect();
    manifest.as_object().inspect(|manifest| walk.map(manifest, live, &claims));
    walk.found
}

/// Whether [`Comparison::empties_own`] can be true of this manifest.
pub fn has_empty_container(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.is_empty() || map.values().any(has_empty_container),
        Value::Array(list) => list.is_empty() || list.iter().any(has_empty_container),
        _ => false,
    }
}

/// Whether [`Extra::fills_empty`] can be true of something that nobody claims.
pub fn may_hide_filling(manifest: &Value) -> bool {
    !Kind::of(manifest).is_built_in && has_empty_container(manifest)
}

struct Walk<'a> {
    kind: Kind,
    has_entry: bool,
    is_pruned: bool,
    path: Path,
    found: Comparison<'a>,
}

/// The manifest's map or list in which an extra stands.
#[derive(Clone, Copy, Default)]
struct Container {
    is_empty: bool,
    /// It holds nothing but empty maps and lists.
    is_hollow: bool,
}

impl<'a> Walk<'a> {
    fn value(&mut self, want: &Value, live: &'a Value, claims: &Claims<'a>) {
        match (want, live) {
            (Value::Object(map), Value::Object(_)) if !is_atomic(claims) => return self.map(map, live, claims),
            // The claim to a map that was sent empty looks like that to an atomic one.
            (Value::Object(map), Value::Object(_))
                if !self.kind.is_built_in && is_ours(claims) && map.values().all(Value::is_null) =>
            {
                return self.map(map, live, claims);
            }
            (Value::Object(map), Value::Null) if !map.is_empty() && !is_atomic(claims) => {
                return self.map(map, live, claims);
            }
            (Value::Array(items), Value::Array(_)) => {
                if let Some(keys) = list_keys(claims) {
                    return self.list(items, live, &keys, claims);
                }
            }
            _ => {}
        }
        let is_ours = is_ours(claims);
        if !self.is_same(want, live, is_ours) {
            self.found.has_unclaimed_list |= live.is_array() && claims.is_empty();
            let leaves_no_trace = was_sent_wrongly(want);
            self.found.changes.push(Change { path: self.path.clone(), live, is_ours, leaves_no_trace });
        }
    }

    fn map(&mut self, want: &Map<String, Value>, live: &'a Value, claims: &Claims<'a>) {
        let is_dropped = |(name, it): (&String, &Value)| it.is_null() && !self.is_pruned && live.get(name) != Some(it);
        let is_empty = want.iter().all(is_dropped) && !self.is_shared_by_design();
        let around = Container { is_empty, is_hollow: want.values().all(is_hollow) };
        let others = live.as_object().into_iter().flat_map(Map::keys).filter(|name| !want.contains_key(*name));
        for name in want.keys().chain(others) {
            if self.is_bookkeeping(name) {
                continue;
            }
            let claims = self.claims_to_twin(name, want, claims).unwrap_or_else(|| claims_to_field(claims, name));
            self.path.0.push(Step::Field(name.clone()));
            let is_absent = |want: &&Value| self.kind.drops(&self.path, want) && !is_ours(&claims);
            match (want.get(name).filter(|want| !is_absent(want)), live.get(name)) {
                (Some(Value::Null), is) if !self.kind.drops_null(&self.path) => self.null(is, &claims, around),
                (Some(want), _) => self.value(want, &live[name], &claims),
                (None, Some(extra)) => self.extra(extra, &claims, around),
                (None, None) => {}
            }
            self.path.0.pop();
        }
    }

    /// The server keeps a deprecated field equal to its successor, so it belongs to whoever else has that.
    fn claims_to_twin(&self, name: &str, want: &Map<String, Value>, claims: &Claims<'a>) -> Option<Claims<'a>> {
        let is_set = |name: &str| want.get(name).is_some_and(|it| !it.is_null());
        let successor = self.kind.successor_of(name).filter(|_| !is_set(name))?;
        let mut claims = Some(claims_to_field(claims, successor)).filter(|it| !it.is_empty())?;
        claims.retain(|(it, _)| it.role != Role::Ours && !is_set(successor));
        Some(claims)
    }

    fn null(&mut self, live: Option<&'a Value>, claims: &Claims<'a>, around: Container) {
        if live == Some(&Value::Null) {
            return;
        }
        self.found.missing_nulls += 1;
        self.found.empties_own |= self.is_pruned && live.is_some_and(|live| live.is_object() || live.is_array());
        self.found.may_have_lost_null |= live.is_none() || !claims.is_empty();
        live.filter(|_| !self.is_pruned).inspect(|live| self.extra(live, claims, around));
    }

    fn list(&mut self, want: &[Value], list: &'a Value, keys: &ListKeys, claims: &Claims<'a>) {
        let live = list.as_array().map_or(&[][..], Vec::as_slice);
        let identities: Vec<Value> = live.iter().map(|item| keys.identity(item)).collect();
        let nodes: SmallVec<[_; 2]> = claims.iter().map(|(manager, node)| (*manager, item_nodes(node))).collect();
        let places = keys.locate(want, &identities, |identity, key| {
            self.kind.default_of_key(key).map(|default| identity[key] == default).unwrap_or_else(|| {
                let mut claims = nodes.iter().filter_map(|(it, all)| Some((it.role, child(all.get(identity)?, key))));
                claims.clone().all(|(_, set)| set.is_none()) || claims.any(|it| it == (Role::Ours, None))
            })
        });
        let matched: HashSet<usize> = places.iter().flatten().copied().collect();
        let wanted: HashSet<&Value> = matched.iter().map(|place| &identities[*place]).collect();
        // Of two variables of one name the later counts, so a second item is no addition.
        let repeats = identities.iter().filter(|identity| wanted.contains(identity)).count() > matched.len();
        let is_complete = matched.len() == want.len() && !repeats;
        if !is_complete || !places.is_sorted() {
            self.found.changes.push(Change {
                path: self.path.clone(),
                live: list,
                is_ours: is_complete,
                leaves_no_trace: true,
            });
        }

        let around = Container { is_empty: want.is_empty() && !self.is_shared_by_design(), is_hollow: want.is_empty() };
        let own = places.iter().enumerate().filter_map(|(index, place)| Some((want.get(index), index, (*place)?)));
        let others = (0..live.len()).filter(|place| !wanted.contains(&identities[*place]));
        for (want, index, place) in own.chain(others.map(|place| (None, place, place))) {
            let identity = &identities[place];
            let mut claims: Claims<'a> =
                nodes.iter().filter_map(|(it, all)| Some((*it, *all.get(identity)?))).collect();
            self.path.0.push(Step::Item { identity: identity.clone(), index });
            match want {
                Some(want) => self.value(want, &live[place], &claims),
                None => {
                    // What others set inside an item of ours goes with the item.
                    if is_ours(&claims) {
                        claims.retain(|(it, node)| it.role == Role::Ours || is_leaf(node) || node.get(".").is_some());
                    }
                    self.record_extra(&live[place], &claims, around);
                }
            }
            self.path.0.pop();
        }
    }

    /// Takes the value whole, unless its parts may have different origins.
    fn extra(&mut self, live: &'a Value, claims: &Claims<'a>, around: Container) {
        let is_mixed = claims.iter().filter(|(it, _)| has_a_say(it)).count() > 1;
        if !is_atomic(claims) && (is_mixed || self.kind.may_hold_either(&self.path)) {
            if let Value::Object(map) = live {
                for (name, value) in map {
                    self.path.0.push(Step::Field(name.clone()));
                    self.extra(value, &claims_to_field(claims, name), around);
                    self.path.0.pop();
                }
                return;
            }
            if let Some(keys) = list_keys(claims) {
                let (before, emptied) = (self.found.extras.len(), self.found.empties_own);
                self.list(&[], live, &keys, claims);
                self.found.extras[before..].iter_mut().for_each(|extra| extra.fills_empty &= around.is_empty);
                self.found.empties_own = emptied || (around.is_hollow && is_ours(claims));
                return;
            }
        }
        self.record_extra(live, claims, around);
    }

    fn record_extra(&mut self, value: &'a Value, claims: &Claims<'a>, around: Container) {
        let claimed = |role| claims.iter().find(|(it, _)| it.role == role).map(|(it, _)| it.name);
        let by_others = (claimed(Role::ControlPlane).map(Origin::ControlPlane))
            .or(claimed(Role::Other).map(Origin::Other))
            .or(claimed(Role::Person).map(Origin::Person));
        let origin = match by_others {
            _ if claimed(Role::Subresource).is_some() => Origin::Protected,
            None if is_ours(claims) => return self.found.empties_own |= around.is_hollow && !self.is_mark(),
            _ if self.kind.is_protected(&self.path) => Origin::Protected,
            Some(origin) => origin,
            None if self.kind.is_allocated(&self.path) => Origin::Allocated,
            None if self.has_entry => Origin::Server,
            None => Origin::Unknown,
        };
        let is_default = self.kind.is_built_in && matches!(origin, Origin::Server | Origin::Unknown);
        let fills_empty = around.is_empty && !is_default;
        let mut own_parts = Vec::new();
        find_own_parts(value, claims, &mut Path::default(), &mut own_parts);
        self.found.extras.push(Extra { path: self.path.clone(), value, origin, fills_empty, own_parts });
    }

    /// Whether the values are equal as a whole. While a field is ours, only the server can have changed it,
    /// so what a server is known to do is allowed for: defaults, dropped zero values, and the spelling of quantities.
    fn is_same(&self, want: &Value, live: &Value, is_ours: bool) -> bool {
        let all_same = |map: &Map<String, Value>| map.iter().all(|(name, it)| self.is_same(it, &live[name], is_ours));
        match (want, live) {
            _ if want == live => true,
            // The first release sent nulls, and in a map the server stored a zero value for each.
            (Value::Null, _) => is_ours && self.kind.drops_null(&self.path) && *live != "" && *live != "0",
            (Value::Object(map), Value::Object(own)) => {
                let has_its_nulls = self.kind.is_built_in || own.len() == map.len();
                all_same(map) && (is_ours || (has_its_nulls && own.keys().all(|name| map.contains_key(name))))
            }
            (Value::Object(map), Value::Null) => is_ours && all_same(map),
            (Value::Array(list), Value::Array(own)) => {
                list.len() == own.len() && list.iter().zip(own).all(|(want, live)| self.is_same(want, live, is_ours))
            }
            (Value::Array(list), Value::Null) => list.is_empty() && (is_ours || self.kind.is_built_in),
            (Value::Number(a), Value::Number(b)) => !(a.is_i64() && b.is_i64()) && a.as_f64() == b.as_f64(),
            (_, Value::Null) => is_ours && (*want == false || *want == 0 || *want == ""),
            (_, Value::String(own)) if is_ours && self.kind.is_built_in => {
                let written = want.as_str().map_or_else(|| want.to_string(), Into::into);
                parse_quantity(own).is_some_and(|amount| parse_quantity(&written) == Some(amount))
            }
            _ => false,
        }
    }

    /// Whether the field `name` of the present map is the server's, or the object's identity.
    fn is_bookkeeping(&self, name: &str) -> bool {
        match &self.path.0[..] {
            [] => matches!(name, "apiVersion" | "kind" | "status"),
            [Step::Field(top)] if top == "metadata" => {
                !matches!(name, "labels" | "annotations" | "finalizers" | "ownerReferences")
            }
            _ => false,
        }
    }

    /// Whether others are meant to add to the present map or list, so that leaving it empty says nothing.
    fn is_shared_by_design(&self) -> bool {
        let is = |step: &Step, wanted: &str| matches!(step, Step::Field(name) if name == wanted);
        self.path.0.iter().rev().take(2).any(|step| is(step, "metadata"))
            || matches!(&self.path.0[..], [top] if is(top, "spec"))
    }

    fn is_mark(&self) -> bool {
        self.path.is_within(&["metadata"]) && self.kind.is_protected(&self.path)
    }
}

fn was_sent_wrongly(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.chars().any(|c| c >= '\u{7f}' && !c.is_alphanumeric()),
        Value::Array(list) => list.iter().any(was_sent_wrongly),
        Value::Object(map) => map.values().any(was_sent_wrongly),
        _ => false,
    }
}

fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.values().all(is_hollow),
        Value::Array(list) => list.is_empty(),
        _ => false,
    }
}
