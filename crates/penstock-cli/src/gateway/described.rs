//! A request as a gateway describes it in headers.
//!
//! Each endpoint reads only the headers that its gateway overwrites. A client can send any other,
//! and would pick its own tier with it.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response};
use penstock::{Allowance, Limiter, Peer, Request};

use super::{ListedPeer, Rejection, rejections};

pub(super) const FORWARDED_FOR: &str = "x-forwarded-for";

/// The refusal, or an empty 200 with the limit headers.
pub(super) async fn decide(
    limiter: &Limiter,
    ListedPeer(caller): ListedPeer,
    method: &Method,
    target: &str,
    headers: &HeaderMap,
) -> Result<Response<Bytes>, Rejection> {
    // Without it, all clients would silently share the gateway's counter.
    if !headers.contains_key(FORWARDED_FOR) {
        return Err(not_set_once(FORWARDED_FOR));
    }
    let request = Request::new(method, target, headers, Peer::TrustedHop(caller));
    Ok(admit(limiter, &request).await.reply())
}

/// The question stays open while its request waits, and a caller that closes it spends nothing.
pub(super) async fn admit(limiter: &Limiter, request: &Request<'_>) -> Allowance {
    let admission = limiter.resolve(request).await.admit();
    admission.wait(|| limiter.try_resolve(request), tokio::time::sleep).await
}

/// The client's method, from the header that carries it.
pub(super) fn method(headers: &HeaderMap, name: &str) -> Result<Method, Rejection> {
    Method::from_bytes(single(headers, name)?.as_bytes())
        .map_err(|_| rejections::malformed(format!("`{name}` is not an HTTP method")))
}

/// The client's target, from the header that carries it.
pub(super) fn target(headers: &HeaderMap, name: &str) -> Result<String, Rejection> {
    Ok(String::from_utf8_lossy(single(headers, name)?.as_bytes()).into_owned())
}

pub(super) fn single<'h>(headers: &'h HeaderMap, name: &str) -> Result<&'h HeaderValue, Rejection> {
    let mut values = headers.get_all(name).into_iter();
    match (values.next(), values.next()) {
        (Some(value), None) if !value.is_empty() => Ok(value),
        _ => Err(not_set_once(name)),
    }
}

fn not_set_once(header: &str) -> Rejection {
    rejections::malformed(format!("the gateway must set `{header}`, once"))
}
