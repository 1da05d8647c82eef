//! The dialects of limit headers.

use std::cmp::Reverse;

use http::header::RETRY_AFTER;
use http::{HeaderName, HeaderValue};

use super::llm::{self, Figures};
use super::sink::HeaderSink;
use super::value::{Recurring, Text, Value};
use super::whole_seconds;
use crate::policy::{Algorithm, Dialect, ResetForm, ResponseSettings, TierSettings};
use crate::time::Millis;

const X_TRIO: [HeaderName; 3] = [
    HeaderName::from_static("x-ratelimit-limit"),
    HeaderName::from_static("x-ratelimit-remaining"),
    HeaderName::from_static("x-ratelimit-reset"),
];
const DRAFT_6_TRIO: [HeaderName; 3] = [
    HeaderName::from_static("ratelimit-limit"),
    HeaderName::from_static("ratelimit-remaining"),
    HeaderName::from_static("ratelimit-reset"),
];
const RATELIMIT: HeaderName = HeaderName::from_static("ratelimit");
const POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");

impl Dialect {
    /// The fields that it writes, as browsers are told to expose them.
    pub(super) fn field_list(self) -> &'static str {
        match self {
            Self::XRateLimit => "X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset",
            Self::Draft6 => {
                "RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset, RateLimit-Policy"
            }
            Self::Draft7 | Self::Draft8 => "RateLimit, RateLimit-Policy",
            Self::OpenAi => {
                "x-ratelimit-limit-requests, x-ratelimit-remaining-requests, \
                 x-ratelimit-reset-requests, x-ratelimit-limit-tokens, \
                 x-ratelimit-remaining-tokens, x-ratelimit-reset-tokens"
            }
            Self::Anthropic => {
                "anthropic-ratelimit-requests-limit, anthropic-ratelimit-requests-remaining, \
                 anthropic-ratelimit-requests-reset, anthropic-ratelimit-tokens-limit, \
                 anthropic-ratelimit-tokens-remaining, anthropic-ratelimit-tokens-reset"
            }
        }
    }
}

/// What a tier's units are, to the dialects that tell requests from tokens.
#[derive(Clone, Copy)]
enum Measure {
    Requests,
    /// This many to a unit.
    Tokens(u64),
    Other,
}

impl Measure {
    fn of(tier: &TierSettings) -> Self {
        match &tier.spends {
            Some(usage) if !usage.counts_bytes() => Self::Tokens(usage.unit),
            None if tier.algorithm != Algorithm::Concurrency => Self::Requests,
            _ => Self::Other,
        }
    }
}

/// The parts of a tier's headers that never change.
pub(crate) struct TierFields {
    quoted_name: String,
    is_hidden: bool,
    /// In seconds. A concurrency tier has none.
    window: Option<u64>,
    measure: Measure,
    /// The tier's own limit, and its draft-8 `RateLimit-Policy` under that limit.
    usual_policy: Option<(u32, HeaderValue)>,
}

impl TierFields {
    pub(crate) fn new(tier: &TierSettings) -> Self {
        let is_rate = tier.algorithm != Algorithm::Concurrency;
        let window = is_rate.then(|| whole_seconds(tier.window.nominal()));
        let quoted_name = format!("\"{}\"", tier.name);
        let (is_hidden, measure) = (tier.hidden, Measure::of(tier));
        let mut fields = Self { quoted_name, is_hidden, window, measure, usual_policy: None };
        let usual = |limit| (limit, fields.policy_item(&mut Text::default(), limit).header_value());
        fields.usual_policy = tier.limit.units().map(usual);
        fields
    }

    fn policy_item<'t>(&self, text: &'t mut Text, limit: u32) -> &'t mut Text {
        text.item().push(&self.quoted_name).field(";q=", limit.into());
        match self.window {
            Some(window) => text.field(";w=", window),
            None => text.push(";qu=\"concurrent-requests\""),
        }
    }
}

/// Where a client stands in one tier.
#[derive(Clone, Copy)]
pub(crate) struct Standing<'a> {
    pub fields: &'a TierFields,
    pub limit: u32,
    pub remaining: u32,
    /// Unix time. In a tier that refused, when the request would fit it.
    pub resets_at: Millis,
    pub refused: bool,
    /// The tier counts only failures, and this response is none.
    pub is_passed_by: bool,
}

impl Standing<'_> {
    /// The least of these is the tier that one-tier dialects show. A concurrency tier with room
    /// comes last: its few slots would always hide the rates, which a client can pace itself by.
    /// So would a small allowance of failures, for a client that isn't failing.
    pub(crate) fn slack(&self) -> impl Ord + use<> {
        let is_slot = self.fields.window.is_none();
        let room = (!self.refused).then_some((is_slot, self.is_passed_by, self.remaining));
        (room, Reverse(self.resets_at))
    }
}

/// Where a client stands in all the tiers that are enforced.
pub(crate) struct LimitHeaders<'a> {
    pub standings: &'a [Standing<'a>],
    pub now: Millis,
    /// On a refusal, when the request would fit every tier.
    pub retry_at: Option<Millis>,
    pub can_never_fit: bool,
}

