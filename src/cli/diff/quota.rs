//! Adds up new objects against quotas on their number. A dry run is checked against a quota but does
//! not consume it, so by dry runs alone three objects would each fit into the room for one.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    change::{Action, Change, Refused, Section},
    remote::Remote,
};
use crate::{
    api::Reason,
    cli::shared::host::everything,
    model::{Meta, Resource, UNIT, parse_quantity},
};

/// One limit of one quota.
#[derive(PartialEq, Eq, Hash)]
struct Limit {
    namespace: String,
    quota: String,
    resource: String,
}

/// Refuses the creations that would not fit, and excuses those for which a deletion makes room.
pub fn judge(sections: &mut [Section], remote: &mut Remote) {
    let mut room: HashMap<Limit, i128> = HashMap::new();
    let mut changes: Vec<&mut Change> = sections.iter_mut().flat_map(|section| &mut section.changes).collect();
    changes.sort_by_key(|change| change.action != Action::Delete);
    for change in changes {
        let refused_by = |refusal: &Refused, limit: &Limit| {
            refusal.reason == Reason::QuotaExceeded
                && refusal.message.contains(&format!("quota: {}, requested: {}=1, used", limit.quota, limit.resource))
        };
        for (limit, free) in limits(change, remote) {
            let (is_its_refusal, words) =
                (change.refusal.as_ref().is_some_and(|refusal| refused_by(refusal, &limit)), describe(&limit));
            let left = room.entry(limit).or_insert(free);
            match change.action {
                _ if change.refusal.is_some() && !is_its_refusal => {}
                Action::Delete => *left += UNIT,
                _ if *left >= UNIT => {
                    *left -= UNIT;
                    change.refusal = None;
                }
                _ => drop(change.refusal.get_or_insert(Refused { reason: Reason::QuotaExceeded, message: words })),
            }
        }
    }
}

fn describe(Limit { namespace, quota, resource }: &Limit) -> String {
    format!("the objects before it use up the {resource} of quota {namespace}/{quota}")
}

/// The limits that count the object of a creation or deletion, each with the room that it has now.
fn limits(change: &Change, remote: &mut Remote) -> Vec<(Limit, i128)> {
    let is_counted = matches!(change.action, Action::Create | Action::Delete);
    let Some(key) = change.key.as_ref().filter(|key| is_counted && !key.namespace().is_empty()) else {
        return Vec::new();
    };
    let Ok(Resource { kind, plural, .. }) = remote.resource(key.kind(), None) else { return Vec::new() };
    let names = match &*kind.group {
        "" => vec![format!("count/{plural}"), plural.into()],
        group => vec![format!("count/{plural}.{group}")],
    };
    let resource = Resource::new("", "v1", "ResourceQuota", "resourcequotas", true);
    let quotas = remote.list(&resource, everything(&resource, key.namespace())).unwrap_or_default();
    // Which objects a scoped quota counts, only the server can tell.
    let unscoped =
        quotas.iter().filter(|quota| quota["spec"]["scopes"].is_null() && quota["spec"]["scopeSelector"].is_null());
    let limit = |quota: &Value, name: &String| {
        let amount = |field: &str| parse_quantity(quota["status"][field][name].as_str()?);
        let limit = Limit { namespace: key.namespace().into(), quota: quota.name().into(), resource: name.clone() };
        Some((limit, amount("hard")?.checked_sub(amount("used")?)?))
    };
    unscoped.flat_map(|quota| names.iter().filter_map(|name| limit(quota, name))).collect()
}
