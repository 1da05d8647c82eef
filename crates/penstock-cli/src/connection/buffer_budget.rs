//! Memory that all connections share. It makes transfers faster, and none depends on it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

static LARGE_BUFFERS: BufferBudget = BufferBudget::new(4 * 1024 * 1024);
/// Just under four of the largest TCP segments, so that a write doesn't end in a tiny fifth.
pub const LARGE_BUFFER: usize = 252 * 1024;
/// For each such time that a transfer keeps a large buffer, it moves [`PENALTY`] bytes without one.
const SLOW: Duration = Duration::from_millis(5);
const PENALTY: usize = 1024 * 1024;

pub struct BufferBudget {
    limit: usize,
    used: AtomicUsize,
}

impl BufferBudget {
    pub const fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0) }
    }

    /// Ask before taking more. Each worker may then pass the limit by that one step.
    pub fn has_room(&self) -> bool {
        self.used.load(Relaxed) < self.limit
    }

    pub fn reserve(&'static self, bytes: usize) -> Reservation {
        self.used.fetch_add(bytes, Relaxed);
        Reservation { budget: self, bytes }
    }
}

/// Bytes that count against a budget until this is dropped.
pub struct Reservation {
    budget: &'static BufferBudget,
    bytes: usize,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

/// One transfer's use of the large buffers, which slow transfers soon leave to fast ones.
#[derive(Default)]
pub struct LargeBuffers {
    reserved_at: Option<Instant>,
    penalty: usize,
}

impl LargeBuffers {
    pub fn is_allowed(&self) -> bool {
        self.penalty == 0 && LARGE_BUFFERS.has_room()
    }

    pub fn reserve(&mut self) -> Reservation {
        self.reserved_at = Some(Instant::now());
        LARGE_BUFFERS.reserve(LARGE_BUFFER)
    }

    pub fn note_returned(&mut self) {
        if let Some(reserved_at) = self.reserved_at.take() {
            let slowness = reserved_at.elapsed().div_duration_f64(SLOW) as usize;
            self.penalty = slowness.saturating_mul(PENALTY);
        }
    }

    pub fn note_passed(&mut self, bytes: usize) {
        self.penalty = self.penalty.saturating_sub(bytes);
    }
}
