//! The store's thread, and the work that it does on no request's time.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use super::leases::{self, Leases};
use crate::policy::Stacking;
use crate::store::redis::{Answer, Claim, Context, Failure, Job, Operation, Router};
use crate::store::{Charge, MemoryStore, Ruling, outage};

/// How long a settlement waits for Redis to come back, and how many may wait.
const SETTLEMENT_PATIENCE: Duration = Duration::from_secs(10);
const MOST_WAITING_SETTLEMENTS: usize = 10_000;
const SETTLEMENT_RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// So many go at a time, so that requests are not queued behind all of them.
const RENEWALS_AT_ONCE: usize = 128;

pub(super) struct Engine {
    pub router: Router,
    pub runtime: Handle,
    pub memory: Arc<MemoryStore>,
    pub leases: Leases,
    nodes: u32,
    unsettled: watch::Sender<usize>,
}

impl Engine {
    /// `started` is dropped once Redis has been tried. The thread ends when `stopped` resolves.
    pub(super) fn start(
        context: Context,
        memory: Arc<MemoryStore>,
        nodes: u32,
        started: oneshot::Sender<()>,
        stopped: oneshot::Receiver<()>,
    ) -> io::Result<Arc<Self>> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let engine = Arc::new(Self {
            router: Router::new(context),
            runtime: runtime.handle().clone(),
            memory,
            leases: Leases::new(),
            nodes,
            unsettled: watch::Sender::new(0),
        });
        let own = engine.clone();
        std::thread::Builder::new().name("penstock-redis".to_owned()).spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    () = own.router.follow_masters(started) => {}
                    () = own.keep_leases() => {}
                    _ = stopped => own.flush().await,
                }
            });
        })?;
        Ok(engine)
    }

    pub(super) fn context(&self) -> &Context {
        &self.router.context
    }

    /// See [`outage::decide`].
    pub(super) fn decide_locally(
        &self,
        charges: &[Charge<'_>],
        stacking: Stacking,
        refused_after: Option<usize>,
    ) -> Ruling {
        self.context().health.errors.fetch_add(1, Relaxed);
        outage::decide(&self.memory, self.nodes, charges, stacking, refused_after)
    }

    /// Runs a job of one claim.
    pub(super) async fn send_one(
        &self,
        job: Job,
        deadline: Option<Instant>,
    ) -> Result<Answer, Failure> {
        Ok(self.router.send(job.into(), deadline).await?[0])
    }

    pub(super) fn settle_later(self: &Arc<Self>, claim: Claim, mark: u64, refund: bool) {
        // Only a block needs to hear that a charge stands.
        if refund || claim.block_for().is_some() {
            self.unsettled.send_modify(|count| *count += 1);
            let engine = self.clone();
            self.runtime.spawn(async move {
                engine.settle(&claim, mark, refund).await;
                engine.unsettled.send_modify(|count| *count -= 1);
            });
        }
    }

    /// A settlement that is lost leaves its units spent, or its slot held until the lease lapses.
    pub(super) async fn settle(&self, claim: &Claim, mark: u64, refund: bool) -> Option<Answer> {
        self.leases.release(claim, mark);
        let give_up = Instant::now() + SETTLEMENT_PATIENCE;
        loop {
            let operation = if refund { Operation::Refund } else { Operation::Keep };
            let job = self.leases.renewal(claim, mark);
            match self.send_one(job.unwrap_or_else(|| Job::on(claim, operation, mark)), None).await
            {
                Err(Failure::Unsent(_))
                    if Instant::now() < give_up
                        && *self.unsettled.borrow() <= MOST_WAITING_SETTLEMENTS => {}
                result => return result.ok(),
            }
            sleep(SETTLEMENT_RETRY_INTERVAL).await;
        }
    }

    pub(super) async fn flush(&self) {
        let mut unsettled = self.unsettled.subscribe();
        let _in_time = timeout(self.context().patience(), unsettled.wait_for(|&n| n == 0)).await;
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
        let renew = async |(claim, lease): &(Claim, u64)| {
            self.send_one(self.leases.renewal(claim, *lease)?, None).await.ok()
        };
        for some in self.leases.rotate().chunks(RENEWALS_AT_ONCE) {
            join_all(some.iter().map(renew)).await;
        }
    }
}
