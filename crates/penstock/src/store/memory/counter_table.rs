//! One tier's counters in one shard, and what a charge does to them.

use super::key_hash::{HashedKey, KeyHasher};
use super::key_map::{KeyEntry, KeyMap, Touch};
use super::retention::{EntryKind, Retention};
use super::saved_entry::{Batches, SavedEntry};
use crate::algorithm::{
    Block, CalendarWindow, Concurrency, FixedWindow, Meter, Quota, Saved, SlidingWindow,
    TokenBucket,
};
use crate::policy::{Algorithm, TierSettings};
use crate::request::KeyId;
use crate::store::charge::{
    Adjustment, Blocking, Charge, Mode, Outcome, PerTier, Receipt, Verdict,
};
use crate::store::counter_set::TableInfo;
use crate::store::counter_state::CounterState;
use crate::store::stacking::Stacker;
use crate::time::{Millis, Moment};

// The memory per key that the benchmarks publish rests on this.
const _: () = assert!(size_of::<KeyEntry<FixedWindow>>() == 24);

/// [`MeterTable`] with its algorithm erased.
pub(super) trait CounterTable: Carrying + Send {
    fn fits(&mut self, key: &HashedKey<'_>, charge: &Charge<'_>, now: Moment) -> bool;

    /// Appends the charge's outcome. Returns the counter's expiry, or 0 if none is kept.
    fn charge(
        &mut self,
        key: &HashedKey<'_>,
        charge: &Charge<'_>,
        stacker: &mut Stacker,
        now: Moment,
        outcomes: &mut PerTier<Outcome>,
    ) -> Millis;

    /// Returns the counter's expiry, or 0 if none is kept.
    fn settle(&mut self, key: &HashedKey<'_>, settlement: &Adjustment<'_>, now: Moment) -> Millis;

