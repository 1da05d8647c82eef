//! A client's socket, which reports its traffic and closes without a reset.

use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::activity::Activity;
use super::watchdog::MAX_LINGER;
use super::{Ticket, Transport};

pub struct Socket {
    transport: Transport,
    activity: Arc<Activity>,
    shut_at: Option<Instant>,
    /// Kept here so that a tunnel, which takes the socket over, still counts as a connection.
    _ticket: Ticket,
}

impl Socket {
    pub fn new(transport: Transport, activity: Arc<Activity>, ticket: Ticket) -> Self {
        Self { transport, activity, shut_at: None, _ticket: ticket }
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
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.transport).poll_read(context, buffer))?;
        self.activity.note_read();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    #[inline]
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.transport).poll_write(context, bytes);
        self.activity.note_write(written.is_pending());
        written
    }

    #[inline]
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.transport).poll_flush(context);
        self.activity.note_flush(flushed.is_pending());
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
