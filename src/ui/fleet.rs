//! The first view: is anything wrong, where, since when, and what to run.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::{
    grid::grid,
    parts::{advice, class, command, elapsed, empty, mark, member_names, paged, steps},
    query::{link, source_link},
    scene::{Context, View},
};
use crate::{
    model::Hash,
    view::{
        Audience, Severity,
        decisions::decisions,
        explain,
        filter::Filter,
        names::full_name,
        summary::{Headline, summary},
        text::{count, some_of},
        troubles::{Trouble, gather},
    },
};

const CAUSES: usize = 6;
const NAMES: usize = 3;
/// How many namespaces the filter suggests.
const SUGGESTIONS: usize = 100;
const FILTERS: [&str; 7] = ["q", "namespace", "label", "state", "members", "reason", "scope"];

pub fn view(cx: &Context) -> View {
    let (query, mut troubles) = (cx.query, gather(cx.overview));
    // No filter makes the fleet look well.
    let summary = summary(cx.overview, &troubles, cx.now);
    let filter = Filter::new(query.terms());
    let mut sources = filter.as_ref().map(|filter| filter.sources(cx.overview)).unwrap_or_default();
    if !query.get("reason").is_empty() {
        troubles.retain(|it| it.reason.as_str() == query.get("reason") && it.scope == query.get("scope"));
        sources.retain(|(_, source)| troubles.iter().any(|it| it.sources.contains(&source.key)));
    }
    let is_filtered = FILTERS.iter().any(|key| !query.get(key).is_empty());
    if is_filtered {
        let is_in_members = |it: &Trouble| {
            it.members.is_empty()
                || filter.iter().any(|filter| it.members.iter().any(|name| filter.admits_member(name, cx.overview)))
        };
        troubles.retain(|it| is_in_members(it) && sources.iter().any(|(_, source)| it.sources.contains(&source.key)));
    }
    let (shown, pager) = paged(&troubles, query, ("causes", CAUSES), "cause");
    let decisions = decisions(cx.overview, full_name);
    let paused = cx.overview.members.values().filter(|it| it.status.suspended || it.status.frozen.is_some());
    let paused: Vec<&str> = paused.map(|member| member.name.as_str()).collect();
    let body = html! {
        (headline(cx, &summary))
        @if !cx.overview.sources.is_empty() { (filters(cx, is_filtered)) }
        @if !troubles.is_empty() {
            section #troubles { h2 { "Causes" } div.card { @for (index, it) in shown.iter().enumerate() { (trouble(cx, it, index == 0)) } } (pager) }
        }
        (super::inventories::section(cx, false))
        @if !decisions.is_empty() {
            section #decisions {
                h2 { "Waiting for a decision" }
                div.card.padded { @for it in &decisions { p { (it.text) } (command("On the host", &format!("{}{}", it.command, cx.scene.host_flags))) } }
            }
        }
        @if !paused.is_empty() {
            p.notice #paused { (mark(Some(Severity::Suspended))) span { "Suspended or frozen: " (member_names(paused.into_iter(), 2 * NAMES)) } }
        }
        @match &filter {
            _ if cx.overview.sources.is_empty() => (nothing_yet(cx)),
            Err(why) => (empty("This filter cannot be read", html! { p.message { (why) } })),
            Ok(_) if sources.is_empty() => (empty("No source matches", html! { p { a href="./" { "Show all sources" } } })),
            Ok(filter) => section #sources { h2 { "Sources" } (grid(cx, &sources, filter)) },
        }
    };
    View::new(summary.headline, body)
}

fn headline(cx: &Context, summary: &Headline) -> Markup {
    html! {
        div.heading #heading {
            (mark(summary.severity))
            div {
                h1.when-served aria-live="polite" { (summary.headline) }
                h1.when-lost { "The present state is not known" }
                p.counts {
                    @for (severity, number) in &summary.sources {
                        a href=(link("", &[("state", severity.name())])) { (mark(Some(*severity))) b { (number) } " " (severity.name()) }
                    }
                    @if !cx.overview.members.is_empty() {
                        a href="./members" { b { (summary.ready_members) } " of " (count(cx.overview.members.len(), "member")) " Ready" }
                    }
                }
            }
        }
    }
}

