//! The handle on a running policy.

use std::any::Any;
use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock, Weak};

use arc_swap::ArcSwap;
use http::HeaderMap;
use parking_lot::Mutex;

use super::core::Core;
use super::rules::{Rules, Setup};
use crate::metrics::Exposition;
use crate::policy::{Policy, StoreSettings};
use crate::request::{ClientAddress, Peer, Tokens};

/// Enforces one [`Policy`]. Clones are cheap, and share their counters.
#[derive(Clone)]
pub struct Limiter(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub core: Arc<Core>,
    /// As the store was opened.
    pub store_settings: StoreSettings,
    /// Swapped whole, so that no request sees half of a reload.
    pub rules: ArcSwap<Rules>,
    /// Held while `rules` is replaced.
    pub setup: Mutex<Setup>,
    pub attachment: OnceLock<Box<dyn Any + Send + Sync>>,
}

/// A limiter that this does not keep alive.
pub(crate) struct WeakLimiter(Weak<Inner>);

impl WeakLimiter {
    pub(crate) fn upgrade(&self) -> Option<Limiter> {
        self.0.upgrade().map(Limiter)
    }
}

impl Limiter {
    /// Every metric, in the Prometheus text format.
    pub fn metrics(&self) -> String {
        let (core, policy) = (self.core(), self.policy());
        let prefix = &policy.settings.metrics.prefix;
        let mut lines = Exposition::new(prefix);
        lines.gauge("waiting_requests", "Requests held in a line.", core.lines.waiting() as u64);
        core.metrics.render(prefix, &core.store.stats())
            + &self.reaction_metrics(prefix)
            + &lines.finish()
    }

    /// The policy in force, with the tiers that were defined in code.
    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.0.rules.load().policy)
    }

    /// Whether the policy believes the forwarding headers that this peer sends.
    pub fn trusts(&self, peer: IpAddr) -> bool {
        self.0.rules.load().settings().clients.trusts(peer)
    }

    /// The client that a trusted proxy names in these headers, unless it names only proxies.
    pub fn forwarded_client(&self, peer: IpAddr, headers: &HeaderMap) -> Option<IpAddr> {
        let rules = self.0.rules.load();
        let clients = &rules.settings().clients;
        let client = ClientAddress::resolve(Peer::Socket(peer), headers, clients).address;
        (client != peer && !clients.trusted_proxies.contains(client)).then_some(client)
    }

    /// Removes each field whose name differs from a keyed header's only in punctuation, such as
    /// `X_API_Key`. Some applications take it for the keyed one, so a request that has one gets 400.
    pub fn remove_lookalike_headers(&self, headers: &mut HeaderMap) {
        self.0.rules.load().keyed_headers.remove_lookalikes(headers);
    }

    pub(crate) fn downgrade(&self) -> WeakLimiter {
        WeakLimiter(Arc::downgrade(&self.0))
    }

    /// What `operations` keeps for this limiter, under one type that the engine need not know.
    pub(crate) fn attachment<T: Any + Default + Send + Sync>(&self) -> &T {
        let attached = self.0.attachment.get_or_init(|| Box::new(T::default()));
        attached.downcast_ref().unwrap_or_else(|| unreachable!("only one type is ever attached"))
    }

    pub(crate) fn tokens(&self) -> Tokens {
        self.0.rules.load().tokens.clone()
    }

    pub(crate) fn core(&self) -> &Core {
        &self.0.core
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Limiter").finish_non_exhaustive()
    }
}
