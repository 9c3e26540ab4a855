//! Draws explanations on a terminal.

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    api::{Reason, RolloutStatus, Totals},
    cli::shared::{
        copies,
        terminal::{Format, Page, plain},
    },
    view::{
        MemberView, Severity, Tone,
        explain::{
            Chosen, DefinitionExplanation, Finding, HeldDeletes, MemberExplanation, NotChosen, Place,
            SourceExplanation, StageView, Step, alike, own_steps,
        },
        rollout,
        text::{age, count, some_of},
    },
};

/// How many members a heading names.
const NAMES: usize = 8;

/// An explanation, for programs and for people.
pub trait Draw: serde::Serialize + Sized {
    fn draw(&self, page: &mut Page, now: Timestamp);

    fn print(&self, output: Option<Format>) -> Result<()> {
        if let Some(format) = output {
            return format.print(self);
        }
        let mut page = Page::new();
        self.draw(&mut page, Timestamp::now());
        page.print()
    }
}

impl Draw for SourceExplanation {
    fn draw(&self, page: &mut Page, now: Timestamp) {
        let Totals { clusters, synced, ready } = self.totals;
        let revision = if self.revision.is_empty() { String::new() } else { format!(", revision {}", self.revision) };
        let revision = if self.version.is_empty() { revision } else { format!("{revision}, version {}", self.version) };
        let revision = match &self.rolled_back_to {
            Some(to) => format!(", at revision {to}"),
            None => revision,
        };
        let counts = format!("written in {synced} and Ready in {ready} of {clusters} members");
        page.toned(self.severity.tone(), format!("{}: {} ({counts}{revision})", self.source, self.status));
        self.notes.iter().for_each(|note| page.line(format!("  {note}")));
        self.finding.iter().for_each(|finding| finding.draw(page, now));
        if let Some(HeldDeletes { set, finding }) = &self.held_deletes {
            page.gap();
            page.toned(Tone::Wait, format!("{} (id {})", count(set.count as usize, "held deletion"), set.id));
            copies::list(page, set);
            finding.draw(page, now);
        }
        self.rollout.iter().for_each(|rollout| draw_rollout(page, &self.stages, rollout, now));
        for (names, member) in alike(&self.members) {
            page.gap();
            let state = format!("{:?}", member.state);
            let state =
                if member.finding.is_some() && state != member.status { format!(" ({state})") } else { String::new() };
            page.toned(member.severity.tone(), format!("{}: {}{state}", some_of(&names, NAMES), member.status));
            if !member.chosen.is_empty() {
                page.field("Chosen", &member.chosen);
            }
            for (index, change) in member.overrides.iter().enumerate() {
                page.field(if index == 0 { "Overrides" } else { "" }, change);
            }
            member
                .behind_at
                .iter()
                .for_each(|at| page.field("Revision", format!("{at} is the last that was written in full")));
            member.share.iter().for_each(|share| page.field("Share", share));
            member
                .outputs
                .iter()
                .for_each(|outputs| page.field("Outputs", crate::model::printable(&outputs.to_string())));
            member.warnings.iter().for_each(|warning| page.field("Warning", warning));
            draw_problems(page, member, now);
            draw_steps(page, &member.steps);
            if let ([first, _, ..], true) = (&names[..], member.steps.iter().any(|step| step.on == Place::Member)) {
                page.field("", format!("(that is for {first}; do the same for each of the others)"));
            }
        }
        page.gap();
        for (names, NotChosen { why }) in alike(&self.not_chosen) {
            page.line(format!("{}: not chosen: {why}", some_of(names, NAMES)));
        }
    }
}

/// The first in full. Of the others, only what has not been said.
fn draw_problems(page: &mut Page, member: &Chosen, now: Timestamp) {
    member.finding.iter().for_each(|finding| draw_words(page, finding, now));
    let mut said: Vec<&String> = member.finding.iter().flat_map(|finding| &finding.fix).collect();
    for alike in member.problems.chunk_by(|one, next| (one.reason, &one.message) == (next.reason, &next.message)) {
        let Some(first) = alike.first() else { continue };
        let subjects = some_of(alike.iter().map(|it| &it.subject).filter(|it| !it.is_empty()), usize::MAX);
        let subjects = if subjects.is_empty() { subjects } else { format!(", {subjects}") };
        let since = first.since.map(|since| format!(", for {}", age(since, now))).unwrap_or_default();
        page.field("Also", format!("{}{subjects}{since}: {}", first.reason, first.message));
        for line in first.fix.iter().filter(|_| first.severity <= Severity::Blocked) {
            if !said.contains(&line) {
                page.field("", format!("fix: {line}"));
                said.push(line);
            }
        }
    }
    if member.unlisted_problems > 0 {
        page.field(
            "Also",
            format!("{}, for which the status has no room", count(member.unlisted_problems, "more problem")),
        );
    }
}

