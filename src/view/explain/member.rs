//! Explains a member: whether it answers, what holds copies back there, and what waits for a person.

use serde::Serialize;

use super::{
    advice::Case,
    finding::Finding,
    steps::{Step, steps},
};
use crate::{
    api::{BlockerStatus, CopySet, MemberStatus, Reason, marks},
    model::SourceKey,
    view::{
        MemberView,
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
    /// The commands of all findings.
    pub steps: Vec<Step>,
    #[serde(skip)]
    pub pauses: Vec<Pause>,
    #[serde(skip)]
    pub kept: Vec<Kept>,
}

/// Something that a person has set, and that keeps changes out of the member.
pub struct Pause {
    pub name: &'static str,
    pub text: String,
    /// Undoes it.
    pub command: Option<String>,
}

/// Copies that stay until a person has them deleted.
pub struct Kept {
    /// The command's.
    pub name: &'static str,
    pub title: String,
    pub set: CopySet,
    pub command: String,
}

impl MemberExplanation {
    /// The findings to tell in full, and the further rights that are missing, which have the same cure as the first.
    pub fn in_brief(&self) -> (Vec<&Finding>, Vec<&str>) {
        let mut lacks_right = false;
        let is_further = |it: &&Finding| it.reason == Reason::Forbidden && std::mem::replace(&mut lacks_right, true);
        let (further, full): (Vec<_>, _) = self.findings.iter().partition(is_further);
        (full, further.into_iter().map(|it| it.subject.as_str()).collect())
    }
}

pub fn explain(member: MemberView, host_flags: &str) -> MemberExplanation {
    let target = quoted(&format!("mc/{}", member.name));
    let has_agent = member.status.agent.is_some();
    let base =
        || Case { member: &member.name, has_agent, target: &target, host_flags, ..Case::new(Reason::Unknown, "") };
    let outage = member.outage().and_then(|ready| {
        Some(Case {
            reason: ready.known_reason()?,
            message: &ready.message,
            since: Some(ready.last_transition_time),
            ..base()
        })
    });
    let repeats_outage =
        |blocker: &&BlockerStatus| outage.as_ref().is_some_and(|outage| outage.reason == blocker.reason);
    let blockers = member.status.blockers.iter().filter(|blocker| !repeats_outage(blocker)).map(|blocker| {
        let name = |owner: &String| owner.parse().map_or_else(|()| owner.clone(), |key| full_name(&key));
        let sources: Vec<String> = blocker.sources.iter().map(name).collect();
        let keys: Vec<SourceKey> = blocker.sources.iter().filter_map(|owner| owner.parse().ok()).collect();
        let arguments: Vec<String> = sources.iter().map(|source| quoted(source)).collect();
        let case = Case {
            sources: &arguments,
            namespace: if namespace(blocker).is_empty() && blocker.reason == Reason::Forbidden {
                home(&keys)
            } else {
                namespace(blocker)
            },
            // A cluster-scoped source may bring its own.
            leaves_namespace: blocker.reason == Reason::Forbidden && keys.iter().any(|key| key.namespace().is_empty()),
            held: blocker.objects,
            since: Some(blocker.since),
            reason: blocker.reason,
            message: &blocker.message,
            ..base()
        };
        let holds = format!("{}, of {}", count(blocker.objects as usize, "object"), some_of(&sources, 10));
        Finding { subject: blocker.scope.clone(), holds, ..case.finding() }
    });
    let findings: Vec<Finding> = outage.iter().map(Case::finding).chain(blockers).collect();
    let command = |verb: &str| format!("fedsync {verb} {target}{host_flags}");
    let (pauses, kept) = (pauses(&member, command, host_flags), kept(&member.status, command));
    MemberExplanation { steps: steps(&findings, &member.name, host_flags), findings, member, pauses, kept }
}

fn pauses(member: &MemberView, command: impl Fn(&str) -> String, host_flags: &str) -> Vec<Pause> {
    let status = &member.status;
    let pause = |name, text: &str, verb: Option<&str>| Pause { name, text: text.into(), command: verb.map(&command) };
    let all = [
        status.suspended.then(|| pause("Suspended", "nothing is written there", Some("resume"))),
        status.frozen.as_ref().map(|it| pause("Frozen", &it.to_string(), it.name.is_empty().then_some("thaw"))),
        status.drained.then(|| match member.asks_for_drain {
            true => Pause {
                command: Some(format!(
                    "kubectl annotate {} {}-{host_flags}",
                    quoted(&format!("mc/{}", member.name)),
                    marks::DRAIN
                )),
                ..pause("Drained", &format!("no placement chooses it while it has {}", marks::DRAIN), None)
            },
            false => pause("Drained", "no placement chooses it while its config entry says `drain: true`", None),
        }),
    ];
    all.into_iter().flatten().collect()
}

fn kept(status: &MemberStatus, command: impl Fn(&str) -> String) -> Vec<Kept> {
    let ownerless = match status.agent {
        Some(_) => "their sources do not exist, or have no record of this member",
        None => "their sources do not exist",
    };
    let sets = [
        (&status.held_deletes, "held deletion", "no edit of their sources asked for them", "approve-deletes"),
        (&status.strays, "stray", ownerless, "prune"),
    ];
    let kept = sets.into_iter().filter_map(|(set, noun, why, name)| {
        let set = set.clone()?;
        Some(Kept { name, title: format!("{}: {why}", count(set.count as usize, noun)), set, command: command(name) })
    });
    kept.collect()
}

fn home(sources: &[SourceKey]) -> &str {
    sources.first().map_or("", |key| key.namespace())
}

/// The namespace in a scope such as `quota shop/small` or `namespace shop`.
fn namespace(blocker: &BlockerStatus) -> &str {
    match blocker.scope.split_once(' ') {
        Some(("quota" | "namespace", rest)) => rest.split('/').next().unwrap_or_default(),
        _ => match blocker.scope.split_once(" in ") {
            Some((_, rest)) => rest.split(' ').next().unwrap_or_default(),
            None => "",
        },
    }
}
