//! Draws explanations on a terminal.

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    api::{RolloutStatus, Totals},
    cli::shared::{
        copies,
        terminal::{Format, Page, plain},
    },
    view::{
        MemberView, Severity, Tone,
        explain::{
            DefinitionExplanation, Finding, HeldDeletes, MemberExplanation, NotChosen, SourceExplanation, StageView,
            alike,
        },
        known_reason,
        text::{age, count, quoted, some_of},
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
            page.toned(member.severity.tone(), format!("{}: {}{state}", some_of(names, NAMES), member.status));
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
            member.finding.iter().for_each(|finding| finding.draw(page, now));
        }
        page.gap();
        for (names, NotChosen { why }) in alike(&self.not_chosen) {
            page.line(format!("{}: not chosen: {why}", some_of(names, NAMES)));
        }
    }
}

fn draw_rollout(page: &mut Page, stages: &[StageView], rollout: &RolloutStatus, now: Timestamp) {
    page.gap();
    let Some(current) = &rollout.stage else {
        return page.line(format!("Rollout: revision {} has passed all its stages", rollout.revision));
    };
    let doing = match rollout.soak_start {
        _ if let Some(failure) = &rollout.failure => {
            if failure.stage == *current {
                "has failed".into()
            } else {
                format!("waits, since stage {} has failed", failure.stage)
            }
        }
        _ if rollout.awaiting_approval => "waits for approval".into(),
        Some(start) => format!("has soaked for {}", age(start, now)),
        None => "is in progress".into(),
    };
    page.line(format!("Rollout of revision {}: stage {current} {doing}", rollout.revision));
    let rows = stages.iter().map(|stage| {
        vec![
            plain(format!("{} {}", if stage.name == *current { ">" } else { " " }, stage.name)),
            plain(format!("{}/{}", stage.ready, stage.members.len())),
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
        let (MemberView { name, status }, (severity, word)) = (&self.member, self.member.severity());
        let arguments = format!("{}{}", quoted(&format!("mc/{name}")), self.host_flags);
        page.toned(severity.tone(), format!("mc/{name}: {word}"));
        if let Some(ready) = self.member.outage().filter(|ready| known_reason(ready).is_none()) {
            page.field("Message", &ready.message);
        }
        if !status.version.is_empty() {
            page.field("Version", &status.version);
        }
        page.field("Labels", some_of(status.labels.iter().map(|(key, value)| format!("{key}={value}")), 50));
        let counts = status.counts;
        page.field("Copies", format!("{}; {} blocked, {} not healthy", counts.copies, counts.blocked, counts.unready));
        if status.suspended {
            page.field("Suspended", format!("nothing is written there; fedsync resume {arguments}"));
        }
        if let Some(freeze) = &status.frozen {
            let cure = if freeze.name.is_empty() { format!("; fedsync thaw {arguments}") } else { String::new() };
            page.field("Frozen", format!("{freeze}{cure}"));
        }
        if status.drained {
            page.field("Drained", "no placement chooses it while its config entry says `drain: true`");
        }
        for finding in &self.findings {
            page.gap();
            page.toned(Severity::of_reason(finding.reason).tone(), finding.reason.as_str());
            finding.draw(page, now);
        }
        let sets = [
            (&status.held_deletes, "held deletion", "no edit of their sources asked for them", "approve-deletes"),
            (&status.strays, "stray", "their sources do not exist", "prune"),
        ];
        for (set, noun, why, command) in sets {
            let Some(set) = set else { continue };
            page.gap();
            page.toned(Tone::Wait, format!("{}: {why}", count(set.count as usize, noun)));
            copies::list(page, set);
            page.field("To delete", format!("fedsync {command} {arguments}"));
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
            None if status.conditions.is_empty() => {
                return page
                    .toned(Tone::Wait, format!("fd/{name}: Pending. fedsync has not seen it yet; is it running?"));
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
        let since = self.since.map(|since| format!("{since:.0} ({} ago)", age(since, now))).unwrap_or_default();
        for (label, text) in
            [("About", &self.subject), ("Holds", &self.holds), ("Message", &self.message), ("Since", &since)]
        {
            if !text.is_empty() {
                page.field(label, text);
            }
        }
        page.field("Retry", self.retry);
        for (index, line) in self.fix.iter().enumerate() {
            page.field(if index == 0 { "Fix" } else { "" }, line);
        }
        for (label, commands) in [("In member", &self.member_commands), ("Run", &self.host_commands)] {
            for (index, command) in commands.iter().enumerate() {
                page.field(if index == 0 { label } else { "" }, command);
            }
        }
    }
}
