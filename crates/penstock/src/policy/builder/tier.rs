//! A `[[tier]]`, in code.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use http::StatusCode;

use super::{Key, written};
use crate::policy::parse::kind::word_for;
use crate::policy::parse::{Entry, Environment, Node, Place, Value};
use crate::policy::read::{self, ON_ERROR, ON_MISSING_KEY};
use crate::policy::{
    Algorithm, Limit, OnMissingKey, OnStoreError, PolicyError, Settings, TierSettings,
};

/// One limit, and the requests that it applies to. By default that is every request, counted by
/// its client's address in a fixed window.
///
/// ```
/// use std::time::Duration;
/// use penstock::{Algorithm, Key, Limit, Tier};
///
/// let api = Tier::new("api", 60, Duration::from_secs(60))
///     .algorithm(Algorithm::TokenBucket)
///     .routes(["/api/*"])
///     .cost("POST /api/exports", 10)
///     .key(Key::attr("user"))
///     .plan_from(Key::attr("plan"))
///     .plan("pro", 600)
///     .plan("staff", Limit::Unlimited);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Tier {
    pub(in crate::policy) table: Node,
    /// For the `${NAME}`s of one that came from an object.
    pub(in crate::policy) variables: Option<HashMap<String, String>>,
}

impl Tier {
    /// `limit` units per `window`, which is a whole number of milliseconds up to 366 days.
    pub fn new(name: impl AsRef<str>, limit: impl Into<Limit>, window: Duration) -> Self {
        Self::named(name.as_ref(), limit.into()).text("window", written(window))
    }

    /// `limit` units per day, from midnight UTC.
    pub fn per_calendar_day(name: impl AsRef<str>, limit: impl Into<Limit>) -> Self {
        Self::named(name.as_ref(), limit.into()).text("window", "calendar-day")
    }

    /// `limit` units per month, from midnight UTC on the first.
    pub fn per_calendar_month(name: impl AsRef<str>, limit: impl Into<Limit>) -> Self {
        Self::named(name.as_ref(), limit.into()).text("window", "calendar-month")
    }

    /// At most `limit` requests in flight.
    pub fn concurrency(name: impl AsRef<str>, limit: impl Into<Limit>) -> Self {
        Self::named(name.as_ref(), limit.into()).algorithm(Algorithm::Concurrency)
    }

    /// What the tier is for.
    pub fn description(self, text: impl AsRef<str>) -> Self {
        self.text("description", text.as_ref())
    }

