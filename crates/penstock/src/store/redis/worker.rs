//! The store's thread, and the work that it does on no request's time.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Mutex, oneshot, watch};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use super::context::RedisContext;
use super::dispatch::{JOBS_PER_ROUND, JobHandle, Router};
use super::leases::{self, Leases};
use super::outage::{BackfillEntry, Fallback};
use super::refusal_cache::RefusalCache;
use super::script::{CounterReply, Job, JobError, Operation, OwnedCharge};
use crate::policy::Stacking;
use crate::store::charge::{Adjustment, Charge, PerTier, Ruling, Tell};
use crate::store::error::StoreError;
use crate::store::settling::Settling;

/// How long a settlement waits for Redis to come back, and how many may wait.
const SETTLEMENT_PATIENCE: Duration = Duration::from_secs(10);
const MOST_WAITING_SETTLEMENTS: usize = 10_000;
const SETTLEMENT_RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// So many go at a time, so that requests are not queued behind all of them.
const RENEWALS_AT_ONCE: usize = 128;
/// How often lapsed refusals are dropped, and what was counted locally is sent to Redis.
const TIDYING_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Worker {
    pub router: Router,
    pub runtime: Handle,
    pub fallback: Fallback,
    pub leases: Leases,
    pub refusals: RefusalCache,
    unsettled: watch::Sender<usize>,
    /// Held while the backfill is on its way.
    backfilling: Mutex<()>,
}

