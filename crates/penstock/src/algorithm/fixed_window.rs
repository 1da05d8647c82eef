use super::{Meter, Quota};
use crate::time::Millis;

/// A window opens at a key's first charge, and every unit comes back when it ends.
///
/// Packed, so that a table entry with its key takes 24 bytes.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed)]
pub(crate) struct FixedWindow {
    used: u32,
    /// Seven little-endian bytes, which leaves the entry one for its flags.
    end: [u8; 7],
}

impl FixedWindow {
    #[inline]
    fn end(&self) -> Millis {
        let mut bytes = [0; 8];
        bytes[..7].copy_from_slice(&self.end);
        Millis::from_le_bytes(bytes)
    }
}

impl Meter for FixedWindow {
    #[inline]
    fn advance(&mut self, _: Quota, now: Millis) {
        if now >= self.end() {
            *self = Self::default();
        }
    }

    #[inline]
    fn used(&self, _: Quota) -> u32 {
        self.used
    }

    #[inline]
    fn falls_to(&self, _: u32, _: Quota, _: Millis) -> Millis {
        self.end()
    }

    #[inline]
    fn spend(&mut self, cost: u32, quota: Quota, now: Millis) -> Millis {
        // A window whose every charge was refunded never opened.
        if self.used == 0 {
            self.end.copy_from_slice(&(now + quota.window).to_le_bytes()[..7]);
        }
        self.used = self.used.saturating_add(cost);
        self.end()
    }

    fn refund(&mut self, cost: u32, mark: Millis, _: Quota, _: Millis) {
        if mark == self.end() {
            self.used = self.used.saturating_sub(cost);
        }
    }

    #[inline]
    fn expires_at(&self) -> Millis {
        if self.used == 0 { 0 } else { self.end() }
    }
}
