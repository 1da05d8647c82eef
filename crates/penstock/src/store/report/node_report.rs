use sha2::{Digest, Sha256};

use crate::policy::Settings;
use crate::time::Millis;

/// One of the nodes that share a Redis and a prefix.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeReport {
    /// Its host's name, a slash and its process's id.
    pub name: String,
    /// Its version of Penstock.
    pub version: String,
    /// A digest of what it enforces. Nodes of one version have the same where that is the same.
    pub policy: String,
    /// When it last noted its presence, as it does every minute, in milliseconds since 1970.
    pub last_seen: u64,
    /// Whether it has missed a turn at that.
    pub is_silent: bool,
    /// Its [`Status::problems`](crate::operator::Status::problems) at that time.
    pub problems: Vec<String>,
    /// False for a `serve` that has only an admin listener.
    pub decides: bool,
    /// Whether it is the one that was asked.
    pub is_this_one: bool,
}

impl NodeReport {
    pub(crate) fn of_this_process(settings: &Settings, now: Millis) -> Self {
        Self {
            name: process_name(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            policy: policy_digest(settings),
            last_seen: now,
            is_silent: false,
            problems: Vec::new(),
            decides: true,
            is_this_one: true,
        }
    }
}

pub(crate) fn process_name() -> String {
    let host = (std::fs::read_to_string("/proc/sys/kernel/hostname").ok())
        .or_else(|| ["HOSTNAME", "COMPUTERNAME"].iter().find_map(|it| std::env::var(it).ok()));
    format!("{}/{}", host.as_deref().map_or("", str::trim), std::process::id())
}

/// It leaves out what may differ with a node's place, such as the proxies that it trusts.
pub(crate) fn policy_digest(settings: &Settings) -> String {
    let Settings { tiers, stacking, routing, exempt, clients, .. } = settings;
    let routes = &exempt.routes;
    let rules = format!("{:?}", (tiers, stacking, routing, routes, clients.ipv6_prefix));
    let mut digest = Sha256::new_with_prefix(rules);
    // There may be very many, and this is quicker than printing them.
    for networks in [exempt.addresses.networks(), clients.deny.networks()] {
        digest.update((networks.len() as u64).to_be_bytes());
        for network in networks {
            let bits = match network.addr() {
                std::net::IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
                std::net::IpAddr::V6(address) => address.octets(),
            };
            digest.update(bits);
            digest.update([network.prefix_len()]);
        }
    }
    hex::encode(&digest.finalize()[..4])
}
