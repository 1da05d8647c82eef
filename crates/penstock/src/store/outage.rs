//! Deciding without Redis: each tier follows its own `on_store_error`.

use super::{Charge, MemoryStore, Outcome, PerTier, Ruling, Verdict};
use crate::policy::{OnStoreError, Stacking};

/// `refused_after` says that Redis refused another charge of the request, and how many of these
/// come before that one.
pub(super) fn decide(
    memory: &MemoryStore,
    nodes: u32,
    charges: &[Charge<'_>],
    stacking: Stacking,
    refused_after: Option<usize>,
) -> Ruling {
    let in_order = stacking == Stacking::InOrder;
    let first_unavailable = charges.iter().position(is_unavailable);
    let stop = first_unavailable.into_iter().chain(refused_after).min();
    let (reached, unreached) = charges.split_at(stop.filter(|_| in_order).unwrap_or(charges.len()));

    let counted = shares(reached, nodes);
    let Ruling { now, outcomes } = memory.decide(&counted, stacking, stop.is_some());
    let refuses = |(charge, outcome): (&Charge<'_>, &Outcome)| {
        outcome.verdict == Verdict::Refused && !charge.account.tier.shadow
    };
    let refused_earlier = stop == refused_after || counted.iter().zip(&outcomes).any(refuses);

    let mut local = outcomes.into_iter().chain(memory.inspect(&shares(unreached, nodes)).outcomes);
    let outcome = |(index, charge): (usize, &Charge<'_>)| {
        let is_reached = !in_order || (Some(index) == stop && !refused_earlier);
        let verdict = match is_reached && is_unavailable(charge) {
            true => Verdict::Unavailable,
            false => Verdict::Unchecked,
        };
        is_local(charge).then(|| local.next()).flatten().unwrap_or(Outcome {
            verdict,
            limit: charge.limit,
            remaining: charge.capacity,
            resets_at: now,
            fits_at: now,
            receipt: None,
        })
    };
    Ruling { now, outcomes: charges.iter().enumerate().map(outcome).collect() }
}

fn is_local(charge: &Charge<'_>) -> bool {
    charge.account.tier.on_store_error == OnStoreError::Local
}

fn is_unavailable(charge: &Charge<'_>) -> bool {
    charge.account.tier.on_store_error == OnStoreError::Refuse && !charge.account.tier.shadow
}

/// This node's share of each charge that is counted locally.
fn shares<'a>(charges: &[Charge<'a>], nodes: u32) -> PerTier<Charge<'a>> {
    let share = |charge: &Charge<'a>| Charge {
        limit: charge.limit.div_ceil(nodes.max(1)),
        capacity: charge.capacity.div_ceil(nodes.max(1)),
        ..*charge
    };
    charges.iter().filter(|charge| is_local(charge)).map(share).collect()
}
