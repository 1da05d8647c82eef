use super::{Meter, Quota};
use crate::time::Millis;

/// Units in flight. They come back only when their requests end, which nobody can foretell,
/// so every wait is given as the tier's nominal window.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Concurrency {
    in_flight: u32,
}

impl Meter for Concurrency {
    fn advance(&mut self, _: Quota, _: Millis) {}

    fn used(&self, _: Quota) -> u32 {
        self.in_flight
    }

    fn falls_to(&self, _: u32, quota: Quota, now: Millis) -> Millis {
        now + quota.window
    }

    fn spend(&mut self, cost: u32, _: Quota, _: Millis) -> Millis {
        self.in_flight += cost;
        Millis::MAX
    }

    fn refund(&mut self, cost: u32, _: Millis, _: Quota, _: Millis) {
        self.in_flight = self.in_flight.saturating_sub(cost);
    }

    fn expires_at(&self) -> Millis {
        if self.in_flight == 0 { 0 } else { Millis::MAX }
    }
}
