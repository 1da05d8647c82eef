//! One counter's part in a decision.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::account::Account;
use crate::engine::tier::LiveTier;
use crate::metrics::{Sender, Tally};
use crate::policy::{Algorithm, Limit, TierSettings};
use crate::request::{ClientKey, KeyId};
use crate::store::{Charge, Mode, Outcome, Verdict};
use crate::time::Millis;

/// Where a client stands in one tier, after the request was charged.
#[derive(Clone)]
pub struct TierDecision {
    pub(in crate::engine) tier: Arc<LiveTier>,
    pub(in crate::engine) key: ClientKey,
    /// The key's limit. The outcome's is only a share of it during an outage.
    pub(in crate::engine) limit: Limit,
    pub(in crate::engine) cost: u32,
    /// The matched pattern's place among the tier's `routes`.
    pub(in crate::engine) route: Option<usize>,
    /// Means nothing until the store has answered.
    pub(in crate::engine) outcome: Outcome,
    pub(in crate::engine) now: Millis,
    pub(in crate::engine) account: Account,
}

impl TierDecision {
    /// The tier's name.
    pub fn name(&self) -> &str {
        &self.settings().name
    }

    /// The tier's place among the policy's. The allowance for CORS preflights comes after them.
    pub fn position(&self) -> usize {
        self.tier.index
    }

    /// Whom it counted, as a written key: an id where the value may be secret.
    pub fn key(&self) -> impl fmt::Display {
        &self.key
    }

    /// The id of that key.
    pub fn key_id(&self) -> KeyId {
        self.key.id
    }

    /// The path of the pattern that matched, among the tier's `routes`.
    pub fn route(&self) -> Option<&str> {
        Some(self.settings().routes.get(self.route?)?.path())
    }

    /// The name of the usage that the tier spends, where it has no fixed cost.
    pub fn spends(&self) -> Option<&str> {
        self.settings().spends.as_ref().map(|usage| usage.name.as_str())
    }

    /// The units that the request asked for: with `spends`, its reservation.
    pub fn cost(&self) -> u32 {
        self.cost
    }

    /// This client's limit, after plans and overrides. While the store is down and the tier
    /// counts locally, it is this node's share.
    pub fn limit(&self) -> u32 {
        self.outcome.limit
    }

    /// The units that it has left, or `None` where an outage kept the tier from counting.
    pub fn remaining(&self) -> Option<u32> {
        self.has_figures().then_some(self.outcome.remaining)
    }

    /// The units that it has spent, or `None` as for [`Self::remaining`]. Records and settlements
    /// can take this past the limit.
    pub fn used(&self) -> Option<u32> {
        self.has_figures().then_some(self.outcome.used)
    }

    /// How long until units next come back, or `None` as for [`Self::remaining`].
    pub fn reset_after(&self) -> Option<Duration> {
        let wait = self.outcome.resets_at.saturating_sub(self.now);
        self.has_figures().then(|| Duration::from_millis(wait))
    }

    /// Whether this tier had no room for the request. A shadow tier lets it pass all the same.
    pub fn is_refused(&self) -> bool {
        self.outcome.verdict == Verdict::Refused
    }

    /// Whether the cost is more than this client can ever spend at once, so that no wait helps.
    pub fn can_never_fit(&self) -> bool {
        self.cost > self.charge(Mode::Spend).capacity
    }

    /// Whether the tier only counts and reports.
    pub fn is_shadow(&self) -> bool {
        self.settings().shadow
    }

    /// Whether the tier's name and figures are to be kept from the client.
    pub fn is_hidden(&self) -> bool {
        self.settings().hidden
    }

    pub(in crate::engine) fn settings(&self) -> &TierSettings {
        self.tier.settings()
    }

    pub(super) fn has_figures(&self) -> bool {
        !matches!(self.outcome.verdict, Verdict::Unchecked | Verdict::Unavailable)
    }

    /// Whether it may refuse and set headers.
    pub(in crate::engine) fn is_enforcing(&self) -> bool {
        !self.is_shadow() && self.has_figures()
    }

    pub(in crate::engine) fn is_slot(&self) -> bool {
        self.settings().algorithm == Algorithm::Concurrency
    }

    /// After a refusal. Nothing foretells when a slot will be free.
    pub(in crate::engine) fn least_wait(&self, outcome: &Outcome, now: Millis) -> Millis {
        let wait = outcome.fits_at.saturating_sub(now);
        if self.is_slot() { wait.min(1) } else { wait }
    }

    /// Whether `max_wait` may yet turn this refusal into a wait.
    pub(in crate::engine) fn would_hold(&self, outcome: &Outcome, now: Millis) -> bool {
        self.settings().max_wait.is_some_and(|most| self.least_wait(outcome, now) <= most)
            && outcome.verdict == Verdict::Refused
            && !self.can_never_fit()
    }

    pub(in crate::engine) fn is_unlimited(&self) -> bool {
        self.limit == Limit::Unlimited
    }

    /// Both must be of one limiter.
    pub(in crate::engine) fn is_same_counter(&self, other: &Self) -> bool {
        self.key.id == other.key.id && self.tier.counters.id() == other.tier.counters.id()
    }

    pub(in crate::engine) fn charge(&self, mode: Mode) -> Charge<'_> {
        self.tier.charge(self.key.id, self.limit, self.cost, mode)
    }

    /// Adds it to the metrics. `admitted` says whether the request as a whole passed.
    pub(in crate::engine) fn report<'a>(
        &self,
        admitted: bool,
        sender: impl FnOnce() -> Sender<'a>,
    ) {
        let tally = match self.outcome.verdict {
            Verdict::Fits if admitted => Tally::Allowed,
            Verdict::Fits | Verdict::Unreached => return,
            Verdict::Refused if self.is_shadow() => Tally::ShadowRefused,
            Verdict::Refused => Tally::Refused,
            Verdict::Unchecked => Tally::Unchecked,
            Verdict::Unavailable => Tally::Unavailable,
        };
        self.tier.metrics.count(tally);
        self.tier.metrics.sample(self.key.id, self.is_refused(), || self.key.to_string(), sender);
    }
}

impl fmt::Debug for TierDecision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("TierDecision"))
            .field("name", &self.name())
            .field("limit", &self.limit())
            .field("remaining", &self.remaining())
            .field("refused", &self.is_refused())
            .finish_non_exhaustive()
    }
}
