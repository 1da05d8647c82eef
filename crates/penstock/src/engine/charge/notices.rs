//! `notify_at`: telling of a key that has reached a share of its limit.
//!
//! It goes by where a counter stands, and not by the step that took it there, so that no refund,
//! import or lost reply can hide a notice. A mark in the store keeps it from being given twice.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::engine::core::Core;
use crate::engine::decision::Record;
use crate::engine::decision::tier_decision::TierDecision;
use crate::events::{Event, EventKind};
use crate::policy::{Algorithm, Window};
use crate::request::KeyId;
use crate::store::{Adjustment, Blocking, Charge, Mode, Outcome, Settling};
use crate::time::Millis;

impl Record {
    /// A tier that awaits the response is left to its settlement, since its units may come back.
    pub(super) fn give_notices(&self) {
        for claim in self.limited().iter().filter(|it| !it.settings().awaits_response()) {
            claim.give_notices(&claim.outcome, self.now, &self.rules.core);
        }
    }

    /// Settles some of its own charges, and gives the notices that then are due. A counter that
    /// this fills is noted for look-ups.
    pub(crate) fn settle(&self, adjustments: &[Adjustment<'_>]) -> Settling {
        let core = &self.rules.core;
        let mut changed = Vec::new();
        let matters = |it: &&Adjustment<'_>| self.rules.notifies || it.units > it.charge.cost;
        for Adjustment { charge, units, .. } in adjustments.iter().filter(matters) {
            let claim = self.tiers.iter().find(|claim| claim.is_counter_of(charge));
            let is_watched = |claim: &&TierDecision| {
                (claim.tier.marks.is_some() && *units > 0)
                    || (claim.tier.noted_below > 0 && *units > charge.cost)
            };
            match claim.filter(is_watched) {
                Some(claim) if *units != charge.cost => changed.push(claim.clone()),
                Some(claim) => claim.give_notices(&claim.outcome, claim.now, core),
                None => {}
            }
        }
        if changed.is_empty() {
            return core.settle(adjustments);
        }
        let (rules, from) = (Arc::clone(&self.rules), self.client.address);
        let tell = move |charge: &Charge<'_>, outcome: &Outcome, now| {
            if let Some(claim) = changed.iter().find(|claim| claim.is_counter_of(charge)) {
                claim.give_notices(outcome, now, &rules.core);
                claim.note_settled(outcome, now, from, &rules);
            }
        };
        core.settle_telling(adjustments, Some(Box::new(tell)))
    }
}

impl TierDecision {
    fn is_counter_of(&self, charge: &Charge<'_>) -> bool {
        self.key.id == charge.key && self.tier.counters.id() == charge.counters.id()
    }

    fn give_notices(&self, outcome: &Outcome, now: Millis, core: &Core) {
        let (tier, Some(marks)) = (self.settings(), &self.tier.marks) else { return };
        let (used, limit) = (outcome.used, self.charge(Mode::Spend).capacity);
        let is_reached =
            |percent: &u32| u64::from(used) * 100 >= u64::from(*percent) * u64::from(limit);
        if limit == 0
            || !tier.notify_at.first().is_some_and(is_reached)
            || self.is_unlimited()
            || self.key.is_as_sent
            || !core.events.has_audience()
        {
            return;
        }
        let until = match (tier.algorithm, tier.window) {
            (Algorithm::FixedWindow, Window::Span(_)) if outcome.block == Blocking::No => {
                Some(outcome.resets_at)
            }
            // The block hides the window's end.
            (Algorithm::FixedWindow, Window::Span(_)) => return,
            (Algorithm::FixedWindow, calendar) => Some(now + calendar.length_from(now)),
            _ => None,
        };
        for percent in tier.notify_at.iter().copied().take_while(is_reached) {
            core.store.once(marks, mark(self.key.id, percent, limit, until), || {
                let kind = EventKind::LimitReached { percent, used, limit };
                let (event, events) = (self.event(kind, now, until), Arc::clone(&core.events));
                move |is_first| {
                    if is_first { events.emit(event) } else { events.note_unconfirmed() }
                }
            });
        }
    }

    pub(in crate::engine) fn event(
        &self,
        kind: EventKind,
        at: Millis,
        until: Option<Millis>,
    ) -> Event {
        let (tier, key_id) = (Some(self.name().to_owned()), Some(self.key.id));
        Event { tier, key_id, until, ..Event::new(kind, at, self.key.to_string()) }
    }
}

/// Part of the stored format. A key whose limit changes gets the new limit's notices too.
fn mark(key: KeyId, percent: u32, limit: u32, window_end: Option<Millis>) -> KeyId {
    let digest = (Sha256::new().chain_update(key.to_bytes()))
        .chain_update(percent.to_be_bytes())
        .chain_update(limit.to_be_bytes())
        .chain_update(window_end.unwrap_or(0).to_be_bytes())
        .finalize();
    KeyId::from_bytes(std::array::from_fn(|index| digest[index]))
}
