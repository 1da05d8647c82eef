//! Bodies from and to a client, watched for stalls.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use pin_project_lite::pin_project;
use tokio::runtime::Handle;
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::activity::{Activity, Responding, Uploading};
use super::watchdog::{MAX_LINGER, PARTING};

/// A request's body, which fails if the client stops sending it.
pub struct Inbound(Option<Box<Upload>>);

struct Upload {
    body: Incoming,
    timeout: Duration,
    timer: Option<Pin<Box<Sleep>>>,
    is_waiting: bool,
    uploading: Uploading,
}

#[derive(Debug, thiserror::Error)]
pub enum InboundError {
    #[error("the request's body stalled")]
    Stalled,
    #[error("the request's body is malformed or incomplete")]
    Broken,
}

impl Inbound {
    pub(super) fn new(body: Incoming, activity: &Arc<Activity>, timeout: Duration) -> Self {
        Self((!body.is_end_stream()).then(|| {
            let uploading = activity.begin_upload();
            Box::new(Upload { body, timeout, timer: None, is_waiting: false, uploading })
        }))
    }
}

/// Dropping an unfinished HTTP/2 body resets its stream, and curl then loses our response.
/// On HTTP/1 it is the socket that lingers.
impl Drop for Inbound {
    fn drop(&mut self) {
        if let Some(upload) = self.0.take()
            && upload.uploading.is_http2()
            && !upload.body.is_end_stream()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(timeout(MAX_LINGER, discard(upload)));
        }
    }
}

async fn discard(mut upload: Box<Upload>) {
    while let Ok(Some(Ok(_))) = timeout(PARTING, upload.body.frame()).await {}
}

impl Body for Inbound {
    type Data = Bytes;
    type Error = InboundError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, InboundError>>> {
        let Some(upload) = self.0.as_deref_mut() else { return Poll::Ready(None) };
        if let Poll::Ready(frame) = Pin::new(&mut upload.body).poll_frame(context) {
            upload.is_waiting = false;
            if !matches!(frame, Some(Ok(_))) {
                self.0 = None;
            }
            return Poll::Ready(frame.map(|frame| frame.map_err(|_| InboundError::Broken)));
        }
        let timer = upload.timer.get_or_insert_with(|| Box::pin(sleep(upload.timeout)));
        if !std::mem::replace(&mut upload.is_waiting, true) {
            timer.as_mut().reset(Instant::now() + upload.timeout);
        }
        ready!(timer.as_mut().poll(context));
        self.0 = None;
        Poll::Ready(Some(Err(InboundError::Stalled)))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|upload| upload.body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), |upload| upload.body.size_hint())
    }
}

pin_project! {
    /// A response's body. Nobody polls it while the client is not reading, so it can't time
    /// itself, and reports to the watchdog instead.
    pub struct Outbound<B> {
        #[pin]
        body: B,
        is_withheld: bool,
        responding: Responding,
    }
}

impl<B: Body> Outbound<B> {
    pub fn wrap(
        mut response: Response<B>,
        is_head: bool,
        mut responding: Responding,
    ) -> Response<Self> {
        if responding.is_http2() {
            restate_length(&mut response);
        }
        responding.await_client();
        // hyper leaves out a `HEAD` response's body only on HTTP/1.
        let is_withheld = is_head && responding.is_http2();
        response.map(|body| Self { body, is_withheld, responding })
    }
}

/// HTTP/2 clients drop a response over lengths that HTTP/1 forgives: one on a 204, or one repeated.
fn restate_length(response: &mut Response<impl Body>) {
    if response.status() == StatusCode::NO_CONTENT {
        response.headers_mut().remove(CONTENT_LENGTH);
    } else if let Some(length @ 1..) = response.body().size_hint().exact() {
        response.headers_mut().insert(CONTENT_LENGTH, length.into());
    }
}

impl<B: Body> Body for Outbound<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let frame = this.body.poll_frame(context);
        match frame {
            Poll::Ready(_) => this.responding.await_client(),
            Poll::Pending => this.responding.await_source(),
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.is_withheld || self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
