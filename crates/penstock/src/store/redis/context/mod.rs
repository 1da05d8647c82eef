mod distance;
mod health;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use self::distance::Distance;
pub(super) use self::distance::{RoundTrip, default_timeout};
use self::health::RedisHealth;
pub(super) use self::health::is_full;
use super::connection::{RedisTarget, Topology};
use super::script::Layout;
use crate::policy::StoreSettings;
use crate::store::error::StoreError;
use crate::time::Clock;

/// What every part of the client shares.
pub(super) struct RedisContext {
    pub target: RedisTarget,
    pub layout: Layout,
    pub health: RedisHealth,
    pub distance: Distance,
    /// Counted on only if it is virtual. Otherwise the time is Redis's.
    pub clock: Clock,
    is_sharded: AtomicBool,
}

impl RedisContext {
    pub(super) fn new(settings: &StoreSettings, clock: Clock) -> Result<Self, StoreError> {
        Ok(Self {
            target: RedisTarget::new(settings)?,
            layout: Layout::new(&settings.prefix)?,
            health: RedisHealth::default(),
            distance: Distance::new(settings.timeout),
            clock,
            is_sharded: AtomicBool::new(false),
        })
    }

    pub(super) fn is_cluster(&self) -> bool {
        self.target.topology == Topology::Cluster
    }

    /// Whether a script's keys must share a slot: in a cluster, and behind some proxies.
    pub(super) fn is_sharded(&self) -> bool {
        self.is_cluster() || self.is_sharded.load(Relaxed)
    }

    pub(super) fn note_sharded(&self) {
        self.is_sharded.store(true, Relaxed);
    }

    /// The longest that a request waits.
    pub(super) fn timeout(&self) -> Duration {
        self.distance.timeout()
    }

    /// The longest wait for what no request is waiting on.
    pub(super) fn patience(&self) -> Duration {
        self.timeout().max(Duration::from_secs(1))
    }
}
