//! What would become of a request now.

use axum::Json;
use axum::extract::State;
use bytes::Bytes;
use serde_json::{Map, Value};

use super::{Node, input};
use crate::api::{Rejection, RequestJson, explanation};

/// `explain --json` under the bans, overrides and plans in force, with each counter's room.
pub(super) async fn explain(
    State(node): State<Node>,
    body: Bytes,
) -> Result<Json<Value>, Rejection> {
    let mut fields: Map<String, Value> = input::body(&body)?;
    let data = match fields.remove("body") {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text,
        Some(_) => return Err(Rejection::malformed("`body` must be text")),
    };
    let question: RequestJson = serde_json::from_value(fields.into())
        .map_err(|error| Rejection::malformed(format!("the body: {error}")))?;
    let (described, max_body) = (question.checked()?, node.config.load().server.max_keyed_body);
    let explained =
        node.limiter.explain(&described.request().body(data.as_bytes()).max_body(max_body));
    let mut reply = explanation::as_json(&explained);
    // While Redis is down, the rest is still worth having.
    let rooms = node.operator().room_for(&explained).await.unwrap_or_default();
    for (place, (remaining, wait)) in rooms.into_iter().enumerate() {
        reply["tiers"][place]["remaining"] = remaining.into();
        reply["tiers"][place]["retry_after"] = wait.map(input::seconds).into();
    }
    Ok(Json(reply))
}
