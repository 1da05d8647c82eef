//! WebSockets. No other upgrade is passed on, since a tunnel could carry uncounted requests.

use std::io;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use http::header::{CONNECTION, UPGRADE};
use http::{Method, Request, Version};
use http_body::Body;
use hyper::client::conn::http1::Parts;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use penstock::Allowance;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy, split};
use tokio::time::timeout;

use super::headers::lists;
use super::upstream::Link;

/// How long one side may go on sending once the other has closed.
const HALF_OPEN_TIME: Duration = Duration::from_secs(2);

pub fn is_handshake(request: &Request<impl Body>) -> bool {
    request.method() == Method::GET
        && request.version() == Version::HTTP_11
        && request.body().is_end_stream()
        && lists(request.headers(), &CONNECTION, "upgrade")
        && lists(request.headers(), &UPGRADE, "websocket")
}

/// Joins the two sockets once the 101 is sent. `_slots` holds the request's concurrency slots.
pub async fn run(client: OnUpgrade, link: Box<Link>, _slots: Allowance) {
    let Ok(client) = client.await else { return };
    let Parts { io: upstream, read_buf, .. } = link.into_socket().await;
    // A copy, so that hyper's whole buffer is not kept for the few bytes that followed the 101.
    let early = Vec::from(&read_buf[..]);
    drop(read_buf);
    let (from_client, to_client) = split(TokioIo::new(client));
    let (from_upstream, to_upstream) = split(upstream.into_inner().0);
    let up = pin!(pour(from_client, to_upstream));
    let down = pin!(pour(AsyncReadExt::chain(&early[..], from_upstream), to_client));
    let _ = match select(up, down).await {
        Either::Left((_, down)) => timeout(HALF_OPEN_TIME, down).await,
        Either::Right((_, up)) => timeout(HALF_OPEN_TIME, up).await,
    };
}

async fn pour(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    copy(&mut from, &mut to).await?;
    to.shutdown().await
}
