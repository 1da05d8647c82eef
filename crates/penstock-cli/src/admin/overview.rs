//! What this node enforces, what it has seen, and how it is.

use std::path::Path;

use axum::Json;
use axum::extract::State;
use penstock::OnStoreError;
use penstock::internal::{self, TierSettings, Traffic};
use serde_json::{Map, Value, json};

use super::Node;
use super::input::limit_json;

const TOP_KEYS: usize = 20;

pub(super) async fn tiers(State(node): State<Node>) -> Json<Value> {
    let policy = node.limiter.policy();
    // A reload may take a tier away meanwhile.
    let tiers = internal::settings(&policy).tiers.iter().filter_map(|tier| {
        Some(tier_json(tier, &node.operator().traffic(&tier.name, TOP_KEYS).ok()?))
    });
    Json(json!({ "tiers": tiers.collect::<Value>() }))
}

fn tier_json(tier: &TierSettings, traffic: &Traffic) -> Value {
    let ranking = |keys: &[(String, u64)]| -> Value {
        keys.iter().map(|(key, requests)| json!({ "key": key, "requests": requests })).collect()
    };
    let plans = tier.plans.iter().map(|(plan, limit)| (plan.clone(), limit_json(*limit)));
    json!({
        "name": tier.name,
        "description": tier.description,
        "algorithm": tier.algorithm.name(),
        "limit": limit_json(tier.limit),
        "window": tier.written_window(),
        "key": tier.key.parts().iter().map(ToString::to_string).collect::<Value>(),
        "routes": tier.routes.iter().map(ToString::to_string).collect::<Value>(),
        "when": tier.when.iter().map(ToString::to_string).collect::<Value>(),
        "fallback": tier.fallback,
        "spends": tier.spends.as_ref().map(|usage| json!({ "name": usage.name, "unit": usage.unit })),
        "shadow": tier.shadow,
        "hidden": tier.hidden,
        "ban_for": tier.ban_for.map(internal::format_duration),
        "notify_at": tier.notify_at,
        "status": tier.status.as_u16(),
        "max_wait": tier.max_wait.map(internal::format_duration),
        "max_waiting": tier.max_wait.map(|_| tier.max_waiting),
        "plans": plans.collect::<Map<_, _>>(),
        "totals": {
            "allowed": traffic.allowed,
            "refused": traffic.refused,
            "shadow_refused": traffic.shadow_refused,
        },
        "busiest": ranking(&traffic.busiest),
        "most_refused": ranking(&traffic.most_refused),
    })
}

pub(super) async fn status(State(node): State<Node>) -> Json<Value> {
    let (status, policy) = (node.operator().status(), node.limiter.policy());
    let last_reload = (node.health.last_reload())
        .map(|(at, result)| json!({ "at": at.as_second(), "error": result.err() }));
    let upstream = node.health.upstream().map(|it| {
        let failure = it.failure.map(|(cause, at)| json!({ "at": at.as_second(), "error": cause }));
        json!({ "answering": it.is_answering, "failure": failure, "set_aside": it.set_aside })
    });
    let tiers = &internal::settings(&policy).tiers;
    let in_outage = |answer| -> Value {
        let enforced = tiers.iter().filter(|tier| !tier.shadow && tier.on_store_error == answer);
        enforced.map(|tier| tier.name.as_str()).collect()
    };
    let needs_restart = [node.health.needs_restart(), status.needs_restart.clone()].concat();
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "uptime": jiff::Timestamp::now().duration_since(node.health.started()).as_secs(),
        "draining": node.health.is_draining(),
        "warnings": policy.warnings().iter().map(ToString::to_string).collect::<Value>(),
        "store": {
            "kind": if status.is_shared { "redis" } else { "memory" },
            "up": status.is_store_up,
            "errors": status.store_errors,
            "nodes": status.nodes,
            "on_error": {
                "local": in_outage(OnStoreError::Local),
                "allow": in_outage(OnStoreError::Allow),
                "refuse": in_outage(OnStoreError::Refuse),
            },
            "controls_loaded": status.has_controls,
            "controls_current": status.has_current_controls,
            "kept": status.is_kept(),
            "state_file": status.state_file.as_deref().map(Path::to_string_lossy),
            "state_file_error": status.state_file_error,
        },
        "memory": { "keys": status.keys, "max_keys": status.max_keys, "evictions": status.evictions },
        "last_reload": last_reload,
        "ready": node.limiter.is_ready(),
        "jwt_error": status.jwt_error,
        "decides": node.health.decides(),
        "upstream": upstream,
        "needs_restart": needs_restart,
        "suspected_proxy": status.suspected_proxy,
        "problems": status.problems,
    }))
}
