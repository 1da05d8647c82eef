//! A stand-in for OpenAI's and Anthropic's APIs, in which a word is a token.

mod call;
mod chat;
mod messages;
mod responses;

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::extract::DefaultBodyLimit;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use axum::{Json, Router};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use self::call::ModelCall;

const LARGEST_BODY: usize = 32 << 20;
const BETWEEN_EVENTS: Duration = Duration::from_millis(10);

pub(super) fn router() -> Router {
    Router::new()
        .route("/v1/chat/completions", api(chat::whole, chat::events))
        .route("/v1/responses", api(responses::whole, responses::events))
        .route("/v1/messages", api(messages::whole, messages::events))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
}

fn api(whole: fn(&ModelCall) -> Value, events: fn(&ModelCall) -> Vec<String>) -> MethodRouter {
    post(async move |headers: HeaderMap, body: Bytes| {
        if !headers.contains_key(AUTHORIZATION) && !headers.contains_key("x-api-key") {
            return error(StatusCode::UNAUTHORIZED, "authentication_error", "Send any API key.");
        }
        let Some(call) = ModelCall::read(&body) else {
            let message = "The body must be a JSON object that names a model.";
            return error(StatusCode::BAD_REQUEST, "invalid_request_error", message);
        };
        if call.request["stream"] != true {
            return Json(whole(&call)).into_response();
        }
        let paced = stream::iter(events(&call)).then(async |event| {
            tokio::time::sleep(BETWEEN_EVENTS).await;
            Ok::<_, Infallible>(event)
        });
        ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(paced)).into_response()
    })
}

fn error(status: StatusCode, kind: &str, message: &str) -> Response {
    let body = json!({ "type": "error", "error": { "type": kind, "message": message } });
    (status, Json(body)).into_response()
}
