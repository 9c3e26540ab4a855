//! Notes which of a source's rules a render has used, so as to warn of those that do nothing.

use std::collections::{BTreeMap, HashSet};

use super::rules::Rules;
use crate::api::Target;

/// One of the settings that hold rules.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum RuleList {
    Overrides,
    CreateOnly,
    Health,
}

#[derive(Default)]
pub struct RuleUse<'a> {
    /// The rules that have found a target, by list and position.
    matched: HashSet<(RuleList, usize)>,
    /// For each `createOnly` rule and path, whether some target has the field.
    paths_set: BTreeMap<(usize, &'a str), bool>,
}

impl RuleList {
    fn field(self) -> &'static str {
        match self {
            Self::Overrides => "overrides",
            Self::CreateOnly => "createOnly",
            Self::Health => "health",
        }
    }
}

impl<'a> RuleUse<'a> {
    pub fn note_match(&mut self, list: RuleList, index: usize) {
        self.matched.insert((list, index));
    }

    /// A target of the `createOnly` rule at `index` has the field at `path`, or not.
    pub fn note_path(&mut self, index: usize, path: &'a str, is_set: bool) {
        *self.paths_set.entry((index, path)).or_default() |= is_set;
    }

    /// `overrides` are the positions of those for this cluster.
    pub fn warnings(&self, rules: &Rules, overrides: &[usize]) -> Vec<String> {
        let field = &rules.field;
        let unset = self.paths_set.iter().filter(|(_, is_set)| !**is_set).map(|((index, path), _)| {
            format!("{field}.createOnly[{index}]: no object sets {path}, so it protects nothing")
        });
        let overrides = overrides.iter().map(|at| (RuleList::Overrides, *at, &rules.overrides[*at].target));
        let create_only = rules.create_only.iter().enumerate().map(|(at, it)| (RuleList::CreateOnly, at, &it.target));
        let health = rules.health.iter().enumerate().map(|(at, it)| (RuleList::Health, at, &it.target));
        let unmatched = overrides
            .chain(create_only)
            .chain(health)
            .filter(|(list, index, target)| !self.matched.contains(&(*list, *index)) && **target != Target::default())
            .map(|(list, index, _)| format!("{field}.{}[{index}].target matches no object", list.field()));
        unset.chain(unmatched).collect()
    }
}
