//! The jobs that wait for one master, and when its thread is woken for them.
//!
//! Waking a thread costs more than all else that is done for a job. So under load the first job
//! leads a batch: its caller yields once, which lets the other ready requests add theirs, and only
//! then notifies. A job that finds the master idle notifies at once.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::delivery::LONGEST_STALL;
use super::in_flight::JOBS_PER_ROUND;
use super::queued_job::QueuedJob;

#[derive(Default)]
pub(crate) struct JobQueue {
    waiting: Mutex<QueueState>,
    notify: Notify,
}

#[derive(Default)]
struct QueueState {
    jobs: Vec<QueuedJob>,
    wakeup: Wakeup,
    last_taken: Option<Instant>,
    is_closed: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Wakeup {
    /// Nothing but a notification will wake the master.
    #[default]
    Idle,
    /// The master looks by itself after [`LONGEST_STALL`].
    Polling,
    Deferred,
    Notified,
}

/// The duty to wake the master for a batch. Dropping it does so.
pub(crate) struct BatchLeader(Arc<JobQueue>);

impl BatchLeader {
    pub(super) async fn gather(self) {
        let mut has_yielded = false;
        poll_fn(|context| match std::mem::replace(&mut has_yielded, true) {
            true => Poll::Ready(()),
            false => {
                context.waker().wake_by_ref();
                Poll::Pending
            }
        })
        .await;
    }
}

impl Drop for BatchLeader {
    fn drop(&mut self) {
        let mut waiting = self.0.waiting.lock();
        if waiting.wakeup == Wakeup::Deferred {
            waiting.wakeup = Wakeup::Notified;
            drop(waiting);
            self.0.notify.notify_one();
        }
    }
}

impl JobQueue {
    pub(crate) fn push(self: &Arc<Self>, job: QueuedJob) -> Option<BatchLeader> {
        let mut waiting = self.waiting.lock();
        waiting.jobs.push(job);
        match waiting.wakeup {
            Wakeup::Polling => {
                waiting.wakeup = Wakeup::Deferred;
                return Some(BatchLeader(Arc::clone(self)));
            }
            Wakeup::Idle => {
                waiting.wakeup = Wakeup::Notified;
                drop(waiting);
                self.notify.notify_one();
            }
            Wakeup::Deferred | Wakeup::Notified => {}
        }
        None
    }

    pub(super) fn has_full_round(&self) -> bool {
        self.waiting.lock().jobs.len() >= JOBS_PER_ROUND
    }

    pub(super) fn take_all(&self) -> Vec<QueuedJob> {
        std::mem::take(&mut self.waiting.lock().jobs)
    }

    pub(super) fn close(&self) {
        self.waiting.lock().is_closed = true;
        self.notify.notify_one();
    }

    /// Some jobs, or `None` once it is closed and empty. Cancelling it loses nothing.
    pub(super) async fn next_round(&self) -> Option<Vec<QueuedJob>> {
        let mut has_stalled = false;
        loop {
            let wakeup = {
                let mut waiting = self.waiting.lock();
                let is_due = has_stalled || waiting.wakeup == Wakeup::Notified || waiting.is_closed;
                match (is_due, waiting.jobs.is_empty()) {
                    (true, false) => return Some(waiting.take_round()),
                    (true, true) if waiting.is_closed => return None,
                    (true, true) => waiting.wakeup = Wakeup::Idle,
                    (false, _) => {}
                }
                waiting.wakeup
            };
            has_stalled = match wakeup {
                Wakeup::Idle => {
                    self.notify.notified().await;
                    false
                }
                _ => timeout(LONGEST_STALL, self.notify.notified()).await.is_err(),
            };
        }
    }
}

impl QueueState {
    fn take_round(&mut self) -> Vec<QueuedJob> {
        let (now, count) = (Instant::now(), self.jobs.len());
        let is_busy = self.last_taken.replace(now).is_some_and(|last| now < last + LONGEST_STALL);
        if count > JOBS_PER_ROUND {
            self.wakeup = Wakeup::Notified;
            return self.jobs.drain(..JOBS_PER_ROUND).collect();
        }
        self.wakeup = if is_busy || count > 1 { Wakeup::Polling } else { Wakeup::Idle };
        std::mem::replace(&mut self.jobs, Vec::with_capacity(count))
    }
}
