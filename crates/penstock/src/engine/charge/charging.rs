//! The wait for the store's answer.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::Resolution;
use crate::engine::settle::allowance::Allowance;
use crate::store::{Mode, PendingRuling};

/// The store's answer, as a future that needs no particular runtime.
///
/// It is ready within the store's timeout, by each tier's `on_store_error` if need be. Dropped
/// while it waits for Redis, a spend gives its units back and a record stands.
#[must_use = "the request may have been refused"]
pub struct Charging(pub(super) ChargingState);

pub(super) enum ChargingState {
    Done(Allowance),
    Waiting(Resolution, PendingRuling, Mode),
    Taken,
}

impl Charging {
    /// The answer without waiting, which the memory store always has.
    ///
    /// # Errors
    ///
    /// Gives the future back while it waits for Redis.
    pub fn try_now(mut self) -> Result<Allowance, Self> {
        match std::mem::replace(&mut self.0, ChargingState::Taken) {
            ChargingState::Done(allowance) => Ok(allowance),
            waiting => Err(Self(waiting)),
        }
    }
}

impl Future for Charging {
    type Output = Allowance;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Allowance> {
        let ruling = match &mut self.0 {
            ChargingState::Waiting(_, ruling, _) => Some(ready!(ruling.as_mut().poll(context))),
            _ => None,
        };
        match (std::mem::replace(&mut self.0, ChargingState::Taken), ruling) {
            (ChargingState::Done(allowance), _) => Poll::Ready(allowance),
            (ChargingState::Waiting(resolution, _, mode), Some(ruling)) => {
                Poll::Ready(resolution.accept(&ruling, mode))
            }
            _ => Poll::Pending,
        }
    }
}

/// The work behind a record is done, whether or not anyone still waits to hear of it.
impl Drop for Charging {
    fn drop(&mut self) {
        if matches!(self.0, ChargingState::Waiting(_, _, Mode::Record))
            && let ChargingState::Waiting(resolution, ruling, mode) =
                std::mem::replace(&mut self.0, ChargingState::Taken)
        {
            let core = Arc::clone(&resolution.record.rules.core);
            core.store.detach(async move { drop(resolution.accept(&ruling.await, mode)) });
        }
    }
}

impl fmt::Debug for Charging {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Charging").finish_non_exhaustive()
    }
}
