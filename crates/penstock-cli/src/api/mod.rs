//! What the decision service and the admin API have in common.

pub mod explanation;
mod rejection;
mod request_json;

pub use rejection::Rejection;
pub use request_json::RequestJson;
