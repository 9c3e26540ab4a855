//! The inventories, and the entries in them that are not members.

use maud::{Markup, html};

use super::{
    parts::{badge, paged, table},
    scene::Context,
};
use crate::view::inventories::{inventories, severity_of};

const ENTRIES: usize = 20;

/// Unless `always`, it is there only if something is wrong.
pub fn section(cx: &Context, always: bool) -> Markup {
    let all = inventories(cx.overview);
    let mut refused: Vec<_> =
        all.iter().flat_map(|it| it.refused.iter().map(|entry| (entry, &it.status.name))).collect();
    refused.sort_by_key(|(entry, _)| entry.waiting);
    let is_wrong = all.iter().any(|it| it.fault().is_some()) || refused.iter().any(|(entry, _)| !entry.waiting);
    let (entries, pager) = paged(&refused, cx.query, ("refused", ENTRIES), "entry");
    html! {
        @if is_wrong || (always && !all.is_empty()) {
            section #inventories {
                h2 { "Inventories" }
                (table("Inventories", &["Inventory", "Status", "Type", "Members", "Refused", "Namespaces"], html! {
                    @for it in &all {
                        @let (severity, word) = it.standing();
                        tr {
                            th scope="row" { (it.status.name) }
                            td.wrap { (badge(severity, word)) @if let Some(fault) = it.fault() { p.message { (fault.message) } } }
                            td { (it.status.r#type) }
                            td { (it.members) }
                            td { (it.refused_count()) }
                            td.wrap { (it.status.namespaces.join(", ")) }
                        }
                    }
                }))
                @if !entries.is_empty() {
                    h2 { "Entries that are not members" }
                    (table("Entries that are not members", &["Entry", "Inventory", "Reason", "Message"], html! {
                        @for (entry, inventory) in entries {
                            tr {
                                th scope="row" { (entry.object) }
                                td { (inventory) }
                                td { (badge(severity_of(entry), &entry.reason)) }
                                td.wrap { (entry.message) }
                            }
                        }
                    }))
                    (pager)
                }
            }
        }
    }
}
