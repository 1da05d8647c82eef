//! Counters that many processes share through Redis.
//!
//! The work is done on a thread of the store's own. So requests from every runtime share batches,
//! a request that is cancelled can't leave a decision half made, and `Drop` can settle a charge.

mod decision;
mod engine;
mod leases;
mod refusals;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

use self::engine::Engine;
use self::refusals::Refusals;
use super::redis::{Answer, Claim, Context, Job, Operation};
use super::{Account, Charge, MemoryStore, PerTier, Ruling, Settlement, SharedStats, StoreError};
use crate::client::KeyId;
use crate::policy::{Stacking, StoreSettings};
use crate::time::Clock;

/// How long a start waits to hear whether Redis is there.
const LONGEST_START: Duration = Duration::from_secs(3);

pub(crate) struct SharedStore {
    engine: Arc<Engine>,
    refusals: Refusals,
    /// Dropping it ends the thread.
    _running: oneshot::Sender<()>,
}

impl SharedStore {
    /// Fails only for bad settings. If Redis is down, the store starts in an outage.
    pub(crate) async fn connect(
        settings: &StoreSettings,
        memory: Arc<MemoryStore>,
        clock: Clock,
    ) -> Result<Self, StoreError> {
        let context = Context::new(settings, clock)?;
        let refusals = Refusals::new(context.is_cluster());
        let (running, stopped) = oneshot::channel();
        let (started, has_started) = oneshot::channel();
        let engine = Engine::start(context, memory, settings.nodes, started, stopped)
            .map_err(|error| StoreError(format!("can't start the thread for Redis: {error}")))?;
        let _ready_or_not =
            engine.runtime.spawn(async { timeout(LONGEST_START, has_started).await }).await;
        Ok(Self { engine, refusals, _running: running })
    }

    /// Answers within the timeout, by each tier's `on_store_error` if need be. If the future is
    /// dropped, whatever it spent is given back.
    pub(crate) async fn decide(&self, charges: &[Charge<'_>], stacking: Stacking) -> Ruling {
        let clock = &self.engine.context().clock;
        let question = match self.refusals.recall(charges, stacking, clock.now().steady) {
            Ok(ruling) => return ruling,
            Err(question) => question,
        };
        let (engine, claims) = (self.engine.clone(), charges.iter().map(Claim::from).collect());
        let (result, received) = oneshot::channel();
        // The caller's runtime may have its time paused, so tokio's `Instant` won't do.
        let deadline = Instant::from_std(std::time::Instant::now() + engine.context().timeout);
        self.engine.runtime.spawn(async move {
            let mut deciding = std::pin::pin!(decision::make(engine, claims, stacking, deadline));
            match timeout_at(deadline, &mut deciding).await {
                Ok(Some(decision)) => drop(result.send(decision)),
                Ok(None) => {}
                Err(_) => {
                    drop(result);
                    drop(deciding.await);
                }
            }
        });
        let Ok(decision) = received.await else {
            return self.engine.decide_locally(charges, stacking, None);
        };
        let (ruling, answers) = decision.accept();
        self.refusals.note(question, charges, answers, clock.now().steady);
        ruling
    }

    /// Queues the settlements, and returns at once.
    pub(crate) fn settle(&self, settlements: &[Settlement<'_>]) {
        for Settlement { charge, receipt, refund } in settlements {
            self.engine.settle_later(charge.into(), receipt.mark, *refund);
        }
    }

    /// Reads counters and changes nothing. Every verdict is `Unreached`.
    pub(crate) async fn inspect(&self, charges: &[Charge<'_>]) -> Result<Ruling, StoreError> {
        let answers =
            self.on_each(charges.iter().map(Claim::from).collect(), Operation::Look).await?;
        let now = answers.iter().map(|answer| answer.now).min();
        let now = now.unwrap_or_else(|| self.engine.context().clock.now().unix);
        let outcomes =
            charges.iter().zip(answers).map(|(charge, answer)| answer.outcome(charge, now));
        Ok(Ruling { now, outcomes: outcomes.collect() })
    }

    /// Forgets counters and their blocks. Requests in flight keep their concurrency slots.
    pub(crate) async fn reset(&self, counters: &[(&Account, KeyId)]) -> Result<(), StoreError> {
        let claim = |&(account, key): &(&Account, KeyId)| {
            Claim::from(&Charge { account, key, limit: 0, capacity: 0, cost: 1 })
        };
        let claims = counters.iter().map(claim).filter(|claim| !claim.takes_a_lease());
        let result = self.on_each(claims.collect(), Operation::Reset).await;
        self.forget_refusals();
        result.map(drop)
    }

    async fn on_each(
        &self,
        claims: PerTier<Claim>,
        operation: Operation,
    ) -> Result<Vec<Answer>, StoreError> {
        let engine = self.engine.clone();
        let work = self.engine.runtime.spawn(async move {
            let one = |claim| engine.send_one(Job::on(claim, operation, 0), None);
            try_join_all(claims.iter().map(one)).await
        });
        Ok(work.await.map_err(|error| StoreError(error.to_string()))??)
    }

    /// Call it when a limit may have risen.
    pub(crate) fn forget_refusals(&self) {
        self.refusals.forget();
    }

    pub(crate) fn stats(&self) -> SharedStats {
        self.engine.context().health.stats(self.refusals.repeated.load(Relaxed))
    }

    /// Waits, for a short while at most, until the queued settlements have been sent.
    pub(crate) async fn flush(&self) {
        let engine = self.engine.clone();
        let _stopped_already = self.engine.runtime.spawn(async move { engine.flush().await }).await;
    }

    /// The name of a key for the operator's controls. All such keys share a slot.
    pub(crate) fn key(&self, suffix: &str) -> String {
        self.engine.context().layout.controls(suffix)
    }

    /// Runs a script on keys that [`Self::key`] named.
    pub(crate) async fn run<T: redis::FromRedisValue>(
        &self,
        script: &redis::ScriptInvocation<'_>,
    ) -> Result<T, StoreError> {
        self.engine.router.run(script).await
    }

    /// Runs `work` on the store's own thread, until the store is dropped.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.engine.runtime.spawn(work);
    }

    /// Does at once what the store does every few seconds.
    #[cfg(test)]
    pub(super) async fn renew_leases(&self) {
        let engine = self.engine.clone();
        self.engine.runtime.spawn(async move { engine.renew_leases().await }).await.unwrap();
    }
}
