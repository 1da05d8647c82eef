//! `POST /v1/check`: a request described in JSON, and all that its caller needs to reply to it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use penstock::internal::{self, Incoming, Peer};
use penstock::{Attrs, Decision, Limiter, TierDecision};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Rejection;

/// Well above the head of any request that a server would take.
pub(super) const LARGEST_QUESTION: usize = 256 * 1024;
const MOST_HEADER_LINES: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Question {
    method: String,
    path: String,
    ip: String,
    headers: Option<BTreeMap<String, Value>>,
    attrs: Option<BTreeMap<String, Value>>,
    cost: Option<NonZeroU32>,
}

#[derive(Serialize)]
pub(super) struct Answer {
    allowed: bool,
    status: u16,
    headers: BTreeMap<String, String>,
    body: String,
    tiers: Vec<Standing>,
}

#[derive(Serialize)]
struct Standing {
    name: String,
    limit: u32,
    remaining: u32,
    /// Seconds until units next come back.
    reset: u128,
    refused: bool,
    shadow: bool,
}

pub(super) async fn answer(
    State(limiter): State<Limiter>,
    question: Result<Json<Question>, JsonRejection>,
) -> Result<Json<Answer>, Rejection> {
    let Json(question) = question?;
    let method = Method::from_bytes(question.method.to_ascii_uppercase().as_bytes())
        .map_err(|_| Rejection::malformed("`method` is not an HTTP method"))?;
    let peer = internal::parse_address(&question.ip)
        .ok_or_else(|| Rejection::malformed("`ip` is not an IP address"))?;
    if !is_target(&question.path) {
        return Err(Rejection::malformed("`path` must start with `/`"));
    }
    let headers = header_map(question.headers.unwrap_or_default())?;
    let attrs = attrs(question.attrs.unwrap_or_default())?;

    let mut request = Incoming::new(&method, &question.path, &headers, Peer::Socket(peer));
    (request.attrs, request.cost) = (Some(&attrs), question.cost.map(NonZeroU32::get));
    Ok(Json(Answer::of(&*internal::decide(&limiter, &request).await)))
}

impl From<JsonRejection> for Rejection {
    fn from(rejection: JsonRejection) -> Self {
        match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => {
                Self(rejection.status(), format!("the body may have {LARGEST_QUESTION} bytes"))
            }
            StatusCode::UNPROCESSABLE_ENTITY => Self::malformed(rejection.body_text()),
            status => Self(status, rejection.body_text()),
        }
    }
}

/// Servers also hand their applications `*` and whole URLs.
fn is_target(path: &str) -> bool {
    path.starts_with('/') || path == "*" || path.contains("://")
}

fn header_map(given: BTreeMap<String, Value>) -> Result<HeaderMap, Rejection> {
    let mut headers = HeaderMap::new();
    for (name, lines) in given {
        let fault = |fault| Rejection::malformed(format!("`headers`: {name:?} {fault}"));
        // Node lists HTTP/2's pseudo-headers among the others.
        let name = match name.as_str() {
            ":authority" => http::header::HOST,
            ":method" | ":path" | ":scheme" | ":protocol" => continue,
            name => HeaderName::try_from(name).map_err(|_| fault("is not a header name"))?,
        };
        let lines = if let Value::Array(lines) = lines { lines } else { vec![lines] };
        for line in lines.into_iter().filter(|line| !line.is_null()) {
            if headers.len() == MOST_HEADER_LINES {
                let cause = format!("`headers` may have {MOST_HEADER_LINES} lines");
                return Err(Rejection::malformed(cause));
            }
            let value = text(line).and_then(|line| HeaderValue::from_bytes(line.as_bytes()).ok());
            headers
                .append(&name, value.ok_or_else(|| fault("must be one line of text, or a list"))?);
        }
    }
    Ok(headers)
}

fn attrs(given: BTreeMap<String, Value>) -> Result<Attrs, Rejection> {
    let present = given.into_iter().filter(|(_, value)| !value.is_null());
    let as_text = |(name, value): (String, Value)| match text(value) {
        Some(value) => Ok((name, value)),
        None => Err(Rejection::malformed(format!("`attrs`: {name:?} must be text or a number"))),
    };
    present.map(as_text).collect()
}

fn text(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl Answer {
    fn of(decision: &Decision) -> Self {
        let (head, body) = internal::reply(decision).into_parts();
        let joined = |name: &HeaderName| {
            let lines = head.headers.get_all(name).into_iter();
            let lines: Vec<_> =
                lines.map(|line| String::from_utf8_lossy(line.as_bytes())).collect();
            (name.to_string(), lines.join(", "))
        };
        Self {
            allowed: decision.is_allowed(),
            status: head.status.as_u16(),
            headers: head.headers.keys().map(joined).collect(),
            body: String::from_utf8_lossy(&body).into_owned(),
            tiers: decision.tiers().iter().map(Standing::of).collect(),
        }
    }
}

impl Standing {
    fn of(tier: &TierDecision) -> Self {
        Self {
            name: tier.name().to_owned(),
            limit: tier.limit(),
            remaining: tier.remaining(),
            reset: tier.reset_after().as_millis().div_ceil(1000),
            refused: tier.is_refused(),
            shadow: tier.is_shadow(),
        }
    }
}
