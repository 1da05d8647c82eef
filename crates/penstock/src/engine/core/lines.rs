//! Those who wait for units, in one line for each counter.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use crate::policy::MOST_WAITING;
use crate::request::KeyId;

/// Past this many, a newcomer is told only the sum of the costs ahead of it.
const MOST_LISTED: usize = 1000;

/// The id of a tier's counters, and the key.
pub(crate) type CounterId = (usize, KeyId);
/// A counter, and a limit in it. Where plans share a counter, a higher one isn't held up by a lower.
pub(crate) type LineId = (CounterId, u32);

/// Wakers are called once the lock is free, since an executor may poll from inside one.
#[derive(Default)]
pub(crate) struct Lines {
    by_counter: Mutex<BTreeMap<LineId, Line>>,
    /// In all lines. It spares requests the lock while nobody waits.
    waiting: AtomicUsize,
    last_number: AtomicU64,
    is_stopped: AtomicBool,
}

#[derive(Default)]
struct Line {
    /// By number, which is the order of arrival.
    members: BTreeMap<u64, Member>,
    /// The sum of their costs.
    units: u64,
    /// Units that the store last had left, less those that have been asked for since.
    room: u32,
    /// Whether units may have come back since its first member last asked.
    is_nudged: bool,
}

struct Member {
    cost: u32,
    waker: Option<Waker>,
}

/// Those in a line who came earlier.
pub(crate) struct Ahead {
    pub units: u64,
    /// In order. Empty where there are too many to list.
    pub costs: Vec<u32>,
}

impl Line {
    fn is_first(&self, number: u64) -> bool {
        self.members.keys().next() == Some(&number)
    }

    fn nudge(&mut self) -> Option<Waker> {
        self.is_nudged = true;
        self.members.values_mut().next()?.waker.take()
    }
}

impl Lines {
    /// One number holds in every line, so that a move to another line loses no ground.
    pub(crate) fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Relaxed)
    }

    pub(crate) fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    pub(crate) fn count(&self) -> usize {
        self.by_counter.lock().len()
    }

    /// False where the line has `most` members already, or all the lines together are full.
    pub(crate) fn join(&self, id: LineId, number: u64, cost: u32, most: u32) -> bool {
        let mut lines = self.by_counter.lock();
        let is_full = lines.get(&id).is_some_and(|line| line.members.len() >= most as usize);
        if is_full || self.waiting() >= MOST_WAITING as usize {
            return false;
        }
        self.waiting.fetch_add(1, Relaxed);
        let line = lines.entry(id).or_default();
        line.members.insert(number, Member { cost, waker: None });
        line.units += u64::from(cost);
        true
    }

    pub(crate) fn leave(&self, id: LineId, number: u64) {
        let mut lines = self.by_counter.lock();
        self.waiting.fetch_sub(1, Relaxed);
        let Some(line) = lines.get_mut(&id) else { return };
        let was_first = line.is_first(number);
        let left = line.members.remove(&number);
        line.units -= left.as_ref().map_or(0, |member| u64::from(member.cost));
        let next = was_first.then(|| line.nudge()).flatten();
        if line.members.is_empty() {
            lines.remove(&id);
        }
        drop(lines);
        next.into_iter().for_each(Waker::wake);
    }

    /// `None` where nobody is ahead of `number`, which need not have joined.
    pub(crate) fn ahead(&self, id: LineId, number: u64) -> Option<Ahead> {
        if self.waiting() == 0 {
            return None;
        }
        let lines = self.by_counter.lock();
        let line = lines.get(&id)?;
        let earlier = line.members.range(..number).map(|(_, member)| member.cost);
        let costs: Vec<_> = earlier.take(MOST_LISTED + 1).collect();
        if costs.len() <= MOST_LISTED {
            let units = costs.iter().copied().map(u64::from).sum();
            return (units > 0).then_some(Ahead { units, costs });
        }
        let later: u64 = line.members.range(number..).map(|(_, it)| u64::from(it.cost)).sum();
        Some(Ahead { units: line.units - later, costs: Vec::new() })
    }

    pub(crate) fn note_room(&self, id: LineId, room: u32) {
        if let Some(line) = self.by_counter.lock().get_mut(&id) {
            line.room = room;
        }
    }

    /// Whether the store had this many units left, beside those that were taken since.
    pub(crate) fn take_room(&self, id: LineId, cost: u32) -> bool {
        let mut lines = self.by_counter.lock();
        let line = lines.get_mut(&id).filter(|line| line.room >= cost);
        line.map(|line| line.room -= cost).is_some()
    }

    pub(crate) fn nudge(&self, counter: CounterId) {
        if self.waiting() > 0 {
            let mut lines = self.by_counter.lock();
            let own = lines.range_mut((counter, 0)..=(counter, u32::MAX)).rev();
            let firsts: Vec<_> = own.filter_map(|(_, line)| line.nudge()).collect();
            drop(lines);
            firsts.into_iter().for_each(Waker::wake);
        }
    }

    pub(crate) fn nudge_all(&self) {
        let firsts: Vec<_> = self.by_counter.lock().values_mut().filter_map(Line::nudge).collect();
        firsts.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn stop(&self) {
        let mut lines = self.by_counter.lock();
        self.is_stopped.store(true, Relaxed);
        let members = lines.values_mut().flat_map(|line| line.members.values_mut());
        let wakers: Vec<_> = members.filter_map(|member| member.waker.take()).collect();
        drop(lines);
        wakers.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// Ready at a stop, or once `number` is first and, if it `needs_nudge`, has had one.
    pub(crate) fn poll_turn(
        &self,
        id: LineId,
        number: u64,
        needs_nudge: bool,
        context: &Context<'_>,
    ) -> Poll<()> {
        let mut lines = self.by_counter.lock();
        let Some(line) = lines.get_mut(&id).filter(|_| !self.is_stopped()) else {
            return Poll::Ready(());
        };
        if line.is_first(number) && (std::mem::take(&mut line.is_nudged) || !needs_nudge) {
            return Poll::Ready(());
        }
        if let Some(member) = line.members.get_mut(&number) {
            member.waker = Some(context.waker().clone());
        }
        Poll::Pending
    }
}
