//! How the work behind a request ended.

use http::StatusCode;

use crate::policy::{Count, TierSettings};

/// How the work behind a request ended, for [`Allowance::settle`](crate::Allowance::settle).
///
/// ```
/// # use {http::StatusCode, penstock::Settlement};
/// let answered = Settlement::from(StatusCode::OK).units_in("tokens", 412);
/// let refund = Settlement::new().units(0);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Settlement<'a> {
    pub(in crate::engine) ending: Ending,
    units: Option<u32>,
    units_by_tier: Vec<(&'a str, u32)>,
    amounts: Vec<(&'a str, u64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Ending {
    Answered(StatusCode),
    Unserved,
    #[default]
    Unknown,
}

impl Ending {
    pub(crate) fn refunds(self, tier: &TierSettings) -> bool {
        match self {
            Self::Answered(status) => !tier.count.includes(status.as_u16()),
            Self::Unserved => tier.count != Count::All || tier.spends.is_some(),
            Self::Unknown => false,
        }
    }

    /// Whether a reply that reports no usage is taken to have used none.
    pub(super) fn is_error(self) -> bool {
        let succeeds =
            |code| Count::SUCCESSES.iter().any(|&(low, high)| (low..=high).contains(&code));
        matches!(self, Self::Answered(status) if !succeeds(status.as_u16()))
    }
}

impl<'a> Settlement<'a> {
    /// One without a status, to give units with.
    pub fn new() -> Self {
        Self::default()
    }

    /// Nothing reached the application, so every tier with `count` or `spends` gives its units back.
    pub fn unserved() -> Self {
        Self { ending: Ending::Unserved, ..Self::default() }
    }

    /// What the work really cost, in every rate tier. 0 is a refund.
    pub fn units(self, units: u32) -> Self {
        Self { units: Some(units), ..self }
    }

    /// What the work really cost in the tier of this name. A name that the policy lacks makes
    /// the settlement's result an error.
    pub fn units_in(mut self, tier: &'a str, units: u32) -> Self {
        self.units_by_tier.push((tier, units));
        self
    }

    /// What the work used of a `[usage.NAME]`, whatever its `from`, in each tier that spends it.
    pub fn usage(mut self, name: &'a str, amount: u64) -> Self {
        self.amounts.push((name, amount));
        self
    }

    pub(super) fn units_for(&self, tier: &TierSettings) -> Option<u32> {
        let own = self.units_by_tier.iter().rev().find(|(name, _)| *name == tier.name);
        let used = || {
            let usage = tier.spends.as_ref()?;
            let (_, amount) = self.amounts.iter().rev().find(|(name, _)| *name == usage.name)?;
            Some(usage.units(*amount))
        };
        own.map(|&(_, units)| units).or_else(used).or(self.units)
    }

    pub(super) fn tier_names(&self) -> impl Iterator<Item = &'a str> {
        self.units_by_tier.iter().map(|&(name, _)| name)
    }

    pub(super) fn usage_names(&self) -> impl Iterator<Item = &'a str> {
        self.amounts.iter().map(|&(name, _)| name)
    }
}

/// The response's status, by which a tier with `count` keeps its units or gives them back.
impl From<StatusCode> for Settlement<'_> {
    fn from(status: StatusCode) -> Self {
        Self { ending: Ending::Answered(status), ..Self::default() }
    }
}
