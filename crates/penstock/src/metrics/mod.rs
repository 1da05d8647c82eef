//! What the limiter counts about itself.
//!
//! Each thread writes cells of its own and a scrape adds them up, so requests never contend.

mod cell;
mod exposition;
mod leaders;
mod refused;
mod route;
mod sampler;
mod screened;
#[cfg(test)]
mod tests;
mod tier;
mod top_keys;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use self::cell::Counters;
pub use self::exposition::{Exposition, MetricKind};
pub(crate) use self::refused::Sender;
pub(crate) use self::route::RouteMetrics;
use self::screened::ScreenedAddresses;
pub use self::tier::Tally;
pub(crate) use self::tier::TierMetrics;
pub use self::top_keys::TopKey;
pub(crate) use self::usage::{Basis, UsageMetrics};
use crate::store::{HistoryRow, SCREENED, StoreStats};

/// Something that happened to a request outside any tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occurrence {
    Denied,
    Banned,
    Exempt,
    BadKey,
    UntrustedForwardingHeader,
    FewPrivatePeers,
}

/// The ways in which a request is settled before any tier counts it.
pub(crate) const SCREENINGS: [(&str, Occurrence); 4] = [
    ("denied", Occurrence::Denied),
    ("banned", Occurrence::Banned),
    ("exempt", Occurrence::Exempt),
    ("bad_key", Occurrence::BadKey),
];

/// Every metric of one limiter. It outlives reloads.
#[derive(Default)]
pub(crate) struct Metrics {
    tiers: Mutex<BTreeMap<String, Arc<TierMetrics>>>,
    usage: Mutex<BTreeMap<String, Arc<UsageMetrics>>>,
    routes: Mutex<BTreeMap<String, Arc<RouteMetrics>>>,
    events: Counters<{ Occurrence::FewPrivatePeers as usize + 1 }>,
    screened: ScreenedAddresses,
    /// The last of the tiers that are gone, until the next harvest.
    last_rows: Mutex<Vec<(String, HistoryRow)>>,
}

impl Metrics {
    /// Drops the series of tiers and routes that no policy has any longer.
    pub(crate) fn drop_unused(&self) {
        self.usage.lock().retain(|_, usage| Arc::strong_count(usage) > 1);
        self.tiers.lock().retain(|name, tier| {
            let is_used = Arc::strong_count(tier) > 1;
            if !is_used && let Some(row) = tier.harvest() {
                self.last_rows.lock().push((name.clone(), row));
            }
            is_used
        });
        self.routes.lock().retain(|_, route| Arc::strong_count(route) > 1);
    }

    pub(crate) fn tier(&self, name: &str) -> Arc<TierMetrics> {
        Arc::clone(self.tiers.lock().entry(name.to_owned()).or_default())
    }

    pub(crate) fn usage(&self, tier: &str) -> Arc<UsageMetrics> {
        Arc::clone(self.usage.lock().entry(tier.to_owned()).or_default())
    }

    /// `path` becomes a label, so it must come from the policy and never from a request.
    pub(crate) fn route(&self, path: &str) -> Arc<RouteMetrics> {
        Arc::clone(self.routes.lock().entry(path.to_owned()).or_default())
    }

    pub(crate) fn count(&self, event: Occurrence) {
        self.events.increment(event as usize);
    }

    /// Offers history the address of a request that was denied, banned or had a bad key.
    pub(crate) fn sample_screened(&self, sender: Sender<'_>) {
        self.screened.sample(sender);
    }

    /// What has happened since the last call, by the name of its row.
    pub(crate) fn harvest(&self) -> Vec<(String, HistoryRow)> {
        let events = self.events.harvest();
        let counts = SCREENINGS.into_iter().map(|(name, event)| (name, events[event as usize]));
        let screened = self.screened.take().into_row(counts).map(|row| (SCREENED.to_owned(), row));
        let tiers = self.tiers.lock();
        let rows =
            tiers.iter().filter_map(|(name, it)| it.harvest().map(|row| (name.clone(), row)));
        let of_gone = std::mem::take(&mut *self.last_rows.lock());
        rows.chain(screened).chain(of_gone).collect()
    }

