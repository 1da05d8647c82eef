//! Deciding without Redis: each tier follows its own `on_store_error`.

mod backfill;
mod exhausted;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use self::backfill::Backfill;
pub(super) use self::backfill::BackfillEntry;
use self::exhausted::Exhausted;
use crate::policy::{Algorithm, OnStoreError, Stacking};
use crate::request::KeyId;
use crate::store::charge::{Adjustment, Blocking, Charge, Mode, Outcome, PerTier, Ruling, Verdict};
use crate::store::memory::MemoryStore;
use crate::time::Clock;

pub(super) struct Fallback {
    pub memory: Arc<MemoryStore>,
    /// As the policy has it.
    pub nodes: Option<u32>,
    pub nodes_seen: AtomicU32,
    pub exhausted: Exhausted,
    pub backfill: Backfill,
    clock: Clock,
}

impl Fallback {
    pub(super) fn new(memory: Arc<MemoryStore>, nodes: Option<u32>, clock: Clock) -> Self {
        Self {
            memory,
            nodes,
            nodes_seen: 1.into(),
            exhausted: Exhausted::default(),
            backfill: Backfill::default(),
            clock,
        }
    }

    /// `refused_after` says that Redis refused another charge of the request, and how many of
    /// these come before that one.
    pub(super) fn charge(
        &self,
        charges: &[Charge<'_>],
        stacking: Stacking,
        refused_after: Option<usize>,
    ) -> Ruling {
        let moment = self.clock.now();
        let known = |it| is_local(it).then(|| self.exhausted.refusal(it, moment)).flatten();
        let known: PerTier<_> = charges.iter().map(known).collect();
        let stops = |&index: &usize| known[index].is_some() || is_unavailable(&charges[index]);
        let stop = (0..charges.len()).find(stops).into_iter().chain(refused_after).min();
        let unknown = charges.iter().zip(&known).filter(|(_, known)| known.is_none());
        let shares: PerTier<_> = unknown.filter_map(|(it, _)| self.share(it)).collect();
        let before_stop = stop.map(|stop| charges[..stop].iter().filter(|it| is_local(it)).count());
        let Ruling { now, outcomes } = self.memory.charge(&shares, stacking, before_stop);
        let refuses = |(charge, outcome): (&Charge<'_>, &Outcome)| {
            outcome.verdict == Verdict::Refused && charge.can_refuse()
        };
        let refused_earlier = stop == refused_after || shares.iter().zip(&outcomes).any(refuses);

        let mut local = outcomes.into_iter();
        let outcome = |(index, charge): (usize, &Charge<'_>)| {
            let is_reached =
                stacking != Stacking::InOrder || (Some(index) == stop && !refused_earlier);
            if let Some(refusal) = known[index] {
                let verdict = if is_reached { refusal.verdict } else { Verdict::Unreached };
                return Outcome { verdict, ..refusal };
            }
            let verdict = match is_reached && is_unavailable(charge) {
                true => Verdict::Unavailable,
                false => Verdict::Unchecked,
            };
            let counted = is_local(charge).then(|| local.next()).flatten();
            counted.inspect(|it| self.backfill.note_charge(charge, it, moment.steady)).unwrap_or(
                Outcome {
                    verdict,
                    block: Blocking::No,
                    limit: charge.limit,
                    remaining: charge.capacity,
                    used: 0,
                    resets_at: now,
                    fits_at: now,
                    receipt: None,
                },
            )
        };
        Ruling { now, outcomes: charges.iter().enumerate().map(outcome).collect() }
    }

    pub(super) fn settle(&self, settlement: &Adjustment<'_>) {
        if let Some(charge) = self.share(&settlement.charge) {
            self.memory.settle(&Adjustment { charge, ..*settlement });
            self.backfill.note_settlement(settlement, self.clock.now());
        }
    }

    pub(super) fn reset(&self, tier: &str, key: KeyId) {
        self.memory.reset(tier, key);
        self.exhausted.forget(tier, key);
    }

    /// How many nodes share each limit.
    pub(super) fn nodes(&self) -> u32 {
        self.nodes.unwrap_or_else(|| self.nodes_seen.load(Relaxed)).max(1)
    }

    /// This node's share of a charge that is counted locally.
    fn share<'a>(&self, charge: &Charge<'a>) -> Option<Charge<'a>> {
        let mut capacity = charge.capacity.div_ceil(self.nodes());
        // A request that the whole limit has space for must be able to pass, if only on its own.
        if charge.mode != Mode::Record && charge.cost <= charge.capacity {
            capacity = capacity.max(charge.cost);
        }
        let limit = match charge.counters.tier.algorithm {
            Algorithm::TokenBucket => charge.limit.div_ceil(self.nodes()),
            _ => capacity,
        };
        is_local(charge).then_some(Charge { limit, capacity, ..*charge })
    }
}

fn is_local(charge: &Charge<'_>) -> bool {
    charge.counters.tier.on_store_error == OnStoreError::Local
}

fn is_unavailable(charge: &Charge<'_>) -> bool {
    charge.counters.tier.on_store_error == OnStoreError::Refuse && charge.can_refuse()
}
