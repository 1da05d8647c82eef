//! One validated `[[tier]]`.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::StatusCode;
use ipnet::IpNet;

use super::usage::UsageSettings;
use super::window::Window;
use crate::policy::duration::format_duration;
use crate::request::route::{HostPattern, RoutePattern};
use crate::request::{Condition, KeyId, KeyPart, KeySpec, Source};
use crate::time::{DAY, HOUR, Millis};

/// In all of one limiter's lines.
pub(crate) const MOST_WAITING: u32 = 100_000;

/// A tier as the limiter enforces it.
#[derive(Clone, Debug, PartialEq)]
pub struct TierSettings {
    pub name: String,
    pub description: Option<String>,
    pub limit: Limit,
    /// One second for `concurrency`, where it only sets how long a refused client waits.
    pub window: Window,
    pub algorithm: Algorithm,
    pub burst: Option<u32>,
    /// Empty means every request.
    pub routes: Vec<RoutePattern>,
    pub except: Vec<RoutePattern>,
    /// Empty means any host.
    pub hosts: Vec<HostPattern>,
    /// All must hold.
    pub when: Vec<Condition>,
    pub fallback: bool,
    pub manual: bool,
    pub key: KeySpec,
    pub on_missing_key: OnMissingKey,
    pub costs: Vec<(RoutePattern, u32)>,
    pub spends: Option<Arc<UsageSettings>>,
    pub count: Count,
    pub block_for: Option<Millis>,
    /// Whether the start of a block empties the counter. Only a caller can ask for this.
    pub block_clears: bool,
    pub ban_for: Option<Millis>,
    /// Percentages, in ascending order.
    pub notify_at: Vec<u32>,
    pub shadow: bool,
    /// Already defaulted to [`Self::reveals_failures`] or [`Self::is_trap`].
    pub hidden: bool,
    pub plan_from: Option<KeyPart>,
    pub plans: BTreeMap<String, Limit>,
    pub key_overrides: BTreeMap<KeyId, Limit>,
    /// Matched against the client's address whatever the tier's key; the longest prefix wins.
    pub address_overrides: Vec<(IpNet, Limit)>,
    /// Already defaulted to `store.on_error`.
    pub on_store_error: OnStoreError,
    pub refusal_body: Option<String>,
    pub status: StatusCode,
    pub max_wait: Option<Millis>,
    pub max_waiting: u32,
}

impl TierSettings {
    /// A tier with every optional key at its default.
    pub fn new(name: impl Into<String>, limit: Limit, window: Window) -> Self {
        Self {
            name: name.into(),
            description: None,
            limit,
            window,
            algorithm: Algorithm::FixedWindow,
            burst: None,
            routes: Vec::new(),
            except: Vec::new(),
            hosts: Vec::new(),
            when: Vec::new(),
            fallback: false,
            manual: false,
            key: KeySpec::address(),
            on_missing_key: OnMissingKey::Ip,
            costs: Vec::new(),
            spends: None,
            count: Count::All,
            block_for: None,
            block_clears: false,
            ban_for: None,
            notify_at: Vec::new(),
            shadow: false,
            hidden: false,
            plan_from: None,
            plans: BTreeMap::new(),
            key_overrides: BTreeMap::new(),
            address_overrides: Vec::new(),
            on_store_error: OnStoreError::Local,
            refusal_body: None,
            status: StatusCode::TOO_MANY_REQUESTS,
            max_wait: None,
            max_waiting: 100,
        }
    }

    /// Whether a request that this tier selects is thereby out of the `fallback` tiers.
    pub fn displaces_fallback(&self) -> bool {
        !self.routes.is_empty() && self.displaces_fallback_where_attached()
    }

    pub(crate) fn displaces_fallback_where_attached(&self) -> bool {
        self.when.is_empty() && !self.fallback && !self.shadow && !self.awaits_response()
    }

    /// `host` is without its port.
    pub(crate) fn serves(&self, host: &str) -> bool {
        self.hosts.is_empty() || self.hosts.iter().any(|own| own.matches(host))
    }

    /// Every key part that it reads.
    pub fn parts(&self) -> impl Iterator<Item = &KeyPart> {
        let conditions = self.when.iter().map(|condition| &condition.part);
        self.key.parts().iter().chain(&self.plan_from).chain(conditions)
    }

    /// Whether the tier must learn how or when a request ended.
    pub fn awaits_response(&self) -> bool {
        self.algorithm == Algorithm::Concurrency
            || self.count != Count::All
            || self.spends.is_some()
    }

    /// The names of the `attr:` parts that it reads.
    pub fn attrs(&self) -> impl Iterator<Item = &str> {
        self.parts().filter_map(|part| match &part.source {
            Source::Attr(name) => Some(&**name),
            _ => None,
        })
    }

    pub fn reads_body(&self) -> bool {
        self.parts().any(|part| matches!(part.source, Source::Body(_)))
    }

    /// Whether it is there only to ban whoever asks.
    pub fn is_trap(&self) -> bool {
        self.limit == Limit::Units(0) && self.ban_for.is_some()
    }

    /// Whether its reservation is worked out from the request's body.
    pub fn reads_prompt(&self) -> bool {
        self.spends.as_ref().is_some_and(|usage| usage.reads_prompt())
    }

