//! The file of cases, checked against the policy that it is to test.

use std::net::IpAddr;
use std::time::Duration;

use http::uri::Uri;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use penstock::PolicyError;
use penstock::internal::reader::{Kind, Shape, Table, choice, duration, number, text};
use penstock::internal::{PolicySource, Settings};
use serde_json::{Map, Value, json};

use super::expectation::{CaseOutcome, Expectation, OUTCOMES};
use super::{Case, CaseStep, Sending};
use crate::numbers::count;
use crate::trial::TrialRequest;

const MOST_CASES: usize = 10_000;
const MOST_STEPS: usize = 10_000;
/// In one case.
const MOST_REQUESTS: u64 = 1_000_000;
const MOST_YEARS: u64 = 100;
const MOST_ENTRIES: usize = 1_000;

/// All that a step has besides `request` and `wait`.
const ABOUT_A_REQUEST: &[&str] = &[
    "ip",
    "headers",
    "body",
    "attrs",
    "claims",
    "plan",
    "tier",
    "times",
    "every",
    "upstream",
    "usage",
    "lasts",
    "expect",
    "by",
    "retry_after",
    "waited",
];

pub fn read(source: &PolicySource, policy: &Settings) -> Result<Vec<Case>, PolicyError> {
    source.load_other(&json!({ "case": [{ "steps": [{}] }] }), |root| {
        let mut cases = Vec::new();
        root.tables("case", MOST_CASES, |table| cases.push(case(table, policy)), "One case.");
        cases
    })
}

fn case(table: &mut Table<'_, '_>, policy: &Settings) -> Case {
    let name = table.required("name", text(), "It says what the case shows.").unwrap_or_default();
    let mut steps = Vec::new();
    let read = |table: &mut Table<'_, '_>| {
        table.set_prefix("step, ".to_owned());
        steps.extend(step(table, policy));
    };
    table.tables("steps", MOST_STEPS, read, "Requests and waits, in order.");
    if let Some(problem) = flaw(&steps).filter(|_| table.is_sound()) {
        table.refuse("steps", problem);
    }
    Case { name, steps }
}

fn flaw(steps: &[CaseStep]) -> Option<String> {
    let (mut requests, mut span, mut expects) = (0, Duration::ZERO, false);
    for step in steps {
        match step {
            CaseStep::Wait(length) => span += *length,
            CaseStep::Send(sending) => {
                requests += u64::from(sending.times);
                span += sending.every * sending.times;
                expects |= sending.expectation.is_some();
            }
        }
    }
    if !expects {
        let fix = r#"add a step such as { request = "GET /", expect = "allowed" }"#;
        Some(format!("none expects anything, so the case could never fail; {fix}"))
    } else if requests > MOST_REQUESTS {
        Some(format!("they send over {} requests; split the case", count(MOST_REQUESTS)))
    } else if span > Duration::from_secs(MOST_YEARS * 366 * 86_400) {
        Some(format!("they last over {MOST_YEARS} years; shorten the waits"))
    } else {
        None
    }
}

