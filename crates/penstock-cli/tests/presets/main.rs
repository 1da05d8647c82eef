//! The presets, through the real binary, and beside the libraries and clients of other people.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test's helpers fail by panicking"
)]

mod clients;
mod clipcash;
mod deploy;
mod eviction;
mod express;
mod llm;
mod nest;
mod stellarkraal;

use std::time::{SystemTime, UNIX_EPOCH};

use testkit::{Penstock, Request, Upstream};

/// A preset as `init` writes it, in front of an upstream that records what gets through.
fn serve_preset(name: &str, upstream: &Upstream) -> testkit::Launch {
    let folder = tempfile::tempdir().unwrap();
    testkit::run(testkit::penstock().args(["init", "--preset", name]).current_dir(&folder))
        .success();
    let policy = std::fs::read_to_string(folder.path().join("penstock.toml")).unwrap();
    Penstock::serve(&policy).admin().env("UPSTREAM_URL", upstream.url())
}

/// A request written as `METHOD /path`.
fn request(line: &str) -> Request {
    let (method, target) = line.split_once(' ').unwrap();
    Request::new(method, target)
}

/// The statuses that a limit should give: `allowed` answers, then `refused` refusals.
fn allowed_then_refused(allowed: usize, refused: usize) -> Vec<u16> {
    [vec![200; allowed], vec![429; refused]].concat()
}

fn unix_now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}
