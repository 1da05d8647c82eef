//! Trying a policy out: made-up requests, in memory and on a virtual clock.

pub(crate) mod waiting;

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE};
use http::{HeaderMap, HeaderValue, Method};
use jsonwebtoken::{EncodingKey, Header};
use penstock::internal::{self, PolicySource, RoutePattern, Settings, Source};
use penstock::{Allowance, Attrs, Limiter, ManualClock, Policy, Request, Resolution};
use serde_json::{Map, Value};

use crate::config::Config;

/// 2026-01-01T00:00:00Z, when a day and a month begin. A fixed start makes every run the same.
const START: u64 = 1_767_225_600_000;
/// Takes the place of the policy's own key, which may be secret or on another server.
const SIGNING_KEY: &str = "signs only the tokens of made-up requests";
/// The tables that say where a limiter runs, and the keys in them that bear on its answers.
const DEPLOYMENT: [&str; 6] = ["store", "server", "gateway", "admin", "log", "events"];
const DECIDING: [&str; 2] = ["store.on_error", "server.max_keyed_body"];
const NOT_OFFLINE: &str = "the limiter tried to reach another server";

/// Loads a policy with none of the secrets, files or servers of its deployment.
pub fn load(mut source: PolicySource) -> Result<Config> {
    let schema = Config::schema();
    for table in DEPLOYMENT {
        let keys = schema["properties"][table]["properties"].as_object().into_iter().flatten();
        let keys = keys.map(|(key, _)| format!("{table}.{key}"));
        let unneeded = keys.filter(|key| !DECIDING.contains(&key.as_str()));
        source.flags.extend(unneeded.map(|key| (key, String::new())));
    }
    if source.has("jwt") {
        let key = [
            ("secret", SIGNING_KEY),
            ("algorithms", "HS256"),
            ("public_key", ""),
            ("jwks_url", ""),
        ];
        source.flags.extend(key.map(|(key, value)| (format!("jwt.{key}"), value.to_owned())));
    }
    Ok(Config::load(&source)?)
}

/// A limiter with nothing spent.
pub struct Trial {
    pub limiter: Limiter,
    pub clock: ManualClock,
}

impl Trial {
    pub fn new(policy: &Policy) -> Result<Self> {
        let clock = ManualClock::at(START);
        let limiter = Limiter::builder(internal::in_memory(policy)).clock(&clock).with_bodies();
        Ok(Self { limiter: limiter.build()?, clock })
    }

    pub fn resolve(&self, request: &Request<'_>) -> Result<Resolution> {
        self.limiter.try_resolve(request).context(NOT_OFFLINE)
    }

    /// It waits in no line.
    pub fn spend(&self, request: &Request<'_>) -> Result<Allowance> {
        self.resolve(request)?.spend().try_now().ok().context(NOT_OFFLINE)
    }
}

/// A method and a path that the route matches, with `value` for each of its names.
pub fn example_of(route: &RoutePattern, value: &str) -> (Method, String) {
    let fill = |segment: &str| match segment {
        "*" => "example".to_owned(),
        _ if segment.starts_with(':') => value.to_owned(),
        // The names are every other piece.
        _ => segment.split(['{', '}']).step_by(2).collect::<Vec<_>>().join(value),
    };
    let path: Vec<_> = route.path().split('/').map(fill).collect();
    (route.methods().first().cloned().unwrap_or_default(), path.join("/"))
}

/// A made-up request.
#[derive(Clone)]
pub struct TrialRequest {
    pub method: Method,
    pub target: String,
    pub peer: IpAddr,
    pub headers: HeaderMap,
    pub attrs: Attrs,
    pub plan: Option<String>,
    /// The one tier to apply, as where code attaches it.
    pub tier: Option<String>,
    body: String,
}

impl TrialRequest {
    pub fn new(method: Method, target: String) -> Self {
        Self {
            method,
            target,
            peer: Ipv4Addr::new(192, 0, 2, 1).into(),
            headers: HeaderMap::new(),
            attrs: Attrs::default(),
            plan: None,
            tier: None,
            body: String::new(),
        }
    }

    /// Unless a header says otherwise, it is JSON where it looks like it, and else a form.
    pub fn set_body(&mut self, body: String) {
        let media_type = match body.trim_start().starts_with(['{', '[']) {
            true => "application/json",
            false => "application/x-www-form-urlencoded",
        };
        self.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(media_type));
        self.headers.insert(CONTENT_LENGTH, body.len().into());
        self.body = body;
    }

    /// Adds a token that a policy from [`load`] takes for genuine. Its issuer and audience are the
    /// policy's, unless `claims` has others.
    pub fn sign_in(&mut self, mut claims: Map<String, Value>, settings: &Settings) -> Result<()> {
        let jwt = settings.jwt.as_ref().context("the policy has no [jwt] table")?;
        for (claim, accepted) in [("iss", &jwt.issuer), ("aud", &jwt.audience)] {
            if let Some(first) = accepted.first() {
                claims.entry(claim).or_insert_with(|| first.as_str().into());
            }
        }
        let key = EncodingKey::from_secret(SIGNING_KEY.as_bytes())?;
        let token =
            jsonwebtoken::encode(&Header::new(jsonwebtoken::Algorithm::HS256), &claims, &key)?;
        let (name, value) = match jwt.from.first().map(|place| &place.source) {
            Some(Source::Cookie(name)) => (COOKIE, format!("{name}={token}")),
            Some(Source::Header(name)) => (name.clone(), token),
            _ => (AUTHORIZATION, format!("Bearer {token}")),
        };
        self.headers.append(name, value.try_into()?);
        Ok(())
    }

    pub fn request(&self) -> Request<'_> {
        let request = Request::new(&self.method, &self.target, &self.headers, self.peer)
            .attrs(&self.attrs)
            .has_body(!self.body.is_empty())
            .body(self.body.as_bytes());
        let request = self.plan.as_deref().map_or(request, |plan| request.plan(plan));
        self.tier.as_deref().map_or(request, |tier| request.tier(tier))
    }
}
