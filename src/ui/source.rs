//! One source: what holds it back and what to run, its stages, its objects, the version in each member, its history.

use maud::{Markup, html};

use super::{
    parts::{
        ROWS, badge, copies, elapsed, finding, heading, labels, mark, member_names, missing, paged, search, steps,
        table, version,
    },
    query::{definition_link, member_link, source_name},
    scene::{Context, View},
};
use crate::view::{
    Severity, SourceView, Tone,
    explain::{self, Chosen, SourceExplanation, alike, own_steps},
    history::History,
    rollout::sentence,
    text::{count, some_of},
    tree::{Health, Leaf, Writing, tree},
};

const NAMES: usize = 6;
/// Groups of members that stand alike: how many are explained at a time, and how many are columns.
const EXPLAINED: usize = 4;
const COLUMNS: usize = 5;

pub fn view(cx: &Context) -> View {
    let name = cx.query.get("name");
    let Some(source) =
        cx.overview.sources.values().find(|it| name.ends_with(it.key.name()) && source_name(&it.key) == name)
    else {
        let next = "It may have been deleted, or be in a namespace that this page does not show. If it is made, it appears here.";
        return missing(&format!("There is no source {name}"), next);
    };
    let mut explained = explain::source(source, &cx.around(source));
    let part = cx.query.get("members").trim();
    explained.members.retain(|member| member.name.contains(part));
    explained.not_chosen.retain(|member| member.name.contains(part));
    let totals = &explained.totals;
    let body = html! {
        (heading(Some(explained.severity), &explained.source, html! {
            b.standing { (explained.status) } " · written in " (totals.synced) " and Ready in " (totals.ready) " of " (count(totals.clusters as usize, "member"))
            @if !explained.version.is_empty() { " · version " code { (explained.version) } }
            @if !explained.revision.is_empty() { " · revision " code { (explained.revision) } }
            @if let Some(to) = &explained.rolled_back_to { " · " b { "rolled back to " (to) } }
            @if let Some(definition) = cx.overview.definition_of(&source.key) { " · defined by " a href=(definition_link(&definition.name)) { "fd/" (definition.name) } }
            " " (labels(&source.labels))
        }))
        @for note in &explained.notes { p.notice { (note) } }
        @if source.status.clusters.len() > COLUMNS || !part.is_empty() { (search(cx.query, "members", "Only members named")) }
        (problems(cx, &explained))
        (stages(cx, &explained))
        (objects(cx, source, part))
        (members(cx, source, &explained))
        (history(cx, source))
    };
    View::new(format!("{}: {}", explained.source, explained.status), body)
}

fn problems(cx: &Context, explained: &SourceExplanation) -> Markup {
    let mut groups = alike(&explained.members);
    groups.retain(|(_, member)| member.finding.is_some());
    let (shown, pager) = paged(&groups, cx.query, ("problems", EXPLAINED), "case");
    html! {
        @if explained.finding.is_some() || !groups.is_empty() {
            section #explanation {
                h2 { "What holds it back" }
                @if let Some(own) = &explained.finding { div.card.padded { (finding(own, cx.now)) (steps(&own_steps(own), "the member")) } }
                @for (names, member) in shown { (in_members(cx, names, member)) }
                (pager)
            }
        }
        @if let Some(held) = &explained.held_deletes {
            section #holds {
                h2 { (count(held.set.count as usize, "held deletion")) }
                div.card.padded { (copies(&held.set)) (finding(&held.finding, cx.now)) (steps(&own_steps(&held.finding), "")) }
            }
        }
    }
}

fn in_members(cx: &Context, names: &[&str], member: &Chosen) -> Markup {
    let first = names.first().copied().unwrap_or_default();
    // Objects that only wait for the others are in the table below.
    let further = member.problems.iter().filter(|it| it.reason != crate::api::Reason::InputsPending);
    html! {
        div.card.padded {
            h3 { "In " (member_names(names.iter().copied(), NAMES)) }
            @for it in member.finding.iter().chain(further) { (finding(it, cx.now)) }
            @if member.unlisted_problems > 0 { p.quiet { "And " (count(member.unlisted_problems, "more problem")) ", for which the status has no room." } }
            @if member.steps.len() > 1 { p.quiet { "In this order:" } }
            (steps(&member.steps, first))
            @if names.len() > 1 && member.steps.iter().any(|it| it.on == explain::Place::Member) { p.quiet { "Do the same for each of the others." } }
        }
    }
}