fn step(table: &mut Table<'_, '_>, policy: &Settings) -> Option<CaseStep> {
    let line = table.one("request", request_line(), "Such as \"POST /login\".");
    let wait = table.one("wait", duration(0), "Moves the clock on.");
    let has_request = line.is_some();
    let (method, target) = line.unwrap_or_default();
    let sending = sending(table, TrialRequest::new(method, target), policy);
    let stray =
        ["request"].into_iter().chain(ABOUT_A_REQUEST.iter().copied()).find(|key| table.has(key));
    match (wait, stray) {
        (Some(length), None) => return Some(CaseStep::Wait(length)),
        (Some(_), Some(key)) => {
            table.refuse(key, "it can't stand beside `wait`; give the wait a step of its own");
        }
        _ if has_request => return Some(CaseStep::Send(sending.into())),
        _ if table.is_sound() => {
            table.refuse("request", r#"it is missing; write request = "GET /", or wait = "60s""#);
        }
        _ => {}
    }
    None
}

fn sending(table: &mut Table<'_, '_>, mut call: TrialRequest, policy: &Settings) -> Sending {
    describe_client(table, &mut call, policy);
    let status = number(100..=599).then(|it| StatusCode::from_u16(it).map_err(|e| e.to_string()));
    let usages = one_of("usage", policy.usage.iter().map(|usage| usage.name.as_str()));
    Sending {
        offset: table.offset(),
        call,
        times: table.one("times", number(1..=MOST_REQUESTS), "How many to send.").unwrap_or(1),
        every: table.one("every", duration(0), "The time between them.").unwrap_or_default(),
        upstream: table.one("upstream", status, "The application's status.").unwrap_or_default(),
        usage: table.entries("usage", (usages, number(0..=u64::MAX)), "What it really costs."),
        lasts: table.one("lasts", duration(0), "How long it is in flight.").unwrap_or_default(),
        expectation: expectation(table, policy),
    }
}

fn describe_client(table: &mut Table<'_, '_>, call: &mut TrialRequest, policy: &Settings) {
    table.set(&mut call.peer, "ip", address(), "The address that it comes from.");
    let headers = table.entries("headers", (header_name(), header_value()), "Its headers.");
    match headers.len() {
        ..=MOST_ENTRIES => call.headers = headers.into_iter().collect(),
        _ => table.refuse("headers", format!("there may be {MOST_ENTRIES}; remove some")),
    }
    if let Some(body) = table.one("body", body(), "JSON or a form.") {
        call.set_body(body);
    }
    let attrs = policy.tiers.iter().flat_map(|tier| tier.attrs());
    let kinds = (one_of("attr", attrs), text());
    call.attrs =
        table.entries("attrs", kinds, "The values of `attr:` parts.").into_iter().collect();
    let claims = table.entries("claims", (text(), text()), "What its token says.");
    if table.has("claims")
        && let Err(error) = call.sign_in(payload(claims), policy)
    {
        table.refuse("claims", format!("no token can carry them; {error}"));
    }
    let plans = policy.tiers.iter().flat_map(|tier| tier.plans.keys().map(String::as_str));
    call.plan = table.one("plan", one_of("plan", plans), "The client's plan.");
    call.tier = table.one("tier", tier_name(policy), "The one tier to apply.");
}

fn expectation(table: &mut Table<'_, '_>, policy: &Settings) -> Option<Expectation> {
    let outcome = table.one("expect", choice(OUTCOMES), "What should become of it.");
    let by = table.list("by", tier_name(policy), "The tiers that refuse it.").unwrap_or_default();
    let retry_after = table.one("retry_after", duration(0), "The wait that it is told.");
    let waited = table.one("waited", duration(0), "How long it is held.");
    let is_refusal = outcome == Some(CaseOutcome::Refused);
    let has_culprit =
        is_refusal || matches!(outcome, Some(CaseOutcome::ShadowRefused | CaseOutcome::Banned));
    let of_refusals = r#"it describes a refusal; write expect = "refused", or remove it"#;
    let keys = [
        ("expect", outcome.is_some(), None),
        ("by", !by.is_empty(), (!has_culprit).then_some(of_refusals)),
        ("retry_after", retry_after.is_some(), (!is_refusal).then_some(of_refusals)),
        ("waited", waited.is_some(), outcome.is_none().then_some("it needs an `expect`; add one")),
    ];
    for (key, is_given, misfit) in keys {
        let blank =
            (!is_given).then_some("it is empty, so it checks nothing; fill it in, or remove it");
        if let Some(problem) = blank.or(misfit).filter(|_| table.is_sound() && table.has(key)) {
            table.refuse(key, problem);
        }
    }
    Some(Expectation { outcome: outcome?, by, retry_after, waited })
}

/// The reader gives every value as text, which does for all claims but the two times.
fn payload(claims: Vec<(String, String)>) -> Map<String, Value> {
    let typed = |(name, value): (String, String)| {
        let time = value.parse::<u64>().ok().filter(|_| name == "exp" || name == "nbf");
        (name, time.map_or(value.into(), Value::from))
    };
    claims.into_iter().map(typed).collect()
}

fn request_line() -> Kind<(Method, String)> {
    Kind::new(Shape::Text, |text| {
        let words: Vec<_> = text.split_whitespace().collect();
        let ([method, target] | [method, target, "HTTP/1.1"]) = words[..] else {
            return Err(LINE.into());
        };
        let is_target =
            target.starts_with('/') || target.parse::<Uri>().is_ok_and(|it| it.scheme().is_some());
        let is_word = method.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-');
        let method = method.to_ascii_uppercase().parse().ok().filter(|_| is_word && is_target);
        method.map(|method| (method, target.to_owned())).ok_or_else(|| LINE.into())
    })
}

const LINE: &str = r#"write one method, then a path or a URL, as in "POST /login""#;

/// A body that is meant as JSON and isn't would quietly have no key.
fn body() -> Kind<String> {
    text().then(|body| match serde_json::from_str::<serde::de::IgnoredAny>(&body) {
        Err(error) if body.trim_start().starts_with(['{', '[']) => {
            Err(format!(r#"it is not JSON: {error}; write it as in '{{"email":"ann"}}'"#))
        }
        _ => Ok(body),
    })
}

fn address() -> Kind<IpAddr> {
    let fix = "write an address such as \"203.0.113.7\"";
    Kind::new(Shape::Text, move |text| {
        penstock::adapter::parse_address(text).ok_or_else(|| fix.to_owned())
    })
}

fn header_name() -> Kind<HeaderName> {
    let fix = "a header's name has no spaces or colons";
    Kind::new(Shape::Text, move |text| text.parse().map_err(|_| fix.to_owned()))
}

fn header_value() -> Kind<HeaderValue> {
    let fix = "a header's value is one line";
    Kind::new(Shape::Text, move |text| text.parse().map_err(|_| fix.to_owned()))
}

fn tier_name(policy: &Settings) -> Kind<String> {
    one_of("tier", policy.tiers.iter().map(|tier| tier.name.as_str()))
}

/// A name that the policy has.
fn one_of<'a>(noun: &'static str, names: impl Iterator<Item = &'a str>) -> Kind<String> {
    let mut names: Vec<String> = names.map(str::to_owned).collect();
    names.sort();
    names.dedup();
    Kind::new(Shape::Text, move |text| match &names[..] {
        _ if names.iter().any(|name| name == text) => Ok(text.to_owned()),
        [] => Err(format!("the policy has no {noun}s; remove it")),
        _ => Err(format!("the policy has no such {noun}; it has {}", names.join(", "))),
    })
}
