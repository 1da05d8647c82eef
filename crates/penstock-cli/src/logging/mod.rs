//! Logs on standard error, and a way to keep repeated events from flooding them.

pub(crate) mod counter_list;
mod queue;

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, Registry, fmt, reload};

use self::queue::LogQueue;
pub use self::queue::{LINES_DROPPED, flush, write_metrics};
use crate::config::{LogFormat, LogSettings};

/// The target of access-log events, which `log.level` leaves alone.
pub const ACCESS: &str = "access";

/// The running logger.
pub struct Logger(reload::Handle<Targets, Registry>);

impl Logger {
    pub fn start(settings: &LogSettings) -> anyhow::Result<Self> {
        let (filter, handle) = reload::Layer::new(targets(settings.level));
        // The layer would report its own errors straight to standard error, which may block.
        let lines = fmt::layer().with_writer(LogQueue::start()).log_internal_errors(false);
        let lines = match settings.format {
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
            LogFormat::Text => {
                lines.with_target(false).with_ansi(io::stderr().is_terminal()).boxed()
            }
        };
        tracing::subscriber::set_global_default(Registry::default().with(filter).with(lines))?;
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        Ok(Self(handle))
    }

    pub fn set_level(&self, level: Level) {
        // It fails only once the subscriber is gone, and ours lives as long as the process.
        let _ = self.0.reload(targets(level));
    }
}

/// Our dependencies' debug output shows headers, so they never get past warnings.
fn targets(level: Level) -> Targets {
    Targets::new()
        .with_default(level.min(Level::WARN))
        .with_target("penstock", level)
        .with_target(ACCESS, Level::INFO)
}

/// Lets a few events through in each period, and counts the rest.
pub struct Throttle {
    events: u32,
    period: Duration,
    state: Mutex<ThrottleState>,
}

struct ThrottleState {
    began: Option<Instant>,
    passed: u32,
    skipped: u64,
}

impl Throttle {
    pub const fn new(events: u32, period: Duration) -> Self {
        Self {
            events,
            period,
            state: Mutex::new(ThrottleState { began: None, passed: 0, skipped: 0 }),
        }
    }

    /// For a fault that may recur on every request.
    pub const fn for_faults() -> Self {
        Self::new(3, Duration::from_secs(10))
    }

    /// If this event may be logged: how many were skipped since the last that was.
    pub fn pass(&self) -> Option<u64> {
        let mut state = self.state.lock();
        if state.began.is_none_or(|began| began.elapsed() >= self.period) {
            (state.began, state.passed) = (Some(Instant::now()), 0);
        }
        if state.passed == self.events {
            state.skipped += 1;
            return None;
        }
        state.passed += 1;
        Some(std::mem::take(&mut state.skipped))
    }
}

/// `tracing::warn!`, a few times in ten seconds at most from each place that uses it.
macro_rules! warn_throttled {
    ($($event:tt)+) => {{
        static THROTTLE: $crate::logging::Throttle = $crate::logging::Throttle::for_faults();
        if let Some(skipped) = THROTTLE.pass() {
            tracing::warn!(skipped = (skipped > 0).then_some(skipped), $($event)+);
        }
    }};
}
pub(crate) use warn_throttled;
