//! What one limiter keeps in order to change its snapshot safely.

use std::sync::atomic::AtomicBool;

#[derive(Default)]
pub(crate) struct Ledger {
    /// Held from reading the snapshot to swapping it.
    pub editing: parking_lot::Mutex<()>,
    /// The id of the last change applied from Redis's log: empty while the log is, and `None`
    /// until every entry has been loaded.
    #[cfg(feature = "redis")]
    pub position: tokio::sync::Mutex<Option<String>>,
    /// Whether the last attempt to follow Redis failed.
    pub is_behind: AtomicBool,
}
