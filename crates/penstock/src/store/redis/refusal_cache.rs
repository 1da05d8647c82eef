//! Requests that Redis has just refused, so that a flood of repeats need not reach it.

use std::hash::BuildHasher;
use std::sync::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;

use super::context::RedisContext;
use super::expiring_map;
use super::script::CounterReply;
use crate::policy::Stacking;
use crate::request::KeyId;
use crate::store::charge::{Charge, Mode, PerTier, Ruling, Verdict};
use crate::time::Millis;

/// A reset or a refund made on another node takes effect here within this time.
const LONGEST_HOLD: Millis = 1000;
/// In a cluster, a refusal may be the passing effect of another request's reservation. So it is
/// held for a millisecond at first, and this many times longer whenever Redis repeats it.
const HOLD_GROWTH: Millis = 4;
const SHARDS: usize = 16;
const ENTRIES_PER_SHARD: usize = 4096;
const VERSIONS: usize = 1024;

pub(super) struct RefusalCache {
    shards: [Mutex<HashMap<u64, Box<KeptRefusal>>>; SHARDS],
    hasher: RandomState,
    /// By a hash of the counter. Raising one voids its refusals, and those still on their way.
    versions: Box<[AtomicU32; VERSIONS]>,
    pub repeated: AtomicU64,
}

/// A request's counters, with the limit, cost and version of each.
type Signature = PerTier<(usize, KeyId, Mode, [u32; 4])>;

/// A request that has to be put to Redis.
pub(super) struct AskedRequest {
    signature: Signature,
    stacking: Stacking,
    hash: u64,
    asked_at: Millis,
}

/// Its instants are on this node's steady clock.
struct KeptRefusal {
    question: AskedRequest,
    answers: PerTier<CounterReply>,
    answered_at: Millis,
    hold: Millis,
    until: Millis,
}

impl RefusalCache {
    pub(super) fn new() -> Self {
        Self {
            shards: Default::default(),
            hasher: RandomState::default(),
            versions: Box::new(std::array::from_fn(|_| 0.into())),
            repeated: AtomicU64::new(0),
        }
    }

    fn shard(&self, hash: u64) -> &Mutex<HashMap<u64, Box<KeptRefusal>>> {
        &self.shards[hash as usize % SHARDS]
    }

    fn version(&self, charge: &Charge<'_>) -> &AtomicU32 {
        &self.versions[self.hasher.hash_one((charge.counters.id(), charge.key)) as usize % VERSIONS]
    }

    pub(super) fn recall(
        &self,
        charges: &[Charge<'_>],
        stacking: Stacking,
        now: Millis,
    ) -> Result<Ruling, AskedRequest> {
        let sign = |c: &Charge<'_>| {
            let version = self.version(c).load(Acquire);
            (c.counters.id(), c.key, c.mode, [c.limit, c.capacity, c.cost, version])
        };
        let signature: Signature = charges.iter().map(sign).collect();
        let hash = self.hasher.hash_one(&signature);
        let shard = self.shard(hash).lock();
        let applies = |KeptRefusal { question, until, .. }: &KeptRefusal| {
            now < *until && question.signature == signature && question.stacking == stacking
        };
        let Some(refusal) = shard.get(&hash).filter(|refusal| applies(refusal)) else {
            return Err(AskedRequest { signature, stacking, hash, asked_at: now });
        };
        self.repeated.fetch_add(1, Relaxed);
        let then = refusal.answers.iter().map(|answer| answer.now).min().unwrap_or_default();
        let now = then + now.saturating_sub(refusal.answered_at);
        let each = charges.iter().zip(&refusal.answers);
        Ok(Ruling {
            now,
            outcomes: each.map(|(charge, answer)| answer.outcome(charge, now)).collect(),
        })
    }

    pub(super) fn note(
        &self,
        question: AskedRequest,
        charges: &[Charge<'_>],
        answers: Option<PerTier<CounterReply>>,
        context: &RedisContext,
    ) {
        let is_sharded = context.is_sharded();
        let refusal = answers.and_then(|answers| Some((stands_for(charges, &answers)?, answers)));
        let Some((length, mut answers)) = refusal else {
            if is_sharded {
                self.shard(question.hash).lock().remove(&question.hash);
            }
            return;
        };
        answers.iter_mut().for_each(|answer| answer.starts_block = false);
        let (now, mut shard) = (context.clock.now().steady, self.shard(question.hash).lock());
        let hold = match shard.get(&question.hash) {
            _ if !is_sharded => LONGEST_HOLD,
            Some(last) if question.asked_at < last.until => last.hold,
            Some(last) if question.asked_at < last.until + LONGEST_HOLD => {
                LONGEST_HOLD.min(last.hold * HOLD_GROWTH)
            }
            _ => 1,
        };
        expiring_map::make_room(&mut shard, ENTRIES_PER_SHARD, |refusal| refusal.until);
        let (hash, until) = (question.hash, question.asked_at + length.min(hold));
        shard.insert(
            hash,
            Box::new(KeptRefusal { question, answers, answered_at: now, hold, until }),
        );
    }

    /// Call it once a change to this counter is queued.
    pub(super) fn forget(&self, charge: &Charge<'_>) {
        self.version(charge).fetch_add(1, Release);
    }

    pub(super) fn sweep(&self, now: Millis) {
        for shard in &self.shards {
            // The next hold depends on one that has just lapsed.
            expiring_map::sweep(&mut shard.lock(), now, |refusal| refusal.until + LONGEST_HOLD);
        }
    }

    pub(super) fn forget_all(&self) {
        for version in self.versions.iter() {
            version.fetch_add(1, Release);
        }
    }
}

/// For how long a repeat would get the same refusal and change nothing, however the requests
/// that await a response end.
fn stands_for(charges: &[Charge<'_>], answers: &[CounterReply]) -> Option<Millis> {
    let (mut length, mut is_firm) = (Millis::MAX, false);
    for (charge, answer) in charges.iter().zip(answers) {
        if answer.mark.is_some() {
            return None;
        }
        if answer.verdict != Verdict::Refused {
            continue;
        }
        let tier = &charge.counters.tier;
        let never_fits = charge.cost > charge.capacity;
        let changes_at = match () {
            () if answer.is_blocked() => answer.blocked_until,
            () if never_fits && answer.resets_at <= answer.now => Millis::MAX,
            // A repeat might start the block.
            () if tier.block_for.is_some() && !never_fits => return None,
            () => answer.resets_at,
        };
        length = length.min(changes_at.saturating_sub(answer.now));
        is_firm |= !tier.shadow && (answer.is_blocked() || never_fits || !tier.awaits_response());
    }
    is_firm.then_some(length)
}
