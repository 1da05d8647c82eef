//! A key that is known by its id, as in a log, and not by a request's own parts.

use std::fmt;

use super::claims::{Claims, Counted};
use crate::engine::decision::tier_decision::TierDecision;
use crate::engine::tier::{Holder, LiveTier};
use crate::policy::Limit;
use crate::request::{ClientKey, KeyId, PartValues};

/// What it takes to charge one counter again, with none of the request's secrets. It comes from
/// [`TierDecision::known_key`], and goes to [`Request::known_keys`](crate::Request::known_keys).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KnownKey<'a> {
    /// The tier's name.
    pub tier: &'a str,
    /// Without one the tier still applies, under [`KeyId::UNKNOWN`] and with no limit to reach.
    pub id: Option<KeyId>,
    /// The key's limit, where it isn't the tier's. Overrides and plans come first.
    pub limit: Option<u32>,
    /// The plan that has that limit.
    pub plan: Option<&'a str>,
    /// The units that a batch in the body asked for.
    pub cost: Option<u32>,
}

impl<'a> KnownKey<'a> {
    /// A key in this tier of which nothing is known yet.
    pub fn new(tier: &'a str) -> Self {
        Self { tier, id: None, limit: None, plan: None, cost: None }
    }
}

impl TierDecision {
    /// `None` for a client's second counter, which holds what an older node has counted.
    pub fn known_key(&self) -> Option<KnownKey<'_>> {
        let settings = self.settings();
        let limit = self.limit.units().filter(|_| self.limit != settings.limit);
        let plan = settings.plans.iter().find(|(_, own)| limit.is_some() && **own == self.limit);
        (!self.key.is_as_sent).then(|| KnownKey {
            tier: &settings.name,
            id: Some(self.key.id),
            limit,
            plan: plan.map(|(name, _)| name.as_str()),
            cost: Some(self.cost)
                .filter(|&cost| cost > 1 && self.tier.reads_body && settings.spends.is_none()),
        })
    }

    /// The tier's `key`, such as `body:email, ip`.
    pub fn key_parts(&self) -> impl fmt::Display {
        &self.settings().key
    }
}

impl Claims<'_> {
    pub(super) fn recall(
        &self,
        tier: &LiveTier,
        known: &KnownKey<'_>,
        values: &impl PartValues,
    ) -> Counted {
        let Some(id) = known.id else {
            return Counted::one(ClientKey::of_id(KeyId::UNKNOWN), u32::MAX.into());
        };
        let address = values.address().filter(|_| values.is_own_address());
        let holder = Holder { keys: &[id], address, claimed_plan: known.plan };
        let exception = tier.exception_for(holder, self.controls, &self.rules.core.clock);
        let limit = exception.or(known.limit.map(Limit::Units)).unwrap_or(tier.settings().limit);
        Counted::one(ClientKey::of_id(id), limit)
    }
}
