//! Long counters, on their way to the state file and back.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::MemoryStore;
use super::key_hash::SHARDS;
use super::registry::KnownTable;
use super::saved_entry::{Batches, SavedEntry};
use crate::policy::{Algorithm, Limit, TierSettings, Window};
use crate::time::Moment;

/// Records that the state file has yet to get.
#[derive(Default)]
pub(in crate::store) struct Unsaved {
    /// Each with its tier's name and its counters' shape.
    pub batches: Vec<(String, Arc<str>, Vec<u8>)>,
    pub records: usize,
    /// Whether any record is more than a removal.
    pub has_entries: bool,
    /// Whether some changes went unnoted, so that every counter must be written again.
    pub has_gaps: bool,
}

impl MemoryStore {
    /// Notes what changes in the long tiers that are opened from now on.
    pub(in crate::store) fn keep_long_tiers(&self) {
        self.registry.lock().keeps_long_tiers = true;
    }

    /// How many counters belong in the state file.
    pub(in crate::store) fn kept_keys(&self) -> usize {
        self.kept_tables().iter().map(|known| known.table.size.keys()).sum()
    }

    /// The same for each tier's name and shape that has any.
    pub(in crate::store) fn kept_counters(&self) -> Vec<(String, Arc<str>, usize)> {
        let count = |it: KnownTable| (it.tier.name.clone(), it.shape, it.table.size.keys());
        self.kept_tables().into_iter().map(count).filter(|&(.., keys)| keys > 0).collect()
    }

    /// Takes the counters that have changed since the last call, and all those of `whole_shards`.
    pub(in crate::store) fn take_unsaved(&self, whole_shards: Range<usize>) -> Unsaved {
        let mut unsaved = Unsaved::default();
        for KnownTable { table, tier, shape } in self.kept_tables() {
            let mut out = Batches::new(self.clock.now());
            for shard in 0..SHARDS {
                if let Some(table) = self.shards.lock(shard).existing(&table) {
                    table.save(whole_shards.contains(&shard), &self.shards.hasher, &mut out);
                }
            }
            unsaved.records += out.records;
            unsaved.has_entries |= out.has_entries;
            unsaved.has_gaps |= out.has_gaps;
            let named = |batch| (tier.name.clone(), Arc::clone(&shape), batch);
            unsaved.batches.extend(out.batches.into_iter().map(named));
        }
        unsaved
    }

    /// Takes in a batch, over what earlier ones held. Returns how many records it had, or `None` if
    /// it is malformed. The tier needn't be in the policy: code may yet define it.
    pub(in crate::store) fn restore(
        &self,
        tier: &str,
        shape: &str,
        mut batch: &[u8],
        now: Moment,
    ) -> Option<usize> {
        let info = self.registry.lock().open(&stand_in(tier, shape)?.into(), shape, &self.cap.size);
        info.size.is_kept.store(true, Relaxed);
        let mut records = 0;
        while !batch.is_empty() {
            let record = SavedEntry::take(&mut batch)?;
            let key = self.shards.hasher.hashed(record.key);
            let mut shard = self.shards.lock(key.shard());
            let expires_at = shard.table(&info).restore(&key, record, now)?;
            self.shards.note_expiry(&mut shard, expires_at);
            records += 1;
        }
        Some(records)
    }

    fn kept_tables(&self) -> Vec<KnownTable> {
        let registry = self.registry.lock();
        registry.iter().filter(|known| known.table.size.is_kept.load(Relaxed)).cloned().collect()
    }
}

/// As much of a tier as its counters' shape gives.
fn stand_in(name: &str, shape: &str) -> Option<TierSettings> {
    let mut words = shape.split(' ');
    let (algorithm, window) = (words.next()?, words.next()?);
    let algorithms = [Algorithm::FixedWindow, Algorithm::SlidingWindow, Algorithm::TokenBucket];
    let span = window.parse().ok().filter(|&length| length > 0).map(Window::Span);
    let mut windows = [Window::CalendarDay, Window::CalendarMonth].into_iter().chain(span);
    Some(TierSettings {
        algorithm: algorithms.into_iter().find(|it| it.name() == algorithm)?,
        ..TierSettings::new(name, Limit::Units(0), windows.find(|it| it.code() == window)?)
    })
}
