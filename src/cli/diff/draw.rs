//! Draws the changes by source, and once for all the members where they are the same.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    change::{Action, Change, Section},
    fields::Field,
};
use crate::{
    cli::shared::terminal::Page,
    model::printable,
    view::{Tone, text::some_of},
};

pub fn draw(mut page: Page, sections: &[Section]) -> Page {
    for of_source in sections.chunk_by(|one, other| one.source == other.source) {
        let mut groups: Vec<(Vec<&str>, &Section)> = Vec::new();
        for section in of_source {
            let is_same = |other: &Section| {
                (&other.runs_in, &other.terms, &other.changes, &other.notes)
                    == (&section.runs_in, &section.terms, &section.changes, &section.notes)
            };
            match groups.iter_mut().find(|(_, other)| is_same(other)) {
                Some((members, _)) => members.push(&section.member),
                None => groups.push((vec![&section.member], section)),
            }
        }
        for (members, section) in groups {
            let terms =
                if section.terms.is_empty() { String::new() } else { format!(" ({})", section.terms.join("; ")) };
            page.gap();
            page.line(match section.runs_in.as_deref() {
                None => format!("{} in {}{terms}", section.source, some_of(members, 20)),
                Some([]) => format!("{} on the host", section.source),
                Some(members) => format!("{} on the host (it runs in {})", section.source, some_of(members, 20)),
            });
            section.changes.iter().for_each(|change| draw_change(&mut page, change));
            section.notes.iter().for_each(|note| page.line(format!("  note: {note}")));
        }
    }
    let mut totals: BTreeMap<Option<Action>, usize> = BTreeMap::new();
    for change in sections.iter().flat_map(|section| &section.changes) {
        *totals.entry(change.refusal.is_none().then_some(change.action)).or_default() += 1;
    }
    let totals = totals.iter().map(|(action, number)| match action {
        Some(action) => format!("{number} to {}", word(*action)),
        None => format!("{number} refused"),
    });
    let restarts = sections.iter().flat_map(|section| &section.changes).filter(|change| change.restarts_pods).count();
    let totals = totals.chain((restarts > 0).then(|| format!("{restarts} to restart"))).collect::<Vec<_>>().join(", ");
    page.gap();
    let is_partial = sections.iter().any(|section| section.runs_in.is_some());
    let unknown = if is_partial { "; not all that follows in members is known" } else { "" };
    page.line(if totals.is_empty() { "No changes.".into() } else { totals + unknown });
    page
}

fn word(action: Action) -> String {
    format!("{action:?}").to_lowercase()
}

fn draw_change(page: &mut Page, change: &Change) {
    let (tone, sign) = match change.action {
        Action::Create => (Tone::Good, '+'),
        Action::Change | Action::Adopt | Action::Orphan | Action::Handover => (Tone::Wait, '~'),
        Action::Delete | Action::Recreate => (Tone::Bad, '-'),
        Action::Fail => (Tone::Bad, '!'),
    };
    let from = change.from.as_ref().map(|source| format!(" from {source}")).unwrap_or_default();
    let restart = if change.restarts_pods { " (restarts its pods)" } else { "" };
    page.toned(tone, format!("  {sign} {} {}{from}{restart}", word(change.action), change.object).trim_end());
    if let Some(refusal) = &change.refusal {
        page.toned(Tone::Bad, format!("      ! {}: {}", refusal.reason, refusal.message));
    }
    change.fields.iter().for_each(|field| draw_field(page, field));
    if let Some(warning) = change.warning {
        page.toned(Tone::Wait, format!("      warning: {warning}"));
    }
}

fn draw_field(page: &mut Page, Field { path, old, new }: &Field) {
    let short = |value: &Value| printable(&value.to_string());
    match (old, new) {
        (Some(Value::String(old)), Some(Value::String(new))) if old.lines().count() > 1 || new.lines().count() > 1 => {
            page.line(format!("      ~ {path}:"));
            draw_lines(page, old, new);
        }
        (Some(old), Some(new)) => page.line(format!("      ~ {path}: {} -> {}", short(old), short(new))),
        (Some(old), None) => page.line(format!("      - {path}: {}", short(old))),
        (None, Some(new)) => page.line(format!("      + {path}: {}", short(new))),
        (None, None) => {}
    }
}

/// A text such as a config file: the lines between the first and the last that differ.
fn draw_lines(page: &mut Page, old: &str, new: &str) {
    let (mut old, mut new) = (old.split('\n').peekable(), new.split('\n').peekable());
    while old.peek().is_some() && old.peek() == new.peek() {
        old.next();
        new.next();
    }
    let (mut old, mut new): (Vec<_>, Vec<_>) = (old.collect(), new.collect());
    while !old.is_empty() && old.last() == new.last() {
        old.pop();
        new.pop();
    }
    old.iter().for_each(|line| page.toned(Tone::Bad, format!("          - {line}")));
    new.iter().for_each(|line| page.toned(Tone::Good, format!("          + {line}")));
}