fn draw_steps(page: &mut Page, steps: &[Step]) {
    for run in steps.chunk_by(|one, next| one.on == next.on) {
        for (index, Step { on, command }) in run.iter().enumerate() {
            let label = if *on == Place::Host { "Run" } else { "In member" };
            page.field(if index == 0 { label } else { "" }, command);
        }
    }
}

fn draw_rollout(page: &mut Page, stages: &[StageView], rollout: &RolloutStatus, now: Timestamp) {
    page.gap();
    page.line(rollout::sentence(rollout, now));
    let Some(current) = &rollout.stage else { return };
    let rows = stages.iter().map(|stage| {
        vec![
            plain(format!("{} {}", if stage.name == *current { ">" } else { " " }, stage.name)),
            plain(if stage.are_members_known {
                format!("{}/{}", stage.ready, stage.members.len())
            } else {
                "?".into()
            }),
            plain(some_of(&stage.members, NAMES)),
            plain(stage.rules.join(", ")),
        ]
    });
    if !stages.is_empty() {
        page.table(&["  STAGE", "READY", "MEMBERS", "RULES"], rows);
    }
}

impl Draw for MemberExplanation {
    fn draw(&self, page: &mut Page, now: Timestamp) {
        let (MemberView { name, status, .. }, (severity, word)) = (&self.member, self.member.severity());
        page.toned(severity.tone(), format!("mc/{name}: {word}"));
        if let Some(ready) = self.member.outage().filter(|ready| ready.known_reason().is_none()) {
            page.field("Message", &ready.message);
        }
        if !status.version.is_empty() {
            page.field("Version", &status.version);
        }
        self.member.agent().iter().for_each(|agent| page.field("Agent", agent));
        page.field("Labels", some_of(status.labels.iter().map(|(key, value)| format!("{key}={value}")), 50));
        let counts = status.counts;
        page.field("Copies", format!("{}; {} blocked, {} not healthy", counts.copies, counts.blocked, counts.unready));
        status.origin.iter().for_each(|_| page.field("Origin", self.member.origin()));
        for pause in &self.pauses {
            let undo = pause.command.as_ref().map(|command| format!("; {command}")).unwrap_or_default();
            page.field(pause.name, format!("{}{undo}", pause.text));
        }
        let (findings, rights) = self.in_brief();
        for finding in findings {
            page.gap();
            page.toned(finding.severity.tone(), finding.reason.as_str());
            draw_words(page, finding, now);
            for (index, right) in rights.iter().enumerate().filter(|_| finding.reason == Reason::Forbidden) {
                page.field(if index == 0 { "Also" } else { "" }, right);
            }
        }
        if !self.steps.is_empty() {
            page.gap();
            page.line("To fix it, in this order:");
            draw_steps(page, &self.steps);
        }
        for kept in &self.kept {
            page.gap();
            page.toned(Tone::Wait, &kept.title);
            copies::list(page, &kept.set);
            page.field("To delete", &kept.command);
        }
    }
}

impl Draw for DefinitionExplanation {
    fn draw(&self, page: &mut Page, now: Timestamp) {
        let (name, status) = (&self.name, &self.status);
        match &self.trouble {
            Some(ready) => {
                page.toned(
                    Tone::Bad,
                    format!("fd/{name}: {}, for {}", ready.reason, age(ready.last_transition_time, now)),
                );
                page.field("Message", &ready.message);
                page.field("Meanwhile", "its instances' copies stay as they are");
                page.field("Fix", "edit the definition; `fedsync validate FILE` checks it first");
            }
            None if !self.is_current => {
                return page.toned(
                    Tone::Wait,
                    format!("fd/{name}: Pending. fedsync has not seen this spec yet; is it running?"),
                );
            }
            None => page.toned(Tone::Good, format!("fd/{name}: Ready, at revision {}", status.revision)),
        }
        if !status.crd.is_empty() {
            page.field("Serves", &status.crd);
        }
        if !status.topological_order.is_empty() {
            page.field("Order", status.topological_order.join(", "));
        }
        page.field(
            "Instances",
            format!("{}, of which {} at this revision", status.instances, status.updated_instances),
        );
    }
}

impl Draw for Finding {
    fn draw(&self, page: &mut Page, now: Timestamp) {
        draw_words(page, self, now);
        draw_steps(page, &own_steps(self));
    }
}

fn draw_words(page: &mut Page, finding: &Finding, now: Timestamp) {
    let Finding { subject, holds, message, since, retry, fix, .. } = finding;
    let since = since.map(|since| format!("{since:.0} ({} ago)", age(since, now))).unwrap_or_default();
    for (label, text) in [("About", subject), ("Holds", holds), ("Message", message), ("Since", &since)] {
        if !text.is_empty() {
            page.field(label, text);
        }
    }
    page.field("Retry", retry);
    for (index, line) in fix.iter().enumerate() {
        page.field(if index == 0 { "Fix" } else { "" }, line);
    }
}
