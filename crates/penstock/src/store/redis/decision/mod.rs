//! A request's wait for Redis, on its caller's own thread.

mod provisional;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use pin_project_lite::pin_project;
use tokio::time::{Instant, Sleep, sleep_until};

use self::provisional::ProvisionalRuling;
use super::refusal_cache::AskedRequest;
use super::script::{Job, Operation, OwnedCharge};
use super::worker::Worker;
use crate::policy::Stacking;
use crate::store::charge::{Charge, PerTier, Ruling};
use crate::store::error::StoreError;

pin_project! {
    /// It uses the store's timers, so that any executor can poll it.
    pub(super) struct DecisionFuture {
        work: Work,
        job: Arc<Job>,
        stacking: Stacking,
        asked: Option<AskedRequest>,
        #[pin]
        timer: Sleep,
    }
}

/// Dropped before its end, it goes on in the background, and gives back what it spent.
struct Work {
    worker: Arc<Worker>,
    unfinished: Option<BoxFuture<'static, Option<ProvisionalRuling>>>,
}

impl Drop for Work {
    fn drop(&mut self) {
        if let Some(unfinished) = self.unfinished.take() {
            self.worker.runtime.spawn(async { drop(unfinished.await) });
        }
    }
}

impl DecisionFuture {
    pub(super) fn start(
        worker: &Arc<Worker>,
        charges: &[Charge<'_>],
        stacking: Stacking,
        asked: AskedRequest,
    ) -> Self {
        let job = Arc::new(Job {
            operation: Operation::Decide(stacking),
            charges: charges.iter().map(OwnedCharge::from).collect(),
            lease: worker.leases.current(),
        });
        let _on_the_stores_clock = worker.runtime.enter();
        let deadline = Instant::now() + worker.context().timeout();
        let posted = worker
            .router
            .shares_a_slot(&job)
            .then(|| worker.router.post(job.clone(), Some(deadline)));
        let is_on_its_way = posted.as_ref().is_some_and(|posted| posted.first.is_some());
        let deciding = provisional::decide(worker.clone(), job.clone(), posted, stacking, deadline);
        let unfinished: BoxFuture<'static, _> = match is_on_its_way {
            true => Box::pin(deciding),
            // Its steps must not wait for a caller whose thread is busy.
            false => {
                let task = tokio::spawn(deciding);
                Box::pin(async { task.await.ok().flatten() })
            }
        };
        let work = Work { worker: worker.clone(), unfinished: Some(unfinished) };
        Self { work, job, stacking, asked: Some(asked), timer: sleep_until(deadline) }
    }
}

impl Future for DecisionFuture {
    type Output = Ruling;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Ruling> {
        let this = self.project();
        let Work { worker, unfinished } = this.work;
        let Some(work) = unfinished else { return Poll::Pending };
        let polled = {
            let _on_the_stores_timers = worker.runtime.enter();
            work.as_mut().poll(context)
        };
        let pending = match polled {
            Poll::Ready(pending) => unfinished.take().and(pending),
            Poll::Pending => {
                ready!(this.timer.poll(context));
                let late =
                    || format!("no answer within {} ms", worker.context().timeout().as_millis());
                worker.context().health.note_miss(|| StoreError(late()));
                None
            }
        };
        let charges: PerTier<_> = this.job.charges.iter().map(OwnedCharge::borrowed).collect();
        let Some((pending, asked)) = pending.zip(this.asked.take()) else {
            return Poll::Ready(worker.charge_locally(&charges, *this.stacking, None));
        };
        let (ruling, answers) = pending.accept();
        worker.refusals.note(asked, &charges, answers, worker.context());
        Poll::Ready(ruling)
    }
}
