//! The concurrency slots that this node holds in Redis.
//!
//! Slots taken in one period share a lease, so a counter's size follows the number of nodes and
//! not of requests. While a lease is open, its units go up and down by each request's cost. Once
//! no call can be adding to it, it is closed, and from then on Redis is told the total instead.

use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::script::{Job, Operation, OwnedCharge};
use crate::algorithm::Mark;
use crate::request::KeyId;

/// A lease is first renewed within two periods, and `concurrency.lua` lets it last ten seconds.
pub(super) const PERIOD: Duration = Duration::from_secs(3);

pub(super) struct Leases {
    current: AtomicU64,
    /// Each charge's cost is the total that is held.
    held: Mutex<HashMap<(usize, KeyId, u64), OwnedCharge>>,
}

fn lease_key(charge: &OwnedCharge, lease: u64) -> (usize, KeyId, u64) {
    (charge.counters.id(), charge.key, lease)
}

impl Leases {
    pub(super) fn new() -> Self {
        // Far from every other node's, and small enough for a Lua number. The standard hasher is
        // seeded by the system, where `fastrand` could repeat in two containers started at once.
        let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        Self { current: AtomicU64::new((random >> 12) + 1), held: Mutex::default() }
    }

    /// The lease under which to take new slots.
    pub(super) fn current(&self) -> u64 {
        self.current.load(Relaxed)
    }

    fn is_closed(&self, lease: u64) -> bool {
        lease + 1 < self.current()
    }

    pub(super) fn hold(&self, charge: &OwnedCharge, Mark { units, due: lease, .. }: Mark) {
        if charge.takes_a_lease() && units > 0 {
            let mut held = self.held.lock();
            let total = held.entry(lease_key(charge, lease));
            let total = total.or_insert_with(|| OwnedCharge { cost: 0, ..charge.clone() });
            total.cost = total.cost.saturating_add(units);
        }
    }

    pub(super) fn release(&self, charge: &OwnedCharge, lease: u64) {
        if charge.takes_a_lease()
            && let Entry::Occupied(mut total) = self.held.lock().entry(lease_key(charge, lease))
        {
            match total.get().cost.saturating_sub(charge.cost) {
                0 => drop(total.remove()),
                left => total.get_mut().cost = left,
            }
        }
    }

    /// Posts the job that states a closed lease's total, before anything else can change that.
    pub(super) fn renew<T>(
        &self,
        charge: &OwnedCharge,
        lease: u64,
        post: impl FnOnce(Job) -> T,
    ) -> Option<T> {
        (charge.takes_a_lease() && self.is_closed(lease)).then(|| {
            let held = self.held.lock();
            let cost = held.get(&lease_key(charge, lease)).map_or(0, |total| total.cost);
            post(Job::on(&OwnedCharge { cost, ..charge.clone() }, Operation::Renew, lease))
        })
    }

    /// Opens the next lease, and lists the closed ones that still hold slots.
    pub(super) fn rotate(&self) -> Vec<(OwnedCharge, u64)> {
        self.current.fetch_add(1, Relaxed);
        let held = self.held.lock();
        let leases = held.iter().filter(|((.., lease), _)| self.is_closed(*lease));
        leases.map(|(&(.., lease), charge)| (charge.clone(), lease)).collect()
    }
}
