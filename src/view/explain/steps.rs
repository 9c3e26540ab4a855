//! Puts the commands of several findings in one member into an order that works.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::finding::{Finding, Raise, Remedy};
use crate::{api::Reason, model::parse_quantity, view::text::quoted};

/// Carries the roles from the host's context to the member's.
const ROLES_FILE: &str = "fedsync-rbac.yaml";

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Step {
    /// The cluster whose context it needs.
    pub on: Place,
    pub command: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Host,
    Member,
}

/// The commands of a finding that stands alone.
pub fn own_steps(finding: &Finding) -> Vec<Step> {
    let in_member = finding.member_commands.iter().map(on(Place::Member));
    in_member.chain(finding.host_commands.iter().map(on(Place::Host))).collect()
}

fn on(on: Place) -> impl Fn(&String) -> Step {
    move |command| Step { on, command: command.clone() }
}

/// Namespaces come before the roles and quotas in them, and what lets fedsync go on comes last.
pub fn steps<'a>(findings: impl IntoIterator<Item = &'a Finding>, member: &str, host_flags: &str) -> Vec<Step> {
    let (mut namespaces, mut grants, mut last) = (Vec::new(), Vec::new(), Vec::new());
    let (mut unsure, mut sources, mut raises) = (BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
    for finding in findings {
        match &finding.remedy {
            Some(Remedy::Raise(raise)) => {
                let all = raises.entry((&raise.namespace, &raise.name)).or_insert_with(|| raise.clone());
                take_larger(all, raise);
            }
            Some(Remedy::Grant { namespace, sources: held }) => {
                // A member refuses a right before it says that the namespace is missing.
                unsure.extend(namespace);
                // One refusal shows one right, and the next would show the next.
                sources.extend(held.iter().map(String::as_str));
                grants.extend(finding.member_commands.iter().filter(|_| held.is_empty()).map(on(Place::Member)));
            }
            None if finding.reason == Reason::NamespaceMissing => {
                namespaces.extend(finding.member_commands.iter().map(on(Place::Member)))
            }
            None => last.extend(finding.member_commands.iter().map(on(Place::Member))),
        }
        last.extend(finding.host_commands.iter().map(on(Place::Host)));
    }
    // To apply it instead, even server-side, would take the labels of an earlier `kubectl apply` away.
    for name in unsure {
        let create = format!("kubectl create namespace {name}");
        if namespaces.iter().all(|step: &Step| step.command != create) {
            namespaces.push(Step { on: Place::Member, command: format!("kubectl get namespace {name} || {create}") });
        }
    }
    if !sources.is_empty() {
        let (sources, member) = (Vec::from_iter(sources).join(" "), quoted(member));
        let print = format!("fedsync rbac {sources} --member {member}{host_flags} > {ROLES_FILE}");
        let apply = format!("kubectl apply -f {ROLES_FILE}");
        grants.splice(..0, [Step { on: Place::Host, command: print }, Step { on: Place::Member, command: apply }]);
    }
    let raises = raises.values().map(|raise| Step { on: Place::Member, command: raise.command() });
    let mut steps = Vec::new();
    for step in namespaces.into_iter().chain(grants).chain(raises).chain(last) {
        if !steps.contains(&step) {
            steps.push(step);
        }
    }
    steps
}

fn take_larger(all: &mut Raise, other: &Raise) {
    for (resource, limit) in &other.hard {
        if all.hard.get(resource).is_none_or(|known| parse_quantity(known) < parse_quantity(limit)) {
            all.hard.insert(resource.clone(), limit.clone());
        }
    }
}
