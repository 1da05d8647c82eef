//! One HTTP request, as `send` in exchange.cts describes it.

use std::borrow::Cow;
use std::net::IpAddr;
use std::time::Instant;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use napi::Result;
use napi::bindgen_prelude::Buffer;
use penstock::adapter::parse_address;
use penstock::{Attrs, Decision, Peer, Request, Resolution};

use crate::packet::Packet;
use crate::reply::error;
use crate::tickets;

// As in addon.cts.
const MAY_ASK_FOR_BODY: u32 = 1;
const IS_EARLY: u32 = 2;
const HAS_BODY: u32 = 4;
/// The body is what the framework parsed, written as JSON.
const IS_BODY_PARSED: u32 = 8;
const IS_TIMED: u32 = 16;

pub struct Incoming {
    flags: u32,
    earlier: Option<Decision>,
    method: Method,
    target: String,
    peer: Peer,
    route: Option<String>,
    tier: Option<String>,
    also: Vec<String>,
    attrs: Attrs,
    headers: HeaderMap,
    body: Option<Buffer>,
    /// Where its response is to be timed.
    started: Option<Instant>,
}

impl Incoming {
    /// It also drops the tickets that the packet hands back.
    pub fn read(mut packet: Packet<'_>, body: Option<Buffer>) -> Result<Self> {
        let earlier = tickets::with(packet.number()?, |it| Decision::clone(it));
        while let ended @ 1.. = packet.number()? {
            drop(tickets::take(ended));
        }
        let flags = packet.number()?;
        let mut incoming = Self {
            flags,
            earlier,
            method: packet.text()?.parse().map_err(|_| error("the method is not valid"))?,
            target: target(packet.text()?),
            peer: peer(packet.text()?, packet.optional_text()?)?,
            route: packet.optional_text()?.map(str::to_owned),
            tier: packet.optional_text()?.map(str::to_owned),
            also: Vec::new(),
            attrs: Attrs::default(),
            headers: HeaderMap::new(),
            body,
            started: (flags & IS_TIMED != 0).then(Instant::now),
        };
        while let Some(name) = packet.optional_text()? {
            incoming.also.push(name.to_owned());
        }
        while let Some(name) = packet.optional_text()? {
            incoming.attrs = incoming.attrs.with(name, packet.text()?);
        }
        while let Some(name) = packet.optional_text()? {
            incoming.add_header(name, packet.text()?)?;
        }
        if incoming.body.is_some() {
            // The framework has undone these.
            incoming.headers.remove(CONTENT_ENCODING);
            incoming.headers.remove(TRANSFER_ENCODING);
        }
        if incoming.flags & IS_BODY_PARSED != 0 {
            let label = HeaderValue::from_static("application/json");
            incoming.headers.try_insert(CONTENT_TYPE, label).map_err(error)?;
        }
        Ok(incoming)
    }

    fn add_header(&mut self, name: &str, value: &str) -> Result<()> {
        // HTTP/2's pseudo-headers have no valid name, and no key can name them.
        let Ok(name) = name.parse::<HeaderName>() else { return Ok(()) };
        let invalid = |_| error(format!("the header {name} has a control character"));
        let value = HeaderValue::from_bytes(&as_sent(value)).map_err(invalid)?;
        self.headers.try_append(name, value).map(drop).map_err(error)
    }

    pub fn also(&self) -> Vec<&str> {
        self.also.iter().map(String::as_str).collect()
    }

    pub fn request<'a>(&'a self, also: &'a [&'a str]) -> Request<'a> {
        let mut request = Request::new(&self.method, &self.target, &self.headers, self.peer)
            .attrs(&self.attrs)
            .also(also)
            .early(self.flags & IS_EARLY != 0)
            .has_body(self.flags & HAS_BODY != 0);
        if let Some(tier) = &self.tier {
            request = request.tier(tier);
        }
        if let Some(route) = &self.route {
            request = request.route(route);
        }
        if let Some(earlier) = &self.earlier {
            request = request.after(earlier);
        }
        if let Some(body) = &self.body {
            // The framework's own limit has bounded it.
            request = request.body(body).max_body(body.len());
        }
        request
    }

    pub fn must_ask_for_body(&self, resolution: &Resolution) -> bool {
        self.flags & MAY_ASK_FOR_BODY != 0 && resolution.wants_body()
    }

    pub fn arrival(&self) -> Option<(Method, Instant)> {
        self.started.map(|started| (self.method.clone(), started))
    }
}

/// Node shows each byte of a head as one character.
fn as_sent(text: &str) -> Cow<'_, [u8]> {
    if text.is_ascii() {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match u8::try_from(character) {
            Ok(byte) => bytes.push(byte),
            Err(_) => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes.into()
}

fn target(text: &str) -> String {
    match as_sent(text) {
        Cow::Borrowed(_) => text.to_owned(),
        Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
    }
}

/// `client` is the one that the framework names.
fn peer(socket: &str, client: Option<&str>) -> Result<Peer> {
    let client = client.and_then(address).map(Peer::Client);
    (client.or_else(|| address(socket).map(Peer::Socket)))
        .ok_or_else(|| error("the client's address is not an IP address"))
}

/// Node adds the zone to a link-local address.
fn address(text: &str) -> Option<IpAddr> {
    parse_address(text).or_else(|| parse_address(text.split_once('%')?.0))
}
