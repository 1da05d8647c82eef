//! Puts logged requests to the production limiter, on the log's time.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use ascii::AsciiStr;
use bytes::BytesMut;
use futures_util::FutureExt;
use http::header::{ACCESS_CONTROL_REQUEST_METHOD, ORIGIN};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use penstock::internal::{
    Admission, Clock, Count, Incoming, Millis, Peer, Settings, SoleLimiter, policy_of,
};
use penstock::{Attrs, Decision};

use super::entry::Entry;
use super::log::Extra;
use super::scope::{FORWARDED_FOR, REFUSED_BY};

const WOULD_WAIT: &str = "the limiter tried to reach another server, which a replay never does";
const FEWEST_REQUESTS_BETWEEN_SWEEPS: u64 = 4096;

pub struct Player<'a> {
    settings: &'a Settings,
    extras: &'a [Extra],
    awaits_status: bool,
    lanes: Vec<Lane>,
    headers: HeaderMap,
    /// Header values are cut from this, which spares each its own allocation.
    arena: BytesMut,
}

/// One limiter and its clock.
struct Lane {
    limiter: SoleLimiter,
    clock: Clock,
    requests: u64,
    next_sweep: u64,
    /// Requests whose status was not yet known, by when it was.
    unanswered: BTreeMap<(Millis, u64), (Admission, StatusCode)>,
}

impl<'a> Player<'a> {
    pub fn new(settings: &'a Settings, extras: &'a [Extra]) -> Self {
        let awaits_status = settings.tiers.iter().any(|tier| tier.count != Count::All);
        Self {
            settings,
            extras,
            awaits_status,
            lanes: Vec::new(),
            headers: HeaderMap::new(),
            arena: BytesMut::new(),
        }
    }

    /// Decides one request, and shows the decision to `watch`.
    pub fn play<T>(
        &mut self,
        lane: usize,
        entry: &Entry<'_>,
        watch: impl FnOnce(&Decision) -> T,
    ) -> Result<T> {
        while self.lanes.len() <= lane {
            self.lanes.push(Lane::new(self.settings)?);
        }
        // `from_bytes` is slow enough to show.
        let method = match entry.method {
            b"GET" => Method::GET,
            b"POST" => Method::POST,
            other => Method::from_bytes(other)?,
        };
        let (host, attrs) = self.read_extras(&method, entry);
        let is_forwarded = self.headers.contains_key(FORWARDED_FOR);
        let peer =
            if is_forwarded { Peer::Socket(entry.address) } else { Peer::Client(entry.address) };
        // On text this short, the check for UTF-8 takes four times the steps.
        let target = AsciiStr::from_ascii(entry.target)?.as_str();
        let mut request = Incoming::new(&method, target, &self.headers, peer);
        (request.host, request.attrs) = (host.or(request.host), Some(&attrs));

        let lane = &mut self.lanes[lane];
        lane.advance_to(entry.time);
        let admission = lane.limiter.decide(&request).context(WOULD_WAIT)?;
        let seen = watch(&admission);
        let status = entry.status.and_then(|status| StatusCode::from_u16(status).ok());
        // A request whose client left stays charged.
        match status.filter(|&status| self.awaits_status && status != 499) {
            Some(status) if entry.live.duration == 0 => admission.finish(status),
            Some(status) => {
                let answered = entry.time + Millis::from(entry.live.duration);
                lane.unanswered.insert((answered, lane.requests), (admission, status));
            }
            None => lane.limiter.abandon(admission),
        }
        Ok(seen)
    }

    /// Fills in the headers, and returns the host and the attributes.
    #[inline(always)]
    fn read_extras<'e>(&mut self, method: &Method, entry: &Entry<'e>) -> (Option<&'e str>, Attrs) {
        self.headers.clear();
        let (mut host, mut attrs, mut live_tier) = (None, Attrs::new(), "");
        for (extra, value) in
            self.extras.iter().zip(entry.extras).filter(|(_, value)| !value.is_empty())
        {
            match extra {
                Extra::Query => {}
                Extra::Host => host = str::from_utf8(value).ok(),
                Extra::Tier => live_tier = str::from_utf8(value).unwrap_or_default(),
                Extra::Forwarded => self.set_header(FORWARDED_FOR, value),
                Extra::Header(name) => self.set_header(name.clone(), value),
                Extra::Attr(name) => attrs = attrs.with(name, String::from_utf8_lossy(value)),
            }
        }
        if entry.live.was_refused {
            attrs = attrs.with(REFUSED_BY, live_tier);
        }
        // A log shows no more of a preflight than its method.
        if method == Method::OPTIONS
            && let Some(origin) = self.settings.response.cors_origins.first()
            && !self.settings.tiers.iter().any(|tier| tier.name == live_tier)
        {
            self.set_header(ORIGIN, origin.as_bytes());
            self.set_header(ACCESS_CONTROL_REQUEST_METHOD, b"GET");
        }
        (host, attrs)
    }

    /// A value that no server would have accepted is left out.
    fn set_header(&mut self, name: HeaderName, value: &[u8]) {
        self.arena.extend_from_slice(value);
        if let Ok(value) = HeaderValue::from_maybe_shared(self.arena.split().freeze()) {
            self.headers.insert(name, value);
        }
    }
}

impl Lane {
    fn new(settings: &Settings) -> Result<Self> {
        let clock = Clock::starting_at(0);
        let starting = SoleLimiter::start(policy_of(settings.clone()), clock.clone());
        let limiter = starting.now_or_never().context(WOULD_WAIT)??;
        Ok(Self { limiter, clock, requests: 0, next_sweep: 0, unanswered: BTreeMap::new() })
    }

    #[inline]
    fn advance_to(&mut self, time: Millis) {
        while let Some(next) = self.unanswered.first_entry().filter(|next| next.key().0 <= time) {
            let ((answered, _), (admission, status)) = next.remove_entry();
            self.clock.advance_to(answered);
            admission.finish(status);
        }
        if time > self.clock.now().steady {
            self.clock.advance_to(time);
        }
        self.requests += 1;
        if self.requests >= self.next_sweep {
            // Often enough that the tables stay in the CPU's cache, and at a cost that keys can't raise.
            let keys = self.limiter.sweep() as u64;
            self.next_sweep = self.requests + FEWEST_REQUESTS_BETWEEN_SWEEPS.max(keys / 4);
        }
    }
}
