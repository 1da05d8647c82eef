//! An entry as the state file holds it. This is a stored format, which `docs/formats.md` describes.

use bytes::{Buf, BufMut};

use super::retention::{EntryKind, Retention};
use crate::algorithm::Saved;
use crate::request::KeyId;
use crate::time::Moment;

/// With one more record and its tier's name, a batch still fits a page of 64 KiB.
const BATCH_BYTES: usize = 60_000;

const BLOCK: u8 = 1;
const REFUSED: u8 = 2;
const OWN_LIMIT: u8 = 4;

/// One table's records, as they are written.
pub(super) struct Batches {
    pub now: Moment,
    pub batches: Vec<Vec<u8>>,
    pub records: usize,
    /// Whether any record is more than a removal.
    pub has_entries: bool,
    /// Whether some changes went unnoted, and are missing.
    pub has_gaps: bool,
}

impl Batches {
    pub(super) fn new(now: Moment) -> Self {
        Self { now, batches: Vec::new(), records: 0, has_entries: false, has_gaps: false }
    }

    /// Without an entry, the record removes the key's.
    pub(super) fn push(
        &mut self,
        key: KeyId,
        part: EntryKind,
        entry: Option<(Retention, &impl Saved)>,
    ) {
        let mut out = self.batches.pop_if(|last| last.len() < BATCH_BYTES).unwrap_or_default();
        let retention = entry.map(|(retention, _)| retention).unwrap_or_default();
        out.put_slice(&key.to_bytes());
        out.put_u8(
            u8::from(part == EntryKind::Block) * BLOCK
                + u8::from(retention.is_refused()) * REFUSED
                + u8::from(retention.has_own_limit()) * OWN_LIMIT,
        );
        out.put_u16(0);
        if let Some((_, state)) = entry {
            let start = out.len();
            state.save(self.now.wall_offset(), &mut out);
            // The longest state is a sliding window's log, of under 3 KB.
            let length = (out.len() - start) as u16;
            out[start - 2..start].copy_from_slice(&length.to_be_bytes());
            self.has_entries = true;
        }
        self.records += 1;
        self.batches.push(out);
    }
}

#[derive(Clone, Copy)]
pub(super) struct SavedEntry<'a> {
    pub key: KeyId,
    pub part: EntryKind,
    pub retention: Retention,
    state: &'a [u8],
}

impl<'a> SavedEntry<'a> {
    /// Takes the first record off a batch. `None` is a malformed one.
    pub(super) fn take(batch: &mut &'a [u8]) -> Option<Self> {
        let key = KeyId::from_bytes(batch.split_off(..12)?.try_into().ok()?);
        let (marks, length) = (batch.try_get_u8().ok()?, batch.try_get_u16().ok()?);
        Some(Self {
            key,
            part: if marks & BLOCK == 0 { EntryKind::Meter } else { EntryKind::Block },
            retention: Retention::new(marks & REFUSED != 0, marks & OWN_LIMIT != 0),
            state: batch.split_off(..usize::from(length))?,
        })
    }

    /// `Some(None)` is a removal, and `None` a malformed state.
    pub(super) fn state<S: Saved>(mut self, now: Moment) -> Option<Option<S>> {
        if self.state.is_empty() {
            return Some(None);
        }
        S::restore(&mut self.state, -now.wall_offset()).filter(|_| self.state.is_empty()).map(Some)
    }
}
