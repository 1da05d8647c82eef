//! Extensions through which the proxy and the layer tell each other things.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::limiter::Permit;

/// On a request: its body, or one byte more of it than a `body:` key may read.
#[derive(Clone)]
pub struct BodyPrefix(pub Bytes);

/// On a response: Penstock wrote it, so it needs our CORS headers.
#[derive(Clone, Copy, Debug)]
pub struct OwnReply;

/// On a response: nothing reached the application, so `count` tiers give their units back.
#[derive(Clone, Copy, Debug)]
pub struct NotServed;

/// On a response that switches protocols: the request's concurrency slots are held until the
/// last clone of this is dropped.
#[derive(Clone, Debug, Default)]
pub struct Tunnel(Arc<OnceLock<Permit>>);

impl Tunnel {
    /// Gives the permit back if the tunnel has one already.
    pub(super) fn hold(&self, permit: Permit) -> Permit {
        self.0.set(permit).err().unwrap_or_default()
    }
}
