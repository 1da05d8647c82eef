//! Refusals on their way to the look-up index, which `operations` writes off the request's path.

use parking_lot::Mutex;

use crate::store::RefusalNote;

const MOST_REFUSALS: usize = 2048;

/// Each item has one request's notes.
#[derive(Default)]
pub(crate) struct RefusalQueue(Mutex<Vec<Vec<RefusalNote>>>);

impl RefusalQueue {
    /// Returns false where the queue is full.
    pub(crate) fn push(&self, notes: Vec<RefusalNote>) -> bool {
        let mut items = self.0.lock();
        let has_room = items.len() < MOST_REFUSALS;
        if has_room {
            items.push(notes);
        }
        has_room
    }

    /// Every item, oldest first.
    pub(crate) fn take(&self) -> Vec<Vec<RefusalNote>> {
        std::mem::take(&mut self.0.lock())
    }
}