    /// The units of its costliest route.
    pub(crate) fn highest_cost(&self) -> u32 {
        self.costs.iter().map(|&(_, units)| units).chain(self.usual_reservation()).fold(1, u32::max)
    }

    /// With `spends`, what a request holds where it tells nothing of its own size.
    pub(crate) fn usual_reservation(&self) -> Option<u32> {
        self.spends.as_ref().map(|usage| usage.units(usage.reserve))
    }

    /// The lowest limit that the policy gives a client on any plan, or on none.
    pub(crate) fn least_limit(&self) -> Limit {
        self.plans.values().copied().fold(self.limit, Limit::min)
    }

    /// Whether its window is a day or more.
    pub fn is_quota(&self) -> bool {
        self.window.nominal() >= DAY
    }

    /// Whether its window or its block lasts an hour or more, which earns it a place in the state file.
    pub(crate) fn is_long(&self) -> bool {
        self.algorithm != Algorithm::Concurrency
            && self.window.nominal().max(self.block_for.unwrap_or(0)) >= HOUR
    }

    /// Whether its figures would tell a stranger how often someone else has failed.
    pub fn reveals_failures(&self) -> bool {
        let counts_failures =
            !self.count.includes(200) && (400..600).any(|status| self.count.includes(status));
        let parts = self.key.parts();
        let says_nothing = |part: &KeyPart| matches!(part.source, Source::Route | Source::All);
        counts_failures
            && parts.iter().any(KeyPart::is_claimed_name)
            && parts.iter().all(|part| part.is_claimed_name() || says_nothing(part))
    }

    /// The units a key may spend at once under `limit`: the burst keeps its ratio to the limit.
    pub fn capacity(&self, limit: u32) -> u32 {
        match (self.burst, self.limit) {
            _ if limit == 0 => 0,
            (Some(burst), Limit::Units(base @ 1..)) => {
                let scaled = u64::from(burst) * u64::from(limit) / u64::from(base);
                u32::try_from(scaled).unwrap_or(u32::MAX).max(1)
            }
            (Some(burst), _) => burst,
            (None, _) => limit,
        }
    }

    /// Whether both stores can count `limit` exactly. Redis scripts compute in doubles.
    pub fn counts_exactly(&self, limit: u32) -> bool {
        self.algorithm != Algorithm::TokenBucket || self.capacity(limit) <= self.largest_burst()
    }

    /// The largest token-bucket capacity that [`Self::counts_exactly`] admits.
    pub fn largest_burst(&self) -> u32 {
        u32::try_from((1 << 52) / self.window.nominal().max(1)).unwrap_or(u32::MAX)
    }

    /// What must stay the same for a reload to keep this tier's counters.
    pub fn counter_shape(&self) -> String {
        format!("{} {} {}", self.algorithm.name(), self.window.code(), self.key)
    }

    /// Its `window` as a policy writes it. A concurrency tier has none.
    pub fn written_window(&self) -> Option<String> {
        (self.algorithm != Algorithm::Concurrency).then(|| match self.window {
            Window::Span(length) => format_duration(length),
            Window::CalendarDay => "calendar-day".to_owned(),
            Window::CalendarMonth => "calendar-month".to_owned(),
        })
    }
}

/// How many units a key may spend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Limit {
    /// This many per window. 0 refuses everything.
    Units(u32),
    /// The tier never refuses. It counts only where its window is a day or more.
    Unlimited,
}

impl Limit {
    /// The number of units, or `None` where there is no limit.
    pub fn units(self) -> Option<u32> {
        match self {
            Self::Units(units) => Some(units),
            Self::Unlimited => None,
        }
    }
}

impl From<u32> for Limit {
    fn from(units: u32) -> Self {
        Self::Units(units)
    }
}

/// How a tier counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// The window opens at a key's first request, and all units come back when it ends.
    FixedWindow,
    /// No span of one window ever holds more than the limit.
    SlidingWindow,
    /// The limit per window sustained, and the burst at once.
    TokenBucket,
    /// At most the limit in flight.
    Concurrency,
}

impl Algorithm {
    /// The spelling in a policy file.
    pub fn name(self) -> &'static str {
        match self {
            Self::FixedWindow => "fixed-window",
            Self::SlidingWindow => "sliding-window",
            Self::TokenBucket => "token-bucket",
            Self::Concurrency => "concurrency",
        }
    }
}

/// What a tier does with a request that lacks a part of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnMissingKey {
    /// Count it by its address, apart from every real key.
    Ip,
    /// Leave it out of this tier.
    Skip,
    /// Answer 400.
    Refuse,
}

/// What a tier does while the shared store can't be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnStoreError {
    /// Count in this process, at this node's share of the limit.
    Local,
    /// Let every request pass.
    Allow,
    /// Answer 503.
    Refuse,
}

/// Which responses keep their charge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Count {
    All,
    /// Inclusive ranges of status codes.
    Statuses(Vec<(u16, u16)>),
}

impl Count {
    /// A 307 or 308 has the client send the same request again, which would then be paid twice.
    pub const SUCCESSES: [(u16, u16); 2] = [(100, 306), (309, 399)];

    pub fn includes(&self, status: u16) -> bool {
        match self {
            Self::All => true,
            Self::Statuses(ranges) => {
                ranges.iter().any(|&(low, high)| (low..=high).contains(&status))
            }
        }
    }
}
