//! Example responses, which the production limiter writes so that they can't drift from it.

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderName, Method, Response, StatusCode};
use penstock::internal::{self, KeySpec, Settings, TierSettings};
use penstock::{Algorithm, Allowance, Limit, OnMissingKey, Settlement, TierDecision};

use super::caller;
use crate::trial::{Trial, TrialRequest};

/// A concurrency tier is filled one request at a time. A larger one gets no example of a refusal.
const MOST_HELD: usize = 100_000;

pub struct Sample {
    pub tier: String,
    /// Such as `GET /`, unless the tier had to be tried alone.
    pub request: Option<String>,
    /// The head of the response to a client's first request.
    pub first_head: String,
    /// What it gets if it goes on sending that request.
    pub refusal: Option<Refusal>,
}

pub struct Refusal {
    pub head: String,
    pub body: String,
}

impl Sample {
    /// From the whole policy, for a typical request in `tier` if one can be made up.
    pub fn typical(tier: &TierSettings, settings: &Settings) -> Result<Self> {
        let settings = &as_published(settings);
        let trial = Trial::new(&internal::policy_of(settings.clone()))?;
        for line in caller::candidates(tier).into_iter().filter(|_| !tier.manual) {
            let request = format!("{} {}", line.0, line.1);
            let counting = settings.tiers.iter().filter(|tier| !tier.hidden);
            let mut call = caller::call(line, tier, counting, settings)?;
            call.plan = first_plan(tier).map(|(name, _)| name.clone());
            if trial.limiter.explain(&call.request()).applied.iter().any(|it| it.name == tier.name)
            {
                return Self::taken(&trial, &call, tier, Some(request));
            }
        }
        Self::alone(tier, settings)
    }

    /// As if it were the only tier, and applied to every request.
    pub fn alone(tier: &TierSettings, settings: &Settings) -> Result<Self> {
        let mut alone = tier.clone();
        (alone.routes, alone.except, alone.hosts, alone.when, alone.costs) = Default::default();
        (alone.manual, alone.key) = (false, KeySpec::address());
        let mut settings = Settings { tiers: vec![alone], ..settings.clone() };
        settings.exempt = Default::default();
        let mut call = TrialRequest::new(Method::GET, "/".to_owned());
        call.plan = first_plan(tier).map(|(name, _)| name.clone());
        Self::taken(&Trial::new(&internal::policy_of(as_published(&settings)))?, &call, tier, None)
    }

    fn taken(
        trial: &Trial,
        call: &TrialRequest,
        tier: &TierSettings,
        request: Option<String>,
    ) -> Result<Self> {
        let counted = (200..600).find(|&status| tier.count.includes(status)).unwrap_or(200);
        let status = StatusCode::from_u16(counted)?;
        let mut first = trial.spend(&call.request())?;
        drop(first.settle(status));
        let mut reply = first.reply();
        if first.is_allowed() {
            *reply.status_mut() = status;
        }
        let refusal = refusal_after(first, trial, call, status)?.map(|refusal| Refusal {
            head: head(&refusal),
            body: String::from_utf8_lossy(refusal.body()).into_owned(),
        });
        Ok(Self { tier: tier.name.clone(), request, first_head: head(&reply), refusal })
    }
}

/// Where the tier limits only those on a plan.
fn first_plan(tier: &TierSettings) -> Option<(&String, &Limit)> {
    let limited = tier.plans.iter().filter(|(_, limit)| limit.units().is_some());
    limited.min_by_key(|(_, limit)| **limit).filter(|_| tier.limit == Limit::Unlimited)
}

/// The policy without what would show in an answer and isn't for consumers to know.
fn as_published(settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    (settings.exempt.addresses, settings.clients.deny) = Default::default();
    settings.tiers.retain(|tier| !tier.shadow);
    for tier in &mut settings.tiers {
        (tier.key_overrides, tier.address_overrides) = Default::default();
        // It stays, since it may displace a fallback.
        if tier.hidden {
            (tier.limit, tier.on_missing_key) = (Limit::Unlimited, OnMissingKey::Ip);
            tier.plans.clear();
        }
    }
    settings
}

/// Repeats the request: one at a time until a rate tier is spent, or all at once if there is none.
fn refusal_after(
    first: Allowance,
    trial: &Trial,
    call: &TrialRequest,
    status: StatusCode,
) -> Result<Option<Response<Bytes>>> {
    let policy = trial.limiter.policy();
    let keeps_units = |tier: &&TierDecision| {
        let settings = &internal::settings(&policy).tiers[tier.position()];
        settings.algorithm != Algorithm::Concurrency && settings.count.includes(status.as_u16())
    };
    let rates: Vec<_> = first.tiers().iter().filter(keeps_units).cloned().collect();
    let room = |tier: &TierDecision| tier.remaining().unwrap_or(0) / tier.cost().max(1);
    let mut held = vec![first];
    if let Some(repeats) = rates.iter().map(room).min() {
        held.clear();
        // One request stands for them all, since a limit may be in the billions.
        if repeats > 0 {
            let all = rates.iter().fold(Settlement::from(status), |all, tier| {
                all.units_in(tier.name(), repeats * tier.cost())
            });
            drop(trial.spend(&call.request())?.settle(all));
        }
    }
    while held.len() <= MOST_HELD {
        let mut answer = trial.spend(&call.request())?;
        if !answer.is_allowed() {
            return Ok(Some(answer.reply()));
        }
        drop(answer.settle(status));
        held.push(answer);
    }
    Ok(None)
}

fn head(response: &Response<Bytes>) -> String {
    let fields = response.headers().iter();
    let lines = fields.map(|(name, value)| {
        format!("{}: {}\n", capitalised(name), String::from_utf8_lossy(value.as_bytes()))
    });
    format!("HTTP/1.1 {}\n{}", response.status(), lines.collect::<String>())
}

fn capitalised(name: &HeaderName) -> String {
    let words = name.as_str().split('-').filter_map(|word| word.split_at_checked(1));
    let words: Vec<String> = words.map(|(first, rest)| first.to_uppercase() + rest).collect();
    words.join("-").replace("Ratelimit", "RateLimit")
}
