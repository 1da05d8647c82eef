//! Settling a charge without having kept its [`Allowance`].

use serde::{Deserialize, Serialize};

use super::charge::Resolution;
use super::settle::allowance::Allowance;
use crate::store::{self, Adjustment, Mode, Settling};

/// Plain data that stands for an [`Allowance`]. Its serialized form is opaque, and means something
/// only to the limiter that gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt([u64; 6]);

impl Allowance {
    /// What [`Resolution::settle`] takes in its place, for a caller that can't say when it is
    /// done with one, as in a language that collects garbage.
    ///
    /// It is `None` unless units were spent in just one tier, which has no `count`, `spends` or
    /// slots.
    pub fn receipt(&self) -> Option<Receipt> {
        let [tier] = &self.0.tiers[..] else { return None };
        let receipt = tier.outcome.receipt.filter(|_| !tier.settings().awaits_response())?;
        let [units, due, at, owed, local] = receipt.to_numbers();
        Some(Receipt([tier.tier.counters.id() as u64, units, due, at, owed, local]))
    }
}

impl Resolution {
    /// Settles the same call's earlier charge at `units`, as [`Allowance::settle`] would have.
    /// Use a [receipt](Allowance::receipt) once, and only with the limiter that gave it. Nothing
    /// happens if a reload has since replaced the counter.
    pub fn settle(self, receipt: Receipt, units: u32) -> Settling {
        let Receipt([counters, numbers @ ..]) = receipt;
        let claim =
            self.record.tiers.iter().find(|claim| claim.tier.counters.id() as u64 == counters);
        let (Some(claim), receipt @ Some(_)) = (claim, store::Receipt::from_numbers(numbers))
        else {
            return Settling::default();
        };
        self.record.settle(&[Adjustment { charge: claim.charge(Mode::Spend), receipt, units }])
    }
}
