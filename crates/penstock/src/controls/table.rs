//! Controls of one kind, in shards that a clone shares until it changes them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use ipnet::IpNet;

use super::control::{Control, Subject};
use crate::request::KeyId;
use crate::time::Millis;

/// A change copies this many pointers, and the pointers of one shard.
const SHARDS: usize = 512;

#[derive(Clone, Default)]
pub(super) struct ControlTable {
    /// Empty until the first insertion.
    shards: Arc<Vec<Arc<Shard>>>,
    hasher: RandomState,
    keys: usize,
    networks: usize,
    /// How many have a `by_tier`.
    pub automatic: usize,
    /// How many networks there are of each (is IPv6, prefix length): a look-up tries only these.
    prefixes: BTreeMap<(bool, u8), usize>,
}

#[derive(Clone, Default)]
struct Shard {
    controls: HashMap<Subject, Arc<Control>>,
    /// The same controls by [`recency`], so that a page of the newest needs no sorting.
    oldest_first: Vec<Arc<Control>>,
    /// Nothing here ends sooner.
    first_end: Option<Millis>,
}

impl Shard {
    fn position(&self, control: &Control) -> usize {
        self.oldest_first.partition_point(|other| recency(other) < recency(control))
    }

    fn take(&mut self, subject: Subject) -> Option<Arc<Control>> {
        let taken = self.controls.remove(&subject)?;
        Some(self.oldest_first.remove(self.position(&taken)))
    }
}

/// Greater for the control that is listed first.
pub(super) fn recency(control: &Control) -> (Millis, Reverse<Subject>) {
    (control.since, Reverse(control.subject))
}

impl ControlTable {
    pub(super) fn len(&self) -> usize {
        self.keys + self.networks
    }

    pub(super) fn has_keys(&self) -> bool {
        self.keys > 0
    }

    pub(super) fn get(&self, subject: Subject, unix: Millis) -> Option<&Control> {
        self.stored(subject)?.in_force(unix)
    }

    /// Whether or not it has ended.
    pub(super) fn stored(&self, subject: Subject) -> Option<&Control> {
        self.shards.get(self.shard_of(subject))?.controls.get(&subject).map(Arc::as_ref)
    }

    pub(super) fn first_of(&self, keys: &[KeyId], unix: Millis) -> Option<&Control> {
        if !self.has_keys() {
            return None;
        }
        keys.iter().find_map(|&key| self.get(Subject::Key(key), unix))
    }

    /// The control of the longest prefix of `address`.
    pub(super) fn covering(&self, address: IpAddr, unix: Millis) -> Option<&Control> {
        let lengths = self.prefixes.keys().rev().filter(|(is_v6, _)| *is_v6 == address.is_ipv6());
        lengths
            .filter_map(|&(_, length)| IpNet::new(address, length).ok())
            .find_map(|network| self.get(Subject::Network(network.trunc()), unix))
    }

    pub(super) fn matching(
        &self,
        keys: &[KeyId],
        address: Option<IpAddr>,
        unix: Millis,
    ) -> Option<&Control> {
        self.first_of(keys, unix).or_else(|| self.covering(address?, unix))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Control> {
        self.shards.iter().flat_map(|shard| shard.controls.values()).map(Arc::as_ref)
    }

    /// Each shard's controls, in order of [`recency`].
    pub(super) fn sorted_runs(&self) -> impl Iterator<Item = &[Arc<Control>]> {
        self.shards.iter().map(|shard| &shard.oldest_first[..])
    }

    pub(super) fn insert(&mut self, control: Control) {
        let subject = control.subject;
        let shard = self.shard_mut(self.shard_of(subject));
        shard.first_end = shard.first_end.into_iter().chain(control.until).min();
        let (replaced, control) = (shard.take(subject), Arc::new(control));
        shard.oldest_first.insert(shard.position(&control), control.clone());
        shard.controls.insert(subject, control.clone());
        self.recount(&control, 1);
        if let Some(replaced) = replaced {
            self.recount(&replaced, -1);
        }
    }

    pub(super) fn remove(&mut self, subject: Subject) {
        if let Some(removed) = self.shard_mut(self.shard_of(subject)).take(subject) {
            self.recount(&removed, -1);
        }
    }

    /// Puts what lay beneath in the place of each control that has ended. Says whether any had.
    pub(super) fn drop_ended(&mut self, unix: Millis) -> bool {
        let mut any = false;
        for index in 0..self.shards.len() {
            if self.shards[index].first_end.is_none_or(|end| unix < end) {
                continue;
            }
            let shard = self.shard_mut(index);
            let ended: Vec<_> = shard.controls.extract_if(|_, it| !it.holds_at(unix)).collect();
            shard.first_end = shard.controls.values().filter_map(|control| control.until).min();
            shard.oldest_first.retain(|control| control.holds_at(unix));
            for (_, control) in ended {
                any = true;
                self.recount(&control, -1);
                if let Some(lasting) = control.lasting() {
                    self.insert(lasting.clone());
                }
            }
        }
        any
    }

    fn shard_of(&self, subject: Subject) -> usize {
        self.hasher.hash_one(subject) as usize % SHARDS
    }

    fn shard_mut(&mut self, index: usize) -> &mut Shard {
        let shards = Arc::make_mut(&mut self.shards);
        shards.resize_with(SHARDS, Arc::default);
        Arc::make_mut(&mut shards[index])
    }

    fn recount(&mut self, control: &Control, by: isize) {
        if control.by_tier.is_some() {
            self.automatic = self.automatic.saturating_add_signed(by);
        }
        let Subject::Network(network) = control.subject else {
            self.keys = self.keys.saturating_add_signed(by);
            return;
        };
        self.networks = self.networks.saturating_add_signed(by);
        let prefix = (network.addr().is_ipv6(), network.prefix_len());
        let count = self.prefixes.entry(prefix).or_default();
        *count = count.saturating_add_signed(by);
        if *count == 0 {
            self.prefixes.remove(&prefix);
        }
    }
}

#[cfg(test)]
impl ControlTable {
    pub(super) fn entries_not_shared_with(&self, other: &Self) -> usize {
        let pairs = self.shards.iter().zip(other.shards.iter());
        pairs
            .filter(|(ours, theirs)| !Arc::ptr_eq(ours, theirs))
            .map(|(it, _)| it.controls.len())
            .sum()
    }
}
