//! The limit headers and errors of OpenAI's and Anthropic's APIs, which their SDKs act on.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use serde_json::json;

use super::refusal::reply;
use super::sink::HeaderSink;
use super::value::{Recurring, Text, Value};
use super::whole_seconds;
use crate::policy::{Dialect, ResponseSettings};
use crate::time::Millis;

/// An SDK sleeps for as long as it is told to, so past this it is told not to retry.
const LONGEST_RETRY: Millis = 60_000;

const fn names([limit, remaining, reset]: [&'static str; 3]) -> [HeaderName; 3] {
    [
        HeaderName::from_static(limit),
        HeaderName::from_static(remaining),
        HeaderName::from_static(reset),
    ]
}

const OPENAI_REQUESTS: [HeaderName; 3] = names([
    "x-ratelimit-limit-requests",
    "x-ratelimit-remaining-requests",
    "x-ratelimit-reset-requests",
]);
const OPENAI_TOKENS: [HeaderName; 3] =
    names(["x-ratelimit-limit-tokens", "x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens"]);
const ANTHROPIC_REQUESTS: [HeaderName; 3] = names([
    "anthropic-ratelimit-requests-limit",
    "anthropic-ratelimit-requests-remaining",
    "anthropic-ratelimit-requests-reset",
]);
const ANTHROPIC_TOKENS: [HeaderName; 3] = names([
    "anthropic-ratelimit-tokens-limit",
    "anthropic-ratelimit-tokens-remaining",
    "anthropic-ratelimit-tokens-reset",
]);

/// Where a client stands in requests, or in tokens.
pub(super) struct Figures {
    pub is_tokens: bool,
    pub limit: u64,
    pub remaining: u64,
    pub resets_at: Millis,
}

impl Figures {
    pub(super) fn write(&self, dialect: Dialect, now: Millis, headers: &mut impl HeaderSink) {
        let ([limit, remaining, reset], when) = match (dialect, self.is_tokens) {
            (Dialect::OpenAi, false) => (OPENAI_REQUESTS, span(self.resets_at, now)),
            (Dialect::OpenAi, true) => (OPENAI_TOKENS, span(self.resets_at, now)),
            (_, false) => (ANTHROPIC_REQUESTS, instant(self.resets_at)),
            (_, true) => (ANTHROPIC_TOKENS, instant(self.resets_at)),
        };
        headers.set(limit, Recurring(self.limit));
        headers.set(remaining, self.remaining);
        headers.set(reset, &when);
    }
}

/// As Go writes a duration: `20ms`, `7.66s` or `6m0s`.
fn span(until: Millis, now: Millis) -> HeaderValue {
    let (length, mut text) = (until.saturating_sub(now), Text::default());
    if (1..1000).contains(&length) {
        return text.field("", length).push("ms").header_value();
    }
    let (hours, minutes) = (length / 3_600_000, length / 60_000 % 60);
    if hours > 0 {
        text.field("", hours).push("h");
    }
    if hours + minutes > 0 {
        text.field("", minutes).push("m");
    }
    let fraction = format!(".{:03}", length % 1000);
    text.field("", length / 1000 % 60).push(fraction.trim_end_matches('0').trim_end_matches('.'));
    text.push("s").header_value()
}

/// RFC 3339, in whole seconds.
fn instant(unix: Millis) -> HeaderValue {
    let time = jiff::Timestamp::from_second(whole_seconds(unix).cast_signed());
    Text::default().push(&time.unwrap_or(jiff::Timestamp::MAX).to_string()).header_value()
}

/// `wait` is `None` where the request can never fit.
pub(super) fn write_retry(wait: Option<Millis>, headers: &mut impl HeaderSink) {
    if let Some(wait) = wait {
        headers.set(HeaderName::from_static("retry-after-ms"), wait);
    }
    if wait.is_none_or(|wait| wait > LONGEST_RETRY) {
        let name = HeaderName::from_static("x-should-retry");
        headers.set(name, &HeaderValue::from_static("false"));
    }
}

/// What ran out, where a tier refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shortage {
    Requests,
    Tokens,
    /// In a window of a day or more.
    Quota,
}

impl ResponseSettings {
    pub(crate) fn has_llm_dialect(&self) -> bool {
        self.headers.iter().any(|dialect| matches!(dialect, Dialect::OpenAi | Dialect::Anthropic))
    }

    /// With both dialects it is Anthropic's error, with the `param` and `code` of OpenAI's.
    pub(crate) fn llm_error(
        &self,
        status: StatusCode,
        shortage: Option<Shortage>,
        message: &str,
    ) -> Response<Bytes> {
        const QUOTA: &str = "insufficient_quota";
        let (kind, code) = match (status.as_u16(), shortage) {
            (500.., _) => ("server_error", None),
            (402, _) | (_, Some(Shortage::Quota)) => (QUOTA, Some(QUOTA)),
            (_, Some(Shortage::Tokens)) => ("tokens", Some("rate_limit_exceeded")),
            (_, Some(Shortage::Requests)) => ("requests", Some("rate_limit_exceeded")),
            (_, None) => ("invalid_request_error", None),
        };
        let mut body = match self.headers.contains(&Dialect::OpenAi) {
            true => json!({ "error": { "type": kind, "param": null, "code": code } }),
            false => json!({ "error": {} }),
        };
        body["error"]["message"] = message.into();
        if self.headers.contains(&Dialect::Anthropic) {
            (body["type"], body["request_id"]) = ("error".into(), json!(null));
            body["error"]["type"] = json!(match status.as_u16() {
                402 => "billing_error",
                403 => "permission_error",
                413 => "request_too_large",
                429 => "rate_limit_error",
                503 if shortage.is_some() => "overloaded_error",
                500.. => "api_error",
                _ => "invalid_request_error",
            });
        }
        reply(status, HeaderValue::from_static("application/json"), body.to_string().into())
    }
}