    /// So that the requests after a burst are not passed over as if it still went on.
    pub(crate) fn wake_samplers(&self) {
        self.screened.wake();
        self.tiers.lock().values().for_each(|tier| tier.wake_samplers());
    }

    /// Everything, in the Prometheus text format.
    pub(crate) fn render(&self, prefix: &str, store: &StoreStats) -> String {
        self.drop_unused();
        let mut out = Exposition::new(prefix);
        self.write_decisions(&mut out);
        self.write_usage(&mut out);
        self.write_durations(&mut out);
        self.write_events(&mut out);
        write_store(&mut out, store);
        out.finish()
    }

    fn write_decisions(&self, out: &mut Exposition) {
        let help = "Requests that each tier ruled on, by what it said.";
        out.family("decisions_total", MetricKind::Counter, help);
        for (name, tier) in self.tiers.lock().iter() {
            let totals = tier.totals();
            for tally in Tally::ALL {
                out.sample(&[("tier", name), ("outcome", tally.name())], totals.of(tally));
            }
        }
    }

    fn write_usage(&self, out: &mut Exposition) {
        let tiers = self.usage.lock();
        if !tiers.is_empty() {
            let help = "Reservations that each tier settled, by what the amount rested on.";
            out.family("usage_settlements_total", MetricKind::Counter, help);
            tiers.iter().for_each(|(name, usage)| usage.write(name, out));
        }
    }

    fn write_durations(&self, out: &mut Exposition) {
        let help = "Time from a request's arrival to its response head.";
        out.family("http_request_duration_seconds", MetricKind::Histogram, help);
        for (path, route) in self.routes.lock().iter() {
            route.write(path, out);
        }
    }

    fn write_events(&self, out: &mut Exposition) {
        let counts = self.events.sum();
        let help = "Requests that were settled before any tier counted them.";
        out.family("screened_requests_total", MetricKind::Counter, help);
        for (reason, event) in SCREENINGS {
            out.sample(&[("reason", reason)], counts[event as usize]);
        }
        let help = "Signs that many clients share one counter because no proxy is trusted.";
        out.family("address_warnings_total", MetricKind::Counter, help);
        for (reason, event) in [
            ("untrusted_forwarding_header", Occurrence::UntrustedForwardingHeader),
            ("few_private_peers", Occurrence::FewPrivatePeers),
        ] {
            out.sample(&[("reason", reason)], counts[event as usize]);
        }
    }
}

fn write_store(out: &mut Exposition, store: &StoreStats) {
    out.gauge("memory_keys", "Counters held in this process.", store.keys as u64);
    out.gauge("memory_max_keys", "The cap on counters in this process.", store.max_keys as u64);
    out.counter("memory_evictions_total", "Live counters dropped at the cap.", store.evictions);
    if let Some(is_up) = store.is_state_file_up {
        out.gauge("state_file_up", "1, or 0 while the state file can't be written.", is_up.into());
    }
    let Some(shared) = &store.shared else { return };
    let help = "Whether Redis answers: 1, or 0 while requests are decided without it.";
    out.gauge("store_up", help, shared.up.into());
    let help = "The smoothed time of a call to Redis, or to its farthest master.";
    out.family("store_round_trip_seconds", MetricKind::Gauge, help);
    shared.round_trip.inspect(|it| out.fraction(&[], it.as_secs_f64()));
    let help = "The longest that a request now waits for Redis.";
    out.family("store_timeout_seconds", MetricKind::Gauge, help);
    out.fraction(&[], shared.timeout.as_secs_f64());
    let help = "0 while requests are decided without the bans, overrides and plans in Redis.";
    out.gauge("store_controls_loaded", help, store.has_controls.into());
    let help = "0 while the bans, overrides and plans are missing or may be out of date.";
    out.gauge("store_controls_current", help, store.has_current_controls.into());
    out.gauge("store_nodes", "How many nodes share each limit in an outage.", store.nodes.into());
    out.counter("store_calls_total", "Calls made to Redis.", shared.calls);
    out.counter("store_errors_total", "Requests that were decided without Redis.", shared.errors);
    out.counter("store_outages_total", "Times that Redis was given up as down.", shared.outages);
    let help = "Refusals repeated from memory, without a call to Redis.";
    out.counter("store_local_refusals_total", help, shared.local_refusals);
}
