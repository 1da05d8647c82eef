//! Which of a request's charges are spent, given which of them fit.

use super::{Charge, PerTier, Verdict};
use crate::policy::Stacking;

/// What a store does to one counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Action {
    pub verdict: Verdict,
    pub spend: bool,
}

impl Action {
    /// Reads a counter and changes nothing.
    pub(crate) const LOOK: Self = Self { verdict: Verdict::Unreached, spend: false };

    #[inline]
    pub(crate) fn alone(fits: bool) -> Self {
        Self { verdict: if fits { Verdict::Fits } else { Verdict::Refused }, spend: fits }
    }
}

/// `vetoed` says that something outside these charges has refused the request: under
/// `in-order`, something that comes after all of them.
pub(crate) fn actions(
    stacking: Stacking,
    charges: &[Charge<'_>],
    fits: &[bool],
    vetoed: bool,
) -> PerTier<Action> {
    let each = || charges.iter().zip(fits);
    let first_refusal = each().position(|(charge, fits)| !fits && !charge.account.tier.shadow);
    let admitted = first_refusal.is_none() && !vetoed;
    let in_order = stacking == Stacking::InOrder;
    let action = |(index, (charge, &fits)): (usize, (&Charge<'_>, &bool))| {
        if in_order && first_refusal.is_some_and(|first| index > first) {
            return Action::LOOK;
        }
        // A refused request has no response to count and holds no slot.
        let stays_charged = in_order && !charge.account.tier.awaits_response();
        Action { spend: fits && (admitted || stays_charged), ..Action::alone(fits) }
    };
    each().enumerate().map(action).collect()
}
