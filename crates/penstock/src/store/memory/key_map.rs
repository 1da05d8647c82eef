//! One hash table of counters, which keeps its tier's size up to date and notes what has changed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashTable;

use super::key_hash::{HashedKey, KeyHasher};
use super::retention::Retention;
use crate::request::KeyId;
use crate::store::counter_set::TableSize;
use crate::time::Millis;

/// How many more changed keys than entries are noted. It bounds them while the disk hangs.
const MOST_REMOVALS: usize = 8192;

pub(super) struct KeyEntry<S> {
    key: KeyId,
    retention: Retention,
    pub state: S,
}

/// What an update did to its entry.
pub(super) enum Touch {
    Read,
    /// It was changed, but by no new request.
    Adjusted,
    Charged {
        is_refused: bool,
        has_own_limit: bool,
        is_changed: bool,
    },
}

pub(super) struct KeyMap<S> {
    entries: HashTable<KeyEntry<S>>,
    /// The keys whose entries differ from the state file's.
    changed: HashTable<KeyId>,
    has_unnoted_changes: bool,
    size: Arc<TableSize>,
}

impl<S> KeyMap<S> {
    pub(super) fn new(size: &Arc<TableSize>) -> Self {
        let (entries, changed) = (HashTable::new(), HashTable::new());
        Self { entries, changed, has_unnoted_changes: false, size: Arc::clone(size) }
    }

    /// For changes that the state file needn't hear of.
    pub(super) fn get(&mut self, key: &HashedKey<'_>) -> Option<&mut S> {
        self.entries.find_mut(key.hash, |entry| entry.key == key.id).map(|e| &mut e.state)
    }

    /// Runs `change` on a key's state, or on a fresh one, which is kept only if `worth_keeping`.
    pub(super) fn update<T>(
        &mut self,
        key: &HashedKey<'_>,
        change: impl FnOnce(&mut S) -> (T, Touch),
        worth_keeping: impl FnOnce(&S) -> bool,
    ) -> T
    where
        S: Default,
    {
        let (mut fresh, generation) = (None, self.size.generation());
        let entry = match self.entries.find_mut(key.hash, |entry| entry.key == key.id) {
            Some(entry) => entry,
            None => {
                let retention = Retention::default().in_generation(generation);
                fresh.insert(KeyEntry { key: key.id, retention, state: S::default() })
            }
        };
        let (result, touch) = change(&mut entry.state);
        let is_changed = match touch {
            Touch::Read => false,
            Touch::Adjusted => true,
            Touch::Charged { is_refused, has_own_limit, is_changed } => {
                let before = entry.retention.in_generation(generation);
                entry.retention =
                    Retention::new(is_refused, has_own_limit).in_generation(generation);
                is_changed || entry.retention != before
            }
        };
        match fresh {
            Some(entry) if worth_keeping(&entry.state) => self.insert(key, entry),
            Some(_) => return result,
            None => {}
        }
        if is_changed {
            self.note_change(key);
        }
        result
    }

    fn insert(&mut self, key: &HashedKey<'_>, entry: KeyEntry<S>) {
        self.size.added();
        let hash = |entry: &KeyEntry<S>| key.hasher.hash(&entry.key);
        // Left to itself, a half-full table that evictions have filled with tombstones doubles.
        if self.entries.len() == self.entries.capacity() {
            let larger = HashTable::with_capacity(self.entries.len() * 5 / 4 + 1);
            for entry in std::mem::replace(&mut self.entries, larger) {
                self.entries.insert_unique(hash(&entry), entry, hash);
            }
        }
        self.entries.insert_unique(key.hash, entry, hash);
    }

    pub(super) fn remove(&mut self, key: &HashedKey<'_>) {
        if self.take(key, |_| true) {
            self.note_change(key);
        }
    }

    /// Removes an entry that still has this retention.
    pub(super) fn evict(&mut self, key: &HashedKey<'_>, retention: Retention) -> bool {
        let is_evicted = self.take(key, |entry| entry.retention == retention);
        if is_evicted {
            self.note_change(key);
        }
        is_evicted
    }

    fn take(&mut self, key: &HashedKey<'_>, is_wanted: impl Fn(&KeyEntry<S>) -> bool) -> bool {
        let found = self.entries.find_entry(key.hash, |it| it.key == key.id && is_wanted(it));
        found.map(|found| found.remove()).map(|_| self.size.removed(1)).is_ok()
    }

    fn note_change(&mut self, key: &HashedKey<'_>) {
        if !self.size.is_kept.load(Relaxed) {
            return;
        }
        if self.changed.len() > self.entries.len() + MOST_REMOVALS {
            self.has_unnoted_changes = true;
            return;
        }
        self.changed
            .entry(key.hash, |id| *id == key.id, |id| key.hasher.hash(id))
            .or_insert(key.id);
    }

    /// Shows each key that has changed since the last call, with its entry if it has one, and then
    /// every other entry if `is_whole`. Returns false if there were too many changes to note.
    pub(super) fn drain_changes(
        &mut self,
        is_whole: bool,
        hasher: &KeyHasher,
        mut show: impl FnMut(KeyId, Option<(Retention, &S)>),
    ) -> bool {
        let (noted, entries) = (self.changed.len(), &self.entries);
        for key in self.changed.drain() {
            match entries.find(hasher.hash(&key), |entry| entry.key == key) {
                Some(_) if is_whole => {}
                entry => show(key, entry.map(|entry| (entry.retention, &entry.state))),
            }
        }
        self.changed.shrink_to(2 * noted, |key| hasher.hash(key));
        if is_whole {
            entries.iter().for_each(|entry| show(entry.key, Some((entry.retention, &entry.state))));
        }
        !std::mem::take(&mut self.has_unnoted_changes)
    }

    /// Makes a key's entry what the state file has.
    pub(super) fn restore(&mut self, key: &HashedKey<'_>, retention: Retention, state: Option<S>) {
        let Some(state) = state else {
            self.take(key, |_| true);
            return;
        };
        let retention = retention.in_generation(self.size.generation());
        let entry = KeyEntry { key: key.id, retention, state };
        match self.entries.find_mut(key.hash, |known| known.key == key.id) {
            Some(known) => *known = entry,
            None => self.insert(key, entry),
        }
    }

    pub(super) fn survey(&mut self, mut show: impl FnMut(KeyId, Retention, &mut S)) {
        let generation = self.size.generation();
        for entry in &mut self.entries {
            entry.retention = entry.retention.with_bounded_age(generation);
            show(entry.key, entry.retention, &mut entry.state);
        }
    }

    /// Drops what has expired and gives back spare memory. Returns the earliest expiry left.
    pub(super) fn clean(
        &mut self,
        now: Millis,
        hasher: &KeyHasher,
        expires_at: impl Fn(&S) -> Millis,
    ) -> Millis {
        if self.entries.allocation_size() == 0 {
            return Millis::MAX;
        }
        let (mut earliest, before) = (Millis::MAX, self.entries.len());
        self.entries.retain(|entry| {
            let expiry = expires_at(&entry.state);
            if expiry > now {
                earliest = earliest.min(expiry);
            }
            expiry > now
        });
        self.size.removed(before - self.entries.len());
        if self.entries.len() <= self.entries.num_buckets() / 8 {
            self.entries.shrink_to(2 * self.entries.len(), |entry| hasher.hash(&entry.key));
        }
        earliest
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }
}
