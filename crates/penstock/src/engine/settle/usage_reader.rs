//! Reading a response for what it cost, with no I/O.

use std::fmt;
use std::sync::atomic::AtomicU64;

use http::{HeaderMap, StatusCode};

use super::closing::{Closing, is_due};
use super::settlement::Ending;
use crate::engine::decision::account::Stage;
use crate::engine::decision::tier_decision::TierDecision;
use crate::engine::decision::{Decision, Record};
use crate::metrics::Basis;
use crate::policy::{UsageSettings, UsageSource};
use crate::store::{PerTier, Settling};
use crate::usage::{Cost, ResponseUsage, hide_header, limit_encodings};

/// Reads a response as it passes, and settles the tiers that have `spends`.
///
/// It comes from [`Decision::read_usage`]. Dropping it is [`abort`](Self::abort).
#[must_use = "dropping it settles as if the client had left"]
pub struct UsageReader(Box<OpenReading>);

struct OpenReading {
    decision: Decision,
    status: StatusCode,
    response: ResponseUsage,
    /// The charges that it has taken on: each one's place among all of the request's.
    places: PerTier<usize>,
    /// Of what the head has settled.
    settling: Settling,
}

impl TierDecision {
    /// The usage that it has yet to learn.
    fn open_usage(&self) -> Option<&UsageSettings> {
        let usage = self.settings().spends.as_deref()?;
        let is_open = self.outcome.receipt.is_some() && self.account.stage().settled().is_none();
        is_open.then_some(usage)
    }

    /// A misspelled header or field would otherwise pass for a tier that works.
    fn warn_if_never_reported(&self, usage: &UsageSettings) {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let may_go_without = usage.reads_prompt() || usage.from.contains(&UsageSource::App);
        let has_reports = || self.tier.usage_metrics.iter().any(|it| it.has_any(Basis::Reported));
        if !may_go_without && !has_reports() && is_due(&NEXT) {
            tracing::warn!(
                tier = self.name(),
                "no response has yet had what `usage.{}.from` names, so each pays `reserve`",
                usage.name
            );
        }
    }
}

impl Record {
    fn has_usage(&self) -> bool {
        self.with_outers().any(|record| !record.rules.settings().usage.is_empty())
    }

    /// In the order of [`Self::close_all`].
    fn all_tiers(&self) -> impl Iterator<Item = &TierDecision> {
        self.with_outers().flat_map(Self::own_tiers)
    }

    /// Also where no tier applies, since the upstream can't know that. Says whether there are any.
    fn hide_costs(&self, headers: &mut HeaderMap) -> bool {
        let usages = self.with_outers().flat_map(|record| &record.rules.settings().usage);
        let mut has_any = false;
        for source in usages.flat_map(|usage| &usage.from) {
            if let UsageSource::Header(name) = source {
                hide_header(headers, name);
                has_any = true;
            }
        }
        has_any
    }
}

impl Decision {
    /// Whether a tier with `spends` is still to learn what the request used.
    pub fn awaits_usage(&self) -> bool {
        let is_unknown = |tier: &TierDecision| !matches!(tier.account.stage(), Stage::Final(_));
        let spends = |tier: &&TierDecision| tier.spends().is_some();
        let charged = |tier: &&TierDecision| tier.outcome.receipt.is_some();
        self.0.has_usage() && self.0.all_tiers().filter(spends).filter(charged).any(is_unknown)
    }

    /// Narrows a request's `Accept-Encoding` to what a [`UsageReader`] can inflate, where one is
    /// going to parse the response.
    pub fn limit_encodings(&self, request_headers: &mut HeaderMap) {
        let mut usages = self.0.all_tiers().filter_map(TierDecision::open_usage);
        if self.0.has_usage() && usages.any(UsageSettings::parses_body) {
            limit_encodings(request_headers);
        }
    }

