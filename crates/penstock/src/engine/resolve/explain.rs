//! Which tiers a request would pay in, and why not the others.

use std::net::IpAddr;

use http::StatusCode;

use super::request::Request;
use super::resolver::Resolver;
use super::select::{Notes, PassedOver};
use crate::engine::decision::tier_decision::TierDecision;
use crate::engine::decision::{Reason, Record};
use crate::engine::limiter::Limiter;
use crate::policy::{TierSettings, format_duration};
use crate::request::KeyId;
use crate::request::route::other_readings;

/// How a request resolves, for people. The wording of its reasons may change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The client's address, behind any trusted proxies.
    pub client: IpAddr,
    /// See [`Decision::is_client_known`](crate::Decision::is_client_known).
    pub is_client_known: bool,
    /// The path as sent, then its other readings. One under a method override starts with that method.
    pub readings: Vec<String>,
    /// Whether its address or route is exempt.
    pub is_exempt: bool,
    /// The status and the reason, where the request is turned away before any tier counts it.
    pub rejection: Option<(StatusCode, String)>,
    /// Whether its token is signed with a key that hasn't been fetched from the JWKS.
    pub needs_keys: bool,
    /// The counters that it pays in. A respelled path, a doubled cookie or a batch can have
    /// several in one tier.
    pub applied: Vec<AppliedTier>,
    /// The policy's other tiers; none for a rejected request.
    pub skipped: Vec<SkippedTier>,
}

/// A counter that a request pays in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AppliedTier {
    /// The tier's name.
    pub name: String,
    /// As a written key, which is an id where the value may be secret.
    pub key: String,
    /// The id of that key.
    pub id: KeyId,
    /// This client's limit.
    pub limit: u32,
    /// The units that the request asks for.
    pub cost: u32,
    /// The pattern among the tier's `routes` that matched.
    pub route: Option<String>,
    /// Whether the tier only counts and reports.
    pub is_shadow: bool,
    /// Whether the tier is kept from the client.
    pub is_hidden: bool,
    /// Why the tier applies.
    pub reason: String,
}

/// A tier that a request doesn't pay in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SkippedTier {
    /// The tier's name.
    pub name: String,
    /// Why it doesn't apply.
    pub reason: String,
}

impl Limiter {
    /// Resolves a request, and says how. It asks neither the store nor a JWKS, and takes a body
    /// that wasn't given for an empty one.
    pub fn explain(&self, request: &Request<'_>) -> Explanation {
        let (mut resolver, mut notes) = (Resolver::new(self, request), Notes::default());
        resolver.select(Some(request.body.unwrap_or_default()), Some(&mut notes));
        let record = &*resolver.record;
        let is_exempt = record.reason == Reason::Exempt;
        let rejection = (!record.reason.passes()).then(|| match &record.problem {
            Some(problem) => (problem.status, problem.reason.clone()),
            None => {
                let tier = record.banned_by.and_then(|it| record.rules.tiers.get(it.index()));
                let by = tier.map(|tier| format!(" by the tier {}", tier.settings().name));
                let state = record.reason.name();
                (record.status(), format!("the client is {state}{}", by.unwrap_or_default()))
            }
        });
        let is_counted = record.reason == Reason::Allowed && !resolver.is_preflight;
        let claims = if is_counted { record.limited() } else { &[] };
        let tiers = record.rules.settings().tiers.iter().enumerate();
        let skipped = tiers.filter(|(index, _)| {
            rejection.is_none() && claims.iter().all(|claim| claim.position() != *index)
        });
        let skipped = skipped.map(|(index, tier)| {
            let reason = match notes.passed_over.iter().find(|(noted, _)| *noted == index) {
                _ if is_exempt => "the request is exempt".to_owned(),
                _ if resolver.is_preflight => "a CORS preflight has an allowance of its own".into(),
                Some(&(_, reason)) => why_not(tier, reason, record),
                None if request.tier.is_some() => "another tier was asked for".to_owned(),
                None if tier.manual => "it applies only where attached in code".to_owned(),
                None => "none of its routes match".to_owned(),
            };
            SkippedTier { name: tier.name.clone(), reason }
        });
        let path = request.message.path;
        let mut readings =
            [vec![path.to_owned()], other_readings(path).unwrap_or_default()].concat();
        for reading in &notes.readings {
            if !readings.contains(reading) {
                readings.push(reading.clone());
            }
        }
        Explanation {
            client: record.client.address,
            is_client_known: record.client.is_known,
            readings,
            is_exempt,
            needs_keys: resolver.needs_keys,
            applied: claims.iter().map(|claim| applied(claim, record)).collect(),
            skipped: skipped.collect(),
            rejection,
        }
    }
}

