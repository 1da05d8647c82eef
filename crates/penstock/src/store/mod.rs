//! Where counters and controls live: in this process, or shared through Redis.

// Parts of what memory keeps are there for Redis and its outages.
#![cfg_attr(not(feature = "redis"), allow(dead_code))]

mod bans_and_notices;
mod charge;
mod control_json;
mod counter_set;
mod counter_state;
mod error;
mod memory;
#[cfg_attr(not(feature = "redis"), path = "without_redis.rs")]
mod redis;
mod refusal_index;
mod report;
mod settling;
mod snapshot;
mod stacking;
mod state_file;
#[cfg(test)]
#[cfg(feature = "redis")]
mod tests;

use std::path::Path;
use std::sync::Arc;

pub(crate) use self::charge::{
    Adjustment, Blocking, Charge, Charged, Mode, Outcome, PendingRuling, PerTier, Receipt, Ruling,
    Tell, Verdict,
};
pub(crate) use self::counter_set::CounterSet;
pub(crate) use self::counter_state::CounterState;
pub use self::error::StoreError;
use self::memory::MemoryStore;
use self::redis::{RedisStore, Scan};
use self::refusal_index::RefusalIndex;
pub(crate) use self::refusal_index::{NotedCounter, RefusalNote};
pub use self::report::finding::{Finding, Severity};
pub use self::report::history::RefusedClient;
pub(crate) use self::report::history::{
    HISTORY_LENGTH, HistoryBatch, HistoryRow, HistoryRows, NAMED_IN_A_ROW, SAMPLED, SCREENED,
    StoredHour,
};
pub use self::report::node_report::NodeReport;
use self::report::node_report::policy_digest;
pub(crate) use self::report::stats::StoreStats;
pub use self::settling::Settling;
use self::snapshot::ControlSnapshot;
pub(crate) use self::snapshot::new_bans::MOST_AUTOMATIC_BANS;
use self::state_file::persistence::Persistence;
use crate::controls::{Change, Controls};
use crate::policy::{Settings, Stacking, StoreSettings, TierSettings};
use crate::request::KeyId;
use crate::time::{Clock, Millis};

/// Finds what is wrong with the settings themselves, without connecting.
pub fn check_store(settings: &StoreSettings) -> Result<(), StoreError> {
    settings.url.as_ref().map_or(Ok(()), |_| RedisStore::check(settings))
}

/// Connects to Redis, if the settings name one, and stores nothing. It needs a Tokio runtime.
pub async fn examine_store(settings: &StoreSettings) -> Vec<Finding> {
    if settings.url.is_some() { RedisStore::examine(settings).await } else { Vec::new() }
}

/// How far the listing of one tier's counters has come.
#[derive(Default)]
pub(crate) struct Listing {
    shard: usize,
    scan: Option<Scan>,
}

/// Every future that it gives runs on any executor.
pub(crate) struct Store {
    /// With Redis, it counts only during outages.
    memory: Arc<MemoryStore>,
    redis: Option<RedisStore>,
    controls: Arc<ControlSnapshot>,
    persistence: Persistence,
    refusal_index: RefusalIndex,
    clock: Clock,
}

impl Store {
    /// Loads the state file. Redis connects in the background, and may start in an outage.
    pub(crate) fn new(settings: &StoreSettings, clock: Clock) -> Result<Self, StoreError> {
        let controls = Arc::<ControlSnapshot>::default();
        let memory = Arc::new(MemoryStore::new(settings.max_keys, controls.clone(), clock.clone()));
        let start = |_| RedisStore::start(settings, memory.clone(), controls.clone(), &clock);
        let redis = settings.url.as_ref().map(start).transpose()?;
        let persistence = Persistence::start(settings, &memory, &controls, &clock)?;
        Ok(Self {
            memory,
            redis,
            controls,
            persistence,
            refusal_index: RefusalIndex::default(),
            clock,
        })
    }

    /// Waits until Redis has been tried, and the controls loaded if it answered.
    pub(crate) async fn started(&self) {
        if let Some(redis) = &self.redis {
            redis.started().await;
        }
    }

    /// Refuses a quota that each restart would silently forget.
    pub(crate) fn check_keeps(&self, tier: &TierSettings) -> Result<(), StoreError> {
        self.persistence.check(tier)
    }

