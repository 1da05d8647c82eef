//! Which upstreams are set aside, and which request may find out whether one is back.
//!
//! A request that gets no answer may be its client's doing: a slow route, or one that crashes its
//! handler. So it counts only while the upstream answers nobody, and while all such requests are
//! one client's, the upstream is set aside for that client alone.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use penstock::internal::{Exposition, MetricKind};
use smallvec::SmallVec;
use tokio::time::Instant;

use crate::logging::Throttle;

#[cfg(test)]
mod tests;

/// From a failure to the next probe.
const PAUSE: Duration = Duration::from_secs(5);
/// Others get this much of a start on a client that has just failed, so that it can't take every
/// probe to a slow route.
const HEAD_START: Duration = Duration::from_secs(2);
/// A client that leaves sooner has learned nothing about the upstream.
const MIN_WAIT: Duration = Duration::from_millis(500);
const MAX_BAD_RESPONSES: u32 = 3;

static KNOWN: Mutex<Vec<Weak<UpstreamHealth>>> = Mutex::new(Vec::new());

pub struct UpstreamHealth {
    name: String,
    answers: AtomicU64,
    /// Spares requests the lock while `failures` is empty.
    has_failures: AtomicBool,
    failures: Mutex<Failures>,
    warnings: Throttle,
    recoveries: Throttle,
}

/// What has gone wrong since the last answer.
#[derive(Default)]
struct Failures {
    /// For how long at least one request has waited in vain, and when the last of them ended.
    silence: Duration,
    silent_until: Option<Instant>,
    bad_responses: u32,
    /// The last two whose requests failed.
    clients: SmallVec<[IpAddr; 2]>,
    is_unreachable: bool,
    /// Set while the upstream is set aside.
    next_probe: Option<Instant>,
}

impl Failures {
    fn note(&mut self, client: IpAddr) {
        self.clients.retain(|known| *known != client);
        self.clients.truncate(1);
        self.clients.insert(0, client);
    }

    fn sole_client(&self) -> Option<IpAddr> {
        match self.clients[..] {
            [client] if !self.is_unreachable => Some(client),
            _ => None,
        }
    }
}

pub enum Availability<'a> {
    Good,
    SetAside,
    /// Set aside, and this request is the one to try it.
    Probe(Probe<'a>),
}

impl UpstreamHealth {
    /// What is known of an upstream outlives a reload that keeps it.
    pub fn of(name: &str) -> Arc<Self> {
        let mut known = KNOWN.lock();
        known.retain(|health| health.strong_count() > 0);
        let found = known.iter().filter_map(Weak::upgrade).find(|health| health.name == name);
        found.unwrap_or_else(|| {
            let health = Arc::new(Self {
                name: name.to_owned(),
                answers: AtomicU64::new(0),
                has_failures: AtomicBool::new(false),
                failures: Mutex::default(),
                warnings: Throttle::for_faults(),
                recoveries: Throttle::for_faults(),
            });
            known.push(Arc::downgrade(&health));
            health
        })
    }

