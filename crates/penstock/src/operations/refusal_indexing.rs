//! Carries refusals from the engine's queue to the store's index.

use std::collections::BTreeMap;

use futures_util::lock::Mutex;

use crate::algorithm::Spent;
use crate::engine::Limiter;
use crate::policy::TierSettings;
use crate::request::KeyId;
use crate::store::{CounterState, Listing};
use crate::time::Millis;

#[derive(Default)]
pub(super) struct RefusalIndexing(Mutex<IndexingState>);

#[derive(Default)]
struct IndexingState {
    /// The doubt that the store has been given.
    doubt: Millis,
    /// The tiers whose counters from the state file have been looked through.
    surveyed: Vec<String>,
}

pub(super) async fn round(limiter: &Limiter) {
    let (core, mut progress) = (limiter.core(), limiter.background().refusals.0.lock().await);
    let mut full = match core.store.state_file() {
        Some(_) => survey_restored(limiter, &mut progress.surveyed).await,
        None => BTreeMap::new(),
    };
    let notes = core.refusal_queue.take();
    if !full.is_empty() {
        // Those that have run out since the start come with their notes.
        for note in notes.iter().flatten() {
            full.remove(&(note.counter.tier.clone(), note.counter.key));
        }
        full.into_values().for_each(|until| core.refusal_watch.lose(until));
    }
    let lost_until = core.refusal_watch.lost_until();
    let doubt =
        (std::mem::replace(&mut progress.doubt, lost_until) < lost_until).then_some(lost_until);
    core.store.note_refusals(notes.into_iter().flatten(), doubt).await;
}

/// The state file keeps long counters, but not the index. Gives those that have run out, by tier
/// and key, each with its end.
async fn survey_restored(
    limiter: &Limiter,
    surveyed: &mut Vec<String>,
) -> BTreeMap<(String, KeyId), Millis> {
    let mut full = BTreeMap::new();
    let (store, policy) = (&limiter.core().store, limiter.policy());
    for tier in policy.settings.tiers.iter().filter(|it| it.is_long() && it.key.parts().len() > 1) {
        if surveyed.contains(&tier.name) {
            continue;
        }
        surveyed.push(tier.name.clone());
        let (Some(set), mut listing) = (limiter.counters_of(&tier.name), Listing::default()) else {
            continue;
        };
        while let Ok(Some(states)) = store.list(&set, &mut listing).await {
            let found = run_out(limiter, tier, &states).into_iter();
            full.extend(found.map(|(key, until)| ((tier.name.clone(), key), until)));
        }
    }
    full
}

/// For counters that came from elsewhere. No part of a key leads to them until they refuse again.
pub(super) fn note_unindexed(limiter: &Limiter, tier: &TierSettings, states: &[CounterState]) {
    for (_, until) in run_out(limiter, tier, states) {
        limiter.core().refusal_watch.lose(until);
    }
}

/// The counters that have no room and that only the index leads to, each with until when.
fn run_out(
    limiter: &Limiter,
    tier: &TierSettings,
    states: &[CounterState],
) -> Vec<(KeyId, Millis)> {
    if tier.key.parts().len() == 1 || tier.shadow {
        return Vec::new();
    }
    let capacity = tier.least_limit().units().map_or(u32::MAX, |limit| tier.capacity(limit));
    let now = limiter.core().clock.now().unix;
    let is_full = |spent: &&Spent| {
        let used = match spent {
            Spent::Units(entries) => {
                entries.iter().filter(|it| it.0 > now).map(|it| u64::from(it.1)).sum()
            }
            Spent::Debt { shares, .. } => shares.div_ceil(tier.window.nominal()),
        };
        used + u64::from(tier.highest_cost()) > capacity.into()
    };
    let ends = states.iter().map(|state| {
        let full_until = state.spent.as_ref().filter(is_full).map_or(0, Spent::ends_at);
        (state.key, full_until.max(state.blocked_until))
    });
    ends.filter(|&(_, until)| until > now).collect()
}
