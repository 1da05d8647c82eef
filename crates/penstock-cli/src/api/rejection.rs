use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use tokio::task::JoinError;

/// A call that we can't carry out, and why.
pub struct Rejection(pub StatusCode, pub String);

impl Rejection {
    pub const CONTENT_TYPE: &str = "application/problem+json";

    pub fn malformed(cause: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.into())
    }
}

impl From<JoinError> for Rejection {
    fn from(_: JoinError) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, "stopping".to_owned())
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        penstock::adapter::problem(self.0, &self.1).map(Body::from)
    }
}
