//! The admin listener: probes and metrics for anyone, the API and the dashboard for the token's holder.

mod health;
mod probes;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use penstock::Limiter;

pub use self::health::Health;

/// What every admin route works on.
#[derive(Clone)]
struct Node {
    limiter: Limiter,
    health: Arc<Health>,
}

pub fn router(limiter: Limiter, health: Arc<Health>) -> Router {
    Router::new()
        .route("/healthz", get(probes::alive))
        .route("/readyz", get(probes::ready))
        .route("/metrics", get(probes::metrics))
        .with_state(Node { limiter, health })
}