    /// Starts to read a response, for this decision and the earlier ones on its request, and
    /// removes the `header:` costs from it. `None` where there is nothing to read.
    ///
    /// Call it before the [`Allowance`](crate::Allowance) is dropped, which the reader may outlive.
    pub fn read_usage(&self, status: StatusCode, headers: &mut HeaderMap) -> Option<UsageReader> {
        if !self.0.has_usage() {
            return None;
        }
        let open = self.0.all_tiers().enumerate().filter_map(|(place, tier)| {
            let usage = tier.open_usage().filter(|_| tier.account.take_for_reader())?;
            Some((place, usage))
        });
        let open: PerTier<_> = open.collect();
        let response = ResponseUsage::new(open.iter().flat_map(|(_, it)| &it.from), headers);
        if !self.0.hide_costs(headers) && open.is_empty() {
            return None;
        }
        let places = open.iter().map(|(place, _)| *place).collect();
        let (decision, settling) = (self.clone(), Settling::default());
        let mut reading = Box::new(OpenReading { decision, status, response, places, settling });
        reading.settling = reading.close(|response, _, tier, usage| {
            match Ending::Answered(status).refunds(tier.settings()) {
                true => Some(Closing::Refund),
                false => response.in_head(usage).map(Closing::Exact),
            }
        });
        Some(UsageReader(reading))
    }
}

impl UsageReader {
    /// False where [`feed`](Self::feed) need not be called.
    pub fn wants_body(&self) -> bool {
        self.0.response.wants_body()
    }

    /// The next piece of the body, as it is sent. It may be compressed, and split anywhere.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.0.response.feed(bytes);
    }

    /// Reads the trailers, and removes the `header:` costs from them.
    pub fn trailers(&mut self, trailers: &mut HeaderMap) {
        self.0.response.trailers(trailers);
        self.0.decision.0.hide_costs(trailers);
    }

    /// The body has ended well. It takes effect whether or not you await the result.
    pub fn finish(mut self) -> Settling {
        self.0.end(true)
    }

    /// The client has left, or the body broke off. Unless its usage had come already, it pays the
    /// reservation or an estimate from what passed, whichever is more.
    pub fn abort(mut self) -> Settling {
        self.0.end(false)
    }
}

impl OpenReading {
    fn end(&mut self, is_whole: bool) -> Settling {
        if self.places.is_empty() {
            return Settling::default();
        }
        self.response.end(is_whole);
        static NEXT: AtomicU64 = AtomicU64::new(0);
        if self.response.was_unreadable() && is_due(&NEXT) {
            tracing::warn!("a response keeps its reservation, since it is neither plain nor gzip");
        }
        let ending = Ending::Answered(self.status);
        let settling = self.close(|response, record, tier, usage| {
            let from_app = tier.account.stage().noted();
            if ending.is_error() && response.reported(usage, from_app).is_none() {
                return Some(Closing::Presume(0, Basis::Refunded));
            }
            Some(match response.cost(usage, from_app, tier.cost, record.prompt_tokens.into()) {
                Cost::Reported(units) => Closing::Exact(units),
                Cost::Estimated(units) => {
                    tier.warn_if_never_reported(usage);
                    Closing::Presume(units, Basis::Estimated)
                }
                Cost::CutShort(units) => Closing::Presume(units, Basis::CutShort),
            })
        });
        self.places.clear();
        std::mem::take(&mut self.settling).and(settling)
    }

    fn close(
        &mut self,
        closing: impl Fn(&mut ResponseUsage, &Record, &TierDecision, &UsageSettings) -> Option<Closing>,
    ) -> Settling {
        let mut places = 0..;
        self.decision.0.close_all(|record, tier| {
            let is_ours = places.next().is_some_and(|place| self.places.contains(&place));
            let usage = tier.settings().spends.as_deref().filter(|_| is_ours)?;
            closing(&mut self.response, record, tier, usage)
        })
    }
}

impl Drop for OpenReading {
    fn drop(&mut self) {
        drop(self.end(false));
    }
}

impl fmt::Debug for UsageReader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("UsageReader").finish_non_exhaustive()
    }
}
