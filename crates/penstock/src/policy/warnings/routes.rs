//! Routes and costs that don't select or charge what they seem to.

use super::{FoundMistake, Mistake};
use crate::policy::settings::{Count, Limit, OnMissingKey, Settings, TierSettings};
use crate::request::route::RoutePattern;

fn any_covers(patterns: &[RoutePattern], route: &RoutePattern) -> bool {
    patterns.iter().any(|pattern| pattern.covers(route))
}

pub(super) fn may_select(tier: &TierSettings, pattern: &RoutePattern) -> bool {
    tier.routes.is_empty() || tier.routes.iter().any(|route| route.overlaps(pattern))
}

/// Whether `wide` is sure to be enforced on every request that `tier` counts.
pub(super) fn applies_wherever(wide: &TierSettings, tier: &TierSettings) -> bool {
    applies_on(wide, tier, &tier.routes)
}

/// The same, for those requests that match `routes`, which are among the tier's.
pub(super) fn applies_on(
    wide: &TierSettings,
    tier: &TierSettings,
    routes: &[RoutePattern],
) -> bool {
    let all_routes = || routes.iter().all(|route| any_covers(&wide.routes, route));
    let all_hosts = || tier.hosts.iter().all(|host| wide.hosts.contains(host));
    let is_harmless = |hole| {
        let is_apart = !routes.is_empty() && !routes.iter().any(|route| route.overlaps(hole));
        is_apart || any_covers(&tier.except, hole)
    };
    let stays =
        !wide.fallback || tier.fallback || (!tier.routes.is_empty() && !tier.displaces_fallback());
    (stays && !wide.shadow && !wide.manual)
        && (wide.routes.is_empty() || (!tier.routes.is_empty() && all_routes()))
        && (wide.hosts.is_empty() || (!tier.hosts.is_empty() && all_hosts()))
        && wide.when.iter().all(|condition| tier.when.contains(condition))
        && wide.except.iter().all(is_harmless)
}

pub(super) fn unreachable(tier: &TierSettings, settings: &Settings) -> Option<FoundMistake> {
    let everything: RoutePattern = "/*".parse().ok()?;
    let routes = if tier.routes.is_empty() { &[everything][..] } else { &tier.routes };
    let always_displaces = |other: &&TierSettings| {
        let is_unconditional = other.except.is_empty()
            && other.hosts.is_empty()
            && !other.manual
            && other.on_missing_key != OnMissingKey::Skip;
        tier.fallback && other.displaces_fallback() && is_unconditional
    };
    routes.iter().find_map(|route| {
        let cause = if any_covers(&settings.exempt.routes, route) {
            "exempt.routes".to_owned()
        } else if any_covers(&tier.except, route) {
            "its own `except`".to_owned()
        } else {
            let mut displacers = settings.tiers.iter().filter(always_displaces);
            format!("tier `{}`", displacers.find(|other| any_covers(&other.routes, route))?.name)
        };
        let message =
            format!("it never applies to `{route}`, which {cause} covers; narrow one of them");
        Some((Mistake::UnreachableRoute, "routes", message))
    })
}

pub(super) fn idle_pattern(tier: &TierSettings) -> Option<FoundMistake> {
    let costs = tier.costs.iter().map(|(pattern, _)| ("costs", pattern));
    let mut patterns = costs.chain(tier.except.iter().map(|pattern| ("except", pattern)));
    let (key, pattern) = patterns.find(|(_, pattern)| !may_select(tier, pattern))?;
    let message =
        format!("`{pattern}` is outside the tier's routes; correct it, or add it to them");
    Some((Mistake::UnreachableRoute, key, message))
}

/// The author likely expects a route's own tier to replace the general one, but tiers stack.
pub(super) fn looser_than_general(
    tier: &TierSettings,
    settings: &Settings,
) -> Option<FoundMistake> {
    let is_plain = |tier: &TierSettings| {
        (tier.costs.is_empty() && tier.plans.is_empty() && tier.burst.is_none())
            && (tier.key_overrides.is_empty() && tier.address_overrides.is_empty())
    };
    let binds_first = |wide: &&TierSettings| {
        (wide.limit < tier.limit && wide.window.nominal() >= tier.window.nominal())
            && (wide.key == tier.key
                && wide.algorithm == tier.algorithm
                && wide.count == Count::All
                && wide.spends == tier.spends)
            && (is_plain(wide) && is_plain(tier) && applies_wherever(wide, tier))
    };
    let wide = &settings.tiers.iter().find(binds_first)?.name;
    let message = format!(
        "tier `{wide}` also counts these requests and allows fewer, so this limit is never \
         reached; give `{wide}` `fallback = true` or an `except`"
    );
    Some((Mistake::LooserThanGeneral, "limit", message))
}

pub(super) fn unaffordable(tier: &TierSettings) -> Option<FoundMistake> {
    let (route, cost) = tier.costs.iter().max_by_key(|(_, cost)| cost)?;
    let is_short =
        |limit: Limit| limit.units().is_some_and(|n| (1..*cost).contains(&tier.capacity(n)));
    let clients = match tier.plans.iter().find(|(_, limit)| is_short(**limit)) {
        Some((plan, _)) => format!("on the plan `{plan}`"),
        None if is_short(tier.limit) => "without a plan or override".to_owned(),
        None => return None,
    };
    let message = format!(
        "clients {clients} can never afford `{route}`; raise their limit, or lower its cost"
    );
    Some((Mistake::CostExceedsPlan, "costs", message))
}
