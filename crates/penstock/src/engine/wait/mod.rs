//! Waiting for units, in place of being refused.

mod forecast;
mod waiter;

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use self::waiter::{Patience, Tried, Waiter};
use super::charge::{Charging, Resolution};
use super::limiter::Limiter;
use super::settle::allowance::Allowance;

/// A request that has been put to its tiers, and may have to wait for the store or in a line.
#[must_use = "the request may have been refused"]
pub struct Admission(AdmissionState);

enum AdmissionState {
    /// No tier of it has `max_wait`.
    Plain(Charging),
    Answered(Allowance),
    Asking(Pin<Box<dyn Future<Output = Tried> + Send>>),
    InLine(Box<Waiter>),
}

impl Resolution {
    /// Spends the units as [`Self::spend`] does, but holds a request that would fit within its
    /// tiers' `max_wait`. Its turn is that of this call.
    pub fn admit(self) -> Admission {
        if !self.record.rules.has_max_wait || !Patience::OfTiers.applies_to(&self) {
            return Admission(AdmissionState::Plain(self.spend()));
        }
        let mut attempt = Box::pin(Waiter::new(self, Patience::OfTiers).attempt());
        Admission(match attempt.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(allowance)) => AdmissionState::Answered(allowance),
            Poll::Ready(Err(waiter)) => AdmissionState::InLine(waiter),
            Poll::Pending => AdmissionState::Asking(attempt),
        })
    }
}

impl Admission {
    /// The answer without waiting, which the memory store has unless the request is held.
    ///
    /// # Errors
    ///
    /// Gives itself back otherwise.
    pub fn try_now(self) -> Result<Allowance, Self> {
        match self.0 {
            AdmissionState::Plain(charging) => {
                charging.try_now().map_err(|it| Self(AdmissionState::Plain(it)))
            }
            AdmissionState::Answered(allowance) => Ok(allowance),
            waiting => Err(Self(waiting)),
        }
    }

    /// The answer. A held request has spent nothing, and dropping the future ends its wait.
    ///
    /// `sleep` is your runtime's, such as `tokio::time::sleep`. `again` resolves the request
    /// afresh, and is called after a reload or a change of bans, overrides or plans. Where it
    /// gives `None`, the request keeps the limits that it came under.
    pub async fn wait<F: Future<Output = ()>>(
        self,
        again: impl FnMut() -> Option<Resolution>,
        sleep: impl FnMut(Duration) -> F,
    ) -> Allowance {
        let tried = match self.0 {
            AdmissionState::Plain(charging) => return charging.await,
            AdmissionState::Answered(allowance) => return allowance,
            AdmissionState::Asking(attempt) => attempt.await,
            AdmissionState::InLine(waiter) => Err(waiter),
        };
        match tried {
            Ok(allowance) => allowance,
            // Boxed, so that other requests don't carry its size around.
            Err(waiter) => Box::pin(waiter.persist(again, sleep)).await,
        }
    }
}

impl fmt::Debug for Admission {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Admission").finish_non_exhaustive()
    }
}

impl Limiter {
    /// Spends the units once there is room, however long that takes. `resolve` is called now, and
    /// again when the rules change. `sleep` is your runtime's, such as `tokio::time::sleep`.
    ///
    /// Calls in this process that share their first counter are served in the order in which they
    /// were made. Waiting spends nothing and starts no block, and dropping the future ends it. It
    /// goes on through an outage that refuses. The answer is no only where waiting can't help: a
    /// ban, a bad key, a cost that can never fit, 100,000 others waiting already, or
    /// [a stop](Self::stop_waiting).
    pub fn wait<R, S, F>(
        &self,
        mut resolve: R,
        sleep: S,
    ) -> impl Future<Output = Allowance> + use<R, S, F>
    where
        R: FnMut() -> Resolution,
        S: FnMut(Duration) -> F,
        F: Future<Output = ()>,
    {
        let mut waiter = Waiter::new(resolve(), Patience::Endless);
        waiter.queue();
        waiter.persist(move || Some(resolve()), sleep)
    }

    /// Answers all who wait now, with a refusal unless it is their turn and they fit, and holds no
    /// more. Call it when the server stops taking requests.
    pub fn stop_waiting(&self) {
        self.core().lines.stop();
    }
}
