//! What each key has used of a calendar tier.

use std::io;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use penstock::operator::{KeyUsage, UsageListing};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::yield_now;

use super::{Node, input};
use crate::api::Rejection;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct UsageQuery {
    tier: String,
    period: Option<String>,
}

/// One JSON object, with a line for each key so that it can be read as it comes. A failure breaks
/// the body off, since a list that only looked whole would be billed from.
pub(super) async fn list(
    State(node): State<Node>,
    Query(UsageQuery { tier, period }): Query<UsageQuery>,
) -> Result<impl IntoResponse, Rejection> {
    let listing = node.operator().usage(&tier, period.as_deref().unwrap_or("current")).await?;
    let (period, tier, note) = (listing.period(), Value::from(tier), json!(gaps(&node)));
    let (from, until) = (period.start / 1000, period.end / 1000);
    let head = format!(r#"{{"tier":{tier},"from":{from},"until":{until},"note":{note},"keys":["#);
    let pieces = futures_util::stream::try_unfold(Some((listing, Some(head))), next_piece);
    Ok(([(CONTENT_TYPE, "application/json")], Body::from_stream(pieces)))
}

/// The listing, and the head while that is still to be sent.
type Unsent = Option<(UsageListing, Option<String>)>;

async fn next_piece(unsent: Unsent) -> io::Result<Option<(String, Unsent)>> {
    let Some((mut listing, head)) = unsent else { return Ok(None) };
    // The memory store never waits, and the probes share this thread.
    yield_now().await;
    let page = listing.next_page().await.map_err(|cause| {
        tracing::warn!(%cause, "a usage listing failed");
        io::Error::other(cause)
    })?;
    Ok(Some(match page {
        Some(page) => {
            let lines: Vec<_> = page.iter().map(|usage| usage_json(usage).to_string()).collect();
            let before = head.unwrap_or_else(|| ",".to_owned());
            (format!("{before}\n{}", lines.join(",\n")), Some((listing, None)))
        }
        None => (head.unwrap_or_default() + "\n]}\n", None),
    }))
}

fn usage_json(KeyUsage { id, label, plan, used, limit, .. }: &KeyUsage) -> Value {
    let limit = limit.map(input::limit_json);
    json!({ "id": id, "label": label, "plan": plan, "used": used, "limit": limit })
}

/// Why the figures may be too low.
fn gaps(node: &Node) -> Option<String> {
    let status = node.operator().status();
    match status.evictions {
        _ if !status.is_kept() => {
            Some("Nothing is kept, so this counts only since Penstock started.".to_owned())
        }
        evicted @ 1.. if !status.is_shared => Some(format!(
            "{evicted} counters were evicted at store.max_keys, so keys that have no plan may be \
             missing or too low."
        )),
        _ => None,
    }
}
