//! Explains a member: whether it answers, what holds copies back there, and what waits for a person.

use serde::Serialize;

use super::advice::{Case, Finding};
use crate::{
    api::BlockerStatus,
    view::{
        MemberView, known_reason,
        names::full_name,
        text::{count, quoted, some_of},
    },
};

#[derive(Serialize)]
pub struct MemberExplanation {
    #[serde(flatten)]
    pub member: MemberView,
    /// The outage, if there is one, and then one for each blocker.
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub host_flags: String,
}

pub fn explain(member: MemberView, host_flags: &str) -> MemberExplanation {
    let target = quoted(&format!("mc/{}", member.name));
    let case =
        |reason, message| Case { member: &member.name, target: &target, host_flags, ..Case::new(reason, message) };
    let outage = member.outage().and_then(|ready| {
        Some(Case { since: Some(ready.last_transition_time), ..case(known_reason(ready)?, &ready.message) })
    });
    let repeats_outage =
        |blocker: &&BlockerStatus| outage.as_ref().is_some_and(|outage| outage.reason == blocker.reason);
    let blockers = member.status.blockers.iter().filter(|blocker| !repeats_outage(blocker)).map(|blocker| {
        let sources =
            blocker.sources.iter().map(|owner| owner.parse().map_or_else(|()| owner.clone(), |key| full_name(&key)));
        let case = Case {
            namespace: namespace(blocker),
            held: blocker.objects,
            since: Some(blocker.since),
            ..case(blocker.reason, &blocker.message)
        };
        let holds = format!("{}, of {}", count(blocker.objects as usize, "object"), some_of(sources, 10));
        Finding { subject: blocker.scope.clone(), holds, ..case.finding() }
    });
    let findings = outage.iter().map(Case::finding).chain(blockers).collect();
    MemberExplanation { findings, member, host_flags: host_flags.into() }
}

/// The namespace in a scope such as `quota shop/small` or `namespace shop`, or else a source's.
fn namespace(blocker: &BlockerStatus) -> &str {
    match blocker.scope.split_once(' ') {
        Some(("quota" | "namespace", rest)) => rest.split('/').next().unwrap_or_default(),
        _ => match blocker.scope.split_once(" in ") {
            Some((_, rest)) => rest.split(' ').next().unwrap_or_default(),
            None => "",
        },
    }
}
