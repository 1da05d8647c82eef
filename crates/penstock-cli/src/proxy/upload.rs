//! A request's body on its way to the upstream.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::EXPECT;
use http::{HeaderMap, HeaderName, Request, StatusCode};
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep};

use super::headers;
use crate::connection::body_budget::{BodyFault, BodyReservation};
use crate::connection::{HangupWatch, Inbound, InboundError, Paced};

/// How long a body waits for `100 Continue`, which an upstream need not send (RFC 9110, 10.1.1).
const CONTINUE_TIMEOUT: Duration = Duration::from_secs(1);

/// The default is empty.
#[derive(Default)]
pub struct Upload(Option<Box<Stream>>);

struct Stream {
    read_ahead: Bytes,
    trailers_read_ahead: Option<HeaderMap>,
    rest: Paced<Inbound>,
    address_header: HeaderName,
    progress: Arc<UploadProgress>,
    /// Set while the upstream may still refuse the body unseen.
    hold: Option<Pin<Box<Sleep>>>,
}

/// How far an upload has come, for the link that sends it.
#[derive(Default)]
pub struct UploadProgress {
    is_held: AtomicBool,
    is_received: AtomicBool,
    /// When the upstream last took a part. `None` while it is the client that we wait for.
    last_taken: Mutex<Option<Instant>>,
}

impl UploadProgress {
    pub fn is_held(&self) -> bool {
        self.is_held.load(Relaxed)
    }

    /// Whether the client has sent all of it.
    pub fn is_received(&self) -> bool {
        self.is_received.load(Relaxed)
    }

    /// Since when the upstream has kept us waiting.
    pub fn upstream_silent_since(&self) -> Instant {
        self.last_taken.lock().unwrap_or_else(Instant::now)
    }
}

impl Upload {
    pub(super) fn new(body: Inbound, address_header: &HeaderName) -> Self {
        Self((!body.is_end_stream()).then(|| {
            Box::new(Stream {
                read_ahead: Bytes::new(),
                trailers_read_ahead: None,
                rest: Paced::upload(body),
                address_header: address_header.clone(),
                progress: Arc::default(),
                hold: None,
            })
        }))
    }

    /// Gives the whole body, or more than `limit` bytes of it. They are still sent on.
    pub async fn read_ahead(
        &mut self,
        reservation: BodyReservation,
        limit: usize,
    ) -> Result<Bytes, BodyFault> {
        let Some(stream) = &mut self.0 else { return Ok(Bytes::new()) };
        let read = reservation.read(stream.rest.source_mut(), limit).await?;
        (stream.read_ahead, stream.trailers_read_ahead) = (read.bytes, read.trailers);
        Ok(stream.read_ahead.clone())
    }

    /// What [`Self::read_ahead`] gave, if it was called.
    pub fn already_read(&self) -> Bytes {
        self.0.as_ref().map(|stream| stream.read_ahead.clone()).unwrap_or_default()
    }

    pub fn watch_for_hangup(&mut self) -> Option<HangupWatch> {
        self.0.as_mut()?.rest.source_mut().watch_for_hangup()
    }

    /// Call it as the request is handed to a link.
    ///
    /// hyper tells a client to continue when we first ask for its body, so with `Expect` we don't
    /// ask until the upstream has told us the same.
    pub fn begin(request: &mut Request<Self>) -> Option<Arc<UploadProgress>> {
        let progress = request.body().0.as_ref()?.progress.clone();
        *progress.last_taken.lock() = Some(Instant::now());
        if headers::lists(request.headers(), &EXPECT, "100-continue") {
            progress.is_held.store(true, Relaxed);
            request.body_mut().0.as_mut()?.hold = Some(Box::pin(sleep(CONTINUE_TIMEOUT)));
            let progress = progress.clone();
            // This needs no waker: hyper polls the body right after it has read.
            hyper::ext::on_informational(request, move |response| {
                if response.status() == StatusCode::CONTINUE {
                    progress.is_held.store(false, Relaxed);
                }
            });
        }
        Some(progress)
    }
}

type Polled = Poll<Option<Result<Frame<Bytes>, InboundError>>>;

impl Stream {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Polled {
        if !self.read_ahead.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.read_ahead)))));
        }
        match self.trailers_read_ahead.take() {
            Some(trailers) => Poll::Ready(Some(Ok(Frame::trailers(trailers)))),
            None => Pin::new(&mut self.rest).poll_frame(context),
        }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = InboundError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let Some(stream) = self.0.as_deref_mut() else { return Poll::Ready(None) };
        if let Some(hold) = &mut stream.hold {
            if stream.progress.is_held() {
                ready!(hold.as_mut().poll(context));
                stream.progress.is_held.store(false, Relaxed);
            }
            stream.hold = None;
        }
        let mut polled = stream.poll_next(context);
        if polled.is_ready() || !stream.rest.has_unwritten_part() {
            *stream.progress.last_taken.lock() = polled.is_ready().then(Instant::now);
        }
        let is_last = matches!(&polled, Poll::Ready(Some(Ok(frame))) if frame.is_trailers());
        stream.progress.is_received.fetch_or(is_last || stream.rest.is_end_stream(), Relaxed);
        if let Poll::Ready(Some(Ok(frame))) = &mut polled
            && let Some(trailers) = frame.trailers_mut()
        {
            headers::remove_forwarding(trailers, &stream.address_header);
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|stream| {
            stream.read_ahead.is_empty()
                && stream.trailers_read_ahead.is_none()
                && stream.rest.is_end_stream()
        })
    }

    fn size_hint(&self) -> SizeHint {
        let length = |stream: &Stream| {
            stream.rest.size_hint().exact()?.checked_add(stream.read_ahead.len() as u64)
        };
        self.0.as_deref().map_or(Some(0), length).map(SizeHint::with_exact).unwrap_or_default()
    }
}
