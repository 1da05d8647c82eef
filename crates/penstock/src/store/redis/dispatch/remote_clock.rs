//! Our deadlines, on Redis's clock. This node's wall clock plays no part.

use tokio::time::Instant;

use crate::time::Millis;

pub(crate) struct RemoteClock {
    origin: Instant,
    /// What Redis's clock read at `origin`.
    offset: f64,
}

impl RemoteClock {
    pub(crate) fn new() -> Self {
        Self { origin: Instant::now(), offset: 0.0 }
    }

    /// Redis read its clock between `sent` and `received`, which bounds the offset. The highest
    /// lower bound is the best, until a step of Redis's clock puts it out of bounds.
    pub(crate) fn observe(&mut self, reading: Millis, sent: Instant, received: Instant) {
        let lowest = reading as f64 - self.millis_to(received);
        let highest = (reading + 1) as f64 - self.millis_to(sent);
        if !(lowest..=highest).contains(&self.offset) {
            self.offset = lowest;
        }
    }

    pub(crate) fn at(&self, instant: Instant) -> f64 {
        self.offset + self.millis_to(instant)
    }

    fn millis_to(&self, instant: Instant) -> f64 {
        instant.duration_since(self.origin).as_secs_f64() * 1000.0
    }
}
