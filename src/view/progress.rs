//! How far the sources are from a condition that somebody waits for.

use super::{names::full_name, objects::SourceView, overview::Overview};
use crate::rules::HOOK_FAILED;

#[derive(Debug, PartialEq)]
pub enum Progress {
    Done,
    Failed(String),
    Going { arrived: usize, text: String },
}

/// `condition` is `Synced` or `Ready`.
pub fn progress(overview: &Overview, condition: &str) -> Progress {
    let describe = |source: &SourceView, kind| {
        let found = source.condition(kind).filter(|found| source.is_current() && !found.message.is_empty());
        let message = found.map(|found| format!(": {}", found.message)).unwrap_or_default();
        format!("{} is {}{message}", full_name(&source.key), source.word())
    };
    let behind: Vec<&SourceView> =
        overview.sources.values().map(|it| &**it).filter(|source| !source.is(condition)).collect();
    if let Some(failed) = behind.iter().find(|source| source.is("Stalled")) {
        return Progress::Failed(describe(failed, "Stalled"));
    }
    let has_failed_hook = |source: &&&SourceView| {
        source.is_current() && source.status.clusters.iter().any(|member| member.message.contains(HOOK_FAILED))
    };
    if let Some(failed) = behind.iter().find(has_failed_hook) {
        return Progress::Failed(describe(failed, condition));
    }
    let Some(worst) = behind.iter().min_by_key(|source| source.severity()) else { return Progress::Done };
    let (total, arrived) = (overview.sources.len(), overview.sources.len() - behind.len());
    Progress::Going { arrived, text: format!("{arrived}/{total} {condition}; {}", describe(worst, condition)) }
}
