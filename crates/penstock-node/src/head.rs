//! An HTTP request's head, from the one string that carries it.

use std::net::IpAddr;

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use napi::Result;
use penstock::Peer;
use penstock::adapter::parse_address;

use crate::reply::error;

pub struct Head {
    pub method: Method,
    pub target: String,
    pub peer: Peer,
    pub headers: HeaderMap,
}

impl Head {
    /// Its lines are the method, the target, the peer, the client that the framework names, and
    /// then a name and a value for each of `header_count` headers.
    pub fn parse(text: String, header_count: usize) -> Result<Self> {
        let text = as_sent(text);
        let mut lines = text.split(|&byte| byte == b'\n');
        let mut line = || lines.next().unwrap_or_default();
        let method = Method::from_bytes(line()).map_err(|_| error("the method is not valid"))?;
        let target = String::from_utf8_lossy(line()).into_owned();
        let (peer, client) = (address(line()), address(line()));
        let peer = (client.map(Peer::Client).or(peer.map(Peer::Socket)))
            .ok_or_else(|| error("the client's address is not an IP address"))?;
        let mut headers = HeaderMap::try_with_capacity(header_count).map_err(error)?;
        for _ in 0..header_count {
            let (name, value) = (HeaderName::from_bytes(line()), line());
            // HTTP/2's pseudo-headers have no valid name, and no key can name them.
            let Ok(name) = name else { continue };
            let invalid = |_| error(format!("the header {name} has a control character"));
            let value = HeaderValue::from_bytes(value).map_err(invalid)?;
            headers.try_append(name, value).map_err(error)?;
        }
        match lines.next() {
            None => Ok(Self { method, target, peer, headers }),
            Some(_) => Err(error("the URL, the address or a header has a line break")),
        }
    }
}

/// Node shows each byte of a head as one character.
fn as_sent(text: String) -> Vec<u8> {
    if text.is_ascii() {
        return text.into_bytes();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match u8::try_from(character) {
            Ok(byte) => bytes.push(byte),
            Err(_) => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

/// Node adds the zone to a link-local address.
fn address(text: &[u8]) -> Option<IpAddr> {
    let address = text.split(|&byte| byte == b'%').next().filter(|it| !it.is_empty())?;
    parse_address(str::from_utf8(address).ok()?)
}
