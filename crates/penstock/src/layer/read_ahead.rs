//! Reads the start of an axum body, and leaves it whole for the service.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use crate::engine::Request;

/// For all the bodies that a process is reading ahead.
const TOTAL: usize = 256 << 20;
static HELD: AtomicUsize = AtomicUsize::new(0);

type Polled = Option<Result<Frame<Bytes>, axum::Error>>;

/// A body whose start has been read.
struct Rejoined {
    start: Bytes,
    /// The end, the trailers or the error that stopped the reading.
    next: Option<Polled>,
    rest: axum::body::Body,
}

/// Puts what it has read back when dropped, since a refusal may end the reading at any point.
struct ReadingAhead<'a> {
    body: &'a mut axum::body::Body,
    start: Vec<u8>,
    next: Option<Polled>,
}

pub(super) struct Full;

pub(super) async fn read(body: &mut axum::body::Body) -> Result<Bytes, Full> {
    let mut reading = ReadingAhead { body, start: Vec::new(), next: None };
    while reading.next.is_none() && reading.start.len() <= Request::MAX_PROMPT {
        if HELD.load(Relaxed) >= TOTAL {
            return Err(Full);
        }
        let polled = poll_fn(|context| Pin::new(&mut *reading.body).poll_frame(context)).await;
        match polled.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
            Some(data) => {
                HELD.fetch_add(data.len(), Relaxed);
                reading.start.extend_from_slice(data);
            }
            None => reading.next = Some(polled),
        }
    }
    Ok(reading.put_back())
}

impl ReadingAhead<'_> {
    fn put_back(&mut self) -> Bytes {
        let start = Bytes::from(std::mem::take(&mut self.start));
        HELD.fetch_sub(start.len(), Relaxed);
        if !start.is_empty() || self.next.is_some() {
            let (next, rest) = (self.next.take(), std::mem::take(self.body));
            *self.body = axum::body::Body::new(Rejoined { start: start.clone(), next, rest });
        }
        start
    }
}

impl Drop for ReadingAhead<'_> {
    fn drop(&mut self) {
        self.put_back();
    }
}

impl Body for Rejoined {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Polled> {
        if !self.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.start)))));
        }
        match self.next.take() {
            Some(polled) => Poll::Ready(polled),
            None => Pin::new(&mut self.rest).poll_frame(context),
        }
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.size_hint().exact();
        let length = rest.and_then(|rest| rest.checked_add(self.start.len() as u64));
        length.map(SizeHint::with_exact).unwrap_or_default()
    }
}
