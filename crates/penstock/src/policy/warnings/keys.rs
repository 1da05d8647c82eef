//! Keys and plans that give a client more say than was meant.

use super::routes::{applies_on, applies_wherever, may_select};
use super::{FoundMistake, Mistake};
use crate::policy::settings::{Algorithm, Limit, OnMissingKey, Settings, TierSettings};
use crate::request::{KeyPart, Source};

/// Whether a client can send any value it likes, and still reach the same resource.
fn is_unverified(part: &KeyPart) -> bool {
    use Source::{ApiKey, Basic, Bearer, Body, Cookie, Header, Query};
    matches!(part.source, ApiKey | Basic | Bearer | Header(_) | Query(_) | Cookie(_) | Body(_))
}

/// Whether every request has it.
fn is_inherent(part: &KeyPart) -> bool {
    part.source.is_inherent()
}

fn has_address(tier: &TierSettings) -> bool {
    tier.key.parts().iter().any(|part| part.source.is_address())
}

/// Whether it holds each address to a rate.
fn limits_addresses(tier: &TierSettings) -> bool {
    (has_address(tier) && tier.key.parts().iter().all(is_inherent))
        && tier.algorithm != Algorithm::Concurrency
        && tier.limit != Limit::Unlimited
}

/// The problem and its fix, where a tier with a key that clients make up leaves a route with no
/// limit, though a fallback gave it one.
pub(super) fn displaces_its_guard(tier: &TierSettings, settings: &Settings) -> Option<String> {
    let part = &tier.key.parts().iter().find(|part| is_unverified(part))?.source;
    if !tier.displaces_fallback() || tier.manual {
        return None;
    }
    let guards =
        || settings.tiers.iter().filter(|it| limits_addresses(it) && !it.shadow && !it.manual);
    let displaced = |route| guards().find(|guard| guard.fallback && may_select(guard, route));
    let mut exposed = tier.routes.iter().filter_map(|route| {
        let fallback = displaced(route)?;
        let is_guarded = guards().any(|guard| applies_on(guard, tier, std::slice::from_ref(route)));
        (!is_guarded).then_some((route, fallback))
    });
    let (route, fallback) = exposed.next()?;
    let routes = match tier.routes.len() {
        1 => format!("`routes = [\"{route}\"]`"),
        _ => "this tier's `routes`".to_owned(),
    };
    Some(format!(
        "it displaces tier `{}`, the only limit by address on `{route}`, and a client gets a fresh \
         counter for each `{part}` that it makes up; add a [[tier]] with `name = \"{}-by-address\"`, \
         `limit = {}`, `window = \"{}\"` and {routes}. If something in front verifies the value, \
         write `silence_warnings = [\"mintable-key\"]` at the top",
        fallback.name,
        tier.name,
        fallback.limit.units()?,
        fallback.written_window()?,
    ))
}

pub(super) fn mintable(tier: &TierSettings, settings: &Settings) -> Option<FoundMistake> {
    let part = &tier.key.parts().iter().find(|part| is_unverified(part))?.source;
    let guards = |other: &TierSettings| limits_addresses(other) && applies_wherever(other, tier);
    let message = format!(
        "a client gets a fresh counter for each `{part}` that it makes up; add a tier keyed on \
         `ip` that covers the same requests"
    );
    let is_exposed = !tier.shadow && !settings.tiers.iter().any(guards);
    is_exposed.then_some((Mistake::MintableKey, "key", message))
}

pub(super) fn chosen_plan(tier: &TierSettings) -> Option<FoundMistake> {
    let is_chosen =
        |part: &&KeyPart| is_unverified(part) || matches!(part.source, Source::Param(_));
    let part = &tier.plan_from.as_ref().filter(is_chosen)?.source;
    let message = format!(
        "a client can name any plan in `{part}`; take it from a `jwt:` claim or an `attr:`, or \
         assign plans through the admin API"
    );
    Some((Mistake::ClientChosenPlan, "plan_from", message))
}

pub(super) fn lockout(tier: &TierSettings) -> Option<FoundMistake> {
    // Naming an account takes no proof. A token, an API key or a session cookie is its own proof.
    let names_account = |part: &&KeyPart| {
        matches!(part.source, Source::Basic | Source::Body(_) | Source::Query(_) | Source::Param(_))
    };
    let is_public = |part: &KeyPart| names_account(&part) || is_inherent(part);
    let part = &tier.key.parts().iter().find(names_account)?.source;
    let message = format!(
        "anyone who knows a victim's `{part}` can get it blocked; add `ip` to the key, and keep \
         tiers on the account alone free of block_for"
    );
    let is_exposed = !has_address(tier) && tier.key.parts().iter().all(is_public);
    (tier.block_for.is_some() && is_exposed).then_some((
        Mistake::VictimLockout,
        "block_for",
        message,
    ))
}

pub(super) fn missing_param(tier: &TierSettings) -> Option<FoundMistake> {
    tier.key.parts().iter().find_map(|part| {
        let Source::Param(name) = &part.source else { return None };
        let route = tier.routes.iter().find(|route| route.param_names().all(|own| own != name))?;
        let message = format!(
            "`{route}` has no parameter `{name}`, so on_missing_key decides all its requests; \
             name the parameter alike in every route"
        );
        Some((Mistake::MissingParam, "routes", message))
    })
}

pub(super) fn unused(tier: &TierSettings) -> Option<FoundMistake> {
    let (key, message) = if tier.plan_from.is_some() && tier.plans.is_empty() {
        ("plan_from", "the tier has no plans to choose from; add `plans`, or remove it")
    } else if tier.on_missing_key != OnMissingKey::Ip && tier.key.parts().iter().all(is_inherent) {
        ("on_missing_key", "no part of this key can be missing; set `key`, or remove it")
    } else {
        return None;
    };
    Some((Mistake::UnusedSetting, key, message.to_owned()))
}
