//! The tower layer and the decision path behind it, on virtual time.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod app;
mod counting;
mod direct;
mod headers;
mod identity;
mod in_code;
mod selection;
mod waiting;
