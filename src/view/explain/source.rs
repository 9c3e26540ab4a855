//! Explains a source member by member: why it was chosen, what was changed for it, and what blocks it.

use anyhow::Result;
use serde::Deserialize;

use super::{
    advice::Case,
    choice::{self, empty_stage},
    finding::Finding,
    hold::held_deletes,
    output::{Chosen, Named, NotChosen, SourceExplanation, StageView},
    steps::steps,
};
use crate::{
    api::{ClusterStatus, ObjectProblem, REST, Reason, Settings, Stage, marks},
    config::Config,
    model::printable,
    plan::{Chooser, Verdict, fleet::by_stage},
    recovery::Quota,
    source::settings::check_placement,
    view::{
        Audience, DefinitionView, MemberView, Members, SourceView,
        names::{arguments, full_name, namespace_of},
        namespaces,
        text::{count, quoted},
    },
};

/// The source with all that decides about it.
struct Facts<'a> {
    source: &'a SourceView,
    /// `None` if the definition could not be read.
    settings: Option<&'a Settings>,
    members: Option<&'a Members>,
    config: Option<&'a Config>,
    target: String,
    /// The source as one word.
    word: [String; 1],
    host_flags: &'a str,
}

/// What the user could read besides the source.
#[derive(Default)]
pub struct ExplainInputs<'a> {
    pub definition: Option<&'a DefinitionView>,
    pub members: Option<&'a Members>,
    /// Only fedsync's config file has the tenancy rules.
    pub config: Option<&'a Config>,
    /// The flags that a suggested command needs to reach the host.
    pub host_flags: &'a str,
}

/// What is to be said of the source in one member.
pub fn explain_in(source: &SourceView, member: &str, around: &ExplainInputs<'_>) -> Option<Chosen> {
    Some(Facts::new(source, source.settings.as_deref(), around).chosen(source.entry(member)?))
}

pub fn explain(source: &SourceView, around: &ExplainInputs<'_>) -> SourceExplanation {
    let ExplainInputs { definition, members, host_flags, .. } = *around;
    let inherited = definition.and_then(|definition| Settings::deserialize(&definition.spec["federation"]).ok());
    let facts = Facts::new(source, source.settings.as_deref().or(inherited.as_ref()), around);
    let mut notes = facts.notes();
    if members.is_none() || facts.settings.is_none() {
        notes.push("You may not list members or definitions, so the reasons for the placement are left out.".into());
    }
    let stages = facts.stages();
    if facts.knows_every_chosen_member() && stages.iter().any(|stage| !stage.members.is_empty()) {
        notes.extend(
            stages
                .iter()
                .filter(|stage| stage.members.is_empty())
                .map(|stage| format!("Warning: {}.", empty_stage(&stage.name))),
        );
    }
    let chosen =
        source.status.clusters.iter().map(|entry| Named { name: entry.name.to_string(), facts: facts.chosen(entry) });
    let mut chosen: Vec<_> = chosen.collect();
    chosen.sort_by_key(|member| member.facts.severity);
    let others = members.into_iter().flat_map(Members::values).filter(|member| source.entry(&member.name).is_none());
    SourceExplanation {
        source: full_name(&source.key),
        severity: source.severity(),
        status: source.word().into(),
        revision: source.status.revision.to_string(),
        version: source.status.version.to_string(),
        rolled_back_to: source.status.rollback.as_ref().map(|it| it.to.to_string()),
        totals: source.status.totals.clone(),
        notes,
        finding: source.own_trouble().map(|(reason, ready)| {
            Case { since: Some(ready.last_transition_time), ..facts.case(reason, &ready.message) }.finding()
        }),
        held_deletes: held_deletes(source, &facts.target, host_flags),
        rollout: source.status.rollout.as_deref().cloned(),
        stages,
        members: chosen,
        not_chosen: others
            .filter_map(|member| Some(Named { name: member.name.clone(), facts: facts.not_chosen(member)? }))
            .collect(),
    }
}

impl<'f> Facts<'f> {
    fn new(source: &'f SourceView, settings: Option<&'f Settings>, around: &ExplainInputs<'f>) -> Self {
        let ExplainInputs { members, config, host_flags, .. } = *around;
        let (target, word) = (arguments(&source.key), [quoted(&full_name(&source.key))]);
        Self { source, settings, members, config, target, word, host_flags }
    }

    fn audience(&self) -> Audience {
        Audience::of(self.members.is_some())
    }