fn applied(claim: &TierDecision, record: &Record) -> AppliedTier {
    let tier = claim.settings();
    let route = claim.route.and_then(|place| tier.routes.get(place)).map(ToString::to_string);
    let mut reason = match &route {
        Some(route) => format!("matches {route}"),
        None if tier.fallback => "the fallback, which no tier displaces here".to_owned(),
        None if !tier.when.is_empty() => "applies on every route".to_owned(),
        None => "applies to every request".to_owned(),
    };
    for condition in &tier.when {
        reason += &format!("; {condition}");
    }
    let address =
        KeyId::of_address(record.client.address, record.rules.settings().clients.ipv6_prefix);
    if claim.key.id == address && !tier.key.is_address() {
        reason += &format!("; counted by address, for lack of {}", tier.key);
    }
    if let Some(usage) = &tier.spends {
        reason += &format!("; a reservation, settled by the {} used", usage.name);
    }
    let within = tier.key.ids_within(&claim.key, address).into_iter().map(|(id, _)| id);
    let keys: Vec<KeyId> = [claim.key.id].into_iter().chain(within).collect();
    let (controls, now) = (record.rules.core.store.controls(), record.rules.core.clock.now().unix);
    if controls.override_for(&tier.name, &keys, Some(record.client.address), now).is_some() {
        reason += "; overridden at run time";
    } else if let Some(plan) =
        controls.plan_of(&keys, now).filter(|it| tier.plans.contains_key(*it))
    {
        reason += &format!("; put on the plan {plan} at run time");
    }
    if tier.shadow {
        reason += "; a shadow, so it never refuses";
    }
    if let Some(length) = tier.ban_for.filter(|_| !tier.shadow) {
        reason += &match record.doubt_about(claim) {
            None => format!("; a refusal bans the client for {}", format_duration(length)),
            Some(doubt) => format!("; a refusal bans nobody, since {}", doubt.cause()),
        };
    }
    if !tier.notify_at.is_empty() {
        let each: Vec<_> = tier.notify_at.iter().map(|percent| format!("{percent}%")).collect();
        reason += &format!("; notifies at {}", each.join(", "));
    }
    if let Some(most) = tier.max_wait.filter(|_| !tier.shadow) {
        reason += &format!("; waits up to {} for room", format_duration(most));
    }
    if tier.status != StatusCode::TOO_MANY_REQUESTS && !tier.shadow {
        reason += &format!("; refuses with {}", tier.status.as_u16());
    }
    if tier.hidden {
        reason += "; hidden from the client";
    }
    AppliedTier {
        name: tier.name.clone(),
        key: claim.key.to_string(),
        id: claim.key.id,
        limit: claim.limit.units().unwrap_or(u32::MAX),
        cost: claim.cost,
        route,
        is_shadow: tier.shadow,
        is_hidden: tier.hidden,
        reason,
    }
}

fn why_not(tier: &TierSettings, reason: PassedOver, record: &Record) -> String {
    match reason {
        PassedOver::Excepted => "its `except` matches".to_owned(),
        PassedOver::OtherHost => "none of its hosts match".to_owned(),
        PassedOver::Unmet => "its `when` doesn't hold".to_owned(),
        PassedOver::Displaced(by) => {
            format!("a fallback, displaced by {}", record.rules.settings().tiers[by].name)
        }
        PassedOver::MissingKey => format!("skipped for lack of {}", tier.key),
        PassedOver::NoTokens => "this request generates no tokens".to_owned(),
        PassedOver::Unlimited => "this client is unlimited".to_owned(),
    }
}
