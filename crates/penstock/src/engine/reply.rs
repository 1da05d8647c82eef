//! A decision as the client sees it.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Response};

use super::decision::tier_decision::TierDecision;
use super::decision::{Decision, Reason};
use super::settle::allowance::Allowance;
use crate::response::{
    EachHeader, HeaderSink, LimitHeaders, NEVER_FITS, Shortage, Standing, cors, custom_refusal,
    problem, quota_problem, whole_seconds,
};
use crate::store::PerTier;

impl TierDecision {
    /// Where the client stands once the charge has come to `units`.
    fn standing(&self, units: u32) -> Standing<'_> {
        let (outcome, refused) = (&self.outcome, self.is_refused());
        Standing {
            fields: &self.tier.fields,
            limit: outcome.limit,
            remaining: outcome.remaining.saturating_add(self.cost).saturating_sub(units),
            resets_at: if refused { outcome.fits_at } else { outcome.resets_at },
            refused,
            is_passed_by: units == 0 && !self.settings().count.includes(200),
        }
    }

    /// What has run out in this refusing tier, and that in words.
    fn shortage(&self, retry_after: Option<u64>) -> (Shortage, String) {
        let (cost, left) = (self.cost, self.outcome.remaining);
        let (shortage, what) = match self.settings() {
            tier if tier.hidden => (Shortage::Requests, "Rate limit reached".to_owned()),
            tier if tier.is_quota() && (1..cost).contains(&left) => {
                let name = &tier.name;
                let what = format!("Quota `{name}` has {left} left, and this request needs {cost}");
                (Shortage::Quota, what)
            }
            tier if tier.is_quota() => (Shortage::Quota, format!("Quota `{}` spent", tier.name)),
            tier => {
                let is_tokens = tier.spends.as_ref().is_some_and(|usage| !usage.counts_bytes());
                let shortage = if is_tokens { Shortage::Tokens } else { Shortage::Requests };
                (shortage, format!("Rate limit `{}` reached", tier.name))
            }
        };
        let message = retry_after.map(|seconds| format!("{what}. Retry in {seconds} s."));
        (shortage, message.unwrap_or_else(|| NEVER_FITS.to_owned()))
    }
}

impl Decision {
    /// The tier that one-tier headers show: the rate tier with the fewest units left or, on a refusal,
    /// the refusing one with the longest wait. `None` where no tier is enforced. A
    /// [hidden](TierDecision::is_hidden) tier is given only where it refused.
    pub fn tightest(&self) -> Option<&TierDecision> {
        let tiers = self.enforcing().filter(|tier| !tier.is_hidden() || tier.is_refused());
        tiers.min_by_key(|tier| tier.standing(tier.cost).slack())
    }

    /// Lets a page from one of `response.cors_origins` read a reply that you write in the
    /// application's place. A refusal gets this from [`Allowance::write_headers`].
    pub fn allow_origin(&self, headers: &mut HeaderMap) {
        if let Some(origin) = &self.0.origin {
            cors::allow(origin, headers);
        }
    }

    fn refusal(&self) -> Response<Bytes> {
        let settings = &self.0.rules.settings().response;
        let (Reason::Refused, Some(tightest)) = (self.reason(), self.tightest()) else {
            let (status, detail) = (self.status(), self.detail().unwrap_or_default());
            return match settings.has_llm_dialect() {
                true => settings.llm_error(status, None, detail),
                false => problem(status, detail),
            };
        };
        let tier = tightest.settings();
        let retry_after = whole_seconds(self.retry_at().map_or(0, |at| at - self.0.now));
        if let Some(template) = tier.refusal_body.as_ref().or(settings.refusal_body.as_ref()) {
            let content_type = settings.content_type_of(template);
            return custom_refusal(template, content_type, tier, tightest.limit(), retry_after);
        }
        let violated = || self.enforcing().filter(|tier| tier.is_refused());
        let retry_after = (!self.can_never_fit()).then_some(retry_after);
        if settings.has_llm_dialect() {
            let (shortage, message) = tightest.shortage(retry_after);
            return settings.llm_error(tier.status, Some(shortage), &message);
        }
        let named = violated().filter(|tier| !tier.is_hidden()).map(TierDecision::name);
        let mut named: PerTier<_> = named.collect();
        named.dedup();
        quota_problem(tier.status, named.into_iter(), retry_after)
    }

    fn can_never_fit(&self) -> bool {
        self.reason() == Reason::Refused
            && self.enforcing().any(|tier| tier.is_refused() && tier.can_never_fit())
    }
}

impl Allowance {
    /// The whole refusal, as the policy words it. For a request that may go on, an empty 200 with
    /// the headers for its response.
    pub fn reply(&self) -> Response<Bytes> {
        let mut response = if self.is_allowed() { Response::default() } else { self.refusal() };
        self.write_headers(response.headers_mut());
        response
    }

    /// Adds the limit headers in the policy's dialects, and on a refusal `Retry-After`. Settle
    /// first, so that they show what was given back.
    pub fn write_headers(&self, headers: &mut HeaderMap) {
        self.write_to(headers);
    }

    /// Shows each header that [`Self::write_headers`] would put in an empty map, for a server whose
    /// responses have no [`HeaderMap`]. No name comes twice.
    pub fn for_each_header(&self, take: impl FnMut(&HeaderName, &[u8])) {
        self.write_to(&mut EachHeader(take));
    }

    fn write_to(&self, headers: &mut impl HeaderSink) {
        let record = &*self.0;
        record.outers().for_each(|outer| outer.is_reported.store(true, Relaxed));
        if record.is_reported.load(Relaxed) {
            return;
        }
        let mut standings = PerTier::<Standing<'_>>::new();
        for (place, tier) in self.tiers().iter().enumerate().filter(|(_, it)| it.is_enforcing()) {
            let standing = tier.standing(self.units_in(place, tier));
            // Of several counters in one tier, the tightest stands for it.
            match standings.last_mut().filter(|kept| std::ptr::eq(kept.fields, standing.fields)) {
                Some(kept) if standing.slack() < kept.slack() => *kept = standing,
                Some(_) => {}
                None => standings.push(standing),
            }
        }
        let settings = &record.rules.settings().response;
        let (retry_at, can_never_fit) = (self.retry_at(), self.can_never_fit());
        LimitHeaders { standings: &standings, now: record.now, retry_at, can_never_fit }
            .write(settings, headers);
        if let Some(origin) = &record.origin {
            if !self.is_allowed() {
                cors::allow(origin, headers);
            }
            cors::expose(settings, headers);
        }
    }

    /// An earlier decision's tiers are still to be settled, by the same ending.
    fn units_in(&self, place: usize, tier: &TierDecision) -> u32 {
        let is_refunded = tier.outcome.receipt.is_some() && self.ending.refunds(tier.settings());
        let foreseen = if is_refunded { 0 } else { tier.cost };
        // The copy of an earlier decision's tier doesn't follow its settlement.
        let holder = self.0.with_outers().find(|record| record.first_own() <= place);
        let live = holder.and_then(|record| record.tiers.get(place)).unwrap_or(tier);
        live.account.stage().settled().unwrap_or(foreseen)
    }
}
