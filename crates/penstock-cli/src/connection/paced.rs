//! A body that is read no faster than it is written.
//!
//! It hands out one part at a time, and learns that a part has been written when it is dropped.
//! A slow receiver therefore holds a single read's worth. Writes that small are slow, so frames
//! that are already waiting are joined into a large part while a shared budget lasts.

use std::mem::take;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::task::AtomicWaker;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tokio::task::coop;

use super::buffer_budget::{LARGE_BUFFER, LargeBuffers, Reservation};
use super::transport::MAX_READ;

/// Less than this is joined with the next frame whatever the budget says.
const SMALL_PART: usize = 4 * 1024;
/// An upload's next frame is read only between two polls of its task, and in each of those hyper
/// may poll the body this often.
const UPLOAD_RETRIES: u8 = 4;

type Next<E> = Option<Result<Frame<Bytes>, E>>;

pin_project! {
    pub struct Paced<B: Body> {
        #[pin]
        source: B,
        // Most bodies are a single frame, and need none of it.
        state: Option<Box<Pacing<B::Error>>>,
        tracks_last_part: bool,
        max_retries: u8,
    }
}

struct Pacing<E> {
    /// The next part while it is one frame, which needs no copy.
    single: Bytes,
    joined: Vec<u8>,
    buffers: LargeBuffers,
    reservation: Option<Reservation>,
    retries: u8,
    /// What follows the data: trailers, an error or nothing.
    end: Option<Next<E>>,
    unwritten: Arc<Unwritten>,
}

#[derive(Default)]
struct Unwritten {
    parts: AtomicUsize,
    waker: AtomicWaker,
}

struct TrackedPart {
    bytes: Bytes,
    unwritten: Arc<Unwritten>,
    _reservation: Option<Reservation>,
}

impl AsRef<[u8]> for TrackedPart {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for TrackedPart {
    fn drop(&mut self) {
        self.unwritten.parts.fetch_sub(1, SeqCst);
        self.unwritten.waker.wake();
    }
}

impl<B: Body<Data = Bytes>> Paced<B> {
    pub fn upload(source: B) -> Self {
        Self { source, state: None, tracks_last_part: false, max_retries: UPLOAD_RETRIES }
    }

    /// With `tracks_last_part`, [`Self::poll_written`] also waits for the body's very end.
    pub fn download(source: B, tracks_last_part: bool) -> Self {
        Self { source, state: None, tracks_last_part, max_retries: 0 }
    }

    /// For reading ahead, before this has been polled.
    pub fn source_mut(&mut self) -> &mut B {
        &mut self.source
    }

    pub fn has_unwritten_part(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.unwritten.parts.load(SeqCst) > 0)
    }

    /// Ready once every part has been dropped.
    pub fn poll_written(&self, context: &Context<'_>) -> Poll<()> {
        self.state.as_ref().map_or(Poll::Ready(()), |state| state.poll_written(context))
    }

    /// An empty part, by which to learn when all that was queued before it has been written.
    pub fn marker(self: Pin<&mut Self>) -> Bytes {
        self.project().state.get_or_insert_with(Pacing::new).track(Bytes::new())
    }
}

impl<E> Pacing<E> {
    fn new() -> Box<Self> {
        Box::new(Self {
            single: Bytes::new(),
            joined: Vec::new(),
            buffers: LargeBuffers::default(),
            reservation: None,
            retries: 0,
            end: None,
            unwritten: Arc::default(),
        })
    }

    fn len(&self) -> usize {
        self.single.len() + self.joined.len()
    }

    fn poll_written(&self, context: &Context<'_>) -> Poll<()> {
        if self.unwritten.parts.load(SeqCst) > 0 {
            self.unwritten.waker.register(context.waker());
        }
        if self.unwritten.parts.load(SeqCst) > 0 { Poll::Pending } else { Poll::Ready(()) }
    }

    fn has_room(&self) -> bool {
        match self.reservation {
            Some(_) => self.len() + MAX_READ <= LARGE_BUFFER,
            None => self.len() < SMALL_PART || self.buffers.is_allowed(),
        }
    }

    fn push(&mut self, next: Next<E>, is_last: bool) {
        self.retries = 0;
        match next.map(|result| result.map(Frame::into_data)) {
            Some(Ok(Ok(data))) => {
                self.join(data);
                self.end = is_last.then_some(None);
            }
            Some(Ok(Err(trailers))) => self.end = Some(Some(Ok(trailers))),
            Some(Err(error)) => self.end = Some(Some(Err(error))),
            None => self.end = Some(None),
        }
    }

    fn join(&mut self, data: Bytes) {
        if self.len() == 0 {
            self.single = data;
            return;
        }
        if self.reservation.is_none() && self.len() >= SMALL_PART {
            self.reservation = Some(self.buffers.reserve());
            self.joined.reserve_exact(LARGE_BUFFER.saturating_sub(self.joined.len()));
        }
        self.joined.extend_from_slice(&take(&mut self.single));
        self.joined.extend_from_slice(&data);
    }

    fn take_part(&mut self) -> Bytes {
        let bytes = match self.joined.is_empty() {
            true => take(&mut self.single),
            false => take(&mut self.joined).into(),
        };
        self.buffers.note_passed(bytes.len());
        self.track(bytes)
    }

    fn track(&mut self, bytes: Bytes) -> Bytes {
        self.unwritten.parts.fetch_add(1, SeqCst);
        let unwritten = self.unwritten.clone();
        Bytes::from_owner(TrackedPart { bytes, unwritten, _reservation: self.reservation.take() })
    }
}

impl<B: Body<Data = Bytes>> Body for Paced<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Next<B::Error>> {
        let mut this = self.project();
        let state = match this.state {
            Some(state) => state,
            None => {
                let next = ready!(this.source.as_mut().poll_frame(context));
                let is_last = this.source.is_end_stream();
                if is_last && !*this.tracks_last_part {
                    return Poll::Ready(next);
                }
                let state = this.state.insert(Pacing::new());
                state.push(next, is_last);
                state
            }
        };
        if state.end.is_none() && state.len() == 0 {
            ready!(state.poll_written(context));
            state.buffers.note_returned();
        }
        while state.end.is_none() && state.has_room() {
            // Thousands of tiny frames can come from one read, so each counts as work.
            let Poll::Ready(work) = coop::poll_proceed(context) else { break };
            match this.source.as_mut().poll_frame(context) {
                Poll::Ready(next) => state.push(next, this.source.is_end_stream()),
                Poll::Pending if state.len() > 0 && state.retries < *this.max_retries => {
                    state.retries += 1;
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Poll::Pending => break,
            }
            work.made_progress();
        }
        if state.len() > 0 {
            return Poll::Ready(Some(Ok(Frame::data(state.take_part()))));
        }
        state.end.as_mut().map_or(Poll::Pending, |end| Poll::Ready(end.take()))
    }

    fn is_end_stream(&self) -> bool {
        match &self.state {
            Some(state) => state.len() == 0 && matches!(state.end, Some(None)),
            None => self.source.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.source.size_hint();
        match &self.state {
            Some(state) => rest + SizeHint::with_exact(state.len() as u64),
            None => rest,
        }
    }
}
