//! The pieces that several views are made of.

use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    query::{Query, member_link},
    scene::View,
};
use crate::{
    api::{CopySet, Labels, marks},
    view::{
        Severity,
        explain::{Finding, Place, Step},
        text::{age, count},
    },
};

/// How many rows a table has at a time.
pub const ROWS: usize = 40;

/// Each standing has a sign of its own, so that none is told by colour alone. `None` is unknown.
pub fn sign(severity: Option<Severity>) -> &'static str {
    match severity {
        Some(Severity::Failed) => "✕",
        Some(Severity::Blocked) => "!",
        Some(Severity::Waiting) => "⋯",
        Some(Severity::Suspended) => "‖",
        Some(Severity::Ready) => "✓",
        None => "?",
    }
}

pub fn class(severity: Option<Severity>) -> &'static str {
    severity.map_or("unknown", Severity::name)
}

pub fn mark(severity: Option<Severity>) -> Markup {
    html! { i class={ "mark " (class(severity)) } aria-hidden="true" { (sign(severity)) } }
}

pub fn badge(severity: Severity, word: &str) -> Markup {
    html! { span.badge { (mark(Some(severity))) (word) } }
}

/// How long ago, with the time itself on hover.
pub fn elapsed(since: Timestamp, now: Timestamp) -> Markup {
    html! { time datetime=(format!("{since:.0}")) title=(format!("{since:.0}")) { (age(since, now)) } }
}

/// The title of a view of one thing.
pub fn heading(severity: Option<Severity>, title: &str, below: Markup) -> Markup {
    html! { div.heading #heading { (mark(severity)) div { h1 { (title) } p.quiet { (below) } } } }
}

pub fn empty(title: &str, next: Markup) -> Markup {
    html! { section.empty #empty { h1 { (title) } (next) } }
}

pub fn missing(title: &str, next: &str) -> View {
    let body = empty(title, html! { p { (next) } p { a href="./" { "Back to the fleet" } } });
    View { is_found: false, ..View::new("Not found", body) }
}

pub fn command(place: &str, text: &str) -> Markup {
    html! {
        div.command {
            span.place { (place) }
            code { (text) }
            button.copy type="button" aria-label={ "Copy: " (text) } { "Copy" }
        }
    }
}

pub fn steps(steps: &[Step], member: &str) -> Markup {
    html! {
        @for step in steps {
            @match step.on {
                _ if step.command.starts_with("fedsync approve-deletes") => (command("Only to delete", &step.command)),
                Place::Host => (command("On the host", &step.command)),
                Place::Member => (command(&format!("In {member}"), &step.command)),
            }
        }
        @if steps.iter().any(|step| step.on == Place::Member) { p.hint { "Give each kubectl the " code { "--context" } " of " (member) "." } }
    }
}

/// What is wrong, what ends it, and how to fix it.
pub fn finding(finding: &Finding, now: Timestamp) -> Markup {
    html! {
        div.finding {
            p.what {
                (badge(finding.severity, finding.reason.as_str()))
                @if !finding.subject.is_empty() { code { (finding.subject) } }
                @if let Some(since) = finding.since { span.quiet { "for " (elapsed(since, now)) } }
            }
            @if !finding.message.is_empty() { p.message { (finding.message) } }
            dl {
                @if !finding.holds.is_empty() { dt { "Holds" } dd { (finding.holds) } }
                (advice(finding))
            }
        }
    }
}

/// Terms of a description list. What a terminal shows in backquotes is code here.
pub fn advice(finding: &Finding) -> Markup {
    let prose = |text: &str| {
        html! {
            @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } }
        }
    };
    html! { dt { "Retry" } dd { (prose(finding.retry)) } dt { "Fix" } dd { @for line in &finding.fix { div { (prose(line)) } } } }
}

pub fn copies(set: &CopySet) -> Markup {
    html! {
        ul.copies {
            @for copy in &set.objects {
                li { code { (copy.object) } span.quiet { @if copy.member.is_empty() { " of " (copy.owner) } @else { " in " (copy.member) } } }
            }
            @if let more @ 1.. = (set.count as usize).saturating_sub(set.objects.len()) { li.quiet { "and " (more) " more" } }
        }
    }
}

pub fn labels(labels: &Labels) -> Markup {
    html! { @for (key, value) in labels.iter().filter(|(key, _)| *key != marks::CLUSTER) { span.label { (key) "=" (value) } " " } }
}

/// The first few as links.
pub fn member_names<'a>(mut names: impl Iterator<Item = &'a str>, most: usize) -> Markup {
    html! {
        @for (index, name) in names.by_ref().take(most).enumerate() { @if index > 0 { ", " } a href=(member_link(name)) { (name) } }
        @if let more @ 1.. = names.count() { " and " (more) " more" }
    }
}

/// What people call a revision, short enough for a cell: an image by its tag.
pub fn version(version: &str, revision: &str) -> Markup {
    let tag = version.rsplit('/').next().unwrap_or_default();
    // A bare number would read as a count.
    let short = tag.rsplit(':').next().filter(|it| !tag.contains('@') && it.parse::<u32>().is_err()).unwrap_or(tag);
    html! {
        @if !version.is_empty() { span.version title={ (version) ", revision " (revision) } { (if short.is_empty() { version } else { short }) } }
        @else if !revision.is_empty() { span.version.quiet title="The revision" { (revision) } }
    }
}

/// A table that scrolls by itself on a narrow screen, also by keyboard.
pub fn table(name: &str, columns: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll tabindex="0" role="region" aria-label=(name) {
            table { thead { tr { @for column in columns { th scope="col" { (column) } } } } tbody { (rows) } }
        }
    }
}

/// A form of one field, which keeps the view's `name`.
pub fn search(query: &Query, key: &str, label: &str) -> Markup {
    html! {
        form.filters role="search" action={ "./" (query.view) } {
            @if !query.get("name").is_empty() { input type="hidden" name="name" value=(query.get("name")); }
            label.wide { span { (label) } input type="search" name=(key) value=(query.get(key)) autocomplete="off" spellcheck="false"; }
        }
    }
}

/// The part of `all` that the URL's `key` asks for, and the links to the parts beside it.
pub fn paged<'a, T>(all: &'a [T], query: &Query, (key, size): (&str, usize), noun: &str) -> (&'a [T], Markup) {
    let pages = all.len().div_ceil(size).max(1);
    let page = query.get(key).parse().unwrap_or(1).clamp(1, pages);
    let shown = all.chunks(size).nth(page - 1).unwrap_or_default();
    let to = |page: usize| query.with(&[(key, &page.to_string())]);
    let first = (page - 1) * size;
    let links = html! {
        @if pages > 1 {
            nav.pager #(key) aria-label={ "Pages of " (noun) "s" } {
                span.quiet { (first + 1) "–" (first + shown.len()) " of " (count(all.len(), noun)) }
                @if page > 1 { a href=(to(page - 1)) rel="prev" { "Previous" } }
                @if page < pages { a href=(to(page + 1)) rel="next" { "Next" } }
            }
        }
    };
    (shown, links)
}
