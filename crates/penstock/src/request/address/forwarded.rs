//! The hops that forwarding headers list, nearest first.
//!
//! Everything is read from the right, so that nothing a client put on the left, such as an open
//! quote, can change how a proxy's own entry is read.

use std::net::{IpAddr, Ipv6Addr};

use http::{HeaderMap, HeaderName, header::FORWARDED};

use crate::request::network::parse_address;
use crate::request::settings::ClientSettings;

pub(super) static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// Whether any header says that the request was passed on for someone else.
pub(crate) fn has_forwarding_header(headers: &HeaderMap, settings: &ClientSettings) -> bool {
    headers.keys().any(|name| is_forwarding_header(name.as_str(), settings))
}

pub(crate) fn is_forwarding_header(name: &str, settings: &ClientSettings) -> bool {
    name.starts_with("x-forwarded-")
        || is_of_a_cdn(name)
        || matches!(name, "forwarded" | "via" | "x-real-ip")
        || name == settings.address_header.as_str()
}

fn is_of_a_cdn(name: &str) -> bool {
    name.ends_with("-client-ip") || name == "cf-connecting-ip"
}

/// Whether `sender`, which a proxy has named as its client, says that it has a client of its own.
pub(crate) fn forwards_for_another(
    sender: IpAddr,
    headers: &HeaderMap,
    settings: &ClientSettings,
) -> bool {
    let is_other = |hop: &Option<IpAddr>| *hop != Some(sender);
    let lists_more =
        |name: &HeaderName| hops(headers, name).skip_while(is_other).any(|hop| is_other(&hop));
    // These outlast a proxy that overwrites `X-Forwarded-For`.
    let of_a_cdn = headers.keys().filter(|name| is_of_a_cdn(name.as_str()));
    let mut named = of_a_cdn.flat_map(|name| hops(headers, name)).flatten();
    lists_more(&X_FORWARDED_FOR)
        || lists_more(&settings.address_header)
        || named.any(|address| address != sender && !settings.trusted_proxies.contains(address))
}

/// One item for each entry across all the header's lines; `None` where it is no address.
pub(super) fn hops<'h>(
    headers: &'h HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = Option<IpAddr>> + use<'h> {
    let is_rfc_7239 = name == FORWARDED;
    let always_has_port = name.as_str() == "cloudfront-viewer-address";
    let lines = headers.get_all(name).into_iter().rev();
    lines.flat_map(|line| split_from_right(line.as_bytes(), b',')).map(move |entry| {
        let node = if is_rfc_7239 { for_parameter(entry)? } else { entry };
        let node = str::from_utf8(node).ok()?;
        match always_has_port {
            true => before_port(node).or_else(|| parse_address(node)),
            false => parse_address(node).or_else(|| before_port(node)),
        }
    })
}

/// An IPv6 address that has a port but no brackets. A short port can pass for its last group.
fn before_port(node: &str) -> Option<IpAddr> {
    let (address, port) = node.trim().rsplit_once(':')?;
    port.parse::<u16>().ok()?;
    Some(address.parse::<Ipv6Addr>().ok()?.to_canonical())
}

fn for_parameter(element: &[u8]) -> Option<&[u8]> {
    let mut values = split_from_right(element, b';').filter_map(|pair| {
        let (name, value) = pair.trim_ascii().split_at_checked(4)?;
        name.eq_ignore_ascii_case(b"for=").then_some(value)
    });
    let value = values.next().filter(|_| values.next().is_none())?;
    Some(value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(value))
}

/// Splits at each `separator` outside a quoted string.
fn split_from_right(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let mut quoted = false;
        let cut = (0..text.len()).rev().find(|&index| {
            // Going left, a quote closes the string unless a backslash escapes it.
            if text[index] == b'"' && !(quoted && text[..index].ends_with(b"\\")) {
                quoted = !quoted;
            }
            text[index] == separator && !quoted
        });
        rest = cut.map(|cut| &text[..cut]);
        Some(&text[cut.map_or(0, |cut| cut + 1)..])
    })
}
