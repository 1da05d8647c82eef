//! `json:FIELD`: the last value of one field.

use super::amount::{self, FoundAmount};
use super::json::Fields;

pub(super) struct JsonField {
    pub path: Vec<String>,
    last: Option<u64>,
    /// Whether `[DONE]` has followed it.
    is_over: bool,
}

impl JsonField {
    pub(super) fn new(path: &[String]) -> Self {
        Self { path: path.to_vec(), last: None, is_over: false }
    }

    pub(super) fn found(&self) -> FoundAmount {
        self.last.map_or(
            FoundAmount::Nothing,
            if self.is_over { FoundAmount::Final } else { FoundAmount::SoFar },
        )
    }
}

impl Fields for JsonField {
    /// How many names of the path lead here, or `None` off the path.
    type Place = Option<u8>;
    const ROOT: Option<u8> = Some(0);

    fn member(&mut self, parent: Option<u8>, name: &[u8]) -> Option<u8> {
        let steps = parent?;
        (self.path.get(usize::from(steps))?.as_bytes() == name).then_some(steps + 1)
    }

    /// Some APIs quote their large numbers.
    fn text(&mut self, place: Option<u8>, start: &[u8], _: u64) {
        self.word(place, start);
    }

    fn word(&mut self, place: Option<u8>, written: &[u8]) {
        self.is_over = place == Self::ROOT && written == b"DONE";
        if place.map(usize::from) == Some(self.path.len()) {
            self.last = amount::parse(written).or(self.last);
        }
    }
}
