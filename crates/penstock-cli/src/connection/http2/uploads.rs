//! Requests' bodies, between the connection that receives them and whoever reads them.
//!
//! In h2 a waiting frame of one byte takes a slot and keeps a whole read buffer alive. So frames
//! are copied out as they come, and the client's window reopens only as the copies are read.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_util::task::AtomicWaker;
use h2::RecvStream;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;

use crate::connection::buffer_budget::{BufferBudget, Reservation};
use crate::connection::transport::MAX_READ;

static UNREAD_UPLOADS: BufferBudget = BufferBudget::new(32 * 1024 * 1024);
/// What a connection may read in one turn.
const TURN: usize = 128 * 1024;
/// What a connection's uploads may hold once the budget is spent.
const GUARANTEED: usize = 32 * 1024;

/// One connection's uploads.
#[derive(Default)]
pub struct Uploads {
    open: Vec<Weak<Mutex<UploadQueue>>>,
    connection: Arc<AtomicWaker>,
    unread: usize,
}

impl Uploads {
    pub fn add(&mut self, stream: RecvStream, length: Option<u64>) -> Http2Body {
        let queue = Arc::new(Mutex::new(UploadQueue {
            stream,
            blocks: VecDeque::new(),
            unread: 0,
            end: None,
            reader: Waker::noop().clone(),
            connection: self.connection.clone(),
        }));
        self.open.push(Arc::downgrade(&queue));
        Http2Body { queue, length }
    }

    /// Takes from h2 whatever has arrived.
    pub fn collect(&mut self) {
        self.unread = 0;
        self.open.retain(|queue| {
            let Some(queue) = queue.upgrade() else { return false };
            let mut queue = queue.lock();
            queue.fill();
            self.unread += queue.unread;
            true
        });
    }

    /// How many bytes the connection may read now. At none, it is woken when that changes.
    pub fn room(&mut self, context: &Context<'_>) -> usize {
        if UNREAD_UPLOADS.has_room() {
            return TURN;
        }
        self.connection.register(context.waker());
        self.collect();
        GUARANTEED.saturating_sub(self.unread)
    }
}

struct UploadQueue {
    stream: RecvStream,
    blocks: VecDeque<Chunk>,
    unread: usize,
    end: Option<Result<Option<HeaderMap>, h2::Error>>,
    reader: Waker,
    connection: Arc<AtomicWaker>,
}

struct Chunk {
    bytes: Vec<u8>,
    _reservation: Reservation,
}

impl UploadQueue {
    fn fill(&mut self) {
        while self.end.is_none() {
            let context = &mut Context::from_waker(&self.reader);
            match self.stream.poll_data(context) {
                Poll::Ready(Some(Ok(data))) => self.append(&data),
                Poll::Ready(Some(Err(error))) => self.end = Some(Err(error)),
                Poll::Ready(None) => match self.stream.poll_trailers(context) {
                    Poll::Ready(end) => self.end = Some(end),
                    Poll::Pending => return,
                },
                Poll::Pending => return,
            }
        }
    }

    fn append(&mut self, data: &[u8]) {
        self.unread += data.len();
        let last = self.blocks.pop_back_if(|last| last.bytes.len() + data.len() <= MAX_READ);
        let mut bytes = last.map(|last| last.bytes).unwrap_or_default();
        bytes.extend_from_slice(data);
        if !bytes.is_empty() {
            let _reservation = UNREAD_UPLOADS.reserve(bytes.capacity());
            self.blocks.push_back(Chunk { bytes, _reservation });
        }
    }

    fn release(&mut self, bytes: usize) {
        self.unread -= bytes;
        // It fails only for more than was received.
        let _ = self.stream.flow_control().release_capacity(bytes);
        self.connection.wake();
    }
}

impl Drop for UploadQueue {
    fn drop(&mut self) {
        self.release(self.unread);
    }
}

/// One request's body.
pub struct Http2Body {
    queue: Arc<Mutex<UploadQueue>>,
    length: Option<u64>,
}

impl Body for Http2Body {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        let Self { queue, length } = self.get_mut();
        let mut queue = queue.lock();
        if queue.blocks.is_empty() {
            queue.reader.clone_from(context.waker());
            queue.fill();
        }
        if let Some(Chunk { bytes, .. }) = queue.blocks.pop_front() {
            queue.release(bytes.len());
            *length = length.map(|length| length.saturating_sub(bytes.len() as u64));
            return Poll::Ready(Some(Ok(Frame::data(bytes.into()))));
        }
        let Some(end) = &mut queue.end else { return Poll::Pending };
        let trailers = std::mem::replace(end, Ok(None));
        Poll::Ready(trailers.transpose().map(|trailers| trailers.map(Frame::trailers)))
    }

    fn is_end_stream(&self) -> bool {
        let queue = self.queue.lock();
        queue.blocks.is_empty() && matches!(queue.end, Some(Ok(None)))
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map(SizeHint::with_exact).unwrap_or_default()
    }
}
