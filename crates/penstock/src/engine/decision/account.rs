//! How far one charge has been settled. A handler, a reader and the allowance may each settle it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Open,
    /// The application has given these units, but the response may yet overrule them.
    Noted(u32),
    /// The store has these units, for want of the real ones.
    Presumed(u32),
    Final(u32),
}

impl Stage {
    /// What the store has been told.
    pub(crate) fn settled(self) -> Option<u32> {
        match self {
            Self::Presumed(units) | Self::Final(units) => Some(units),
            Self::Open | Self::Noted(_) => None,
        }
    }

    pub(crate) fn noted(self) -> Option<u32> {
        match self {
            Self::Noted(units) => Some(units),
            _ => None,
        }
    }

    fn pack(self) -> u64 {
        let (tag, units) = match self {
            Self::Open => (0_u64, 0),
            Self::Noted(units) => (1, units),
            Self::Presumed(units) => (2, units),
            Self::Final(units) => (3, units),
        };
        tag << 32 | u64::from(units)
    }

    fn unpack(bits: u64) -> Self {
        match (bits >> 32 & 3, bits as u32) {
            (0, _) => Self::Open,
            (1, units) => Self::Noted(units),
            (2, units) => Self::Presumed(units),
            (_, units) => Self::Final(units),
        }
    }
}

const HAS_READER: u64 = 1 << 34;
const HAS_REPORT: u64 = 1 << 35;

#[derive(Default)]
pub(crate) struct Account(AtomicU64);

impl Account {
    pub(crate) fn stage(&self) -> Stage {
        Stage::unpack(self.0.load(Relaxed))
    }

    /// False where another thread has moved it on from `old`.
    pub(crate) fn advance(&self, old: Stage, new: Stage) -> bool {
        let moved = |bits| {
            (Stage::unpack(bits) == old).then(|| bits & (HAS_READER | HAS_REPORT) | new.pack())
        };
        self.0.fetch_update(Relaxed, Relaxed, moved).is_ok()
    }

    /// Whether it is a reader's to settle, and no longer the allowance's.
    pub(crate) fn has_reader(&self) -> bool {
        self.0.load(Relaxed) & HAS_READER != 0
    }

    /// False where it has one already.
    pub(crate) fn take_for_reader(&self) -> bool {
        self.0.fetch_or(HAS_READER, Relaxed) & HAS_READER == 0
    }

    /// False where the application has reported before.
    pub(crate) fn take_report(&self) -> bool {
        self.0.fetch_or(HAS_REPORT, Relaxed) & HAS_REPORT == 0
    }
}

impl Clone for Account {
    fn clone(&self) -> Self {
        Self(self.0.load(Relaxed).into())
    }
}
