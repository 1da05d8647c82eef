//! Resolve: the first of the three steps.

pub(super) mod caller;
mod claims;
pub(super) mod explain;
pub(super) mod known_key;
mod read_headers;
mod reading;
pub(super) mod request;
mod reserve;
mod resolver;
mod screen;
mod select;
mod select_tier;
mod stems;

use std::net::IpAddr;
use std::sync::Arc;

use self::caller::Caller;
use self::claims::Claims;
use self::request::Request;
use self::resolver::Resolver;
use super::charge::Resolution;
use super::decision::{Reason, Record};
use super::limiter::Limiter;
use super::rules::{Rules, no_such_tier};
use super::tier::LiveTier;
use crate::request::{BadPart, PartValues};

impl Limiter {
    /// Finds who sent a request, whether they are denied, banned or exempt, and its counter, limit
    /// and cost in each tier. It waits only to fetch a JWKS, which takes a tokio runtime.
    pub async fn resolve(&self, request: &Request<'_>) -> Resolution {
        let mut resolver = Resolver::new(self, request);
        resolver.select_with_keys(request.body).await;
        resolver.finish()
    }

    /// [`Self::resolve`] without waiting. It is `None` only where a JWKS has to be fetched first.
    pub fn try_resolve(&self, request: &Request<'_>) -> Option<Resolution> {
        let mut resolver = Resolver::new(self, request);
        resolver.select(request.body, None);
        (!resolver.needs_keys).then(|| resolver.finish())
    }

    /// [`Self::resolve`] for a request whose body is still to come. `read` is called at most once,
    /// with the client's address, and only if a tier that applies has a `body:` key or reserves
    /// by the prompt, or the body may override the method with one that a tier names.
    ///
    /// A body that is large or slow is not waited for if the other tiers refuse the request already.
    ///
    /// # Errors
    ///
    /// Those of `read`.
    pub async fn resolve_reading<B: AsRef<[u8]>, E, F: Future<Output = Result<B, E>>>(
        &self,
        request: &Request<'_>,
        read: impl FnOnce(IpAddr) -> F,
    ) -> Result<Resolution, E> {
        let mut resolver = Resolver::new(self, request);
        resolver.select_with_keys(request.body).await;
        if !resolver.wants_body() {
            return Ok(resolver.finish());
        }
        // Boxed, so that other requests don't carry its size around.
        Box::pin(resolver.finish_reading(read)).await
    }

    /// [`TierHandle::resolve`](crate::TierHandle::resolve) by a tier's name, which leaves a reload
    /// free to remove the tier. An unknown name is a [`Reason::BadCall`].
    pub fn resolve_in<'a>(&self, tier: &str, caller: impl Into<Caller<'a>>) -> Resolution {
        let rules = self.0.rules.load_full();
        resolve_caller(
            rules,
            |it| it.tier_named(tier).ok_or_else(|| no_such_tier(tier)),
            &caller.into(),
        )
    }
}

pub(super) fn resolve_caller(
    rules: Arc<Rules>,
    find_tier: impl FnOnce(&Rules) -> Result<&Arc<LiveTier>, String>,
    caller: &Caller<'_>,
) -> Resolution {
    let mut record = Record::new(rules);
    if let Err(cause) = claim_for_caller(&mut record, find_tier, caller) {
        record.reject_call(cause);
    }
    Resolution::new(record)
}

fn claim_for_caller(
    record: &mut Record,
    find_tier: impl FnOnce(&Rules) -> Result<&Arc<LiveTier>, String>,
    caller: &Caller<'_>,
) -> Result<(), String> {
    let rules = &*record.rules;
    let tier = find_tier(rules)?;
    let variant = tier.variant(caller.timing, &rules.core)?;
    let tier = variant.as_ref().unwrap_or(tier);
    let values = caller.values(&tier.settings().key, rules.settings().clients.ipv6_prefix)?;
    caller.check_part_names(tier.settings(), rules.settings())?;
    let controls = &rules.core.store.controls();
    let mut claims = Claims { rules, controls, tiers: &mut record.tiers, has_banned_key: false };
    let usual = caller.limit.unwrap_or(tier.settings().limit);
    let selected = match claims.identify(tier, &values, caller.plan, usual) {
        Ok(Some(counted)) => {
            claims.add_or_reserve(tier, counted, caller.cost, None);
            Ok(())
        }
        Err(problem) if !tier.settings().shadow => Err(problem),
        _ => Ok(()),
    };
    let (screened, banned_by) = claims.screen(&values);
    (record.reason, record.problem) = judge(screened, selected);
    record.banned_by = banned_by;
    record.client.address = values.address().unwrap_or(record.client.address);
    Ok(())
}

fn judge(
    screened: Option<Reason>,
    selected: Result<(), BadPart>,
) -> (Reason, Option<Box<BadPart>>) {
    match (screened, selected) {
        (None, Err(problem)) => (Reason::BadKey, Some(problem.into())),
        (screened, _) => (screened.unwrap_or(Reason::Allowed), None),
    }
}
