//! Draws the fleet on one page, whatever its size: what needs attention comes first, and the
//! rest is counted.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::{
    api::{ClusterStatus, CopySet, marks},
    cli::shared::terminal::{Page, plain},
    model::SourceKey,
    view::{
        MemberView, Overview, Severity, SourceView, Tone, entry_word,
        names::{arguments, full_name, short_name},
        text::{age, count, some_of},
        troubles::{Trouble, gather},
    },
};

const MEMBER_ROWS: usize = 12;
const TROUBLE_ROWS: usize = 8;
const SOURCE_ROWS: usize = 30;
/// With more members than this, each gets one character of the grid instead of a column.
const MEMBER_COLUMNS: usize = 6;
const NAMES: usize = 5;

pub struct StatusPage {
    /// No row is left out.
    pub full: bool,
    /// Set if the sources are those of one namespace.
    pub namespace: Option<String>,
    pub host_flags: String,
}

impl StatusPage {
    pub fn draw(&self, mut page: Page, overview: &Overview, now: Timestamp) -> Page {
        if let Some(outage) = &overview.outage {
            page.toned(Tone::Bad, format!("This may be out of date: {outage}"));
        }
        let troubles = gather(overview);
        self.members(&mut page, overview);
        for trouble in troubles.iter().take(self.limit(TROUBLE_ROWS)) {
            self.trouble(&mut page, trouble, now);
        }
        if let Some(rest) = troubles.get(self.limit(TROUBLE_ROWS)..).filter(|rest| !rest.is_empty()) {
            let reasons: BTreeSet<&str> = rest.iter().map(|trouble| trouble.reason.as_str()).collect();
            page.line(format!(
                "and {} ({}); --full shows them",
                count(rest.len(), "more cause"),
                some_of(reasons, NAMES)
            ));
        }
        self.decisions(&mut page, overview);
        self.grid(&mut page, overview, now);
        if !overview.hidden.is_empty() {
            page.line(format!("Left out, since you may not list them: {}.", overview.hidden.join(", ")));
        }
        page
    }

    fn limit(&self, rows: usize) -> usize {
        if self.full { usize::MAX } else { rows }
    }

    fn name(&self, key: &SourceKey) -> String {
        if self.namespace.is_some() { short_name(key) } else { full_name(key) }
    }

    fn members(&self, page: &mut Page, overview: &Overview) {
        let mut members: Vec<&MemberView> = overview.members.values().collect();
        if members.is_empty() {
            if overview.hidden.is_empty() {
                page.line("No members. Is fedsync running, with clusters in its config file? `fedsync join` adds one.");
            }
            return;
        }
        members.sort_by_key(|member| {
            (member.severity().0, member.status.counts.blocked == 0, member.status.counts.unready == 0)
        });
        let rows = members.iter().take(self.limit(MEMBER_ROWS)).map(|member| {
            let ((severity, word), counts) = (member.severity(), member.status.counts);
            let flagged = |tone, number: u32| (if number > 0 { tone } else { Tone::Plain }, number.to_string());
            let labels = member.status.labels.iter().filter(|(key, _)| *key != marks::CLUSTER);
            vec![
                plain(&member.name),
                (severity.tone(), word),
                plain(&member.status.version),
                plain(counts.copies),
                flagged(Tone::Bad, counts.blocked),
                flagged(Tone::Wait, counts.unready),
                plain(some_of(labels.map(|(key, value)| format!("{key}={value}")), 3)),
            ]
        });
        page.table(&["MEMBER", "STATUS", "VERSION", "COPIES", "BLOCKED", "UNREADY", "LABELS"], rows);
        if members.len() > self.limit(MEMBER_ROWS) {
            let ready = members.iter().filter(|member| member.severity().0 == Severity::Ready).count();
            page.line(format!("{}, {ready} Ready; --full shows them all", count(members.len(), "member")));
        }
    }

    fn trouble(&self, page: &mut Page, trouble: &Trouble, now: Timestamp) {
        let mut title = trouble.reason.to_string();
        if !trouble.scope.is_empty() {
            title += &format!(" ({})", trouble.scope);
        }
        if !trouble.members.is_empty() {
            title += &format!(" in {}", some_of(&trouble.members, self.limit(NAMES)));
        }
        if let Some(since) = trouble.since {
            title += &format!(", for {}", age(since, now));
        }
        page.gap();
        page.toned(trouble.severity.tone(), title);
        for message in &trouble.messages {
            page.line(format!("  {message}"));
        }
        if !trouble.sources.is_empty() {
            let names = some_of(trouble.sources.iter().map(|key| self.name(key)), self.limit(NAMES));
            page.line(format!("  holds {}: {names}", count(trouble.sources.len(), "source")));
        }
        page.line(format!("  next: fedsync explain {}{}", trouble.example, self.host_flags));
    }

