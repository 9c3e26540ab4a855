//! Draws the fleet on one page, whatever its size: what needs attention comes first, and the
//! rest is counted.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::{
    api::{ClusterStatus, marks},
    cli::shared::terminal::{Page, plain},
    model::SourceKey,
    view::{
        Audience, Leader, Overview, Severity, SourceView, Tone,
        decisions::{Decision, decisions, refused_config},
        filter::Filter,
        inventories::{inventories, severity_of},
        names::{full_name, short_name},
        rollout::stage,
        text::{age, count, some_of},
        troubles::{Trouble, gather},
    },
};

const MEMBER_ROWS: usize = 12;
const REFUSED_ROWS: usize = 12;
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
        if let Some(doubt) = overview.doubt(now) {
            page.toned(Tone::Bad, format!("This may be out of date: {doubt}"));
        }
        refused_config(overview).iter().for_each(|refusal| page.toned(Tone::Bad, refusal));
        let troubles = gather(overview);
        self.members(&mut page, overview);
        self.inventories(&mut page, overview);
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
        for Decision { text, command } in decisions(overview, |key| self.name(key)) {
            page.gap();
            page.toned(Tone::Wait, text);
            page.line(format!("  next: {command}{}", self.host_flags));
        }
        self.grid(&mut page, overview, now);
        if !overview.hidden.is_empty() {
            page.line(format!("Left out, since you may not list them: {}.", overview.hidden.join(", ")));
            if overview.leader == Leader::Unknown {
                page.line("Whether fedsync is running cannot be told from here.");
            }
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
        let members = overview.members_by_need();
        if members.is_empty() {
            if overview.hidden.is_empty() {
                let doubt = if overview.inventories.is_empty() {
                    " Is fedsync running, with clusters in its config file?"
                } else {
                    ""
                };
                page.line(format!("No members.{doubt} `fedsync join` adds one."));
            }
            return;
        }
        let has_origins = members.iter().any(|member| member.status.origin.is_some());
        let has_agents = members.iter().any(|member| member.agent().is_some());
        let rows = members.iter().take(self.limit(MEMBER_ROWS)).map(|member| {
            let ((severity, word), counts) = (member.severity(), member.status.counts);
            let flagged = |tone, number: u32| (if number > 0 { tone } else { Tone::Plain }, number.to_string());
            let labels = member.status.labels.iter().filter(|(key, _)| *key != marks::CLUSTER);
            let mut row = vec![
                plain(&member.name),
                (severity.tone(), word),
                plain(&member.status.version),
                plain(counts.copies),
                flagged(Tone::Bad, counts.blocked),
                flagged(Tone::Wait, counts.unready),
                plain(some_of(labels.map(|(key, value)| format!("{key}={value}")), 3)),
            ];
            let origin =
                member.status.origin.as_ref().map(|it| format!("{}: {}/{}", it.inventory, it.namespace, it.name));
            row.extend(has_origins.then(|| plain(origin.unwrap_or("config file".into()))));
            row.extend(has_agents.then(|| plain(member.agent().unwrap_or("-"))));
            row
        });
        let header = ["MEMBER", "STATUS", "VERSION", "COPIES", "BLOCKED", "UNREADY", "LABELS"];
        let optional = has_origins.then_some("ORIGIN").into_iter().chain(has_agents.then_some("AGENT"));
        page.table(&Vec::from_iter(header.into_iter().chain(optional)), rows);
        if members.len() > self.limit(MEMBER_ROWS) {
            let ready = members.iter().filter(|member| member.severity().0 == Severity::Ready).count();
            page.line(format!("{}, {ready} Ready; --full shows them all", count(members.len(), "member")));
        }
    }

    fn inventories(&self, page: &mut Page, overview: &Overview) {
        let all = inventories(overview);
        if all.is_empty() {
            return;
        }
        let rows = all.iter().map(|it| {
            let ((severity, word), status) = (it.standing(), it.status);
            let refused = it.refused.first().map_or(Tone::Plain, |worst| severity_of(worst).tone());
            vec![
                plain(&status.name),
                (severity.tone(), word.into()),
                plain(&status.r#type),
                plain(it.members),
                (refused, it.refused_count().to_string()),
                plain(some_of(&status.namespaces, self.limit(3))),
            ]
        });
        page.gap();
        page.table(&["INVENTORY", "STATUS", "TYPE", "MEMBERS", "REFUSED", "NAMESPACES"], rows);
        for inventory in all.iter().filter(|it| it.fault().is_some() || it.refused_count() > 0) {
            let name = &inventory.status.name;
            page.gap();
            if let Some(fault) = inventory.fault() {
                page.toned(Tone::Bad, format!("{name} is not Ready, and its members stay: {}", fault.message));
            }
            for entry in inventory.refused.iter().take(self.limit(REFUSED_ROWS)) {
                let member = if entry.member.is_empty() { String::new() } else { format!(" ({})", entry.member) };
                let title = format!("{name}: {}{member} is not a member: {}", entry.object, entry.reason);
                page.toned(severity_of(entry).tone(), title);
                page.line(format!("  {}", entry.message));
            }
            match inventory.refused_count() - inventory.refused.len().min(self.limit(REFUSED_ROWS)) {
                0 => {}
                more if self.full => page.line(format!("and {more} more, which fedsync's log names")),
                more => page.line(format!("and {more} more; --full shows them")),
            }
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

    fn grid(&self, page: &mut Page, overview: &Overview, now: Timestamp) {
        page.gap();
        let sources = Filter::default().sources(overview);
        if sources.is_empty() {
            return page.line(match &self.namespace {
                Some(namespace) if overview.audience() == Audience::Tenant => {
                    format!("No sources in namespace {namespace}.")
                }
                Some(namespace) => format!("No sources in namespace {namespace}; -A shows all."),
                None => "No sources.".into(),
            });
        }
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
            row.extend(has_rollouts.then(|| plain(stage(&source.status, now).unwrap_or("-".into()))));
            let cells = columns.iter().map(|member| source.entry(member));
            if compact {
                row.push((severity.tone(), cells.map(|entry| symbol(source, entry)).collect()));
            } else {
                row.extend(cells.map(|entry| cell(source, entry)));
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
            groups.filter_map(|group| Some(format!("{} {}", group.len(), group.first()?.0.name()))).collect();
        let place = self.namespace.as_ref().map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
        let cut = if sorted.len() > self.limit(SOURCE_ROWS) { "; --full shows them all" } else { "" };
        page.gap();
        page.line(format!("{}{place}: {}{cut}", count(sorted.len(), "source"), parts.join(", ")));
    }
}

fn cell(source: &SourceView, entry: Option<&ClusterStatus>) -> (Tone, String) {
    let Some(entry) = entry else { return plain("-") };
    let share = entry.replicas.map(|replicas| format!(" x{replicas}")).unwrap_or_default();
    let (severity, word) = source.standing_in(entry);
    (severity.tone(), word + &share)
}

fn symbol(source: &SourceView, entry: Option<&ClusterStatus>) -> char {
    match entry.map(|entry| source.standing_in(entry).0) {
        Some(Severity::Ready) => '.',
        Some(Severity::Waiting) => '~',
        Some(Severity::Blocked) => '!',
        Some(Severity::Failed) => 'X',
        Some(Severity::Suspended) => 's',
        None => '-',
    }
}
