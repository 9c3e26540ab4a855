//! The members, and one member: whether it answers, what blocks it and what wakes that, and what runs there.

use maud::{Markup, html};

use super::{
    parts::{
        ROWS, badge, command, copies, elapsed, empty, finding, heading, labels, missing, paged, search, steps, table,
        version,
    },
    query::{member_link, source_link},
    scene::{Context, View},
};
use crate::view::{
    Audience, MemberView, Severity, SourceView,
    explain::{self, MemberExplanation},
    filter::{Filter, Terms},
    names::full_name,
    text::count,
};

pub fn list(cx: &Context) -> View {
    if cx.overview.audience() == Audience::Tenant {
        let next = html! { p { "The " a href="./" { "fleet" } " shows the members that your sources are in. For more, ask the fleet's operators for the right to list and watch memberclusters.fedsync.io." } };
        return View::new("Members", empty("You may not list the members", next));
    }
    if cx.overview.members.is_empty() {
        let join = command(
            "On the host",
            &format!("fedsync join NAME --member-context CONTEXT --register{}", cx.scene.host_flags),
        );
        let next = html! { p { "This adds a cluster:" } (join) };
        return View::new(
            "Members",
            html! { (empty("No member is registered", next)) (super::inventories::section(cx, true)) },
        );
    }
    let filter = Filter::new(Terms { members: cx.query.get("members"), ..Terms::default() });
    let is_shown = |member: &&MemberView| filter.as_ref().is_ok_and(|it| it.admits_member(&member.name, cx.overview));
    let members: Vec<&MemberView> = cx.overview.members_by_need().into_iter().filter(is_shown).collect();
    let (rows, pager) = paged(&members, cx.query, ("page", ROWS), "member");
    let has_agents = members.iter().any(|member| member.agent().is_some());
    let mut columns = vec!["Member", "Status", "Kubernetes", "Agent", "Copies", "Blocked", "Unready", "Labels"];
    columns.retain(|column| has_agents || *column != "Agent");
    View::new(
        "Members",
        html! {
            h1 { "Members" }
            (search(cx.query, "members", "Part of a name, or a label selector"))
            @if let Err(why) = &filter { p.notice { (why) } } @else if rows.is_empty() { p.notice { "No member matches. " a href="./members" { "Show all" } } }
            (table("Members", &columns, html! {
                @for member in rows {
                    @let ((severity, word), counts) = (member.severity(), member.status.counts);
                    tr id={ "row-" (member.name) } {
                        th scope="row" { a href=(member_link(&member.name)) { (member.name) } }
                        td { (badge(severity, &word)) }
                        td { (member.status.version) }
                        @if has_agents { td { (member.agent().unwrap_or_default()) } }
                        td { (counts.copies) }
                        td { @if counts.blocked > 0 { (badge(Severity::Blocked, &counts.blocked.to_string())) } @else { "0" } }
                        td { @if counts.unready > 0 { (badge(Severity::Waiting, &counts.unready.to_string())) } @else { "0" } }
                        td.wrap { (labels(&member.status.labels)) }
                    }
                }
            }))
            (pager)
            (super::inventories::section(cx, true))
        },
    )
}

pub fn view(cx: &Context) -> View {
    let name = cx.query.get("name");
    let is_used = || cx.overview.sources.values().any(|source| source.entry(name).is_some());
    let top = match cx.overview.members.get(name) {
        Some(member) => own(cx, &explain::member(MemberView::clone(member), &cx.scene.host_flags)),
        None if cx.overview.audience() == Audience::Tenant && is_used() => heading(
            None,
            name,
            html! {
                "You may not read the member itself, so this shows only your sources there. The fleet's operators can see the rest."
            },
        ),
        None if is_used() => {
            heading(None, name, html! { "Sources name it, but no member of this name is registered." })
        }
        None => return missing(&format!("There is no member {name}"), "It is not registered, or you may not see it."),
    };
    View::new(name, html! { (top) (runs(cx, name)) })
}

