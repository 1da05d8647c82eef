//! Settle: the last of the three steps.

pub(super) mod allowance;
mod closing;
pub(super) mod settlement;
pub(super) mod usage_reader;
