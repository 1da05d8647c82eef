//! Replies that the proxy itself gives, as RFC 9457 problems.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode};

use crate::connection::InboundError;

#[derive(Clone, Copy, Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub detail: &'static str,
}

impl Problem {
    pub const fn new(status: StatusCode, detail: &'static str) -> Self {
        Self { status, detail }
    }

    pub const fn bad_request(detail: &'static str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn into_response(self) -> Response<Bytes> {
        let body = serde_json::json!({
            "title": self.status.canonical_reason(),
            "status": self.status.as_u16(),
            "detail": self.detail,
        });
        let mut response = Response::new(Bytes::from(body.to_string()));
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response
    }
}

impl From<&InboundError> for Problem {
    fn from(error: &InboundError) -> Self {
        match error {
            InboundError::Stalled => {
                Self::new(StatusCode::REQUEST_TIMEOUT, "The request's body stopped arriving.")
            }
            InboundError::Broken => {
                Self::bad_request("The request's body is malformed or incomplete.")
            }
        }
    }
}
