//! The names of keys. They are a stored format, which `docs/formats.md` describes.

use std::ops::RangeInclusive;

use super::job::OwnedCharge;
use crate::request::KeyId;
use crate::store::counter_set::CounterSet;
use crate::store::error::StoreError;

pub(crate) const LAST_SLOT: u16 = 16_383;
const CONTROLS_TAG: &str = "controls";

pub(crate) struct Layout {
    prefix: String,
}

impl Layout {
    pub(crate) fn new(prefix: &str) -> Result<Self, StoreError> {
        if prefix.contains(['{', '}']) {
            let problem = "store.prefix can't hold { or }, which choose a key's slot in a cluster";
            return Err(StoreError(problem.to_owned()));
        }
        Ok(Self { prefix: prefix.to_owned() })
    }

    /// Appends a counter's name. The key's id is its hash tag, so one key's counters share a slot.
    pub(super) fn write_counter(&self, charge: &OwnedCharge, name: &mut Vec<u8>) {
        let (tier, shape) = (&charge.counters.tier.name, hex::<8>(&charge.counters.table.shape));
        let (prefix, id) = (self.prefix.as_bytes(), hex::<24>(&charge.key.to_bytes()));
        for piece in [prefix, b":v1:{", &id, b"}:", tier.as_bytes(), b":", &shape] {
            name.extend_from_slice(piece);
        }
    }

    /// A pattern for `SCAN`. Neither a prefix nor a tier's name has a character that is special there.
    pub(crate) fn counters_of(&self, set: &CounterSet) -> String {
        format!("{}:v1:{{*}}:{}:{}", self.prefix, set.tier.name, hex::encode(set.table.shape))
    }

    /// The key of the counter with this name.
    pub(crate) fn key_in(&self, name: &str) -> Option<KeyId> {
        name.strip_prefix(&self.prefix)?.strip_prefix(":v1:{")?.split_once('}')?.0.parse().ok()
    }

    pub(crate) fn controls(&self, suffix: &str) -> String {
        format!("{}:{{{CONTROLS_TAG}}}:{suffix}", self.prefix)
    }

    /// A name in one of these slots. Nothing is ever stored under it.
    pub(crate) fn probe(&self, slots: &RangeInclusive<u16>) -> String {
        let mut tags = (0..u32::MAX).map(|number| number.to_string());
        let tag = tags.find(|tag| slots.contains(&slot_of_tag(tag.as_bytes())));
        format!("{}:v1:{{{}}}:probe", self.prefix, tag.unwrap_or_default())
    }
}

pub(crate) fn slot_of(key: KeyId) -> u16 {
    slot_of_tag(&hex::<24>(&key.to_bytes()))
}

pub(crate) fn slot_of_controls() -> u16 {
    slot_of_tag(CONTROLS_TAG.as_bytes())
}

fn slot_of_tag(tag: &[u8]) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(tag) & LAST_SLOT
}

fn hex<const DIGITS: usize>(bytes: &[u8]) -> [u8; DIGITS] {
    let mut digits = [0; DIGITS];
    let _lengths_match = hex::encode_to_slice(bytes, &mut digits);
    digits
}
