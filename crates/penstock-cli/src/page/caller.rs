//! A typical caller: one who sends all that the published tiers count by.

use anyhow::Result;
use http::header::{AUTHORIZATION, COOKIE, HOST};
use http::{HeaderName, Method};
use penstock::internal::{Settings, Source, TierSettings};
use serde_json::{Map, Value};

use crate::trial::{TrialRequest, example_of};

const STAND_IN: &str = "EXAMPLE";
/// `EXAMPLE:EXAMPLE`
const BASIC_STAND_IN: &str = "Basic RVhBTVBMRTpFWEFNUExF";

/// Requests that may well be in this tier. Only the engine can tell whether one is.
pub fn candidates(tier: &TierSettings) -> Vec<(Method, String)> {
    match tier.routes.is_empty() {
        true => ["/", "/example"].map(|path| (Method::GET, path.to_owned())).into(),
        false => tier.routes.iter().map(|route| example_of(route, "1")).collect(),
    }
}

/// This request to `tier`'s host, with a value for each part of the keys of `counting`.
pub fn call<'t>(
    (method, path): (Method, String),
    tier: &TierSettings,
    counting: impl Iterator<Item = &'t TierSettings>,
    settings: &Settings,
) -> Result<TrialRequest> {
    let mut call = TrialRequest::new(method, path);
    if let Some(host) = tier.hosts.first() {
        call.headers.insert(HOST, host.to_string().replace('*', "api").try_into()?);
    }
    let mut sources = Vec::new();
    for part in counting.flat_map(|tier| tier.key.parts()) {
        if !sources.contains(&&part.source) {
            sources.push(&part.source);
        }
    }
    let claims = object_of(sources.iter().filter_map(|source| match source {
        Source::Jwt(claim) => Some(claim),
        _ => None,
    }));
    if !claims.is_empty() {
        call.sign_in(claims, settings)?;
    }
    let mut body = Value::Null;
    for source in sources {
        match source {
            Source::Bearer | Source::ApiKey => {
                add(&mut call, AUTHORIZATION, &format!("Bearer {STAND_IN}"))?
            }
            Source::Basic => add(&mut call, AUTHORIZATION, BASIC_STAND_IN)?,
            Source::Header(name) => add(&mut call, name.clone(), STAND_IN)?,
            Source::Cookie(name) => {
                call.headers.append(COOKIE, format!("{name}={STAND_IN}").try_into()?);
            }
            Source::Query(name) => {
                let mark = if call.target.contains('?') { '&' } else { '?' };
                call.target += &format!("{mark}{name}={STAND_IN}");
            }
            Source::Body(field) => *field.split('.').fold(&mut body, member) = STAND_IN.into(),
            Source::Attr(name) => call.attrs = call.attrs.with(name, STAND_IN),
            _ => {}
        }
    }
    if !body.is_null() {
        call.set_body(body.to_string());
    }
    Ok(call)
}

fn object_of<'a>(names: impl Iterator<Item = &'a String>) -> Map<String, Value> {
    names.map(|name| (name.clone(), STAND_IN.into())).collect()
}

fn member<'v>(object: &'v mut Value, name: &str) -> &'v mut Value {
    if !object.is_object() {
        *object = Map::new().into();
    }
    &mut object[name]
}

fn add(call: &mut TrialRequest, name: HeaderName, value: &str) -> Result<()> {
    call.headers.entry(name).or_insert(value.try_into()?);
    Ok(())
}
