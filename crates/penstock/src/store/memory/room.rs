//! Cleaning, and eviction at the cap.
//!
//! Eviction is random because any order that a client can foresee is one that it can steer to
//! its own counter.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

use super::census::{Rank, Space};
use super::{MemoryStore, SHARDS};
use crate::client::KeyId;
use crate::store::{Charge, PerTier};
use crate::time::{Millis, Moment};

impl MemoryStore {
    /// Drops every expired counter, one shard at a time, and calls `between` after each.
    pub(crate) fn sweep(&self, between: fn()) {
        let now = self.clock.now().steady;
        (0..SHARDS).filter(|&shard| self.clean_if_due(shard, now)).for_each(|_| between());
    }

    /// Returns whether it was.
    fn clean_if_due(&self, index: usize, now: Millis) -> bool {
        let is_due = self.cleaning_due[index].load(Relaxed) <= now;
        if is_due {
            let mut shard = self.lock(index);
            self.cleaning_due[index].store(shard.clean(now, &self.placer), Relaxed);
        }
        is_due
    }

    #[inline]
    pub(super) fn keep_under_cap(&self, just_charged: &[Charge<'_>], now: Moment) {
        if self.is_over_cap() {
            self.make_room(just_charged, now.steady);
        }
    }

    #[inline]
    fn is_over_cap(&self) -> bool {
        self.keys.load(Relaxed) > self.max_keys
    }

    #[cold]
    fn make_room(&self, just_charged: &[Charge<'_>], now: Millis) {
        for shard in shards_from_random() {
            self.clean_if_due(shard, now);
            if !self.is_over_cap() {
                return;
            }
        }
        // A newcomer that was evicted at once would never be counted.
        let spare = |key: KeyId| just_charged.iter().any(|charge| charge.key == key);
        // A charge adds at most a meter and a block; other threads make their own room.
        for _ in 0..2 * just_charged.len() {
            let mut ranks = [Rank::Ordinary, Rank::Refused].into_iter();
            if !self.is_over_cap() || !ranks.any(|rank| self.evict(rank, &spare)) {
                return;
            }
            self.evictions.fetch_add(1, Relaxed);
        }
    }

    /// Evicts one counter of this rank, from the tier that holds most of them.
    fn evict(&self, rank: Rank, spare: &dyn Fn(KeyId) -> bool) -> bool {
        let held = |space: &Space| match space.evictable(rank) {
            0 => None,
            count => Some((count, space.clone())),
        };
        let mut spaces: PerTier<_> = self.spaces.lock().values().filter_map(held).collect();
        spaces.sort_unstable_by_key(|(count, _)| Reverse(*count));
        spaces.iter().any(|(_, space)| {
            shards_from_random().any(|shard| {
                self.lock(shard).existing_book(space).is_some_and(|book| book.evict(rank, spare))
            })
        })
    }
}

/// Every shard once, from a random start by a random odd stride.
fn shards_from_random() -> impl Iterator<Item = usize> {
    let (start, stride) = (fastrand::usize(..SHARDS), fastrand::usize(..SHARDS) | 1);
    (0..SHARDS).map(move |step| (start + step * stride) % SHARDS)
}
