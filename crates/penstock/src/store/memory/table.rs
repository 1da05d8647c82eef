//! One hash table of counters, which keeps the census as it changes.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::SHARDS;
use super::census::{Rank, Space};
use crate::client::KeyId;
use crate::time::Millis;

/// A randomly keyed hash, so that no client can choose its shard or its neighbours.
#[derive(Default)]
pub(super) struct Placer(foldhash::fast::RandomState);

impl Placer {
    #[inline]
    pub(super) fn place(&self, key: KeyId) -> Place<'_> {
        Place { key, hash: self.hash(&key), placer: self }
    }

    #[inline]
    fn hash(&self, key: &KeyId) -> u64 {
        // One multiplication leaves neighbouring addresses in runs; a second spreads them.
        self.0.hash_one(self.0.hash_one(key.to_bits()))
    }
}

/// A key, hashed once.
pub(super) struct Place<'p> {
    key: KeyId,
    pub hash: u64,
    placer: &'p Placer,
}

impl Place<'_> {
    /// From bits that the table itself doesn't use.
    #[inline]
    pub(super) fn shard(&self) -> usize {
        (self.hash >> 40) as usize % SHARDS
    }
}

pub(super) struct Entry<S> {
    key: KeyId,
    rank: Rank,
    pub state: S,
}

pub(super) struct Table<S> {
    entries: HashTable<Entry<S>>,
    refused: usize,
    space: Space,
}

impl<S> Table<S> {
    pub(super) fn new(space: &Space) -> Self {
        Self { entries: HashTable::new(), refused: 0, space: space.clone() }
    }

    #[inline]
    pub(super) fn get(&mut self, place: &Place<'_>) -> Option<&mut S> {
        self.entries.find_mut(place.hash, |entry| entry.key == place.key).map(|e| &mut e.state)
    }

    #[inline(always)]
    pub(super) fn get_ordinary(&mut self, key: KeyId, hash: u64) -> Option<&mut S> {
        let entry = self.entries.find_mut(hash, |entry| entry.key == key)?;
        (entry.rank == Rank::Ordinary).then_some(&mut entry.state)
    }

    /// Runs `change` on a key's state, or on a fresh one. `change` returns the rank to keep the
    /// state under, if it spent or was refused; a fresh state is kept only if `worth_keeping`.
    #[inline]
    pub(super) fn update<T>(
        &mut self,
        place: &Place<'_>,
        change: impl FnOnce(&mut S) -> (T, Option<Rank>),
        worth_keeping: impl FnOnce(&S) -> bool,
    ) -> T
    where
        S: Default,
    {
        let mut fresh = None;
        let entry = match self.entries.find_mut(place.hash, |entry| entry.key == place.key) {
            Some(entry) => entry,
            None => {
                fresh.insert(Entry { key: place.key, rank: Rank::Ordinary, state: S::default() })
            }
        };
        let (result, rank) = change(&mut entry.state);
        let (from, to) = (entry.rank, rank.unwrap_or(entry.rank));
        entry.rank = to;
        match fresh {
            Some(entry) if worth_keeping(&entry.state) => self.insert(place, entry),
            None if from != to => {
                self.space.moved(from, to);
                self.refused =
                    if to == Rank::Refused { self.refused + 1 } else { self.refused - 1 };
            }
            _ => {}
        }
        result
    }

    #[inline(never)]
    fn insert(&mut self, place: &Place<'_>, entry: Entry<S>) {
        self.space.added(entry.rank);
        self.refused += usize::from(entry.rank == Rank::Refused);
        let hash = |entry: &Entry<S>| place.placer.hash(&entry.key);
        // Left to itself, a half-full table that evictions have filled with tombstones doubles.
        if self.entries.len() == self.entries.capacity() {
            let roomy = HashTable::with_capacity(self.entries.len() * 5 / 4 + 1);
            for entry in std::mem::replace(&mut self.entries, roomy) {
                self.entries.insert_unique(hash(&entry), entry, hash);
            }
        }
        self.entries.insert_unique(place.hash, entry, hash);
    }

    pub(super) fn remove(&mut self, place: &Place<'_>) {
        if let Some(bucket) = self.entries.find_bucket_index(place.hash, |e| e.key == place.key) {
            self.remove_bucket(bucket);
        }
    }

    fn remove_bucket(&mut self, bucket: usize) {
        if let Ok(found) = self.entries.get_bucket_entry(bucket) {
            let rank = found.remove().0.rank;
            self.space.removed(rank, 1);
            self.refused -= usize::from(rank == Rank::Refused);
        }
    }

    /// Removes one entry of this rank at random, never one that `spare` names.
    pub(super) fn evict(&mut self, rank: Rank, spare: &dyn Fn(KeyId) -> bool) -> bool {
        let ordinary = self.entries.len() - self.refused;
        if (if rank == Rank::Refused { self.refused } else { ordinary }) == 0 {
            return false;
        }
        let buckets = self.entries.num_buckets();
        let start = fastrand::usize(..buckets);
        let victim = (start..buckets).chain(0..start).find(|&bucket| {
            self.entries.get_bucket(bucket).is_some_and(|e| e.rank == rank && !spare(e.key))
        });
        victim.map(|bucket| self.remove_bucket(bucket)).is_some()
    }

    /// Drops what has expired and gives back spare memory. Returns the earliest expiry left.
    pub(super) fn clean(
        &mut self,
        now: Millis,
        placer: &Placer,
        expires_at: impl Fn(&S) -> Millis,
    ) -> Millis {
        if self.entries.allocation_size() == 0 {
            return Millis::MAX;
        }
        let (mut earliest, mut dropped) = (Millis::MAX, [0; 2]);
        self.entries.retain(|entry| {
            let expiry = expires_at(&entry.state);
            match expiry > now {
                true => earliest = earliest.min(expiry),
                false => dropped[entry.rank as usize] += 1,
            }
            expiry > now
        });
        for rank in [Rank::Ordinary, Rank::Refused] {
            self.space.removed(rank, dropped[rank as usize]);
        }
        self.refused -= dropped[Rank::Refused as usize];
        if self.entries.len() <= self.entries.num_buckets() / 8 {
            self.entries.shrink_to(2 * self.entries.len(), |entry| placer.hash(&entry.key));
        }
        earliest
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }
}
