use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower_service::Service;

use super::future::{Exchange, ResponseFuture, State};
use super::request::missing_peer;
use super::{Options, ResponseBody};
use crate::time::Stopwatch;

/// A service behind a [`LimitLayer`](super::LimitLayer).
#[derive(Clone)]
pub struct LimitService<S> {
    inner: S,
    options: Arc<Options>,
}

impl<S> LimitService<S> {
    pub(super) fn new(inner: S, options: Options) -> Self {
        Self { inner, options: Arc::new(options) }
    }
}

impl<S, B, R> Service<Request<B>> for LimitService<S>
where
    S: Service<Request<B>, Response = Response<R>> + Clone,
    B: Body + Send + 'static,
{
    type Response = Response<ResponseBody<R>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, B>;

    #[inline]
    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (options, started) = (&*self.options, Stopwatch::start());
        let (mut head, body) = request.into_parts();
        // Ahead of `skip_if`, since an inner layer may count what this one skips.
        let peer = options.peer(&mut head);
        if options.skip_if.as_ref().is_some_and(|skip| skip(&head)) {
            let future = self.inner.call(Request::from_parts(head, body));
            return State::Calling { future, exchange: None }.into();
        }
        let Some(peer) = peer else { return State::replying(missing_peer()).into() };
        let streams_body = !body.is_end_stream();
        let incoming = options.incoming(&head, peer, streams_body);
        if let Some(admission) = options.limiter.try_decide(&incoming, options.stack(&head), None) {
            let exchange = Exchange::new(admission, &head, started, options);
            return State::decided(
                exchange,
                Request::from_parts(head, body),
                &mut self.inner,
                options,
            )
            .into();
        }
        // It is this service that was polled ready, and not its clone.
        let clone = self.inner.clone();
        let inner = std::mem::replace(&mut self.inner, clone);
        let options = Arc::clone(&self.options);
        let deciding = Box::pin(async move {
            let incoming = options.incoming(&head, peer, streams_body);
            let admission = options.limiter.decide(&incoming, options.stack(&head)).await;
            let exchange = Exchange::new(admission, &head, started, &options);
            (exchange, Request::from_parts(head, body), options)
        });
        State::Deciding { deciding, inner }.into()
    }
}

impl<S: fmt::Debug> fmt::Debug for LimitService<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("LimitService").field("inner", &self.inner).finish_non_exhaustive()
    }
}
