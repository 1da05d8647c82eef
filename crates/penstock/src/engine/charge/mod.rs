//! Charge: the second of the three steps.

mod bans;
mod charging;
mod join;
mod notices;
mod reactions;
mod refusal_noting;

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use triomphe::UniqueArc;

pub use self::charging::Charging;
use self::charging::ChargingState;

use super::decision::tier_decision::TierDecision;
use super::decision::{Decision, Reason, Record};
use super::settle::allowance::Allowance;
use super::tier::reset_every_window;
use crate::metrics::{Occurrence, Sender};
use crate::store::{
    Adjustment, Charged, Mode, Outcome, PerTier, Ruling, Settling, StoreError, Verdict,
};

/// The counters that a request pays in, each with its limit and cost. Nothing is spent yet.
///
/// Each method hands all of them to the store in one call.
#[must_use = "nothing is limited until it is spent"]
pub struct Resolution {
    pub(super) record: UniqueArc<Record>,
    /// What the other tiers said, where they refuse the request and its body was left unread.
    pub(super) refusal: Option<Box<Ruling>>,
    /// Its key is bad, but a large body was searched to learn that.
    pub(super) pays_for_search: bool,
    pub(super) wants_body: bool,
    pub(super) wants_prompt: bool,
}

impl Resolution {
    pub(super) fn new(record: UniqueArc<Record>) -> Self {
        Self {
            record,
            refusal: None,
            pays_for_search: false,
            wants_body: false,
            wants_prompt: false,
        }
    }

    /// Whether a body that wasn't supplied could change the answer, by a `body:` part, a prompt or
    /// `_method`. If you have one, drop this and resolve again [with it](crate::Request::body).
    pub fn wants_body(&self) -> bool {
        self.wants_body
    }

    /// Whether that is because a tier has reserved by the body's length, for want of the prompt.
    pub fn wants_prompt(&self) -> bool {
        self.wants_prompt
    }

    /// Spends the units if every tier has room now. Only [`Self::admit`] heeds `max_wait`.
    pub fn spend(self) -> Charging {
        self.charge(Mode::Spend)
    }

    /// Gives the answer that [`Self::spend`] would, with the counters as they stand. It spends
    /// nothing, starts no block and adds to no metric.
    pub fn peek(mut self) -> Charging {
        self.record.tiers.retain(|claim| !claim.is_unlimited());
        self.charge(Mode::Peek)
    }

    /// Spends the units whether or not there is room, for work that is already done. No tier
    /// refuses, and a banned client is counted too.
    pub fn record(self) -> Charging {
        self.charge(Mode::Record)
    }

    /// Takes the units back from each rate tier, newest first and never below zero. It needs no
    /// [`Allowance`], so nothing checks that they were spent. An exempt client spends none and
    /// gets none, and a bad key or call is an error.
    pub fn give_back(self) -> Settling {
        if let Some(problem) = &self.record.problem {
            return Settling::failed(problem.reason.clone());
        }
        let is_counted = self.record.reason != Reason::Exempt;
        let claims = self.record.tiers.iter().filter(|claim| is_counted && !claim.is_slot());
        let adjustments: PerTier<_> = claims
            .map(|claim| Adjustment { charge: claim.charge(Mode::Spend), receipt: None, units: 0 })
            .collect();
        self.record.rules.core.settle(&adjustments)
    }

    /// Clears the counters and their blocks, in every [window](crate::Caller::window) that this
    /// process has given their tiers. Requests in flight keep their concurrency slots.
    ///
    /// # Errors
    ///
    /// Where Redis can't be reached, or the key or the call is bad.
    pub async fn reset(self) -> Result<(), StoreError> {
        if let Some(problem) = &self.record.problem {
            return Err(StoreError(problem.reason.clone()));
        }
        let Record { rules, tiers, .. } = &*self.record;
        let counters: Vec<_> = (tiers.iter())
            .map(|claim| (rules.tiers.get(claim.position()).unwrap_or(&claim.tier), claim.key.id))
            .collect();
        reset_every_window(&counters, &rules.core).await
    }

    fn charge(mut self, mode: Mode) -> Charging {
        let record = &mut *self.record;
        match record.reason {
            Reason::Allowed => {}
            Reason::BadKey if self.pays_for_search => {}
            Reason::Denied | Reason::Banned if mode == Mode::Record => {}
            Reason::Banned if mode == Mode::Spend && record.rules.notes_refusals => {
                record.now = record.rules.core.clock.now().unix;
                record.note_refusal();
                record.tiers.clear();
            }
            _ => record.tiers.clear(),
        }
        record.rules.core.note_charge();
        if record.tiers.is_empty() {
            record.now = record.rules.core.clock.now().unix;
            return Charging(ChargingState::Done(self.conclude(mode)));
        }
        Charging(match record.ask(mode) {
            Charged::Now(ruling) => ChargingState::Done(self.accept(&ruling, mode)),
            Charged::Later(ruling) => ChargingState::Waiting(self, ruling, mode),
        })
    }

