//! Shares a listener's capacity out among its clients.
//!
//! The unit is a slot: the descriptors and memory of one connection with one ordinary request and
//! its link to the upstream. Whatever costs more, such as a second HTTP/2 stream, takes more slots.

mod connection_slot;
mod open_connection;
mod requests;
mod table;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use ipnet::Ipv6Net;
use penstock::adapter::counted_ip;

pub use self::connection_slot::ConnectionSlot;
pub use self::requests::{RequestSlot, RequestSlots};
pub use self::table::{NoSlot, SlotLimits, SlotTable};

/// The address under which a client has its share: for IPv6, that of its prefix.
pub fn share_holder(client: IpAddr, ipv6_prefix: u8) -> IpAddr {
    match counted_ip(client) {
        IpAddr::V4(v4) => v4.into(),
        IpAddr::V6(v6) => Ipv6Net::new(v6, ipv6_prefix).map_or(v6, |net| net.network()).into(),
    }
}
