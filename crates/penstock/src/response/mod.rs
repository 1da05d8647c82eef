//! What clients see: limit headers in each dialect, refusals, and CORS.

pub(crate) mod cors;
mod headers;
mod llm;
mod refusal;
mod sink;
mod value;

pub(crate) use headers::{LimitHeaders, Standing, TierFields};
pub(crate) use llm::Shortage;
pub use refusal::problem;
pub(crate) use refusal::{NEVER_FITS, custom_refusal, quota_problem};
pub(crate) use sink::{EachHeader, HeaderSink};

use crate::time::Millis;

/// Rounded up, so that a client that waits this long is never early.
pub(crate) fn whole_seconds(time: Millis) -> u64 {
    time.div_ceil(1000)
}
