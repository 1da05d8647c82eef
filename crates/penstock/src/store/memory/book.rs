//! One tier's counters in one shard, and what a charge does to them.

use super::census::{Rank, Space};
use super::table::{Entry, Place, Placer, Table};
use crate::algorithm::{Block, Concurrency, FixedWindow, Meter, Quota, SlidingWindow, TokenBucket};
use crate::client::KeyId;
use crate::policy::Algorithm;
use crate::store::stacking::Action;
use crate::store::{Charge, Outcome, Receipt, Settlement, Verdict};
use crate::time::{Millis, Moment};

// The memory per key that the benchmarks publish rests on this.
const _: () = assert!(size_of::<Entry<FixedWindow>>() == 24);

/// [`Counters`] with its algorithm erased.
pub(super) trait Book: Send {
    /// See [`MemoryStore::spend_if_known`](super::MemoryStore::spend_if_known).
    fn spend_if_known(
        &mut self,
        key: u128,
        hash: u64,
        cost: u32,
        quota: Quota,
        now: Millis,
    ) -> Option<u32>;

    fn fits(&mut self, place: &Place<'_>, charge: &Charge<'_>, now: Moment) -> bool;

    /// With no `action` the charge stands alone. Sets `expires_at` to the counter's expiry.
    fn apply(
        &mut self,
        place: &Place<'_>,
        charge: &Charge<'_>,
        action: Option<Action>,
        now: Moment,
        expires_at: &mut Millis,
    ) -> Outcome;

    fn look(&mut self, place: &Place<'_>, charge: &Charge<'_>, now: Moment) -> Outcome;

    fn settle(&mut self, place: &Place<'_>, settlement: &Settlement<'_>, now: Moment);

    fn forget(&mut self, place: &Place<'_>);

    fn evict(&mut self, rank: Rank, spare: &dyn Fn(KeyId) -> bool) -> bool;

    /// Returns the earliest expiry left, and how many entries are left.
    fn clean(&mut self, now: Millis, placer: &Placer) -> (Millis, usize);
}

#[cold]
pub(super) fn new_book(space: &Space) -> Box<dyn Book> {
    fn of<M: Meter>(space: &Space) -> Box<dyn Book> {
        Box::new(Counters::<M> { meters: Table::new(space), blocks: Table::new(space) })
    }
    match space.algorithm {
        Algorithm::FixedWindow => of::<FixedWindow>(space),
        Algorithm::SlidingWindow => of::<SlidingWindow>(space),
        Algorithm::TokenBucket => of::<TokenBucket>(space),
        Algorithm::Concurrency => of::<Concurrency>(space),
    }
}

struct Counters<M> {
    meters: Table<M>,
    /// Apart from the meters, so that a tier without `block_for` pays nothing for it.
    blocks: Table<Block>,
}

impl<M: Meter> Counters<M> {
    #[inline]
    fn blocked_until(&mut self, place: &Place<'_>, charge: &Charge<'_>) -> Millis {
        let block = charge.account.tier.block_for.and_then(|_| self.blocks.get(place));
        block.map_or(0, |block| block.until())
    }

    /// Starts a block, or notes units that await a response. Returns the block's end and expiry.
    #[inline(never)]
    fn update_block(
        &mut self,
        place: &Place<'_>,
        charge: &Charge<'_>,
        length: Millis,
        metered: &Metered,
        now: Millis,
    ) -> (Millis, Millis) {
        let change = |block: &mut Block| {
            match (metered.verdict, metered.mark, charge.capacity.checked_sub(charge.cost)) {
                (Verdict::Refused, _, Some(room)) => block.refuse(metered.used, room, length, now),
                (_, Some(mark), _) => block.hold(charge.cost, mark, now),
                _ => {}
            }
            ((block.until(), block.expires_at()), Some(Rank::Refused))
        };
        self.blocks.update(place, change, |block| block.expires_at() > now)
    }
}

/// A meter's answers after a charge, on the steady timeline.
struct Metered {
    verdict: Verdict,
    /// Of a charge that is still to be settled.
    mark: Option<Millis>,
    used: u32,
    resets_at: Millis,
    fits_at: Millis,
    expires_at: Millis,
}

impl Metered {
    #[inline]
    fn after<M: Meter>(
        action: Action,
        meter: &mut M,
        charge: &Charge<'_>,
        quota: Quota,
        now: Millis,
    ) -> Self {
        let mark = action.spend.then(|| meter.spend(charge.cost, quota, now));
        Self {
            verdict: action.verdict,
            mark: mark.filter(|_| charge.account.tier.awaits_response()),
            used: meter.used(quota),
            resets_at: meter.resets_at(quota, now),
            fits_at: meter.fits_at(charge.cost, quota, now),
            expires_at: meter.expires_at(),
        }
    }

