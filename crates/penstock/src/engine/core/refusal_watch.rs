//! Lets each refusal through to the look-up index just once, and few enough that a flood costs little.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::fast::{FoldHasher, RandomState};

use crate::request::KeyId;
use crate::time::Millis;

/// The pace is kept, and a refusal's end rounded, in periods of about 16 seconds.
pub(crate) const PERIOD: Millis = 1 << 14;
/// A refusal that goes on is noted again this often, in case its note was pushed out.
const REPEAT: Millis = 4 * PERIOD;
/// The requests that may be noted in a period: from one address, and in all.
const MOST_FROM_ONE: u64 = 64;
const MOST_IN_ALL: u64 = 2048;

const SETS: usize = 1024;
const ADDRESSES: usize = 1024;

pub(crate) struct RefusalWatch {
    hasher: RandomState,
    /// The fingerprints of what was queued, each with its `REPEAT` in the low byte.
    queued: Box<[[AtomicU64; 4]; SETS]>,
    from_address: Box<[Pace; ADDRESSES]>,
    in_all: Pace,
    /// Until then, a counter may refuse that the index was never told of.
    lost_until: AtomicU64,
    /// The same on the store's clock, for the requests that have gone unnoted.
    last_loss: AtomicU64,
}

/// A period's number, above a count in the low 16 bits.
#[derive(Default)]
struct Pace(AtomicU64);

impl Pace {
    /// After a period with several times too many, it admits a sixteenth: a flood's notes would only
    /// push better ones out.
    fn admits(&self, most: u64, now: Millis) -> bool {
        let (old, period, flood) = (self.0.load(Relaxed), now / PERIOD, 3 * most);
        let count = match (old >> 16, old & 0xffff) {
            (last, count) if last == period => count,
            (last, count) if last + 1 == period && count == flood => most - most / 16,
            _ => 0,
        };
        if count < flood {
            self.0.store((period << 16) | (count + 1), Relaxed);
        }
        count < most
    }
}

impl RefusalWatch {
    pub(crate) fn new() -> Self {
        Self {
            hasher: RandomState::default(),
            queued: Box::new(std::array::from_fn(|_| Default::default())),
            from_address: Box::new(std::array::from_fn(|_| Pace::default())),
            in_all: Pace::default(),
            lost_until: 0.into(),
            last_loss: 0.into(),
        }
    }

    pub(crate) fn hasher(&self) -> FoldHasher<'static> {
        self.hasher.build_hasher()
    }

    /// Calls `queue` unless it lately did for this hash. Returns false where the refusal is new and
    /// goes unnoted.
    pub(crate) fn note_once(
        &self,
        hash: u64,
        address: KeyId,
        now: Millis,
        queue: impl FnOnce() -> bool,
    ) -> bool {
        let repeat = (now / REPEAT) & 0xff;
        let (set, fingerprint) = (&self.queued[hash as usize % SETS], hash & !0xff | repeat);
        if set.iter().any(|known| known.load(Relaxed) == fingerprint) {
            return true;
        }
        let pace = &self.from_address[self.hasher.hash_one(address) as usize % ADDRESSES];
        let is_queued =
            pace.admits(MOST_FROM_ONE, now) && self.in_all.admits(MOST_IN_ALL, now) && queue();
        if is_queued {
            let old = set.iter().find(|it| it.load(Relaxed) & 0xff != repeat);
            old.unwrap_or(&set[fastrand::usize(..set.len())]).store(fingerprint, Relaxed);
        }
        is_queued
    }

    pub(crate) fn lost_until(&self) -> Millis {
        self.lost_until.load(Relaxed)
    }

    /// Whether a loss that ends then, on the store's clock, outlasts those so far.
    pub(crate) fn is_latest_loss(&self, until: Millis) -> bool {
        until > self.last_loss.load(Relaxed) && until > self.last_loss.fetch_max(until, Relaxed)
    }

    /// It rises by whole periods, so that Redis seldom has to be told.
    pub(crate) fn lose(&self, until: Millis) {
        if until > self.lost_until() {
            self.lost_until.fetch_max(until.next_multiple_of(PERIOD), Relaxed);
        }
    }
}
