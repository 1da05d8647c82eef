//! The other end of one connection, under one version of the policy.

use std::net::IpAddr;
use std::sync::Arc;

use http::{HeaderMap, HeaderValue};
use penstock::Limiter;

use super::headers;
use super::settings::{Proxy, ProxySettings};
use super::upstream::Logins;
use crate::connection::body_budget::BodyBudget;

pub(super) struct Client {
    pub version: u64,
    pub limiter: Limiter,
    pub settings: Arc<ProxySettings>,
    pub bodies: Arc<BodyBudget>,
    pub peer: IpAddr,
    /// The peer as `X-Forwarded-For` names it.
    address: HeaderValue,
    pub is_trusted: bool,
    pub is_tls: bool,
    pub logins: Logins,
}

impl Client {
    pub fn new(proxy: &Proxy, bodies: Arc<BodyBudget>, peer: IpAddr, is_tls: bool) -> Arc<Self> {
        let address = HeaderValue::try_from(peer.to_string());
        Arc::new(Self {
            version: proxy.version(),
            limiter: proxy.limiter.clone(),
            settings: proxy.settings.load_full(),
            bodies,
            peer,
            address: address.unwrap_or(HeaderValue::from_static("unknown")),
            is_trusted: proxy.limiter.trusts(peer),
            is_tls,
            logins: Logins::default(),
        })
    }

    /// Keeps what a trusted peer said about who asked, and nothing that another did.
    pub fn add_forwarding(&self, fields: &mut HeaderMap) {
        let mut chain = self.address.clone();
        if self.is_trusted {
            chain = headers::extend_chain(fields, chain);
        } else {
            headers::remove_forwarding(fields, &self.settings.address_header);
        }
        headers::add_forwarding(fields, chain, self.is_tls);
    }
}
