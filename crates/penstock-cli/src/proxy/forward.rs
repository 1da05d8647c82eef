//! Passes a request on, and brings the response back.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::time::Duration;

use http::header::{CONNECTION, HOST, UPGRADE};
use http::{HeaderValue, Request, Response, StatusCode, Version};
use http_body::Body;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;

use super::client::Client;
use super::download::Download;
use super::failure::ForwardError;
use super::headers;
use super::headers::UnknownCoding;
use super::retry_head::RetryHead;
use super::upload::Upload;
use super::upstream::{ChosenLink, Link, Login, SendError, condition, pool};
use crate::config::UpstreamHost;
use crate::connection::slots::share_holder;
use crate::logging::warn_throttled;

/// Servers close idle connections after as little as two seconds. A request that can't be repeated
/// must not cross such a close on the wire, so it takes only a link that was in use just now.
const FRESH: Duration = Duration::from_secs(1);

/// `sender` is the client behind any trusted proxies, to whom a failure is put down.
/// The request is boxed, since each future that it passes through would otherwise hold a copy.
pub async fn forward(
    client: &Client,
    sender: IpAddr,
    mut request: Box<Request<Upload>>,
) -> Result<Response<Download>, ForwardError> {
    let version = request.version();
    let (settings, fields) = (&client.settings, request.headers_mut());
    let is_multiplexed = client.is_trusted || version == Version::HTTP_2;
    let login = client.logins.login_of(fields, is_multiplexed, &settings.address_header);
    client.add_forwarding(fields);
    let is_handshake = request.headers().contains_key(UPGRADE);
    if settings.wants_trailers && !is_handshake {
        headers::ask_for_trailers(request.headers_mut());
    }
    let upgrade = is_handshake.then(|| hyper::upgrade::on(&mut *request));
    let sender = share_holder(sender, settings.ipv6_prefix);
    let (response, link) = exchange(client, login, sender, request).await?;
    condition::note_response();
    let ends_connection = version != Version::HTTP_2 && link.is_upload_cut_short(&response);
    let mut response = relay(response, link, upgrade)?;
    if ends_connection {
        // A client that isn't told would send its next request into the close.
        response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
    }
    Ok(response)
}

async fn exchange(
    client: &Client,
    login: Option<Login>,
    address: IpAddr,
    mut request: Box<Request<Upload>>,
) -> Result<(Response<Incoming>, Box<Link>), ForwardError> {
    let settings = &*client.settings;
    let is_repeatable = request.method().is_safe() && request.body().is_end_stream();
    let version = std::mem::replace(request.version_mut(), Version::HTTP_11);
    // Only HTTP/1.0 may leave it out.
    let lacks_host = version == Version::HTTP_10 && !request.headers().contains_key(HOST);
    let names_upstream = settings.upstream_host == UpstreamHost::Upstream || lacks_host;
    let mut max_idle_time = if is_repeatable { pool::MAX_IDLE_TIME } else { FRESH };
    let mut was_sent = false;
    loop {
        let kept = login.and_then(|login| client.logins.take(login));
        let route =
            match kept.and_then(|(upstream, link)| settings.upstreams.resume(upstream, link)) {
                Some(route) => Ok(route),
                None => settings.upstreams.route(address, max_idle_time, !was_sent).await,
            };
        let ChosenLink { upstream, mut link, is_reused, now, probe, has_fallback } = route
            .map_err(|error| ForwardError::Unreachable {
                timed_out: error.kind() == ErrorKind::TimedOut,
                was_sent,
            })?;
        if names_upstream {
            request.headers_mut().insert(HOST, upstream.authority.clone());
        }
        // A client should not pay for our trying an upstream that we doubt.
        let has_second_chance = probe.is_some() && has_fallback;
        let retry = (is_repeatable && !was_sent && (is_reused || has_second_chance))
            .then(|| RetryHead::of(&request));
        let wait = upstream.health.as_deref().map(|health| {
            let upload = Upload::begin(&mut request);
            let since = move || upload.as_ref().map_or(now, |it| it.upstream_silent_since());
            health.begin_wait(address, settings.upstream_timeout, since)
        });
        let error = match link.send(*request, now, settings.upstream_timeout).await {
            Ok(response) => {
                upstream.health.as_deref().inspect(|health| health.answered());
                if let Some(login) = login {
                    client.logins.keep(login, upstream.id, &mut link, &response);
                }
                return Ok((response, link));
            }
            Err(error) => error,
        };
        drop(wait);
        request = match (error, retry) {
            (SendError::Unsent(request), _) if is_reused => request,
            (SendError::Failed(error), Some(retry)) if is_reused && !error.is_parse() => {
                // A new link, which no close can cross.
                (was_sent, max_idle_time) = (true, Duration::ZERO);
                retry.into_request()
            }
            (error, retry) => {
                let failure = ForwardError::report(error, upstream.name(), was_sent);
                // On a link that had idled, it may have been an ordinary close.
                if let Some(health) = upstream.health.as_deref().filter(|_| !is_reused)
                    && matches!(
                        failure,
                        ForwardError::BadResponse | ForwardError::Unreachable { .. }
                    )
                {
                    health.bad_response(address);
                }
                (was_sent, max_idle_time) = (true, FRESH);
                retry.filter(|_| has_second_chance).ok_or(failure)?.into_request()
            }
        };
    }
}

fn relay(
    mut response: Response<Incoming>,
    mut link: Box<Link>,
    upgrade: Option<OnUpgrade>,
) -> Result<Response<Download>, ForwardError> {
    let is_switching = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    let is_websocket = is_switching && headers::lists(response.headers(), &UPGRADE, "websocket");
    if let Err(UnknownCoding) = headers::remove_hop_by_hop(response.headers_mut(), None) {
        warn_throttled!("an upstream used a transfer coding other than chunked");
        return Err(ForwardError::BadResponse);
    }
    *response.version_mut() = Version::HTTP_11;
    // Node stops reading HTTP from a socket that asked to upgrade, even if the answer was no.
    link.is_reusable &= upgrade.is_none();
    match upgrade {
        _ if !is_switching => Ok(response.map(|body| Download::relay(body, link))),
        Some(client) if is_websocket => {
            headers::add_websocket_upgrade(response.headers_mut());
            Ok(response.map(|_| Download::Tunnel(Some((client, link)))))
        }
        _ => {
            warn_throttled!("an upstream switched to a protocol that was not asked for");
            Err(ForwardError::BadResponse)
        }
    }
}
