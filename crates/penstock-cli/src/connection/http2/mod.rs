//! HTTP/2, on h2 itself: hyper's wrapper reopens a window as soon as a frame is taken, and offers
//! no way to bound what a connection holds meanwhile.

mod cancellations;
mod read_limiter;
mod response;
mod uploads;

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use h2::server::{Builder, Connection, SendResponse};
use h2::{Reason, RecvStream};
use http::header::CONTENT_LENGTH;
use http::{Method, Request, Response, StatusCode};
use http_body::Body;

use self::cancellations::Cancellations;
use self::read_limiter::{ReadBudget, ReadLimiter};
pub use self::uploads::Http2Body;
use self::uploads::Uploads;
use super::activity::yield_to_others;
use super::outbound::Outbound;
use super::socket::{HTTP2_PREFACE, Socket};
use super::watchdog::{Supervised, Watchdog};

const MAX_STREAMS: u32 = 256;
/// As on HTTP/1, and room for cookies, which browsers send as a field each. A field can take one
/// byte to send and a hundred to hold.
const MAX_FIELDS: usize = 300;
const STREAM_WINDOW: u32 = 512 * 1024;
/// Several streams' worth, so that one stalled upload leaves room for the others.
const CONNECTION_WINDOW: u32 = 4 * STREAM_WINDOW;

/// A request's body is `None` if it ended with its head.
pub async fn serve<F, B>(
    socket: Socket,
    max_head: u32,
    watchdog: &mut Watchdog<'_>,
    answer: impl Fn(Request<Option<Http2Body>>) -> F,
) -> Result<(), h2::Error>
where
    F: Future<Output = Response<Outbound<B>>> + Send + 'static,
    B: Body<Data = Bytes, Error: Send> + Send + 'static,
{
    let quota = Arc::<ReadBudget>::default();
    quota.renew(HTTP2_PREFACE.len());
    let handshake = Builder::new()
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(max_head)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        // These two guard against frames piling up, which the read limiter and `Uploads` rule out.
        .data_frame_budget(usize::MAX)
        .max_pending_accept_reset_streams(usize::MAX)
        .handshake(ReadLimiter::new(socket, quota.clone()));
    let Some(connection) = watchdog.limit(pin!(handshake)).await.transpose()? else {
        return Ok(());
    };
    let cancellations = Arc::new(Cancellations::new());
    let mut server =
        Http2Server { connection, quota, uploads: Uploads::default(), cancellations, answer };
    watchdog.supervise(&mut server).await
}

struct Http2Server<A> {
    connection: Connection<ReadLimiter, Bytes>,
    quota: Arc<ReadBudget>,
    uploads: Uploads,
    cancellations: Arc<Cancellations>,
    answer: A,
}

impl<A, F, B> Http2Server<A>
where
    A: Fn(Request<Option<Http2Body>>) -> F,
    F: Future<Output = Response<Outbound<B>>> + Send + 'static,
    B: Body<Data = Bytes, Error: Send> + Send + 'static,
{
    fn accept(&mut self, request: Request<RecvStream>, mut reply: SendResponse<Bytes>) {
        if reply.poll_reset(&mut Context::from_waker(Waker::noop())).is_ready() {
            return self.cancellations.note_cancelled();
        }
        if request.headers().len() > MAX_FIELDS {
            return response::refuse(reply, StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE);
        }
        let is_head = request.method() == Method::HEAD;
        let length = request.headers().get(CONTENT_LENGTH);
        let length = length.and_then(|length| length.to_str().ok()?.parse().ok());
        let request =
            request.map(|body| (!body.is_end_stream()).then(|| self.uploads.add(body, length)));
        let answer = (self.answer)(request);
        tokio::spawn(response::send(answer, is_head, reply, self.cancellations.clone()));
    }
}

impl<A, F, B> Supervised for Http2Server<A>
where
    A: Fn(Request<Option<Http2Body>>) -> F,
    F: Future<Output = Response<Outbound<B>>> + Send + 'static,
    B: Body<Data = Bytes, Error: Send> + Send + 'static,
{
    type Error = h2::Error;

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<(), h2::Error>> {
        if self.cancellations.is_flood() {
            self.connection.abrupt_shutdown(Reason::ENHANCE_YOUR_CALM);
        }
        let room = self.uploads.room(context);
        self.quota.renew(room);
        while let Poll::Ready(accepted) = self.connection.poll_accept(context) {
            let Some((request, reply)) = accepted.transpose()? else { return Poll::Ready(Ok(())) };
            self.accept(request, reply);
        }
        self.uploads.collect();
        if room > 0 && self.quota.is_spent() {
            yield_to_others(context);
        }
        Poll::Pending
    }

    fn close(&mut self) {
        self.connection.graceful_shutdown();
    }
}