    pub(super) fn accept(mut self, ruling: &Ruling, mode: Mode) -> Allowance {
        let record = &mut *self.record;
        record.enter(ruling);
        // Room came between the peek and the charge, but the body's tiers have seen nothing.
        if let Some(refusal) = self.refusal.take().filter(|_| mode != Mode::Record)
            && record.reason.passes()
        {
            record.undo(ruling);
            record.tiers.truncate(refusal.outcomes.len());
            record.enter(&refusal);
        }
        self.conclude(mode)
    }

    fn conclude(self, mode: Mode) -> Allowance {
        let mut record = self.record;
        let is_real = mode != Mode::Peek;
        if is_real {
            record.report();
            record.react();
        }
        let Record { tiers, outer, .. } = &mut *record;
        if let Some(outer) = outer {
            tiers.insert_many(0, outer.tiers().iter().cloned());
        }
        if is_real && record.rules.notes_refusals {
            record.note_refusal();
        }
        Allowance::new(Decision(record.shareable()))
    }
}

fn refund<'a>((claim, outcome): (&'a TierDecision, &Outcome)) -> Option<Adjustment<'a>> {
    let receipt = Some(outcome.receipt?);
    Some(Adjustment { charge: claim.charge(Mode::Spend), receipt, units: 0 })
}

/// What one tier's verdict means for its request.
fn reason_of(claim: &TierDecision, verdict: Verdict) -> Option<Reason> {
    match verdict {
        Verdict::Refused if !claim.is_shadow() => Some(Reason::Refused),
        Verdict::Unavailable if !claim.is_shadow() => Some(Reason::Unavailable),
        _ => None,
    }
}

impl Record {
    /// Peeks at the tiers that are known so far, and gives their answer if it is no.
    pub(super) async fn early_refusal(&self) -> Option<Box<Ruling>> {
        if self.reason != Reason::Allowed || self.limited().is_empty() {
            return None;
        }
        let ruling = self.ask(Mode::Peek).ruling().await;
        let mut each = self.tiers.iter().zip(&ruling.outcomes);
        let refuses = each.any(|(claim, outcome)| {
            reason_of(claim, outcome.verdict).is_some() && !claim.would_hold(outcome, ruling.now)
        });
        refuses.then(|| ruling.into())
    }

    /// Gives back whatever a ruling spent.
    pub(super) fn undo(&self, ruling: &Ruling) {
        let each = self.tiers.iter().zip(&ruling.outcomes);
        let refunds: PerTier<_> = each.filter_map(refund).collect();
        if !refunds.is_empty() {
            drop(self.rules.core.store.settle(&refunds));
        }
    }

    pub(super) fn ask(&self, mode: Mode) -> Charged {
        let claims = if mode == Mode::Peek { self.limited() } else { &self.tiers };
        let mut charges = PerTier::new();
        claims.iter().for_each(|claim| charges.push(claim.charge(mode)));
        self.rules.core.store.charge(&charges, self.stacking)
    }

    /// Takes the store's answers. A refusal outweighs an outage, since it has a wait to name.
    fn enter(&mut self, ruling: &Ruling) {
        self.now = ruling.now;
        for (claim, &outcome) in self.tiers.iter_mut().zip(&ruling.outcomes) {
            (claim.outcome, claim.now) = (outcome, ruling.now);
            if self.reason != Reason::Refused {
                self.reason = reason_of(claim, outcome.verdict).unwrap_or(self.reason);
            }
        }
    }

    fn report(&self) {
        let admitted = self.reason.passes();
        let is_refusing = |place| {
            self.tiers
                .iter()
                .any(|it| it.position() == place && it.is_refused() && !it.key.is_as_sent)
        };
        for claim in self.limited() {
            // A client's second counter shows only where nothing else explains a refusal.
            if !claim.key.is_as_sent || (claim.is_refused() && !is_refusing(claim.position())) {
                claim.report(admitted, || self.sender());
            }
        }
        self.outers().for_each(|outer| outer.is_overruled.store(!admitted, Relaxed));
        self.rules.core.metrics.count(match self.reason {
            Reason::Exempt if self.outer.is_none() => Occurrence::Exempt,
            Reason::Denied => Occurrence::Denied,
            Reason::Banned => Occurrence::Banned,
            Reason::BadKey => Occurrence::BadKey,
            _ => return,
        });
        if !admitted {
            self.rules.core.metrics.sample_screened(self.sender());
        }
    }

    fn sender(&self) -> Sender<'_> {
        let ipv6_prefix = self.rules.settings().clients.ipv6_prefix;
        Sender { address: self.client.address, ipv6_prefix, clock: &self.rules.core.clock }
    }
}

impl fmt::Debug for Resolution {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tiers: Vec<_> = self.record.tiers.iter().map(TierDecision::name).collect();
        formatter.debug_struct("Resolution").field("tiers", &tiers).finish_non_exhaustive()
    }
}
