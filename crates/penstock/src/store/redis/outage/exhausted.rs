//! Counters that Redis last showed as spent or blocked, so that an outage doesn't let them in.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::{Mutex, MutexGuard};

use crate::policy::OnStoreError;
use crate::request::KeyId;
use crate::store::charge::{Blocking, Charge, Outcome, Verdict};
use crate::store::redis::expiring_map;
use crate::store::redis::script::{CounterReply, OwnedCharge};
use crate::time::{Clock, Millis, Moment};

const SHARDS: usize = 16;
const COUNTERS_PER_SHARD: usize = 100_000 / SHARDS;

#[derive(Default)]
pub(crate) struct Exhausted {
    /// By a hash of the tier's name and the key, which is all that a reset gives.
    shards: [Mutex<HashMap<u64, LastSeen>>; SHARDS],
    hasher: RandomState,
}

/// Its instants are on this node's steady clock.
struct LastSeen {
    counter: (usize, KeyId),
    used: u32,
    /// No unit comes back before this.
    resets_at: Millis,
    blocked_until: Millis,
}

impl LastSeen {
    fn ends(&self) -> Millis {
        self.resets_at.max(self.blocked_until)
    }
}

impl Exhausted {
    /// A counter's place, and the shard that it would be in.
    fn find(&self, tier: &str, key: KeyId) -> (u64, MutexGuard<'_, HashMap<u64, LastSeen>>) {
        let place = self.hasher.hash_one((tier, key));
        (place, self.shards[place as usize % SHARDS].lock())
    }

    /// Takes in what Redis has just said of a counter.
    pub(crate) fn note(&self, charge: &OwnedCharge, answer: &CounterReply, clock: &Clock) {
        let tier = &charge.counters.tier;
        // Slots come back at any moment.
        if tier.on_store_error != OnStoreError::Local || tier.shadow || charge.takes_a_lease() {
            return;
        }
        let is_spent = answer.used.saturating_add(charge.cost) > charge.capacity;
        if !is_spent && !answer.is_blocked() {
            return self.forget(&tier.name, charge.key);
        }
        let now = clock.now().steady;
        let here = |instant: Millis| now + instant.saturating_sub(answer.now);
        let seen = LastSeen {
            counter: (charge.counters.id(), charge.key),
            used: answer.used,
            resets_at: if is_spent { here(answer.resets_at) } else { now },
            blocked_until: here(answer.blocked_until),
        };
        let (place, mut counters) = self.find(&tier.name, charge.key);
        if counters.remove(&place).is_none() && seen.ends() > now {
            expiring_map::make_room(&mut counters, COUNTERS_PER_SHARD, LastSeen::ends);
        }
        if seen.ends() > now {
            counters.insert(place, seen);
        }
    }

    /// The refusal that Redis would give, if that is known.
    pub(crate) fn refusal(&self, charge: &Charge<'_>, now: Moment) -> Option<Outcome> {
        let tier = &charge.counters.tier;
        let (place, counters) = self.find(&tier.name, charge.key);
        let seen = counters.get(&place)?;
        let is_spent = seen.used.saturating_add(charge.cost) > charge.capacity;
        let blocked_until = tier.block_for.map_or(0, |_| seen.blocked_until);
        let until = blocked_until.max(if is_spent { seen.resets_at } else { 0 });
        let is_same = seen.counter == (charge.counters.id(), charge.key);
        (is_same && charge.can_refuse() && until > now.steady).then(|| Outcome {
            verdict: Verdict::Refused,
            block: if blocked_until > now.steady { Blocking::Running } else { Blocking::No },
            limit: charge.limit,
            remaining: match blocked_until > now.steady {
                true => 0,
                false => charge.capacity.saturating_sub(seen.used),
            },
            used: seen.used,
            resets_at: now.to_unix(until),
            fits_at: now.to_unix(until),
            receipt: None,
        })
    }

    /// For a refund that Redis could not be told of. A block stands.
    pub(crate) fn doubt_count(&self, charge: &OwnedCharge) {
        let (place, mut counters) = self.find(&charge.counters.tier.name, charge.key);
        counters.entry(place).and_modify(|seen| seen.resets_at = 0);
    }

    pub(crate) fn forget(&self, tier: &str, key: KeyId) {
        let (place, mut counters) = self.find(tier, key);
        counters.remove(&place);
    }

    pub(crate) fn sweep(&self, now: Millis) {
        self.shards
            .iter()
            .for_each(|shard| expiring_map::sweep(&mut shard.lock(), now, LastSeen::ends));
    }
}
