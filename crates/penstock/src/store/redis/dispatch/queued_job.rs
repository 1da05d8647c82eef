//! A job on its way to one master.

use std::sync::Arc;
use std::thread::ThreadId;

use tokio::time::Instant;

use super::delivery::Recipient;
use crate::store::redis::script::{Job, NoReply};

pub(crate) struct QueuedJob {
    pub job: Arc<Job>,
    pub slot: u16,
    pub dispatch: Dispatch,
    pub deadline: Option<Instant>,
    pub result: Recipient,
    /// Where its caller is likely to be polled.
    pub thread: ThreadId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dispatch {
    Batched,
    /// While a slot moves, another job's keys may be on the other side.
    Alone,
    /// Alone, to the node that is taking the slot over.
    Asking,
}

impl QueuedJob {
    pub(super) fn hand_back(self, reason: NoReply) {
        let _nobody_waits = self.result.send(Err(reason));
    }
}
