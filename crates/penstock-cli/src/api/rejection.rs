use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::json;

/// A call that we can't carry out, and why.
pub struct Rejection(pub StatusCode, pub String);

impl Rejection {
    pub const CONTENT_TYPE: &str = "application/problem+json";

    pub fn malformed(cause: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.into())
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let Self(status, detail) = self;
        let problem = json!({
            "type": "about:blank",
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "detail": detail,
        });
        (status, [(CONTENT_TYPE, Self::CONTENT_TYPE)], Json(problem)).into_response()
    }
}
