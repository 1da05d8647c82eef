//! One response, read for every source that its request's tiers name.

use http::header::CONTENT_LENGTH;
use http::{HeaderMap, HeaderName};

use super::amount::{self, FoundAmount, tokens_in};
use super::body::BodyReaders;
use super::coding::Inflater;
use super::header;
use crate::policy::{UsageSettings, UsageSource};

/// What a response cost, in a tier's units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cost {
    Reported(u32),
    /// It ended well and reported nothing.
    Estimated(u32),
    /// How it would have ended is unknown, so this is no less than the reservation.
    CutShort(u32),
}

pub(crate) struct ResponseUsage {
    headers: Vec<(HeaderName, Option<u64>)>,
    body: Option<Inflater<BodyReaders>>,
    counts_bytes: bool,
    sent: u64,
    declared_length: Option<u64>,
    is_unreadable: bool,
    has_ended_well: bool,
}

impl ResponseUsage {
    pub(crate) fn new<'a>(
        sources: impl Iterator<Item = &'a UsageSource>,
        head: &HeaderMap,
    ) -> Self {
        let (mut headers, mut body, mut counts_bytes) = (Vec::new(), None::<BodyReaders>, false);
        for source in sources {
            match source {
                UsageSource::Header(name) => {
                    headers.push((name.clone(), header::amount_in(head, name)));
                }
                UsageSource::Bytes => counts_bytes = true,
                UsageSource::App => {}
                _ => body.get_or_insert_default().add(source),
            }
        }
        Self {
            headers,
            body: body.map(|readers| Inflater::new(head, readers)),
            counts_bytes,
            sent: 0,
            declared_length: head.get(CONTENT_LENGTH).and_then(|it| amount::parse(it.as_bytes())),
            is_unreadable: false,
            has_ended_well: false,
        }
    }

    pub(crate) fn wants_body(&self) -> bool {
        self.body.is_some() || self.counts_bytes
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        self.sent += bytes.len() as u64;
        if let Some(body) = self.body.as_mut().filter(|_| !self.is_unreadable && !bytes.is_empty())
        {
            self.is_unreadable = body.feed(bytes).is_err();
        }
    }

    pub(crate) fn trailers(&mut self, trailers: &HeaderMap) {
        for (name, amount) in &mut self.headers {
            *amount = header::amount_in(trailers, name).max(*amount);
        }
    }

    /// A server stops reading a body at its declared length, without waiting to hear that it is over.
    pub(crate) fn end(&mut self, is_whole: bool) {
        self.has_ended_well = is_whole || self.declared_length == Some(self.sent);
        if let Some(body) = self.body.as_mut().filter(|_| self.sent > 0) {
            self.is_unreadable |= body.end().is_err();
            body.out().end();
        }
    }

    /// Whether a body that came whole was compressed in some other way, or damaged.
    pub(crate) fn was_unreadable(&self) -> bool {
        self.has_ended_well && self.is_unreadable
    }

    /// The units that the head gives, where nothing that follows could count before them.
    pub(crate) fn in_head(&self, usage: &UsageSettings) -> Option<u32> {
        let Some(UsageSource::Header(name)) = usage.from.first() else { return None };
        self.header(name).map(|amount| usage.units(amount))
    }

    /// What it reported, once it has ended. `from_app` is what the application has.
    pub(crate) fn reported(
        &mut self,
        usage: &UsageSettings,
        from_app: Option<u32>,
    ) -> Option<Cost> {
        let mut may_have_missed = false;
        for source in &usage.from {
            let is_whole = self.has_ended_well && !(self.is_unreadable && source.is_in_body());
            let found = match source {
                UsageSource::App => from_app.map(|units| (units, true)),
                _ => match self.found(source) {
                    FoundAmount::Nothing => None,
                    FoundAmount::SoFar(amount) => Some((usage.units(amount), is_whole)),
                    FoundAmount::Final(amount) => Some((usage.units(amount), true)),
                },
            };
            match found {
                Some((units, true)) if !may_have_missed => return Some(Cost::Reported(units)),
                Some((units, _)) => return Some(Cost::CutShort(units)),
                None => may_have_missed |= source.is_in_body() && !is_whole,
            }
        }
        None
    }

    /// What it cost, once it has ended. `reserved` is in units, and `prompt` in tokens.
    pub(crate) fn cost(
        &mut self,
        usage: &UsageSettings,
        from_app: Option<u32>,
        reserved: u32,
        prompt: u64,
    ) -> Cost {
        let reported = self.reported(usage, from_app);
        let body = self.body.as_mut().map(|body| &*body.out()).filter(|_| usage.reads_prompt());
        let reply = body.and_then(|body| Some((body.reply()?, body.length)));
        let estimate = match reply {
            Some((reply, _)) if reply.is_familiar => usage.units(reply.estimate(prompt)),
            // It may be a sound or an image, whose bytes are far more than its tokens.
            Some((_, length)) => {
                let by_size = usage.units(prompt.saturating_add(tokens_in(length)));
                // Such a route need not honour the cap that its reservation went by.
                let most = usage.units(prompt.saturating_add(usage.reserve)).max(reserved);
                by_size.min(most)
            }
            None => reserved,
        };
        let is_pending = reply.is_some_and(|(reply, _)| reply.is_pending);
        // An SDK hangs up at a stream's last event, and may be quicker than the body's end.
        let is_over = reply.is_some_and(|(reply, _)| reply.is_familiar && reply.is_over);
        match reported {
            Some(Cost::CutShort(units)) => Cost::CutShort(units.max(estimate).max(reserved)),
            Some(reported) => reported,
            None if is_over && !is_pending => Cost::Estimated(estimate),
            None if !self.has_ended_well => Cost::CutShort(estimate.max(reserved)),
            None if self.is_unreadable || is_pending => Cost::Estimated(estimate.max(reserved)),
            None => Cost::Estimated(estimate),
        }
    }

    fn found(&mut self, source: &UsageSource) -> FoundAmount {
        match (source, &mut self.body) {
            (UsageSource::Bytes, _) => FoundAmount::SoFar(self.sent),
            (UsageSource::Header(name), _) => {
                self.header(name).map_or(FoundAmount::Nothing, FoundAmount::Final)
            }
            (_, Some(body)) => body.out().found(source),
            (_, None) => FoundAmount::Nothing,
        }
    }

    fn header(&self, name: &HeaderName) -> Option<u64> {
        self.headers.iter().find(|(own, _)| own == name)?.1
    }
}
