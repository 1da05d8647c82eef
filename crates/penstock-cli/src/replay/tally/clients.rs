//! Requests and refusals by the client's address, and by its network.

use std::net::{IpAddr, Ipv6Addr};

use hashbrown::HashMap;
use ipnet::IpNet;

use super::key_counts::KeyCounts;

/// Each client is an IPv6 network, or an IPv4 address in its mapped form.
pub struct Clients {
    ipv6_mask: u128,
    requests: KeyCounts<Ipv6Addr>,
    refusals: HashMap<Ipv6Addr, u64>,
}

#[derive(Default)]
pub struct NetworkTally {
    pub requests: u64,
    pub refused: u64,
    pub clients: usize,
}

impl Clients {
    pub fn new(ipv6_prefix: u8) -> Self {
        let ipv6_mask = !u128::MAX.checked_shr(ipv6_prefix.into()).unwrap_or(0);
        Self { ipv6_mask, requests: KeyCounts::default(), refusals: HashMap::new() }
    }

    pub fn count(&mut self, address: IpAddr, is_refused: bool) {
        let client = match penstock::adapter::counted_ip(address) {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & self.ipv6_mask),
        };
        self.requests.add(client);
        if is_refused {
            *self.refusals.entry(client).or_default() += 1;
        }
    }

    pub fn all(&mut self) -> usize {
        self.requests.counts().len()
    }

    pub fn refused(&self) -> usize {
        self.refusals.len()
    }

    /// As the key part `network` has them: a /24, or a /48 in IPv6.
    pub fn networks(&mut self) -> HashMap<IpNet, NetworkTally> {
        let ipv6_length = self.ipv6_mask.count_ones().min(48) as u8;
        let mut networks: HashMap<IpNet, NetworkTally> = HashMap::new();
        for (client, requests) in self.requests.counts() {
            let address = client.to_canonical();
            let length = if address.is_ipv4() { 24 } else { ipv6_length };
            let tally = networks.entry(IpNet::new_assert(address, length).trunc()).or_default();
            tally.requests += requests;
            tally.refused += self.refusals.get(client).unwrap_or(&0);
            tally.clients += 1;
        }
        networks
    }
}
