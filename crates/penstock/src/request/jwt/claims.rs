//! What a token says.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde_json::Value;

use crate::time::Millis;

/// An issuer whose clock runs a little ahead would otherwise hand out tokens that don't work yet.
const NOT_BEFORE_LEEWAY: Millis = 5_000;

/// A token's payload.
pub struct TokenClaims {
    payload: Value,
    lifetime: Range<Millis>,
}

impl TokenClaims {
    /// Decodes a token's payload, without looking at its signature.
    pub(crate) fn read(token: &str) -> Option<Self> {
        let payload = Value::Object(jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?);
        let instant = |name, absent| match payload.get(name) {
            Some(seconds) => seconds.as_f64().map(|seconds| (seconds * 1000.0) as Millis),
            None => Some(absent),
        };
        let start = instant("nbf", 0)?.saturating_sub(NOT_BEFORE_LEEWAY);
        let lifetime = start..instant("exp", Millis::MAX)?;
        Some(Self { payload, lifetime })
    }

    pub(super) fn hold_at(&self, unix: Millis) -> bool {
        self.lifetime.contains(&unix)
    }

    /// Whether a claim, which may be a list, has one of the `accepted` values. None accepts all.
    pub(super) fn names_one_of(&self, claim: &str, accepted: &[String]) -> bool {
        let is_accepted = |value: &Value| accepted.iter().any(|accepted| value == accepted);
        accepted.is_empty()
            || match &self.payload[claim] {
                Value::Array(values) => values.iter().any(is_accepted),
                value => is_accepted(value),
            }
    }

    /// A text, number or boolean claim. Dots lead into objects and lists, as in `org.id` and
    /// `roles.0`, unless they are part of a name, as in `https://example.com/plan`.
    pub fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        match find(&self.payload, name)? {
            Value::String(text) if !text.is_empty() => Some(Cow::Borrowed(text)),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Some(Cow::Owned(scalar.to_string())),
            _ => None,
        }
    }
}

fn find<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    child(value, path).or_else(|| {
        let mut dots = path.rmatch_indices('.');
        dots.find_map(|(dot, _)| find(child(value, &path[..dot])?, &path[dot + 1..]))
    })
}

fn child<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    match value {
        Value::Array(items) => items.get(name.parse::<usize>().ok()?),
        _ => value.get(name),
    }
}

/// Claims are often personal data, so they stay out of logs.
impl fmt::Debug for TokenClaims {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("TokenClaims")
            .field("lifetime", &self.lifetime)
            .finish_non_exhaustive()
    }
}
