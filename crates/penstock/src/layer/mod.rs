//! The limiter as tower middleware.

mod body;
mod future;
mod marks;
mod request;
mod service;

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http::request::Parts;
use tower_layer::Layer;

pub use self::body::ResponseBody;
pub use self::future::ResponseFuture;
pub use self::marks::{BodyPrefix, NotServed, OwnReply, Tunnel};
pub use self::service::LimitService;
use crate::limiter::{Allowance, Caller, Decision, Limiter, Scope};
use crate::{Error, Tier};

type Hook<T> = Option<Arc<dyn Fn(&Parts) -> T + Send + Sync>>;
type RefusalHook = Arc<dyn Fn(&Parts, &Decision) -> Response<Bytes> + Send + Sync>;

/// Applies tiers to the requests of the service that it wraps.
///
/// It comes from [`Limiter::layer`] or [`TierHandle::into_layer`]. Layers stack in order: no counter
/// is charged twice for a request, and the headers show the tightest tier of them all.
/// `fallback` and `all-or-nothing` hold within one layer.
#[derive(Clone)]
pub struct LimitLayer(Options);

#[derive(Clone)]
struct Options {
    limiter: Limiter,
    scope: Scope,
    /// The connection's peer, where the layer serves one connection of the proxy.
    proxy_peer: Option<IpAddr>,
    peer_from: Hook<Option<IpAddr>>,
    skip_if: Hook<bool>,
    on_refusal: Option<RefusalHook>,
}

impl LimitLayer {
    fn new(limiter: &Limiter, scope: Scope) -> Self {
        let limiter = limiter.clone();
        Self(Options {
            limiter,
            scope,
            proxy_peer: None,
            peer_from: None,
            skip_if: None,
            on_refusal: None,
        })
    }

    pub(crate) fn for_proxy(limiter: &Limiter, peer: SocketAddr) -> Self {
        Self(Options { proxy_peer: Some(peer.ip()), ..limiter.layer().0 })
    }

    /// Lets the requests that `skip` picks pass this layer uncounted. It gives them neither limit
    /// headers nor a [`Decision`], and applies neither `clients.deny` nor bans to them.
    #[must_use]
    pub fn skip_if(self, skip: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        Self(Options { skip_if: Some(Arc::new(skip)), ..self.0 })
    }

    /// Writes the reply to every request that this layer stops; [`Decision::status`] is the status
    /// that it should have. The limit headers and `Retry-After` are added to it.
    #[must_use]
    pub fn on_refusal<B: Into<Bytes>>(
        self,
        reply: impl Fn(&Parts, &Decision) -> Response<B> + Send + Sync + 'static,
    ) -> Self {
        let hook = move |head: &Parts, decision: &Decision| reply(head, decision).map(Into::into);
        Self(Options { on_refusal: Some(Arc::new(hook)), ..self.0 })
    }

    /// Says where to find the connection's peer, for a server that supplies neither axum's
    /// `ConnectInfo<SocketAddr>` nor a [`SocketAddr`] extension. Trusted proxies are walked
    /// from there. Layers inside this one take the same peer, and `None` gets a 500.
    #[must_use]
    pub fn peer_from(
        self,
        peer: impl Fn(&Parts) -> Option<IpAddr> + Send + Sync + 'static,
    ) -> Self {
        Self(Options { peer_from: Some(Arc::new(peer)), ..self.0 })
    }
}

impl<S> Layer<S> for LimitLayer {
    type Service = LimitService<S>;

    fn layer(&self, inner: S) -> LimitService<S> {
        LimitService::new(inner, self.0.clone())
    }
}

impl fmt::Debug for LimitLayer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("LimitLayer").finish_non_exhaustive()
    }
}

/// One tier: a layer that applies it to whatever it wraps, and a way to ask it directly.
///
/// As a layer it ignores the tier's `routes` and `fallback`, and follows the rest of the policy.
#[derive(Clone, Debug)]
pub struct TierHandle {
    limiter: Limiter,
    place: usize,
}

impl TierHandle {
    /// Spends units of this tier with no HTTP request, for a job, a message or a socket.
    #[inline]
    pub fn check<'a>(
        &self,
        caller: impl Into<Caller<'a>>,
    ) -> impl Future<Output = Allowance> + Send {
        self.limiter.check(self.place, caller.into())
    }

    /// This tier as a [`LimitLayer`], whose options can then be set.
    pub fn into_layer(self) -> LimitLayer {
        LimitLayer::new(&self.limiter, Scope::Attached(self.place))
    }
}

impl<S> Layer<S> for TierHandle {
    type Service = LimitService<S>;

    fn layer(&self, inner: S) -> LimitService<S> {
        self.clone().into_layer().layer(inner)
    }
}

impl Limiter {
    /// A layer that applies every tier that isn't `manual`, each by its `routes`.
    pub fn layer(&self) -> LimitLayer {
        LimitLayer::new(self, Scope::Policy)
    }

    /// The policy's tier of this name, to attach to a route or to ask directly.
    ///
    /// # Errors
    ///
    /// Where the policy has no such tier.
    pub fn tier(&self, name: &str) -> Result<TierHandle, Error> {
        Ok(TierHandle { limiter: self.clone(), place: self.attach(name)? })
    }

    /// Adds a tier that applies only where its handle is attached. It outlives reloads.
    ///
    /// # Errors
    ///
    /// Where the tier isn't valid, or a different one has its name.
    pub fn define(&self, tier: Tier) -> Result<TierHandle, Error> {
        Ok(TierHandle { limiter: self.clone(), place: self.add_tier(tier)? })
    }
}
