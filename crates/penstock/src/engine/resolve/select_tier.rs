//! Whether one tier applies under one reading, and what the request then claims in it.

use std::sync::Arc;

use super::known_key::KnownKey;
use super::reading::{Match, Reading, has_exception, highest_cost, most_specific, own_route};
use super::select::{PassedOver, Selection};
use crate::engine::tier::LiveTier;
use crate::policy::Algorithm;
use crate::request::{BadPart, MessageValues};
use crate::usage::generates_nothing;

impl Selection<'_> {
    /// Returns whether the tier applies, or may once the body and the attrs are here.
    pub(super) fn consider(
        &mut self,
        tier: &Arc<LiveTier>,
        reading: &Reading<'_>,
    ) -> Result<bool, BadPart> {
        let settings = tier.settings();
        if !settings.serves(reading.host) {
            // With no host, it is as unknown as the key whether the tier would have applied.
            let is_unknown = |it: &KnownKey<'_>| it.id.is_none() && it.tier == settings.name;
            if reading.host.is_empty() && self.request.known_keys.iter().any(is_unknown) {
                self.recall(tier, reading.matches_of(tier));
            }
            self.pass_over(tier, PassedOver::OtherHost);
            return Ok(false);
        }
        let own = reading.matches_of(tier);
        if has_exception(own) {
            self.pass_over(tier, PassedOver::Excepted);
            return Ok(false);
        }
        if !self.request.known_keys.is_empty() && self.recall(tier, own) {
            return Ok(true);
        }
        let attr = |name| self.values.message.attrs?.get(name).filter(|value| !value.is_empty());
        if self.request.is_early && settings.attrs().any(|name| attr(name).is_none()) {
            return Ok(true);
        }
        let own_route = own_route(own);
        let pattern = match own_route {
            Some((_, pattern)) => Some(pattern),
            // An application's own route tells handlers apart better than another tier's.
            None if self.values.message.app_route.is_some() => None,
            None => most_specific(own.iter().copied().chain(reading.shared)).map(|(it, _)| it),
        };
        let values = MessageValues { reading: reading.path, pattern, ..self.values };
        if !settings.when.is_empty() {
            match self.meets_conditions(tier, &values) {
                Ok(true) => {}
                Err(problem) if !settings.shadow => return Err(problem),
                _ => {
                    self.pass_over(tier, PassedOver::Unmet);
                    return Ok(false);
                }
            }
        }
        let (message, usage) = (self.values.message, settings.spends.as_deref());
        let mut needs_body = tier.reads_body;
        if let Some(usage) = usage {
            if usage.reads_prompt() && generates_nothing(message.method, message.path) {
                self.pass_over(tier, PassedOver::NoTokens);
                return Ok(false);
            }
            needs_body |= self.request.is_early && self.reserving.lacks_prompt(usage, message);
        }
        if needs_body && self.values.body.is_none() {
            self.wants_body = true;
            return Ok(true);
        }
        let counted = match self.identify(tier, &values) {
            Ok(Some(counted)) => counted,
            Err(problem) if !settings.shadow => return Err(problem),
            _ => {
                self.pass_over(tier, PassedOver::MissingKey);
                return Ok(false);
            }
        };
        if counted.is_unlimited() {
            self.pass_over(tier, PassedOver::Unlimited);
        }
        // An unlimited client is counted only in a quota.
        if let Some(usage) = usage.filter(|_| !counted.is_unlimited() || settings.is_quota()) {
            let amount = self.reserving.amount(usage, message, settings.shadow)?;
            if self.request.cost.is_none() {
                let route = own_route.map(|(place, _)| place);
                self.claims.reserve(tier, counted, usage.units(amount), route);
                return Ok(true);
            }
        }
        let given = self.request.cost.filter(|_| settings.algorithm != Algorithm::Concurrency);
        let cost = given.or_else(|| highest_cost(own)).unwrap_or(1).max(1);
        self.claims.add(tier, counted, cost, own_route.map(|(place, _)| place));
        Ok(true)
    }

    /// Claims the tier's known keys, and returns whether it has any.
    fn recall(&mut self, tier: &Arc<LiveTier>, own: &[Match<'_>]) -> bool {
        let mut keys =
            self.request.known_keys.iter().filter(|it| it.tier == tier.settings().name).peekable();
        let has_any = keys.peek().is_some();
        for known in keys {
            let counted = self.claims.recall(tier, known, &self.values);
            let cost =
                known.cost.or(self.request.cost).or_else(|| highest_cost(own)).unwrap_or(1).max(1);
            let cost = Some(cost).filter(|_| tier.settings().spends.is_none());
            self.claims.add_or_reserve(tier, counted, cost, own_route(own).map(|(place, _)| place));
        }
        has_any
    }
}