    /// A request that may probe gives `probe_time`, the longest that it then keeps others from it.
    pub fn availability(&self, client: IpAddr, probe_time: Option<Duration>) -> Availability<'_> {
        if !self.has_failures.load(Relaxed) {
            return Availability::Good;
        }
        let mut failures = self.failures.lock();
        let Some(mut due) = failures.next_probe else { return Availability::Good };
        if failures.sole_client().is_some_and(|sole| sole != client) {
            return Availability::Good;
        }
        if !failures.is_unreachable && failures.clients.contains(&client) {
            due += HEAD_START;
        }
        let now = Instant::now();
        let Some(probe_time) = probe_time.filter(|_| due <= now) else {
            return Availability::SetAside;
        };
        let lapses = now + probe_time + PAUSE;
        failures.next_probe = Some(lapses);
        Availability::Probe(Probe { health: self, client, lapses })
    }

    /// Call it as a request begins to wait for this upstream, which may take up to `limit`.
    /// `since` tells, at the end, since when the upstream has kept it waiting.
    pub fn begin_wait<F: Fn() -> Instant>(
        &self,
        client: IpAddr,
        limit: Duration,
        since: F,
    ) -> Wait<'_, F> {
        Wait {
            health: self,
            client,
            limit,
            since,
            answers_before: Some(self.answers.load(Relaxed)),
        }
    }

    /// Any status is an answer.
    pub fn answered(&self) {
        self.answers.fetch_add(1, Relaxed);
        // A server that has stopped accepting still finishes what it has.
        self.restore_if(|failures| !failures.is_unreachable);
    }

    pub fn connected(&self) {
        self.restore_if(|failures| failures.is_unreachable);
    }

    pub fn unreachable(&self) {
        self.record("it can't be reached", |failures| {
            failures.is_unreachable = true;
            true
        });
    }

    pub fn bad_response(&self, client: IpAddr) {
        self.record("it gives no valid response", |failures| {
            failures.note(client);
            failures.bad_responses = failures.bad_responses.saturating_add(1);
            failures.bad_responses >= MAX_BAD_RESPONSES
        });
    }

    /// `add` adds a failure, and says whether there are now enough.
    fn record(&self, cause: &str, add: impl FnOnce(&mut Failures) -> bool) {
        let mut failures = self.failures.lock();
        self.has_failures.store(true, Relaxed);
        let scope = |failures: &Failures| failures.next_probe.map(|_| failures.sole_client());
        let before = scope(&failures);
        if add(&mut failures) {
            failures.next_probe.get_or_insert_with(|| Instant::now() + PAUSE);
        }
        let after = scope(&failures);
        drop(failures);
        if let Some(sole_client) = after.filter(|_| after != before)
            && self.warnings.pass().is_some()
        {
            let only_for = sole_client.map(tracing::field::display);
            tracing::warn!(upstream = self.name, cause, only_for, "an upstream is set aside");
        }
    }

    fn restore_if(&self, is_disproved: impl FnOnce(&Failures) -> bool) {
        if !self.has_failures.load(Relaxed) {
            return;
        }
        let mut failures = self.failures.lock();
        if !is_disproved(&failures) {
            return;
        }
        let was_set_aside = std::mem::take(&mut *failures).next_probe.is_some();
        self.has_failures.store(false, Relaxed);
        drop(failures);
        if was_set_aside && self.recoveries.pass().is_some() {
            tracing::info!(upstream = self.name, "an upstream is back");
        }
    }
}

/// The right to try an upstream that is set aside. Dropping it starts the pause before the next.
pub struct Probe<'a> {
    health: &'a UpstreamHealth,
    client: IpAddr,
    lapses: Instant,
}

impl Drop for Probe<'_> {
    fn drop(&mut self) {
        let mut failures = self.health.failures.lock();
        if failures.next_probe == Some(self.lapses) {
            failures.next_probe = Some(Instant::now() + PAUSE);
            failures.note(self.client);
        }
    }
}

/// One request's wait for a connection or a response. It is dropped when it times out or when its
/// client leaves. Both count, or clients less patient than we are would hide every timeout.
pub struct Wait<'a, F: Fn() -> Instant> {
    health: &'a UpstreamHealth,
    client: IpAddr,
    limit: Duration,
    since: F,
    answers_before: Option<u64>,
}

impl<F: Fn() -> Instant> Wait<'_, F> {
    /// It was not in vain.
    pub fn finish(mut self) {
        self.answers_before = None;
    }
}

impl<F: Fn() -> Instant> Drop for Wait<'_, F> {
    fn drop(&mut self) {
        if self.answers_before != Some(self.health.answers.load(Relaxed)) {
            return;
        }
        let (since, now) = ((self.since)(), Instant::now());
        let waited = now.saturating_duration_since(since);
        if waited < MIN_WAIT.min(self.limit) {
            return;
        }
        self.health.record("it does not answer", |failures| {
            let uncounted = failures.silent_until.replace(now).map_or(since, |end| end.max(since));
            failures.silence += now.saturating_duration_since(uncounted);
            failures.note(self.client);
            failures.silence.max(waited) >= self.limit
        });
    }
}

/// The names of those that are set aside for every client.
pub fn set_aside() -> Vec<String> {
    let is_set_aside = |health: &Arc<UpstreamHealth>| {
        let failures = health.failures.lock();
        failures.next_probe.is_some() && failures.sole_client().is_none()
    };
    let known = KNOWN.lock();
    known.iter().filter_map(Weak::upgrade).filter(is_set_aside).map(|it| it.name.clone()).collect()
}

pub fn write_metrics(out: &mut Exposition) {
    let help = "1 while one of several upstreams is set aside.";
    out.family("upstream_set_aside", MetricKind::Gauge, help);
    for health in KNOWN.lock().iter().filter_map(Weak::upgrade) {
        let is_set_aside = health.failures.lock().next_probe.is_some();
        out.sample(&[("upstream", &health.name)], is_set_aside.into());
    }
}
