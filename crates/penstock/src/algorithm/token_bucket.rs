use super::{Meter, Quota};
use crate::time::Millis;

/// A debt that drains at the limit's rate.
///
/// One unit is `window` shares, and `limit` shares drain each millisecond, so nothing is rounded.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TokenBucket {
    /// Shares owed at the instant `at`.
    owed: u64,
    at: Millis,
    /// The limit last seen. Time before a change of limit drains at the old one.
    rate: u32,
}

impl TokenBucket {
    fn drained_at(&self, shares: u64) -> Millis {
        self.at + shares.div_ceil(u64::from(self.rate.max(1)))
    }
}

impl Meter for TokenBucket {
    fn advance(&mut self, quota: Quota, now: Millis) {
        let drained = now.saturating_sub(self.at).saturating_mul(self.rate.into());
        self.owed = self.owed.saturating_sub(drained);
        self.at = self.at.max(now);
        // At a limit of 0 the old debt still has to end.
        if quota.limit > 0 {
            self.rate = quota.limit;
        }
    }

    fn used(&self, quota: Quota) -> u32 {
        u32::try_from(self.owed.div_ceil(quota.window)).unwrap_or(u32::MAX)
    }

    fn falls_to(&self, units: u32, quota: Quota, _: Millis) -> Millis {
        self.drained_at(self.owed.saturating_sub(u64::from(units) * quota.window))
    }

    fn spend(&mut self, cost: u32, quota: Quota, _: Millis) -> Millis {
        self.owed += u64::from(cost) * quota.window;
        self.expires_at()
    }

    fn refund(&mut self, cost: u32, mark: Millis, quota: Quota, now: Millis) {
        let still_out = mark.saturating_sub(now).saturating_mul(self.rate.into());
        self.owed = self.owed.saturating_sub(still_out.min(u64::from(cost) * quota.window));
    }

    fn expires_at(&self) -> Millis {
        if self.owed == 0 { 0 } else { self.drained_at(self.owed) }
    }
}
