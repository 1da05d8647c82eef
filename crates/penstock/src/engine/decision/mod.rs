//! What the limiter decided about a request.

pub(super) mod account;
pub(super) mod tier_decision;

use std::fmt;
use std::iter::successors;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use http::{HeaderValue, Method, StatusCode};
use triomphe::UniqueArc;

use self::tier_decision::TierDecision;
use super::rules::Rules;
use super::spared::Spared;
use crate::policy::Stacking;
use crate::request::{BadPart, ClientAddress};
use crate::store::{PerTier, Verdict};
use crate::time::Millis;

/// How long a client is told to wait while the store is down.
pub(super) const OUTAGE_WAIT: Millis = 1000;

/// Why a request may go on, or may not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Every tier that applies had room.
    Allowed,
    /// Its address or route is exempt.
    Exempt,
    /// A tier had no room, or has blocked the client.
    Refused,
    /// The store is down, and a tier's `on_store_error` is `refuse`.
    Unavailable,
    /// Its address is in `clients.deny`.
    Denied,
    /// Its address or one of its keys is banned.
    Banned,
    /// Its key is missing, or can't be told safely.
    BadKey,
    /// The call itself is at fault, as in naming a tier that the policy lacks.
    BadCall,
}

impl Reason {
    /// As logs write it, such as `bad_key`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Exempt => "exempt",
            Self::Refused => "refused",
            Self::Unavailable => "unavailable",
            Self::Denied => "denied",
            Self::Banned => "banned",
            Self::BadKey => "bad_key",
            Self::BadCall => "bad_call",
        }
    }

    pub(super) fn passes(self) -> bool {
        matches!(self, Self::Allowed | Self::Exempt)
    }
}

/// What the limiter decided about a request, and where its client stands.
///
/// A layer puts one in the extensions of each request that it lets through. Where layers are
/// stacked, it covers the tiers of them all.
#[derive(Clone)]
pub struct Decision(pub(super) triomphe::Arc<Record>);

/// Resolving starts it and charging completes it, in the place where it will stay.
pub(super) struct Record {
    pub rules: Arc<Rules>,
    pub client: ClientAddress,
    /// Unix time on the store's clock.
    pub now: Millis,
    pub reason: Reason,
    pub stacking: Stacking,
    /// The milliseconds for which it stood in line.
    pub waited: u32,
    /// Of a bad key or call.
    pub problem: Option<Box<BadPart>>,
    /// The tiers of `outer`, then its own, and last those of its own that are unlimited.
    pub tiers: PerTier<TierDecision>,
    /// The matched pattern's place in `Rules::route_metrics`.
    pub label: usize,
    /// The estimated size of its prompt, where a tier reserves by that.
    pub prompt_tokens: u32,
    /// The `Access-Control-Allow-Origin` of our own replies.
    pub origin: Option<HeaderValue>,
    /// An earlier decision on the same request.
    pub outer: Option<Decision>,
    /// Whether a later decision has written the headers of both.
    pub is_reported: AtomicBool,
    /// Whether a later decision kept the request from the application.
    pub is_overruled: AtomicBool,
    pub spared: Spared,
    pub banned_by: Option<TierPlace>,
}

/// A tier's place among the policy's, in the two bytes that a [`Record`] has to spare.
#[derive(Clone, Copy)]
pub(super) struct TierPlace(NonZeroU16);

impl TierPlace {
    pub(super) fn new(index: usize) -> Option<Self> {
        NonZeroU16::new(u16::try_from(index + 1).ok()?).map(Self)
    }

    pub(super) fn index(self) -> usize {
        usize::from(self.0.get()) - 1
    }
}

impl Record {
    pub(super) fn new(rules: Arc<Rules>) -> UniqueArc<Self> {
        UniqueArc::new(Self {
            stacking: rules.settings().stacking,
            rules,
            client: ClientAddress { address: Ipv4Addr::UNSPECIFIED.into(), is_known: true },
            now: 0,
            reason: Reason::Allowed,
            waited: 0,
            problem: None,
            tiers: PerTier::new(),
            label: 0,
            prompt_tokens: 0,
            origin: None,
            outer: None,
            is_reported: false.into(),
            is_overruled: false.into(),
            spared: Spared::default(),
            banned_by: None,
        })
    }

    pub(super) fn reject_call(&mut self, cause: String) {
        let problem = BadPart { status: StatusCode::INTERNAL_SERVER_ERROR, reason: cause };
        (self.reason, self.problem) = (Reason::BadCall, Some(problem.into()));
    }

    /// The earlier decisions on the same request, latest first.
    pub(super) fn outers(&self) -> impl Iterator<Item = &Self> {
        successors(self.outer.as_ref(), |outer| outer.0.outer.as_ref()).map(|outer| &*outer.0)
    }

