//! Bans, overrides and plans.

use axum::Json;
use axum::extract::{Path, Query, State};
use bytes::Bytes;
use penstock::operator::ControlPage;
use penstock::{Control, ControlKind, Effect};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Node, effects, input};
use crate::api::Rejection;

const USUAL_PAGE: usize = 1000;
const LARGEST_PAGE: usize = 10_000;

type JsonReply = Result<Json<Value>, Rejection>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ban {
    r#for: Option<String>,
    #[serde(default)]
    confirm: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Override {
    limit: Value,
    r#for: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plan {
    plan: String,
    label: Option<String>,
    r#for: Option<String>,
}

pub(super) async fn ban(
    State(node): State<Node>,
    Path(key): Path<String>,
    body: Bytes,
) -> JsonReply {
    let Ban { r#for, confirm } = input::body(&body)?;
    if let Some(size) = effects::size_if_wide(&key).filter(|_| !confirm) {
        let question = format!("{size}. To ban them all, send `\"confirm\": true`");
        return Err(Rejection(http::StatusCode::CONFLICT, question));
    }
    put(&node, &key, Effect::Ban, r#for).await
}

pub(super) async fn set_override(
    State(node): State<Node>,
    Path((tier, key)): Path<(String, String)>,
    body: Bytes,
) -> JsonReply {
    let Override { limit, r#for } = input::body(&body)?;
    put(&node, &key, Effect::Override { tier, limit: input::limit(&limit)? }, r#for).await
}

pub(super) async fn set_plan(
    State(node): State<Node>,
    Path(key): Path<String>,
    body: Bytes,
) -> JsonReply {
    let Plan { plan, label, r#for } = input::body(&body)?;
    let (label, term) = (label.unwrap_or_default(), input::term(r#for.as_deref())?);
    let control = node.operator().put_with_label(&key, Effect::Plan(plan), term, &label).await?;
    report_set(&node, &key, &control).await
}

async fn put(node: &Node, key: &str, effect: Effect, term: Option<String>) -> JsonReply {
    let control = node.operator().put(key, effect, input::term(term.as_deref())?).await?;
    report_set(node, key, &control).await
}

async fn report_set(node: &Node, key: &str, control: &Control) -> JsonReply {
    let mut reply = control_json(control);
    tracing::info!(entry = %reply, "set {}", noun(control));
    reply["effect"] = effects::describe(node, key, &control.effect).await.into();
    note_if_not_kept(node, &mut reply);
    Ok(Json(reply))
}

pub(super) async fn unban(State(node): State<Node>, Path(key): Path<String>) -> JsonReply {
    remove(&node, &key, ControlKind::Ban).await
}

pub(super) async fn remove_override(
    State(node): State<Node>,
    Path((tier, key)): Path<(String, String)>,
) -> JsonReply {
    remove(&node, &key, ControlKind::Override { tier }).await
}

pub(super) async fn remove_plan(State(node): State<Node>, Path(key): Path<String>) -> JsonReply {
    remove(&node, &key, ControlKind::Plan).await
}

async fn remove(node: &Node, key: &str, kind: ControlKind) -> JsonReply {
    let control = node.operator().remove(key, kind).await?;
    let mut reply = control_json(&control);
    tracing::info!(entry = %reply, "removed {}", noun(&control));
    note_if_not_kept(node, &mut reply);
    Ok(Json(reply))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PageQuery {
    limit: Option<usize>,
    offset: Option<usize>,
}

pub(super) async fn bans(State(node): State<Node>, Query(page): Query<PageQuery>) -> JsonReply {
    page_of("bans", page, move |offset, limit| node.operator().bans(offset, limit)).await
}

pub(super) async fn overrides(
    State(node): State<Node>,
    Query(page): Query<PageQuery>,
) -> JsonReply {
    page_of("overrides", page, move |offset, limit| node.operator().overrides(offset, limit)).await
}

pub(super) async fn plans(State(node): State<Node>, Query(page): Query<PageQuery>) -> JsonReply {
    page_of("plans", page, move |offset, limit| node.operator().plans(offset, limit)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SearchBody {
    search: Option<String>,
    limit: Option<usize>,
    offset: Option<usize>,
}

/// The text is in the body, since it may be a secret.
pub(super) async fn search(State(node): State<Node>, body: Bytes) -> JsonReply {
    let SearchBody { search, limit, offset } = input::body(&body)?;
    let text = search.unwrap_or_default();
    let find = move |offset, limit| node.operator().search(&text, offset, limit);
    page_of("entries", PageQuery { limit, offset }, find).await
}

async fn page_of(
    name: &'static str,
    page: PageQuery,
    find: impl FnOnce(usize, usize) -> ControlPage + Send + 'static,
) -> JsonReply {
    let (offset, limit) = (page.offset.unwrap_or(0), page.limit.unwrap_or(USUAL_PAGE));
    if limit > LARGEST_PAGE {
        return Err(Rejection::malformed(format!(
            "`limit` is at most {LARGEST_PAGE}; page on with `offset`"
        )));
    }
    // Passing over a large offset would hold up the probes.
    let listing = tokio::task::spawn_blocking(move || find(offset, limit));
    let ControlPage { controls, total, .. } = listing.await?;
    Ok(Json(json!({ name: controls.iter().map(control_json).collect::<Value>(), "total": total })))
}

pub(super) fn note_if_not_kept(node: &Node, reply: &mut Value) {
    let status = node.operator().status();
    if !status.is_kept() {
        let cause = status.state_file_error.as_deref().unwrap_or("there is no state file");
        let note = format!("Nothing is kept, so this lasts only until Penstock restarts: {cause}.");
        reply["note"] = note.into();
    }
}

fn noun(control: &Control) -> &'static str {
    match control.effect {
        Effect::Ban => "a ban",
        Effect::Override { .. } => "an override",
        _ => "a plan",
    }
}

pub(super) fn control_json(control: &Control) -> Value {
    let mut json = match &control.effect {
        Effect::Override { tier, limit } => {
            json!({ "tier": tier, "limit": input::limit_json(*limit) })
        }
        Effect::Plan(plan) => json!({ "plan": plan }),
        _ => control.by_tier.as_ref().map_or_else(|| json!({}), |tier| json!({ "by": tier })),
    };
    json["key"] = control.key().into();
    json["label"] = control.label.as_deref().into();
    json["since"] = (control.since / 1000).into();
    json["until"] = control.until.map(|until| until.div_ceil(1000)).into();
    json["beneath"] = control.beneath.as_deref().map(control_json).into();
    json
}
