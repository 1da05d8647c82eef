//! One client's counters.

use axum::Json;
use axum::extract::{Path, Query, State};
use bytes::Bytes;
use penstock::operator::{ClientReport, CounterReport, Relation};
use serde::Deserialize;
use serde_json::{Value, json};

use super::controls::control_json;
use super::{Node, effects, input};
use crate::api::Rejection;

pub(super) async fn show(
    State(node): State<Node>,
    Path(key): Path<String>,
) -> Result<Json<Value>, Rejection> {
    Ok(Json(client_json(&node.operator().look_up(&key).await?)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LookUpBody {
    key: String,
}

/// [`show`] with the key in the body, so that a secret stays out of URLs.
pub(super) async fn look_up(node: State<Node>, body: Bytes) -> Result<Json<Value>, Rejection> {
    show(node, Path(input::body::<LookUpBody>(&body)?.key)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TierQuery {
    tier: Option<String>,
}

pub(super) async fn reset(
    State(node): State<Node>,
    Path(key): Path<String>,
    Query(TierQuery { tier }): Query<TierQuery>,
) -> Result<Json<Value>, Rejection> {
    let done = node.operator().reset(&key, tier.as_deref()).await?;
    Ok(Json(json!({
        "reset": !done.cleared.is_empty(),
        "cleared": done.cleared.iter().map(counter_json).collect::<Value>(),
        "effect": effects::of_reset(&done),
        "client": client_json(&done.client),
    })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reset {
    key: String,
    tier: Option<String>,
}

/// [`reset`] with the key in the body.
pub(super) async fn reset_by_body(
    node: State<Node>,
    body: Bytes,
) -> Result<Json<Value>, Rejection> {
    let Reset { key, tier } = input::body(&body)?;
    reset(node, Path(key), Query(TierQuery { tier })).await
}

fn client_json(client: &ClientReport) -> Value {
    json!({
        "key": client.key,
        "verdict": client.verdict.name(),
        "caveats": client.caveats,
        "read_as": client.read_as,
        "others": client.others,
        "owners": client.owners,
        "denied": client.is_denied,
        "exempt": client.is_exempt,
        "ban": client.ban.as_ref().map(control_json),
        "plan": client.plan.as_ref().map(control_json),
        "overrides": client.overrides.iter().map(control_json).collect::<Value>(),
        "tiers": client.counters.iter().map(counter_json).collect::<Value>(),
    })
}

fn counter_json(counter: &CounterReport) -> Value {
    let too_costly =
        counter.too_costly.iter().map(|(route, cost)| json!({ "route": route, "cost": cost }));
    json!({
        "name": counter.tier,
        "key": counter.key,
        "relation": match counter.relation {
            Relation::Key => "key",
            Relation::Part => "part",
            _ => "request",
        },
        "route": counter.route,
        "window": counter.given_window.map(input::seconds),
        "shadow": counter.is_shadow,
        "quota": counter.is_quota,
        "limit": counter.is_limit_known.then(|| input::limit_json(counter.limit)),
        "capacity": counter.capacity,
        "used": counter.used,
        "remaining": counter.remaining,
        "reset": counter.resets_at.div_ceil(1000),
        "reset_in": input::seconds(counter.reset_after),
        "retry_after": counter.retry_after.map(input::seconds),
        "too_costly": too_costly.collect::<Value>(),
        "override": counter.limit_override.as_ref().map(control_json),
        "ban": counter.ban.as_ref().map(control_json),
    })
}
