//! `[clients]` and `[exempt]`.

use http::HeaderName;

use crate::policy::parse::kind::{Kind, number, parsed};
use crate::policy::parse::{Shape, Table};
use crate::policy::settings::{ClientSettings, ExemptSettings};
use crate::request::{AddressSet, parse_network};

pub(super) fn read(table: &mut Table<'_, '_>) -> ClientSettings {
    let mut clients = ClientSettings::default();
    let help = "Addresses and CIDRs that get 403, even where exempt.";
    clients.deny = addresses(table, "deny", help).unwrap_or_default();
    let help = "Addresses and CIDRs of the proxies whose address header is believed.";
    clients.trusted_proxies = addresses(table, "trusted_proxies", help).unwrap_or_default();
    let help = "Instead of trusted_proxies: how many proxies stand in front. Safe only where \
                nothing else can reach Penstock.";
    table.set(&mut clients.trusted_hops, "trusted_hops", number(0..=32), help);

    let header = Kind::new(Shape::Text, |text| {
        HeaderName::try_from(text)
            .map_err(|_| "this is not a header's name; write one such as \"x-real-ip\"".to_owned())
    });
    let help = "Where trusted proxies put the client's address: x-forwarded-for (the default), \
                forwarded, or a header that holds one address.";
    table.set(&mut clients.address_header, "address_header", header, help);
    let help = "IPv6 clients are counted per network of this many bits. Default: 56.";
    table.set(&mut clients.ipv6_prefix, "ipv6_prefix", number(1..=128), help);

    if clients.trusted_hops > 0 && !clients.trusted_proxies.is_empty() {
        table.refuse("trusted_hops", "trusted_proxies is set too; keep one, and the list is safer");
    }
    clients
}

pub(super) fn exempt(table: &mut Table<'_, '_>) -> ExemptSettings {
    let help = "Addresses and CIDRs that skip every tier.";
    let addresses = addresses(table, "addresses", help).unwrap_or_default();
    let routes = table.list("routes", parsed(), "Route patterns that skip every tier.");
    ExemptSettings { addresses, routes: routes.unwrap_or_default() }
}

pub fn addresses(
    table: &mut Table<'_, '_>,
    key: &'static str,
    help: &'static str,
) -> Option<AddressSet> {
    table.list(key, Kind::new(Shape::Text, parse_network), help).map(AddressSet::from_iter)
}
