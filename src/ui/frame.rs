//! What stands around every view: the way to the others, and whether the page can be believed.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, html};

use super::{
    parts::mark,
    query::{Query, link},
    scene::{LoadState, Scene, View},
};
use crate::view::{Leader, Overview, Severity, decisions::refused_config};

/// The view, the one below it, and its name.
const TABS: [(&str, &str, &str); 3] =
    [("", "source", "Fleet"), ("members", "member", "Members"), ("definitions", "definition", "Definitions")];

pub fn frame(scene: &Scene, query: &Query, view: &View, now: Timestamp) -> Markup {
    let overview = if let LoadState::Read(overview) = &scene.picture { Some(overview) } else { None };
    let doubt = overview.and_then(|overview| overview.doubt(now));
    let is_live = overview.is_some() && doubt.is_none();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { @if doubt.is_some() { "Not live" } @else { (view.title) } " · fedsync" }
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href="page.css";
                script type="module" src="page.js" {}
            }
            body.stale[doubt.is_some()] {
                a.skip href="#main" { "Skip to the content" }
                header.bar {
                    a.brand href="./" { img src="icon.svg" alt="" width="22" height="22"; "fedsync" }
                    nav aria-label="Views" {
                        @for (list, single, name) in TABS {
                            @let is_here = query.view == list || query.view == single;
                            a href=(link(list, &[])) aria-current=[is_here.then_some("page")] { (name) }
                        }
                    }
                    span.where { (scene.host) @if let Some(namespace) = &scene.namespace { " · namespace " (namespace) } }
                    span.pulse.live[is_live].when-served { @if is_live { "Live" } @else { "Not live" } }
                    span.pulse.when-lost { "Not live" }
                }
                div.banner.when-lost #lost role="alert" {
                    b { "This page has lost " code { "fedsync ui" } ". " }
                    "What it shows is old. Start the command again, and open the URL that it prints."
                }
                noscript { div.banner { "Without scripts this page does not update. Reload it to see the present state." } }
                div.when-served #doubt role="alert" {
                    @if let Some(why) = &doubt {
                        div.banner {
                            b { @if overview.is_some_and(|it| it.outage.is_some()) { "The host is lost. " } @else { "fedsync is not running. " } }
                            "This is how things last stood (" (why) ")."
                        }
                    }
                }
                main #main tabindex="-1" {
                    @if let Some(refusal) = overview.and_then(refused_config) {
                        p.notice #config { (mark(Some(Severity::Blocked))) span { (refusal) } }
                    }
                    (view.body)
                }
                footer { @if let Some(overview) = overview { (limits(overview)) } p { "Read-only. Press " kbd { "/" } " to search." } }
            }
        }
    }
}

/// What the page cannot see.
fn limits(overview: &Overview) -> Markup {
    html! {
        @if !overview.hidden.is_empty() {
            p { "Left out, since you may not list them: " (overview.hidden.join(", ")) "." }
        }
        @if overview.leader == Leader::Unknown {
            p { "This page sees no Lease of fedsync, so it cannot tell if fedsync stops. Statuses would then stand still." }
        }
    }
}
