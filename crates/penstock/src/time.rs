//! The clock that the memory store counts on.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::RwLock;

/// Milliseconds: a length of time, or an instant counted from 1970.
pub type Millis = u64;

pub(crate) const SECOND: Millis = 1_000;
pub(crate) const MINUTE: Millis = 60 * SECOND;
pub(crate) const HOUR: Millis = 60 * MINUTE;
pub(crate) const DAY: Millis = 24 * HOUR;

/// One reading of a [`Clock`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    /// Never steps, so counters use it. It equals Unix time until the wall clock is stepped.
    pub steady: Millis,
    /// For calendar windows and for instants that clients see.
    pub unix: Millis,
}

impl Moment {
    fn at(steady: Millis, wall_offset: &AtomicI64) -> Self {
        Self { steady, unix: steady.saturating_add_signed(wall_offset.load(Relaxed)) }
    }

    /// The Unix form of an instant on the steady timeline.
    pub fn to_unix(self, steady: Millis) -> Millis {
        self.unix + steady.saturating_sub(self.steady)
    }

    /// How far the wall clock is ahead of the steady timeline.
    pub fn wall_offset(self) -> i64 {
        self.unix.wrapping_sub(self.steady).cast_signed()
    }
}

/// A clock that stands still until you move it, for tests and replays. Clones share their time.
#[derive(Clone, Debug)]
pub struct ManualClock(Clock);

impl ManualClock {
    /// One that reads this many milliseconds since 1970.
    pub fn at(unix_millis: u64) -> Self {
        Self(Clock::starting_at(unix_millis.min(LAST_INSTANT)))
    }

    /// What it reads now.
    pub fn unix_millis(&self) -> u64 {
        self.0.now().unix
    }

    /// Moves it forward by whole milliseconds.
    pub fn advance(&self, by: Duration) {
        let by = by.as_millis().try_into().unwrap_or(u64::MAX);
        self.advance_to(self.unix_millis().saturating_add(by));
    }

    /// Moves it forward to this instant. It goes neither back nor past the year 9000.
    pub fn advance_to(&self, unix_millis: u64) {
        self.0.advance_to(unix_millis.min(LAST_INSTANT));
    }

    pub(crate) fn clock(&self) -> Clock {
        self.0.clone()
    }
}

/// The system's clock, until a test's fake timers take it over. Clones share their time.
///
/// Counters never go back with it: an earlier instant changes only the times that are shown.
/// Redis keeps its own time.
#[derive(Clone, Debug, Default)]
pub struct PausableClock(Arc<RwLock<Pause>>);

#[derive(Clone, Copy, Debug, Default)]
struct Pause {
    at: Option<Moment>,
    /// How far earlier pauses have left the steady timeline ahead of the system's.
    lead: i64,
}

impl PausableClock {
    /// Makes it stand at this many milliseconds since 1970, or at the year 9000 if that is sooner.
    pub fn pause_at(&self, unix_millis: u64) {
        let (mut pause, unix) = (self.0.write(), unix_millis.min(LAST_INSTANT));
        let before = pause.now();
        let steady = (before.steady + unix.saturating_sub(before.unix)).min(LAST_INSTANT);
        pause.at = Some(Moment { steady, unix });
    }

    /// Lets it show the system's time again. Counters go on from where they stood.
    pub fn resume(&self) {
        let mut pause = self.0.write();
        if let Some(paused) = pause.at.take() {
            pause.lead = paused.steady.wrapping_sub(SYSTEM.now().steady).cast_signed();
        }
    }

    pub(crate) fn clock(&self) -> Clock {
        LazyLock::force(&SYSTEM);
        Clock(Source::Pausable(self.clone()))
    }
}

impl Pause {
    fn now(&self) -> Moment {
        self.at.unwrap_or_else(|| {
            let system = SYSTEM.now();
            Moment { steady: system.steady.saturating_add_signed(self.lead), ..system }
        })
    }
}

/// Counters hold an instant in 48 bits.
const LAST_INSTANT: Millis = 221_845_392_000_000;

/// The system's time, a [`ManualClock`]'s or a [`PausableClock`]'s.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock(Source);

#[derive(Clone, Debug, Default)]
enum Source {
    #[default]
    System,
    Virtual(Arc<VirtualTime>),
    Pausable(PausableClock),
}

#[derive(Debug)]
struct VirtualTime {
    steady: AtomicU64,
    wall_offset: AtomicI64,
}

impl Clock {
    pub fn system() -> Self {
        LazyLock::force(&SYSTEM);
        Self(Source::System)
    }

    /// A clock that stands at the Unix time `start` until it is moved.
    pub fn starting_at(start: Millis) -> Self {
        Self(Source::Virtual(Arc::new(VirtualTime { steady: start.into(), wall_offset: 0.into() })))
    }

    pub fn is_virtual(&self) -> bool {
        matches!(self.0, Source::Virtual(_))
    }

    /// Moves a virtual clock forward to `instant`, and never back.
    pub fn advance_to(&self, instant: Millis) {
        if let Source::Virtual(time) = &self.0 {
            time.steady.fetch_max(instant, Relaxed);
        }
    }

    #[cfg(test)]
    pub fn advance(&self, by: Millis) {
        self.advance_to(self.now().steady + by);
    }

    /// Steps a virtual clock's wall time alone, as an operator or NTP might.
    #[cfg(test)]
    pub fn step_wall(&self, by: i64) {
        if let Source::Virtual(time) = &self.0 {
            time.wall_offset.fetch_add(by, Relaxed);
        }
    }

    pub fn now(&self) -> Moment {
        match &self.0 {
            Source::System => SYSTEM.now(),
            Source::Virtual(time) => Moment::at(time.steady.load(Relaxed), &time.wall_offset),
            Source::Pausable(clock) => clock.0.read().now(),
        }
    }
}

const NANOS_PER_MILLI: u64 = 1_000_000;

static SYSTEM: LazyLock<SystemClock> = LazyLock::new(|| SystemClock {
    started: Instant::now(),
    started_unix_nanos: unix_nanos(),
    wall_offset: AtomicI64::new(0),
});

/// The monotonic clock, counted from the Unix time at which it was first read.
struct SystemClock {
    started: Instant,
    started_unix_nanos: u64,
    wall_offset: AtomicI64,
}

impl SystemClock {
    /// A smaller gap is noise between two clock reads, and following it would move Reset headers.
    const LEAST_STEP: u64 = 250;

    fn now(&self) -> Moment {
        Moment::at(self.steady_nanos() / NANOS_PER_MILLI, &self.wall_offset)
    }

    fn steady_nanos(&self) -> u64 {
        self.started_unix_nanos + self.started.elapsed().as_nanos() as u64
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
