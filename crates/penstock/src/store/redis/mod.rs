//! Counters and controls that many processes share through Redis.
//!
//! Redis is spoken to on a thread of the store's own, or in a cluster one for each master. So requests from every runtime share batches,
//! a request that is cancelled can't leave a decision half made, and `Drop` can settle a charge.
//!
//! The `redis` crate supplies only plain connections. Its own Cluster, Sentinel and reconnecting
//! clients resend commands, and a call whose reply was lost must never run twice.

mod checkup;
mod connection;
mod context;
mod controls;
mod decision;
mod dedup;
mod dispatch;
mod expiring_map;
mod history;
mod leases;
mod outage;
mod presence;
mod refusal_cache;
mod refusal_index;
mod script;
#[cfg(test)]
mod tests;
mod transfer;
mod worker;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::oneshot;

use self::context::RedisContext;
use self::controls::{ControlLink, ControlSync, LogEntry};
use self::decision::DecisionFuture;
use self::dedup::Deduplicator;
use self::outage::Fallback;
use self::script::{CounterReply, Job, Operation};
pub(super) use self::transfer::Scan;
use self::worker::Worker;
use super::charge::{Adjustment, Charge, Charged, Mode, Ruling, Tell};
use super::counter_set::CounterSet;
use super::counter_state::CounterState;
use super::error::StoreError;
use super::memory::MemoryStore;
use super::refusal_index::Bucket;
use super::report::finding::Finding;
use super::report::history::{HistoryBatch, StoredHour};
use super::report::node_report::NodeReport;
use super::report::stats::{SharedStats, StoreStats};
use super::settling::Settling;
use super::snapshot::ControlSnapshot;
use crate::controls::Change;
use crate::policy::{Stacking, StoreSettings};
use crate::request::KeyId;
use crate::time::{Clock, Millis};

/// Each method does on Redis what the store's method of that name says.
pub(super) struct RedisStore {
    worker: Arc<Worker>,
    controls: Arc<ControlSync>,
    dedup: Arc<Deduplicator>,
    /// Dropping it ends the thread.
    _running: oneshot::Sender<()>,
}

impl RedisStore {
    pub(super) fn check(settings: &StoreSettings) -> Result<(), StoreError> {
        RedisContext::new(settings, Clock::default()).map(drop)
    }

    pub(super) async fn examine(settings: &StoreSettings) -> Vec<Finding> {
        checkup::examine(settings).await
    }

    pub(super) fn start(
        settings: &StoreSettings,
        memory: Arc<MemoryStore>,
        controls: Arc<ControlSnapshot>,
        clock: &Clock,
    ) -> Result<Self, StoreError> {
        let context = RedisContext::new(settings, clock.clone())?;
        let (running, stopped) = oneshot::channel();
        let fallback = Fallback::new(memory, settings.nodes, clock.clone());
        let worker = Worker::start(context, fallback, stopped)
            .map_err(|error| StoreError(format!("can't start the thread for Redis: {error}")))?;
        let controls = ControlSync::start(worker.clone(), controls);
        Ok(Self { worker, controls, dedup: Arc::default(), _running: running })
    }

    pub(super) async fn started(&self) {
        self.controls.tried.wait().await;
    }

