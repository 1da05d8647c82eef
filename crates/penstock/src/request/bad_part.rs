use http::StatusCode;

/// A request whose key can't be told safely. The reason is fit for the client, and quotes nothing
/// that it sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BadPart {
    pub status: StatusCode,
    pub reason: String,
}

impl BadPart {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self { status: StatusCode::BAD_REQUEST, reason: reason.into() }
    }

    pub(super) fn unsupported(reason: &str) -> Self {
        Self { status: StatusCode::UNSUPPORTED_MEDIA_TYPE, reason: reason.to_owned() }
    }
}