    #[inline]
    fn outcome(&self, charge: &Charge<'_>, blocked_until: Millis, now: Moment) -> Outcome {
        let blocked = blocked_until > now.steady;
        Outcome {
            verdict: self.verdict,
            limit: charge.limit,
            remaining: if blocked { 0 } else { charge.capacity.saturating_sub(self.used) },
            resets_at: now.to_unix(self.resets_at.max(blocked_until)),
            fits_at: now.to_unix(self.fits_at.max(blocked_until)),
            receipt: self.mark.map(|mark| Receipt { mark, local: true }),
        }
    }
}

#[inline]
fn has_room(used: u32, charge: &Charge<'_>) -> bool {
    u64::from(used) + u64::from(charge.cost) <= u64::from(charge.capacity)
}

impl<M: Meter> Book for Counters<M> {
    fn spend_if_known(
        &mut self,
        key: u128,
        hash: u64,
        cost: u32,
        quota: Quota,
        now: Millis,
    ) -> Option<u32> {
        let meter = self.meters.get_ordinary(KeyId::from_bits(key), hash)?;
        meter.advance(quota, now);
        let left = quota.capacity.checked_sub(meter.used(quota))?.checked_sub(cost)?;
        meter.spend(cost, quota, now);
        Some(left)
    }

    fn fits(&mut self, place: &Place<'_>, charge: &Charge<'_>, now: Moment) -> bool {
        let quota = charge.quota(now);
        let used = self.meters.get(place).map_or(0, |meter| {
            meter.advance(quota, now.steady);
            meter.used(quota)
        });
        has_room(used, charge) && self.blocked_until(place, charge) <= now.steady
    }

    fn apply(
        &mut self,
        place: &Place<'_>,
        charge: &Charge<'_>,
        action: Option<Action>,
        now: Moment,
        expires_at: &mut Millis,
    ) -> Outcome {
        let (tier, quota) = (&charge.account.tier, charge.quota(now));
        let blocked = self.blocked_until(place, charge) > now.steady;
        let change = |meter: &mut M| {
            meter.advance(quota, now.steady);
            let alone = Action::alone(!blocked && has_room(meter.used(quota), charge));
            let action = action.unwrap_or(alone);
            let rank = match action.verdict {
                Verdict::Refused if !tier.shadow => Some(Rank::Refused),
                _ => action.spend.then_some(Rank::Ordinary),
            };
            (Metered::after(action, meter, charge, quota, now.steady), rank)
        };
        let metered = self.meters.update(place, change, |meter| meter.expires_at() > now.steady);
        let (blocked_until, block_expires_at) = (tier.block_for).map_or((0, 0), |length| {
            self.update_block(place, charge, length, &metered, now.steady)
        });
        *expires_at = metered.expires_at.max(block_expires_at);
        metered.outcome(charge, blocked_until, now)
    }

    fn look(&mut self, place: &Place<'_>, charge: &Charge<'_>, now: Moment) -> Outcome {
        let quota = charge.quota(now);
        let mut meter = self.meters.get(place).cloned().unwrap_or_default();
        meter.advance(quota, now.steady);
        let metered = Metered::after(Action::LOOK, &mut meter, charge, quota, now.steady);
        metered.outcome(charge, self.blocked_until(place, charge), now)
    }

    fn settle(&mut self, place: &Place<'_>, settlement: &Settlement<'_>, now: Moment) {
        let Settlement { charge, receipt, refund } = *settlement;
        if let Some(meter) = self.meters.get(place).filter(|_| refund) {
            meter.refund(charge.cost, receipt.mark, charge.quota(now), now.steady);
            if meter.expires_at() <= now.steady {
                self.meters.remove(place);
            }
        }
        if let Some(block) = self.blocks.get(place) {
            block.settle(charge.cost, receipt.mark);
            if block.expires_at() <= now.steady {
                self.blocks.remove(place);
            }
        }
    }

    fn forget(&mut self, place: &Place<'_>) {
        if self.meters.get(place).is_some_and(|meter| meter.expires_at() < Millis::MAX) {
            self.meters.remove(place);
        }
        self.blocks.remove(place);
    }

    fn evict(&mut self, rank: Rank, spare: &dyn Fn(KeyId) -> bool) -> bool {
        self.meters.evict(rank, spare) || self.blocks.evict(rank, spare)
    }

    fn clean(&mut self, now: Millis, placer: &Placer) -> (Millis, usize) {
        let meters = self.meters.clean(now, placer, M::expires_at);
        let blocks = self.blocks.clean(now, placer, Block::expires_at);
        (meters.min(blocks), self.meters.len() + self.blocks.len())
    }
}
