//! Talking to Redis: finding the masters, batching jobs into script calls, and the stored format.
//!
//! The `redis` crate supplies only plain connections. Its own Cluster, Sentinel and reconnecting
//! clients resend commands, and a call whose reply was lost must never run twice.

mod address;
mod discovery;
mod health;
mod job;
mod layout;
mod node;
mod remote_clock;
mod router;
mod script;
mod session;
mod target;
#[cfg(test)]
mod tests;
mod ticket;
mod wire;

pub(super) use job::{Answer, Claim, Failure, Job, Operation};
pub(super) use router::Router;

use std::time::Duration;

use self::health::Health;
use self::layout::Layout;
use self::target::Target;
use super::StoreError;
use crate::policy::StoreSettings;
use crate::time::Clock;

/// Finds what is wrong with the settings themselves, without connecting.
pub fn check_store(settings: &StoreSettings) -> Result<(), StoreError> {
    match settings.url {
        Some(_) => Context::new(settings, Clock::default()).map(drop),
        None => Ok(()),
    }
}

/// What every part of the client shares.
pub(super) struct Context {
    target: Target,
    pub layout: Layout,
    pub health: Health,
    /// The longest that a request waits.
    pub timeout: Duration,
    /// Counted on only if it is virtual. Otherwise the time is Redis's.
    pub clock: Clock,
}

impl Context {
    pub(super) fn new(settings: &StoreSettings, clock: Clock) -> Result<Self, StoreError> {
        Ok(Self {
            target: Target::new(settings)?,
            layout: Layout::new(&settings.prefix)?,
            health: Health::default(),
            timeout: settings.timeout,
            clock,
        })
    }

    pub(super) fn is_cluster(&self) -> bool {
        self.target.topology == target::Topology::Cluster
    }

    /// The longest wait for what no request is waiting on, such as a handshake.
    pub(super) fn patience(&self) -> Duration {
        self.timeout.max(Duration::from_secs(1))
    }
}
