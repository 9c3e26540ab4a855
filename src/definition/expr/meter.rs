//! The budget that all evaluation draws on.

use super::value::{Fault, Val, too_deep};
use crate::definition::limits::{EVALUATION_STEPS, EXPRESSION_STEPS, STEP_BYTES, VALUE_DEPTH, VALUE_SIZE};

/// Counts the steps of one evaluation.
#[derive(Debug, Default)]
pub struct Meter {
    used: usize,
    /// The count at which the running expression has had its share.
    expression_end: Option<usize>,
}

impl Meter {
    pub fn with_left(steps: usize) -> Self {
        Self { used: EVALUATION_STEPS.saturating_sub(steps), expression_end: None }
    }

    pub fn left(&self) -> usize {
        EVALUATION_STEPS - self.used
    }

    pub(super) fn begin_expression(&mut self) {
        self.expression_end = Some(self.used + EXPRESSION_STEPS);
    }

    pub(super) fn end_expression(&mut self) {
        self.expression_end = None;
    }

    /// Pays for work before it is done. Refused work costs only what was left of the expression's
    /// share, so one greedy expression leaves room for the other resources.
    pub fn pay(&mut self, steps: usize) -> Result<(), Fault> {
        let used = self.used.saturating_add(steps);
        let end = self.expression_end.map_or(EVALUATION_STEPS, |end| end.min(EVALUATION_STEPS));
        self.used = used.min(end);
        if used <= end {
            Ok(())
        } else if end < EVALUATION_STEPS {
            Err(Fault::Limit(format!("the expression takes more than {EXPRESSION_STEPS} steps")))
        } else {
            Err(Fault::Limit(format!("the whole render takes more than {EVALUATION_STEPS} steps")))
        }
    }

    pub fn pay_bytes(&mut self, bytes: usize) -> Result<(), Fault> {
        self.pay(bytes / STEP_BYTES)
    }

    /// Pays for a value that was just built. Parts may be shared, so its full size is checked
    /// too: that is what comparing or printing it would walk.
    pub fn admit(&mut self, value: Val) -> Result<Val, Fault> {
        self.pay(value.own_size())?;
        check_size(value.size())?;
        if value.depth() > VALUE_DEPTH {
            return Err(too_deep());
        }
        Ok(value)
    }

    /// Pays for `size` steps of output, and adds them to the `total` of one object.
    pub fn output(&mut self, size: usize, total: &mut usize) -> Result<(), Fault> {
        *total = total.saturating_add(size);
        check_size(*total)?;
        self.pay(size)
    }

    pub fn is_spent(&self) -> bool {
        self.used >= EVALUATION_STEPS
    }
}

fn check_size(size: usize) -> Result<(), Fault> {
    if size > VALUE_SIZE {
        return Err(Fault::Limit(format!("the value is larger than {VALUE_SIZE} steps")));
    }
    Ok(())
}
