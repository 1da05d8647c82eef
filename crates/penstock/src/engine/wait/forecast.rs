//! When a request would fit, if those ahead of it in line are served first and nobody else is.

use crate::engine::core::lines::Ahead;
use crate::engine::decision::tier_decision::TierDecision;
use crate::policy::Algorithm;
use crate::store::{Charge, Mode, Outcome, Verdict};
use crate::time::Millis;

/// A store can foretell only a cost that fits at once. So it is asked about part of the line, and
/// the rest is worked out from there.
pub(super) struct Forecast<'a> {
    claim: &'a TierDecision,
    ahead: &'a Ahead,
    capacity: u64,
}

impl<'a> Forecast<'a> {
    pub(super) fn new(claim: &'a TierDecision, ahead: &'a Ahead) -> Self {
        Self { claim, ahead, capacity: claim.charge(Mode::Peek).capacity.max(1).into() }
    }

    pub(super) fn question(&self) -> Charge<'a> {
        let cost = match self.claim.settings().algorithm {
            Algorithm::SlidingWindow => self.slide().0,
            _ => self.total().min(self.capacity),
        };
        Charge { cost: cost as u32, ..self.claim.charge(Mode::Peek) }
    }

    /// Makes the answer to [`Self::question`] a refusal, since it is not this request's turn.
    pub(super) fn complete(&self, outcome: &mut Outcome, now: Millis) {
        let tier = self.claim.settings();
        let (window, limit) = (tier.window.nominal(), u64::from(outcome.limit.max(1)));
        let later = |windows: u64| windows.saturating_mul(window);
        let fits_at = match (outcome.verdict, tier.algorithm) {
            (Verdict::Unavailable, _) => return,
            (Verdict::Unchecked, _) => now,
            _ if self.total() <= outcome.remaining.into() => now,
            (_, Algorithm::Concurrency) => now + window,
            (_, Algorithm::TokenBucket) => {
                let beyond = self.total().saturating_sub(self.capacity);
                outcome.fits_at.saturating_add(later(beyond) / limit)
            }
            (_, Algorithm::SlidingWindow) => outcome.fits_at.saturating_add(later(self.slide().1)),
            (_, Algorithm::FixedWindow) => {
                let is_open = outcome.resets_at > now;
                let end =
                    if is_open { outcome.resets_at } else { now + tier.window.length_from(now) };
                end.saturating_add(later(self.windows_filled(outcome.remaining.into(), limit)))
            }
        };
        let promised = u32::try_from(self.ahead.units).unwrap_or(u32::MAX);
        *outcome = Outcome {
            verdict: Verdict::Refused,
            remaining: outcome.remaining.saturating_sub(promised),
            fits_at,
            ..*outcome
        };
    }

    fn total(&self) -> u64 {
        self.ahead.units + u64::from(self.claim.cost)
    }

    /// The fixed windows that pass after the open one and before this request's own.
    fn windows_filled(&self, remaining: u64, limit: u64) -> u64 {
        if self.ahead.costs.is_empty() {
            return (self.total() - remaining - 1) / limit;
        }
        let (mut opened, mut room) = (0_u64, remaining);
        for cost in self.ahead.costs.iter().chain([&self.claim.cost]).map(|&cost| u64::from(cost)) {
            if cost > room {
                (opened, room) = (opened + 1, limit);
            }
            room = room.saturating_sub(cost);
        }
        opened.saturating_sub(1)
    }

    /// In a sliding window a request goes one window after the one whose units it needs back.
    /// Gives the units up to the first of that chain, and the windows from it to this request.
    fn slide(&self) -> (u64, u64) {
        let (mut units, mut windows) = (self.total(), 0);
        if self.ahead.costs.is_empty() {
            return ((units - 1) % self.capacity + 1, (units - 1) / self.capacity);
        }
        let mut wanted = units;
        for &cost in self.ahead.costs.iter().chain([&self.claim.cost]).rev() {
            // `units` counts up to the end of this request, which is the one if it has that unit.
            let before = units - u64::from(cost);
            if before < wanted {
                if units <= self.capacity {
                    break;
                }
                (wanted, windows) = (units - self.capacity, windows + 1);
            }
            units = before;
        }
        (units.max(1), windows)
    }
}
