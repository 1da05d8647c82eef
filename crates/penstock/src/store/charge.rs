//! What the limiter asks of a store, and what it hears back.

use smallvec::SmallVec;

use super::Account;
use crate::algorithm::Quota;
use crate::client::KeyId;
use crate::time::{Millis, Moment};

/// Most requests have one or two tiers; more spill to the heap.
pub(crate) type PerTier<T> = SmallVec<[T; 2]>;

/// A request's claim on one counter. No two charges of one call share both account and key.
#[derive(Clone, Copy)]
pub(crate) struct Charge<'a> {
    pub account: &'a Account,
    pub key: KeyId,
    pub limit: u32,
    pub capacity: u32,
    /// At least 1.
    pub cost: u32,
}

impl Charge<'_> {
    #[inline]
    pub(crate) fn quota(&self, now: Moment) -> Quota {
        let window = self.account.tier.window.length_from(now.unix);
        Quota { limit: self.limit, capacity: self.capacity, window }
    }
}

/// What one counter said to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// There was room. It was spent unless another tier refused.
    Fits,
    /// There was no room, or the key is blocked. A shadow tier only reports this.
    Refused,
    /// An earlier tier refused under `in-order`, so this one was only read.
    Unreached,
    /// The store is down and the tier allows. The figures mean nothing.
    Unchecked,
    /// The store is down and the tier refuses. The figures mean nothing.
    Unavailable,
}

/// One counter after a request, with instants in Unix time on the store's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub verdict: Verdict,
    /// The limit that was applied: in an outage, this node's share.
    pub limit: u32,
    /// 0 while the key is blocked.
    pub remaining: u32,
    /// When units next come back, or the block ends; the present if none are out.
    pub resets_at: Millis,
    /// When the same cost would next fit, this request's own charge and any block counted.
    pub fits_at: Millis,
    /// Present exactly where units were spent in a tier that awaits the response.
    pub(crate) receipt: Option<Receipt>,
}

/// Names a charge, so that it can be settled where it was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Receipt {
    /// The meter's mark, or the id of a concurrency lease on Redis.
    pub mark: u64,
    /// Whether this process's memory holds the charge.
    pub local: bool,
}

/// A store's answer: one outcome for each charge, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Ruling {
    /// Unix time on the store's clock.
    pub now: Millis,
    pub outcomes: PerTier<Outcome>,
}

/// The end of a charge that had a receipt. Each is settled exactly once.
#[derive(Clone, Copy)]
pub(crate) struct Settlement<'a> {
    pub charge: Charge<'a>,
    pub receipt: Receipt,
    /// Gives the units back; always so for a concurrency slot. Otherwise they stay spent.
    pub refund: bool,
}
