//! What one render may cost, and which bodies it is to give.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
};

use crate::model::{ObjectKey, TreeLimits};

/// Costs are in bytes of trees that are built. This is the price of one step of an expression.
pub(super) const STEP_COST: usize = 64;

pub struct Effort<'a> {
    pub limits: TreeLimits,
    /// The render is given up rather than cost more than this.
    pub allowance: usize,
    /// The render is given up once this is set.
    pub abandoned: Option<&'a AtomicBool>,
    pub bodies: Bodies<'a>,
}

#[derive(Clone, Copy)]
pub enum Bodies<'a> {
    All,
    /// All, each without its JSON unless that is shared and so takes no memory.
    Hashes,
    /// These at least. Nothing else of the result is complete.
    Only(&'a BTreeSet<ObjectKey>),
}

impl Default for Effort<'_> {
    fn default() -> Self {
        Self { limits: TreeLimits::default(), allowance: usize::MAX, abandoned: None, bodies: Bodies::All }
    }
}

impl Effort<'_> {
    /// Pays for work before it is done. False from the moment that the render is given up.
    pub fn spend(&mut self, cost: usize) -> bool {
        self.allowance = self.allowance.saturating_sub(cost);
        !self.is_given_up()
    }

    pub fn is_given_up(&self) -> bool {
        self.allowance == 0 || self.abandoned.is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}

impl Bodies<'_> {
    pub(super) fn include(self, key: &ObjectKey) -> bool {
        !matches!(self, Self::Only(keys) if !keys.contains(key))
    }
}
