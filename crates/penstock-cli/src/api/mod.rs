//! What the decision service and the admin API have in common.

pub mod explanation;
mod question;
mod rejection;

pub use question::Question;
pub use rejection::Rejection;
