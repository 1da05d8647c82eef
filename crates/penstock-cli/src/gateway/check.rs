//! `POST /v1/check`: a request described in JSON, and all that its caller needs to reply to it.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use http::{HeaderName, StatusCode};
use penstock::{Allowance, Limiter, TierDecision};
use serde::Serialize;

use super::described::admit;
use crate::api::{Rejection, RequestJson};
use crate::config::ensure_askable;

/// Well above the head of any request that a server would take.
pub(super) const LARGEST_QUESTION: usize = 256 * 1024;

#[derive(Serialize)]
pub(super) struct CheckResponse {
    allowed: bool,
    status: u16,
    retry_after_ms: Option<u128>,
    headers: BTreeMap<String, String>,
    body: String,
    tiers: Vec<TierAnswer>,
}

#[derive(Serialize)]
struct TierAnswer {
    name: String,
    limit: u32,
    remaining: Option<u32>,
    /// Seconds until units next come back.
    reset_in: Option<u128>,
    refused: bool,
    shadow: bool,
    /// The caller must not pass this tier's name or figures on to its client.
    hidden: bool,
}

pub(super) async fn answer(
    State(limiter): State<Limiter>,
    question: Result<Json<RequestJson>, JsonRejection>,
) -> Result<Json<CheckResponse>, Rejection> {
    let Json(question) = question?;
    let described = question.checked()?;
    if let Some(tier) = &described.tier {
        ensure_askable(&limiter.policy(), tier, described.is_peek).map_err(Rejection::malformed)?;
    }
    let allowance = match described.is_peek {
        true => limiter.resolve(&described.request()).await.peek().await,
        false => admit(&limiter, &described.request()).await,
    };
    Ok(Json(CheckResponse::of(&allowance)))
}

impl From<JsonRejection> for Rejection {
    fn from(rejection: JsonRejection) -> Self {
        match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => {
                Self(rejection.status(), format!("the body may have {LARGEST_QUESTION} bytes"))
            }
            StatusCode::UNPROCESSABLE_ENTITY => Self::malformed(rejection.body_text()),
            status => Self(status, rejection.body_text()),
        }
    }
}

impl CheckResponse {
    fn of(decision: &Allowance) -> Self {
        let (head, body) = decision.reply().into_parts();
        let joined = |name: &HeaderName| {
            let lines = head.headers.get_all(name).into_iter();
            let lines: Vec<_> =
                lines.map(|line| String::from_utf8_lossy(line.as_bytes())).collect();
            (name.to_string(), lines.join(", "))
        };
        Self {
            allowed: decision.is_allowed(),
            status: head.status.as_u16(),
            retry_after_ms: decision.retry_after().map(|wait| wait.as_millis()),
            headers: head.headers.keys().map(joined).collect(),
            body: String::from_utf8_lossy(&body).into_owned(),
            tiers: decision.tiers().iter().map(TierAnswer::of).collect(),
        }
    }
}

impl TierAnswer {
    fn of(tier: &TierDecision) -> Self {
        Self {
            name: tier.name().to_owned(),
            limit: tier.limit(),
            remaining: tier.remaining(),
            reset_in: tier.reset_after().map(|wait| wait.as_millis().div_ceil(1000)),
            refused: tier.is_refused(),
            shadow: tier.is_shadow(),
            hidden: tier.is_hidden(),
        }
    }
}
