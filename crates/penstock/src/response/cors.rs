//! What a browser needs before it lets a page read our replies and headers.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, CONTENT_LENGTH, ORIGIN, TRANSFER_ENCODING, VARY,
};
use http::{HeaderMap, HeaderValue, Method};

use super::sink::HeaderSink;
use super::value::Text;
use crate::policy::ResponseSettings;
use crate::request::Message;

/// The `Access-Control-Allow-Origin` that a request has earned, if its origin is listed.
pub(crate) fn allowed_origin(
    settings: &ResponseSettings,
    request: &HeaderMap,
) -> Option<HeaderValue> {
    if settings.cors_origins.is_empty() {
        return None;
    }
    let origin = request.get(ORIGIN)?;
    let lists = |text: &[u8]| {
        settings.cors_origins.iter().any(|listed| listed.as_bytes().eq_ignore_ascii_case(text))
    };
    match origin.as_bytes() {
        named if lists(named) => Some(origin.clone()),
        _ => lists(b"*").then_some(HeaderValue::from_static("*")),
    }
}

/// A request with a body could do real work, so it is no preflight whatever it says.
pub(crate) fn is_preflight(request: &Message<'_>) -> bool {
    let headers = request.headers;
    request.method == Method::OPTIONS
        && headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
        && !request.has_body
        && !headers.contains_key(TRANSFER_ENCODING)
        && headers.get_all(CONTENT_LENGTH).iter().all(|length| length == "0")
}

/// For a reply of our own. The application grants access to its replies itself.
pub(crate) fn allow(origin: &HeaderValue, headers: &mut impl HeaderSink) {
    headers.set(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    if origin != "*" {
        headers.set(ACCESS_CONTROL_ALLOW_CREDENTIALS, &HeaderValue::from_static("true"));
    }
}

pub(crate) fn expose(settings: &ResponseSettings, headers: &mut impl HeaderSink) {
    let mut fields = Text::default();
    for dialect in &settings.headers {
        fields.item().push(dialect.field_list());
    }
    if settings.has_llm_dialect() {
        fields.item().push("retry-after-ms, x-should-retry");
    }
    headers.add(ACCESS_CONTROL_EXPOSE_HEADERS, fields.item().push("Retry-After"));
    if !headers.has(VARY, "origin") {
        headers.add(VARY, &HeaderValue::from_static("Origin"));
    }
}
