//! One HTTP/1.1 connection to an upstream.
//!
//! It has no task of its own. The request that holds it drives it, which saves two hand-overs
//! between tasks, and a request that is dropped closes it: no late response can reach another.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use http::header::CONNECTION;
use http::{Request, Response, Version};
use hyper::body::Incoming;
use hyper::client::conn::TrySendError;
use hyper::client::conn::http1::{Builder, Connection, Parts, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

use super::socket::UpstreamSocket;
use crate::connection::{BoundedTransport, Transport};
use crate::proxy::headers;
use crate::proxy::upload::{Upload, UploadProgress};

const MAX_RESPONSE_HEAD: usize = 128 * 1024;
const MAX_RESPONSE_FIELDS: usize = 256;

pub struct Link {
    /// Which upstream it leads to.
    pub upstream: u64,
    pub idle_since: Instant,
    pub is_reusable: bool,
    sender: SendRequest<Upload>,
    connection: Option<Connection<TokioIo<UpstreamSocket>, Upload>>,
    /// The socket, once HTTP has ended on it.
    remains: Option<Parts<TokioIo<UpstreamSocket>>>,
    relay: Arc<WakerProxy>,
    relay_waker: Waker,
    /// Never later than the deadline. It is moved back only when it fires, so few requests touch it.
    timer: Option<Pin<Box<Sleep>>>,
    deadline: Instant,
    timeout: Duration,
    upload: Option<Arc<UploadProgress>>,
}

/// Passes wake-ups on to the holder only while it waits. hyper's channels would otherwise wake
/// it for what it has just done itself, and wake the link's previous holder as well.
#[derive(Default)]
struct WakerProxy(AtomicWaker);

impl Wake for WakerProxy {
    fn wake(self: Arc<Self>) {
        self.0.wake();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.wake();
    }
}

pub enum SendError {
    /// The link had closed before a byte was written.
    Unsent(Box<Request<Upload>>),
    Failed(hyper::Error),
    TimedOut,
}

impl From<TrySendError<Request<Upload>>> for SendError {
    fn from(mut error: TrySendError<Request<Upload>>) -> Self {
        match error.take_message() {
            Some(request) => Self::Unsent(Box::new(request)),
            None => Self::Failed(error.into_error()),
        }
    }
}

impl Link {
    pub async fn new(
        upstream: u64,
        transport: Transport,
        preserve_header_case: bool,
    ) -> hyper::Result<Box<Self>> {
        let (sender, connection) = Builder::new()
            // Otherwise hyper copies bodies into a buffer that grows and never shrinks.
            .writev(true)
            .preserve_header_case(preserve_header_case)
            .title_case_headers(preserve_header_case)
            .max_buf_size(MAX_RESPONSE_HEAD)
            .max_headers(MAX_RESPONSE_FIELDS)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .handshake(TokioIo::new(UpstreamSocket(BoundedTransport::new(transport))))
            .await?;
        let relay = Arc::<WakerProxy>::default();
        Ok(Box::new(Self {
            upstream,
            idle_since: Instant::now(),
            is_reusable: true,
            sender,
            connection: Some(connection),
            remains: None,
            relay_waker: relay.clone().into(),
            relay,
            timer: None,
            deadline: Instant::now(),
            timeout: Duration::ZERO,
            upload: None,
        }))
    }

    /// Sends a request and waits for its response's head, until the upstream has neither taken
    /// a part of the body nor answered for `timeout`.
    pub fn send(
        &mut self,
        mut request: Request<Upload>,
        now: Instant,
        timeout: Duration,
    ) -> impl Future<Output = Result<Response<Incoming>, SendError>> {
        self.upload = Upload::begin(&mut request);
        self.timeout = timeout;
        self.deadline = now + timeout;
        let response = self.sender.try_send_request(request);
        async move {
            // It is polled with no waker, so it must not be put off for want of budget.
            let mut response = pin!(unconstrained(response));
            poll_fn(|context| {
                match self.poll_for(context, |_, unwoken| response.as_mut().poll(unwoken)) {
                    Poll::Ready(result) => Poll::Ready(result.map_err(SendError::from)),
                    Poll::Pending => self.poll_timeout().map(|()| Err(SendError::TimedOut)),
                }
            })
            .await
        }
    }

    /// Drives the connection, then checks for something that only driving it can bring about.
    pub fn poll_for<T>(
        &mut self,
        context: &mut Context<'_>,
        check: impl FnOnce(&mut Self, &mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.relay.0.register(context.waker());
        self.drive();
        let found = ready!(check(self, &mut Context::from_waker(Waker::noop())));
        self.relay.0.take();
        Poll::Ready(found)
    }

    fn drive(&mut self) {
        let mut context = Context::from_waker(&self.relay_waker);
        // An error also reaches whoever waits for the response or reads its body.
        if let Some(connection) = &mut self.connection
            && Pin::new(connection).poll(&mut context).is_ready()
        {
            self.remains = self.connection.take().map(Connection::into_parts);
        }
    }

    fn poll_timeout(&mut self) -> Poll<()> {
        let is_set = |timer: &Sleep| !timer.is_elapsed() && timer.deadline() <= self.deadline;
        if self.timer.as_deref().is_some_and(is_set) {
            return Poll::Pending;
        }
        if let Some(upload) = &self.upload {
            self.deadline = upload.upstream_silent_since() + self.timeout;
        }
        let timer = self.timer.insert(Box::pin(sleep_until(self.deadline)));
        // Out of its cooperative budget, the timer would not learn whom to wake.
        pin!(unconstrained(timer)).poll(&mut Context::from_waker(&self.relay_waker))
    }

    /// Whether it can take another request.
    pub fn is_ready(&self) -> bool {
        self.connection.is_some() && self.sender.is_ready()
    }

    /// Notices whether the upstream has closed an idle link.
    pub fn is_still_ready(&mut self) -> bool {
        self.drive();
        self.is_ready()
    }

    /// Whether this response means that the upstream won't take the rest of the upload.
    pub fn is_upload_cut_short(&self, response: &Response<Incoming>) -> bool {
        self.upload.as_ref().is_some_and(|upload| {
            !upload.is_received()
                && (upload.is_held()
                    || response.version() == Version::HTTP_10
                    || headers::lists(response.headers(), &CONNECTION, "close"))
        })
    }

    /// Whether there is any point in [`Link::finish`].
    pub fn can_finish(&self) -> bool {
        self.connection.is_some() && !self.upload.as_ref().is_some_and(|upload| upload.is_held())
    }

    /// Sends the rest of a request whose response came early.
    pub async fn finish(&mut self) {
        poll_fn(|context| {
            let finished = self.poll_for(context, |link, _| {
                if link.is_ready() || link.connection.is_none() {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                }
            });
            if finished.is_ready() { finished } else { self.poll_timeout() }
        })
        .await;
    }

    /// The socket after a 101, with any bytes that followed it.
    pub async fn into_socket(mut self: Box<Self>) -> Parts<TokioIo<UpstreamSocket>> {
        poll_fn(|context| {
            self.poll_for(context, |link, _| link.remains.take().map_or(Poll::Pending, Poll::Ready))
        })
        .await
    }
}
