//! Whether anything is wrong, in one line.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    decisions::{decisions, refused_config},
    inventories,
    names::full_name,
    overview::Overview,
    severity::Severity,
    text::count,
    troubles::Trouble,
};

pub struct Headline {
    /// `None` if nothing can be said: the picture is in doubt, or empty.
    pub severity: Option<Severity>,
    pub headline: String,
    /// How many sources stand so.
    pub sources: BTreeMap<Severity, usize>,
    pub ready_members: usize,
}

/// It is `Ready` only if everything is, and nothing waits for a person.
pub fn summary(overview: &Overview, troubles: &[Trouble], now: Timestamp) -> Headline {
    let mut sources = BTreeMap::new();
    overview.sources.values().for_each(|source| *sources.entry(source.severity()).or_default() += 1);
    let number = |severities: &[Severity]| severities.iter().filter_map(|it| sources.get(it)).sum::<usize>();
    let (total, held) = (overview.sources.len(), number(&[Severity::Failed, Severity::Blocked]));
    let share = |part: usize, one: &str, many: &str| {
        format!("{part} of {} {}", count(total, "source"), if part == 1 { one } else { many })
    };
    let faults = || troubles.iter().map(|it| it.severity).filter(|it| *it <= Severity::Blocked);
    let unsure =
        overview.members.values().filter(|it| it.is_registered() && it.severity().0 == Severity::Waiting).count();
    let (severity, headline) = if overview.doubt(now).is_some() {
        (None, "The present state is not known".into())
    } else if held > 0 {
        (sources.keys().next().copied(), share(held, "is held back", "are held back"))
    } else if let Some(worst) = faults().min() {
        (Some(worst), format!("{} to see to", count(faults().count(), "trouble")))
    } else if refused_config(overview).is_some() {
        (Some(Severity::Blocked), "The config file is refused".into())
    } else if let Some(fault) = inventories::headline(overview) {
        (Some(Severity::Blocked), fault)
    } else if !decisions(overview, full_name).is_empty() {
        (Some(Severity::Waiting), "Some copies wait for a decision".into())
    } else if let waiting @ 1.. = number(&[Severity::Waiting]) {
        (Some(Severity::Waiting), share(waiting, "is not Ready yet", "are not Ready yet"))
    } else if let suspended @ 1.. = number(&[Severity::Suspended]) {
        (Some(Severity::Suspended), share(suspended, "is suspended", "are suspended"))
    } else if unsure > 0 {
        (Some(Severity::Waiting), format!("No answer yet from {}", count(unsure, "member")))
    } else {
        match total {
            0 => (None, "No sources yet".into()),
            1 => (Some(Severity::Ready), "The one source is Ready".into()),
            _ => (Some(Severity::Ready), format!("All {total} sources are Ready")),
        }
    };
    let ready_members = overview.members.values().filter(|it| it.severity().0 == Severity::Ready).count();
    Headline { severity, headline, sources, ready_members }
}