impl Worker {
    /// The thread ends when `stopped` resolves.
    pub(super) fn start(
        context: RedisContext,
        fallback: Fallback,
        stopped: oneshot::Receiver<()>,
    ) -> io::Result<Arc<Self>> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let worker = Arc::new(Self {
            refusals: RefusalCache::new(),
            router: Router::new(context),
            runtime: runtime.handle().clone(),
            fallback,
            leases: Leases::new(),
            unsettled: watch::Sender::new(0),
            backfilling: Mutex::default(),
        });
        let own = worker.clone();
        // A task of its own, so that a stop doesn't cut a payment short.
        runtime.spawn(worker.clone().keep_tidy());
        std::thread::Builder::new().name("penstock-redis".to_owned()).spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    () = own.router.follow_masters() => {}
                    () = own.keep_leases() => {}
                    () = own.context().health.await_calm() => {}
                    _ = stopped => own.flush().await,
                }
            });
        })?;
        Ok(worker)
    }

    pub(super) fn context(&self) -> &RedisContext {
        &self.router.context
    }

    /// Starts `work` on the store's thread. Any executor can await its result.
    pub(super) fn run<T: Send + 'static, W>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T, StoreError>> + Send + Sync + use<T, W>
    where
        W: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        let task = self.runtime.spawn(work);
        async { task.await.map_err(|_| StoreError("the store has shut down".to_owned()))? }
    }

    /// See [`Fallback::charge`].
    pub(super) fn charge_locally(
        &self,
        charges: &[Charge<'_>],
        stacking: Stacking,
        refused_after: Option<usize>,
    ) -> Ruling {
        self.context().health.errors.fetch_add(1, Relaxed);
        self.fallback.charge(charges, stacking, refused_after)
    }

    /// Waits for a job, and remembers the counters that it shows to be spent.
    pub(super) async fn answers(
        &self,
        mut posted: JobHandle,
    ) -> Result<PerTier<CounterReply>, JobError> {
        let answers = self.router.answers(&mut posted).await?;
        for (charge, answer) in posted.job.charges.iter().zip(&answers) {
            self.fallback.exhausted.note(charge, answer, &self.context().clock);
        }
        Ok(answers)
    }

    /// Runs a job of one charge.
    pub(super) async fn send_one(
        &self,
        job: impl Into<Arc<Job>>,
        deadline: Option<Instant>,
    ) -> Result<CounterReply, JobError> {
        Ok(self.answers(self.router.post(job.into(), deadline)).await?[0])
    }

    /// Settles each charge where it was made.
    pub(super) fn settle(
        self: &Arc<Self>,
        settlements: &[Adjustment<'_>],
        tell: Option<Tell>,
    ) -> Settling {
        let mut jobs = PerTier::new();
        for settlement in settlements {
            let ((cost, units), charge) = (settlement.amounts(), settlement.charge);
            let is_held = charge.counters.tier.awaits_response() && settlement.ends_flight();
            match settlement.receipt {
                Some(receipt) if receipt.local => self.fallback.settle(settlement),
                receipt => {
                    let (charge, mark) = (Charge { cost, ..charge }, receipt.map(|it| it.mark));
                    jobs.extend(Job::settling(&charge, mark, units, is_held).map(Arc::new));
                }
            }
        }
        if jobs.is_empty() {
            return Settling::default();
        }
        let (worker, count) = (self.clone(), jobs.len());
        self.unsettled.send_modify(|unsettled| *unsettled += count);
        let (report_overdue, overdue) = oneshot::channel();
        let posted: PerTier<_> = jobs.iter().map(|job| self.post_settlement(job.clone())).collect();
        let confirmed = self.run(async move {
            let can_reach = jobs.iter().any(|job| worker.router.can_reach(&job.charges[0]));
            let wait = if can_reach { worker.context().timeout() } else { Duration::ZERO };
            let mut sending = pin!(join_all(posted.into_iter().map(|it| worker.see_settled(it))));
            let results = match timeout(wait, &mut sending).await {
                Ok(results) => results,
                Err(_) => {
                    let _nobody_waits = report_overdue.send(());
                    sending.await
                }
            };
            for (job, reply) in jobs.iter().zip(&results) {
                if let (Some(tell), Ok(reply)) = (&tell, reply) {
                    let charge = job.charges[0].borrowed();
                    tell(&charge, &reply.outcome(&charge, reply.now), reply.now);
                }
            }
            worker.unsettled.send_modify(|unsettled| *unsettled -= count);
            Ok(results.into_iter().try_for_each(|result| result.map(drop))?)
        });
        // A refusal is remembered in a tier that awaits the response only where it is blocked.
        let is_unforeseen = |it: &&Adjustment<'_>| !it.charge.counters.tier.awaits_response();
        settlements.iter().filter(is_unforeseen).for_each(|it| self.refusals.forget(&it.charge));
        Settling::timed(confirmed, async { overdue.await.is_ok() })
    }

    pub(super) fn post_settlement(&self, job: Arc<Job>) -> (Arc<Job>, JobHandle) {
        self.leases.release(&job.charges[0], job.lease);
        let posted = self.post_as_lease_stands(&job);
        (job, posted)
    }

    fn post_as_lease_stands(&self, job: &Arc<Job>) -> JobHandle {
        let post = |job| self.router.post(job, None);
        let renewed = self.leases.renew(&job.charges[0], job.lease, |renewal| post(renewal.into()));
        renewed.unwrap_or_else(|| post(job.clone()))
    }

    /// A settlement that is lost leaves its units spent, or its slot held until the lease lapses.
    pub(super) async fn see_settled(
        &self,
        (job, mut posted): (Arc<Job>, JobHandle),
    ) -> Result<CounterReply, JobError> {
        let (charge, give_up) = (&job.charges[0], Instant::now() + SETTLEMENT_PATIENCE);
        loop {
            let result = self.answers(posted).await.map(|answers| answers[0]);
            let is_refund =
                matches!(job.operation, Operation::Settle { units, .. } if units < charge.cost);
            if result.is_err() && is_refund {
                self.fallback.exhausted.doubt_count(charge);
            }
            if !matches!(result, Err(JobError::Unsent(_))) {
                return result;
            }
            // With no receipt it is about the newest charges, and in an outage those are local.
            if let Operation::Settle { mark: None, units, .. } = job.operation {
                let charge = charge.borrowed();
                self.fallback.settle(&Adjustment { charge, receipt: None, units });
                return result;
            }
            if Instant::now() >= give_up || *self.unsettled.borrow() > MOST_WAITING_SETTLEMENTS {
                return result;
            }
            sleep(SETTLEMENT_RETRY_INTERVAL).await;
            posted = self.post_as_lease_stands(&job);
        }
    }

    pub(super) async fn flush(&self) {
        let mut unsettled = self.unsettled.subscribe();
        let all_sent = async {
            let _sender_lives = unsettled.wait_for(|&n| n == 0).await.map(drop);
            self.send_backfill().await;
        };
        let _in_time = timeout(self.context().patience(), all_sent).await;
    }

    async fn keep_tidy(self: Arc<Self>) {
        let RedisContext { health, clock, .. } = self.context();
        loop {
            let _either_way = timeout(TIDYING_INTERVAL, health.recovery.notified()).await;
            self.send_backfill().await;
            self.refusals.sweep(clock.now().steady);
            self.fallback.exhausted.sweep(clock.now().steady);
        }
    }

    /// Tells Redis what was spent without it. An entry whose reply is lost is not sent again.
    async fn send_backfill(&self) {
        let (context, backfill) = (self.context(), &self.fallback.backfill);
        let _backfilling = self.backfilling.lock().await;
        while context.health.is_up() {
            let entries = backfill.take(JOBS_PER_ROUND, context.clock.now().steady);
            if entries.is_empty()
                || join_all(entries.iter().map(|it| self.send_entry(it))).await.contains(&false)
            {
                break;
            }
        }
        if context.health.is_up()
            && let charges @ 1.. = backfill.overflow.swap(0, Relaxed)
        {
            tracing::warn!(
                charges,
                "too many keys were counted without Redis to add them all to it"
            );
        }
    }

    /// Returns whether the entry is done with.
    async fn send_entry(&self, entry: &BackfillEntry) -> bool {
        let Some(job) = entry.job() else { return true };
        let is_unsent = matches!(self.send_one(job, None).await, Err(JobError::Unsent(_)));
        if is_unsent {
            self.fallback.backfill.put_back(entry, self.context().clock.now().steady);
        }
        !is_unsent
    }

    async fn keep_leases(&self) {
        let mut ticks = interval_at(Instant::now() + leases::PERIOD, leases::PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            self.renew_leases().await;
        }
    }

    pub(super) async fn renew_leases(&self) {
        let renew = async |(charge, lease): &(OwnedCharge, u64)| {
            let posted =
                self.leases.renew(charge, *lease, |job| self.router.post(job.into(), None));
            self.answers(posted?).await.ok()
        };
        for some in self.leases.rotate().chunks(RENEWALS_AT_ONCE) {
            join_all(some.iter().map(renew)).await;
        }
    }
}
