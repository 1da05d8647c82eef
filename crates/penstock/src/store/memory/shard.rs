//! What one lock guards: a slice of every tier's counters.

use super::book::{Book, new_book};
use super::census::Space;
use super::table::Placer;
use crate::store::Account;
use crate::time::Millis;

/// After a cleaning, a shard rests a millisecond for each this many entries. That bounds the
/// share of time spent cleaning, however fast counters expire.
const ENTRIES_PER_MILLI: usize = 32;

pub(super) struct Shard {
    /// By [`Space::index`].
    books: Vec<Option<Box<dyn Book>>>,
    earliest_expiry: Millis,
    rests_until: Millis,
}

impl Default for Shard {
    fn default() -> Self {
        Self { books: Vec::new(), earliest_expiry: Millis::MAX, rests_until: 0 }
    }
}

impl Shard {
    #[inline(always)]
    pub(super) fn book(&mut self, account: &Account) -> &mut dyn Book {
        let space = &account.space;
        if self.books.len() <= space.index {
            self.make_place_for(space);
        }
        &mut **self.books[space.index].get_or_insert_with(|| new_book(space))
    }

    #[cold]
    fn make_place_for(&mut self, space: &Space) {
        self.books.resize_with(space.index + 1, || None);
    }

    pub(super) fn existing_book(&mut self, space: &Space) -> Option<&mut Box<dyn Book>> {
        self.books.get_mut(space.index)?.as_mut()
    }

    /// Returns when cleaning is due, if this expiry brought it forward. 0 stands for no counter.
    #[inline]
    pub(super) fn note_expiry(&mut self, expires_at: Millis) -> Option<Millis> {
        (expires_at < self.earliest_expiry && expires_at > 0).then(|| {
            self.earliest_expiry = expires_at;
            expires_at.max(self.rests_until)
        })
    }

    /// Returns when cleaning is next due.
    pub(super) fn clean(&mut self, now: Millis, placer: &Placer) -> Millis {
        let cleaned = self.books.iter_mut().flatten().map(|book| book.clean(now, placer));
        let (earliest, left) = cleaned.fold((Millis::MAX, 0), |(earliest, left), (at, count)| {
            (earliest.min(at), left + count)
        });
        self.earliest_expiry = earliest;
        self.rests_until = now + (left / ENTRIES_PER_MILLI) as Millis;
        earliest.max(self.rests_until)
    }
}
