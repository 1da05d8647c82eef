//! One atomic piece of work for the script, and what comes of it.

use crate::client::KeyId;
use crate::policy::{Algorithm, Stacking};
use crate::store::{Account, Charge, Outcome, PerTier, Receipt, StoreError, Verdict};
use crate::time::Millis;

/// A [`Charge`] that can outlive its request.
#[derive(Clone)]
pub(in crate::store) struct Claim {
    pub account: Account,
    pub key: KeyId,
    pub limit: u32,
    pub capacity: u32,
    pub cost: u32,
}

impl From<&Charge<'_>> for Claim {
    fn from(&Charge { account, key, limit, capacity, cost }: &Charge<'_>) -> Self {
        Self { account: account.clone(), key, limit, capacity, cost }
    }
}

impl Claim {
    pub(in crate::store) fn charge(&self) -> Charge<'_> {
        let Self { ref account, key, limit, capacity, cost } = *self;
        Charge { account, key, limit, capacity, cost }
    }

    pub(in crate::store) fn takes_a_lease(&self) -> bool {
        self.account.tier.algorithm == Algorithm::Concurrency
    }

    /// Slots in flight all await a response, so they can never start a block.
    pub(in crate::store) fn block_for(&self) -> Option<Millis> {
        self.account.tier.block_for.filter(|_| !self.takes_a_lease())
    }
}

/// All but `Decide` take one claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::store) enum Operation {
    Decide(Stacking),
    Look,
    /// Spends if there is room, until a `Keep` or `Refund`, and starts no block.
    Reserve,
    /// Starts the block that a refused `Reserve` did not.
    Refuse,
    Keep,
    Refund,
    /// Sets a lease's units to the claim's cost, and extends it.
    Renew,
    Reset,
}

/// Its claims all lie in one slot.
pub(in crate::store) struct Job {
    pub operation: Operation,
    pub claims: PerTier<Claim>,
    /// The mark of the charge to settle, or the lease to take slots under.
    pub mark: u64,
}

impl Job {
    pub(in crate::store) fn on(claim: &Claim, operation: Operation, mark: u64) -> Self {
        Self { operation, claims: smallvec::smallvec![claim.clone()], mark }
    }
}

/// One counter after a job, on the clock of the server that holds it.
#[derive(Clone, Copy, Debug)]
pub(in crate::store) struct Answer {
    pub now: Millis,
    pub verdict: Verdict,
    /// This and the next two are the meter's alone, whatever the block.
    pub remaining: u32,
    pub resets_at: Millis,
    pub fits_at: Millis,
    pub blocked_until: Millis,
    /// Present exactly where the job spent.
    pub mark: Option<u64>,
}

impl Answer {
    pub(in crate::store) fn is_blocked(&self) -> bool {
        self.blocked_until > self.now
    }

    /// The outcome as of `now`, which may be a little later, or read from another server's clock.
    pub(in crate::store) fn outcome(&self, charge: &Charge<'_>, now: Millis) -> Outcome {
        let tier = &charge.account.tier;
        let a_window_on = || now + tier.window.length_from(now);
        let restate = |instant: Millis| match tier.algorithm {
            _ if instant <= self.now => now,
            Algorithm::Concurrency => a_window_on(),
            _ => instant.max(now),
        };
        let fits_at =
            if charge.cost > charge.capacity { a_window_on() } else { restate(self.fits_at) };
        let block_end = if self.is_blocked() { self.blocked_until } else { 0 };
        let mark = self.mark.filter(|_| tier.awaits_response());
        Outcome {
            verdict: self.verdict,
            limit: charge.limit,
            remaining: if self.is_blocked() { 0 } else { self.remaining },
            resets_at: restate(self.resets_at).max(block_end),
            fits_at: fits_at.max(block_end),
            receipt: mark.map(|mark| Receipt { mark, local: false }),
        }
    }
}

#[derive(Clone, Debug)]
pub(in crate::store) enum Failure {
    /// The job did not run, and may be sent again.
    Unsent(StoreError),
    /// It may have run, so it must not be.
    Lost(StoreError),
    /// Its slot is being moved, and its counters are not all on one side.
    Scattered,
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unsent(error) | Failure::Lost(error) => error,
            Failure::Scattered => Self("the key's slot is moving to another Redis node".to_owned()),
        }
    }
}
