//! Envoy's `ext_authz` filter, which asks with the client's own method and headers.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, Uri};
use penstock::Limiter;

use super::described::{FORWARDED_FOR, decide, single, target};
use super::{ListedPeer, Rejection};

/// The target comes in a header, since Envoy takes some that no request line of ours may hold.
pub(super) async fn answer(
    State(limiter): State<Limiter>,
    Extension(caller): Extension<ListedPeer>,
    method: Method,
    mut headers: HeaderMap,
) -> Result<Response<Body>, Rejection> {
    let target = target(&headers, "x-original-uri")?;
    let peer = single(&headers, "x-real-ip")?.clone();
    if !is_listed(&peer, &headers) {
        headers.append(FORWARDED_FOR, peer);
    }
    let mut response = decide(&limiter, caller, &method, &target, &headers).await?;
    // Envoy drops the body and headers of a 5xx. `deploy/envoy/envoy.yaml` turns this back.
    if response.status() == StatusCode::SERVICE_UNAVAILABLE {
        *response.status_mut() = StatusCode::FAILED_DEPENDENCY;
    }
    Ok(response.map(Body::from))
}

/// For `path_prefix: /envoy`, which needs `use_remote_address`.
pub(super) async fn answer_by_path(
    State(limiter): State<Limiter>,
    Extension(caller): Extension<ListedPeer>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response<Body>, Rejection> {
    let target = uri.path_and_query().map_or("", PathAndQuery::as_str);
    let target = target.strip_prefix("/envoy").unwrap_or(target);
    Ok(decide(&limiter, caller, &method, target, &headers).await?.map(Body::from))
}

/// Envoy adds its peer to `X-Forwarded-For` only under `use_remote_address`, and writes its own
/// host's address for one on loopback.
fn is_listed(peer: &HeaderValue, headers: &HeaderMap) -> bool {
    let Some(line) = headers.get_all(FORWARDED_FOR).into_iter().next_back() else { return false };
    let last = line.as_bytes().rsplit(|&byte| byte == b',').next().map(<[u8]>::trim_ascii);
    last == Some(peer.as_bytes()) || peer == "127.0.0.1" || peer == "::1"
}
