//! One atomic piece of work for the script, and what comes of it.

use crate::algorithm::Mark;
use crate::policy::{Algorithm, Stacking};
use crate::request::KeyId;
use crate::store::charge::{Blocking, Charge, Mode, Outcome, PerTier, Receipt, Verdict};
use crate::store::counter_set::CounterSet;
use crate::store::error::StoreError;
use crate::store::redis::connection::Address;
use crate::time::Millis;

/// A [`Charge`] that can outlive its request.
#[derive(Clone)]
pub(crate) struct OwnedCharge {
    pub counters: CounterSet,
    pub key: KeyId,
    pub limit: u32,
    pub capacity: u32,
    pub cost: u32,
    pub mode: Mode,
}

impl From<&Charge<'_>> for OwnedCharge {
    fn from(&Charge { counters, key, limit, capacity, cost, mode }: &Charge<'_>) -> Self {
        Self { counters: counters.clone(), key, limit, capacity, cost, mode }
    }
}

impl OwnedCharge {
    pub(crate) fn borrowed(&self) -> Charge<'_> {
        let Self { ref counters, key, limit, capacity, cost, mode } = *self;
        Charge { counters, key, limit, capacity, cost, mode }
    }

    pub(crate) fn takes_a_lease(&self) -> bool {
        self.borrowed().takes_a_slot()
    }

    /// Slots in flight all await a response, so they can never start a block.
    pub(crate) fn block_for(&self) -> Option<Millis> {
        self.counters.tier.block_for.filter(|_| !self.takes_a_lease())
    }
}

/// All but `Decide` take one charge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Decide(Stacking),
    /// Decides, but holds what it spends as pending until a `Settle`, and starts no block.
    Reserve,
    /// Starts the block that a refused `Reserve` did not.
    Refuse,
    /// Makes the charge's cost into `units`. `is_held` says that it is pending.
    Settle {
        mark: Option<Mark>,
        units: u32,
        is_held: bool,
    },
    /// Sets a lease's units to the charge's cost, and extends it.
    Renew,
    Reset,
}

/// Its charges all lie in one slot.
pub(crate) struct Job {
    pub operation: Operation,
    pub charges: PerTier<OwnedCharge>,
    /// The lease that its concurrency slots are under.
    pub lease: u64,
}

impl Job {
    pub(crate) fn on(charge: &OwnedCharge, operation: Operation, lease: u64) -> Self {
        Self { operation, charges: smallvec::smallvec![charge.clone()], lease }
    }

    /// `None` where it would change nothing.
    pub(crate) fn settling(
        charge: &Charge<'_>,
        mark: Option<Mark>,
        units: u32,
        is_held: bool,
    ) -> Option<Self> {
        // Only a block needs to hear that a charge stands.
        let is_held = is_held && mark.is_some() && charge.counters.tier.block_for.is_some();
        (units != charge.cost || is_held).then(|| Self {
            operation: Operation::Settle { mark, units, is_held },
            charges: smallvec::smallvec![charge.into()],
            lease: mark.map_or(0, |mark| mark.due),
        })
    }
}

/// One counter after a job, on the clock of the server that holds it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CounterReply {
    pub now: Millis,
    pub verdict: Verdict,
    /// This and the next two are the meter's alone, whatever the block.
    pub used: u32,
    pub resets_at: Millis,
    pub fits_at: Millis,
    pub blocked_until: Millis,
    pub starts_block: bool,
    /// Present exactly where the job spent.
    pub mark: Option<Mark>,
}

impl CounterReply {
    pub(crate) fn is_blocked(&self) -> bool {
        self.blocked_until > self.now
    }

    /// The outcome as of `now`, which may be a little later, or read from another server's clock.
    pub(crate) fn outcome(&self, charge: &Charge<'_>, now: Millis) -> Outcome {
        let tier = &charge.counters.tier;
        let a_window_on = || now + tier.window.length_from(now);
        let restate = |instant: Millis| match tier.algorithm {
            _ if instant <= self.now => now,
            Algorithm::Concurrency => a_window_on(),
            _ => instant.max(now),
        };
        let fits_at = match charge.cost > charge.capacity {
            true => a_window_on().max(self.fits_at),
            false => restate(self.fits_at),
        };
        let block_end = if self.is_blocked() { self.blocked_until } else { 0 };
        Outcome {
            verdict: self.verdict,
            block: match (self.starts_block, self.is_blocked()) {
                (true, _) => Blocking::Started,
                (_, true) => Blocking::Running,
                _ => Blocking::No,
            },
            limit: charge.limit,
            remaining: if self.is_blocked() {
                0
            } else {
                charge.capacity.saturating_sub(self.used)
            },
            used: self.used,
            resets_at: restate(self.resets_at).max(block_end),
            fits_at: fits_at.max(block_end),
            receipt: self.mark.map(|mark| Receipt::new(mark, false)),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum JobError {
    /// The job did not run, and may be sent again.
    Unsent(StoreError),
    /// It may have run, so it must not be.
    Lost(StoreError),
    /// Its slot is being moved, and its counters are not all on one side.
    Scattered,
}

impl From<JobError> for StoreError {
    fn from(failure: JobError) -> Self {
        match failure {
            JobError::Unsent(error) | JobError::Lost(error) => error,
            JobError::Scattered => {
                Self("the key's slot is moving to another Redis node".to_owned())
            }
        }
    }
}

/// Why a job got no answers. After all but `Failed`, it is known not to have run.
#[derive(Clone)]
pub(crate) enum NoReply {
    Failed(JobError),
    Again,
    Moved(Address),
    Ask(Address),
}