fn own(cx: &Context, explained: &MemberExplanation) -> Markup {
    let (member, now) = (&explained.member, cx.now);
    let ((severity, word), status) = (member.severity(), &member.status);
    let others = [(status.counts.unready > 0, Severity::Waiting), (!explained.pauses.is_empty(), Severity::Suspended)];
    let others = others.into_iter().filter(|(holds, _)| *holds).map(|(_, severity)| severity);
    let worst = explained.findings.iter().map(|it| it.severity).chain(others).fold(severity, Ord::min);
    let (findings, rights) = explained.in_brief();
    let ready = status.conditions.iter().find(|condition| condition.r#type == "Ready");
    html! {
        (heading(Some(worst), &member.name, html! {
            @if let Some(ready) = ready { b.standing { (ready.reason) } " for " (elapsed(ready.last_transition_time, now)) } @else { (word) }
            @for pause in &explained.pauses { " · " b.standing { (pause.name) } }
            @if !status.version.is_empty() { " · Kubernetes " (status.version) }
            @if let Some(agent) = member.agent() { " · agent " (agent) }
            @if status.origin.is_some() { " · " (member.origin()) }
            " · " (count(status.counts.copies as usize, "copy")) ", " (status.counts.blocked) " blocked, " (status.counts.unready) " not healthy "
            (labels(&status.labels))
        }))
        @if let Some(ready) = member.outage().filter(|ready| ready.known_reason().is_none()) { p.notice { (ready.message) } }
        @if !explained.pauses.is_empty() {
            section #pauses {
                h2 { "Paused" }
                div.card.padded {
                    @for pause in &explained.pauses {
                        p { (badge(Severity::Suspended, pause.name)) " " (pause.text) }
                        @if let Some(undo) = &pause.command { (command("On the host", undo)) }
                    }
                }
            }
        }
        @if !explained.findings.is_empty() {
            section #blockers {
                h2 { "Blockers" }
                div.card.padded {
                    @for it in findings { (finding(it, now)) }
                    @if !rights.is_empty() { p.quiet { "These rights are missing too: " (rights.join("; ")) "." } }
                }
                @if !explained.steps.is_empty() { div.card.padded { h3 { "To fix them, in this order" } (steps(&explained.steps, &member.name)) } }
            }
        }
        @for kept in &explained.kept {
            section #(kept.name) { h2 { (kept.title) } div.card.padded { (copies(&kept.set)) (command("To delete", &kept.command)) } }
        }
    }
}

fn runs(cx: &Context, name: &str) -> Markup {
    let filter = Filter::new(Terms { search: cx.query.get("q"), ..Terms::default() }).unwrap_or_default();
    let there = |(_, source): (Severity, &'_ SourceView)| source.entry(name).map(|entry| source.standing_in(entry));
    let mut all: Vec<_> = filter.sources(cx.overview).into_iter().filter_map(|it| Some((there(it)?, it.1))).collect();
    all.sort_by_key(|((severity, _), _)| *severity);
    let (rows, pager) = paged(&all, cx.query, ("page", ROWS), "source");
    html! {
        section #runs {
            h2 { "What runs there" }
            (search(cx.query, "q", "Search"))
            @if rows.is_empty() { p.quiet { "No source that this page shows is placed there" @if !cx.query.get("q").is_empty() { " and matches" } "." } }
            @else {
                (table("Sources in this member", &["Source", "Status", "Version", "Message"], html! {
                    @for ((severity, word), source) in rows {
                        @if let Some(entry) = source.entry(name) {
                            tr id={ "row-" (source.key) } {
                                th scope="row" { a href=(source_link(&source.key)) { (full_name(&source.key)) } }
                                td { (badge(*severity, word)) }
                                td { (version(source.version_of(&entry.revision), &entry.revision)) }
                                td.wrap.quiet { (entry.message) }
                            }
                        }
                    }
                }))
            }
            (pager)
        }
    }
}
