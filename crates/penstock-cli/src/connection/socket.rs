//! A client's socket, which reports its traffic and closes without a reset.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use super::activity::Activity;
use super::buffer_budget::{BufferBudget, Reservation};
use super::slots::ConnectionSlot;
use super::transport::{BoundedTransport, MAX_READ, Transport};
use super::watchdog::MAX_LINGER;

pub const HTTP2_PREFACE: &[u8; 24] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

static WAITING_UPLOADS: BufferBudget = BufferBudget::new(32 * 1024 * 1024);
const MOST_OF_A_WAITING_UPLOAD: usize = 4 * 1024 * 1024;

pub struct Socket {
    transport: BoundedTransport,
    /// Read to tell the protocol or to see whether the client has left, and still to be passed on.
    unread: VecDeque<u8>,
    reservation: Option<Reservation>,
    activity: Arc<Activity>,
    shut_at: Option<Instant>,
    /// Kept here so that a tunnel, which takes the socket over, still counts as a connection.
    _slot: ConnectionSlot,
}

impl Socket {
    pub fn new(transport: Transport, activity: Arc<Activity>, slot: ConnectionSlot) -> Self {
        let transport = BoundedTransport::new(transport);
        let (unread, reservation) = (VecDeque::new(), None);
        Self { transport, unread, reservation, activity, shut_at: None, _slot: slot }
    }

    /// Whether the client opens with HTTP/2's preface. Ask before anything else is read.
    pub async fn is_http2(&mut self) -> io::Result<bool> {
        let mut opening = Vec::with_capacity(HTTP2_PREFACE.len());
        while opening.len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(&opening) {
            if self.transport.read_buf(&mut opening).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let is_http2 = opening.starts_with(HTTP2_PREFACE);
        self.unread = opening.into();
        if is_http2 {
            self.transport.keep_writes_whole();
        }
        Ok(is_http2)
    }

    /// Reads on while there is memory for it, and fails if the client has left.
    #[inline(never)]
    fn look_for_hangup(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        let mut part = [MaybeUninit::uninit(); MAX_READ - 1];
        while self.unread.len() + MAX_READ <= MOST_OF_A_WAITING_UPLOAD && WAITING_UPLOADS.has_room()
        {
            let mut part = ReadBuf::uninit(&mut part);
            if Pin::new(&mut self.transport).poll_read(context, &mut part)?.is_pending() {
                break;
            }
            if part.filled().is_empty() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            // hyper may be waiting for these very bytes.
            if self.unread.is_empty() {
                context.waker().wake_by_ref();
            }
            self.unread.extend(part.filled());
            self.reservation = Some(WAITING_UPLOADS.reserve(self.unread.capacity()));
        }
        Ok(())
    }

    /// Closing with unread bytes resets the connection, and a client that is still uploading
    /// would lose the refusal that we sent it.
    fn poll_linger(&mut self, shut_at: Instant, context: &mut Context<'_>) -> Poll<()> {
        let mut scrap = [MaybeUninit::uninit(); 16 * 1024];
        while shut_at.elapsed() < MAX_LINGER {
            let mut scrap = ReadBuf::uninit(&mut scrap);
            let result = ready!(Pin::new(&mut self.transport).poll_read(context, &mut scrap));
            if result.is_err() || scrap.filled().is_empty() {
                break;
            }
            self.activity.note_lingering();
        }
        Poll::Ready(())
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.unread.is_empty() {
            let (front, _) = self.unread.as_slices();
            let length = front.len().min(buffer.remaining()).min(MAX_READ);
            buffer.put_slice(&front[..length]);
            self.unread.drain(..length);
            if self.unread.is_empty() {
                (self.unread, self.reservation) = (VecDeque::new(), None);
            }
            return Poll::Ready(Ok(()));
        }
        ready!(self.activity.poll_turn(context));
        let read = Pin::new(&mut self.transport).poll_read(context, buffer);
        match read {
            Poll::Ready(_) => self.activity.note_read(),
            Poll::Pending => self.activity.end_turn(),
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.transport).poll_write_vectored(context, slices);
        self.activity.note_write(written.is_pending());
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes each time that it has polled a request's answer.
        if self.activity.awaits_hangup() {
            self.look_for_hangup(context)?;
        }
        let flushed = Pin::new(&mut self.transport).poll_flush(context);
        self.activity.note_flush(flushed.is_pending(), context);
        flushed
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let shut_at = match self.shut_at {
            Some(shut_at) => shut_at,
            None => {
                ready!(Pin::new(&mut self.transport).poll_shutdown(context))?;
                if !self.activity.should_linger() {
                    return Poll::Ready(Ok(()));
                }
                self.activity.note_lingering();
                *self.shut_at.insert(Instant::now())
            }
        };
        self.poll_linger(shut_at, context).map(Ok)
    }
}