    fn forget(&mut self, key: &HashedKey<'_>, tier: &TierSettings, now: Millis);

    /// Shows each entry, with the units that it has spent.
    fn survey(
        &mut self,
        tier: &TierSettings,
        now: Millis,
        show: &mut dyn FnMut(KeyId, EntryKind, Retention, u32),
    );

    /// Removes an entry, unless it has lost the retention that a survey showed.
    fn evict(&mut self, key: &HashedKey<'_>, part: EntryKind, retention: Retention) -> bool;

    /// Writes the entries that have changed since the last call, and the others too if `is_whole`.
    fn save(&mut self, is_whole: bool, hasher: &KeyHasher, out: &mut Batches);

    /// Returns the entry's expiry, or 0 if none is kept. `None` is a malformed record.
    fn restore(
        &mut self,
        key: &HashedKey<'_>,
        record: SavedEntry<'_>,
        now: Moment,
    ) -> Option<Millis>;

    /// Returns the earliest expiry left, and how many entries are left.
    fn clean(&mut self, now: Millis, hasher: &KeyHasher) -> (Millis, usize);
}

/// The part of a table that export and import use.
pub(super) trait Carrying {
    fn list(&mut self, tier: &TierSettings, now: Moment) -> Vec<CounterState>;

    /// Returns the expiries of the meter and the block, each if it changed.
    fn raise(
        &mut self,
        key: &HashedKey<'_>,
        state: &CounterState,
        tier: &TierSettings,
        now: Moment,
    ) -> [Option<Millis>; 2];

    fn lacks(&mut self, key: &HashedKey<'_>, state: &CounterState) -> usize;
}

pub(super) fn new_table(info: &TableInfo) -> Box<dyn CounterTable> {
    fn of<M: Meter + Saved>(TableInfo { size, .. }: &TableInfo) -> Box<dyn CounterTable> {
        Box::new(MeterTable::<M> { meters: KeyMap::new(size), blocks: KeyMap::new(size) })
    }
    match info.algorithm {
        Algorithm::FixedWindow if info.is_calendar => of::<CalendarWindow>(info),
        Algorithm::FixedWindow => of::<FixedWindow>(info),
        Algorithm::SlidingWindow => of::<SlidingWindow>(info),
        Algorithm::TokenBucket => of::<TokenBucket>(info),
        Algorithm::Concurrency => of::<Concurrency>(info),
    }
}

pub(super) struct MeterTable<M> {
    pub meters: KeyMap<M>,
    /// Apart from the meters, so that a tier without `block_for` pays nothing for it.
    pub blocks: KeyMap<Block>,
}

impl<M: Meter> MeterTable<M> {
    fn blocked_until(&mut self, key: &HashedKey<'_>, charge: &Charge<'_>) -> Millis {
        let tier = &charge.counters.tier;
        let block = tier.block_for.and_then(|_| self.blocks.get(key));
        block.map_or(0, |block| block.until(tier.shadow))
    }

    /// Starts a block, or notes units that await a response. Returns the block's end and expiry.
    fn update_block(
        &mut self,
        key: &HashedKey<'_>,
        charge: &Charge<'_>,
        length: Millis,
        outcome: &Outcome,
        now: Millis,
    ) -> (Millis, Millis) {
        let tier = &charge.counters.tier;
        let change = |block: &mut Block| {
            let before = block.until(true);
            match (outcome.verdict, outcome.receipt, charge.capacity.checked_sub(charge.cost)) {
                (Verdict::Refused, _, Some(most)) => {
                    block.refuse(outcome.used.saturating_sub(most), length, tier.shadow, now);
                }
                (_, Some(Receipt { mark, .. }), _) if tier.awaits_response() => {
                    block.hold(mark.units, mark.due, now);
                }
                _ => {}
            }
            let touch = Touch::Charged {
                is_refused: block.until(false) > now,
                has_own_limit: charge.has_own_limit(),
                is_changed: block.until(true) != before,
            };
            ((block.until(tier.shadow), block.expires_at()), touch)
        };
        self.blocks.update(key, change, |block| block.expires_at() > now)
    }
}

/// For bringing a meter up to date with no charge. A limit of 0 leaves a bucket's rate alone.
pub(super) fn resting_quota(tier: &TierSettings) -> Quota {
    Quota { limit: 0, capacity: 0, window: tier.window.nominal() }
}

/// Brings a meter up to date, and says whether it has the units for a charge.
fn has_units<M: Meter>(meter: &mut M, charge: &Charge<'_>, quota: Quota, now: Moment) -> bool {
    meter.advance(quota, now.steady);
    u64::from(meter.used(quota)) + u64::from(charge.cost) <= u64::from(charge.capacity)
}

/// Decides a charge. The outcome's figures are the meter's alone, whatever the block.
fn decide<M: Meter>(
    meter: &mut M,
    charge: &Charge<'_>,
    is_blocked: bool,
    stacker: &mut Stacker,
    now: Moment,
) -> Outcome {
    let quota = charge.quota(now);
    let action = stacker.next(charge, has_units(meter, charge, quota, now) && !is_blocked);
    let mark = action.spend.then(|| meter.spend(charge.cost, quota, now.steady));
    let used = meter.used(quota);
    Outcome {
        verdict: action.verdict,
        block: Blocking::No,
        limit: charge.limit,
        remaining: charge.capacity.saturating_sub(used),
        used,
        resets_at: now.to_unix(meter.resets_at(quota, now.steady)),
        fits_at: now.to_unix(meter.fits_at(charge.cost, quota, now.steady)),
        receipt: mark.map(|mark| Receipt::new(mark, true)),
    }
}

impl<M: Meter + Saved> CounterTable for MeterTable<M> {
    fn fits(&mut self, key: &HashedKey<'_>, charge: &Charge<'_>, now: Moment) -> bool {
        let mut fresh = M::default();
        has_units(self.meters.get(key).unwrap_or(&mut fresh), charge, charge.quota(now), now)
            && self.blocked_until(key, charge) <= now.steady
    }

    fn charge(
        &mut self,
        key: &HashedKey<'_>,
        charge: &Charge<'_>,
        stacker: &mut Stacker,
        now: Moment,
        outcomes: &mut PerTier<Outcome>,
    ) -> Millis {
        let mut blocked_until = self.blocked_until(key, charge);
        let (is_blocked, mut expires_at) = (blocked_until > now.steady, 0);
        let is_peek = charge.mode == Mode::Peek;
        let change = |meter: &mut M| {
            // Even advancing changes a meter, since a bucket takes on the charge's limit.
            let mut copy = is_peek.then(|| meter.clone());
            let outcome = decide(copy.as_mut().unwrap_or(meter), charge, is_blocked, stacker, now);
            let touch = Touch::Charged {
                is_refused: outcome.verdict == Verdict::Refused && charge.can_refuse(),
                has_own_limit: charge.has_own_limit(),
                is_changed: outcome.receipt.is_some(),
            };
            expires_at = meter.expires_at();
            (outcome, if is_peek { Touch::Read } else { touch })
        };
        let mut outcome = self.meters.update(key, change, |meter| meter.expires_at() > now.steady);
        if let Some(length) = charge.counters.tier.block_for.filter(|_| !is_peek) {
            let (until, block_expiry) =
                self.update_block(key, charge, length, &outcome, now.steady);
            let earliest = [expires_at, block_expiry].into_iter().filter(|&at| at > 0).min();
            (blocked_until, expires_at) = (until, earliest.unwrap_or(0));
            if charge.counters.tier.block_clears && !is_blocked && until > now.steady {
                let charge = Charge { cost: outcome.used, ..*charge };
                self.settle(key, &Adjustment { charge, receipt: None, units: 0 }, now);
                (outcome.used, outcome.resets_at, outcome.fits_at) = (0, now.unix, now.unix);
            }
        }
        if blocked_until > now.steady {
            outcome.block = if is_blocked { Blocking::Running } else { Blocking::Started };
            outcome.remaining = 0;
            outcome.resets_at = outcome.resets_at.max(now.to_unix(blocked_until));
            outcome.fits_at = outcome.fits_at.max(now.to_unix(blocked_until));
        }
        outcomes.push(outcome);
        expires_at
    }

    fn settle(&mut self, key: &HashedKey<'_>, settlement: &Adjustment<'_>, now: Moment) -> Millis {
        let (charge, (cost, units)) = (&settlement.charge, settlement.amounts());
        let mark = settlement.receipt.map(|receipt| receipt.mark);
        if let Some((mark, block)) =
            mark.filter(|_| settlement.ends_flight()).zip(self.blocks.get(key))
        {
            block.settle(cost, mark.due);
            if block.expires_at() <= now.steady {
                self.blocks.remove(key);
            }
        }
        if units == cost {
            return 0;
        }
        let change = |meter: &mut M| {
            meter.settle(cost, units, mark, charge.quota(now), now.steady);
            (meter.expires_at(), Touch::Adjusted)
        };
        let expires_at = self.meters.update(key, change, |meter| meter.expires_at() > now.steady);
        if expires_at <= now.steady {
            self.meters.remove(key);
            return 0;
        }
        expires_at
    }

    fn forget(&mut self, key: &HashedKey<'_>, tier: &TierSettings, now: Millis) {
        let reset = |meter: &mut M| {
            meter.advance(resting_quota(tier), now);
            meter.reset();
            (meter.expires_at(), Touch::Adjusted)
        };
        if self.meters.update(key, reset, |_| false) <= now {
            self.meters.remove(key);
        }
        self.blocks.remove(key);
    }

    fn survey(
        &mut self,
        tier: &TierSettings,
        now: Millis,
        show: &mut dyn FnMut(KeyId, EntryKind, Retention, u32),
    ) {
        let quota = resting_quota(tier);
        self.meters.survey(|key, retention, meter| {
            meter.advance(quota, now);
            show(key, EntryKind::Meter, retention, meter.worth(quota));
        });
        // A block outlasts the meter that shows what it took to start it.
        let price = tier.capacity(tier.limit.units().unwrap_or(u32::MAX));
        self.blocks.survey(|key, retention, block| {
            show(key, EntryKind::Block, retention, if block.until(true) > now { price } else { 0 });
        });
    }

    fn evict(&mut self, key: &HashedKey<'_>, part: EntryKind, retention: Retention) -> bool {
        match part {
            EntryKind::Meter => self.meters.evict(key, retention),
            EntryKind::Block => self.blocks.evict(key, retention),
        }
    }

    fn save(&mut self, is_whole: bool, hasher: &KeyHasher, out: &mut Batches) {
        let now = out.now.steady;
        out.has_gaps |= !self.meters.drain_changes(is_whole, hasher, |key, entry| {
            out.push(key, EntryKind::Meter, entry.filter(|(_, meter)| meter.expires_at() > now));
        });
        out.has_gaps |= !self.blocks.drain_changes(is_whole, hasher, |key, entry| {
            out.push(key, EntryKind::Block, entry.filter(|(_, block)| block.until(true) > now));
        });
    }

    fn restore(
        &mut self,
        key: &HashedKey<'_>,
        record: SavedEntry<'_>,
        now: Moment,
    ) -> Option<Millis> {
        match record.part {
            EntryKind::Meter => restore(&mut self.meters, key, record, now, M::expires_at),
            EntryKind::Block => restore(&mut self.blocks, key, record, now, Block::expires_at),
        }
    }

    fn clean(&mut self, now: Millis, hasher: &KeyHasher) -> (Millis, usize) {
        let meters = self.meters.clean(now, hasher, M::expires_at);
        let blocks = self.blocks.clean(now, hasher, Block::expires_at);
        (meters.min(blocks), self.meters.len() + self.blocks.len())
    }
}

fn restore<S: Saved>(
    map: &mut KeyMap<S>,
    key: &HashedKey<'_>,
    record: SavedEntry<'_>,
    now: Moment,
    expiry_of: fn(&S) -> Millis,
) -> Option<Millis> {
    let state = record.state(now)?.filter(|state| expiry_of(state) > now.steady);
    let expires_at = state.as_ref().map_or(0, expiry_of);
    map.restore(key, record.retention, state);
    Some(expires_at)
}
