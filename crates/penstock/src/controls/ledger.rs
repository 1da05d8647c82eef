//! What one limiter keeps in order to change its snapshot safely.

#[cfg(feature = "redis")]
use std::sync::atomic::AtomicBool;

#[derive(Default)]
pub(crate) struct Ledger {
    /// Held from reading the snapshot to swapping it, where the store is memory.
    pub editing: parking_lot::Mutex<()>,
    /// The same where the store is Redis. `None` until the first load.
    #[cfg(feature = "redis")]
    pub position: tokio::sync::Mutex<Option<Position>>,
    /// Whether the last attempt to follow Redis failed.
    #[cfg(feature = "redis")]
    pub is_behind: AtomicBool,
}

/// How far the snapshot has followed Redis. Both are empty until anything is stored.
#[cfg(feature = "redis")]
#[derive(Clone, Debug, Default)]
pub(crate) struct Position {
    /// The name of the stored data that the snapshot descends from.
    pub origin: String,
    /// The id of the last log entry applied.
    pub entry: String,
}
