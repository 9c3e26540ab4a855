//! Sources by members. However large the fleet, it shows one window of it, with the worst rows and columns first.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{
    parts::{ROWS, badge, class, mark, paged, sign, version},
    query::{member_link, source_link},
    scene::Context,
};
use crate::view::{Severity, SourceView, filter::Filter, names::full_name, rollout::stage};

const COLUMNS: usize = 20;
/// Up to this many members, a cell has room for words.
const WORDY_COLUMNS: usize = 6;

pub fn grid(cx: &Context, sources: &[(Severity, &SourceView)], filter: &Filter) -> Markup {
    let (rows, row_pager) = paged(sources, cx.query, ("page", ROWS), "source");
    let mut worst: BTreeMap<&str, Severity> = BTreeMap::new();
    for (source, entry) in rows.iter().flat_map(|(_, source)| source.status.clusters.iter().map(move |it| (source, it)))
    {
        let severity = source.standing_in(entry).0;
        worst.entry(&entry.name).and_modify(|known| *known = severity.min(*known)).or_insert(severity);
    }
    let mut members: Vec<&str> = worst.keys().copied().filter(|name| filter.admits_member(name, cx.overview)).collect();
    // Columns that all fit stay where they are when one turns bad.
    if members.len() > COLUMNS {
        members.sort_by_key(|name| worst.get(name));
    }
    let (columns, column_pager) = paged(&members, cx.query, ("columns", COLUMNS), "member");
    let is_wordy = members.len() <= WORDY_COLUMNS;
    html! {
        div.scroll tabindex="0" role="region" aria-label="Sources by members" {
            table.grid.dense[!is_wordy] {
                thead { tr {
                    th scope="col" { "Source" } th scope="col" { "Status" } th.number scope="col" { "Ready" }
                    @if !is_wordy { th scope="col" { "Version" } }
                    @for name in columns { th.member scope="col" { a href=(member_link(name)) title=(name) { (name) } } }
                } }
                tbody { @for (severity, source) in rows { (row(cx, *severity, source, columns, is_wordy)) } }
            }
        }
        div.below {
            p.legend {
                @for severity in Severity::ALL { span { (mark(Some(severity))) (severity.name()) } }
                span { i.mark.none aria-hidden="true" { "–" } "not placed" }
            }
            (column_pager) (row_pager)
        }
    }
}

fn row(cx: &Context, severity: Severity, source: &SourceView, columns: &[&str], is_wordy: bool) -> Markup {
    let status = &source.status;
    html! {
        tr id={ "row-" (source.key) } {
            th scope="row" { a href=(source_link(&source.key)) { (full_name(&source.key)) } }
            td {
                (badge(severity, source.word()))
                @if let Some(stage) = stage(status, cx.now).filter(|it| it != "done") { " " span.label { (stage) } }
            }
            td.number { (status.totals.ready) "/" (status.totals.clusters) }
            @if !is_wordy { td { (version(source.version_of(status.target_revision()), status.target_revision())) } }
            @for name in columns {
                @match source.entry(name).map(|entry| (entry, source.standing_in(entry))) {
                    None => td.cell { i.mark.none role="img" aria-label="not placed" { "–" } },
                    Some((entry, (severity, word))) => td.cell {
                        @let is_ready = severity == Severity::Ready;
                        i class={ "mark " (class(Some(severity))) } role="img" title=(word) { (sign(Some(severity))) }
                        @if is_wordy {
                            (version(source.version_of(&entry.revision), &entry.revision))
                            // The row has said the source's own reason.
                            @if !is_ready && word != source.word() { span.quiet { (word) } }
                        }
                    },
                }
            }
        }
    }
}
