//! HTTP/1, on hyper.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::BoxError;
use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use hyper::body::Incoming;
use hyper::server::conn::http1::{Builder, UpgradeableConnection};
use hyper::service::{HttpService, service_fn};
use hyper_util::rt::TokioIo;
use pin_project_lite::pin_project;

use super::activity::Activity;
use super::socket::Socket;
use super::watchdog::Supervised;

pub fn server<F, B>(
    socket: Socket,
    max_head: u32,
    preserve_header_case: bool,
    activity: &Arc<Activity>,
    answer: impl Fn(Request<Incoming>) -> F,
) -> impl Supervised<Error = hyper::Error>
where
    F: Future<Output = Response<B>>,
    B: Body<Data = Bytes, Error: Into<BoxError>> + 'static,
{
    let service =
        service_fn(move |request| AnswerFuture { answer: answer(request), held: None, activity });
    Builder::new()
        // The watchdog times heads.
        .header_read_timeout(None)
        .max_buf_size(max_head as usize)
        // Otherwise hyper copies bodies into a buffer that grows and never shrinks.
        .writev(true)
        .preserve_header_case(preserve_header_case)
        // Title case is for the names that have no spelling to keep.
        .title_case_headers(preserve_header_case)
        .serve_connection(TokioIo::new(socket), service)
        .with_upgrades()
}

impl<S> Supervised for UpgradeableConnection<TokioIo<Socket>, S>
where
    S: HttpService<Incoming, Error = Infallible>,
    S::ResBody: Body<Error: Into<BoxError>> + 'static,
{
    type Error = hyper::Error;

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        Future::poll(Pin::new(self), context)
    }

    fn close(&mut self) {
        Pin::new(self).graceful_shutdown();
    }
}

pin_project! {
    /// Hands hyper a response once it is ready for one.
    struct AnswerFuture<'a, F: Future> {
        #[pin]
        answer: F,
        held: Option<Box<F::Output>>,
        activity: &'a Activity,
    }
}

impl<F: Future> Future for AnswerFuture<'_, F> {
    type Output = Result<F::Output, Infallible>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if let Some(response) = this.held.take() {
            return Poll::Ready(Ok(*response));
        }
        // hyper would buffer any number of bodiless responses for a client that pipelines uploads
        // and never reads.
        ready!(this.activity.poll_flushed());
        let response = ready!(this.answer.poll(context));
        if !this.activity.take_abandoned_upload() {
            return Poll::Ready(Ok(response));
        }
        // In its next read hyper drains the upload or resolves to close. Only a response that
        // comes after that says `Connection: close`.
        *this.held = Some(Box::new(response));
        context.waker().wake_by_ref();
        Poll::Pending
    }
}
