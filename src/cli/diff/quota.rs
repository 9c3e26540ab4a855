//! Adds up new objects against quotas on their number. A dry run is checked against a quota but does
//! not consume it, so by dry runs alone three objects would each fit into the room for one.

use std::collections::HashMap;

use serde_json::Value;

use crate::{
    api::Reason,
    model::{Failure, Hint, Meta, Resource, Scope, Shortage, UNIT, parse_quantity},
};

/// One limit of one quota.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Limit {
    namespace: Box<str>,
    quota: Box<str>,
    resource: String,
    hard: i128,
}

/// How the room of each limit has changed by the creations and deletions so far.
#[derive(Default)]
pub struct Usage(HashMap<Limit, i128>);

impl Limit {
    /// Those of `quota` that count objects of `counted`, each with the room that it has now.
    pub fn on(counted: &Resource, quota: &Value) -> Vec<(Self, i128)> {
        // Which objects a scoped quota counts, only the server can tell.
        if !quota["spec"]["scopes"].is_null() || !quota["spec"]["scopeSelector"].is_null() {
            return Vec::new();
        }
        let plural = &counted.plural;
        let names = match &*counted.kind.group {
            "" => vec![format!("count/{plural}"), plural.to_string()],
            group => vec![format!("count/{plural}.{group}")],
        };
        let limit = |resource: String| {
            let amount = |field: &str| parse_quantity(quota["status"][field][&resource].as_str()?);
            let (hard, used) = (amount("hard")?, amount("used")?);
            let limit = Self { namespace: quota.namespace().into(), quota: quota.name().into(), resource, hard };
            Some((limit, hard.checked_sub(used)?))
        };
        names.into_iter().filter_map(limit).collect()
    }

    fn scope(&self) -> Scope {
        Scope::Quota { namespace: self.namespace.clone(), name: self.quota.clone() }
    }

    /// As the member would word it, were it asked at that point.
    fn refusal(&self, room: i128) -> Failure {
        let Self { namespace, quota, resource, hard } = self;
        let message = format!("the objects before it use up the {resource} of quota {namespace}/{quota}");
        let shortage = Shortage { resource: resource.clone(), requested: UNIT, used: hard - room, limit: *hard };
        Failure {
            hint: Hint::Quota([shortage].into()),
            ..Failure::scoped(Reason::QuotaExceeded, self.scope(), message)
        }
    }
}

/// Whether `limits` are all that refused an object, so that counting can tell when it fits.
pub fn is_by_number(refusal: &Failure, limits: &[(Limit, i128)]) -> bool {
    let Hint::Quota(shortages) = &refusal.hint else { return false };
    let is_counted = |shortage: &Shortage| {
        limits.iter().any(|(limit, _)| limit.scope() == refusal.scope && limit.resource == shortage.resource)
    };
    !shortages.is_empty() && shortages.iter().all(is_counted)
}

impl Usage {
    /// Takes the room for one object, if every limit has it.
    pub fn take(&mut self, limits: &[(Limit, i128)]) -> Result<(), Failure> {
        let mut rooms = limits.iter().map(|(limit, room)| (limit, room + self.0.get(limit).unwrap_or(&0)));
        if let Some((limit, room)) = rooms.find(|(_, room)| *room < UNIT) {
            return Err(limit.refusal(room));
        }
        self.add(limits, -UNIT);
        Ok(())
    }

    pub fn free(&mut self, limits: &[(Limit, i128)]) {
        self.add(limits, UNIT);
    }

    fn add(&mut self, limits: &[(Limit, i128)], amount: i128) {
        limits.iter().for_each(|(limit, _)| *self.0.entry(limit.clone()).or_default() += amount);
    }
}
