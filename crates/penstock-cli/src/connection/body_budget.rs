//! The memory for bodies that are read before their request is decided: a total, a share of it for
//! each client, and a deadline.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use penstock::internal::Exposition;
use tokio::time::sleep;

use crate::connection::slots::share_holder;
use crate::logging::warn_throttled;

/// A body this small fits in its request's slot. So a flood of large ones never refuses a login.
const SMALL_BODY: usize = 8 * 1024;

#[derive(Clone, Copy, Debug)]
pub struct BodyLimits {
    pub total: usize,
    pub per_client: usize,
    pub deadline: Duration,
    pub ipv6_prefix: u8,
}

pub struct BodyBudget {
    limits: ArcSwap<BodyLimits>,
    reserved: Mutex<Reserved>,
}

#[derive(Default)]
struct Reserved {
    total: usize,
    by_client: HashMap<IpAddr, usize>,
    refusals: u64,
}

/// The start of a body. Its memory stays reserved for as long as any part of `bytes` lives.
pub struct ReadBody {
    pub bytes: Bytes,
    pub trailers: Option<HeaderMap>,
}

#[derive(Clone, Copy, Debug)]
pub enum BodyFault {
    Broken,
    TooSlow,
    ShareTaken,
    Full,
}

impl BodyBudget {
    pub fn new(limits: BodyLimits) -> Arc<Self> {
        Arc::new(Self { limits: ArcSwap::from_pointee(limits), reserved: Mutex::default() })
    }

    pub fn set_limits(&self, limits: BodyLimits) {
        self.limits.store(Arc::new(limits));
    }

    /// An empty reservation, which grows with what is read into it.
    pub fn reserve(self: &Arc<Self>, client: IpAddr) -> BodyReservation {
        let limits = **self.limits.load();
        let client = share_holder(client, limits.ipv6_prefix);
        BodyReservation { budget: self.clone(), limits, client, size: 0, buffer: Vec::new() }
    }

    pub fn write_metrics(&self, out: &mut Exposition) {
        let Reserved { total, refusals, .. } = *self.reserved.lock();
        out.gauge(
            "buffered_body_bytes",
            "Memory held for bodies that are read whole.",
            total as u64,
        );
        out.counter("refused_bodies_total", "Bodies refused for want of that memory.", refusals);
    }
}

pub struct BodyReservation {
    budget: Arc<BodyBudget>,
    limits: BodyLimits,
    client: IpAddr,
    size: usize,
    buffer: Vec<u8>,
}

impl BodyReservation {
    /// Reads the whole body, or until more than `limit` bytes have come.
    pub async fn read<B>(self, body: &mut B, limit: usize) -> Result<ReadBody, BodyFault>
    where
        B: Body<Data = Bytes> + Unpin,
    {
        tokio::select! {
            biased;
            () = sleep(self.limits.deadline) => Err(BodyFault::TooSlow),
            read = self.fill(body, limit) => read,
        }
    }

    async fn fill<B>(mut self, body: &mut B, limit: usize) -> Result<ReadBody, BodyFault>
    where
        B: Body<Data = Bytes> + Unpin,
    {
        let most = limit.saturating_add(1);
        // All of a declared length at once: a body is then refused before it is sent, or not at all.
        self.grow_to(usize::try_from(body.size_hint().lower()).unwrap_or(most).min(most))?;
        let mut trailers = None;
        while self.buffer.len() < most
            && let Some(frame) = body.frame().await
        {
            match frame.map_err(|_| BodyFault::Broken)?.into_data() {
                Ok(data) => {
                    let needed = self.buffer.len() + data.len();
                    if needed > self.buffer.capacity() {
                        self.grow_to(needed.max(most.min(2 * self.buffer.capacity())))?;
                    }
                    self.buffer.extend_from_slice(&data);
                }
                Err(frame) => trailers = frame.into_trailers().ok(),
            }
        }
        Ok(ReadBody { bytes: Bytes::from_owner(self), trailers })
    }

    fn grow_to(&mut self, size: usize) -> Result<(), BodyFault> {
        if size > SMALL_BODY {
            self.charge(size - self.size).inspect_err(|_| {
                let client = self.client;
                warn_throttled!(%client, "refusing bodies: too many are being read at once");
            })?;
        }
        self.buffer.reserve_exact(size - self.buffer.len());
        Ok(())
    }

    fn charge(&mut self, more: usize) -> Result<(), BodyFault> {
        let mut reserved = self.budget.reserved.lock();
        let held = reserved.by_client.get(&self.client).copied().unwrap_or(0);
        let is_share_taken = held + more > self.limits.per_client;
        if is_share_taken || reserved.total + more > self.limits.total {
            reserved.refusals += 1;
            return Err(if is_share_taken { BodyFault::ShareTaken } else { BodyFault::Full });
        }
        reserved.by_client.insert(self.client, held + more);
        reserved.total += more;
        self.size += more;
        Ok(())
    }
}

impl AsRef<[u8]> for BodyReservation {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for BodyReservation {
    fn drop(&mut self) {
        if self.size == 0 {
            return;
        }
        let mut reserved = self.budget.reserved.lock();
        reserved.total -= self.size;
        if let Entry::Occupied(mut held) = reserved.by_client.entry(self.client) {
            *held.get_mut() -= self.size;
            if *held.get() == 0 {
                held.remove();
            }
        }
    }
}

impl BodyFault {
    pub fn into_response(self) -> Response<Bytes> {
        let (status, detail) = match self {
            Self::Broken => {
                (StatusCode::BAD_REQUEST, "The request's body is malformed or incomplete.")
            }
            Self::TooSlow => {
                (StatusCode::REQUEST_TIMEOUT, "The request's body did not arrive in time.")
            }
            Self::ShareTaken => {
                (StatusCode::TOO_MANY_REQUESTS, "This address is sending too many bodies at once.")
            }
            Self::Full => {
                (StatusCode::SERVICE_UNAVAILABLE, "Too many bodies are being read at once.")
            }
        };
        let mut response = penstock::adapter::problem(status, detail);
        if matches!(self, Self::ShareTaken | Self::Full) {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

/// Middleware for routes that take a body whole. One over `limit` is left to them to refuse.
pub async fn read_first(
    State(limit): State<usize>,
    Extension(budget): Extension<Arc<BodyBudget>>,
    Extension(peer): Extension<SocketAddr>,
    mut request: Request,
    next: Next,
) -> axum::response::Response {
    match budget.reserve(peer.ip()).read(request.body_mut(), limit).await {
        Ok(read) => next.run(request.map(|_| read.bytes.into())).await,
        Err(fault) => fault.into_response().map(Into::into),
    }
}
