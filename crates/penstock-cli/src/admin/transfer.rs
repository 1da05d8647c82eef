//! Export and import. Both do their work on another thread, so that probes don't wait for it.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use penstock::operator::ImportReport;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::{spawn_blocking, yield_now};

use super::Node;
use super::controls::note_if_not_kept;
use crate::api::Rejection;

/// A failure after the head has gone out is the last line, in place of `end`.
pub(super) async fn export(State(node): State<Node>) -> Result<impl IntoResponse, Rejection> {
    let mut export = node.operator().export().await?;
    let (pages, mut written) = mpsc::channel(1);
    let work = async move {
        while let Some(lines) = export.next_lines().await.transpose() {
            let lines = lines.unwrap_or_else(|cause| {
                tracing::warn!(%cause, "an export failed");
                format!("{}\n", json!({ "type": "error", "detail": cause.to_string() })).into()
            });
            if pages.send(Ok::<_, Infallible>(lines)).await.is_err() {
                return;
            }
        }
    };
    spawn_blocking(|| Handle::current().block_on(work));
    let body = futures_util::stream::poll_fn(move |context| written.poll_recv(context));
    Ok(([(CONTENT_TYPE, "application/jsonl")], Body::from_stream(body)))
}

pub(super) async fn import(
    State(node): State<Node>,
    mut body: Body,
) -> Result<Json<Value>, Rejection> {
    let mut import = node.operator().import();
    while let Some(frame) = body.frame().await {
        let broken = |error| Rejection::malformed(format!("nothing was imported: {error}"));
        for piece in frame.map_err(broken)?.data_ref().into_iter().flat_map(|it| it.chunks(1 << 16))
        {
            // The rest is read all the same, or a client that is still sending would miss the reply.
            let _repeated_by_apply = import.read(piece);
            yield_now().await;
        }
    }
    let work = async move {
        let ImportReport { entries, entries_changed, counters, counters_changed, .. } =
            import.apply().await?;
        tracing::info!(entries, entries_changed, counters, counters_changed, "imported");
        let mut reply = json!({
            "entries": entries,
            "entries_changed": entries_changed,
            "counters": counters,
            "counters_changed": counters_changed,
        });
        note_if_not_kept(&node, &mut reply);
        Ok(Json(reply))
    };
    spawn_blocking(|| Handle::current().block_on(work)).await?
}