    /// What only a person can release.
    fn decisions(&self, page: &mut Page, overview: &Overview) {
        let mut decision = |noun, command, set: fn(&MemberView) -> Option<&CopySet>| {
            let sets = || overview.members.values().filter_map(|member| Some((&member.name, set(member)?)));
            let total: usize = sets().map(|(_, set)| set.count as usize).sum();
            if total > 0 {
                page.gap();
                page.toned(
                    Tone::Wait,
                    format!("{} in {}", count(total, noun), some_of(sets().map(|(name, _)| name), NAMES)),
                );
                page.line(format!("  next: fedsync {command} --dry-run{}", self.host_flags));
            }
        };
        decision("held deletion", "approve-deletes", |member| member.status.held_deletes.as_ref());
        decision("stray", "prune", |member| member.status.strays.as_ref());

        let holding = || overview.sources.values().filter_map(|it| Some((&it.key, it.status.held_deletes.as_ref()?)));
        if let Some((first, _)) = holding().next() {
            let total = count(holding().map(|(_, set)| set.count as usize).sum(), "held deletion");
            page.gap();
            page.toned(Tone::Wait, format!("{total} of {}", some_of(holding().map(|(key, _)| self.name(key)), NAMES)));
            page.line(format!("  next: fedsync approve-deletes {} --dry-run{}", arguments(first), self.host_flags));
        }
    }

    fn grid(&self, page: &mut Page, overview: &Overview, now: Timestamp) {
        page.gap();
        let mut sources: Vec<(Severity, &SourceView)> =
            overview.sources.values().map(|source| (source.severity(), source)).collect();
        if sources.is_empty() {
            return page.line(match &self.namespace {
                Some(namespace) => format!("No sources in namespace {namespace}; -A shows all."),
                None => "No sources.".into(),
            });
        }
        sources.sort_by_key(|(severity, _)| *severity);
        let shown = || sources.iter().take(self.limit(SOURCE_ROWS));
        let entries = shown().flat_map(|(_, source)| &source.status.clusters);
        let columns: BTreeSet<&str> = entries.map(|entry| entry.name.as_str()).collect();
        let compact = columns.len() > MEMBER_COLUMNS;
        let has_rollouts =
            shown().any(|(_, source)| source.status.rollout.is_some() || source.status.rollback.is_some());

        let mut header = vec!["SOURCE", "READY", "STATUS"];
        header.extend(has_rollouts.then_some("STAGE"));
        if compact {
            header.push("MEMBERS")
        } else {
            header.extend(&columns)
        }
        let rows = shown().map(|(severity, source)| {
            let totals = &source.status.totals;
            let mut row = vec![
                plain(self.name(&source.key)),
                plain(format!("{}/{}", totals.ready, totals.clusters)),
                (severity.tone(), source.word().into()),
            ];
            row.extend(has_rollouts.then(|| plain(stage(source, now))));
            let cells = columns.iter().map(|member| source.entry(member));
            if compact {
                row.push((severity.tone(), cells.map(symbol).collect()));
            } else {
                row.extend(cells.map(cell));
            }
            row
        });
        page.table(&header, rows);
        if let (true, Some(first), Some(last)) = (compact, columns.first(), columns.last()) {
            page.line(format!(
                "Members by name, {first} to {last}:  . ready  ~ waiting  ! blocked  X failed  s suspended  - none"
            ));
        }
        self.totals(page, &sources);
    }

    fn totals(&self, page: &mut Page, sorted: &[(Severity, &SourceView)]) {
        let groups = sorted.chunk_by(|(one, _), (other, _)| one == other);
        let parts: Vec<String> =
            groups.filter_map(|group| Some(format!("{} {:?}", group.len(), group.first()?.0).to_lowercase())).collect();
        let place = self.namespace.as_ref().map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
        let cut = if sorted.len() > self.limit(SOURCE_ROWS) { "; --full shows them all" } else { "" };
        page.gap();
        page.line(format!("{}{place}: {}{cut}", count(sorted.len(), "source"), parts.join(", ")));
    }
}

fn stage(source: &SourceView, now: Timestamp) -> String {
    if let Some(rollback) = &source.status.rollback {
        return format!("back at {}", rollback.to);
    }
    let Some(rollout) = &source.status.rollout else { return "-".into() };
    match (&rollout.stage, rollout.soak_start) {
        _ if let Some(failure) = &rollout.failure => format!("{} (failed)", failure.stage),
        (None, _) => "done".into(),
        (Some(stage), _) if rollout.awaiting_approval => format!("{stage} (needs approval)"),
        (Some(stage), Some(start)) => format!("{stage} (soaked {})", age(start, now)),
        (Some(stage), None) => stage.clone(),
    }
}

fn cell(entry: Option<&ClusterStatus>) -> (Tone, String) {
    let Some(entry) = entry else { return plain("-") };
    let share = entry.replicas.map(|replicas| format!(" x{replicas}")).unwrap_or_default();
    (Severity::of_entry(entry).tone(), entry_word(entry) + &share)
}

fn symbol(entry: Option<&ClusterStatus>) -> char {
    match entry.map(Severity::of_entry) {
        Some(Severity::Ready) => '.',
        Some(Severity::Waiting) => '~',
        Some(Severity::Blocked) => '!',
        Some(Severity::Failed) => 'X',
        Some(Severity::Suspended) => 's',
        None => '-',
    }
}
