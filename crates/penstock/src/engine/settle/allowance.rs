//! A decision whose charges are still open.

use std::fmt;
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::StatusCode;

use super::closing::Closing;
use super::settlement::{Ending, Settlement};
use crate::engine::decision::Decision;
use crate::engine::decision::tier_decision::TierDecision;
use crate::metrics::Basis;
use crate::policy::Count;
use crate::store::Settling;

/// A [`Decision`], with the charges that can still be settled.
///
/// Dropping it frees its concurrency slots, and leaves every other unit spent, but for a
/// reservation whose status was an error.
#[must_use = "the request may have been refused"]
pub struct Allowance {
    decision: Decision,
    pub(in crate::engine) ending: Ending,
}

impl Allowance {
    pub(in crate::engine) fn new(decision: Decision) -> Self {
        let ending = if decision.is_allowed() { Ending::Unknown } else { Ending::Unserved };
        Self { decision, ending }
    }

    /// Whether the request may go on.
    pub fn is_allowed(&self) -> bool {
        self.decision.is_allowed()
    }

    /// The fewest units that the client has left in any tier, or `None` where it wasn't counted.
    pub fn remaining(&self) -> Option<u32> {
        let least = self.enforcing().filter_map(TierDecision::remaining).min();
        least.or_else(|| self.tiers().first()?.remaining())
    }

    /// How long a refused client must wait. A denied or banned one gets `None`.
    pub fn retry_after(&self) -> Option<Duration> {
        self.decision.retry_after()
    }

    /// Whether a tier that has `count` or `spends` is still to hear the response's status.
    pub fn awaits_status(&self) -> bool {
        let awaits = |tier: &TierDecision| !tier.is_slot() && tier.settings().awaits_response();
        self.is_allowed() && self.ending == Ending::Unknown && self.0.tiers.iter().any(awaits)
    }

    /// Whether it, or a decision that it builds on, took a concurrency slot.
    pub fn holds_slot(&self) -> bool {
        self.0.tiers.iter().any(|tier| tier.is_slot() && tier.outcome.receipt.is_some())
    }

    /// Says how the work ended: by a [`StatusCode`], or by a [`Settlement`] with its real cost.
    ///
    /// Units that weren't needed go back to the window that admitted them, and any more are
    /// recorded without refusal. A tier is settled once: by the first call that gives its units,
    /// or a status that its `count` refunds. Concurrency slots stay held.
    ///
    /// It takes effect whether or not you await the result, which says when Redis has it.
    pub fn settle<'a>(&mut self, settlement: impl Into<Settlement<'a>>) -> Settling {
        let settlement = settlement.into();
        let ending = match self.decision.0.is_overruled.load(Relaxed) {
            true => Ending::Unserved,
            false => settlement.ending,
        };
        if self.ending == Ending::Unknown {
            self.ending = ending;
        }
        let ending = self.ending;
        let settling = self.0.close(|tier| match tier.settings() {
            _ if tier.is_slot() => None,
            settings if ending.refunds(settings) => Some(Closing::Refund),
            settings => settlement.units_for(settings).map(Closing::Exact).or_else(|| {
                let stands = settings.count != Count::All && settings.spends.is_none();
                let kept = Closing::Presume(tier.cost, Basis::Estimated);
                (stands && ending != Ending::Unknown).then_some(kept)
            }),
        });
        settling.and(self.0.check_names(&settlement))
    }

    /// Settles by the response's status, and frees the concurrency slots.
    pub fn finish(mut self, status: StatusCode) {
        drop(self.settle(status));
    }

    /// Does what dropping it does, and lets you await that.
    pub fn release(mut self) -> Settling {
        self.close_the_rest()
    }

    fn close_the_rest(&mut self) -> Settling {
        if !self.tiers().iter().any(|tier| tier.settings().awaits_response()) {
            return Settling::default();
        }
        let ending = if self.0.is_overruled.load(Relaxed) { Ending::Unserved } else { self.ending };
        self.0.close(|tier| match (tier.settings(), &tier.settings().spends) {
            _ if tier.is_slot() => Some(Closing::Refund),
            (settings, _) if !settings.awaits_response() || tier.account.has_reader() => None,
            (settings, _) if ending.refunds(settings) => Some(Closing::Refund),
            (_, Some(_)) if ending.is_error() => Some(Closing::Presume(0, Basis::Refunded)),
            (_, Some(usage)) if ending == Ending::Unknown => {
                // A prompt can be larger than the reservation, which was cut to the capacity.
                let prompt = if usage.reads_prompt() { self.0.prompt_tokens } else { 0 };
                Some(Closing::Presume(usage.units(prompt.into()).max(tier.cost), Basis::CutShort))
            }
            _ => Some(Closing::Presume(tier.cost, Basis::Estimated)),
        })
    }
}

impl Deref for Allowance {
    type Target = Decision;

    fn deref(&self) -> &Decision {
        &self.decision
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        drop(self.close_the_rest());
    }
}

impl fmt::Debug for Allowance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Allowance").field(&self.decision).finish()
    }
}
