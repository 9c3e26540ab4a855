//! What the members' refusals in a source's status say of who fedsync is there.

use std::collections::BTreeSet;

use super::{inputs::Source, uses::Uses};
use crate::{
    api::Reason,
    model::is_dns_subdomain,
    recovery::{Denial, is_of_host},
    view::{SourceView, names::namespace_of},
};

#[derive(Default)]
pub struct Refusals {
    /// The names by which members know fedsync itself.
    pub users: BTreeSet<String>,
    /// The account that tenancy has the source write as, if the config file is not there to say so.
    pub account: Option<String>,
    /// The verb, resource and namespace for lack of which a revision that was rolled back to cannot grant rights.
    pub escalations: BTreeSet<(String, String, String)>,
}

impl Refusals {
    pub fn read(source: &Source, named: &[String], uses: &Uses, has_config: bool) -> Self {
        let mut found = Self::default();
        let Some(SourceView { status, .. }) = source.stored.as_ref().map(SourceView::read) else { return found };
        let home = source.key.namespace();
        let accounts = format!("system:serviceaccount:{home}:");
        let may_have_default = !has_config && !home.is_empty();
        let entries =
            status.clusters.iter().filter(|entry| named.is_empty() || named.iter().any(|it| *it == entry.name));
        let causes = entries.flat_map(|entry| {
            let further = entry.problems().iter().map(|it| (Some(it.reason), &it.object, &*it.message));
            [(entry.reason, &entry.object, &*entry.message)].into_iter().chain(further)
        });
        for (_, object, message) in
            causes.filter(|(reason, _, it)| *reason == Some(Reason::Forbidden) && !is_of_host(it))
        {
            let namespace = uses.home.as_deref().unwrap_or_else(|| namespace_of(object, home));
            let denial = Denial::read(message).or_else(|| Denial::read_escalation(message, namespace));
            let Some(Denial { user, verb, resource, namespace, .. }) = denial else { continue };
            let is_in_reach = uses.home.as_ref().is_none_or(|home| home == namespace);
            if status.rollback.is_some() && matches!(verb, "escalate" | "bind") && is_in_reach {
                found.escalations.insert((verb.into(), resource.into(), namespace.into()));
            }
            if verb == "impersonate" && may_have_default && namespace == home {
                let name = message.split_once("serviceaccounts \"").and_then(|(_, rest)| rest.split_once('"'));
                let name = name.map(|(name, _)| name).filter(|name| is_dns_subdomain(name));
                found.account = name.map(|name| format!("{accounts}{name}"));
            }
            let is_own = matches!(verb, "get" | "list" | "watch" | "impersonate");
            // A user with escapes is not named as it is.
            if user.is_empty() || user.contains('\\') || (!is_own && uses.identity.is_some()) {
                continue;
            }
            if !is_own && may_have_default && user.starts_with(&accounts) {
                found.account = Some(user.into());
            } else {
                found.users.insert(user.into());
            }
        }
        found
    }
}
