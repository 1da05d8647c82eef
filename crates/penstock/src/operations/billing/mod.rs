//! What each key has used of a calendar tier.

mod period;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;

use self::period::period;
use super::operator::OperationError::{self, Invalid};
use super::operator::{Operator, tier_named};
use super::subjects::shown;
use crate::algorithm::Spent;
use crate::controls::{ControlKind, Controls, Effect, Subject};
use crate::engine::Limiter;
use crate::policy::{Limit, Policy};
use crate::request::KeyId;
use crate::store::{CounterSet, CounterState, Listing};
use crate::time::Millis;

/// The keys that have spent anything in one period of a calendar tier, in pages and in no order.
pub struct UsageListing {
    limiter: Limiter,
    policy: Arc<Policy>,
    controls: Arc<Controls>,
    now: Millis,
    counters: CounterSet,
    period: Range<Millis>,
    listing: Listing,
    /// Redis may show a key twice, and nobody must be billed twice.
    seen: HashSet<KeyId>,
}

/// One key's line of a [`UsageListing`]. All but `used` is as it stands now, whatever the period.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyUsage {
    /// A written key that names it, as `id:HEX`.
    pub id: String,
    /// Its plan's label, or else its address.
    pub label: Option<String>,
    /// The plan that an operator gave to this whole key.
    pub plan: Option<String>,
    /// The units that were charged to the period.
    pub used: u32,
    /// `None` where that depends on the request, as under `plan_from`, or on one part of the key.
    pub limit: Option<Limit>,
}

impl Operator<'_> {
    /// Starts a listing for billing. `period` is `current`, `previous`, or a UTC month or day such
    /// as `2026-03` or `2026-03-31`. A finished one is kept for 35 days.
    ///
    /// # Errors
    ///
    /// Where the tier has no calendar window, the period isn't kept, or Redis can't be reached.
    pub async fn usage(
        self,
        tier: &str,
        period_name: &str,
    ) -> Result<UsageListing, OperationError> {
        let policy = self.0.policy();
        let window = tier_named(&policy.settings, tier)?.window;
        let Some(counters) = self.0.counters_of(tier).filter(|_| window.is_calendar()) else {
            return Err(Invalid(format!(
                "the tier {tier:?} has no periods to bill: that takes `window = \"calendar-month\"` \
                 or \"calendar-day\""
            )));
        };
        self.0.core().store.refresh_controls().await?;
        let (controls, now) = self.snapshot();
        Ok(UsageListing {
            limiter: self.0.clone(),
            policy,
            controls,
            now,
            counters,
            period: period(period_name, window, now).map_err(Invalid)?,
            listing: Listing::default(),
            seen: HashSet::default(),
        })
    }
}

impl UsageListing {
    /// The period, in milliseconds since 1970.
    pub fn period(&self) -> Range<u64> {
        self.period.clone()
    }

    /// Some more keys, or `None` after the last.
    ///
    /// # Errors
    ///
    /// Where Redis fails, which leaves the listing incomplete.
    pub async fn next_page(&mut self) -> Result<Option<Vec<KeyUsage>>, OperationError> {
        let store = &self.limiter.core().store;
        while let Some(states) = store.list(&self.counters, &mut self.listing).await? {
            let mut page = Vec::new();
            for state in states {
                let used = self.used(&state);
                if used > 0 && self.seen.insert(state.key) {
                    page.push(self.line(state.key, used));
                }
            }
            if !page.is_empty() {
                return Ok(Some(page));
            }
        }
        Ok(None)
    }

    fn used(&self, state: &CounterState) -> u32 {
        let Some(Spent::Units(periods)) = &state.spent else { return 0 };
        let window = self.counters.tier.window;
        let own = periods.iter().filter(|&&(end, _)| window.nearest_end(end) == self.period.end);
        own.fold(0, |total, &(_, units)| total.saturating_add(units))
    }

    fn line(&self, key: KeyId, used: u32) -> KeyUsage {
        let (tier, network) = (&self.counters.tier, key.network());
        let plan = self.controls.matching(&ControlKind::Plan, &[key], None, self.now);
        let plan = plan.map(|plan| shown(plan, &self.policy.settings));
        let address = network.map(|network| network.addr());
        // An id doesn't give away its parts, which may have entries of their own.
        let may_have_part = tier.key.parts().len() > 1
            && (!tier.key_overrides.is_empty() || self.controls.has_grants_in(&tier.name));
        let has_usual_limit = plan.is_some() || (tier.plan_from.is_none() && !may_have_part);
        let limit = self.limiter.exception_for(&tier.name, &[key], address, &self.controls);
        KeyUsage {
            id: Subject::Key(key).to_string(),
            label: (plan.as_ref().and_then(|plan| plan.label.clone()))
                .or_else(|| network.map(|network| Subject::Network(network).to_string())),
            plan: plan.and_then(|plan| match plan.effect {
                Effect::Plan(name) => Some(name),
                _ => None,
            }),
            used,
            limit: limit.or(has_usual_limit.then_some(tier.limit)),
        }
    }
}

impl fmt::Debug for UsageListing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("UsageListing").field("period", &self.period).finish_non_exhaustive()
    }
}
