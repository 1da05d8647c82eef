//! A request's body as it comes from a client, watched for stalls.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Either};
use hyper::body::Incoming;
use tokio::runtime::Handle;
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::activity::{Activity, HangupWatch, Uploading};
use super::http2::Http2Body;
use super::slots::RequestSlot;
use super::watchdog::{CLOSE_TIMEOUT, MAX_LINGER};

/// A request's body, which fails if the client stops sending it.
pub struct Inbound(Option<Box<InboundStream>>);

/// From HTTP/1, or from HTTP/2.
pub(super) type BodySource = Either<Incoming, Http2Body>;

struct InboundStream {
    body: BodySource,
    timeout: Duration,
    timer: Option<Pin<Box<Sleep>>>,
    is_waiting: bool,
    uploading: Uploading,
    slot: Option<Arc<RequestSlot>>,
}

#[derive(Debug, thiserror::Error)]
pub enum InboundError {
    #[error("the request's body stalled")]
    Stalled,
    #[error("the request's body is malformed or incomplete")]
    Broken,
}

impl Inbound {
    pub(super) fn new(
        body: Option<BodySource>,
        activity: &Arc<Activity>,
        timeout: Duration,
    ) -> Self {
        Self(body.map(|body| {
            let uploading = activity.begin_upload();
            Box::new(InboundStream {
                body,
                timeout,
                timer: None,
                is_waiting: false,
                uploading,
                slot: None,
            })
        }))
    }

    /// On HTTP/1 a client's leaving can be seen only behind the rest of its body. While the result
    /// is kept, the socket reads on to there.
    pub fn watch_for_hangup(&self) -> Option<HangupWatch> {
        let upload = self.0.as_ref().filter(|it| matches!(it.body, Either::Left(_)))?;
        Some(upload.uploading.watch_for_hangup())
    }

    /// Keeps its request's slot taken for as long as it lasts, which may be past the response.
    pub fn hold(&mut self, slot: &Arc<RequestSlot>) {
        if let Some(upload) = &mut self.0 {
            upload.slot = Some(slot.clone());
        }
    }
}

/// Dropping an unfinished HTTP/2 body resets its stream, and curl then loses our response.
/// On HTTP/1 it is the socket that lingers.
impl Drop for Inbound {
    fn drop(&mut self) {
        let Some(upload) = self.0.take().filter(|it| !it.body.is_end_stream()) else { return };
        upload.uploading.note_abandoned();
        if matches!(upload.body, Either::Right(_))
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(timeout(MAX_LINGER, discard(upload)));
        }
    }
}

async fn discard(mut upload: Box<InboundStream>) {
    while let Ok(Some(Ok(_))) = timeout(CLOSE_TIMEOUT, upload.body.frame()).await {}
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
            upload.uploading.note_frame();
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
        upload.uploading.note_abandoned();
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
