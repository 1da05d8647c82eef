//! The keys of tiers whose parts a line lacks: as Penstock's own log gives them, or else unknown.

use std::net::IpAddr;

use penstock::KeyId;
use penstock::adapter::KnownKey;
use smallvec::SmallVec;

use crate::logging::counter_list::Counter;

/// What a line must hold for the engine to judge one tier by itself.
#[derive(Clone)]
pub struct Needs {
    pub tier: String,
    /// For each part, the extras that can give it, by their place in an entry.
    pub carriers: Vec<Vec<usize>>,
    /// The tier's key, as the access log spells it.
    pub parts: String,
    /// Whether the key is all that it reads, so that another tier's will do.
    pub takes_any_tiers_key: bool,
    /// Whether it lets some requests on its routes pass uncounted, by `when` or `on_missing_key`.
    pub may_pass: bool,
    /// The fallback tiers that it displaces for an unlimited client, who is in no log.
    pub displaced_by_unlimited: Vec<String>,
    pub has_conditions: bool,
    /// Then no key is enough, since Penstock's own log lacks what a response used.
    pub spends: bool,
    pub reads_status: bool,
}

impl Needs {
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
