//! Lets a caller share one bound on work among many evaluations.

use super::expr::Meter;

/// The steps of one render, for a caller that evaluates more than once in it.
#[derive(Debug, Default)]
pub struct Budget(pub(super) Meter);

impl Budget {
    /// With at most this many steps, for a caller that gives up once they are spent.
    pub fn of(steps: usize) -> Self {
        Self(Meter::with_left(steps))
    }

    pub fn left(&self) -> usize {
        self.0.left()
    }

    /// Whether every further evaluation would fail.
    pub fn is_spent(&self) -> bool {
        self.0.is_spent()
    }
}