    pub(crate) fn open(&self, tier: Arc<TierSettings>) -> CounterSet {
        self.memory.open(tier)
    }

    /// Decides all of a request's charges at one instant. With Redis it answers within the
    /// timeout, by each tier's `on_store_error` if need be.
    pub(crate) fn charge(&self, charges: &[Charge<'_>], stacking: Stacking) -> Charged {
        match &self.redis {
            Some(redis) if !charges.is_empty() => redis.charge(charges, stacking),
            _ => Charged::Now(self.memory.charge(charges, stacking, None)),
        }
    }

    /// The work is done or queued by the time that this returns.
    pub(crate) fn settle(&self, settlements: &[Adjustment<'_>]) -> Settling {
        if let Some(redis) = &self.redis {
            return redis.settle(settlements, None);
        }
        settlements.iter().for_each(|settlement| self.memory.settle(settlement));
        Settling::default()
    }

    /// Peeks at each counter on its own, whatever its mode. An outage is an error.
    pub(crate) async fn inspect(&self, charges: &[Charge<'_>]) -> Result<Ruling, StoreError> {
        let peeks: Vec<_> = charges.iter().map(|&it| Charge { mode: Mode::Peek, ..it }).collect();
        match &self.redis {
            Some(redis) if !peeks.is_empty() => redis.inspect(&peeks).await,
            _ => Ok(self.memory.charge(&peeks, Stacking::AllOrNothing, None)),
        }
    }

    /// Forgets counters and their blocks, on every node. Requests in flight keep their slots.
    pub(crate) async fn reset(&self, counters: &[(&CounterSet, KeyId)]) -> Result<(), StoreError> {
        if let Some(redis) = &self.redis {
            redis.reset(counters).await?;
        }
        counters.iter().for_each(|&(set, key)| self.memory.reset(&set.tier.name, key));
        Ok(())
    }

    /// Forgets every counter and block, unless other nodes share them.
    pub(crate) fn clear(&self) -> Result<(), StoreError> {
        if self.redis.is_some() {
            let cause = "only a memory store can be cleared, since other nodes may share a Redis";
            return Err(StoreError(format!("{cause}; give each test its own `store.prefix`")));
        }
        self.memory.clear();
        Ok(())
    }

    /// The next page of a tier's counters, which may be empty, or `None` after the last.
    pub(crate) async fn list(
        &self,
        set: &CounterSet,
        listing: &mut Listing,
    ) -> Result<Option<Vec<CounterState>>, StoreError> {
        if let Some(redis) = &self.redis {
            return redis.list(set, &mut listing.scan).await;
        }
        listing.shard += 1;
        Ok(self.memory.list(set, listing.shard - 1))
    }

    /// Replaces each counter that has fewer units out than its state, and each block that ends
    /// sooner. Returns how many changed.
    pub(crate) async fn raise(
        &self,
        set: &CounterSet,
        states: Vec<CounterState>,
    ) -> Result<usize, StoreError> {
        if let Some(redis) = &self.redis {
            return redis.raise(set, states).await;
        }
        let raised = states.iter().filter(|state| self.memory.raise(set, state)).count();
        self.save().await?;
        Ok(raised)
    }

    /// Fails where raising these counters would evict others.
    pub(crate) fn ensure_room(
        &self,
        tiers: &[(CounterSet, Vec<CounterState>)],
    ) -> Result<(), StoreError> {
        let each = tiers.iter().flat_map(|(set, states)| states.iter().map(move |it| (set, it)));
        let added: usize = match self.redis {
            Some(_) => 0,
            None => each.map(|(set, state)| self.memory.lacks(set, state)).sum(),
        };
        let StoreStats { keys, max_keys, .. } = self.memory.stats();
        match added > 0 && keys + added > max_keys {
            true => Err(StoreError(format!(
                "it takes room for {} counters, so raise store.max_keys from {max_keys}",
                keys + added
            ))),
            false => Ok(()),
        }
    }

    /// The bans, overrides and plans, as this node last knew them.
    pub(crate) fn controls(&self) -> arc_swap::Guard<Arc<Controls>> {
        self.controls.load()
    }

    /// When this returns, the changes hold on this node, and are in its state file.
    pub(crate) async fn change_controls(&self, changes: Vec<Change>) -> Result<(), StoreError> {
        if let Some(redis) = &self.redis {
            return redis.change_controls(changes).await;
        }
        if let Some(file) = self.persistence.file() {
            return file.save(changes).await;
        }
        self.controls.apply(changes);
        Ok(())
    }

    /// Waits until the state file, if there is one, has every counter as it stands.
    pub(crate) async fn save(&self) -> Result<(), StoreError> {
        match self.persistence.file() {
            Some(file) => file.save(Vec::new()).await,
            None => Ok(()),
        }
    }

    /// Each name and shape that has counters in the state file, with their number.
    pub(crate) fn kept_counters(&self) -> Vec<(String, Arc<str>, usize)> {
        self.memory.kept_counters()
    }

    /// The state file's place, and why it is not up to date.
    pub(crate) fn state_file(&self) -> Option<(&Path, Option<String>)> {
        self.persistence.status()
    }

    /// Catches up with what other nodes have changed.
    pub(crate) async fn refresh_controls(&self) -> Result<(), StoreError> {
        match &self.redis {
            Some(redis) => redis.refresh_controls().await,
            None => Ok(()),
        }
    }

    /// False until the controls are loaded, or Redis has been out of reach for 30 seconds.
    pub(crate) fn is_ready(&self) -> bool {
        self.redis.as_ref().is_none_or(RedisStore::is_ready)
    }

    /// Lets the other nodes see what this one enforces.
    pub(crate) fn note_policy(&self, settings: &Settings) {
        if let Some(redis) = &self.redis {
            redis.note_policy(policy_digest(settings));
        }
    }

    /// Lets the other nodes see how this one is.
    pub(crate) fn note_health(&self, decides: bool, problems: &[&str]) {
        if let Some(redis) = &self.redis {
            redis.note_health(decides, problems);
        }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.redis.is_some()
    }

    /// Only Redis keeps history. With the memory store, rows stay with their recorder.
    pub(crate) async fn add_history(&self, batch: HistoryBatch) -> Result<(), StoreError> {
        match &self.redis {
            Some(redis) => redis.add_history(batch).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn history(
        &self,
        hour: Millis,
        writer: u64,
    ) -> Result<StoredHour, StoreError> {
        match &self.redis {
            Some(redis) => redis.history(hour, writer).await,
            None => Ok(StoredHour::default()),
        }
    }

    pub(crate) async fn nodes(&self) -> Result<Vec<NodeReport>, StoreError> {
        match &self.redis {
            Some(redis) => redis.nodes().await,
            None => Ok(Vec::new()),
        }
    }

    /// Has the other nodes stop counting this one.
    pub(crate) async fn leave(&self) {
        if let Some(redis) = &self.redis {
            redis.leave().await;
        }
    }

    /// Call it when the policy changes, so that no refusal is repeated under the new one.
    pub(crate) fn forget_refusals(&self) {
        if let Some(redis) = &self.redis {
            redis.forget_refusals();
        }
    }

    /// Frees the counters and controls that have ended, and the tables of tiers that are gone.
    pub(crate) fn sweep(&self, between_shards: fn()) {
        self.memory.sweep(between_shards);
        let now = self.clock.now().unix;
        if self.redis.is_none() && self.persistence.file().is_none() {
            self.controls.adopt_new_bans(now);
        }
        self.controls.drop_ended(now);
        self.refusal_index.sweep(now);
    }

    /// Sees a wait for Redis to its end, for a caller who has left.
    pub(crate) fn detach(&self, waiting: impl Future<Output = ()> + Send + 'static) {
        if let Some(redis) = &self.redis {
            redis.detach(waiting);
        }
    }

    /// Waits for the state file, or for a short while at most until Redis has the settlements.
    pub(crate) async fn flush(&self) {
        if let Some(redis) = &self.redis {
            redis.flush().await;
        }
        let _logged_already = self.save().await;
    }

    pub(crate) fn stats(&self) -> StoreStats {
        let is_state_file_up = self.state_file().map(|(_, problem)| problem.is_none());
        let in_memory = StoreStats { is_state_file_up, ..self.memory.stats() };
        self.redis.as_ref().map_or(in_memory, |redis| redis.stats(in_memory))
    }
}
