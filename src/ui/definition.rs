//! The definitions, and one definition: its instances, and how far its last change has spread.

use maud::{Markup, html};

use super::{
    parts::{ROWS, badge, command, elapsed, empty, heading, missing, paged, search, table, version},
    query::{definition_link, source_link},
    scene::{Context, View},
};
use crate::{
    api::FEDERATED_DEFINITION,
    view::{
        DefinitionView,
        filter::{Filter, Terms},
        names::full_name,
        rollout::stage,
        text::count,
    },
};

pub fn list(cx: &Context) -> View {
    let all: Vec<_> = cx.overview.definitions.values().collect();
    let (rows, pager) = paged(&all, cx.query, ("page", ROWS), "definition");
    View::new(
        "Definitions",
        match rows {
            [] if cx.overview.hides(FEDERATED_DEFINITION) => forbidden(),
            [] => empty(
                "There is no definition",
                html! {
                    p { "A FederatedDefinition gives teams a kind of their own. Apply one to the host, and it appears here." }
                    (command("On the host", &format!("kubectl apply -f definition.yaml{}", cx.scene.host_flags)))
                },
            ),
            _ => html! {
                h1 { "Definitions" }
                (table("Definitions", &["Definition", "Status", "Serves", "At its revision"], html! {
                    @for definition in rows {
                        @let (severity, word) = definition.severity();
                        tr {
                            th scope="row" { a href=(definition_link(&definition.name)) { "fd/" (definition.name) } }
                            td { (badge(severity, word)) }
                            td { code { (definition.status.crd) } }
                            td { (spread(definition)) }
                        }
                    }
                }))
                (pager)
            },
        },
    )
}

pub fn view(cx: &Context) -> View {
    let name = cx.query.get("name");
    let Some(definition) = cx.overview.definitions.get(name) else {
        return match cx.overview.hides(FEDERATED_DEFINITION) {
            true => View::new("Definitions", forbidden()),
            false => missing(&format!("There is no definition {name}"), "It may have been deleted."),
        };
    };
    let ((severity, word), status) = (definition.severity(), &definition.status);
    let filter = Filter::new(Terms { search: cx.query.get("q"), ..Terms::default() }).unwrap_or_default();
    let (mut instances, served) = (filter.sources(cx.overview), definition.served());
    instances.retain(|(_, source)| served.as_ref().is_some_and(|it| it.kind == *source.key.kind()));
    let (rows, pager) = paged(&instances, cx.query, ("page", ROWS), "instance");
    View::new(
        format!("fd/{name}: {word}"),
        html! {
            (heading(Some(severity), &format!("fd/{name}"), html! {
                b.standing { (word) }
                @if !status.crd.is_empty() { " · serves " code { (status.crd) } }
                @if !status.revision.is_empty() { " · revision " code { (status.revision) } }
            }))
            @if let Some(ready) = definition.trouble() {
                section #trouble { div.card.padded {
                    p { (badge(severity, &ready.reason)) " " span.quiet { "for " (elapsed(ready.last_transition_time, cx.now)) } }
                    p.message { (ready.message) }
                    p { "Its instances' copies stay as they are. Edit the definition, and check it first:" }
                    (command("Anywhere", "fedsync validate definition.yaml"))
                } }
            }
            section #spread { h2 { "How far this revision has spread" } div.card.padded { (spread(definition)) } }
            section #instances {
                h2 { "Instances" }
                (search(cx.query, "q", "Search"))
                @if rows.is_empty() { p.quiet { "This page shows none. Apply an object of its kind to the host, and it appears here." } }
                @else {
                    (table("Instances", &["Instance", "Status", "Members at its revision", "Ready", "Version"], html! {
                        @for (severity, source) in rows {
                            @let own = &source.status;
                            tr id={ "row-" (source.key) } {
                                th scope="row" { a href=(source_link(&source.key)) { (full_name(&source.key)) } }
                                td { (badge(*severity, source.word())) @if let Some(stage) = stage(own, cx.now) { " " span.label { (stage) } } }
                                td { (own.clusters.iter().filter(|it| it.revision == own.revision).count()) "/" (own.totals.clusters) }
                                td { (own.totals.ready) "/" (own.totals.clusters) }
                                td { (version(&own.version, &own.revision)) }
                            }
                        }
                    }))
                }
                (pager)
            }
        },
    )
}

fn spread(definition: &DefinitionView) -> Markup {
    let (done, all) = (definition.status.updated_instances, definition.status.instances);
    html! { label.spread { progress value=(done) max=(all.max(1)) {} span { (done) " of " (count(all as usize, "instance")) } } }
}

fn forbidden() -> Markup {
    empty(
        "You may not list the definitions",
        html! {
            p { "Your own instances are in the " a href="./" { "fleet" } ". For more, ask the fleet's operators for the right to list and watch federateddefinitions.fedsync.io." }
        },
    )
}
