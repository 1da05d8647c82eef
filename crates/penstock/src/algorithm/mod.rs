//! The counting rules. They are pure: integers and `now` in, state and answers out.
//! The Redis script repeats them in Lua, and the differential test holds the two together.

mod block;
mod concurrency;
mod fixed_window;
mod sliding_window;
#[cfg(test)]
mod tests;
mod token_bucket;

pub(crate) use block::Block;
pub(crate) use concurrency::Concurrency;
pub(crate) use fixed_window::FixedWindow;
pub use sliding_window::EXACT_UP_TO;
pub(crate) use sliding_window::SlidingWindow;
pub(crate) use token_bucket::TokenBucket;

use crate::time::Millis;

/// What one key may spend in one tier right now.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quota {
    /// Units per window.
    pub limit: u32,
    /// Units at once: a token bucket's burst, and otherwise the limit.
    pub capacity: u32,
    /// For a calendar window, the time that is left of it.
    pub window: Millis,
}

/// One key's state under one algorithm. All but `refund` assume that `advance` came first.
pub(crate) trait Meter: Clone + Default + Send + 'static {
    /// Gives back every unit that is due by `now`.
    fn advance(&mut self, quota: Quota, now: Millis);

    /// Units that are spent and not yet back, rounded up.
    fn used(&self, quota: Quota) -> u32;

    /// The first instant at which at most `units` are used. It needs `units < used`.
    fn falls_to(&self, units: u32, quota: Quota, now: Millis) -> Millis;

    /// Spends `cost`, and returns the charge's mark: the instant by which it is back.
    fn spend(&mut self, cost: u32, quota: Quota, now: Millis) -> Millis;

    /// Gives back what is still out of the charge with this mark.
    fn refund(&mut self, cost: u32, mark: Millis, quota: Quota, now: Millis);

    /// From this instant on the state equals a fresh one.
    fn expires_at(&self) -> Millis;

    /// The first instant at which `cost` fits. One that never can is told to wait a window.
    #[inline]
    fn fits_at(&self, cost: u32, quota: Quota, now: Millis) -> Millis {
        match quota.capacity.checked_sub(cost) {
            None => now + quota.window,
            Some(room) if self.used(quota) <= room => now,
            Some(room) => self.falls_to(room, quota, now),
        }
    }

    /// When units next come back, or `now` if none are out.
    #[inline]
    fn resets_at(&self, quota: Quota, now: Millis) -> Millis {
        match self.used(quota).min(quota.capacity) {
            0 => now,
            used => self.falls_to(used - 1, quota, now),
        }
    }
}
