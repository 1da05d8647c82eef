//! Puts logged requests to the production limiter, on the log's time.

use anyhow::Result;
use bytes::BytesMut;
use http::header::{ACCESS_CONTROL_REQUEST_METHOD, COOKIE, ORIGIN};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use penstock::{Attrs, Peer, Policy, Request};
use smallvec::SmallVec;

use super::entry::Entry;
use super::lane::{Lane, Turn};
use super::log::Extra;
use super::scope::{FORWARDED_FOR, REFUSED_BY, Scope};
use crate::logging::counter_list;
use crate::numbers::Millis;

pub struct Player<'a> {
    policy: Policy,
    scope: &'a Scope,
    lanes: Vec<Lane<'a>>,
    headers: HeaderMap,
    /// Header values are cut from this, which spares each its own allocation.
    arena: BytesMut,
}

/// What an entry's extras hold besides headers.
#[derive(Default)]
struct Logged<'e> {
    host: Option<&'e str>,
    attrs: Attrs,
    counters: Option<&'e str>,
}

impl<'a> Player<'a> {
    /// `policy` is the one that the scope replays, perhaps with other limits.
    pub fn new(policy: Policy, scope: &'a Scope) -> Self {
        Self { policy, scope, lanes: Vec::new(), headers: HeaderMap::new(), arena: BytesMut::new() }
    }

    /// Puts one request to its lane's limiter. `watch` sees it, and any that were held until now.
    pub fn play(
        &mut self,
        entry: &Entry<'_>,
        watch: impl FnMut(&Entry<'_>, Turn<'_>) -> Result<()>,
    ) -> Result<()> {
        let lane = usize::from(entry.lane);
        while self.lanes.len() <= lane {
            self.lanes.push(Lane::new(self.policy.clone(), self.scope)?);
        }
        let method = Method::from_bytes(entry.method)?;
        let Logged { host, attrs, counters } = self.read_extras(&method, entry);
        let counters: Option<Vec<_>> = counters.map(|list| counter_list::read(list).collect());
        let mut keys = SmallVec::new();
        if !self.scope.needs.is_empty() {
            let values: SmallVec<[_; 8]> = entry.extras.collect();
            let client = (entry.address, self.scope.replayed.clients.ipv6_prefix);
            for needs in self
                .scope
                .needs
                .iter()
                .filter(|needs| !needs.are_met(&values, entry.status.is_some()))
            {
                needs.recall(counters.as_deref(), client, &mut keys);
            }
        }
        let is_forwarded = self.headers.contains_key(FORWARDED_FOR);
        let peer =
            if is_forwarded { Peer::Socket(entry.address) } else { Peer::Client(entry.address) };
        let target = str::from_utf8(entry.target)?;
        let request = Request::new(&method, target, &self.headers, peer).attrs(&attrs).body(&[]);
        let request = host.map_or(request, |host| request.host(host)).known_keys(&keys);
        self.lanes[lane].play(&request, entry, watch)
    }

    /// Shows `watch` the requests that are still held.
    pub fn finish(self, mut watch: impl FnMut(&Entry<'_>, Turn<'_>) -> Result<()>) -> Result<()> {
        self.lanes.into_iter().try_for_each(|mut lane| lane.catch_up(Millis::MAX, &mut watch))
    }

    /// Fills in the headers, and returns the rest.
    fn read_extras<'e>(&mut self, method: &Method, entry: &Entry<'e>) -> Logged<'e> {
        self.headers.clear();
        let (Logged { mut host, mut attrs, mut counters }, mut live_tier) = (Logged::default(), "");
        for (extra, value) in self.scope.extras.iter().zip(entry.extras) {
            let Some(value) = value else { continue };
            match extra {
                Extra::Counters => counters = str::from_utf8(value).ok(),
                _ if value.is_empty() => {}
                Extra::Query | Extra::Usage(_) => {}
                Extra::Host => host = str::from_utf8(value).ok(),
                Extra::Tier => live_tier = str::from_utf8(value).unwrap_or_default(),
                Extra::Forwarded => self.add_header(FORWARDED_FOR, value),
                Extra::Header(name)
                    if *name == FORWARDED_FOR && self.headers.contains_key(name) => {}
                Extra::Header(name) => self.add_header(name.clone(), value),
                Extra::Cookie(name) => {
                    self.add_header(COOKIE, &[name.as_bytes(), value].join(&b'='));
                }
                Extra::Attr(name) => attrs = attrs.with(name, String::from_utf8_lossy(value)),
            }
        }
        if entry.live.was_refused {
            attrs = attrs.with(REFUSED_BY, live_tier);
        }
        let policy = &self.scope.replayed;
        // A log shows no more of a preflight than its method.
        if method == Method::OPTIONS
            && let Some(origin) = policy.response.cors_origins.first()
            && !policy.tiers.iter().any(|tier| tier.name == live_tier)
        {
            self.headers.remove(ORIGIN);
            self.add_header(ORIGIN, origin.as_bytes());
            self.add_header(ACCESS_CONTROL_REQUEST_METHOD, b"GET");
        }
        Logged { host, attrs, counters }
    }

    /// A value that no server would have accepted is left out.
    fn add_header(&mut self, name: HeaderName, value: &[u8]) {
        self.arena.extend_from_slice(value);
        if let Ok(value) = HeaderValue::from_maybe_shared(self.arena.split().freeze()) {
            self.headers.append(name, value);
        }
    }
}
