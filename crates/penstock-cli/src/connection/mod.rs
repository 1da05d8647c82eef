//! One client's connection, on any listener: its protocols, its limits and its end.

mod activity;
pub(crate) mod body_budget;
mod buffer_budget;
mod http1;
mod http2;
mod inbound;
mod outbound;
mod paced;
pub mod proxy_protocol;
pub mod slots;
mod socket;
mod stop;
pub mod tls;
mod transport;
mod watchdog;

use std::pin::pin;
use std::sync::Arc;

use axum::BoxError;
use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response};
use http_body::Body;
use hyper::body::Incoming;

use self::activity::Activity;
pub use self::activity::HangupWatch;
use self::inbound::BodySource;
pub use self::inbound::{Inbound, InboundError};
use self::outbound::Outbound;
pub use self::paced::Paced;
use self::slots::ConnectionSlot;
use self::socket::Socket;
pub use self::stop::Stop;
pub use self::transport::{BoundedTransport, Transport};
pub use self::watchdog::Timeouts;
use self::watchdog::Watchdog;

/// The most bytes in a request's head. hyper stops reading at about this size.
pub const MAX_HEAD: u32 = 64 * 1024;

/// Answers HTTP/1 or HTTP/2 requests until the client leaves, a limit is passed or we stop.
pub async fn serve<F, B>(
    transport: Transport,
    slot: ConnectionSlot,
    timeouts: Timeouts,
    preserve_header_case: bool,
    stop: &Stop,
    answer: impl Fn(Request<Inbound>) -> F,
) where
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data = Bytes, Error: Into<BoxError> + Send> + Send + 'static,
{
    let activity = &Arc::new(Activity::new());
    let respond = move |request: Request<Inbound>| {
        let responding = activity.begin_response(request.version());
        answer(request).map(|response| response.map(|body| Outbound::new(body, responding)))
    };
    let inbound = move |body| Inbound::new(body, activity, timeouts.body);
    let mut socket = Socket::new(transport, activity.clone(), slot);
    let _alarm = stop.wake_this_task().await;
    let mut watchdog = Watchdog::new(activity, timeouts, stop);
    let Some(Ok(is_http2)) = watchdog.limit(pin!(socket.is_http2())).await else { return };
    let result: Result<(), BoxError> = if is_http2 {
        let answer = move |request: Request<Option<_>>| {
            respond(request.map(|body| inbound(body.map(BodySource::Right))))
        };
        // Boxed, so that an HTTP/1 connection doesn't carry its size around.
        Box::pin(http2::serve(socket, MAX_HEAD, &mut watchdog, answer)).await.map_err(Into::into)
    } else {
        let answer = move |request: Request<Incoming>| {
            respond(
                request
                    .map(|body| inbound((!body.is_end_stream()).then(|| BodySource::Left(body)))),
            )
        };
        let mut server = http1::server(socket, MAX_HEAD, preserve_header_case, activity, answer);
        watchdog.supervise(&mut server).await.map_err(Into::into)
    };
    if let Err(error) = result {
        tracing::debug!(%error, "a client's connection failed");
    }
    // A tunnel may have taken the socket over, and still wants what the client sends.
    activity.forgo_lingering();
}