    fn notes(&self) -> Vec<String> {
        let (source, mut notes) = (&self.source, Vec::new());
        if source.deleting && source.finalizers.iter().all(|it| it != marks::FINALIZER) {
            notes.push(format!(
                "fedsync has let go of it; the rest is as it last stood. It waits for the finalizers {}.",
                printable(&source.finalizers.join(", "))
            ));
        } else if source.deleting {
            notes.push("It is being deleted, and goes once the members below hold no copy of it.".into());
        } else if !source.is_current() {
            notes.push(format!(
                "fedsync has not yet reported on generation {}. If this lasts, check that it is running.",
                source.generation
            ));
        }
        // The first release's CRDs drop `heldDeletes`, which leaves only the condition to tell of a hold.
        let unlisted = source.condition("DeletesHeld").filter(|_| source.status.held_deletes.is_none());
        notes.extend(unlisted.filter(|held| held.status == "True").map(|held| {
            let approve = format!("annotate the source {}=<the hold's id>", marks::APPROVE_DELETES);
            format!(
                "Deletions are held, and the status does not list them: {}. To release them, {approve}.",
                held.message
            )
        }));
        match (source.status.totals.clusters as usize).saturating_sub(source.status.clusters.len()) {
            0 => {}
            cut => notes.push(format!(
                "The status is too large to list {cut} of the members; those in trouble are listed first."
            )),
        }
        notes
    }

    fn knows_every_chosen_member(&self) -> bool {
        let status = &self.source.status;
        let known = status.clusters.iter().filter(|entry| self.member(&entry.name).is_some()).count();
        self.source.is_current() && !self.source.deleting && known > 0 && known >= status.totals.clusters as usize
    }

    fn case<'a>(&'a self, reason: Reason, message: &'a str) -> Case<'a> {
        Case {
            namespace: self.source.key.namespace(),
            target: &self.target,
            sources: &self.word,
            audience: self.audience(),
            host_flags: self.host_flags,
            held_by_source: self.source.status.held_deletes.is_some(),
            revision: &self.source.status.revision,
            has_stable: ![&*self.source.status.revision, ""].contains(&&*self.source.status.stable_revision),
            ..Case::new(reason, message)
        }
    }

    fn member(&self, name: &str) -> Option<&MemberView> {
        self.members?.get(name).map(|member| &**member)
    }

    /// Why the daemon chooses the member, or why not. `None` if that cannot be told from what the user
    /// may read, or if the placement is invalid: the daemon then leaves all as it was.
    fn judge(&self, member: &MemberView) -> Option<Result<String, String>> {
        let chooser = Chooser {
            placement: &self.settings.as_ref()?.placement.choice,
            narrowed: self.source.narrowed.as_ref(),
            namespace: self.source.key.namespace(),
            tenancy: self.config.and_then(|config| config.tenancy.as_ref()),
        };
        check_placement(chooser.placement, chooser.narrowed).ok()?;
        if !member.is_registered() {
            return Some(Err("it is no longer registered".into()));
        }
        if member.stands_by() && !chooser.named().contains(&*member.name) {
            return Some(Err("its cluster is a member under another name".into()));
        }
        let field = if self.source.key.is_plain() { "placement" } else { "the definition's placement" };
        let cluster = member.cluster();
        let verdict = chooser.verdict(&cluster, member.status.drained);
        let words = choice::in_words(field, &chooser, verdict, &cluster);
        Some(if verdict == Verdict::Chosen { Ok(words) } else { Err(words) })
    }

    fn not_chosen(&self, member: &MemberView) -> Option<NotChosen> {
        let status = &self.source.status;
        let is_complete = self.source.is_current() && status.clusters.len() >= status.totals.clusters as usize;
        let why = match self.judge(member)? {
            Err(why) => why,
            Ok(_) if !is_complete || self.source.deleting => return None,
            Ok(_) if self.source.key.namespace().is_empty() || self.config.is_some() => {
                "it matches, but the status does not list it yet".into()
            }
            Ok(_) => "it matches, but is not in the status; give --config to have `tenancy.rules` checked too".into(),
        };
        Some(NotChosen { why })
    }

    fn chosen(&self, entry: &ClusterStatus) -> Chosen {
        let member = self.member(&entry.name);
        let overrides = self.settings.iter().flat_map(|settings| settings.overrides.iter().enumerate());
        let applied = overrides.filter(|(_, change)| {
            member.is_some_and(|member| change.choice.matches(&member.name, &member.status.labels))
        });
        let finding = entry.cause().map(|cause| self.finding(entry, &cause));
        let is_other = |it: &&ObjectProblem| {
            it.object != entry.object
                || Some(it.reason) != entry.reason
                || (it.object.is_empty() && *it.message != entry.message)
        };
        let problems: Vec<Finding> =
            entry.problems().iter().filter(is_other).map(|it| self.finding(entry, it)).collect();
        let (severity, status) = self.source.standing_in(entry);
        Chosen {
            severity,
            state: entry.state,
            status,
            chosen: match member.and_then(|member| self.judge(member)) {
                Some(Ok(because)) => because,
                Some(Err(why)) if entry.reason == Some(Reason::NotAllowed) => format!("no: {why}"),
                Some(Err(why)) => format!("no longer: {why}"),
                None => String::new(),
            },
            overrides: applied.map(|(index, change)| choice::describe(index, change)).collect(),
            behind_at: Some(entry.revision.to_string())
                .filter(|at| !at.is_empty() && *at != self.source.status.revision),
            share: self.share(entry),
            outputs: entry.outputs.as_deref().cloned(),
            warnings: entry.warnings.iter().cloned().chain(unmentioned_hold(entry, self.audience())).collect(),
            steps: steps(finding.iter().chain(&problems), &entry.name, self.host_flags),
            unlisted_problems: entry.unlisted_problems(),
            finding,
            problems,
        }
    }

