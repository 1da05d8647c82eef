//! How far away Redis is, and so how long a request waits for it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

/// The default timeout is this, and so many round trips: a request across slots takes two, and a
/// redirection or a lost script one more.
const LEEWAY: Duration = Duration::from_millis(100);
const ROUND_TRIPS: u32 = 4;
const CEILING: Duration = Duration::from_secs(1);
/// Each measurement moves the estimate by one part in so many.
const SMOOTHING: u64 = 8;

/// The timeout at this distance, where `store.timeout` is unset.
pub(crate) fn default_timeout(round_trip: Duration) -> Duration {
    CEILING.min(LEEWAY + round_trip * ROUND_TRIPS)
}

pub(crate) struct Distance {
    /// `store.timeout`, if it is set.
    fixed_timeout: Option<Duration>,
    masters: Mutex<Vec<Weak<AtomicU64>>>,
    /// The longest of their round trips in microseconds, or 0 before any is known.
    farthest: AtomicU64,
}

/// One connection's smoothed round trip. It counts for as long as it lives.
pub(crate) struct RoundTrip<'d> {
    distance: &'d Distance,
    micros: Arc<AtomicU64>,
}

impl Distance {
    pub(crate) fn new(fixed_timeout: Option<Duration>) -> Self {
        Self { fixed_timeout, masters: Mutex::default(), farthest: AtomicU64::new(0) }
    }

    pub(crate) fn add_master(&self) -> RoundTrip<'_> {
        let (micros, mut masters) = (Arc::default(), self.masters.lock());
        masters.retain(|master| master.strong_count() > 0);
        masters.push(Arc::downgrade(&micros));
        RoundTrip { distance: self, micros }
    }

    /// Gives requests the time for a handshake, until the next measurement.
    pub(crate) fn forget(&self) {
        self.farthest.store(0, Relaxed);
    }

    /// To the farthest master.
    pub(crate) fn round_trip(&self) -> Option<Duration> {
        Some(Duration::from_micros(self.farthest.load(Relaxed))).filter(|it| !it.is_zero())
    }

    /// The longest that a request waits now.
    pub(crate) fn timeout(&self) -> Duration {
        self.fixed_timeout.unwrap_or_else(|| self.round_trip().map_or(CEILING, default_timeout))
    }

    /// The longest that one would wait at any distance.
    pub(crate) fn longest_timeout(&self) -> Duration {
        self.fixed_timeout.unwrap_or(CEILING)
    }
}

impl RoundTrip<'_> {
    pub(crate) fn get(&self) -> Duration {
        Duration::from_micros(self.micros.load(Relaxed))
    }

    pub(crate) fn observe(&self, took: Duration) {
        let measured = (took.as_micros() as u64).max(1);
        let smoothed = match self.micros.load(Relaxed) {
            0 => measured,
            known => (known * (SMOOTHING - 1) + measured) / SMOOTHING,
        };
        self.micros.store(smoothed, Relaxed);
        let masters = self.distance.masters.lock();
        let each = masters.iter().filter_map(Weak::upgrade).map(|micros| micros.load(Relaxed));
        self.distance.farthest.store(each.max().unwrap_or(smoothed), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    #[test]
    fn the_default_timeout_follows_the_farthest_master_up_to_a_ceiling() {
        let distance = Distance::new(None);
        assert_eq!(distance.timeout(), ms(1000));
        let (near, far) = (distance.add_master(), distance.add_master());
        far.observe(ms(150));
        near.observe(ms(1));
        assert_eq!(distance.timeout(), ms(700));
        far.observe(ms(900));
        assert_eq!(distance.timeout(), ms(1000));
        drop(far);
        near.observe(ms(9));
        assert_eq!(distance.timeout(), ms(108));
    }

    #[test]
    fn a_timeout_that_is_set_stays() {
        let distance = Distance::new(Some(ms(20)));
        distance.add_master().observe(ms(150));
        assert_eq!((distance.timeout(), distance.longest_timeout()), (ms(20), ms(20)));
    }
}
