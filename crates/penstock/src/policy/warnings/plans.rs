//! A plan that one tier spells differently from the others.

use std::collections::BTreeMap;

use super::{FoundMistake, Mistake};
use crate::policy::settings::TierSettings;

/// Each is compared with every other.
const MOST_COMPARED: usize = 1_000;

/// How many tiers list each plan, and the first of them.
pub(super) struct PlanNames<'a>(BTreeMap<&'a str, (usize, &'a str)>);

impl<'a> PlanNames<'a> {
    pub(super) fn of(tiers: &'a [TierSettings]) -> Self {
        let mut names = BTreeMap::new();
        for tier in tiers {
            for plan in tier.plans.keys() {
                if names.len() < MOST_COMPARED || names.contains_key(plan.as_str()) {
                    names.entry(plan.as_str()).or_insert((0, tier.name.as_str())).0 += 1;
                }
            }
        }
        Self(names)
    }

    pub(super) fn misspelled(&self, tier: &TierSettings) -> Option<FoundMistake> {
        let is_lone = |plan: &&String| self.0.get(plan.as_str()).is_some_and(|(n, _)| *n == 1);
        tier.plans.keys().filter(is_lone).find_map(|plan| {
            let mut lacked = self.0.iter().filter(|(name, _)| !tier.plans.contains_key(**name));
            let (meant, (_, other)) = lacked.find(|(name, _)| is_slip(plan, name))?;
            let message = format!(
                "it has the plan `{plan}` where tier `{other}` has `{meant}`, so clients on \
                 `{meant}` get this tier's usual limit; spell the two alike"
            );
            Some((Mistake::MisspelledPlan, "plans", message))
        })
    }
}

/// `tier1` and `tier2`, or `a` and `b`, are told apart on purpose.
fn is_slip(one: &str, other: &str) -> bool {
    let letters = |name: &str| name.to_lowercase().replace(|it: char| it.is_ascii_digit(), "");
    if one.eq_ignore_ascii_case(other) {
        return true;
    }
    let most = match one.len().max(other.len()) {
        3..8 => 1,
        8..=64 => 2,
        _ => return false,
    };
    (1..=most).contains(&strsim::osa_distance(&letters(one), &letters(other)))
}
