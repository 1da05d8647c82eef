//! What all the nodes that share a store have seen, and how each of them is.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::{Query, State};
use penstock::internal::{HistorySeries, NodeReport, RefusedClient};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Node;
use crate::api::Rejection;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HistoryQuery {
    minutes: Option<u64>,
    until: Option<u64>,
}

pub(super) async fn history(
    State(node): State<Node>,
    Query(HistoryQuery { minutes, until }): Query<HistoryQuery>,
) -> Result<Json<Value>, Rejection> {
    let until = until.map(|seconds| seconds.saturating_mul(1000));
    let history = node.operator().history(minutes.unwrap_or(60), until).await?;
    let named = |series: &HistorySeries| {
        let mut tier = series_json(series);
        tier["name"] = series.name.as_str().into();
        tier
    };
    let mut reply = json!({
        "from": history.from / 1000,
        "until": history.until / 1000,
        "since": history.since.map(|since| since / 1000),
        "missing": history.missing,
    });
    // Moved in, since `json!` would copy them.
    reply["tiers"] = history.tiers.iter().map(named).collect();
    reply["screened"] = series_json(&history.screened);
    Ok(Json(reply))
}

fn series_json(series: &HistorySeries) -> Value {
    let ranking = |clients: &[RefusedClient]| -> Value {
        let client = |it: &RefusedClient| {
            let (first, last) = (it.first / 1000, it.last / 1000);
            json!({ "key": it.key, "refused": it.refused, "first": first, "last": last })
        };
        clients.iter().map(client).collect()
    };
    let minutes = series.minutes.iter().map(|(at, counts)| {
        let fields = counts.iter().map(|(&name, &count)| (name, count)).chain([("at", at / 1000)]);
        fields.map(|(name, number)| (name.to_owned(), Value::from(number))).collect::<Map<_, _>>()
    });
    let mut reply = json!({
        "top_refused": ranking(&series.top_refused),
        "top_addresses": ranking(&series.top_addresses),
        "sampled": series.is_sampled,
    });
    reply["minutes"] = minutes.collect();
    reply
}

pub(super) async fn nodes(State(node): State<Node>) -> Result<Json<Value>, Rejection> {
    let nodes = node.operator().nodes().await?;
    let described: Value = nodes.iter().map(node_json).collect();
    Ok(Json(json!({ "nodes": described, "same_policy": has_one_policy(&nodes) })))
}

fn node_json(node: &NodeReport) -> Value {
    let health = match (node.is_silent, node.problems.is_empty()) {
        (true, _) => "silent",
        (false, true) => "ok",
        (false, false) => "troubled",
    };
    json!({
        "name": node.name,
        "version": node.version,
        "policy": node.policy,
        "health": health,
        "problems": node.problems,
        "last_seen": node.last_seen / 1000,
        "decides": node.decides,
        "this_node": node.is_this_one,
    })
}

/// Among those that decide requests. `None` where only their versions may set their digests apart.
fn has_one_policy(nodes: &[NodeReport]) -> Option<bool> {
    let deciding = || nodes.iter().filter(|node| node.decides);
    let policies: BTreeSet<_> = deciding().map(|node| &node.policy).collect();
    let versions: BTreeSet<_> = deciding().map(|node| &node.version).collect();
    let pairs: BTreeSet<_> = deciding().map(|node| (&node.version, &node.policy)).collect();
    (policies.len() <= 1 || pairs.len() > versions.len()).then_some(policies.len() <= 1)
}