    fn finding(&self, entry: &ClusterStatus, problem: &ObjectProblem) -> Finding {
        let namespace = namespace_of(&problem.object, self.source.key.namespace());
        let member = self.member(&entry.name);
        let scope = Quota::read(&problem.message).map(|quota| format!("quota {namespace}/{}", quota.name));
        let mut blockers = member.iter().flat_map(|member| &member.status.blockers);
        let blocker = blockers.find(|blocker| Some(&blocker.scope) == scope.as_ref());
        let short = |message| Quota::read(message).map(|it| (it.name, it.amounts.first().map(|it| it.resource)));
        let alike = entry
            .problems()
            .iter()
            .filter(|it| scope.is_some() && short(&it.message) == short(&problem.message))
            .count();
        let case = Case {
            member: &entry.name,
            member_suspended: member.is_some_and(|member| member.status.suspended),
            has_agent: member.is_some_and(|member| member.status.agent.is_some()),
            namespace,
            leaves_namespace: matches!(problem.reason, Reason::Forbidden | Reason::NamespaceMissing)
                && (namespaces::is_brought(self.source, namespace)
                    || namespaces::exists(self.source, entry, namespace) == Some(true)),
            held: blocker.map_or(0, |blocker| blocker.objects).max(alike as u32),
            held_by_source: self.source.status.held_deletes.is_some() && entry.held_deletes == 0,
            written: problem.written,
            given_up: problem.given_up,
            object: &problem.object,
            since: problem.since,
            ..self.case(problem.reason, &problem.message)
        };
        Finding { subject: problem.object.clone(), ..case.finding() }
    }

    fn share(&self, entry: &ClusterStatus) -> Option<String> {
        let mut text = count(entry.replicas? as usize, "replica");
        if let Some(split) = self.settings.as_ref().and_then(|settings| settings.replicas.as_ref()) {
            text += &format!(" of {}", choice::target(&split.target));
            let labels = self.member(&entry.name).map(|member| &member.status.labels);
            let matching =
                labels.map(|labels| split.weights.iter().find(|weight| weight.choice.matches(&entry.name, labels)));
            match matching {
                _ if split.weights.is_empty() => text += ", by equal weights",
                Some(Some(weight)) => text += &format!(", by weight {}", weight.weight.unwrap_or(1)),
                Some(None) => text += ", since it matches no entry of replicas.weights",
                None => {}
            }
        }
        match self.source.status.split.iter().find(|share| share.name == entry.name) {
            Some(share) if share.failed_over => text += "; other members run them for now",
            Some(share) if share.extra > 0 => {
                text += &format!("; {} of them for members that failed over", share.extra)
            }
            _ => {}
        }
        Some(text)
    }

    fn stages(&self) -> Vec<StageView> {
        let Some(rollout) = self.settings.as_ref().and_then(|settings| settings.rollout.as_ref()) else {
            return Vec::new();
        };
        // A member that the source is leaving is still in the status, but in no stage.
        let placed = self.source.status.clusters.iter().filter_map(|entry| {
            let member = self.member(&entry.name).filter(|member| !matches!(self.judge(member), Some(Err(_))))?;
            Some((entry, member.cluster()))
        });
        let rest = Stage { name: REST.into(), ..Stage::default() };
        let stages = rollout.stages.iter().chain([&rest]).zip(by_stage(rollout, placed, |(_, cluster)| cluster));
        let views = stages.map(|(stage, members)| {
            let entries: Vec<&ClusterStatus> = members.into_iter().map(|(entry, _)| entry).collect();
            let rules = [
                stage.approval.then(|| "approval".to_owned()),
                stage.soak.as_ref().map(|soak| format!("soak {soak}")),
                stage.max_concurrent.map(|limit| format!("maxConcurrent {limit}")),
                (stage.max_not_ready > 0).then(|| format!("maxNotReady {}", stage.max_not_ready)),
            ];
            StageView {
                name: stage.name.clone(),
                are_members_known: self.members.is_some(),
                ready: entries
                    .iter()
                    .filter(|entry| entry.ready && entry.revision == self.source.status.revision)
                    .count(),
                members: entries.iter().map(|entry| entry.name.to_string()).collect(),
                rules: rules.into_iter().flatten().collect(),
            }
        });
        views.filter(|view| view.name != REST || !view.members.is_empty()).collect()
    }
}

/// An entry has one reason, so a refusal hides the deletions that the member holds beside it.
fn unmentioned_hold(entry: &ClusterStatus, audience: Audience) -> Option<String> {
    (entry.held_deletes > 0 && entry.reason != Some(Reason::DeletesHeld)).then(|| {
        let held = count(entry.held_deletes as usize, "deletion");
        let next = match audience {
            Audience::Operator => format!("see `fedsync explain mc/{}`", entry.name),
            Audience::Tenant => "ask the fleet's operators".into(),
        };
        format!("{held} that no edit asked for must be approved on the member; {next}")
    })
}
