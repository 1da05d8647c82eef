//! Limits what h2 reads in one turn.
//!
//! Left alone it reads until the socket is empty, before any other task runs and before anything
//! takes its frames away. Each of those takes a slot in a table that never shrinks.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::connection::socket::{HTTP2_PREFACE, Socket};
use crate::connection::transport::poll_read_at_most;

const FRAMES_IN_A_TURN: usize = 48;
/// How far one read goes past the current frame, which bounds the frames that it can bring.
const READ_AHEAD: usize = 2 * 1024;
const LENGTH_FIELD: u8 = 3;
const REST_OF_FRAME_HEADER: usize = 6;

/// What may still be read in this turn.
#[derive(Default)]
pub struct ReadBudget {
    bytes: AtomicUsize,
    frames: AtomicUsize,
}

impl ReadBudget {
    pub fn renew(&self, bytes: usize) {
        self.bytes.store(bytes, Relaxed);
        self.frames.store(FRAMES_IN_A_TURN, Relaxed);
    }

    pub fn is_spent(&self) -> bool {
        self.bytes.load(Relaxed) == 0 || self.frames.load(Relaxed) == 0
    }

    fn spend(&self, bytes: usize, frames: usize) {
        self.bytes.store(self.bytes.load(Relaxed).saturating_sub(bytes), Relaxed);
        self.frames.store(self.frames.load(Relaxed).saturating_sub(frames), Relaxed);
    }
}

/// With its quota spent it is pending and wakes nobody: that is up to whoever renews the quota.
pub struct ReadLimiter {
    socket: Socket,
    quota: Arc<ReadBudget>,
    rest_of_frame: usize,
    length: usize,
    length_bytes: u8,
}

impl ReadLimiter {
    pub fn new(socket: Socket, quota: Arc<ReadBudget>) -> Self {
        Self { socket, quota, rest_of_frame: HTTP2_PREFACE.len(), length: 0, length_bytes: 0 }
    }

    /// Skips from one frame's length to the next.
    fn count_frames(&mut self, mut bytes: &[u8]) -> usize {
        let mut frames = 0;
        loop {
            let skipped = self.rest_of_frame.min(bytes.len());
            self.rest_of_frame -= skipped;
            let Some((&byte, rest)) = bytes[skipped..].split_first() else { return frames };
            bytes = rest;
            self.length = self.length << 8 | usize::from(byte);
            self.length_bytes += 1;
            if self.length_bytes == LENGTH_FIELD {
                self.rest_of_frame = REST_OF_FRAME_HEADER + self.length;
                (self.length, self.length_bytes) = (0, 0);
                frames += 1;
            }
        }
    }
}

impl AsyncRead for ReadLimiter {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.quota.is_spent() {
            return Poll::Pending;
        }
        let limit = self.quota.bytes.load(Relaxed).min(self.rest_of_frame + READ_AHEAD);
        let start = buffer.filled().len();
        ready!(poll_read_at_most(&mut self.socket, limit, context, buffer))?;
        let read = &buffer.filled()[start..];
        let frames = self.count_frames(read);
        self.quota.spend(read.len(), frames);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ReadLimiter {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
