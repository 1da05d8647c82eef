//! Traefik and Caddy, which pass our refusal on whole.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use http::header::HOST;
use http::{HeaderMap, Response, StatusCode};
use penstock::Limiter;

use super::described::{decide, method, target};
use super::{ListedPeer, Rejection};

const FORWARDED_HOST: &str = "x-forwarded-host";

pub(super) async fn answer(
    State(limiter): State<Limiter>,
    Extension(caller): Extension<ListedPeer>,
    mut headers: HeaderMap,
) -> Result<Response<Body>, Rejection> {
    let method = method(&headers, "x-forwarded-method")?;
    let target = target(&headers, "x-forwarded-uri")?;
    // Traefik's own `Host` names us. An HTTP/1.0 client may have sent none.
    match headers.remove(FORWARDED_HOST) {
        Some(host) => headers.insert(HOST, host),
        None => headers.remove(HOST),
    };
    Ok(decide(&limiter, caller, &method, &target, &headers).await?.map(Body::from))
}

/// Traefik tells us the real host only once the request's `X-Forwarded-Host` is removed. The
/// application gets it back from our answer.
pub(super) async fn traefik(
    limiter: State<Limiter>,
    caller: Extension<ListedPeer>,
    headers: HeaderMap,
) -> Result<Response<Body>, Rejection> {
    let host = headers.get(FORWARDED_HOST).cloned();
    let mut response = answer(limiter, caller, headers).await?;
    if let (StatusCode::OK, Some(host)) = (response.status(), host) {
        response.headers_mut().insert(FORWARDED_HOST, host);
    }
    Ok(response)
}

/// Caddy's `forward_auth` drops the headers of a 2xx, and lets a Caddyfile handle any other status.
pub(super) async fn caddy(
    limiter: State<Limiter>,
    caller: Extension<ListedPeer>,
    headers: HeaderMap,
) -> Result<Response<Body>, Rejection> {
    let mut response = answer(limiter, caller, headers).await?;
    if response.status() == StatusCode::OK {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
    }
    Ok(response)
}
