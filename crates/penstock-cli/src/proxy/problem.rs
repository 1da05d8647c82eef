//! Replies that the proxy itself gives, as RFC 9457 problems.

use bytes::Bytes;
use http::header::ALLOW;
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
        let mut response = penstock::adapter::problem(self.status, self.detail);
        if self.status == StatusCode::METHOD_NOT_ALLOWED {
            let methods = HeaderValue::from_static("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS");
            response.headers_mut().insert(ALLOW, methods);
        }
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
