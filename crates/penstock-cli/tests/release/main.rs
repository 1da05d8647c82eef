//! What each release promised: its policies, commands, routes, metrics and the data in Redis.
//!
//! `policies/` holds 0.1.0's manual's policies and its presets, untouched. Never edit those. Edit an
//! expectation only for a change that is made on purpose and has an upgrade step in the changelog.
//! Every policy key is pinned by `../policy/samples`, and the bytes in Redis by `controls-v1.tsv`,
//! `counters-v1.txt` and the library's `tests/release/stored`.
#![cfg(test)]

mod interfaces;
mod policies;
mod rolling;
mod transcript;
mod upgrades;

use std::fs;
use std::path::PathBuf;

use testkit::repository;

const ADMIN_TOKEN: &str = "an-admin-token-for-these-tests";
const JWT_SECRET: &str = "not-a-real-secret-0123456789abcdef";

fn path_of(file: &str) -> PathBuf {
    repository().join("crates/penstock-cli/tests/release").join(file)
}

fn read(file: &str) -> String {
    fs::read_to_string(path_of(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
}
