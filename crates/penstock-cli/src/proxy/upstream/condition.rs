//! How the upstreams are, as far as requests have shown.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::health;

/// Spares requests the lock while all is well.
static IS_ANSWERING: AtomicBool = AtomicBool::new(false);
static FAILURE: Mutex<Option<(&'static str, Timestamp)>> = Mutex::new(None);

pub struct UpstreamCondition {
    /// Whether the last request got a response. It is false before the first.
    pub is_answering: bool,
    /// Why the last request got none, and when.
    pub failure: Option<(&'static str, Timestamp)>,
    pub set_aside: Vec<String>,
}

impl UpstreamCondition {
    pub fn now() -> Self {
        let (is_answering, failure) = (IS_ANSWERING.load(Relaxed), *FAILURE.lock());
        let failure = failure.filter(|_| !is_answering);
        Self { is_answering, failure, set_aside: health::set_aside() }
    }
}

pub(crate) fn note_response() {
    if !IS_ANSWERING.load(Relaxed) {
        IS_ANSWERING.store(true, Relaxed);
    }
}

pub(crate) fn note_failure(cause: &'static str) {
    *FAILURE.lock() = Some((cause, Timestamp::now()));
    IS_ANSWERING.store(false, Relaxed);
}
