//! One tier that the application holds on to.

use std::sync::Arc;

use futures_timer::Delay;

use super::charge::Resolution;
use super::limiter::Limiter;
use super::resolve::caller::Caller;
use super::resolve::resolve_caller;
use super::rules::Setup;
use super::settle::allowance::Allowance;
use crate::error::Error;
use crate::policy::{Tier, TierSettings};

/// One tier: a layer that applies it to whatever it wraps, and a way to ask it directly.
///
/// As a layer it ignores the tier's `routes` and `fallback`, and follows the rest of the policy.
/// No reload can take its tier away.
#[derive(Clone, Debug)]
pub struct TierHandle {
    limiter: Limiter,
    name: Arc<str>,
    /// In `Rules::attached`.
    place: usize,
}

impl TierHandle {
    /// The tier's name, as [`Request::tier`](crate::Request::tier) takes it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The limiter that it belongs to.
    pub fn limiter(&self) -> &Limiter {
        &self.limiter
    }

    /// Finds a caller's counter and limit in this tier, and whether it is denied, banned or exempt.
    pub fn resolve<'a>(&self, caller: impl Into<Caller<'a>>) -> Resolution {
        resolve_caller(
            self.limiter.0.rules.load_full(),
            |it| Ok(&it.attached[self.place]),
            &caller.into(),
        )
    }

    /// Resolves and [admits](Resolution::admit), for a job, a message or a socket.
    pub fn check<'a>(
        &self,
        caller: impl Into<Caller<'a>>,
    ) -> impl Future<Output = Allowance> + Send {
        let caller = caller.into();
        async move { self.resolve(caller).admit().wait(|| Some(self.resolve(caller)), Delay::new).await }
    }
}

impl Limiter {
    /// The policy's tier of this name, to attach to a route or to ask directly.
    ///
    /// # Errors
    ///
    /// Where the policy has no such tier.
    pub fn tier(&self, name: &str) -> Result<TierHandle, Error> {
        let attach = |setup: &mut Setup| {
            setup.attached.push(name.to_owned());
            setup.attached.len() - 1
        };
        let known = self.0.setup.lock().attached.iter().position(|own| own == name);
        let place = known.map_or_else(|| self.change(attach), Ok)?;
        Ok(TierHandle { limiter: self.clone(), name: name.into(), place })
    }

    /// Adds a tier that applies only where its handle is attached. It outlives reloads.
    ///
    /// # Errors
    ///
    /// Where the tier isn't valid, or a different one has its name.
    pub fn define(&self, tier: Tier) -> Result<TierHandle, Error> {
        let tier = TierSettings { manual: true, ..tier.validate(&self.policy().settings)? };
        let name = tier.name.clone();
        // A router that is built once for each worker defines its tiers each time.
        self.change(|setup| {
            setup.defined.extend((!setup.defined.contains(&tier)).then_some(tier))
        })?;
        self.tier(&name)
    }
}
