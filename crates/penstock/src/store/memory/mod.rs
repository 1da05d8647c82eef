//! Counters in this process: hash tables in locked shards, under one cap.
//!
//! A key picks its shard, so one client's tiers are decided under one lock.

mod carrying;
mod counter_table;
mod eviction;
mod key_hash;
mod key_map;
mod registry;
mod retention;
mod saved_entry;
mod saving;
mod shard;
#[cfg(test)]
mod tests;
mod victims;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use self::eviction::KeyCap;
use self::key_hash::HashedKey;
pub(super) use self::key_hash::SHARDS;
use self::registry::TableRegistry;
pub(super) use self::saving::Unsaved;
use self::shard::{CounterShard, CounterShards};
use super::charge::{Adjustment, Charge, Mode, PerTier, Ruling};
use super::counter_set::CounterSet;
use super::report::stats::StoreStats;
use super::snapshot::ControlSnapshot;
use super::stacking::Stacker;
use crate::policy::{Stacking, TierSettings};
use crate::request::KeyId;
use crate::time::{Clock, Moment};

pub(super) struct MemoryStore {
    shards: CounterShards,
    /// Never locked by one who holds a shard.
    registry: Mutex<TableRegistry>,
    cap: KeyCap,
    clock: Clock,
}

impl MemoryStore {
    /// `controls` name the keys that are never evicted.
    pub(super) fn new(max_keys: usize, controls: Arc<ControlSnapshot>, clock: Clock) -> Self {
        let cap = KeyCap::new(max_keys, controls);
        Self { shards: CounterShards::new(), registry: Mutex::default(), cap, clock }
    }

    pub(super) fn open(&self, tier: Arc<TierSettings>) -> CounterSet {
        let table = self.registry.lock().open(&tier, &tier.counter_shape(), &self.cap.size);
        CounterSet { table, tier }
    }

    /// Decides all of a request's charges at one instant. `refused_after` says that something
    /// else has refused the request, and how many of these charges come before it.
    pub(super) fn charge(
        &self,
        charges: &[Charge<'_>],
        stacking: Stacking,
        refused_after: Option<usize>,
    ) -> Ruling {
        let mut locked = LockedShards(PerTier::new());
        locked.lock(&self.shards, charges);
        let now = self.clock.now();
        // The first charge needs no look ahead, since it is decided before any other is spent.
        let is_refused = refused_after.is_some()
            || charges.iter().skip(1).any(|charge| {
                let key = self.shards.hasher.hashed(charge.key);
                let table = locked.of(&key).table(&charge.counters.table);
                charge.mode == Mode::Spend && charge.can_refuse() && !table.fits(&key, charge, now)
            });
        let mut stacker = Stacker::new(stacking, is_refused);
        let mut ruling = Ruling { now: now.unix, outcomes: PerTier::new() };
        for (index, charge) in charges.iter().enumerate() {
            if refused_after == Some(index) {
                stacker.refuse();
            }
            let key = self.shards.hasher.hashed(charge.key);
            let shard = locked.of(&key);
            let table = shard.table(&charge.counters.table);
            let expires_at = table.charge(&key, charge, &mut stacker, now, &mut ruling.outcomes);
            self.shards.note_expiry(shard, expires_at);
        }
        drop(locked);
        self.keep_under_cap(charges, now);
        ruling
    }

    pub(super) fn settle(&self, settlement: &Adjustment<'_>) {
        let key = self.shards.hasher.hashed(settlement.charge.key);
        let mut shard = self.shards.lock(key.shard());
        let now = self.clock.now();
        let table = shard.table(&settlement.charge.counters.table);
        let expires_at = table.settle(&key, settlement, now);
        self.shards.note_expiry(&mut shard, expires_at);
        drop(shard);
        self.keep_under_cap(&[settlement.charge], now);
    }

    fn keep_under_cap(&self, just_charged: &[Charge<'_>], now: Moment) {
        if self.cap.is_exceeded() {
            self.cap.enforce(&self.shards, &self.registry, just_charged, now);
        }
    }

    /// Forgets a key's counter and block. Requests in flight keep their concurrency slots.
    pub(super) fn reset(&self, tier: &str, key: KeyId) {
        let key = self.shards.hasher.hashed(key);
        for known in self.registry.lock().iter().filter(|known| known.tier.name == tier) {
            if let Some(table) = self.shards.lock(key.shard()).existing(&known.table) {
                table.forget(&key, &known.tier, self.clock.now().steady);
            }
        }
    }

    /// [`Self::reset`] for every key of every tier.
    pub(super) fn clear(&self) {
        let now = self.clock.now().steady;
        for known in self.registry.lock().iter() {
            for shard in 0..SHARDS {
                if let Some(table) = self.shards.lock(shard).existing(&known.table) {
                    let mut keys = Vec::new();
                    table.survey(&known.tier, now, &mut |key, _, _, _| keys.push(key));
                    for key in keys {
                        table.forget(&self.shards.hasher.hashed(key), &known.tier, now);
                    }
                }
            }
        }
    }

    /// Drops every expired counter, one shard at a time, and calls `between` after each. Then it
    /// drops the tables that nothing needs any more.
    pub(super) fn sweep(&self, between: fn()) {
        let now = self.clock.now().steady;
        (0..SHARDS).filter(|&shard| self.shards.clean_if_due(shard, now)).for_each(|_| between());
        // A start can find more counters in the state file than `max_keys` now allows.
        while self.cap.is_exceeded() {
            self.keep_under_cap(&[], self.clock.now());
            between();
        }
        self.cap.review(now);
        // The lock keeps an index from being given out before every shard has let go of it.
        let mut registry = self.registry.lock();
        for &index in registry.remove_unused() {
            for shard in 0..SHARDS {
                self.shards.lock(shard).tables.get_mut(index).map(Option::take);
            }
        }
    }

    pub(super) fn stats(&self) -> StoreStats {
        StoreStats {
            keys: self.cap.size.keys(),
            max_keys: self.cap.max_keys,
            evictions: self.cap.evictions(),
            has_controls: true,
            has_current_controls: true,
            nodes: 1,
            ..StoreStats::default()
        }
    }
}

/// The shards of one request's keys.
struct LockedShards<'s>(PerTier<MutexGuard<'s, CounterShard>>);

impl<'s> LockedShards<'s> {
    /// Locks in ascending order, so that two requests can't wait on each other.
    fn lock(&mut self, shards: &'s CounterShards, charges: &[Charge<'_>]) {
        const { assert!(SHARDS <= u64::BITS as usize) };
        let bit = |charge: &Charge<'_>| 1 << shards.hasher.hashed(charge.key).shard();
        let mut wanted: u64 = charges.iter().fold(0, |bits, charge| bits | bit(charge));
        while wanted != 0 {
            self.0.push(shards.lock(wanted.trailing_zeros() as usize));
            wanted &= wanted - 1;
        }
    }

    fn of(&mut self, key: &HashedKey<'_>) -> &mut CounterShard {
        let position = self.0.iter().take_while(|shard| shard.index < key.shard()).count();
        &mut self.0[position]
    }
}
