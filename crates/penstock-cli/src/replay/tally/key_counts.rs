//! Requests by key, counted in batches.
//!
//! With many clients, each look-up misses the cache. In a tight loop the processor waits for many
//! misses at once, which it can't do with a whole line's work between them.

use hashbrown::HashMap;
use penstock::internal::KeyId;

const BATCH: usize = 1024;

#[derive(Default)]
pub struct KeyCounts {
    counts: HashMap<KeyId, u64>,
    waiting: Vec<KeyId>,
}

impl KeyCounts {
    pub fn add(&mut self, key: KeyId) {
        self.waiting.push(key);
        if self.waiting.len() == BATCH {
            self.counts();
        }
    }

    /// Up to date with every key added.
    pub fn counts(&mut self) -> &HashMap<KeyId, u64> {
        for key in self.waiting.drain(..) {
            *self.counts.entry(key).or_default() += 1;
        }
        &self.counts
    }
}
