//! How many counters there are, in all and in each tier.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::policy::Algorithm;

/// One tier's counters, across the shards.
#[derive(Clone)]
pub(in crate::store) struct Space {
    /// Its place in each shard.
    pub(super) index: usize,
    pub(super) algorithm: Algorithm,
    census: Arc<Census>,
}

struct Census {
    /// Indexed by [`Rank`].
    by_rank: [AtomicUsize; 2],
    in_store: Arc<AtomicUsize>,
}

/// The order of eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rank {
    Ordinary,
    /// Its last request was refused. Evicting it would let that client in again.
    Refused,
}

impl Space {
    pub(super) fn new(index: usize, algorithm: Algorithm, in_store: &Arc<AtomicUsize>) -> Self {
        // Concurrency slots stand outside the cap: requests in flight bound them, and an evicted
        // one could not be given back.
        let capped = algorithm != Algorithm::Concurrency;
        let in_store = if capped { Arc::clone(in_store) } else { Arc::default() };
        Self {
            index,
            algorithm,
            census: Arc::new(Census { by_rank: Default::default(), in_store }),
        }
    }

    #[inline]
    pub(in crate::store) fn id(&self) -> usize {
        Arc::as_ptr(&self.census).addr()
    }

    pub(super) fn evictable(&self, rank: Rank) -> usize {
        match self.algorithm {
            Algorithm::Concurrency => 0,
            _ => self.census.by_rank[rank as usize].load(Relaxed),
        }
    }

    pub(super) fn added(&self, rank: Rank) {
        self.census.by_rank[rank as usize].fetch_add(1, Relaxed);
        self.census.in_store.fetch_add(1, Relaxed);
    }

    pub(super) fn removed(&self, rank: Rank, count: usize) {
        self.census.by_rank[rank as usize].fetch_sub(count, Relaxed);
        self.census.in_store.fetch_sub(count, Relaxed);
    }

    pub(super) fn moved(&self, from: Rank, to: Rank) {
        self.census.by_rank[to as usize].fetch_add(1, Relaxed);
        self.census.by_rank[from as usize].fetch_sub(1, Relaxed);
    }
}
