//! Whether requests are being decided by Redis, for the probes, the metrics and the log.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::store::error::StoreError;

/// Trouble that comes and goes is over once Redis has decided every request for this long.
const CALM: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct RedisHealth {
    /// Masters that are down, and one more while none is known.
    faults: AtomicUsize,
    incidents: Mutex<Incidents>,
    /// Wakes [`Self::await_calm`].
    lull: Notify,
    pub outages: AtomicU64,
    pub errors: AtomicU64,
    pub calls: AtomicU64,
    /// Asks for the masters to be looked up again.
    pub doubt: Notify,
    /// Asks for each idle connection to be probed.
    pub silence: Notify,
    /// Tells of the end of the last fault.
    pub recovery: Notify,
}

#[derive(Default)]
struct Incidents {
    trouble: Option<Trouble>,
    last_outage_ended: Option<Instant>,
}

/// A time in which requests are decided without Redis. The log has its beginning and its end.
struct Trouble {
    kind: TroubleKind,
    errors_before: u64,
    last_seen: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TroubleKind {
    /// Every master answers, but not every request in time.
    Misses,
    /// It ends with its last fault.
    Outage,
    /// One that is likely to come back.
    Flapping,
}

/// Whether Redis refused a write for lack of memory. It does so only before a script's first.
pub(crate) fn is_full(cause: &StoreError) -> bool {
    cause.0.contains("command not allowed when used memory")
}

impl RedisHealth {
    pub(crate) fn begin_fault(&self, cause: &StoreError) {
        let (mut incidents, now) = (self.incidents.lock(), Instant::now());
        self.faults.fetch_add(1, Relaxed);
        let is_relapse = incidents.last_outage_ended.is_some_and(|ended| now < ended + CALM);
        let trouble = incidents.trouble.get_or_insert_with(|| self.new_trouble());
        if trouble.kind == TroubleKind::Misses {
            trouble.kind = TroubleKind::Outage;
            self.outages.fetch_add(1, Relaxed);
            tracing::warn!(%cause, "Redis is unavailable, so each tier follows its on_store_error");
        }
        // A full Redis has room again whenever a key expires.
        if is_relapse || is_full(cause) {
            trouble.kind = TroubleKind::Flapping;
        }
        self.doubt.notify_one();
    }

    pub(crate) fn end_fault(&self) {
        let mut incidents = self.incidents.lock();
        if self.faults.fetch_sub(1, Relaxed) > 1 {
            return;
        }
        self.recovery.notify_one();
        match &mut incidents.trouble {
            Some(trouble) if trouble.kind == TroubleKind::Flapping => self.prolong(trouble),
            _ => self.end_trouble(&mut incidents),
        }
    }

    /// Call it, on the store's thread, when a request has to be decided without Redis.
    pub(crate) fn note_miss(&self, cause: impl FnOnce() -> StoreError) {
        if !self.is_up() {
            return;
        }
        let mut incidents = self.incidents.lock();
        self.prolong(incidents.trouble.get_or_insert_with(|| {
            let cause = cause();
            tracing::warn!(%cause, "requests are being decided without Redis, by on_store_error");
            self.new_trouble()
        }));
    }

    fn new_trouble(&self) -> Trouble {
        let errors_before = self.errors.load(Relaxed);
        Trouble { kind: TroubleKind::Misses, errors_before, last_seen: Instant::now() }
    }

    fn prolong(&self, trouble: &mut Trouble) {
        trouble.last_seen = Instant::now();
        self.lull.notify_one();
    }

    fn end_trouble(&self, incidents: &mut Incidents) {
        let Some(trouble) = incidents.trouble.take() else { return };
        if trouble.kind != TroubleKind::Misses {
            incidents.last_outage_ended = Some(Instant::now());
        }
        let decided_without = self.errors.load(Relaxed) - trouble.errors_before;
        tracing::info!(decided_without, "Redis is back");
    }

    /// Ends each trouble that has stayed away for long enough. Never returns.
    pub(crate) async fn await_calm(&self) {
        loop {
            self.lull.notified().await;
            while let Some(next_look) = self.end_if_calm() {
                sleep_until(next_look).await;
            }
        }
    }

    fn end_if_calm(&self) -> Option<Instant> {
        let mut incidents = self.incidents.lock();
        let calm_at = incidents.trouble.as_ref().filter(|_| self.is_up())?.last_seen + CALM;
        if Instant::now() < calm_at {
            return Some(calm_at);
        }
        self.end_trouble(&mut incidents);
        None
    }

    /// Whether every master is being asked at this moment.
    pub(crate) fn is_up(&self) -> bool {
        self.faults.load(Relaxed) == 0
    }

    /// What operators are told: whether Redis decides every request.
    pub(crate) fn is_untroubled(&self) -> bool {
        self.incidents.lock().trouble.is_none()
    }
}
