//! The way from a request to the work that `operations` does off its path.

use parking_lot::Mutex;

use crate::store::RefusalNote;

const MOST_REFUSALS: usize = 2048;

/// An item must hold no `Decision`, which would keep its own limiter alive.
pub(crate) struct Queue {
    /// Each item has one request's notes.
    pub refusals: Lane<Vec<RefusalNote>>,
}

impl Queue {
    pub(crate) fn new() -> Self {
        Self { refusals: Lane { items: Mutex::default(), capacity: MOST_REFUSALS } }
    }
}

pub(crate) struct Lane<T> {
    items: Mutex<Vec<T>>,
    capacity: usize,
}

impl<T> Lane<T> {
    /// Returns false where the lane is full.
    pub(crate) fn push(&self, item: T) -> bool {
        let mut items = self.items.lock();
        let has_room = items.len() < self.capacity;
        if has_room {
            items.push(item);
        }
        has_room
    }

    /// Every item, oldest first.
    pub(crate) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.items.lock())
    }
}
