//! Where counters live: in this process, or shared through Redis.

mod account;
mod charge;
mod memory;
#[cfg(feature = "redis")]
mod outage;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "redis")]
mod shared;
mod stacking;
mod stats;
#[cfg(test)]
#[cfg(feature = "redis")]
mod tests;

#[cfg(feature = "redis")]
pub use self::redis::check_store;
pub(crate) use account::Account;
pub(crate) use charge::{Charge, PerTier, Receipt, Ruling, Settlement};
pub use charge::{Outcome, Verdict};
pub(crate) use memory::MemoryStore;
#[cfg(feature = "redis")]
pub(crate) use shared::SharedStore;
pub use stats::{SharedStats, StoreStats};

/// The shared store could not do what was asked. The text holds no password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub(crate) String);
