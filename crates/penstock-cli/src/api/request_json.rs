//! A request, described in JSON.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU32;

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use penstock::{Attrs, Request};
use serde::Deserialize;
use serde_json::Value;

use super::Rejection;

const MOST_HEADER_LINES: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RequestJson {
    method: String,
    path: String,
    ip: String,
    headers: Option<BTreeMap<String, Value>>,
    attrs: Option<BTreeMap<String, Value>>,
    cost: Option<NonZeroU32>,
    tier: Option<String>,
    peek: Option<bool>,
}

pub struct DescribedRequest {
    method: Method,
    target: String,
    peer: IpAddr,
    headers: HeaderMap,
    attrs: Attrs,
    cost: Option<u32>,
    pub tier: Option<String>,
    pub is_peek: bool,
}

impl RequestJson {
    pub fn checked(self) -> Result<DescribedRequest, Rejection> {
        let method = Method::from_bytes(self.method.to_ascii_uppercase().as_bytes())
            .map_err(|_| Rejection::malformed("`method` is not an HTTP method"))?;
        let peer = penstock::adapter::parse_address(&self.ip)
            .ok_or_else(|| Rejection::malformed("`ip` is not an IP address"))?;
        if !is_target(&self.path) {
            return Err(Rejection::malformed("`path` must start with `/`"));
        }
        let headers = header_map(self.headers.unwrap_or_default())?;
        let attrs = attrs(self.attrs.unwrap_or_default())?;

        let cost = self.cost.map(NonZeroU32::get);
        let (tier, is_peek) = (self.tier, self.peek.unwrap_or(false));
        Ok(DescribedRequest {
            method,
            target: self.path,
            peer,
            headers,
            attrs,
            cost,
            tier,
            is_peek,
        })
    }
}

impl DescribedRequest {
    pub fn request(&self) -> Request<'_> {
        let request = Request::new(&self.method, &self.target, &self.headers, self.peer);
        let request = self.tier.as_ref().map_or(request, |tier| request.tier(tier));
        self.cost.map_or(request, |cost| request.cost(cost)).attrs(&self.attrs)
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
