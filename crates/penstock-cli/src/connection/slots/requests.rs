//! The slots that requests take beyond their connection's own. An ordinary one takes none.

use std::net::IpAddr;
use std::sync::Arc;

use axum::BoxError;
use bytes::Bytes;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Response, StatusCode, Version};
use http_body::Body;
use http_body_util::BodyExt;

use super::connection_slot::{ConnectionSlot, ExtraLeases};
use super::open_connection::OpenConnection;
use super::table::{Lease, NoSlot, SlotTable};
use crate::logging::warn_throttled;

/// A head is kept several times over, so one this large takes more slots.
const LARGE_HEAD: usize = 16 * 1024;
const LARGE_HEAD_SLOTS: usize = 2;
/// With this many streams at once, or a large head, an HTTP/2 connection has grown for good.
const MANY_STREAMS: usize = 32;
const GROWTH_SLOTS: usize = 3;

/// Takes slots for one connection's requests.
pub struct RequestSlots {
    table: Arc<SlotTable>,
    client: Option<IpAddr>,
    connection: Arc<OpenConnection>,
    extras: Arc<ExtraLeases>,
    /// Each stream in flight has a clone of the first, and the one in the connection's own slot
    /// has a clone of the second.
    streams: Arc<()>,
    own_slot: Arc<()>,
}

/// Lasts as long as its request's body and its response's do.
pub struct RequestSlot {
    lease: Option<Lease>,
    extras: Arc<ExtraLeases>,
    ends_connection: bool,
    _stream: [Option<Arc<()>>; 2],
}

impl RequestSlots {
    pub fn of(slot: &ConnectionSlot) -> Self {
        Self {
            table: slot.table.clone(),
            client: slot.client,
            connection: slot.connection.clone(),
            extras: slot.extras.clone(),
            streams: Arc::default(),
            own_slot: Arc::default(),
        }
    }

    /// `client_behind` names the client whose request a trusted peer passes on. Such clients are
    /// counted only while the listener is busy, which spares all other requests a shared lock.
    pub fn take<B>(
        &self,
        request: &Request<B>,
        client_behind: impl FnOnce() -> Option<IpAddr>,
    ) -> Result<Option<Arc<RequestSlot>>, NoSlot> {
        let is_stream = request.version() == Version::HTTP_2;
        let is_large = head_size(request) > LARGE_HEAD;
        let behind = (self.client.is_none() && self.table.is_busy()).then(client_behind).flatten();
        if !(is_stream || is_large || behind.is_some() || self.connection.is_leaving()) {
            return Ok(None);
        }
        let slot = self.lease(is_stream, is_large, behind);
        slot.map(|slot| Some(Arc::new(slot))).inspect_err(|&cause| self.refuse(cause, behind))
    }

    fn lease(
        &self,
        is_stream: bool,
        is_large: bool,
        behind: Option<IpAddr>,
    ) -> Result<RequestSlot, NoSlot> {
        let has_grown = is_stream && (is_large || Arc::strong_count(&self.streams) > MANY_STREAMS);
        if has_grown && self.extras.growth.get().is_none() {
            let growth = self.table.lease(GROWTH_SLOTS, self.client, GROWTH_SLOTS)?;
            let _ = self.extras.growth.set(growth);
        }
        let is_in_own_slot = !is_stream || Arc::strong_count(&self.own_slot) == 1;
        let for_head = if is_large { LARGE_HEAD_SLOTS } else { 0 };
        let in_total = usize::from(!is_in_own_slot) + for_head;
        let lease = match behind {
            Some(_) => Some(self.table.lease(in_total, behind, 1 + for_head)?),
            None if in_total > 0 => Some(self.table.lease(in_total, self.client, in_total)?),
            None => None,
        };
        Ok(RequestSlot {
            lease,
            extras: self.extras.clone(),
            ends_connection: !is_stream && self.connection.is_leaving(),
            _stream: [
                is_stream.then(|| self.streams.clone()),
                (is_stream && is_in_own_slot).then(|| self.own_slot.clone()),
            ],
        })
    }

    fn refuse(&self, cause: NoSlot, behind: Option<IpAddr>) {
        self.table.count_refusal();
        match (cause, self.client.or(behind)) {
            (NoSlot::ShareTaken, Some(client)) => {
                warn_throttled!(%client, "refusing requests: this address has too many in flight");
            }
            _ => {
                warn_throttled!("refusing requests: the listener is full");
                self.table.make_room(1);
            }
        }
        if self.client.is_some_and(|client| !self.table.tolerate_refusal(client)) {
            self.connection.abort();
        }
    }
}

fn head_size<B>(request: &Request<B>) -> usize {
    let fields = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len());
    fields.sum::<usize>() + request.uri().path_and_query().map_or(0, |target| target.as_str().len())
}

impl RequestSlot {
    /// Holds the slot until the response has been sent.
    pub fn attach<B>(mut self: Arc<Self>, mut response: Response<B>) -> Response<axum::body::Body>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            if let Some(lease) = Arc::get_mut(&mut self).and_then(|slot| slot.lease.take()) {
                let _ = self.extras.tunnel.set(lease);
            }
        } else if self.ends_connection {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response.map(|body| {
            axum::body::Body::new(body.map_err(move |error| {
                let _held_by_the_body = &self;
                error
            }))
        })
    }
}

impl NoSlot {
    /// A client's own excess is no 503, which a proxy in front would take for a fault of ours.
    pub fn into_response(self) -> Response<Bytes> {
        let (status, detail) = match self {
            Self::ShareTaken => {
                (StatusCode::TOO_MANY_REQUESTS, "This address has too many requests in flight.")
            }
            Self::Full => (StatusCode::SERVICE_UNAVAILABLE, "Too many requests are in flight."),
        };
        let mut response = penstock::adapter::problem(status, detail);
        response.headers_mut().insert(http::header::RETRY_AFTER, HeaderValue::from_static("1"));
        response
    }
}
