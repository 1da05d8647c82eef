//! The one way from a settled amount to the store.

use std::iter::successors;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::settlement::Settlement;
use crate::engine::decision::account::Stage;
use crate::engine::decision::tier_decision::TierDecision;
use crate::engine::decision::{Decision, Record};
use crate::engine::rules::no_such_tier;
use crate::metrics::Basis;
use crate::policy::{Count, UsageSource};
use crate::store::{Adjustment, Charge, Mode, PerTier, Settling};
use crate::time::{Clock, Millis};

const BETWEEN_COMPLAINTS: Millis = 60_000;

/// What becomes of a charge.
#[derive(Clone, Copy)]
pub(super) enum Closing {
    Note(u32),
    Exact(u32),
    Refund,
    /// The real units may still take the place of these.
    Presume(u32, Basis),
}

impl Closing {
    /// `None` where the charge is past this.
    fn after(self, stage: Stage) -> Option<(Stage, Basis)> {
        match (self, stage) {
            (_, Stage::Final(_)) | (Self::Presume(..), Stage::Presumed(_)) => None,
            (Self::Note(_), Stage::Noted(_)) => None,
            (Self::Note(units), Stage::Open) => Some((Stage::Noted(units), Basis::Reported)),
            (Self::Note(units) | Self::Exact(units), _)
            | (Self::Presume(..), Stage::Noted(units)) => {
                Some((Stage::Final(units), Basis::Reported))
            }
            (Self::Refund, _) => Some((Stage::Final(0), Basis::Refunded)),
            (Self::Presume(units, basis), Stage::Open) => Some((Stage::Presumed(units), basis)),
        }
    }
}

impl TierDecision {
    /// What to tell the store, if anything.
    fn close(&self, closing: Closing) -> Option<Adjustment<'_>> {
        let (receipt, charge) = (self.outcome.receipt?, self.charge(Mode::Spend));
        let (old, (new, basis)) = loop {
            let old = self.account.stage();
            let next = closing.after(old)?;
            if self.account.advance(old, next.0) {
                break (old, next);
            }
        };
        let units = new.settled()?;
        self.tier.usage_metrics.iter().for_each(|metrics| metrics.count(basis));
        Some(match old.settled() {
            None => Adjustment { charge, receipt: Some(receipt), units },
            Some(presumed) => Adjustment {
                charge: Charge { cost: presumed.max(charge.cost), ..charge },
                receipt: Some(receipt.settled_at(presumed)),
                units,
            },
        })
    }
}

impl Record {
    pub(super) fn own_tiers(&self) -> &[TierDecision] {
        self.tiers.get(self.first_own()..).unwrap_or_default()
    }

    /// This decision, and then the earlier ones on its request.
    pub(crate) fn with_outers(&self) -> impl Iterator<Item = &Self> {
        successors(Some(self), |record| Some(&*record.outer.as_ref()?.0))
    }

    /// Settles each of its own charges for which `closing` has an answer.
    pub(super) fn close(
        &self,
        mut closing: impl FnMut(&TierDecision) -> Option<Closing>,
    ) -> Settling {
        let mut adjustments = PerTier::new();
        let each = self.own_tiers().iter().filter_map(|tier| tier.close(closing(tier)?));
        each.for_each(|adjustment| adjustments.push(adjustment));
        match adjustments.is_empty() {
            true => Settling::default(),
            false => self.settle(&adjustments),
        }
    }

    /// [`Self::close`] for the earlier decisions too.
    pub(super) fn close_all(
        &self,
        mut closing: impl FnMut(&Self, &TierDecision) -> Option<Closing>,
    ) -> Settling {
        let each = self.with_outers().map(|record| record.close(|tier| closing(record, tier)));
        each.fold(Settling::default(), Settling::and)
    }

    /// An error where a settlement names a tier or a usage that no policy of this request has.
    pub(super) fn check_names(&self, settlement: &Settlement<'_>) -> Settling {
        let policies = || self.with_outers().map(|record| &record.rules);
        let lacks_tier = |name: &&str| policies().all(|it| it.tier_named(name).is_none());
        let lacks_usage =
            |name: &&str| policies().all(|it| it.settings().usage_named(name).is_none());
        match (settlement.tier_names().find(lacks_tier), settlement.usage_names().find(lacks_usage))
        {
            (Some(name), _) => misuse(no_such_tier(name)),
            (_, Some(name)) => misuse(format!("the policy has no usage named {name:?}")),
            _ => Settling::default(),
        }
    }
}

impl Decision {
    /// [`Allowance::settle`](crate::Allowance::settle) for a handler behind a layer, in the tiers
    /// of every layer. It takes only the units: the status is that of the response.
    pub fn settle(&self, settlement: Settlement<'_>) -> Settling {
        let settling = self.0.close_all(|_, tier| {
            let units = settlement.units_for(tier.settings()).filter(|_| !tier.is_slot())?;
            let awaits_status = tier.settings().count != Count::All;
            Some(if awaits_status { Closing::Note(units) } else { Closing::Exact(units) })
        });
        settling.and(self.0.check_names(&settlement))
    }

    /// Reports what the request used of a `[usage.NAME]` whose `from` has `app`. Call it once,
    /// before or after the response has ended.
    ///
    /// It takes effect whether or not you await the result. That is an error, which is also
    /// logged, for a second report or a name that can't be reported.
    pub fn report_usage(&self, name: &str, amount: u64) -> Settling {
        let mut usages =
            self.0.with_outers().filter_map(|it| it.rules.settings().usage_named(name));
        if !usages.any(|usage| usage.from.contains(&UsageSource::App)) {
            return misuse(format!("the policy has no usage named {name:?} with `from = \"app\"`"));
        }
        let mut is_repeated = false;
        let settling = self.0.close_all(|_, tier| {
            let usage = tier.settings().spends.as_ref().filter(|usage| usage.name == name)?;
            let rank = usage.from.iter().position(|source| *source == UsageSource::App)?;
            is_repeated |= !tier.account.take_report();
            let is_last_word = rank == 0 && tier.settings().count == Count::All;
            let closing = if is_last_word { Closing::Exact } else { Closing::Note };
            (!is_repeated).then(|| closing(usage.units(amount)))
        });
        match is_repeated {
            true => settling.and(misuse(format!("this request has reported {name:?} already"))),
            false => settling,
        }
    }
}

/// Few callers await a settlement, so its error is logged too.
fn misuse(cause: String) -> Settling {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    if is_due(&NEXT) {
        tracing::error!("a settlement was left out: {cause}");
    }
    Settling::failed(cause)
}

/// Keeps a fault that every request may repeat to one line a minute.
pub(super) fn is_due(next: &AtomicU64) -> bool {
    let now = Clock::system().now().steady;
    next.fetch_update(Relaxed, Relaxed, |at| (at <= now).then_some(now + BETWEEN_COMPLAINTS))
        .is_ok()
}
