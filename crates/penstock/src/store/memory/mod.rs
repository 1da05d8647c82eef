//! Counters in this process: hash tables in locked shards, under one cap.
//!
//! A key picks its shard, so one client's tiers are decided under one lock.

mod book;
mod census;
mod room;
mod shard;
mod table;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};

pub(super) use self::census::Space;
use self::shard::Shard;
use self::table::{Place, Placer};
use super::stacking::{Action, actions};
use super::{Account, Charge, Outcome, PerTier, Ruling, Settlement, StoreStats};
use crate::client::KeyId;
use crate::policy::{Stacking, TierSettings};
use crate::time::{Clock, Millis, Moment};

/// Few enough to stay in the CPU's cache, and enough that growing or cleaning one takes well
/// under a millisecond at a million keys.
const SHARDS: usize = 64;

pub(crate) struct MemoryStore {
    shards: Box<[Padded; SHARDS]>,
    /// When each shard is next worth cleaning.
    cleaning_due: Box<[AtomicU64; SHARDS]>,
    placer: Placer,
    /// By tier name and counter shape.
    spaces: Mutex<HashMap<(String, String), Space>>,
    keys: Arc<AtomicUsize>,
    max_keys: usize,
    evictions: AtomicU64,
    clock: Clock,
}

/// Keeps two shards' locks out of one cache line.
#[derive(Default)]
#[repr(align(64))]
struct Padded(Mutex<Shard>);

impl MemoryStore {
    pub(crate) fn new(max_keys: usize, clock: Clock) -> Self {
        Self {
            shards: Box::new(std::array::from_fn(|_| Padded::default())),
            cleaning_due: Box::new(std::array::from_fn(|_| Millis::MAX.into())),
            placer: Placer::default(),
            spaces: Mutex::default(),
            keys: Arc::default(),
            max_keys,
            evictions: AtomicU64::new(0),
            clock,
        }
    }

    pub(crate) fn open(&self, tier: Arc<TierSettings>) -> Account {
        let mut spaces = self.spaces.lock();
        let index = spaces.len();
        let space = spaces.entry((tier.name.clone(), tier.counter_shape()));
        let space = space.or_insert_with(|| Space::new(index, tier.algorithm, &self.keys)).clone();
        Account::new(tier, space)
    }

    /// Decides all of a request's charges at one instant. See [`actions`] for `vetoed`.
    pub(crate) fn decide(
        &self,
        charges: &[Charge<'_>],
        stacking: Stacking,
        vetoed: bool,
    ) -> Ruling {
        let places: PerTier<Place<'_>> = charges.iter().map(|c| self.placer.place(c.key)).collect();
        let mut locked = self.lock_all(&places);
        let now = self.clock.now();
        let each = || charges.iter().zip(&places);
        let fits: PerTier<bool> = each()
            .map(|(charge, place)| locked.of(place).book(charge.account).fits(place, charge, now))
            .collect();
        let outcomes = each()
            .zip(actions(stacking, charges, &fits, vetoed))
            .map(|((charge, place), action)| {
                self.apply(locked.of(place), place, charge, Some(action), now)
            })
            .collect();
        drop(locked);
        self.keep_under_cap(charges, now);
        Ruling { now: now.unix, outcomes }
    }

    /// [`Self::decide`] for a request with one charge, in a single look-up. Returns the Unix time too.
    #[inline(always)]
    pub(crate) fn decide_one(&self, charge: &Charge<'_>) -> (Millis, Outcome) {
        let place = self.placer.place(charge.key);
        let mut shard = self.lock(place.shard());
        let now = self.clock.now();
        let outcome = self.apply(&mut shard, &place, charge, None, now);
        drop(shard);
        self.keep_under_cap(std::slice::from_ref(charge), now);
        (now.unix, outcome)
    }

    /// The commonest case of [`Self::decide_one`], with everything kept in registers: a key that
    /// has a counter and room in it. Returns the units left, or `None` having spent nothing.
    /// It is only for tiers that neither block nor await the response.
    #[inline(always)]
    pub(crate) fn spend_if_known(&self, charge: Charge<'_>) -> Option<u32> {
        let place = self.placer.place(charge.key);
        let mut shard = self.lock(place.shard());
        let now = self.clock.now();
        let book = shard.book(charge.account);
        book.spend_if_known(
            charge.key.to_bits(),
            place.hash,
            charge.cost,
            charge.quota(now),
            now.steady,
        )
    }

    #[inline(always)]
    fn apply(
        &self,
        shard: &mut Shard,
        place: &Place<'_>,
        charge: &Charge<'_>,
        action: Option<Action>,
        now: Moment,
    ) -> Outcome {
        let mut expires_at = 0;
        let outcome = shard.book(charge.account).apply(place, charge, action, now, &mut expires_at);
        if let Some(due) = shard.note_expiry(expires_at) {
            self.cleaning_due[place.shard()].store(due, Relaxed);
        }
        outcome
    }

    pub(crate) fn settle(&self, settlements: &[Settlement<'_>]) {
        for settlement in settlements {
            let place = self.placer.place(settlement.charge.key);
            let mut shard = self.lock(place.shard());
            shard.book(settlement.charge.account).settle(&place, settlement, self.clock.now());
        }
    }

    /// Reads counters and changes nothing. Every verdict is `Unreached`.
    pub(crate) fn inspect(&self, charges: &[Charge<'_>]) -> Ruling {
        let now = self.clock.now();
        let look = |charge: &Charge<'_>| {
            let place = self.placer.place(charge.key);
            self.lock(place.shard()).book(charge.account).look(&place, charge, now)
        };
        Ruling { now: now.unix, outcomes: charges.iter().map(look).collect() }
    }

    /// Forgets a key's counter and block. Requests in flight keep their concurrency slots.
    pub(crate) fn reset(&self, account: &Account, key: KeyId) {
        let place = self.placer.place(key);
        self.lock(place.shard()).book(account).forget(&place);
    }

    pub(crate) fn stats(&self) -> StoreStats {
        let (keys, evictions) = (self.keys.load(Relaxed), self.evictions.load(Relaxed));
        StoreStats { keys, max_keys: self.max_keys, evictions, shared: None }
    }

    #[inline]
    fn lock(&self, shard: usize) -> MutexGuard<'_, Shard> {
        self.shards[shard].0.lock()
    }

    /// Locks in ascending order, so that two requests can't wait on each other.
    fn lock_all(&self, places: &[Place<'_>]) -> Locked<'_> {
        let mut shards: PerTier<usize> = places.iter().map(Place::shard).collect();
        shards.sort_unstable();
        shards.dedup();
        Locked(shards.into_iter().map(|shard| (shard, self.lock(shard))).collect())
    }
}

struct Locked<'s>(PerTier<(usize, MutexGuard<'s, Shard>)>);

impl Locked<'_> {
    fn of(&mut self, place: &Place<'_>) -> &mut Shard {
        let index = self.0.partition_point(|(shard, _)| *shard < place.shard());
        &mut self.0[index].1
    }
}
