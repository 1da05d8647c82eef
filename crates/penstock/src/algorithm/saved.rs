//! A counter's state as bytes. This is a stored format, which `docs/formats.md` describes.

use bytes::{Buf, BufMut};

use crate::time::Millis;

const INSTANT_BYTES: usize = 6;

/// Both ways, `shift` is added to each instant, which moves it to the other side's timeline.
pub(crate) trait Saved: Sized {
    /// Leaves out what only requests in flight need.
    fn save(&self, shift: i64, out: &mut Vec<u8>);

    /// `None` where [`Self::save`] can't have written these bytes.
    fn restore(bytes: &mut &[u8], shift: i64) -> Option<Self>;
}

pub(super) fn put_instant(out: &mut Vec<u8>, instant: Millis, shift: i64) {
    let last = (1 << (8 * INSTANT_BYTES)) - 1;
    out.put_uint(instant.saturating_add_signed(shift).min(last), INSTANT_BYTES);
}

pub(super) fn get_instant(bytes: &mut &[u8], shift: i64) -> Option<Millis> {
    Some(bytes.try_get_uint(INSTANT_BYTES).ok()?.saturating_add_signed(shift))
}
