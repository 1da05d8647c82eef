//! What the server tells the admin listener about itself.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jiff::Timestamp;
use parking_lot::Mutex;
use penstock::internal::{Exposition, MetricKind};

use crate::proxy::UpstreamCondition;

type MetricSource = Box<dyn Fn(&mut Exposition) + Send + Sync>;

/// The state of this process.
pub struct ProcessHealth {
    started: Timestamp,
    has_proxy: bool,
    decides: bool,
    draining: AtomicBool,
    reloads: Mutex<Reloads>,
    sources: Mutex<Vec<MetricSource>>,
}

#[derive(Default)]
struct Reloads {
    succeeded: u64,
    failed: u64,
    last: Option<(Timestamp, Result<(), String>)>,
    /// The settings that have changed, but keep their old values.
    deferred: Vec<&'static str>,
}

impl ProcessHealth {
    pub fn new(has_proxy: bool, has_gateway: bool) -> Self {
        Self {
            has_proxy,
            decides: has_proxy || has_gateway,
            started: Timestamp::now(),
            draining: AtomicBool::new(false),
            reloads: Mutex::default(),
            sources: Mutex::default(),
        }
    }

    /// False where only the admin listener runs.
    pub fn decides(&self) -> bool {
        self.decides
    }

    /// What the limiter can't know to be wrong.
    pub fn problems(&self) -> Vec<&'static str> {
        let (upstream, reloads) = (UpstreamCondition::now(), self.reloads.lock());
        let signs = [
            (upstream.failure.is_some(), "The upstream is failing"),
            (!upstream.set_aside.is_empty(), "An upstream is set aside"),
            (self.is_draining(), "Draining"),
            (matches!(reloads.last, Some((_, Err(_)))), "Reload failed"),
            (!reloads.deferred.is_empty(), "Needs a restart"),
        ];
        signs.into_iter().filter_map(|(holds, problem)| holds.then_some(problem)).collect()
    }

    /// Makes `/readyz` fail from now on.
    pub fn set_draining(&self) {
        self.draining.store(true, Relaxed);
    }

    /// Records an attempt to reload the policy: the settings that take a restart, or the error.
    pub fn reloaded(&self, result: Result<Vec<&'static str>, String>) {
        let mut reloads = self.reloads.lock();
        match result {
            Ok(_) => reloads.succeeded += 1,
            Err(_) => reloads.failed += 1,
        }
        let result = result.map(|deferred| reloads.deferred = deferred);
        reloads.last = Some((Timestamp::now(), result));
    }

    /// Adds metrics of the server's own to every scrape.
    pub fn register(&self, source: impl Fn(&mut Exposition) + Send + Sync + 'static) {
        self.sources.lock().push(Box::new(source));
    }

    pub(super) fn started(&self) -> Timestamp {
        self.started
    }

    pub(super) fn is_draining(&self) -> bool {
        self.draining.load(Relaxed)
    }

    pub(super) fn last_reload(&self) -> Option<(Timestamp, Result<(), String>)> {
        self.reloads.lock().last.clone()
    }

    pub(super) fn needs_restart(&self) -> Vec<&'static str> {
        self.reloads.lock().deferred.clone()
    }

    pub(super) fn upstream(&self) -> Option<UpstreamCondition> {
        self.has_proxy.then(UpstreamCondition::now)
    }

    pub(super) fn write_metrics(&self, out: &mut Exposition) {
        out.family("build_info", MetricKind::Gauge, "Always 1; the label gives the version.");
        out.sample(&[("version", env!("CARGO_PKG_VERSION"))], 1);
        out.gauge("draining", "Whether the process is shutting down.", self.is_draining().into());
        self.reloads.lock().write_metrics(out);
        crate::gateway::write_metrics(out);
        self.sources.lock().iter().for_each(|source| source(out));
    }
}

impl Reloads {
    fn write_metrics(&self, out: &mut Exposition) {
        out.family("reloads_total", MetricKind::Counter, "Attempts to reload the policy.");
        out.sample(&[("result", "success")], self.succeeded);
        out.sample(&[("result", "failure")], self.failed);
        let is_current = !matches!(self.last, Some((_, Err(_))));
        let help = "0 while the policy file is broken and an older policy runs.";
        out.gauge("last_reload_successful", help, is_current.into());
    }
}
