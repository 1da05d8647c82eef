//! Gateways that describe a request in headers, and pass our refusal on whole.
//!
//! Each endpoint reads only the headers that its gateway overwrites. A client can send any other,
//! and would pick its own tier with it.

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use bytes::Bytes;
use http::header::HOST;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Response};
use penstock::Limiter;
use penstock::internal::{self, Incoming, Peer};

use super::{Caller, Rejection};

pub(super) const FORWARDED_FOR: &str = "x-forwarded-for";

pub(super) async fn traefik_or_caddy(
    State(limiter): State<Limiter>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response<Body>, Rejection> {
    let mut headers = request.into_parts().0.headers;
    let (method, target) = request_line(&headers, "x-forwarded-method", "x-forwarded-uri")?;
    // Traefik's own `Host` names us. An HTTP/1.0 client may have sent none.
    match headers.remove("x-forwarded-host") {
        Some(host) => headers.insert(HOST, host),
        None => headers.remove(HOST),
    };
    Ok(judge(&limiter, caller, &method, &target, &headers).await?.map(Body::from))
}

pub(super) async fn envoy(
    State(limiter): State<Limiter>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response<Body>, Rejection> {
    let (head, _) = request.into_parts();
    let target = head.uri.path_and_query().map_or("", PathAndQuery::as_str);
    let target = target.strip_prefix("/envoy").unwrap_or(target);
    Ok(judge(&limiter, caller, &head.method, target, &head.headers).await?.map(Body::from))
}

/// The refusal, or an empty 200 with the limit headers.
pub(super) async fn judge(
    limiter: &Limiter,
    Caller(caller): Caller,
    method: &Method,
    target: &str,
    headers: &HeaderMap,
) -> Result<Response<Bytes>, Rejection> {
    // Without it, all clients would silently share the gateway's counter.
    if !headers.contains_key(FORWARDED_FOR) {
        return Err(not_set_once(FORWARDED_FOR));
    }
    let request = Incoming::new(method, target, headers, Peer::TrustedHop(caller));
    Ok(internal::reply(&*internal::decide(limiter, &request).await))
}

/// The client's method and target, from the two headers that carry them.
pub(super) fn request_line(
    headers: &HeaderMap,
    method_header: &str,
    target_header: &str,
) -> Result<(Method, String), Rejection> {
    let method = Method::from_bytes(single(headers, method_header)?.as_bytes())
        .map_err(|_| Rejection::malformed(format!("`{method_header}` is not an HTTP method")))?;
    let target = String::from_utf8_lossy(single(headers, target_header)?.as_bytes());
    Ok((method, target.into_owned()))
}

pub(super) fn single<'h>(headers: &'h HeaderMap, name: &str) -> Result<&'h HeaderValue, Rejection> {
    let mut values = headers.get_all(name).into_iter();
    match (values.next(), values.next()) {
        (Some(value), None) if !value.is_empty() => Ok(value),
        _ => Err(not_set_once(name)),
    }
}

fn not_set_once(header: &str) -> Rejection {
    Rejection::malformed(format!("the gateway must set `{header}`, once"))
}
