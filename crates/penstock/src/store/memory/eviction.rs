//! The cap on counters.
//!
//! A key's shard is a secret, so any shard is a fair sample of the store. A round surveys the next
//! few and evicts a batch from them, which spares every charge the upkeep of an order.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::key_hash::SHARDS;
use super::registry::{KnownTable, TableRegistry};
use super::shard::CounterShards;
use super::victims::{self, Candidate};
use crate::controls::{ControlKind, Controls, Slot, Subject};
use crate::policy::TierSettings;
use crate::request::KeyId;
use crate::store::charge::Charge;
use crate::store::counter_set::StoreSize;
use crate::store::snapshot::ControlSnapshot;
use crate::time::{Millis, Moment};

/// A round surveys shards until it has seen this many counters, or all of them.
const LEAST_SAMPLE: usize = 4096;
/// It evicts one in this many.
const SAMPLE_PER_VICTIM: usize = 32;
const BETWEEN_WARNINGS: Millis = 60_000;

pub(super) struct KeyCap {
    pub size: Arc<StoreSize>,
    pub max_keys: usize,
    /// Above `max_keys` only while counters that are never evicted leave the others no room.
    ceiling: AtomicUsize,
    controls: Arc<ControlSnapshot>,
    /// Held for a round, and locked before the registry or any shard.
    next_shard: Mutex<usize>,
    evictions: AtomicU64,
    /// The evictions that have been logged, and when the next may be.
    logged: Mutex<(u64, Millis)>,
}

impl KeyCap {
    pub(super) fn new(max_keys: usize, controls: Arc<ControlSnapshot>) -> Self {
        Self {
            size: StoreSize::new(max_keys).into(),
            max_keys,
            ceiling: max_keys.into(),
            controls,
            next_shard: Mutex::default(),
            evictions: AtomicU64::default(),
            logged: Mutex::default(),
        }
    }

    pub(super) fn is_exceeded(&self) -> bool {
        self.size.keys() > self.ceiling.load(Relaxed)
    }

    pub(super) fn evictions(&self) -> u64 {
        self.evictions.load(Relaxed)
    }

    /// Drops expired counters, and then live ones, to make up for those just charged.
    pub(super) fn enforce(
        &self,
        shards: &CounterShards,
        registry: &Mutex<TableRegistry>,
        just_charged: &[Charge<'_>],
        now: Moment,
    ) {
        let mut next_shard = self.next_shard.lock();
        for step in 0..SHARDS {
            if !self.is_exceeded() {
                return;
            }
            shards.clean_if_due((*next_shard + step) % SHARDS, now.steady);
        }
        let tables: Vec<_> =
            registry.lock().iter().filter(|known| known.table.size.is_capped()).cloned().collect();
        // A charge adds at most a meter and a block; other threads evict for their own.
        let mut owed = 2 * just_charged.len().max(1);
        while owed > 0 && self.is_exceeded() {
            let mut sample = self.survey(shards, &tables, &mut next_shard, now.steady);
            let (surveyed, controls) = (sample.len(), self.controls.load());
            sample
                .retain(|it| !is_granted(it.key, &tables[it.table as usize].tier, &controls, now));
            let (batch, keys) = (surveyed.div_ceil(SAMPLE_PER_VICTIM), self.size.keys());
            let evictable = keys as u64 * sample.len() as u64 / surveyed.max(1) as u64;
            // A newcomer that was evicted at once would never be counted.
            sample.retain(|it| just_charged.iter().all(|charge| charge.key != it.key));
            if evictable < self.max_keys as u64 / 4 || sample.is_empty() {
                self.ceiling.store(keys + batch, Relaxed);
                return;
            }
            let victims = victims::choose(sample, batch);
            let evict = |victim: &&Candidate| {
                let key = shards.hasher.hashed(victim.key);
                let mut shard = shards.lock(key.shard());
                let table = shard.existing(&tables[victim.table as usize].table);
                table.is_some_and(|table| table.evict(&key, victim.part, victim.retention))
            };
            let evicted: Vec<_> = victims.iter().filter(evict).collect();
            // One that has ended while its shard rests from cleaning is no loss.
            let live = evicted.iter().filter(|victim| victim.spent > 0).count();
            self.evictions.fetch_add(live as u64, Relaxed);
            self.ceiling.store(self.max_keys, Relaxed);
            owed = owed.saturating_sub(evicted.len().max(1));
        }
    }

    fn survey(
        &self,
        shards: &CounterShards,
        tables: &[KnownTable],
        next_shard: &mut usize,
        now: Millis,
    ) -> Vec<Candidate> {
        let mut sample = Vec::new();
        for _ in 0..SHARDS {
            let mut shard = shards.lock(*next_shard);
            // Read under the lock, so that no entry is of a later one.
            let generation = self.size.generation();
            for (known, table) in tables.iter().zip(0..) {
                let Some(entries) = shard.existing(&known.table) else { continue };
                entries.survey(&known.tier, now, &mut |key, part, retention, spent| {
                    let age = retention.age(generation);
                    sample.push(Candidate { key, table, spent, age, retention, part });
                });
            }
            *next_shard = (*next_shard + 1) % SHARDS;
            if sample.len() >= LEAST_SAMPLE {
                break;
            }
        }
        sample
    }

    /// Logs evictions, off the request's path, and lowers a ceiling that is no longer needed.
    pub(super) fn review(&self, now: Millis) {
        if self.size.keys() <= self.max_keys {
            self.ceiling.store(self.max_keys, Relaxed);
        }
        let (mut logged, total) = (self.logged.lock(), self.evictions());
        if total > logged.0 && now >= logged.1 {
            tracing::warn!(
                evicted = total - logged.0,
                max_keys = self.max_keys,
                "live counters were evicted, so their clients start afresh: raise store.max_keys, \
                 or put a tier on `ip` over keys that clients can invent"
            );
            *logged = (total, now + BETWEEN_WARNINGS);
        }
    }
}

/// Whether an operator has given this very key a plan, or an override in this tier.
fn is_granted(key: KeyId, tier: &TierSettings, controls: &Controls, now: Moment) -> bool {
    let has_control = || {
        let for_address = |network| {
            let kind = ControlKind::Override { tier: tier.name.clone() };
            controls.get(&Slot { kind, subject: Subject::Network(network) }, now.unix).is_some()
        };
        controls.plan_of(&[key], now.unix).is_some()
            || controls.override_for(&tier.name, &[key], None, now.unix).is_some()
            || key.network().is_some_and(for_address)
    };
    tier.key_overrides.contains_key(&key) || (!controls.is_empty() && has_control())
}
