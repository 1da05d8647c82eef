//! What eviction knows about an entry, besides what it has spent.

/// Which of a key's two entries in a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EntryKind {
    Meter,
    Block,
}

/// Two marks, and the generation in which the entry was last charged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Retention(u16);

const REFUSED: u16 = 1 << 15;
const OWN_LIMIT: u16 = 1 << 14;
const GENERATION: u16 = OWN_LIMIT - 1;
const OLDEST: u16 = GENERATION / 2;

impl Retention {
    pub(super) fn new(is_refused: bool, has_own_limit: bool) -> Self {
        Self(u16::from(is_refused) * REFUSED + u16::from(has_own_limit) * OWN_LIMIT)
    }

    /// Its last request was refused, so evicting it would let that client in again.
    pub(super) fn is_refused(self) -> bool {
        self.0 & REFUSED != 0
    }

    /// Its last request had another limit than the tier's.
    pub(super) fn has_own_limit(self) -> bool {
        self.0 & OWN_LIMIT != 0
    }

    pub(super) fn in_generation(self, generation: usize) -> Self {
        Self(self.0 & !GENERATION | generation as u16 & GENERATION)
    }

    /// The generations since it was last charged.
    pub(super) fn age(self, generation: usize) -> u16 {
        (generation as u16).wrapping_sub(self.0) & GENERATION
    }

    /// Keeps an old entry from looking new once the generations have wrapped around.
    pub(super) fn with_bounded_age(self, generation: usize) -> Self {
        self.in_generation(generation.wrapping_sub(self.age(generation).min(OLDEST).into()))
    }
}
