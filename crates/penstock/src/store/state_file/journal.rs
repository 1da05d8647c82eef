//! When to write every counter again.
//!
//! A row for each counter would rewrite a page for each request, so changed counters are appended
//! in batches, and a later record beats an earlier. Once most records are outdated, every counter
//! is appended again, a few shards at a time, and then the batches from before that are deleted.

use std::ops::{AddAssign, Range};

use crate::store::memory::SHARDS;

/// A rewrite adds about this many to each write, so that none takes long.
const REWRITTEN_AT_ONCE: usize = 250_000;
/// Outdated records that aren't worth a rewrite.
const SLACK: JournalSize = JournalSize { records: 4096, bytes: 1 << 20 };

#[derive(Clone, Copy, Default)]
pub(super) struct JournalSize {
    pub records: usize,
    pub bytes: usize,
}

impl AddAssign for JournalSize {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.bytes += other.bytes;
    }
}

#[derive(Default)]
pub(super) struct Journal {
    pub next_batch: u64,
    /// What has been appended since the last rewrite began.
    pub tally: JournalSize,
    bytes_after_rewrite: usize,
    rewrite: Option<Rewrite>,
}

struct Rewrite {
    first_batch: u64,
    next_shard: usize,
}

impl Journal {
    /// For a file that was found to hold `live` counters.
    pub(super) fn resume(next_batch: u64, tally: JournalSize, live: usize) -> Self {
        let bytes_after_rewrite = tally.bytes / tally.records.max(1) * live;
        Self { next_batch, tally, bytes_after_rewrite, rewrite: None }
    }

    /// The shards that the next write is to hold whole.
    pub(super) fn plan(&mut self, live: usize, is_whole: bool) -> Range<usize> {
        // Records differ in size, so a few large ones could fill the disk before their number told.
        let is_due = self.tally.records > 2 * live + SLACK.records
            || self.tally.bytes > 3 * self.bytes_after_rewrite + SLACK.bytes;
        if is_whole || (is_due && self.rewrite.is_none()) {
            self.rewrite = Some(Rewrite { first_batch: self.next_batch, next_shard: 0 });
            self.tally = JournalSize::default();
        }
        let Some(Rewrite { next_shard, .. }) = &mut self.rewrite else { return 0..0 };
        let shards = if is_whole { SHARDS } else { SHARDS * REWRITTEN_AT_ONCE / live.max(1) };
        let first = *next_shard;
        *next_shard = (first + shards.max(1)).min(SHARDS);
        first..*next_shard
    }

    /// Counts that write in. Where it ends a rewrite, returns the oldest batch that is still needed.
    pub(super) fn append(&mut self, batches: usize, tally: JournalSize) -> Option<u64> {
        self.next_batch += batches as u64;
        self.tally += tally;
        let ended = self.rewrite.take_if(|rewrite| rewrite.next_shard == SHARDS)?;
        self.bytes_after_rewrite = self.tally.bytes;
        Some(ended.first_batch)
    }
}
