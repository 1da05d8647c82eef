//! The keys of tiers whose parts a line lacks: as Penstock's own log gives them, or else unknown.

use std::net::IpAddr;

use penstock::adapter::KnownKey;
use penstock::internal::{Count, Settings, TierSettings};
use penstock::{KeyId, Limit, OnMissingKey};
use smallvec::SmallVec;

use super::carriers::{carriers, is_in_every_log};
use crate::logging::counter_list::{self, Counter};
use crate::replay::log::Extra;

/// What a line must hold for the engine to judge one tier by itself.
pub struct Needs {
    tier: String,
    /// For each part, the extras that can give it, by their place in an entry.
    carriers: Vec<Vec<usize>>,
    /// The tier's key, as the access log spells it.
    parts: String,
    /// Whether the key is all that it reads, so that another tier's will do.
    takes_any_tiers_key: bool,
    /// Whether it lets some requests on its routes pass uncounted, by `when` or `on_missing_key`.
    may_pass: bool,
    /// The fallback tiers that it displaces for an unlimited client, who is in no log.
    displaced_by_unlimited: Vec<String>,
    has_conditions: bool,
    /// Then no key is enough, since Penstock's own log lacks what a response used.
    spends: bool,
    reads_status: bool,
}

impl Needs {
    /// `None` where every line has all that the tier reads.
    pub fn of(tier: &TierSettings, policy: &Settings, extras: &[Extra]) -> Option<Self> {
        let places = |carriers: Vec<Extra>| {
            carriers.iter().filter_map(|it| extras.iter().position(|extra| extra == it)).collect()
        };
        let usage = tier.spends.iter().map(|usage| vec![Extra::Usage(usage.name.clone())]);
        let host = (!tier.hosts.is_empty()).then(|| vec![Extra::Host]);
        let reads_status = tier.count != Count::All;
        let parts = tier.parts().filter(|part| !is_in_every_log(part));
        let carriers: Vec<_> =
            parts.map(|part| carriers(part, policy)).chain(usage).chain(host).map(places).collect();
        let mut limits = tier.plans.values().chain(tier.key_overrides.values());
        let has_unlimited = tier.displaces_fallback() && limits.any(|&it| it == Limit::Unlimited);
        let fallbacks = policy.tiers.iter().filter(|tier| tier.fallback && has_unlimited);
        (reads_status || !carriers.is_empty()).then(|| Self {
            reads_status,
            tier: tier.name.clone(),
            carriers,
            parts: counter_list::parts(&tier.key),
            takes_any_tiers_key: tier.when.is_empty() && tier.plan_from.is_none(),
            may_pass: !tier.when.is_empty() || tier.on_missing_key == OnMissingKey::Skip,
            displaced_by_unlimited: fallbacks.map(|tier| tier.name.clone()).collect(),
            has_conditions: !tier.when.is_empty(),
            spends: tier.spends.is_some(),
        })
    }

    pub fn are_met(&self, values: &[Option<&[u8]>], has_status: bool) -> bool {
        let is_logged = |&place: &usize| values.get(place).is_some_and(Option::is_some);
        (has_status || !self.reads_status)
            && self.carriers.iter().all(|any| any.iter().any(is_logged))
    }

    /// Adds the tier's keys for a line that doesn't meet its needs. `counters` is `None` unless the
    /// line is Penstock's own. Where nothing is added, the engine finds the key missing, as it was.
    pub fn recall<'a>(
        &'a self,
        counters: Option<&'a [Counter<'a>]>,
        (client, ipv6_prefix): (IpAddr, u8),
        keys: &mut SmallVec<[KnownKey<'a>; 4]>,
    ) {
        let Some(counters) = counters.filter(|_| !self.spends) else {
            return keys.push(KnownKey::new(&self.tier));
        };
        let alike = counters.iter().filter(|counter| counter.parts == self.parts);
        let own = alike.clone().find(|counter| counter.known.tier == self.tier);
        let Some(first) = own.or_else(|| alike.clone().next().filter(|_| self.takes_any_tiers_key))
        else {
            let is_listed = |name: &String| counters.iter().any(|it| it.known.tier == name);
            let fallbacks = &self.displaced_by_unlimited;
            let was_unlimited = !fallbacks.is_empty() && !fallbacks.iter().any(is_listed);
            return keys
                .extend((!self.may_pass || was_unlimited).then(|| KnownKey::new(&self.tier)));
        };
        let address = KeyId::of_address(client, ipv6_prefix);
        for counter in alike.filter(|counter| counter.known.tier == first.known.tier) {
            let mut key = if own.is_some() { counter.known } else { KnownKey::new(&self.tier) };
            (key.id, key.plan) = (counter.known.id.or(Some(address)), counter.plan.as_deref());
            let was_missing = counter.known.id == Some(address) && key.limit.is_none();
            keys.extend((!was_missing || self.has_conditions).then_some(key));
        }
    }
}
