//! The decision service: a gateway or an application describes a request, and we decide on it.

mod check;
mod described;
mod envoy;
mod forward_auth;
mod nginx;
mod rejections;

use std::net::{IpAddr, SocketAddr};

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{any, post};
use axum::{Extension, Router};
use penstock::Limiter;

pub use self::rejections::write_metrics;
use crate::api::Rejection;
use crate::config::LiveConfig;
use crate::connection::body_budget::read_first;

/// Expects the peer's `SocketAddr` and the `BodyBudget` in each request's extensions.
pub fn router(limiter: Limiter, config: LiveConfig) -> Router {
    Router::new()
        .route("/nginx", any(nginx::answer))
        .route("/traefik", any(forward_auth::traefik))
        .route("/caddy", any(forward_auth::answer))
        .route("/caddy/forward-auth", any(forward_auth::caddy))
        .route("/envoy", any(envoy::answer))
        .route("/envoy/", any(envoy::answer_by_path))
        .route("/envoy/{*path}", any(envoy::answer_by_path))
        .route(
            "/v1/check",
            post(check::answer)
                .layer(DefaultBodyLimit::max(check::LARGEST_QUESTION))
                .layer(middleware::from_fn_with_state(check::LARGEST_QUESTION, read_first)),
        )
        .fallback(async || rejections::unknown_endpoint())
        .layer(middleware::from_fn_with_state(config, admit_callers))
        .with_state(limiter)
}

/// The peer, once it has been found in `gateway.callers`.
#[derive(Clone, Copy)]
struct ListedPeer(IpAddr);

async fn admit_callers(
    State(config): State<LiveConfig>,
    Extension(peer): Extension<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Result<Response, Rejection> {
    let peer = peer.ip().to_canonical();
    if !config.load().gateway.callers.contains(peer) {
        return Err(rejections::unlisted_caller(peer));
    }
    request.extensions_mut().insert(ListedPeer(peer));
    Ok(next.run(request).await)
}
