//! The clock that the memory store counts on.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Milliseconds: a length of time, or an instant counted from 1970.
pub type Millis = u64;

/// One reading of a [`Clock`].
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// Never steps, so counters use it. It equals Unix time until the wall clock is stepped.
    pub steady: Millis,
    /// For calendar windows and for instants that clients see.
    pub unix: Millis,
}

impl Moment {
    /// The Unix form of an instant on the steady timeline.
    #[inline]
    pub fn to_unix(self, steady: Millis) -> Millis {
        self.unix + steady.saturating_sub(self.steady)
    }
}

/// The system's time, or time that a test or a replay sets.
#[derive(Clone, Debug, Default)]
pub struct Clock(Option<Arc<VirtualTime>>);

#[derive(Debug)]
struct VirtualTime {
    steady: AtomicU64,
    wall_offset: AtomicI64,
}

impl Clock {
    pub fn system() -> Self {
        LazyLock::force(&SYSTEM);
        Self(None)
    }

    /// A clock that stands at the Unix time `start` until it is moved.
    pub fn starting_at(start: Millis) -> Self {
        Self(Some(Arc::new(VirtualTime { steady: start.into(), wall_offset: 0.into() })))
    }

    pub fn is_virtual(&self) -> bool {
        self.0.is_some()
    }

    /// Moves a virtual clock forward to `instant`, and never back.
    pub fn advance_to(&self, instant: Millis) {
        if let Some(time) = &self.0 {
            time.steady.fetch_max(instant, Relaxed);
        }
    }

    pub fn advance(&self, by: Millis) {
        self.advance_to(self.now().steady + by);
    }

    /// Steps a virtual clock's wall time alone, as an operator or NTP might.
    pub fn step_wall(&self, by: i64) {
        if let Some(time) = &self.0 {
            time.wall_offset.fetch_add(by, Relaxed);
        }
    }

    #[inline(always)]
    pub fn now(&self) -> Moment {
        let (steady, offset) = match &self.0 {
            Some(time) => (time.steady.load(Relaxed), time.wall_offset.load(Relaxed)),
            None => SYSTEM.now(),
        };
        Moment { steady, unix: steady.saturating_add_signed(offset) }
    }
}

static SYSTEM: LazyLock<SystemClock> = LazyLock::new(|| SystemClock {
    cycles: quanta::Clock::new(),
    started: Instant::now(),
    started_unix_nanos: unix_nanos(),
    wall_offset: AtomicI64::new(0),
});

/// The monotonic clock, which is asked once a millisecond on each thread. In between, the far
/// cheaper cycle counter only has to say that the millisecond isn't over, so it can't add drift.
struct SystemClock {
    cycles: quanta::Clock,
    started: Instant,
    started_unix_nanos: u64,
    wall_offset: AtomicI64,
}

#[derive(Clone, Copy)]
struct Reading {
    steady: Millis,
    cycles: u64,
    cycles_left: u64,
}

thread_local! {
    static LAST: Cell<Reading> = const { Cell::new(Reading { steady: 0, cycles: 0, cycles_left: 0 }) };
}

const NANOS_PER_MILLI: u64 = 1_000_000;

impl SystemClock {
    /// A smaller gap is noise between two clock reads, and following it would move Reset headers.
    const LEAST_STEP: u64 = 250;

    #[inline(always)]
    fn now(&self) -> (Millis, i64) {
        (self.steady(), self.wall_offset.load(Relaxed))
    }

    #[inline(always)]
    fn steady(&self) -> Millis {
        let (cycles, last) = (self.cycles.raw(), LAST.get());
        if cycles.wrapping_sub(last.cycles) < last.cycles_left {
            return last.steady;
        }
        self.read(cycles)
    }

    #[cold]
    fn read(&self, cycles: u64) -> Millis {
        /// Any number of cycles whose length in nanoseconds has enough digits.
        const SPAN: u64 = 1 << 30;
        let nanos = self.steady_nanos();
        let steady = nanos / NANOS_PER_MILLI;
        let nanos_left = NANOS_PER_MILLI - nanos % NANOS_PER_MILLI;
        let cycles_left = nanos_left * SPAN / self.cycles.delta_as_nanos(0, SPAN).max(1);
        LAST.set(Reading { steady, cycles, cycles_left });
        steady
    }

    fn steady_nanos(&self) -> u64 {
        self.started_unix_nanos + self.started.elapsed().as_nanos() as u64
    }
}

/// Times a request on the cycle counter, which is cheaper than the system's clock.
#[derive(Clone, Copy)]
pub(crate) struct Stopwatch(u64);

impl Stopwatch {
    #[inline]
    pub(crate) fn start() -> Self {
        Self(SYSTEM.cycles.raw())
    }

    #[inline]
    pub(crate) fn elapsed(self) -> Duration {
        SYSTEM.cycles.delta(self.0, SYSTEM.cycles.raw())
    }
}

/// Notices a step of the wall clock, so that the Unix times we show stay true after one.
pub(crate) fn follow_wall_clock() {
    let (before, wall, after) = (SYSTEM.steady_nanos(), unix_nanos(), SYSTEM.steady_nanos());
    let offset = wall.wrapping_sub(after).cast_signed() / NANOS_PER_MILLI.cast_signed();
    let undisturbed = after - before < NANOS_PER_MILLI;
    if undisturbed && offset.abs_diff(SYSTEM.wall_offset.load(Relaxed)) >= SystemClock::LEAST_STEP {
        SYSTEM.wall_offset.store(offset, Relaxed);
    }
}

fn unix_nanos() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}
