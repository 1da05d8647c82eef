//! The decision service, the gateways and applications that call it, and the library's examples.
#![cfg(test)]

mod applications;
mod check;
mod deployed;
mod endpoints;
mod examples;
mod parity;
mod through_gateways;

use testkit::{Launch, Penstock};

const CLIPCASH: &str = include_str!("../../presets/clipcash.toml");
const CLIPCASH_REFUSAL: &str = r#"{"statusCode":429,"message":"ThrottlerException: Too Many Requests","error":"Too Many Requests"}"#;

/// Penstock with no proxy.
fn decision_service(policy: &str) -> Launch {
    Penstock::serve(policy).no_proxy().gateway().admin().args(&["--workers", "1"])
}
