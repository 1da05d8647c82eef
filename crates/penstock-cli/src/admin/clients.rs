//! One client's counters.

use axum::Json;
use axum::extract::{Path, Query, State};
use bytes::Bytes;
use penstock::internal::CounterReport;
use serde::Deserialize;
use serde_json::{Value, json};

use super::controls::control_json;
use super::{Node, input};
use crate::api::Rejection;

pub(super) async fn show(
    State(node): State<Node>,
    Path(key): Path<String>,
) -> Result<Json<Value>, Rejection> {
    let client = node.operator().look_up(&input::key(&key)?).await?;
    Ok(Json(json!({
        "key": client.key,
        "owners": client.owners,
        "denied": client.is_denied,
        "exempt": client.is_exempt,
        "ban": client.ban.as_ref().map(control_json),
        "plan": client.plan.as_ref().map(control_json),
        "tiers": client.counters.iter().map(counter_json).collect::<Value>(),
    })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wanted {
    key: String,
}

/// [`show`] with the key in the body, so that a secret stays out of URLs.
pub(super) async fn look_up(node: State<Node>, body: Bytes) -> Result<Json<Value>, Rejection> {
    show(node, Path(input::body::<Wanted>(&body)?.key)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Only {
    tier: Option<String>,
}

pub(super) async fn reset(
    State(node): State<Node>,
    Path(key): Path<String>,
    Query(Only { tier }): Query<Only>,
) -> Result<Json<Value>, Rejection> {
    let key = node.operator().reset(&input::key(&key)?, tier.as_deref()).await?;
    tracing::info!(key, tier, "reset a client");
    Ok(Json(json!({ "reset": true })))
}

fn counter_json(counter: &CounterReport) -> Value {
    let (outcome, is_limited) = (counter.outcome, counter.limit.units().is_some());
    let seconds_until = |instant: u64| instant.saturating_sub(counter.now).div_ceil(1000);
    json!({
        "name": counter.tier,
        "key": counter.key,
        "route": counter.route,
        "shadow": counter.is_shadow,
        "limit": input::limit_json(counter.limit),
        "remaining": is_limited.then_some(outcome.remaining),
        "reset": outcome.resets_at.div_ceil(1000),
        "reset_in": seconds_until(outcome.resets_at),
        "retry_after": Some(seconds_until(outcome.fits_at)).filter(|&wait| is_limited && wait > 0),
        "override": counter.limit_override.as_ref().map(control_json),
    })
}
