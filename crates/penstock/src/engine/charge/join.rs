//! Two resolutions in one call to the store.

use std::sync::Arc;

use super::Resolution;
use crate::engine::decision::Reason;
use crate::engine::decision::tier_decision::TierDecision;
use crate::policy::Stacking;

impl Resolution {
    /// Adds the counters of a `later` resolution of the same limiter. They are charged in the same
    /// call, [in order](Stacking::InOrder): this one's units stay spent though `later` refuses.
    /// If either is screened or has a bad key, that is the answer for both.
    pub fn then(mut self, mut later: Self) -> Self {
        let record = &mut *self.record;
        if !Arc::ptr_eq(&record.rules.core, &later.record.rules.core) {
            record.reject_call("the resolutions belong to different limiters".to_owned());
        }
        match (record.reason, later.record.reason) {
            (Reason::Allowed, Reason::Allowed) => {}
            (Reason::Allowed, _) => return later,
            _ => return self,
        }
        for claim in later.record.tiers.drain(..) {
            if !record.tiers.iter().any(|own| own.is_same_counter(&claim)) {
                record.tiers.push(claim);
            }
        }
        record.tiers.sort_by_key(TierDecision::is_unlimited);
        record.stacking = Stacking::InOrder;
        self
    }
}
