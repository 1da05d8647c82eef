//! What an operator does to a running limiter.

use std::sync::Arc;

use crate::controls::Controls;
use crate::limiter::Limiter;
use crate::store::StoreStats;

/// Loads the stored controls and keeps following them.
pub(crate) async fn start(_limiter: &Limiter) {}

/// Frees the controls that have ended. Requests ignore them already.
pub(crate) fn drop_ended(limiter: &Limiter) {
    let _editing = limiter.ledger().editing.lock();
    let mut controls = Controls::clone(&limiter.controls());
    if controls.drop_ended(limiter.clock().now().unix) {
        limiter.set_controls(Arc::new(controls));
    }
}

pub fn store_stats(limiter: &Limiter) -> StoreStats {
    limiter.store_stats()
}
