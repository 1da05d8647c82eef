//! Which of a sample of counters to evict.
//!
//! Those that have spent least go, so that a flood must outspend a counter to displace it. That
//! alone would evict each newcomer before its second request, and would let one kind of counter
//! crowd out another, so each kind first keeps a share.

use std::cmp::Reverse;

use super::retention::{EntryKind, Retention};
use crate::request::KeyId;

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub key: KeyId,
    /// Its table's place among those surveyed.
    pub table: u32,
    pub spent: u32,
    pub age: u16,
    pub retention: Retention,
    pub part: EntryKind,
}

impl Candidate {
    /// Of two that have spent the same the younger goes, so that a flood gains nothing by a draw.
    fn worth(&self) -> (u32, bool, u16) {
        (self.spent, self.retention.is_refused(), self.age)
    }
}

/// Up to `wanted` victims.
pub(super) fn choose(mut sample: Vec<Candidate>, wanted: usize) -> Vec<Candidate> {
    // Clients may be able to claim a plan, so even these have a bound.
    let own_limits = sample.iter().filter(|it| it.retention.has_own_limit()).count();
    let spared = own_limits.min(sample.len() / 2);
    spare(&mut sample, spared, |it| (it.retention.has_own_limit(), it.worth()));

    let share = sample.len() / 4;
    spare(&mut sample, share, |it| Reverse((it.age, it.spent)));
    let (refused, ordinary) = sample.into_iter().partition(|it| it.retention.is_refused());
    let mut victims = beyond_share(refused, share);
    victims.append(&mut beyond_share(ordinary, share));

    let surplus = victims.len().saturating_sub(wanted);
    spare(&mut victims, surplus, Candidate::worth);
    victims
}

/// Divides one kind's share evenly among its tiers. What a small tier leaves goes to the others.
fn beyond_share(kind: Vec<Candidate>, mut share: usize) -> Vec<Candidate> {
    let tables = kind.iter().map(|it| it.table as usize + 1).max().unwrap_or(0);
    let mut tiers = vec![Vec::new(); tables];
    kind.into_iter().for_each(|it| tiers[it.table as usize].push(it));
    tiers.sort_unstable_by_key(Vec::len);
    for (done, tier) in tiers.iter_mut().enumerate() {
        let spared = tier.len().min(share / (tables - done));
        spare(tier, spared, Candidate::worth);
        share -= spared;
    }
    tiers.concat()
}

/// Takes the `count` greatest out of the running.
fn spare<K: Ord>(candidates: &mut Vec<Candidate>, count: usize, rank: impl Fn(&Candidate) -> K) {
    let left = candidates.len() - count;
    if count > 0 {
        candidates.select_nth_unstable_by_key(left, rank);
        candidates.truncate(left);
    }
}
