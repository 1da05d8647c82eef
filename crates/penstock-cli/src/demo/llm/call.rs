//! One request to the stand-in, and its answer in no API's form.

use serde_json::Value;

const ANSWER: &str = "A penstock is the gated pipe that leads water from a dam to its turbines, at \
    just the rate that they can take.";

/// A request, and what the stand-in says to it.
pub(super) struct ModelCall {
    pub request: Value,
    pub id: u64,
    pub created: i64,
    /// Each with the space that follows it.
    pub words: Vec<&'static str>,
}

impl ModelCall {
    pub(super) fn read(body: &[u8]) -> Option<Self> {
        let request: Value = serde_json::from_slice(body).ok()?;
        request["model"].as_str()?;
        let caps = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
        let cap = caps.iter().find_map(|cap| request[cap].as_u64()).unwrap_or(u64::MAX);
        let words = ANSWER.split_inclusive(' ').take(cap as usize).collect();
        let (id, created) = (fastrand::u64(..), jiff::Timestamp::now().as_second());
        Some(Self { request, id, created, words })
    }

    pub(super) fn text(&self) -> String {
        self.words.concat()
    }

    pub(super) fn is_cut_short(&self) -> bool {
        self.text() != ANSWER
    }

    pub(super) fn tokens_in(&self, field: &str) -> usize {
        count_words(&self.request[field])
    }
}

/// serde_json bounds the depth.
fn count_words(value: &Value) -> usize {
    match value {
        Value::String(text) => text.split_whitespace().count(),
        Value::Array(items) => items.iter().map(count_words).sum(),
        Value::Object(fields) => fields.values().map(count_words).sum(),
        _ => 0,
    }
}

/// An event that is named after its `type`.
pub(super) fn typed(event: &Value) -> String {
    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
}
