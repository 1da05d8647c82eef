//! Why a request got no response from an upstream, and what its client is told.

use std::error::Error;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use http::{Response, StatusCode};
use penstock::internal::{Exposition, MetricKind};

use super::problem::Problem;
use super::upstream::{SendError, condition};
use crate::connection::InboundError;
use crate::logging::warn_throttled;

pub enum ForwardError {
    Unreachable {
        timed_out: bool,
        was_sent: bool,
    },
    BadResponse,
    TimedOut,
    /// The client's fault.
    BadUpload(Problem),
}

static UNREACHABLE: AtomicU64 = AtomicU64::new(0);
static BAD_RESPONSES: AtomicU64 = AtomicU64::new(0);
static TIMEOUTS: AtomicU64 = AtomicU64::new(0);

impl ForwardError {
    pub fn report(error: SendError, upstream: &str, was_sent: bool) -> Self {
        match error {
            SendError::Unsent(_) => {
                warn_throttled!(upstream, "an upstream closed a new connection at once");
                Self::Unreachable { timed_out: false, was_sent }
            }
            SendError::TimedOut => {
                warn_throttled!(
                    upstream,
                    "an upstream did not answer within server.upstream_timeout"
                );
                Self::TimedOut
            }
            SendError::Failed(error) => {
                if let Some(cause) =
                    error.source().and_then(|cause| cause.downcast_ref::<InboundError>())
                {
                    return Self::BadUpload(cause.into());
                }
                let error = format!("{:#}", anyhow::Error::from(error));
                warn_throttled!(upstream, error, "an upstream gave no valid response");
                Self::BadResponse
            }
        }
    }

    /// False where no upstream can have seen the request.
    pub fn was_served(&self) -> bool {
        !matches!(self, Self::Unreachable { was_sent: false, .. })
    }

    pub fn into_response(self) -> Response<Bytes> {
        let count = |counter: &AtomicU64, status, detail| {
            counter.fetch_add(1, Relaxed);
            condition::note_failure(detail);
            Problem::new(status, detail)
        };
        let (bad, late) = (StatusCode::BAD_GATEWAY, StatusCode::GATEWAY_TIMEOUT);
        let problem = match self {
            Self::Unreachable { timed_out, .. } => {
                let status = if timed_out { late } else { bad };
                count(&UNREACHABLE, status, "The upstream server could not be reached.")
            }
            Self::BadResponse => {
                count(&BAD_RESPONSES, bad, "The upstream server gave no valid response.")
            }
            Self::TimedOut => count(&TIMEOUTS, late, "The upstream server did not answer in time."),
            Self::BadUpload(problem) => problem,
        };
        problem.into_response()
    }
}

pub fn write_metrics(out: &mut Exposition) {
    let help = "Requests answered with 502 or 504 because of an upstream.";
    out.family("upstream_errors_total", MetricKind::Counter, help);
    let counters =
        [("unreachable", &UNREACHABLE), ("bad_response", &BAD_RESPONSES), ("timeout", &TIMEOUTS)];
    for (reason, counter) in counters {
        out.sample(&[("reason", reason)], counter.load(Relaxed));
    }
}
