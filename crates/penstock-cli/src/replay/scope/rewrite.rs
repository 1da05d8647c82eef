//! The policy as it is replayed, which differs from the written one where a log falls short.

use penstock::internal::{
    Condition, JwtKey, KeyPart, KeySpec, Settings, Source, TierSettings, Window, WrittenKey,
};
use penstock::{Algorithm, Limit};

use super::carriers::FORWARDED_FOR;

/// The attribute that names the tier which refused a request live. No policy can spell it.
pub const REFUSED_BY: &str = " refused by";
/// The limit of a tier that counts, but never refuses.
pub const BOUNDLESS: u32 = u32::MAX;
/// Far above any log's live keys, so that no eviction blurs the result.
const MOST_KEYS: usize = 1 << 30;

/// `obstacles` says, by tier, why the logs can't judge it.
pub fn for_replay(policy: &Settings, obstacles: &[Option<String>]) -> Settings {
    let mut settings = policy.clone();
    for (tier, obstacle) in settings.tiers.iter_mut().zip(obstacles) {
        if obstacle.is_some() {
            *tier = stand_in(tier);
        } else if tier.limit == Limit::Unlimited && tier.burst.is_none() {
            tier.limit = BOUNDLESS.into();
        }
        add_logged_overrides(tier);
    }
    settings.jwt.take_if(|jwt| matches!(jwt.key, JwtKey::JwksUrl(_)));
    settings.clients.address_header = FORWARDED_FOR;
    settings.store.max_keys = MOST_KEYS;
    settings
}

/// Takes the place of a tier that can't be judged. It matches the same requests, so fallback
/// tiers get no more than their own, and it refuses only what Penstock's own log says it refused.
fn stand_in(tier: &TierSettings) -> TierSettings {
    let is_slots = tier.algorithm == Algorithm::Concurrency;
    let refused_by = KeyPart::from(Source::Attr(REFUSED_BY.to_owned()));
    let was_refused = |_| Condition::new(refused_by.clone(), vec![tier.name.clone()]);
    TierSettings {
        when: tier.when.iter().take(1).map(was_refused).collect(),
        algorithm: if is_slots { Algorithm::Concurrency } else { Algorithm::FixedWindow },
        routes: tier.routes.clone(),
        except: tier.except.clone(),
        hosts: tier.hosts.clone(),
        fallback: tier.fallback,
        manual: tier.manual,
        count: tier.count.clone(),
        spends: tier.spends.clone(),
        shadow: tier.shadow,
        key: KeySpec::address(),
        plan_from: Some(refused_by),
        plans: [(tier.name.clone(), Limit::Units(0))].into(),
        ..TierSettings::new(&tier.name, BOUNDLESS.into(), Window::Span(1))
    }
}

/// Penstock's own log has an id in place of a secret `param:`, and its override must find that too.
fn add_logged_overrides(tier: &mut TierSettings) {
    let [part @ KeyPart { source: Source::Param(_), .. }] = tier.key.parts() else { return };
    let logged = tier.key_overrides.iter().filter_map(|(id, &limit)| {
        let key = WrittenKey::Parts(vec![(part.clone(), format!("id:{id}"))]);
        Some((key.id_in(&tier.key, 0)?, limit))
    });
    let logged: Vec<_> = logged.collect();
    tier.key_overrides.extend(logged);
}
