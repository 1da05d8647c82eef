//! The client's address behind trusted proxies.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderName};

use super::forwarded::hops;
use crate::policy::ClientSettings;

static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// Reads an address as proxies write one: perhaps with a port or brackets, perhaps IPv4-mapped.
#[inline]
pub fn parse_address(text: &str) -> Option<IpAddr> {
    text.parse().map(IpAddr::V4).ok().or_else(|| parse_rarer_address(text))
}

fn parse_rarer_address(text: &str) -> Option<IpAddr> {
    let text = text.trim();
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let address = bare.parse().or_else(|_| text.parse::<SocketAddr>().map(|socket| socket.ip()));
    address.ok().map(|address: IpAddr| address.to_canonical())
}

/// Who handed us a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// The other end of a connection, whose address header counts if the policy trusts it.
    Socket(IpAddr),
    /// A gateway, which has put its own peer last in `X-Forwarded-For`.
    TrustedHop(IpAddr),
    /// The client itself. No header is read.
    Client(IpAddr),
}

/// The address that a request is counted under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Client {
    pub address: IpAddr,
    /// False where a bad entry ended the walk at a proxy, whose exemption isn't the client's.
    pub is_known: bool,
}

impl Client {
    #[inline]
    pub fn resolve(peer: Peer, headers: &HeaderMap, settings: &ClientSettings) -> Self {
        match peer {
            Peer::Socket(address) if settings.trusts(address) => {
                Self::at(address).walk(hops(headers, &settings.address_header), 0, settings)
            }
            Peer::Socket(address) | Peer::Client(address) => Self::at(address),
            Peer::TrustedHop(gateway) => Self::behind_gateway(gateway, headers, settings),
        }
    }

    #[inline]
    fn at(address: IpAddr) -> Self {
        Self { address: address.to_canonical(), is_known: true }
    }

    fn behind_gateway(gateway: IpAddr, headers: &HeaderMap, settings: &ClientSettings) -> Self {
        let mut listed = hops(headers, &X_FORWARDED_FOR);
        match listed.next().flatten().map(Self::at) {
            None => Self { is_known: false, ..Self::at(gateway) },
            Some(peer) if settings.address_header == X_FORWARDED_FOR => {
                peer.walk(listed, 1, settings)
            }
            Some(peer) => peer.walk(hops(headers, &settings.address_header), 1, settings),
        }
    }

    /// Steps from `self`, which is `passed` hops away, to the first hop that isn't trusted.
    fn walk(
        mut self,
        mut hops: impl Iterator<Item = Option<IpAddr>>,
        mut passed: usize,
        settings: &ClientSettings,
    ) -> Self {
        while passed < settings.trusted_hops.into()
            || settings.trusted_proxies.contains(self.address)
        {
            match hops.next() {
                Some(Some(address)) => self.address = address,
                Some(None) => return Self { is_known: false, ..self },
                None => break,
            }
            passed += 1;
        }
        self
    }
}

impl ClientSettings {
    /// Whether the forwarding headers that this peer sends are believed.
    #[inline]
    pub fn trusts(&self, peer: IpAddr) -> bool {
        self.trusted_hops > 0 || self.trusted_proxies.contains(peer)
    }

    #[inline]
    pub(crate) fn trusts_nobody(&self) -> bool {
        self.trusted_hops == 0 && self.trusted_proxies.is_empty()
    }
}
