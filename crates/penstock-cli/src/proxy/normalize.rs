//! Turns a request of any HTTP version into the HTTP/1.1 request that it means.
//!
//! This comes before the limiter, so that the limiter and the upstream read the same message.

use http::header::{CONTENT_LENGTH, COOKIE, HOST, TRAILER, TRANSFER_ENCODING};
use http::uri::{Authority, PathAndQuery};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, Version};
use http_body::Body;

use super::headers::{self, CHUNKED, UnknownCoding};
use super::problem::Problem;
use super::tunnel;
use crate::connection::MAX_HEAD;

const MAX_TARGET: usize = 32 * 1024;

pub fn normalize(
    request: &mut Request<impl Body>,
    address_header: &HeaderName,
) -> Result<(), Problem> {
    if request.method() == Method::CONNECT {
        return Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "CONNECT is not supported."));
    }
    settle_host(request)?;
    check_target(request)?;
    check_size(request.headers())?;
    if headers::has_hop_by_hop(request.headers()) {
        let wants_websocket = tunnel::is_handshake(request);
        let headers = request.headers_mut();
        let wants_trailers = headers::lists(headers, &http::header::TE, "trailers");
        headers::remove_hop_by_hop(headers, Some(address_header)).map_err(|UnknownCoding| {
            let detail = "The only supported transfer coding is chunked.";
            Problem::new(StatusCode::NOT_IMPLEMENTED, detail)
        })?;
        if wants_websocket {
            headers::add_websocket_upgrade(headers);
        } else if wants_trailers {
            headers::ask_for_trailers(headers);
        }
    }
    if request.version() == Version::HTTP_2 {
        join_cookies(request.headers_mut());
    }
    if !request.body().is_end_stream() {
        let version = request.version();
        frame_body(request.headers_mut(), version);
    }
    Ok(())
}

/// Leaves the target in origin form. A host in the target beats `Host` (RFC 9112, 3.2.2).
fn settle_host<B>(request: &mut Request<B>) -> Result<(), Problem> {
    const BAD_HOST: Problem = Problem::bad_request("The request's host is not valid.");
    let mut hosts = request.headers().get_all(HOST).iter();
    let host = hosts.next();
    if hosts.next().is_some() {
        return Err(Problem::bad_request("The request has more than one Host header."));
    }
    let Some(authority) = request.uri().authority().map(Authority::as_str) else {
        return match host {
            Some(host) if !is_host(host.as_bytes()) => Err(BAD_HOST),
            None if request.version() != Version::HTTP_10 => {
                Err(Problem::bad_request("The request has no Host header."))
            }
            _ => Ok(()),
        };
    };
    let host = HeaderValue::from_str(authority).ok().filter(|host| is_host(host.as_bytes()));
    let target = origin_form(request.uri());
    request.headers_mut().insert(HOST, host.ok_or(BAD_HOST)?);
    *request.uri_mut() = target.ok_or(BAD_TARGET)?.into();
    Ok(())
}

const BAD_TARGET: Problem = Problem::bad_request("The request's target is not a path.");

/// Applications build URLs from the host, so one with a `/` or `?` could change their routing.
fn is_host(host: &[u8]) -> bool {
    host.iter().all(|byte| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b'.' | b'-' | b':' | b'_' | b'[' | b']' | b'~' | b'%')
    })
}

fn origin_form(uri: &Uri) -> Option<PathAndQuery> {
    let target = uri.path_and_query()?;
    // `http://host?query` has an empty path, which `Display` writes as `/`.
    if target.as_str().starts_with('?') {
        target.to_string().parse().ok()
    } else {
        Some(target.clone())
    }
}

fn check_target<B>(request: &Request<B>) -> Result<(), Problem> {
    let target = request.uri().path_and_query().map_or("", PathAndQuery::as_str);
    if target.len() > MAX_TARGET {
        Err(Problem::new(StatusCode::URI_TOO_LONG, "The request's target is over 32 KiB long."))
    } else if target.starts_with('/') || (target == "*" && request.method() == Method::OPTIONS) {
        Ok(())
    } else {
        Err(BAD_TARGET)
    }
}

/// hyper lets a somewhat larger head through if it arrives all at once.
fn check_size(headers: &HeaderMap) -> Result<(), Problem> {
    let size: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    if size > MAX_HEAD as usize {
        let detail = "The request's headers are over 64 KiB long.";
        return Err(Problem::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, detail));
    }
    Ok(())
}

/// HTTP/2 may split `Cookie`, and HTTP/1.1 may not (RFC 9113, 8.2.3).
fn join_cookies(headers: &mut HeaderMap) {
    if headers.get_all(COOKIE).iter().nth(1).is_some() {
        let crumbs: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
        if let Ok(joined) = HeaderValue::from_bytes(&crumbs.join(&b"; "[..])) {
            headers.insert(COOKIE, joined);
        }
    }
}

/// Says so where the body needs chunks, since hyper would send a `GET` of unknown length without it.
fn frame_body(headers: &mut HeaderMap, version: Version) {
    // Only HTTP/2 can have both a length and trailers.
    if !headers.contains_key(CONTENT_LENGTH)
        || (version == Version::HTTP_2 && headers.contains_key(TRAILER))
    {
        headers.remove(CONTENT_LENGTH);
        headers.insert(TRANSFER_ENCODING, CHUNKED.clone());
    }
}
