//! What this node has spent from long windows without Redis, until Redis has been told.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::request::KeyId;
use crate::store::charge::{Adjustment, Charge, Outcome};
use crate::store::redis::script::{Job, OwnedCharge};
use crate::time::{Millis, Moment};

/// A shorter window is over too soon to be worth it.
const LEAST_WINDOW: Millis = 3_600_000;
const MOST_COUNTERS: usize = 200_000;

#[derive(Default)]
pub(crate) struct Backfill {
    entries: Mutex<HashMap<(usize, KeyId), BackfillEntry>>,
    /// Charges for which there was no room.
    pub overflow: AtomicU64,
}

pub(crate) struct BackfillEntry {
    /// With the whole limit, and not this node's share.
    charge: OwnedCharge,
    /// Negative after a refund of units that Redis has been told of.
    units: i64,
    /// When the units are back, on this node's steady clock.
    due: Millis,
}

impl BackfillEntry {
    pub(crate) fn job(&self) -> Option<Job> {
        let amount = |units: i64| units.clamp(0, u32::MAX.into()) as u32;
        let charge = Charge { cost: amount(-self.units), ..self.charge.borrowed() };
        Job::settling(&charge, None, amount(self.units), false)
    }
}

impl Backfill {
    pub(super) fn note_charge(&self, charge: &Charge<'_>, outcome: &Outcome, now: Millis) {
        let Some(receipt) = outcome.receipt else { return };
        self.change(charge, receipt.mark.due, now, |owed| {
            // Units that have come back since are owed no longer.
            (owed + i64::from(receipt.mark.units)).min(outcome.used.into())
        });
    }

    pub(super) fn note_settlement(&self, settlement: &Adjustment<'_>, now: Moment) {
        let ((cost, units), charge) = (settlement.amounts(), &settlement.charge);
        let more = i64::from(units) - i64::from(cost);
        match settlement.receipt {
            _ if more == 0 => {}
            _ if more > 0 => {
                let due = now.steady + charge.quota(now).window;
                self.change(charge, due, now.steady, |owed| owed + more);
            }
            Some(receipt) if receipt.mark.due <= now.steady => {}
            Some(receipt) => self.change(charge, receipt.mark.due, now.steady, |owed| owed + more),
            None => self.change(charge, 0, now.steady, |owed| (owed + more).max(owed.min(0))),
        }
    }

    /// For an entry whose job did not run.
    pub(crate) fn put_back(&self, entry: &BackfillEntry, now: Millis) {
        self.change(&entry.charge.borrowed(), entry.due, now, |owed| owed + entry.units);
    }

    fn change(&self, charge: &Charge<'_>, due: Millis, now: Millis, to: impl FnOnce(i64) -> i64) {
        if charge.counters.tier.window.nominal() < LEAST_WINDOW || charge.takes_a_slot() {
            return;
        }
        let (counter, mut entries) = ((charge.counters.id(), charge.key), self.entries.lock());
        let old = entries.remove(&counter).filter(|entry| entry.due > now);
        let (units, due) = old.map_or((0, due), |entry| (entry.units, entry.due.max(due)));
        match to(units) {
            0 => {}
            _ if entries.len() >= MOST_COUNTERS => drop(self.overflow.fetch_add(1, Relaxed)),
            units => {
                drop(entries.insert(counter, BackfillEntry { charge: charge.into(), units, due }))
            }
        }
    }

    /// Takes out up to `most` entries whose units are still out.
    pub(crate) fn take(&self, most: usize, now: Millis) -> Vec<BackfillEntry> {
        let mut entries = self.entries.lock();
        let taken = entries.extract_if(|_, _| true).map(|(_, entry)| entry);
        let taken = taken.filter(|entry| entry.due > now).take(most).collect();
        if entries.is_empty() {
            entries.shrink_to_fit();
        }
        taken
    }
}
