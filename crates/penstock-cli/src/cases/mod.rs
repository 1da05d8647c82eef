//! A policy's test cases: reading them, and running each through the engine.

mod expectation;
mod read;
mod run;

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::StatusCode;

use self::expectation::Expectation;
pub use self::read::read;
pub use self::run::{CaseFailure, run};
use crate::trial::TrialRequest;

pub struct Case {
    pub name: String,
    steps: Vec<CaseStep>,
}

enum CaseStep {
    Wait(Duration),
    Send(Box<Sending>),
}

/// A request, how the application answers it, and what should become of it.
struct Sending {
    /// Where the step starts in its file.
    offset: usize,
    call: TrialRequest,
    times: u32,
    /// The time from one of them to the next.
    every: Duration,
    upstream: StatusCode,
    /// What its answer reports, by the name of a `[usage.NAME]`.
    usage: Vec<(String, u64)>,
    /// How long the application takes. Later steps don't wait for it.
    lasts: Duration,
    expectation: Option<Expectation>,
}

/// `penstock.test.toml` for `penstock.toml`.
pub fn file_beside(policy: &Path) -> PathBuf {
    policy.with_extension("test.toml")
}
