//! Requests that Redis has just refused, so that a flood of repeats need not reach it.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;

use crate::client::KeyId;
use crate::policy::Stacking;
use crate::store::redis::Answer;
use crate::store::{Charge, PerTier, Ruling, Verdict};
use crate::time::Millis;

/// A reset made on another node takes effect here within this time.
const LONGEST_HOLD: Millis = 1000;
/// In a cluster, a refusal may be the passing effect of another request's reservation. So it is
/// held for a millisecond at first, and this many times longer whenever Redis repeats it.
const HOLD_GROWTH: Millis = 4;
const SHARDS: usize = 16;
const ENTRIES_PER_SHARD: usize = 1024;

pub(super) struct Refusals {
    shards: [Mutex<HashMap<u64, Box<Refusal>>>; SHARDS],
    hasher: RandomState,
    /// Counts calls of `forget`, which also voids the answers that are then on their way.
    era: AtomicU64,
    is_cluster: bool,
    pub repeated: AtomicU64,
}

/// A request's counters, with the limit and cost of each.
type Signature = PerTier<(usize, KeyId, [u32; 3])>;

/// A request that has to be put to Redis.
pub(super) struct Question {
    signature: Signature,
    stacking: Stacking,
    hash: u64,
    era: u64,
    asked_at: Millis,
}

/// Its instants are on this node's steady clock.
struct Refusal {
    question: Question,
    answers: PerTier<Answer>,
    answered_at: Millis,
    hold: Millis,
    until: Millis,
}

impl Refusals {
    pub(super) fn new(is_cluster: bool) -> Self {
        Self {
            shards: Default::default(),
            hasher: RandomState::default(),
            era: AtomicU64::new(0),
            is_cluster,
            repeated: AtomicU64::new(0),
        }
    }

    fn shard(&self, hash: u64) -> &Mutex<HashMap<u64, Box<Refusal>>> {
        &self.shards[hash as usize % SHARDS]
    }

    pub(super) fn recall(
        &self,
        charges: &[Charge<'_>],
        stacking: Stacking,
        now: Millis,
    ) -> Result<Ruling, Question> {
        let sign = |c: &Charge<'_>| (c.account.counters_id(), c.key, [c.limit, c.capacity, c.cost]);
        let signature: Signature = charges.iter().map(sign).collect();
        let hash = self.hasher.hash_one(&signature);
        let shard = self.shard(hash).lock();
        let applies = |Refusal { question, until, .. }: &Refusal| {
            now < *until && question.signature == signature && question.stacking == stacking
        };
        let Some(refusal) = shard.get(&hash).filter(|refusal| applies(refusal)) else {
            return Err(Question {
                signature,
                stacking,
                hash,
                era: self.era.load(Relaxed),
                asked_at: now,
            });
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
        question: Question,
        charges: &[Charge<'_>],
        answers: Option<PerTier<Answer>>,
        now: Millis,
    ) {
        let refusal = answers.and_then(|answers| Some((stands_for(charges, &answers)?, answers)));
        let Some((length, answers)) = refusal else {
            if self.is_cluster {
                self.shard(question.hash).lock().remove(&question.hash);
            }
            return;
        };
        let mut shard = self.shard(question.hash).lock();
        if question.era != self.era.load(Relaxed) {
            return;
        }
        let hold = match shard.get(&question.hash) {
            _ if !self.is_cluster => LONGEST_HOLD,
            Some(last) if question.asked_at < last.until => last.hold,
            Some(last) if question.asked_at < last.until + LONGEST_HOLD => {
                LONGEST_HOLD.min(last.hold * HOLD_GROWTH)
            }
            _ => 1,
        };
        // Every entry lapses within a second, so little is lost with them.
        if shard.len() == ENTRIES_PER_SHARD {
            shard.clear();
        }
        let (hash, until) = (question.hash, question.asked_at + length.min(hold));
        shard.insert(hash, Box::new(Refusal { question, answers, answered_at: now, hold, until }));
    }

    pub(super) fn forget(&self) {
        self.era.fetch_add(1, Relaxed);
        self.shards.iter().for_each(|shard| shard.lock().clear());
    }
}

/// For how long a repeat would get the same refusal and change nothing, whatever is refunded.
fn stands_for(charges: &[Charge<'_>], answers: &[Answer]) -> Option<Millis> {
    let (mut length, mut is_firm) = (Millis::MAX, false);
    for (charge, answer) in charges.iter().zip(answers) {
        if answer.mark.is_some() {
            return None;
        }
        if answer.verdict != Verdict::Refused {
            continue;
        }
        let tier = &charge.account.tier;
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
