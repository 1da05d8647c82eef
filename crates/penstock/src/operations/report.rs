//! What a look-up and a reset tell.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::controls::Control;
use crate::policy::Limit;

/// Where one client stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientReport {
    /// The key in a form that holds no secret.
    pub key: String,
    /// The sum of all the rest.
    pub verdict: Verdict,
    /// What the report can't tell, in sentences. Their wording may change.
    pub caveats: Vec<String>,
    /// Where the text was bare: what to write before it for each part that it was taken for. That
    /// is one part if the client was seen, and otherwise all that were tried.
    pub read_as: Vec<String>,
    /// The keys of other clients that the text names too.
    pub others: Vec<String>,
    /// By tier, the written key that a ban, override or plan needs in order to reach this client
    /// there. A tier that counts by other parts is left out.
    pub owners: BTreeMap<String, String>,
    /// Whether its address is in `clients.deny`.
    pub is_denied: bool,
    /// Whether its address is in `exempt.addresses`.
    pub is_exempt: bool,
    /// The ban that holds for it.
    pub ban: Option<Control>,
    /// The plan that it was assigned.
    pub plan: Option<Control>,
    /// The overrides that were set for it at run time.
    pub overrides: Vec<Control>,
    /// Its counters, and those that lately refused its requests, in the order of their tiers.
    pub counters: Vec<CounterReport>,
}

/// Whether a client's requests get through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// Its address is in `clients.deny`.
    Denied,
    /// A ban holds for it.
    Banned,
    /// A counter has no room, or its requests carry something that is banned.
    Refused,
    /// A counter has room, but too little for some routes.
    PartlyRefused,
    /// No limit applies to its address.
    Exempt,
    /// Nothing is known to refuse it, but something may. The caveats say what.
    Unknown,
    /// It has been counted, and has room everywhere.
    WithinLimits,
    /// Nothing is counted, noted or set for it.
    NotSeen,
}

impl Verdict {
    /// As the admin API writes it, such as `not_seen`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::Banned => "banned",
            Self::Refused => "refused",
            Self::PartlyRefused => "partly_refused",
            Self::Exempt => "exempt",
            Self::Unknown => "unknown",
            Self::WithinLimits => "within_limits",
            Self::NotSeen => "not_seen",
        }
    }
}

/// What a counter has to do with the key that was looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Relation {
    /// It is that key's counter.
    Key,
    /// Its key has other parts too.
    Part,
    /// It counts by something else that the client's requests carried. A reset leaves it.
    Request,
}

/// One of a client's counters.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CounterReport {
    /// The tier's name.
    pub tier: String,
    /// Whether the tier only counts and reports.
    pub is_shadow: bool,
    /// Whether its window is a day or more, so that a reset must name its tier.
    pub is_quota: bool,
    /// The written key that resets just this counter.
    pub key: String,
    /// How it was found.
    pub relation: Relation,
    /// The value of its `route` part, if the client has a counter for each.
    pub route: Option<String>,
    /// The [window](crate::Caller::window) that a call in this process gave, in place of the tier's.
    pub given_window: Option<Duration>,
    /// The client's limit, after plans and overrides. Where that isn't known, the least it can be.
    pub limit: Limit,
    /// False where the limit comes with each request, as by `plan_from`.
    pub is_limit_known: bool,
    /// The units that it may spend at once: a bucket's burst, or else the limit.
    pub capacity: Option<u32>,
    /// The units that are out.
    pub used: u32,
    /// The units that are left, or `None` where there is no limit or it isn't known.
    pub remaining: Option<u32>,
    /// When units next come back, in milliseconds since 1970.
    pub resets_at: u64,
    /// How long that is from now.
    pub reset_after: Duration,
    /// How long a request for one unit must wait, if it would be refused now.
    pub retry_after: Option<Duration>,
    /// Whether its limit isn't known, and some plan would have no room.
    pub may_refuse: bool,
    /// The routes that cost more than is left, each with its cost. One that has no name is a
    /// request that was lately noted, or the usual reservation.
    pub too_costly: Vec<(Option<String>, u32)>,
    /// The override that was set for it at run time.
    pub limit_override: Option<Control>,
    /// A ban, other than the client's own, on its key or on the address that last used it.
    pub ban: Option<Control>,
}

impl CounterReport {
    /// Whether it is known to turn some of the client's requests away now.
    pub fn refuses(&self) -> bool {
        !self.is_shadow && (self.retry_after.is_some() || !self.too_costly.is_empty())
    }

    pub(super) fn is_spent(&self) -> bool {
        self.used > 0 || !self.reset_after.is_zero()
    }
}

/// Some of the bans, overrides or plans in force, newest first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ControlPage {
    /// Those on this page.
    pub controls: Vec<Control>,
    /// How many there are on all pages.
    pub total: usize,
}

/// What a reset did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ResetReport {
    /// The counters that had something to forget, as they were.
    pub cleared: Vec<CounterReport>,
    /// Where the client stands now.
    pub client: ClientReport,
}
