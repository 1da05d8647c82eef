//! Request lines and addresses, which every format writes alike.

use std::net::IpAddr;

use memchr::memrchr;
use penstock::adapter::parse_address;
use percent_encoding::percent_encode_byte;

const LONGEST_METHOD: usize = 32;

/// Splits `GET /path HTTP/1.1`. The version may be missing, and the target may hold spaces.
pub fn split_request(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let space = line.iter().position(|&byte| byte == b' ')?;
    let (method, rest) = line.split_at(space);
    let target = match memrchr(b' ', rest).map(|space| rest.split_at(space)) {
        Some((target, version)) if version.starts_with(b" HTTP/") => target,
        _ => rest,
    };
    Some((method, target.trim_ascii()))
}

/// Tells a request from the TLS handshakes and probes that servers log in its place.
pub fn is_request(method: &[u8], target: &[u8]) -> bool {
    let is_method = method.len() <= LONGEST_METHOD
        && method.first().is_some_and(u8::is_ascii_alphabetic)
        && method.iter().all(|&byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'));
    let has_scheme = |scheme: &[u8]| {
        target.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    };
    is_method
        && (target.starts_with(b"/")
            || target == b"*"
            || has_scheme(b"http://")
            || has_scheme(b"https://")
            || (method == b"CONNECT" && !target.is_empty()))
}

/// Appends a target as visible ASCII. Routes are compared percent-decoded, so its meaning stays.
pub fn push_target(out: &mut Vec<u8>, target: &[u8]) {
    let mut rest = target;
    while let Some(at) = rest.iter().position(|byte| !byte.is_ascii_graphic()) {
        out.extend_from_slice(&rest[..at]);
        out.extend_from_slice(percent_encode_byte(rest[at]).as_bytes());
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
}

/// The host of a whole URL, as load balancers log it.
pub fn host_in(target: &[u8]) -> Option<&[u8]> {
    let rest = target.strip_prefix(b"https://").or_else(|| target.strip_prefix(b"http://"))?;
    rest.split(|byte| b"/?#".contains(byte)).next()?.rsplit(|&byte| byte == b'@').next()
}

pub fn address(text: &[u8]) -> Option<IpAddr> {
    parse_address(str::from_utf8(text).ok()?)
}

/// The peer, and the hops before it where the log has a forwarded list in the address's place.
pub fn peer_and_hops(text: &[u8]) -> Option<(IpAddr, &[u8])> {
    if let Some(peer) = address(text) {
        return Some((peer, &[]));
    }
    let comma = memrchr(b',', text)?;
    Some((address(&text[comma + 1..])?, &text[..comma]))
}

pub fn status(text: &[u8]) -> Option<u16> {
    match *text {
        [first @ b'1'..=b'9', second @ b'0'..=b'9', third @ b'0'..=b'9'] => Some(
            [first, second, third].iter().fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0')),
        ),
        _ => None,
    }
}
