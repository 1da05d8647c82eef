//! A little traffic from the demo to itself, so that the dashboard has something to show.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::time::{Instant, sleep};

use super::example::Example;

const DURATION: Duration = Duration::from_secs(600);
const CLIENTS: u8 = 40;

/// Most clients stay within their limits. The first two keep to one route each, and overrun it.
pub async fn send_traffic(proxy: SocketAddr, examples: Vec<Example>) {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let Some(roomiest) = examples.iter().max_by_key(|example| example.allowance) else { return };
    let end = Instant::now() + DURATION;
    while Instant::now() < end {
        let (user, example) = match fastrand::u8(0..10) {
            0 | 1 => (1, &examples[1 % examples.len()]),
            2 => (2, &examples[examples.len() - 1]),
            3 | 4 => (fastrand::u8(3..=CLIENTS), &examples[fastrand::usize(..examples.len())]),
            _ => (fastrand::u8(3..=CLIENTS), roomiest),
        };
        if let Ok(request) = request(proxy, example, user)
            && let Ok(response) = client.request(request).await
        {
            let _ = response.into_body().collect().await;
        }
        sleep(Duration::from_millis(fastrand::u64(20..140))).await;
    }
    tracing::info!("the demo's own traffic has ended");
}

/// Its address is in a block reserved for documentation.
fn request(proxy: SocketAddr, example: &Example, user: u8) -> http::Result<Request<Full<Bytes>>> {
    let mut request = Request::builder()
        .method(&example.method)
        .uri(format!("http://{proxy}{}", example.path))
        .header("x-forwarded-for", format!("203.0.113.{user}"));
    let user = format!("user{}", 100 + user);
    for (name, value) in example.headers(&user) {
        request = request.header(name, value);
    }
    request.body(example.body(&user).unwrap_or_default().into())
}
