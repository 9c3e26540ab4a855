//! Narrows the sources and members to those that somebody looks for.

use std::collections::BTreeSet;

use super::{names::full_name, objects::SourceView, overview::Overview, selector::selector, severity::Severity};
use crate::api::LabelSelector;

/// The default admits everything.
#[derive(Default)]
pub struct Filter {
    /// Each is in the source's name, version, revision or reasons, in any case.
    words: Vec<String>,
    namespace: String,
    labels: LabelSelector,
    /// Empty for any.
    standings: Vec<Severity>,
    members: Option<MemberFilter>,
}

enum MemberFilter {
    Name(String),
    Labels(LabelSelector),
}

/// What was typed. An empty one narrows nothing.
#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    pub search: &'a str,
    pub namespace: &'a str,
    /// A selector.
    pub label: &'a str,
    /// One of [`Severity::name`], or `trouble` for all but Ready.
    pub state: &'a str,
    /// Part of a name, or a selector with an operator.
    pub members: &'a str,
}

impl Filter {
    /// An error names the term and the cause.
    pub fn new(terms: Terms<'_>) -> Result<Self, String> {
        let read = |field: &str, text: &str| selector(text).map_err(|why| format!("{field}: {why}"));
        let standings: Vec<Severity> = match terms.state {
            "" => Vec::new(),
            "trouble" => Severity::ALL.into_iter().filter(|it| *it != Severity::Ready).collect(),
            state => {
                vec![Severity::ALL.into_iter().find(|it| it.name() == state).ok_or("State: choose one of the list")?]
            }
        };
        let members = match terms.members.trim() {
            "" => None,
            text if text.contains(['=', '!', '(']) => Some(MemberFilter::Labels(read("Members", text)?)),
            text => Some(MemberFilter::Name(text.to_lowercase())),
        };
        Ok(Self {
            words: terms.search.split_whitespace().map(str::to_lowercase).collect(),
            namespace: terms.namespace.trim().into(),
            labels: if terms.label.trim().is_empty() { LabelSelector::default() } else { read("Label", terms.label)? },
            standings,
            members,
        })
    }

    pub fn admits_member(&self, name: &str, overview: &Overview) -> bool {
        match &self.members {
            None => true,
            Some(MemberFilter::Name(part)) => name.contains(part),
            Some(MemberFilter::Labels(labels)) => {
                overview.members.get(name).is_some_and(|member| labels.matches(&member.status.labels))
            }
        }
    }

    /// The worst first, and then by name.
    pub fn sources<'a>(&self, overview: &'a Overview) -> Vec<(Severity, &'a SourceView)> {
        let all = overview.sources.values().map(|source| (source.severity(), &**source));
        let mut found: Vec<_> = all.filter(|(severity, source)| self.admits(*severity, source, overview)).collect();
        found.sort_by_key(|(severity, _)| *severity);
        found
    }

    fn admits(&self, severity: Severity, source: &SourceView, overview: &Overview) -> bool {
        let status = &source.status;
        let has_words = || {
            let text = [&full_name(&source.key), &*status.version, &status.revision, source.word()].join(" ");
            let reasons =
                status.clusters.iter().flat_map(|it| it.problems().iter().map(|it| it.reason).chain(it.reason));
            let text = BTreeSet::from_iter(reasons).iter().fold(text, |text, it| format!("{text} {it}")).to_lowercase();
            self.words.iter().all(|word| text.contains(word))
        };
        (self.standings.is_empty() || self.standings.contains(&severity))
            && (self.namespace.is_empty() || source.key.namespace() == self.namespace)
            && self.labels.matches(&source.labels)
            && (self.words.is_empty() || has_words())
            && (self.members.is_none() || status.clusters.iter().any(|it| self.admits_member(&it.name, overview)))
    }
}
