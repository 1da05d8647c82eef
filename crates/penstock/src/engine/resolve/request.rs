//! An HTTP request, as every way in describes it.

use std::fmt;

use http::{HeaderMap, Method};

use super::known_key::KnownKey;
use crate::engine::decision::Decision;
use crate::request::route::Target;
use crate::request::{Attrs, Message, Peer};

const USUAL_MAX_BODY: usize = 64 * 1024;

/// What a limiter needs to know of an HTTP request. It borrows everything.
#[derive(Clone, Copy)]
#[must_use]
pub struct Request<'a> {
    pub(in crate::engine) message: Message<'a>,
    pub(in crate::engine) body: Option<&'a [u8]>,
    pub(in crate::engine) max_body: usize,
    pub(in crate::engine) cost: Option<u32>,
    pub(in crate::engine) tier: Option<&'a str>,
    pub(in crate::engine) plan: Option<&'a str>,
    pub(in crate::engine) added: &'a [&'a str],
    pub(in crate::engine) known_keys: &'a [KnownKey<'a>],
    pub(in crate::engine) outer: Option<&'a Decision>,
    pub(in crate::engine) is_early: bool,
}

impl<'a> Request<'a> {
    /// A [`max_body`](Self::max_body) that has room for a large prompt.
    pub const MAX_PROMPT: usize = 32 << 20;

    /// `target` is the path and query exactly as the client sent them, or a whole URL. Tidying it
    /// could let a respelled path escape. `peer` is usually the connection's `IpAddr`.
    pub fn new(
        method: &'a Method,
        target: &'a str,
        headers: &'a HeaderMap,
        peer: impl Into<Peer>,
    ) -> Self {
        Self::to(method, Target::parse(target), headers, peer.into())
    }

    /// [`Request::new`] from the head of an [`http::Request`].
    pub fn from_head(head: &'a http::request::Parts, peer: impl Into<Peer>) -> Self {
        Self::to(&head.method, Target::of(&head.uri), &head.headers, peer.into())
    }

    fn to(method: &'a Method, target: Target<'a>, headers: &'a HeaderMap, peer: Peer) -> Self {
        let Target { authority: host, path, query } = target;
        let (attrs, app_route, has_body) = (None, None, false);
        let message =
            Message { method, path, query, headers, peer, host, attrs, app_route, has_body };
        Self {
            message,
            body: None,
            max_body: USUAL_MAX_BODY,
            cost: None,
            tier: None,
            plan: None,
            added: &[],
            known_keys: &[],
            outer: None,
            is_early: false,
        }
    }

    /// The path as the client sent it, where a nested router has taken its prefix off the target.
    pub fn path(mut self, path: &'a str) -> Self {
        self.message.path = path;
        self
    }

    /// The host, where neither the target nor a `Host` header names it.
    pub fn host(mut self, host: &'a str) -> Self {
        self.message.host = Some(host);
        self
    }

    /// Your router's own pattern for this request, for a `route` key part.
    pub fn route(mut self, pattern: &'a str) -> Self {
        self.message.app_route = Some(pattern);
        self
    }

    /// The values of `attr:` key parts.
    pub fn attrs(mut self, attrs: &'a Attrs) -> Self {
        self.message.attrs = Some(attrs);
        self
    }

    /// Says whether a body may follow. On HTTP/2 no header need announce one, and a request that
    /// has one must not pass for a CORS preflight.
    pub fn has_body(mut self, has_body: bool) -> Self {
        self.message.has_body = has_body;
        self
    }

    /// The body, for `body:` keys, prompts and `_method`. Of a long one, [`Self::max_body`] bytes and one more are enough.
    pub fn body(self, body: &'a [u8]) -> Self {
        Self { body: Some(body), ..self }
    }

    /// The longest body that a key is looked for in, 64 KiB unless given. A longer one gets 413.
    pub fn max_body(self, bytes: usize) -> Self {
        Self { max_body: bytes, ..self }
    }

    /// Asks for this many units in every rate tier, in place of its `costs` or its reservation. 0 counts as 1.
    pub fn cost(self, units: u32) -> Self {
        Self { cost: Some(units), ..self }
    }

    /// The client's plan, in place of `plan_from`. An override or an assigned plan beats it.
    pub fn plan(self, name: &'a str) -> Self {
        Self { plan: Some(name), ..self }
    }

    /// Applies this one tier, whatever its `routes`, in place of all that aren't `manual`.
    pub fn tier(self, name: &'a str) -> Self {
        Self { tier: Some(name), ..self }
    }

    /// Applies these tiers whatever their `routes`, beside the others. Each displaces a `fallback`
    /// tier as it would if its routes matched.
    pub fn also(self, names: &'a [&'a str]) -> Self {
        Self { added: names, ..self }
    }

    /// Gives some tiers their keys, for a request that is replayed without its secrets. Where its
    /// routes and hosts match, such a tier applies whatever its `when`, and reads no part.
    pub fn known_keys(self, keys: &'a [KnownKey<'a>]) -> Self {
        Self { known_keys: keys, ..self }
    }

    /// Says whether another decision will follow, [`after`](Self::after) this one. A tier that reads
    /// a body or an `attr:` part that isn't here yet is then left to it, and still displaces a fallback.
    pub fn early(self, is_early: bool) -> Self {
        Self { is_early, ..self }
    }

    /// Builds on an earlier decision on the same request. No counter is then charged twice, and
    /// the headers are written once, for the tiers of both. If this decision turns the request
    /// away, the earlier one settles as unserved.
    pub fn after(self, earlier: &'a Decision) -> Self {
        Self { outer: Some(earlier), ..self }
    }
}

/// Leaves out the target and the headers, which may hold secrets.
impl fmt::Debug for Request<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Request"))
            .field("method", self.message.method)
            .field("peer", &self.message.peer)
            .finish_non_exhaustive()
    }
}
