//! The client's address behind trusted proxies.

pub(super) mod forwarded;

use std::net::IpAddr;

use http::HeaderMap;

use self::forwarded::{X_FORWARDED_FOR, has_forwarding_header, hops};
use super::settings::ClientSettings;

/// Whether it is an address that a proxy on the same machine or network would have.
pub fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            // RFC 6598's range, where clusters and overlay networks put their machines.
            let is_shared = v4.octets()[0] == 100 && v4.octets()[1] >> 6 == 1;
            v4.is_loopback() || v4.is_private() || v4.is_link_local() || is_shared
        }
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local(),
    }
}

/// Who handed us a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Peer {
    /// The other end of a connection, whose address header counts if the policy trusts it.
    Socket(IpAddr),
    /// A gateway, which has put its own peer last in `X-Forwarded-For`.
    TrustedHop(IpAddr),
    /// The client itself. No header is read.
    Client(IpAddr),
}

impl From<IpAddr> for Peer {
    fn from(socket: IpAddr) -> Self {
        Self::Socket(socket)
    }
}

/// The address that a request is counted under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ClientAddress {
    pub address: IpAddr,
    /// False where the address is that of a proxy: the walk ended at a bad entry, or at a private
    /// peer that isn't trusted and has forwarded the request. The client then earns nothing from
    /// the address, neither an exemption nor a higher limit.
    pub is_known: bool,
}

impl ClientAddress {
    pub fn resolve(peer: Peer, headers: &HeaderMap, settings: &ClientSettings) -> Self {
        match peer {
            Peer::Socket(address) if settings.trusts(address) => {
                Self::behind_proxy(address, headers, settings)
            }
            Peer::Socket(address) => {
                let address = address.to_canonical();
                let is_proxy = is_private(address) && has_forwarding_header(headers, settings);
                Self { address, is_known: !is_proxy }
            }
            Peer::Client(address) => Self::at(address),
            Peer::TrustedHop(gateway) => Self::behind_gateway(gateway, headers, settings),
        }
    }

    pub fn is_private(&self) -> bool {
        is_private(self.address)
    }

    fn at(address: IpAddr) -> Self {
        Self { address: address.to_canonical(), is_known: true }
    }

    fn behind_proxy(proxy: IpAddr, headers: &HeaderMap, settings: &ClientSettings) -> Self {
        let mut listed = hops(headers, &settings.address_header).peekable();
        match listed.peek() {
            Some(_) => Self::at(proxy).walk(listed, 0, settings),
            // It may have named its client in a header other than the one that is read.
            None => Self { is_known: !has_forwarding_header(headers, settings), ..Self::at(proxy) },
        }
    }

    fn behind_gateway(gateway: IpAddr, headers: &HeaderMap, settings: &ClientSettings) -> Self {
        let mut listed = hops(headers, &X_FORWARDED_FOR);
        match listed.next().flatten().map(Self::at) {
            None => Self { is_known: false, ..Self::at(gateway) },
            Some(peer) if settings.address_header == X_FORWARDED_FOR => {
                peer.walk(listed, 1, settings)
            }
            Some(peer) => match peer.walk(hops(headers, &settings.address_header), 1, settings) {
                client if client == peer => peer.unless_forwarding(listed),
                client => client,
            },
        }
    }

    /// Steps from `self`, which is `passed` hops away, to the first hop that isn't trusted.
    fn walk(
        mut self,
        mut hops: impl Iterator<Item = Option<IpAddr>>,
        mut passed: usize,
        settings: &ClientSettings,
    ) -> Self {
        while passed < usize::from(settings.trusted_hops)
            || settings.trusted_proxies.contains(self.address)
        {
            match hops.next() {
                Some(Some(address)) => self.address = address,
                Some(None) => return Self { is_known: false, ..self },
                None => return self,
            }
            passed += 1;
        }
        self.unless_forwarding(hops)
    }

    /// `beyond` holds the hops that this one lists before itself, which nobody vouches for.
    fn unless_forwarding(self, mut beyond: impl Iterator<Item = Option<IpAddr>>) -> Self {
        // Some gateways name their peer twice.
        let is_proxy = self.is_private() && beyond.any(|hop| hop != Some(self.address));
        Self { is_known: !is_proxy, ..self }
    }
}

impl ClientSettings {
    /// Whether the forwarding headers that this peer sends are believed.
    pub fn trusts(&self, peer: IpAddr) -> bool {
        self.trusted_hops > 0 || self.trusted_proxies.contains(peer)
    }

    pub(crate) fn trusts_nobody(&self) -> bool {
        self.trusted_hops == 0 && self.trusted_proxies.is_empty()
    }
}