    pub(super) fn charge(&self, charges: &[Charge<'_>], stacking: Stacking) -> Charged {
        let (worker, context) = (&self.worker, self.worker.context());
        match worker.refusals.recall(charges, stacking, context.clock.now().steady) {
            Ok(ruling) => Charged::Now(ruling),
            Err(asked) => {
                Charged::Later(Box::pin(DecisionFuture::start(worker, charges, stacking, asked)))
            }
        }
    }

    pub(super) fn settle(&self, settlements: &[Adjustment<'_>], tell: Option<Tell>) -> Settling {
        self.worker.settle(settlements, tell)
    }

    pub(super) fn once(
        &self,
        mark: &Charge<'_>,
        prepare: impl FnOnce() -> Box<dyn FnOnce(bool) + Send>,
    ) {
        self.dedup.take(&self.worker, mark, prepare);
    }

    pub(super) async fn inspect(&self, peeks: &[Charge<'_>]) -> Result<Ruling, StoreError> {
        let answers = self.on_each(peeks, Operation::Decide(Stacking::AllOrNothing)).await?;
        let now = answers.iter().map(|answer| answer.now).min().unwrap_or_default();
        let outcomes = peeks.iter().zip(answers).map(|(peek, answer)| answer.outcome(peek, now));
        Ok(Ruling { now, outcomes: outcomes.collect() })
    }

    pub(super) async fn reset(&self, counters: &[(&CounterSet, KeyId)]) -> Result<(), StoreError> {
        let charges = counters.iter().map(|&(counters, key)| Charge {
            counters,
            key,
            limit: 0,
            capacity: 0,
            cost: 1,
            mode: Mode::Spend,
        });
        let charges: Vec<_> = charges.filter(|charge| !charge.takes_a_slot()).collect();
        let result = self.on_each(&charges, Operation::Reset).await;
        self.forget_refusals();
        result?;
        let names = counters.iter().map(|(set, key)| (set.tier.name.clone(), *key));
        self.publish(vec![LogEntry::Reset(names.collect())]).await
    }

    async fn on_each(
        &self,
        charges: &[Charge<'_>],
        operation: Operation,
    ) -> Result<Vec<CounterReply>, StoreError> {
        let jobs: Vec<_> = charges.iter().map(|it| Job::on(&it.into(), operation, 0)).collect();
        let worker = self.worker.clone();
        let send_all = async move {
            Ok(try_join_all(jobs.into_iter().map(|job| worker.send_one(job, None))).await?)
        };
        self.worker.run(send_all).await
    }

    pub(super) async fn list(
        &self,
        set: &CounterSet,
        scan: &mut Option<Scan>,
    ) -> Result<Option<Vec<CounterState>>, StoreError> {
        let (worker, set, begun) = (self.worker.clone(), set.clone(), scan.take());
        let reading = async move {
            let mut scan = begun.map_or_else(|| Scan::new(&worker.router), Ok)?;
            Ok((scan.next_page(&worker.router, &set).await?, scan))
        };
        let (page, rest) = self.worker.run(reading).await?;
        *scan = Some(rest);
        Ok(page)
    }

    pub(super) async fn raise(
        &self,
        set: &CounterSet,
        states: Vec<CounterState>,
    ) -> Result<usize, StoreError> {
        let (worker, set) = (self.worker.clone(), set.clone());
        self.worker.run(async move { transfer::raise(&worker.router, &set, &states).await }).await
    }

    pub(super) async fn change_controls(&self, changes: Vec<Change>) -> Result<(), StoreError> {
        self.publish(changes.into_iter().map(LogEntry::Change).collect()).await
    }

    async fn publish(&self, entries: Vec<LogEntry>) -> Result<(), StoreError> {
        let controls = self.controls.clone();
        self.worker.run(async move { controls.publish(entries).await }).await
    }

    pub(super) async fn refresh_controls(&self) -> Result<(), StoreError> {
        let controls = self.controls.clone();
        self.worker.run(async move { controls.refresh().await }).await
    }

    pub(super) fn is_ready(&self) -> bool {
        self.controls.status().is_ready
    }

    pub(super) fn note_policy(&self, digest: String) {
        self.controls.heartbeat().set_policy(digest);
    }

    pub(super) fn note_health(&self, decides: bool, problems: &[&str]) {
        self.controls.heartbeat().set_health(decides, problems);
    }

    pub(super) async fn nodes(&self) -> Result<Vec<NodeReport>, StoreError> {
        let own = self.controls.heartbeat().field();
        self.with_link(|link| async move {
            let context = link.context();
            let read = |mut it| async move { presence::read(&mut it, context).await };
            Ok(link.exchange(Duration::ZERO, read).await?.reports(Some(&own)))
        })
        .await
    }

    pub(super) async fn add_history(&self, batch: HistoryBatch) -> Result<(), StoreError> {
        self.with_link(|link| async move { history::add(&link, &batch).await }).await
    }

    pub(super) async fn history(
        &self,
        hour: Millis,
        writer: u64,
    ) -> Result<StoredHour, StoreError> {
        let fields = self.with_link(move |link| async move { history::read(&link, hour).await });
        Ok(history::decode_hour(fields.await?, writer))
    }

    /// Runs `work` on the store's thread, with the connection to the master of the controls' slot.
    async fn with_link<T: Send + 'static, W>(
        &self,
        work: impl FnOnce(Arc<ControlLink>) -> W + Send + 'static,
    ) -> Result<T, StoreError>
    where
        W: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        let controls = self.controls.clone();
        self.worker.run(async move { work(controls.link().await).await }).await
    }

    pub(super) async fn leave(&self) {
        let controls = self.controls.clone();
        let _lapses_otherwise = self.worker.run(async move { controls.leave().await }).await;
    }

    pub(super) async fn note_refusals(
        &self,
        buckets: Vec<(u16, Bucket)>,
        now: Millis,
    ) -> Result<(), StoreError> {
        self.with_link(move |link| async move { refusal_index::write(&link, &buckets, now).await })
            .await
    }

    pub(super) async fn refusal_notes(&self, buckets: Vec<u16>) -> Result<Vec<Bucket>, StoreError> {
        self.with_link(|link| async move { refusal_index::read(&link, &buckets).await }).await
    }

    pub(super) fn forget_refusals(&self) {
        self.worker.refusals.forget_all();
    }

    pub(super) fn detach(&self, waiting: impl Future<Output = ()> + Send + 'static) {
        self.worker.runtime.spawn(waiting);
    }

    pub(super) async fn flush(&self) {
        let (worker, controls, dedup) =
            (self.worker.clone(), self.controls.clone(), self.dedup.clone());
        let flushing = async move {
            tokio::join!(worker.flush(), controls.share_all_bans());
            dedup.flush(&worker).await;
        };
        let _stopped_already = self.worker.runtime.spawn(flushing).await;
    }

    pub(super) fn stats(&self, in_memory: StoreStats) -> StoreStats {
        let RedisContext { health, distance, .. } = self.worker.context();
        let shared = SharedStats {
            up: health.is_untroubled(),
            errors: health.errors.load(Relaxed),
            outages: health.outages.load(Relaxed),
            calls: health.calls.load(Relaxed),
            local_refusals: self.worker.refusals.repeated.load(Relaxed),
            round_trip: distance.round_trip(),
            timeout: distance.timeout(),
        };
        StoreStats {
            has_controls: self.controls.status().is_loaded,
            has_current_controls: self.controls.status().is_current,
            nodes: self.worker.fallback.nodes(),
            shared: Some(shared),
            ..in_memory
        }
    }

    /// Does at once what the store does every few seconds.
    #[cfg(test)]
    pub(super) async fn renew_leases(&self) {
        let worker = self.worker.clone();
        self.worker.runtime.spawn(async move { worker.renew_leases().await }).await.unwrap();
    }
}
