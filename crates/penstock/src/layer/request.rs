//! Reads what the limiter needs out of an `http` request.

use std::net::{IpAddr, SocketAddr};
use std::sync::Once;

use bytes::Bytes;
use http::request::Parts;
use http::{Response, StatusCode};

use super::{BodyPrefix, Options};
use crate::client::{Attrs, Incoming, Peer};
use crate::limiter::{Decision, Stack};
use crate::response::problem;
use crate::route::Target;

const NO_PEER: &str = "The rate limiter can't tell the client's address. With axum, serve \
    `app.into_make_service_with_connect_info::<SocketAddr>()`. With another server, put the \
    peer's `SocketAddr` in the request's extensions, or call `LimitLayer::peer_from`.";

/// What an outer layer's `peer_from` found. The layers inside it must count the same client.
#[derive(Clone, Copy)]
struct FoundPeer(IpAddr);

impl Options {
    #[inline]
    pub(super) fn peer(&self, head: &mut Parts) -> Option<IpAddr> {
        match (self.proxy_peer, &self.peer_from) {
            (Some(peer), _) => Some(peer),
            (None, Some(peer_from)) => {
                let peer = peer_from(head)?;
                head.extensions.insert(FoundPeer(peer));
                Some(peer)
            }
            (None, None) => match head.extensions.get() {
                Some(&FoundPeer(peer)) => Some(peer),
                None => connect_info(head).or_else(|| head.extensions.get()).map(SocketAddr::ip),
            },
        }
    }

    #[inline]
    pub(super) fn stack<'h>(&self, head: &'h Parts) -> Stack<'h> {
        let outer = self.proxy_peer.map_or_else(|| head.extensions.get::<Decision>(), |_| None);
        Stack { scope: self.scope, outer }
    }

    #[inline]
    pub(super) fn incoming<'h>(
        &self,
        head: &'h Parts,
        peer: IpAddr,
        streams_body: bool,
    ) -> Incoming<'h> {
        let mut request =
            Incoming::to(&head.method, Target::of(&head.uri), &head.headers, Peer::Socket(peer));
        request.streams_body = streams_body;
        if self.proxy_peer.is_some() {
            request.body = head.extensions.get::<BodyPrefix>().map(|prefix| &prefix.0[..]);
            return request;
        }
        request.attrs = head.extensions.get::<Attrs>();
        #[cfg(feature = "axum")]
        {
            // A nested router sees the path without its prefix.
            if let Some(original) = head.extensions.get::<axum::extract::OriginalUri>() {
                request.path = original.path();
            }
            let matched = head.extensions.get::<axum::extract::MatchedPath>();
            request.app_route = matched.map(axum::extract::MatchedPath::as_str);
        }
        request
    }
}

#[cfg(feature = "axum")]
#[inline]
fn connect_info(head: &Parts) -> Option<&SocketAddr> {
    use axum::extract::connect_info::{ConnectInfo, MockConnectInfo};

    let real = head.extensions.get::<ConnectInfo<SocketAddr>>().map(|info| &info.0);
    real.or_else(|| head.extensions.get::<MockConnectInfo<SocketAddr>>().map(|mock| &mock.0))
}

#[cfg(not(feature = "axum"))]
fn connect_info(_: &Parts) -> Option<&SocketAddr> {
    None
}

/// Letting the request through would switch the limits off unnoticed.
#[cold]
pub(super) fn missing_peer() -> Response<Bytes> {
    static LOGGED: Once = Once::new();
    LOGGED.call_once(|| tracing::error!("{NO_PEER}"));
    problem(StatusCode::INTERNAL_SERVER_ERROR, NO_PEER)
}
