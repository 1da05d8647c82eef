//! nginx's `auth_request`, which takes only 401 and 403 for a refusal and drops its body.
//! `deploy/nginx/penstock-front.conf` builds the real reply out of our headers.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use penstock::Limiter;

use super::described::{FORWARDED_FOR, decide, method, single, target};
use super::{ListedPeer, Rejection};

const STATUS: HeaderName = HeaderName::from_static("x-penstock-status");
const TYPE: HeaderName = HeaderName::from_static("x-penstock-type");
const BODY: HeaderName = HeaderName::from_static("x-penstock-body");

pub(super) async fn answer(
    State(limiter): State<Limiter>,
    Extension(caller): Extension<ListedPeer>,
    mut headers: HeaderMap,
) -> Result<Response<Body>, Rejection> {
    let method = method(&headers, "x-original-method")?;
    let target = target(&headers, "x-original-uri")?;
    // nginx leaves the client's list as it is, so its peer is added here as the others add theirs.
    let peer = single(&headers, "x-real-ip")?.clone();
    headers.append(FORWARDED_FOR, peer);

    let (mut head, body) = decide(&limiter, caller, &method, &target, &headers).await?.into_parts();
    if head.status != StatusCode::OK {
        head.headers.insert(STATUS, head.status.as_u16().into());
        let media_type = head.headers.remove(CONTENT_TYPE);
        head.headers.extend(media_type.map(|media_type| (TYPE, media_type)));
        head.headers.extend(on_one_line(&body).map(|body| (BODY, body)));
        head.status = StatusCode::FORBIDDEN;
    }
    // nginx reads no body here, and keeps a connection alive only if there was none to read.
    head.headers.insert(CONTENT_LENGTH, 0.into());
    Ok(Response::from_parts(head, Body::empty()))
}

/// A header can't hold line breaks. In JSON and HTML a space means the same.
fn on_one_line(body: &[u8]) -> Option<HeaderValue> {
    let line = body.iter().map(|&byte| if byte.is_ascii_control() { b' ' } else { byte });
    HeaderValue::from_bytes(line.collect::<Vec<_>>().trim_ascii()).ok()
}
