//! The counters that have lately refused, by each key part and address that may lead to them.
//!
//! It has a fixed number of buckets of a fixed size. A note only says where to look: the counter
//! itself has the answer. A bucket that pushes a note out remembers until when that note mattered.

mod access;

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::request::KeyId;
use crate::time::Millis;

const BUCKET_BITS: u32 = 10;
pub(super) const NOTES_PER_BUCKET: usize = 32;
/// It holds no notes, and what it lacks may concern any subject.
pub(super) const COMMON_BUCKET: u16 = 1 << BUCKET_BITS;
/// A note outlives its refusal by this long, so that a refusal of a second can still be found.
pub(super) const LINGERS: Millis = 600_000;

#[derive(Clone)]
pub(crate) struct RefusalNote {
    /// The id of the address, the key or the part that it is found by.
    pub subject: KeyId,
    /// Whether the subject is in the counter's key, and not just elsewhere in the request.
    pub is_own: bool,
    /// The refusal has ended by then.
    pub until: Millis,
    pub counter: Arc<NotedCounter>,
}

/// A counter, and the last request that was noted in it. It holds no secret.
pub(crate) struct NotedCounter {
    pub tier: String,
    pub key: KeyId,
    /// A written key.
    pub label: String,
    /// The other ids whose controls cover it.
    pub covering: Vec<KeyId>,
    pub address: Option<IpAddr>,
    /// A limit that only the request could tell, as by `plan_from`.
    pub brought_limit: Option<u32>,
    pub used: u32,
    pub cost: u32,
}

#[derive(Clone, Default)]
pub(crate) struct Bucket {
    /// Oldest first.
    pub notes: VecDeque<RefusalNote>,
    /// Until then, it may lack a note that matters.
    pub doubt: Millis,
}

impl Bucket {
    /// `lua/refusal_index.lua` does the same.
    fn add(&mut self, note: RefusalNote, now: Millis) {
        let name = |it: &RefusalNote| (it.subject, it.counter.key);
        self.notes.retain(|it| name(it) != name(&note) || it.counter.tier != note.counter.tier);
        self.notes.push_back(note);
        if self.notes.len() > NOTES_PER_BUCKET {
            let ended = self.notes.iter().position(|it| it.until <= now);
            let pushed_out = self.notes.remove(ended.unwrap_or(0));
            self.doubt = self.doubt.max(pushed_out.map_or(0, |it| it.matters_until(now)));
        }
    }

    pub(super) fn absorb(&mut self, newer: Self, now: Millis) {
        self.doubt = self.doubt.max(newer.doubt);
        newer.notes.into_iter().for_each(|note| self.add(note, now));
    }
}

impl RefusalNote {
    /// For how long a lost note matters, where it only tied a counter to what its key doesn't hold.
    pub(crate) const LONGEST_LINK: Millis = 3_600_000;

    fn matters_until(&self, now: Millis) -> Millis {
        if self.is_own { self.until } else { self.until.min(now + Self::LONGEST_LINK) }
    }
}

/// Part of the stored format. An address's id is no hash, so its bits are mixed.
pub(super) fn bucket_of(subject: KeyId) -> u16 {
    let bits = subject.to_bits();
    let mixed = (bits as u64 ^ (bits >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed >> (u64::BITS - BUCKET_BITS)) as u16
}

/// With Redis, it holds only what has yet to be sent there.
#[derive(Default)]
pub(super) struct RefusalIndex(Mutex<BTreeMap<u16, Bucket>>);

impl RefusalIndex {
    pub(super) fn add(&self, notes: impl Iterator<Item = RefusalNote>, now: Millis) {
        let mut buckets = self.0.lock();
        notes.for_each(|note| buckets.entry(bucket_of(note.subject)).or_default().add(note, now));
    }

    pub(super) fn doubt(&self, until: Millis) {
        let mut buckets = self.0.lock();
        let common = buckets.entry(COMMON_BUCKET).or_default();
        common.doubt = common.doubt.max(until);
    }

    pub(super) fn get(&self, number: u16) -> Bucket {
        self.0.lock().get(&number).cloned().unwrap_or_default()
    }

    /// The common bucket comes first.
    pub(super) fn take(&self, most: usize) -> Vec<(u16, Bucket)> {
        let mut buckets = self.0.lock();
        std::iter::from_fn(|| buckets.pop_last()).take(most).collect()
    }

    /// Nothing may have been added since they were taken.
    pub(super) fn put_back(&self, taken: Vec<(u16, Bucket)>) {
        self.0.lock().extend(taken);
    }

    pub(super) fn sweep(&self, now: Millis) {
        self.0.lock().retain(|_, bucket| {
            bucket.notes.retain(|note| now < note.until + LINGERS);
            !bucket.notes.is_empty() || now < bucket.doubt
        });
    }

    pub(super) fn len(&self) -> usize {
        self.0.lock().values().map(|bucket| bucket.notes.len()).sum()
    }
}