fn filters(cx: &Context, is_filtered: bool) -> Markup {
    let query = cx.query;
    let namespaces: BTreeSet<&str> =
        cx.overview.sources.keys().map(|key| key.namespace()).filter(|it| !it.is_empty()).collect();
    let field = |key, label, hint, list: Option<&str>| {
        html! {
            label.wide[key == "q"] {
                span { (label) }
                input type="search" name=(key) value=(query.get(key)) placeholder=(hint) list=[list] autocomplete="off" spellcheck="false";
            }
        }
    };
    html! {
        form.filters #filters role="search" action="./" {
            (field("q", "Search", "name, version or reason", None))
            (field("namespace", "Namespace", "any", Some("namespaces")))
            (field("label", "Label", "team=shop", None))
            (field("members", "Members", "eu, or tier=prod", None))
            label {
                span { "State" }
                select name="state" {
                    option value="" { "any" }
                    option value="trouble" selected[query.get("state") == "trouble"] { "not ready" }
                    @for state in Severity::ALL.map(Severity::name) { option selected[query.get("state") == state] { (state) } }
                }
            }
            button.aside type="submit" tabindex="-1" { "Filter" }
            @if is_filtered { a.clear href="./" { "Clear" } }
            datalist #namespaces { @for namespace in namespaces.iter().take(SUGGESTIONS) { option value=(namespace) {} } }
            @for key in ["reason", "scope"].into_iter().filter(|key| !query.get(key).is_empty()) {
                input type="hidden" name=(key) value=(query.get(key));
            }
        }
    }
}

fn trouble(cx: &Context, trouble: &Trouble, is_first: bool) -> Markup {
    let (reason, scope) = (trouble.reason.as_str(), trouble.scope.as_str());
    html! {
        details class={ "trouble " (class(Some(trouble.severity))) } #{ "cause-" (Hash::of_parts([reason, scope]).short()) } open[is_first] {
            summary {
                (mark(Some(trouble.severity)))
                span.cause { b { (reason) } " " (scope) }
                span.quiet {
                    @if !trouble.members.is_empty() { "in " (some_of(&trouble.members, NAMES)) }
                }
                span.figures {
                    @if !trouble.sources.is_empty() { span { (count(trouble.sources.len(), "source")) } }
                    @if let Some(since) = trouble.since { span { "for " (elapsed(since, cx.now)) } }
                }
            }
            div.inside {
                @if let Some(message) = trouble.messages.first() { p.message { (message) } }
                dl {
                    @if !trouble.sources.is_empty() {
                        dt { "Holds" }
                        dd {
                            @for (index, key) in trouble.sources.iter().take(NAMES).enumerate() { @if index > 0 { ", " } a href=(source_link(key)) { (full_name(key)) } }
                            @if trouble.sources.len() > NAMES { ", " a href=(link("", &[("reason", reason), ("scope", scope)])) { "all " (trouble.sources.len()) } }
                        }
                    }
                    @if !trouble.members.is_empty() { dt { "In" } dd { (member_names(trouble.members.iter().copied(), 2 * NAMES)) } }
                }
                (cure(cx, trouble))
            }
        }
    }
}

/// The advice for the first case of it.
fn cure(cx: &Context, trouble: &Trouble) -> Markup {
    let (findings, member) = explain::cause(trouble, cx.overview, |source| cx.around(source), &cx.scene.host_flags);
    let commands = explain::steps(&findings, member, &cx.scene.host_flags);
    html! {
        @if let Some(first) = findings.first() {
            dl { @if !first.subject.is_empty() { dt { "About" } dd { code { (first.subject) } } } (advice(first)) }
        }
        (steps(&commands, member))
        @if let Some((key, _)) = trouble.case.filter(|_| !commands.is_empty() && (trouble.sources.len() > 1 || trouble.members.len() > 1)) {
            p.hint { "That is the case of " (full_name(key)) " in " (member) ". The view of each source and member has its own." }
        }
        @if commands.is_empty() { (command("For more", &format!("fedsync explain {}{}", trouble.example, cx.scene.host_flags))) }
    }
}

fn nothing_yet(cx: &Context) -> Markup {
    let flags = &cx.scene.host_flags;
    html! {
        section.empty #empty {
            @if cx.overview.members.is_empty() && cx.overview.audience() == Audience::Operator {
                h2 { "No member is registered" }
                p { "Is fedsync running? This adds a cluster:" }
                (command("On the host", &format!("fedsync join NAME --member-context CONTEXT --register{flags}")))
            } @else {
                h2 { "Nothing is federated" @if let Some(namespace) = &cx.scene.namespace { " in the namespace " (namespace) } }
                p { "Apply a source to the host, and it appears here." }
                (command("On the host", &format!("kubectl apply -f source.yaml{flags}")))
            }
        }
    }
}
