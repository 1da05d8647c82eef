//! A job that has been queued, as its caller holds it.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::delivery::Delivery;
use super::job_queue::BatchLeader;
use super::master::Master;
use super::queued_job::{Dispatch, QueuedJob};
use crate::store::charge::PerTier;
use crate::store::redis::script::{CounterReply, Job, JobError, NoReply};

pub(crate) struct JobHandle {
    pub job: Arc<Job>,
    pub slot: u16,
    pub deadline: Option<Instant>,
    /// `None` where its slot had no known master.
    pub first: Option<JobAttempt>,
}

pub(crate) struct JobAttempt {
    node: Arc<Master>,
    lead: Option<BatchLeader>,
    received: oneshot::Receiver<Result<Delivery, NoReply>>,
}

impl JobHandle {
    pub(super) fn submit(&self, node: Arc<Master>, dispatch: Dispatch) -> JobAttempt {
        let ((result, received), thread) = (oneshot::channel(), std::thread::current().id());
        let (job, slot, deadline) = (self.job.clone(), self.slot, self.deadline);
        let lead = node.submit(QueuedJob { job, slot, dispatch, deadline, result, thread });
        JobAttempt { node, lead, received }
    }
}

impl JobAttempt {
    pub(crate) async fn reply(self) -> Result<PerTier<CounterReply>, (Arc<Master>, NoReply)> {
        if let Some(lead) = self.lead {
            lead.gather().await;
        }
        let dropped =
            || NoReply::Failed(JobError::Lost(self.node.address.error("the call was dropped")));
        match self.received.await.unwrap_or_else(|_| Err(dropped())) {
            Ok(delivery) => Ok(delivery.answers),
            Err(reason) => Err((self.node, reason)),
        }
    }
}