fn stages(cx: &Context, explained: &SourceExplanation) -> Markup {
    let Some(rollout) = &explained.rollout else { return html! {} };
    html! {
        section #rollout {
            h2 { "Stages" }
            p.quiet { (sentence(rollout, cx.now)) "." }
            ol.stages {
                @for stage in &explained.stages {
                    @let is_current = rollout.stage.as_ref() == Some(&stage.name);
                    @let severity = match &rollout.failure {
                        Some(failure) if failure.stage == stage.name => Some(Severity::Failed),
                        _ if stage.members.is_empty() => is_current.then_some(Severity::Waiting),
                        _ if stage.ready == stage.members.len() => Some(Severity::Ready),
                        _ => Some(Severity::Waiting),
                    };
                    li.card aria-current=[is_current.then_some("step")] {
                        p { span.badge { (mark(severity)) (stage.name) } @if is_current { " " span.label { "now" } } }
                        @if stage.are_members_known { p { (stage.ready) " of " (stage.members.len()) " Ready at this revision" } }
                        p.quiet { (member_names(stage.members.iter().map(String::as_str), 3)) }
                        @if !stage.rules.is_empty() { p.quiet { (stage.rules.join(", ")) } }
                    }
                }
            }
        }
    }
}

fn objects(cx: &Context, source: &SourceView, part: &str) -> Markup {
    let tree = tree(source, |name| name.contains(part));
    let groups = alike(&tree.members);
    let (columns, column_pager) = paged(&groups, cx.query, ("columns", COLUMNS), "column");
    let leaves = || columns.iter().flat_map(|(_, branch)| &branch.objects);
    let mut names: Vec<&str> = Vec::new();
    let troubled = leaves().filter(|it| it.reason.is_some()).map(|it| it.object.as_str());
    for name in troubled.chain(source.status.objects.iter().map(|name| name.as_str())) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let (rows, row_pager) = paged(&names, cx.query, ("objects", ROWS), "object");
    let titles = columns.iter().map(|(names, _)| some_of(names, 3));
    let titles: Vec<String> = ["Object".into()].into_iter().chain(titles).collect();
    html! {
        section #tree {
            h2 { "Objects" }
            @for note in tree.notes.iter().filter(|it| it.starts_with("The status")) { p.quiet { (note) } }
            @if !names.is_empty() {
                (table("Objects by members", &Vec::from_iter(titles.iter().map(String::as_str)), html! {
                    @for name in rows {
                        tr {
                            th scope="row" { code { (name) } }
                            @for (_, branch) in columns { td { (leaf(branch.objects.iter().find(|it| it.object == *name))) } }
                        }
                    }
                }))
            }
            div.below { (column_pager) (row_pager) }
        }
    }
}

fn leaf(leaf: Option<&Leaf>) -> Markup {
    let Some(leaf) = leaf else { return html! { span.quiet { "not there" } } };
    html! {
        span.badge {
            (mark(leaf.severity))
            @match (leaf.reason, leaf.state, leaf.health) {
                (Some(reason), ..) => (reason),
                (None, _, Health::Healthy) => "Healthy",
                (None, Writing::Synced, _) => "Written, health unknown",
                (None, ..) => "Unknown",
            }
        }
    }
}

fn members(cx: &Context, source: &SourceView, explained: &SourceExplanation) -> Markup {
    let (rows, pager) = paged(&explained.members, cx.query, ("page", ROWS), "member");
    html! {
        section #members {
            h2 { "Members" }
            @if !rows.is_empty() {
                (table("The version in each member", &["Member", "Status", "Version", "Notes"], html! {
                    @for member in rows {
                        @let (facts, revision) = (&member.facts, source.entry(&member.name).map_or("", |it| &it.revision));
                        tr {
                            th scope="row" { a href=(member_link(&member.name)) { (member.name) } }
                            td { (badge(facts.severity, &facts.status)) }
                            td { (version(source.version_of(revision), revision)) @if facts.behind_at.is_some() { " " span.label { "earlier revision" } } }
                            td.wrap {
                                @for warning in &facts.warnings { div { b { "Warning: " } (warning) } }
                                @for line in [&facts.chosen].into_iter().filter(|it| !it.is_empty()).chain(&facts.overrides).chain(&facts.share) { div.quiet { (line) } }
                            }
                        }
                    }
                }))
            }
            (pager)
            @for (names, why) in alike(&explained.not_chosen).iter().take(NAMES) { p.quiet { (some_of(names, NAMES)) ": not chosen: " (why.why) } }
        }
    }
}

fn history(cx: &Context, source: &SourceView) -> Markup {
    let history = History::of(source);
    html! {
        @if !history.history.is_empty() {
            section #history {
                h2 { "History" }
                (table("History", &["Revision", "Version", "Age", "Outcome", "Runs in"], html! {
                    @for row in &history.history {
                        @let severity = match row.tone() {
                            Tone::Good => Some(Severity::Ready),
                            Tone::Wait => Some(Severity::Waiting),
                            Tone::Bad => Some(Severity::Failed),
                            Tone::Plain => None,
                        };
                        tr {
                            th scope="row" { code { (row.entry.revision) } @for role in &row.roles { " " span.label { (role) } } }
                            td { (row.entry.version) }
                            td { (elapsed(row.entry.since, cx.now)) }
                            td { span.badge { @if severity.is_some() { (mark(severity)) } (format!("{:?}", row.entry.outcome)) } }
                            td { (member_names(row.members.iter().copied(), 3)) }
                        }
                    }
                }))
            }
        }
    }
}
