//! The bound on events that wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::event::EventKind;

/// Of each kind, so that a flood of bans crowds out no notice.
const MOST_WAITING: usize = 5_000;

#[derive(Default)]
pub(super) struct Backlog {
    waiting: [AtomicUsize; EventKind::COUNT],
    pub overflowed: AtomicU64,
}

/// An event's room in the backlog, until it is dropped.
pub(super) struct BacklogPermit(Arc<Backlog>, usize);

impl Backlog {
    /// Counts the event as dropped where there is none.
    pub(super) fn room_for(self: &Arc<Self>, kind: EventKind) -> Option<BacklogPermit> {
        let is_full = self.waiting[kind.index()].fetch_add(1, Relaxed) >= MOST_WAITING;
        let room = BacklogPermit(Arc::clone(self), kind.index());
        self.overflowed.fetch_add(is_full.into(), Relaxed);
        (!is_full).then_some(room)
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.iter().map(|count| count.load(Relaxed).min(MOST_WAITING)).sum()
    }
}

impl Drop for BacklogPermit {
    fn drop(&mut self) {
        self.0.waiting[self.1].fetch_sub(1, Relaxed);
    }
}
