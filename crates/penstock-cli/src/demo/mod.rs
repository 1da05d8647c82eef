//! What `penstock demo` puts around a preset: an API behind it, a tour of it and traffic for it.

mod example;
mod llm;
mod tour;
mod traffic;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use axum::Json;
use http::{Method, StatusCode, Uri};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub use self::example::examples;
pub use self::tour::Tour;
pub use self::traffic::send_traffic;

/// Starts the stand-in API on a free loopback port.
pub async fn start_api() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, llm::router().fallback(answer)).into_future());
    Ok(address)
}

/// Accepts everything but a wrong password, so that tiers which count failures can be tried.
async fn answer(method: Method, uri: Uri, body: bytes::Bytes) -> (StatusCode, Json<Value>) {
    let is_wrong = serde_json::from_slice::<Value>(&body)
        .is_ok_and(|body| body["password"] == example::WRONG_PASSWORD);
    let status = if is_wrong { StatusCode::UNAUTHORIZED } else { StatusCode::OK };
    (status, Json(json!({ "ok": !is_wrong, "method": method.as_str(), "path": uri.path() })))
}
