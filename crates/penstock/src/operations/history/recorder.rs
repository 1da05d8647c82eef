//! Turns the metrics into rows, and keeps each until Redis has it.
//!
//! A request does nothing for this but add to the metrics.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::engine::{Limiter, Reason};
use crate::store::{HISTORY_LENGTH, HistoryBatch, HistoryRow, HistoryRows, StoreError};
use crate::time::{HOUR, MINUTE, Millis};

const INTERVAL: Duration = Duration::from_secs(5);
/// Where all that has come is exempt, as probes are: those alone cost no call to Redis.
const IDLE_INTERVAL: Duration = Duration::from_secs(600);
/// Few enough that Redis's other clients never wait long behind the script.
const ROWS_PER_BATCH: usize = 32;
/// About a minute's worth.
const FAILURES_TO_REPORT: u32 = 12;

pub(in crate::operations) struct Recorder {
    /// With Redis, only those that have yet to be sent.
    local: Mutex<LocalRows>,
    /// Held while rows are on their way, so that a reader counts each once.
    outbox: futures_util::lock::Mutex<Outbox>,
    failures: AtomicU32,
}

struct LocalRows {
    rows: HistoryRows,
    /// When the recording began.
    since: Option<Millis>,
    /// The minute that the metrics are now counting.
    minute: Millis,
    gathered: Instant,
}

struct Outbox {
    writer: u64,
    batches: u64,
    /// Redis may have it or not, so it goes again as it is.
    unconfirmed: Option<HistoryBatch>,
    tried: Instant,
}

impl Default for Recorder {
    fn default() -> Self {
        let (now, writer) = (Instant::now(), fastrand::u64(..));
        Self {
            local: LocalRows { rows: HistoryRows::new(), since: None, minute: 0, gathered: now }
                .into(),
            outbox: Outbox { writer, batches: 0, unconfirmed: None, tried: now }.into(),
            failures: 0.into(),
        }
    }
}

impl Recorder {
    pub(in crate::operations) fn gather_if_due(&self, limiter: &Limiter) {
        let core = limiter.core();
        core.metrics.wake_samplers();
        let is_due = {
            let (local, now) = (self.local.lock(), core.clock.now().unix);
            local.minute != now - now % MINUTE || local.gathered.elapsed() >= INTERVAL
        };
        if is_due {
            self.gather(limiter);
        }
    }

    pub(in crate::operations) fn gather(&self, limiter: &Limiter) {
        let (core, mut local) = (limiter.core(), self.local.lock());
        let now = core.clock.now().unix;
        let minute = std::mem::replace(&mut local.minute, now - now % MINUTE);
        local.gathered = Instant::now();
        local.since.get_or_insert(now);
        for (tier, row) in core.metrics.harvest() {
            local.rows.entry((minute, tier)).or_default().add(row);
        }
        let oldest = now.saturating_sub(HISTORY_LENGTH);
        local.rows = local.rows.split_off(&(oldest, String::new()));
    }

    pub(in crate::operations) async fn send_if_due(&self, limiter: &Limiter) {
        if !limiter.core().store.is_shared() {
            return;
        }
        let mut outbox = self.outbox.lock().await;
        let is_exempt =
            |row: &HistoryRow| row.counts.iter().all(|(it, _)| it == Reason::Exempt.name());
        let is_idle =
            || outbox.unconfirmed.is_none() && self.local.lock().rows.values().all(is_exempt);
        let waited = outbox.tried.elapsed();
        if waited >= IDLE_INTERVAL || (waited >= INTERVAL && !is_idle()) {
            self.send(&mut outbox, limiter).await;
        }
    }

    pub(in crate::operations) async fn flush(&self, limiter: &Limiter) {
        self.gather(limiter);
        if limiter.core().store.is_shared() {
            self.send(&mut *self.outbox.lock().await, limiter).await;
        }
    }

    async fn send(&self, outbox: &mut Outbox, limiter: &Limiter) {
        self.gather(limiter);
        let result = self.send_each(outbox, limiter).await;
        outbox.tried = Instant::now();
        let is_up = limiter.core().store.stats().shared.is_some_and(|shared| shared.up);
        match result {
            Ok(()) => self.failures.store(0, Relaxed),
            // An outage is reported as that.
            Err(cause) => {
                if is_up && self.failures.fetch_add(1, Relaxed) + 1 == FAILURES_TO_REPORT {
                    tracing::warn!(%cause, "can't add to the history in Redis");
                }
            }
        }
    }

    async fn send_each(&self, outbox: &mut Outbox, limiter: &Limiter) -> Result<(), StoreError> {
        loop {
            if outbox.unconfirmed.is_none() {
                outbox.unconfirmed = self.next_batch(outbox);
            }
            let Some(batch) = outbox.unconfirmed.clone() else { return Ok(()) };
            limiter.core().store.add_history(batch).await?;
            outbox.unconfirmed = None;
        }
    }

    fn next_batch(&self, outbox: &mut Outbox) -> Option<HistoryBatch> {
        let mut local = self.local.lock();
        let hour = local.rows.first_key_value()?.0.0 / HOUR * HOUR;
        let of_hour =
            local.rows.keys().take(ROWS_PER_BATCH).filter(|it| it.0 < hour + HOUR).count();
        let rows = (0..of_hour).filter_map(|_| local.rows.pop_first()).collect();
        outbox.batches += 1;
        Some(HistoryBatch { hour, writer: outbox.writer, number: outbox.batches, rows })
    }

    /// Whether Redis decides requests, but won't take this node's history.
    pub(in crate::operations) fn is_failing(&self) -> bool {
        self.failures.load(Relaxed) >= FAILURES_TO_REPORT
    }

    pub(super) fn since(&self) -> Option<Millis> {
        self.local.lock().since
    }

    /// Visits the rows of the minutes that start in `period`: those in Redis, and those that are
    /// only here. Where Redis fails it still visits the latter.
    pub(super) async fn read(
        &self,
        limiter: &Limiter,
        period: &Range<Millis>,
        mut visit: impl FnMut(Millis, &str, &HistoryRow),
    ) -> Result<(), StoreError> {
        let mut visit = |rows: &HistoryRows| {
            let wanted = rows.range((period.start, String::new())..(period.end, String::new()));
            wanted.for_each(|((minute, tier), row)| visit(*minute, tier, row));
        };
        let outbox = self.outbox.lock().await;
        let (mut unconfirmed, mut result) = (outbox.unconfirmed.as_ref(), Ok(()));
        for hour in (period.start / HOUR..period.end.div_ceil(HOUR)).rev() {
            let hour = hour * HOUR;
            match limiter.core().store.history(hour, outbox.writer).await {
                Ok(stored) => {
                    unconfirmed.take_if(|it| it.hour == hour && it.number <= stored.last_batch);
                    visit(&stored.rows);
                }
                Err(cause) => {
                    result = Err(cause);
                    break;
                }
            }
        }
        if let Some(batch) = unconfirmed {
            visit(&batch.rows);
        }
        self.gather(limiter);
        visit(&self.local.lock().rows);
        result
    }
}
