//! The admin listener: probes and metrics for anyone, the API and the dashboard for the token's holder.

mod clients;
mod cluster;
mod controls;
mod dashboard;
mod effects;
mod explain;
mod health;
mod input;
mod overview;
mod probes;
mod scrape;
mod transfer;
mod usage;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use penstock::internal::Secret;
use penstock::{Limiter, OperationError, Operator};
use subtle::ConstantTimeEq;

pub use self::health::ProcessHealth;
use self::scrape::Scrapes;
use crate::api::Rejection;
use crate::config::LiveConfig;
use crate::connection::body_budget::read_first;

const LARGEST_BODY: usize = 256 * 1024;

/// What every admin route works on.
#[derive(Clone)]
struct Node {
    limiter: Limiter,
    config: LiveConfig,
    health: Arc<ProcessHealth>,
    scrapes: Scrapes,
}

impl Node {
    fn operator(&self) -> Operator<'_> {
        self.limiter.operator()
    }

    /// Read on each request, so that a reload can change it.
    fn token(&self) -> Result<Secret, Rejection> {
        self.config.load().admin.token.clone().ok_or_else(|| {
            let hint = "set admin.token to turn on the admin API and the dashboard";
            Rejection(StatusCode::NOT_FOUND, hint.to_owned())
        })
    }
}

pub fn router(limiter: Limiter, config: LiveConfig, health: Arc<ProcessHealth>) -> Router {
    let node = Node { limiter, config, health, scrapes: Scrapes::default() };
    Router::new()
        .route("/healthz", get(probes::alive))
        .route("/readyz", get(probes::ready))
        .route("/metrics", get(probes::metrics))
        .route("/", get(dashboard::page))
        .route("/assets/{name}", get(dashboard::asset))
        .nest("/api/v1", api().layer(from_fn_with_state(node.clone(), require_token)))
        .with_state(node)
}

/// A key may hold slashes, as a CIDR does.
fn api() -> Router<Node> {
    let description = ([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"));
    Router::new()
        .route("/openapi.json", get(description))
        .route("/tiers", get(overview::tiers))
        .route("/status", get(overview::status))
        .route("/history", get(cluster::history))
        .route("/nodes", get(cluster::nodes))
        .route("/explain", post(explain::explain))
        .route("/lookup", post(clients::look_up))
        .route("/reset", post(clients::reset_by_body))
        .route("/entries", post(controls::search))
        .route("/clients/{*key}", get(clients::show).delete(clients::reset))
        .route("/usage", get(usage::list))
        .route("/export", get(transfer::export))
        .route("/bans", get(controls::bans))
        .route("/bans/{*key}", put(controls::ban).delete(controls::unban))
        .route("/overrides", get(controls::overrides))
        .route(
            "/overrides/{tier}/{*key}",
            put(controls::set_override).delete(controls::remove_override),
        )
        .route("/plans", get(controls::plans))
        .route("/plans/{*key}", put(controls::set_plan).delete(controls::remove_plan))
        .fallback(async || Rejection(StatusCode::NOT_FOUND, "see /api/v1/openapi.json".to_owned()))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(from_fn_with_state(LARGEST_BODY, read_first))
        // It reads its body as it comes, under limits of its own.
        .route("/import", post(transfer::import))
        .layer(map_response(as_problem))
}

/// axum refuses a bad query, path, method or body size by itself, in plain text.
async fn as_problem(response: Response) -> Response {
    let (status, content_type) = (response.status(), response.headers().get(CONTENT_TYPE));
    if status.is_success() || content_type.is_some_and(|it| it == Rejection::CONTENT_TYPE) {
        return response;
    }
    let cause = match status {
        StatusCode::PAYLOAD_TOO_LARGE => format!("the body may have {LARGEST_BODY} bytes"),
        StatusCode::METHOD_NOT_ALLOWED => "this route does not take that method".to_owned(),
        _ => {
            let text = axum::body::to_bytes(response.into_body(), LARGEST_BODY).await;
            String::from_utf8_lossy(&text.unwrap_or_default()).into_owned()
        }
    };
    Rejection(status, cause).into_response()
}

async fn require_token(
    State(node): State<Node>,
    request: Request,
    next: Next,
) -> Result<Response, Rejection> {
    if !bool::from(bearer(request.headers()).ct_eq(node.token()?.0.as_bytes())) {
        let hint = "send admin.token as `Authorization: Bearer TOKEN`".to_owned();
        let rejection = Rejection(StatusCode::UNAUTHORIZED, hint);
        return Ok(([(WWW_AUTHENTICATE, "Bearer")], rejection).into_response());
    }
    Ok(([(CACHE_CONTROL, "no-store")], next.run(request).await).into_response())
}

/// Empty where there is none, and a policy's token never is.
fn bearer(headers: &HeaderMap) -> &[u8] {
    let line = headers.get(AUTHORIZATION).and_then(|line| line.as_bytes().split_at_checked(7));
    let token = line.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
    token.map_or(&[], |(_, token)| token.trim_ascii())
}

impl From<OperationError> for Rejection {
    fn from(error: OperationError) -> Self {
        let status = match error {
            OperationError::NotFound(_) => StatusCode::NOT_FOUND,
            OperationError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self(status, error.to_string())
    }
}
