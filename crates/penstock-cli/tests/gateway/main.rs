//! The decision service, the gateways and applications that call it, and the library's examples.
#![cfg(test)]

mod alerts;
mod check;
mod deployed;
mod endpoints;
mod examples;
mod failures;
mod keys;
mod manual;
mod nginx_front;
mod parity;
mod recipes;
mod routers;
mod sites;
mod through_gateways;
mod transports;
mod waiting;

use testkit::{Launch, Penstock};

const CLIPCASH: &str = include_str!("../../presets/clipcash.toml");
const CLIPCASH_REFUSAL: &str = r#"{"statusCode":429,"message":"ThrottlerException: Too Many Requests","error":"Too Many Requests"}"#;

const ONE_LOGIN: &str = r#"
    [[tier]]
    name = "login"
    routes = ["POST /auth/login"]
    limit = 1
    window = "1h"
"#;

/// Penstock with no proxy.
fn decision_service(policy: &str) -> Launch {
    Penstock::serve(policy).no_proxy().gateway().admin().args(&["--workers", "1"])
}