    /// Where its own tiers start, once it is charged.
    pub(super) fn first_own(&self) -> usize {
        self.outer.as_ref().map_or(0, |outer| outer.tiers().len())
    }

    /// The tiers that have a limit for this client.
    pub(super) fn limited(&self) -> &[TierDecision] {
        let unlimited = self.tiers.iter().rev().take_while(|tier| tier.is_unlimited()).count();
        &self.tiers[..self.tiers.len() - unlimited]
    }

    pub(super) fn status(&self) -> StatusCode {
        match self.reason {
            Reason::Allowed | Reason::Exempt => StatusCode::OK,
            Reason::Refused => StatusCode::TOO_MANY_REQUESTS,
            Reason::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Reason::Denied | Reason::Banned => StatusCode::FORBIDDEN,
            Reason::BadKey | Reason::BadCall => {
                self.problem.as_ref().map_or(StatusCode::BAD_REQUEST, |problem| problem.status)
            }
        }
    }
}

impl Decision {
    /// Whether the request may go on.
    pub fn is_allowed(&self) -> bool {
        self.0.reason.passes()
    }

    /// Why it may, or may not. After a refusal, [`Self::tiers`] says which tiers had no room.
    pub fn reason(&self) -> Reason {
        self.0.reason
    }

    /// What to tell a client that was turned away for any reason but [`Reason::Refused`].
    pub fn detail(&self) -> Option<&str> {
        match self.0.reason {
            Reason::Allowed | Reason::Exempt | Reason::Refused => None,
            Reason::Unavailable => Some("The rate limiter's store can't be reached."),
            Reason::Denied | Reason::Banned => Some("This client may not use this service."),
            Reason::BadKey | Reason::BadCall => Some(&self.0.problem.as_ref()?.reason),
        }
    }

    /// 200 for a request that may go on. Otherwise the refusing tier's `status`; 403 for a denied or banned client; 503
    /// while the store is down; 400, 413, 414 or 415 where its key can't be told; or 500 for a
    /// bad call.
    pub fn status(&self) -> StatusCode {
        let refusing = (self.0.reason == Reason::Refused).then(|| self.tightest()).flatten();
        refusing.map_or_else(|| self.0.status(), |tier| tier.settings().status)
    }

    /// The client's address, behind any trusted proxies. A [`Caller`](crate::Caller) that gave
    /// none has `0.0.0.0`.
    pub fn client(&self) -> IpAddr {
        self.0.client.address
    }

    /// False where that is the address of a proxy that isn't trusted or has named no client. The
    /// request then earned no exemption or higher limit from it.
    pub fn is_client_known(&self) -> bool {
        self.0.client.is_known
    }

    /// Each tier that applied, shadow tiers included, unless the client is unlimited there.
    pub fn tiers(&self) -> &[TierDecision] {
        self.0.limited()
    }

    /// After a refusal or in an outage, how long until the same request would pass, to the millisecond.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_at().map(|instant| Duration::from_millis(instant - self.0.now))
    }

    /// How long it was held in a line before it was decided.
    pub fn waited(&self) -> Duration {
        Duration::from_millis(self.0.waited.into())
    }

    /// When it was decided, in milliseconds since 1970 on the store's clock.
    pub fn unix_millis(&self) -> u64 {
        self.0.now
    }

    /// Adds a response to the `http_request_duration_seconds` metric. Of several decisions on one
    /// request, only the first does.
    pub fn observe(&self, method: &Method, status: StatusCode, took: Duration) {
        if self.0.outer.is_none() {
            self.0.rules.route_metrics[self.0.label].observe(method, status, took);
        }
    }

    pub(super) fn retry_at(&self) -> Option<Millis> {
        match self.0.reason {
            Reason::Refused => {
                // What this request holds until its response is back by the time of its retry.
                let waits = self.enforcing().filter(|tier| match tier.outcome.verdict {
                    Verdict::Refused => true,
                    Verdict::Fits => !tier.settings().awaits_response(),
                    _ => !tier.is_slot(),
                });
                Some(waits.map(|tier| tier.outcome.fits_at).fold(self.0.now + 1, Millis::max))
            }
            Reason::Unavailable => Some(self.0.now + OUTAGE_WAIT),
            _ => None,
        }
    }

    pub(super) fn enforcing(&self) -> impl Iterator<Item = &TierDecision> {
        self.tiers().iter().filter(|tier| tier.is_enforcing())
    }
}

impl fmt::Debug for Decision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Decision"))
            .field("reason", &self.reason())
            .field("client", &self.client())
            .field("tiers", &self.tiers())
            .finish()
    }
}
