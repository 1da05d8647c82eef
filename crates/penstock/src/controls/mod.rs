//! Bans, overrides and plans set at run time, as one immutable snapshot.
//!
//! Requests only read it. A change clones it, which shares nearly all of it, and swaps the clone in.

mod control;
mod table;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

pub(crate) use self::control::{Change, Slot, Subject};
pub use self::control::{Control, ControlKind, Effect};
use self::table::{ControlTable, recency};
use crate::policy::Limit;
use crate::request::KeyId;
use crate::time::Millis;

#[derive(Clone, Default)]
pub(crate) struct Controls {
    bans: ControlTable,
    /// By tier name. No table here is empty.
    overrides: BTreeMap<String, ControlTable>,
    plans: ControlTable,
}

impl Controls {
    pub(crate) fn is_empty(&self) -> bool {
        self.bans.len() == 0 && self.plans.len() == 0 && self.overrides.is_empty()
    }

    /// Whether any key may have a plan, or an override in this tier.
    pub(crate) fn has_grants_in(&self, tier: &str) -> bool {
        self.plans.len() > 0 || self.overrides.contains_key(tier)
    }

    pub(crate) fn has_key_bans(&self) -> bool {
        self.bans.has_keys()
    }

    pub(crate) fn bans_address(&self, address: IpAddr, unix: Millis) -> bool {
        self.bans.covering(address, unix).is_some()
    }

    pub(crate) fn bans_key(&self, key: KeyId, unix: Millis) -> bool {
        self.bans.first_of(&[key], unix).is_some()
    }

    /// The override of the first of `keys` that has one, else of the longest prefix of `address`.
    pub(crate) fn override_for(
        &self,
        tier: &str,
        keys: &[KeyId],
        address: Option<IpAddr>,
        unix: Millis,
    ) -> Option<Limit> {
        match self.overrides.get(tier)?.matching(keys, address, unix)?.effect {
            Effect::Override { limit, .. } => Some(limit),
            _ => None,
        }
    }

    /// The plan of the first of `keys` that has one.
    pub(crate) fn plan_of(&self, keys: &[KeyId], unix: Millis) -> Option<&str> {
        match &self.plans.first_of(keys, unix)?.effect {
            Effect::Plan(plan) => Some(plan),
            _ => None,
        }
    }

    /// The control of this kind that holds for a client with these keys and this address.
    pub(crate) fn matching(
        &self,
        kind: &ControlKind,
        keys: &[KeyId],
        address: Option<IpAddr>,
        unix: Millis,
    ) -> Option<&Control> {
        self.table(kind)?.matching(keys, address, unix)
    }

    pub(crate) fn get(&self, slot: &Slot, unix: Millis) -> Option<&Control> {
        self.table(&slot.kind)?.get(slot.subject, unix)
    }

    /// What fills a slot, with what lies beneath it, whether or not it has ended.
    pub(crate) fn stored(&self, slot: &Slot) -> Option<&Control> {
        self.table(&slot.kind)?.stored(slot.subject)
    }

    /// What `control`'s slot holds once it is put. A timed one that brings nothing beneath it lies
    /// over the lasting one that is there.
    pub(crate) fn layered(&self, mut control: Control) -> Control {
        if control.until.is_some() && control.beneath.is_none() {
            let lasting = self.stored(&control.slot()).and_then(Control::lasting);
            control.beneath = lasting.cloned().map(Box::new);
        }
        control
    }

    /// The control of the narrowest network that holds all of `network`.
    pub(crate) fn enclosing(
        &self,
        kind: &ControlKind,
        network: IpNet,
        unix: Millis,
    ) -> Option<&Control> {
        let table = self.table(kind)?;
        std::iter::successors(Some(network), IpNet::supernet)
            .find_map(|wider| table.get(Subject::Network(wider), unix))
    }

    pub(crate) fn len(&self) -> usize {
        self.tables().map(ControlTable::len).sum()
    }

    /// How many of them `ban_for` has made.
    pub(crate) fn automatic_bans(&self) -> usize {
        self.bans.automatic
    }

    /// Every control in force, in no order.
    pub(crate) fn iter(&self, unix: Millis) -> impl Iterator<Item = &Control> {
        self.tables().flat_map(ControlTable::iter).filter_map(move |control| control.in_force(unix))
    }

    /// Every control, whether or not it has ended, in parts of a small share each.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &[Arc<Control>]> {
        self.tables().flat_map(ControlTable::sorted_runs)
    }

    /// How many controls are of the kinds that `wanted` picks, and those controls, newest first.
    /// Any that have ended and are not yet dropped are among them.
    pub(crate) fn newest_first(
        &self,
        wanted: fn(&Effect) -> bool,
    ) -> (usize, impl Iterator<Item = &Control>) {
        let is_wanted =
            |table: &&ControlTable| table.iter().next().is_some_and(|it| wanted(&it.effect));
        let mut runs: Vec<_> =
            self.tables().filter(is_wanted).flat_map(ControlTable::sorted_runs).collect();
        let total = runs.iter().map(|run| run.len()).sum();
        let mut heads: BinaryHeap<_> = (runs.iter().enumerate())
            .filter_map(|(index, run)| Some((recency(run.last()?), Reverse(index))))
            .collect();
        let merged = std::iter::from_fn(move || {
            let (_, Reverse(index)) = heads.pop()?;
            let newest = runs[index].split_off_last()?;
            heads.extend(runs[index].last().map(|next| (recency(next), Reverse(index))));
            Some(&**newest)
        });
        (total, merged)
    }

    pub(crate) fn apply(&mut self, change: Change) {
        match change {
            Change::Put(control) => {
                let control = self.layered(control);
                self.table_mut(control.effect.kind()).insert(control);
            }
            Change::Remove(slot) => {
                self.table_mut(slot.kind).remove(slot.subject);
                self.overrides.retain(|_, table| table.len() > 0);
            }
        }
    }

    /// Drops the controls that have ended, and says whether there were any.
    pub(crate) fn drop_ended(&mut self, unix: Millis) -> bool {
        let mut any = self.bans.drop_ended(unix) | self.plans.drop_ended(unix);
        self.overrides.retain(|_, table| {
            any |= table.drop_ended(unix);
            table.len() > 0
        });
        any
    }

    fn tables(&self) -> impl Iterator<Item = &ControlTable> {
        [&self.bans, &self.plans].into_iter().chain(self.overrides.values())
    }

    fn table(&self, kind: &ControlKind) -> Option<&ControlTable> {
        match kind {
            ControlKind::Ban => Some(&self.bans),
            ControlKind::Override { tier } => self.overrides.get(tier),
            ControlKind::Plan => Some(&self.plans),
        }
    }

    fn table_mut(&mut self, kind: ControlKind) -> &mut ControlTable {
        match kind {
            ControlKind::Ban => &mut self.bans,
            ControlKind::Override { tier } => self.overrides.entry(tier).or_default(),
            ControlKind::Plan => &mut self.plans,
        }
    }
}
