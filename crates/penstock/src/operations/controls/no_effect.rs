//! Rejects an override or a plan that could change nothing for its client.

use crate::controls::Effect;
use crate::operations::operator::OperationError::{self, Invalid};
use crate::operations::operator::{Operator, tier_named};
use crate::policy::{Settings, TierSettings};
use crate::request::{KeySpec, WrittenKey};

impl Operator<'_> {
    pub(super) async fn ensure_reach(
        self,
        key: &WrittenKey,
        effect: &Effect,
        settings: &Settings,
    ) -> Result<(), OperationError> {
        let (tiers, what): (Vec<&TierSettings>, _) = match effect {
            Effect::Ban => return Ok(()),
            Effect::Override { tier, .. } => (vec![tier_named(settings, tier)?], "override"),
            Effect::Plan(plan) => (tiers_with(plan, settings), "plan"),
        };
        let prefix = settings.clients.ipv6_prefix;
        let address = key.id_in(&KeySpec::address(), prefix).filter(|id| id.network().is_some());
        let only_one = key.network(prefix).filter(|it| it.prefix_len() == it.max_prefix_len());
        if only_one.is_some_and(|it| settings.exempt.addresses.contains(it.addr())) {
            return Err(Invalid(format!("{key} is exempt, so this {what} would change nothing")));
        }
        let is_reached = match key {
            // An address's override holds in any tier, whatever key it sends.
            WrittenKey::Network(_) | WrittenKey::Ipv6(_)
                if matches!(effect, Effect::Override { .. }) =>
            {
                true
            }
            WrittenKey::Id(_) if address.is_none() => {
                let owners = self.survey(key.clone(), settings).await?.report.owners;
                tiers.iter().any(|tier| owners.contains_key(&tier.name))
            }
            _ => tiers.iter().any(|tier| counts(tier, key, settings)),
        };
        if is_reached { Ok(()) } else { Err(Invalid(unreached(what, key, &tiers))) }
    }
}

/// For an import, which takes an id on trust: only the store could tell whose it is.
pub(crate) fn ensure_plan_reaches(
    key: &WrittenKey,
    plan: &str,
    settings: &Settings,
) -> Result<(), String> {
    let tiers = tiers_with(plan, settings);
    match matches!(key, WrittenKey::Id(_)) || tiers.iter().any(|it| counts(it, key, settings)) {
        true => Ok(()),
        false => Err(unreached("plan", key, &tiers)),
    }
}

fn tiers_with<'s>(plan: &str, settings: &'s Settings) -> Vec<&'s TierSettings> {
    settings.tiers.iter().filter(|it| it.plans.contains_key(plan)).collect()
}

/// `key` is parts, or an address in any form.
fn counts(tier: &TierSettings, key: &WrittenKey, settings: &Settings) -> bool {
    match key {
        WrittenKey::Parts(_) => key.subject_in(&tier.key, settings.clients.ipv6_prefix).is_some(),
        _ => tier.key.subjects().any(|subject| subject.is_address()),
    }
}

fn unreached(what: &str, key: &WrittenKey, tiers: &[&TierSettings]) -> String {
    let each = tiers.iter().map(|tier| format!("{} counts only by [{}]", tier.name, tier.key));
    let each = each.collect::<Vec<_>>().join(", and ");
    format!("this {what} would change nothing for {key}, since {each}")
}
