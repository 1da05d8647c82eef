//! The sockets to clients and to upstreams, and how much may wait in and around them.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;
use tokio_util::either::Either;

use super::buffer_budget::{LARGE_BUFFER, LargeBuffers, Reservation};

/// A TCP stream, with or without TLS.
pub type Transport = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// hyper doubles its buffer whenever a read fills it, and keeps it. A byte less holds it at 16 KiB.
pub const MAX_READ: usize = 16 * 1024 - 1;
/// rustls holds two records of its own, and reading from it takes no system call.
const MAX_TLS_READ: usize = 8 * 1024 - 1;
const MAX_TLS_WRITE: usize = 64 * 1024;
const LAST_TLS_WRITE: usize = 8 * 1024;
const MAX_JOINED: usize = 2048;

/// A transport that keeps the buffers above it small.
pub struct BoundedTransport {
    transport: Transport,
    /// Made once the reader's buffer has grown.
    read_ahead: Option<Box<ReadAhead>>,
    last_tls_write: usize,
}

/// Small reads cost the kernel twice as much, so a fast stream is read in large ones.
#[derive(Default)]
struct ReadAhead {
    buffers: LargeBuffers,
    buffer: Option<(Vec<u8>, Reservation)>,
    position: usize,
    was_last_read_full: bool,
}

impl BoundedTransport {
    pub fn new(transport: Transport) -> Self {
        #[cfg(target_os = "linux")]
        limit_unsent(&transport);
        Self { transport, read_ahead: None, last_tls_write: LAST_TLS_WRITE }
    }

    /// For HTTP/2, which writes no more than a frame at a time.
    pub fn keep_writes_whole(&mut self) {
        self.last_tls_write = MAX_TLS_WRITE;
    }
}

/// What waits in the kernel for a slow peer counts against a container's memory too. Bytes that
/// are already on their way are not limited, so a distant peer is no slower for this.
#[cfg(target_os = "linux")]
fn limit_unsent(transport: &Transport) {
    let stream = match transport {
        Either::Left(stream) => stream,
        Either::Right(tls) => tls.get_ref().0,
    };
    // Some sandboxes lack the option, and the connection works without it.
    let _ = socket2::SockRef::from(stream).set_tcp_notsent_lowat(256 * 1024);
}

pub fn poll_read_at_most(
    reader: &mut (impl AsyncRead + Unpin),
    limit: usize,
    context: &mut Context<'_>,
    buffer: &mut ReadBuf<'_>,
) -> Poll<io::Result<()>> {
    if buffer.remaining() <= limit {
        return Pin::new(reader).poll_read(context, buffer);
    }
    Pin::new(&mut reader.take(limit as u64)).poll_read(context, buffer)
}

impl ReadAhead {
    fn poll_fill(
        &mut self,
        stream: &mut TcpStream,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        let mut bytes = Vec::with_capacity(LARGE_BUFFER);
        self.was_last_read_full =
            ready!(pin!(stream.read_buf(&mut bytes)).poll(context))? >= MAX_READ;
        (self.buffer, self.position) = (Some((bytes, self.buffers.reserve())), 0);
        Poll::Ready(Ok(()))
    }

    #[inline(never)]
    fn poll_read(
        &mut self,
        stream: &mut TcpStream,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.buffer.is_none() && self.was_last_read_full && self.buffers.is_allowed() {
            ready!(self.poll_fill(stream, context))?;
        }
        let Some((bytes, _)) = &self.buffer else {
            let start = buffer.filled().len();
            ready!(poll_read_at_most(stream, MAX_READ, context, buffer))?;
            self.was_last_read_full = buffer.filled().len() - start == MAX_READ;
            self.buffers.note_passed(buffer.filled().len() - start);
            return Poll::Ready(Ok(()));
        };
        let rest = &bytes[self.position..];
        let length = rest.len().min(buffer.remaining()).min(MAX_READ);
        buffer.put_slice(&rest[..length]);
        self.position += length;
        if length == rest.len() {
            self.buffer = None;
            self.buffers.note_returned();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for BoundedTransport {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { transport, read_ahead, .. } = self.get_mut();
        match transport {
            Either::Left(stream) if read_ahead.is_none() && buffer.remaining() < MAX_READ => {
                Pin::new(stream).poll_read(context, buffer)
            }
            Either::Left(stream) => {
                read_ahead.get_or_insert_default().poll_read(stream, context, buffer)
            }
            Either::Right(tls) => poll_read_at_most(tls, MAX_TLS_READ, context, buffer),
        }
    }
}

impl AsyncWrite for BoundedTransport {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { transport, last_tls_write: last, .. } = self.get_mut();
        let length: usize = slices.iter().map(|slice| slice.len()).sum();
        match (transport, slices) {
            // A plain write costs the kernel less than a vectored one, by more than a short copy.
            (Either::Left(stream), [bytes]) => Pin::new(stream).poll_write(context, bytes),
            (Either::Left(stream), _) if length <= MAX_JOINED => {
                let mut joined = SmallVec::<[u8; MAX_JOINED]>::new();
                slices.iter().for_each(|slice| joined.extend_from_slice(slice));
                Pin::new(stream).poll_write(context, &joined)
            }
            (Either::Left(stream), _) => Pin::new(stream).poll_write_vectored(context, slices),
            // rustls reports as written what it has only encrypted, and the writer then lets go of
            // the budget that covered it. So it takes the end only once the rest has left.
            (Either::Right(tls), _) => {
                let limit = Some(length.saturating_sub(*last).max(*last).min(MAX_TLS_WRITE));
                match &mut **tls {
                    TlsStream::Client(stream) => stream.get_mut().1.set_buffer_limit(limit),
                    TlsStream::Server(stream) => stream.get_mut().1.set_buffer_limit(limit),
                }
                Pin::new(tls).poll_write_vectored(context, slices)
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(context)
    }
}
