//! A job on its way to one master.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::address::Address;
use super::{Answer, Failure, Job};
use crate::store::PerTier;

pub(super) struct Ticket {
    pub job: Arc<Job>,
    pub slot: u16,
    pub manner: Manner,
    pub deadline: Option<Instant>,
    pub result: oneshot::Sender<Result<PerTier<Answer>, Setback>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Manner {
    Batched,
    /// While a slot moves, another job's keys may be on the other side.
    Alone,
    /// Alone, to the node that is taking the slot over.
    Asking,
}

/// Why a ticket got no answers. After all but `Failed`, its job is known not to have run.
#[derive(Clone)]
pub(super) enum Setback {
    Failed(Failure),
    Again,
    Moved(Address),
    Ask(Address),
}

impl Ticket {
    pub(super) fn set_back(self, setback: Setback) {
        let _nobody_waits = self.result.send(Err(setback));
    }
}