    /// How units are counted.
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        self.text("algorithm", algorithm.name())
    }

    /// The capacity of a token bucket, which is otherwise the limit.
    pub fn burst(self, units: u32) -> Self {
        self.text("burst", units)
    }

    /// Applies only to these patterns, such as `POST /auth/login`, `/users/:id` or `/api/*`.
    /// An empty list is an error.
    pub fn routes(self, patterns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("routes", Node::list(patterns))
    }

    /// Leaves these route patterns alone.
    pub fn except(self, patterns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("except", Node::list(patterns))
    }

    /// Applies only to these hosts, such as `api.example.com` or `*.example.com`. An empty list is
    /// an error.
    pub fn hosts(self, patterns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("hosts", Node::list(patterns))
    }

    /// Applies only where each part of `key` has one of these values, in any letter case. `*`
    /// matches any text. Each call adds a condition, and such a tier displaces no fallback.
    pub fn when(self, key: Key, values: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let values = Node::list(values);
        key.0.iter().fold(self, |tier, part| tier.add("when", part, values.clone()))
    }

    /// Applies only where no tier with routes does.
    pub fn fallback(self) -> Self {
        self.text("fallback", true)
    }

    /// Applies only where the application attaches it by name.
    pub fn manual(self) -> Self {
        self.text("manual", true)
    }

    /// Who is counted.
    pub fn key(self, key: Key) -> Self {
        self.set("key", Node::list(key.0))
    }

    /// What happens to a request that lacks a part of the key.
    pub fn on_missing_key(self, action: OnMissingKey) -> Self {
        self.text("on_missing_key", word_for(ON_MISSING_KEY, &action))
    }

    /// Adds a route pattern whose requests spend `units` each. The highest match wins.
    pub fn cost(self, pattern: impl AsRef<str>, units: u32) -> Self {
        self.add("costs", pattern.as_ref(), Node::text(units))
    }

    /// Requests spend the [`Usage`](super::Usage) of this name, in place of a fixed cost.
    pub fn spends(self, usage: impl AsRef<str>) -> Self {
        self.text("spends", usage.as_ref())
    }

    /// Refunds every request but those answered with 4xx.
    pub fn count_failures(self) -> Self {
        self.text("count", "failures")
    }

    /// Refunds every request but those answered below 400. A 307 or 308 is refunded too.
    pub fn count_successes(self) -> Self {
        self.text("count", "successes")
    }

    /// Refunds every request but those answered with one of these, such as `[401]` or `500..600`.
    pub fn count_statuses(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        self.set("count", Node::list(statuses.into_iter().map(|status| status.to_string())))
    }

    /// After its first refusal, a key stays refused for at least this long.
    pub fn block_for(self, duration: Duration) -> Self {
        self.text("block_for", written(duration))
    }

    /// The first refusal bans the client from every route for this long. The key must be the
    /// address, a claim of a token, or an attr that you have authenticated.
    pub fn ban_for(self, duration: Duration) -> Self {
        self.text("ban_for", written(duration))
    }

    /// Reaching one of these percentages of the limit is an [`Event`](crate::Event), once for each
    /// key and window.
    pub fn notify_at(self, percentages: impl IntoIterator<Item = u32>) -> Self {
        self.set("notify_at", Node::list(percentages.into_iter().map(|it| it.to_string())))
    }

    /// Counts and reports, but never refuses, sets headers or affects another tier.
    pub fn shadow(self) -> Self {
        self.text("shadow", true)
    }

    /// Whether to leave the tier out of limit headers and refusals. That is the default where it
    /// counts failures by a name that a stranger can send, with no address in its key.
    pub fn hidden(self, is_hidden: bool) -> Self {
        self.text("hidden", is_hidden)
    }

    /// The one key part whose value names a client's [`plan`](Self::plan).
    pub fn plan_from(self, part: Key) -> Self {
        match &part.0[..] {
            [part] => self.text("plan_from", part),
            several => self.set("plan_from", Node::list(several)),
        }
    }

    /// Adds a plan and its limit.
    pub fn plan(self, name: impl AsRef<str>, limit: impl Into<Limit>) -> Self {
        self.add("plans", name.as_ref(), limit_node(limit.into()))
    }

    /// Adds an override: the limit of one client, written as an address, a CIDR, `PART=VALUE` such
    /// as `attr:user=42`, or `id:HEX`.
    pub fn override_for(self, client: impl AsRef<str>, limit: impl Into<Limit>) -> Self {
        self.add("overrides", client.as_ref(), limit_node(limit.into()))
    }

    /// What this tier does while the store can't be reached, instead of what the policy says.
    pub fn on_store_error(self, action: OnStoreError) -> Self {
        self.text("on_store_error", word_for(ON_ERROR, &action))
    }

    /// The body of this tier's refusals, instead of [the policy's](super::PolicyBuilder::refusal_body).
    pub fn refusal_body(self, template: impl AsRef<str>) -> Self {
        self.text("refusal_body", template.as_ref())
    }

    /// The status of this tier's refusals: 429 unless given, or 402, 403 or 503.
    pub fn status(self, status: StatusCode) -> Self {
        self.text("status", status.as_u16())
    }

    /// Holds a request that would fit within this time, up to an hour, in place of refusing it.
    pub fn max_wait(self, duration: Duration) -> Self {
        self.text("max_wait", written(duration))
    }

    /// The most requests that are held for one key in this process, 100 unless given.
    pub fn max_waiting(self, requests: u32) -> Self {
        self.text("max_waiting", requests)
    }

    /// Validates a tier that is to run beside those of `settings`.
    pub(crate) fn validate(self, settings: &Settings) -> Result<TierSettings, PolicyError> {
        read::lone_tier(
            &self.table,
            self.variables.map(Environment::of).unwrap_or_default(),
            settings,
        )
    }

    fn named(name: &str, limit: Limit) -> Self {
        Self { table: Node::default(), variables: None }
            .text("name", name)
            .set("limit", limit_node(limit))
    }

    fn text(self, key: &str, value: impl ToString) -> Self {
        self.set(key, Node::text(value))
    }

    fn set(mut self, key: &str, node: Node) -> Self {
        self.table.set(key, node);
        self
    }

    fn add(mut self, table: &str, key: &str, node: Node) -> Self {
        let entry = Entry { key: key.to_owned(), place: Place::Code, node };
        self.table.extend(table, Value::Table(vec![entry]));
        self
    }
}

/// Shows no values, since an override may hold a secret.
impl fmt::Debug for Tier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tier").finish_non_exhaustive()
    }
}

fn limit_node(limit: Limit) -> Node {
    limit.units().map_or_else(|| Node::text("unlimited"), Node::text)
}
