//! The advice for a cause that holds back many: that of its first case.

use super::{
    advice::Case,
    finding::Finding,
    member,
    source::{self, ExplainInputs},
};
use crate::{
    api::Reason,
    view::{MemberView, Overview, SourceView, troubles::Trouble},
};

/// The findings, and the member that their commands are for.
pub fn explain<'a>(
    trouble: &Trouble<'a>,
    overview: &'a Overview,
    around: impl Fn(&SourceView) -> ExplainInputs<'a>,
    host_flags: &str,
) -> (Vec<Finding>, &'a str) {
    let is_it = |finding: &Finding| finding.reason == trouble.reason && finding.scope == trouble.scope;
    if let Some((key, name)) = trouble.case
        && let Some(source) = overview.sources.get(key)
        && let Some(chosen) = source::explain_in(source, name, &around(source))
    {
        return (chosen.findings().filter(|it| is_it(it)).cloned().collect(), name);
    }
    if let Some(source) = trouble.sources.first().and_then(|key| overview.sources.get(key)) {
        let explained = source::explain(source, &around(source));
        let held = explained.held_deletes.map(|held| held.finding).filter(|_| trouble.reason == Reason::DeletesHeld);
        return (Vec::from_iter(held.or(explained.finding)), "");
    }
    match trouble.members.first().and_then(|name| overview.members.get(*name)) {
        Some(found) => {
            let findings = member::explain(MemberView::clone(found), host_flags).findings;
            (findings.into_iter().filter(is_it).collect(), &found.name)
        }
        None => (vec![Case::new(trouble.reason, "").finding()], ""),
    }
}