impl LimitHeaders<'_> {
    pub(crate) fn write<Sink: HeaderSink>(&self, settings: &ResponseSettings, headers: &mut Sink) {
        if let Some(retry_at) = self.retry_at {
            headers.set(RETRY_AFTER, self.seconds_until(retry_at));
            if settings.has_llm_dialect() {
                let wait = retry_at.saturating_sub(self.now);
                llm::write_retry((!self.can_never_fit).then_some(wait), headers);
            }
        }
        let Some(tightest) = self.shown().min_by_key(|tier| tier.slack()) else { return };
        // Units left in the one tier on show would belie a hidden tier's refusal.
        let would_mislead = self.retry_at.is_some()
            && !tightest.refused
            && self.standings.iter().any(|tier| tier.refused);
        let resets_at = self.retry_at.unwrap_or(tightest.resets_at);
        let (limit, remaining) = (u64::from(tightest.limit), u64::from(tightest.remaining));
        let trio = |names: [HeaderName; 3], usual_form: ResetForm, headers: &mut Sink| {
            let reset = match settings.reset.unwrap_or(usual_form) {
                ResetForm::Unix => whole_seconds(resets_at),
                ResetForm::Seconds => self.seconds_until(resets_at),
            };
            let [limit_name, remaining_name, reset_name] = names;
            headers.set(limit_name, Recurring(limit));
            headers.set(remaining_name, remaining);
            headers.set(reset_name, Recurring(reset));
        };
        for dialect in &settings.headers {
            match dialect {
                Dialect::Draft8 => self.write_draft_8(headers),
                Dialect::OpenAi | Dialect::Anthropic => self.write_llm(*dialect, headers),
                _ if would_mislead => {}
                Dialect::XRateLimit => trio(X_TRIO, ResetForm::Unix, headers),
                Dialect::Draft6 => {
                    trio(DRAFT_6_TRIO, ResetForm::Seconds, headers);
                    write_one_tier_policy(tightest, headers);
                }
                Dialect::Draft7 => {
                    let mut text = Text::default();
                    text.field("limit=", limit).field(", remaining=", remaining);
                    headers.set(RATELIMIT, text.field(", reset=", self.seconds_until(resets_at)));
                    write_one_tier_policy(tightest, headers);
                }
            }
        }
    }

    fn shown(&self) -> impl Iterator<Item = &Standing<'_>> {
        self.standings.iter().filter(|tier| !tier.fields.is_hidden)
    }

    /// The tightest tier that counts requests, and the tightest that counts tokens.
    fn write_llm(&self, dialect: Dialect, headers: &mut impl HeaderSink) {
        let each = || {
            self.shown().filter_map(|tier| {
                let (is_tokens, scale) = match tier.fields.measure {
                    Measure::Requests => (false, 1),
                    Measure::Tokens(unit) => (true, unit),
                    Measure::Other => return None,
                };
                let scaled = |units: u32| u64::from(units).saturating_mul(scale);
                let (limit, remaining) = (scaled(tier.limit), scaled(tier.remaining));
                let figures = Figures { is_tokens, limit, remaining, resets_at: tier.resets_at };
                Some((tier.refused, figures))
            })
        };
        for is_tokens in [false, true] {
            let alike = each().filter(|(_, it)| it.is_tokens == is_tokens);
            let slack = |(refused, it): &(bool, Figures)| {
                ((!refused).then_some(it.remaining), Reverse(it.resets_at))
            };
            if let Some((_, tightest)) = alike.min_by_key(slack) {
                tightest.write(dialect, self.now, headers);
            }
        }
    }

    fn write_draft_8(&self, headers: &mut impl HeaderSink) {
        let mut items = Text::default();
        for tier in self.shown() {
            items.item().push(&tier.fields.quoted_name).field(";r=", tier.remaining.into());
            if tier.fields.window.is_some() {
                items.field(";t=", self.seconds_until(tier.resets_at));
            }
        }
        headers.add(RATELIMIT, &mut items);
        match self.standings {
            [
                Standing {
                    fields: TierFields { usual_policy: Some((usual, value)), .. },
                    limit,
                    ..
                },
            ] if usual == limit => headers.add(POLICY, value),
            _ => {
                let mut items = Text::default();
                for tier in self.shown() {
                    tier.fields.policy_item(&mut items, tier.limit);
                }
                headers.add(POLICY, &mut items);
            }
        }
    }

    fn seconds_until(&self, instant: Millis) -> u64 {
        whole_seconds(instant.saturating_sub(self.now))
    }
}

/// These drafts require a window, so they can't describe a concurrency tier.
fn write_one_tier_policy(tier: &Standing<'_>, headers: &mut impl HeaderSink) {
    let Some(window) = tier.fields.window else {
        // The application's own would seem to explain our figures.
        headers.unset(POLICY);
        return;
    };
    headers.set(POLICY, Text::default().field("", tier.limit.into()).field(";w=", window));
}
