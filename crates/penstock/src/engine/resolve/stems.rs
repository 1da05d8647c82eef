//! A path also pays as its stems: without a format suffix, or without the name of a script.

use http::Method;

use super::reading::{Match, Matches, Reading, has_exception, own_route};
use super::select::Selection;
use crate::engine::tier::LiveTier;
use crate::request::route::{fetches_asset, without_script, without_suffix};
use crate::request::{BadPart, MessageValues, Source};

impl Selection<'_> {
    /// Adds the tiers whose `routes` name a stem of the path, and the `costs` that do.
    pub(super) fn select_by_stems(
        &mut self,
        method: &Method,
        whole: &Reading<'_>,
    ) -> Result<(), BadPart> {
        let rules = self.claims.rules;
        // A pattern that is in force for only some requests lifts no limit for the others.
        let is_spelled = |(pattern, rule): &Match<'_>| {
            let tier = rule.role.tier().map(|index| rules.tiers[index].settings());
            rule.is_shared
                && pattern.spells_suffix_of(whole.path)
                && tier.is_none_or(|it| !it.manual && it.when.is_empty() && it.serves(whole.host))
        };
        let may_have_suffix = rules.settings().routing.format_suffix
            && !fetches_asset(self.values.message.method, whole.path)
            && !whole.matches.iter().any(is_spelled);
        let unsuffixed = may_have_suffix.then(|| without_suffix(whole.path)).into_iter().flatten();
        for stem in unsuffixed.chain(without_script(whole.path)) {
            let mut matches = Matches::new();
            if !self.find(method, stem.path, &mut matches) {
                continue;
            }
            matches.retain(|it| stem.may_end_value || !it.0.has_value_at_end_of(stem.path));
            let reading = Reading { host: whole.host, ..Reading::new(stem.path, &mut matches) };
            for own in reading.matches.chunk_by(|a, b| a.1.role.tier() == b.1.role.tier()) {
                let Some(tier) = own[0].1.role.tier().map(|index| &rules.tiers[index]) else {
                    continue;
                };
                let settings = tier.settings();
                let may_join = self.only.is_none() && !settings.fallback && !settings.manual;
                let applies = (may_join && own_route(own).is_some())
                    || self.claims.tiers.iter().any(|claim| claim.position() == tier.index);
                if applies
                    && !has_exception(whole.matches_of(tier))
                    && !self.is_raised_by_name(tier, whole, &reading)
                {
                    self.note_reading(|| stem.path.to_owned());
                    self.consider(tier, &reading)?;
                }
            }
        }
        Ok(())
    }

    /// Whether an override or a plan raises the limit for a parameter such as `example.com`. That is
    /// then a name with no suffix, which the counter of `example` must not hold to the usual limit.
    fn is_raised_by_name(
        &mut self,
        tier: &LiveTier,
        whole: &Reading<'_>,
        stem: &Reading<'_>,
    ) -> bool {
        let settings = tier.settings();
        let has_param = settings.key.parts().iter().any(|it| matches!(it.source, Source::Param(_)));
        let route = own_route(whole.matches_of(tier));
        // Looking notes bans, so only a tier that the whole path has come under is looked at.
        let is_in_force = settings.when.is_empty() && settings.serves(whole.host);
        if !has_param || !is_in_force || route != own_route(stem.matches_of(tier)) {
            return false;
        }
        let pattern = route.map(|(_, pattern)| pattern);
        let mut limit = |reading: &Reading<'_>| {
            let values = MessageValues { reading: reading.path, pattern, ..self.values };
            self.identify(tier, &values).ok()??.least_limit()
        };
        let usual = Some(settings.limit);
        limit(whole) > usual && limit(stem) == usual
    }
}
