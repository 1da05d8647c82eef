use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::request::Parts;
use http::{Method, Request, Response};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::{NotServed, Options, OwnReply, ResponseBody, Tunnel};
use crate::limiter::{Admission, Decision, Ending, Permit};
use crate::time::Stopwatch;

/// Boxed only where the decision has to wait, for Redis or a JWKS.
type Deciding<B> = Pin<Box<dyn Future<Output = (Exchange, Request<B>, Arc<Options>)> + Send>>;

pin_project! {
    /// The response of a [`LimitService`](super::LimitService).
    pub struct ResponseFuture<S, B> where S: Service<Request<B>> {
        #[pin]
        state: State<S, S::Future, B>,
    }
}

pin_project! {
    #[project = Projected]
    pub(super) enum State<S, F, B> {
        Deciding { deciding: Deciding<B>, inner: S },
        Calling { #[pin] future: F, exchange: Option<Exchange> },
        Replying { reply: Option<Response<Bytes>> },
    }
}

impl<S: Service<Request<B>>, B> From<State<S, S::Future, B>> for ResponseFuture<S, B> {
    #[inline]
    fn from(state: State<S, S::Future, B>) -> Self {
        Self { state }
    }
}

impl<S: Service<Request<B>>, B> State<S, S::Future, B> {
    pub(super) fn replying(reply: Response<Bytes>) -> Self {
        Self::Replying { reply: Some(reply) }
    }

    #[inline]
    pub(super) fn decided(
        exchange: Exchange,
        mut request: Request<B>,
        inner: &mut S,
        options: &Options,
    ) -> Self {
        let decision = &exchange.admission.decision;
        if !decision.is_allowed() {
            let mut reply = match &options.on_refusal {
                Some(own) => own(&request.into_parts().0, decision),
                None => decision.refusal(),
            };
            if exchange.outer.is_some() {
                reply.extensions_mut().insert(NotServed);
            }
            exchange.finish(&mut reply, Ending::NotServed, true);
            return Self::replying(reply);
        }
        if exchange.is_logged || options.proxy_peer.is_none() {
            request.extensions_mut().insert(decision.clone());
        }
        Self::Calling { future: inner.call(request), exchange: Some(exchange) }
    }
}

impl<S, B, R> Future for ResponseFuture<S, B>
where
    S: Service<Request<B>, Response = Response<R>>,
{
    type Output = Result<Response<ResponseBody<R>>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            match state.as_mut().project() {
                Projected::Deciding { deciding, inner } => {
                    let (exchange, request, options) = ready!(deciding.as_mut().poll(context));
                    let next = State::decided(exchange, request, inner, &options);
                    state.set(next);
                }
                Projected::Calling { future, exchange } => {
                    let mut response = ready!(future.poll(context))?;
                    let permit = exchange.take().map(|exchange| exchange.answered(&mut response));
                    let wrap = |body| ResponseBody::passed(body, permit.unwrap_or_default());
                    return Poll::Ready(Ok(response.map(wrap)));
                }
                Projected::Replying { reply } => {
                    return Poll::Ready(Ok(reply
                        .take()
                        .unwrap_or_default()
                        .map(ResponseBody::own)));
                }
            }
        }
    }
}

impl<S: Service<Request<B>>, B> fmt::Debug for ResponseFuture<S, B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

/// A decided request that awaits its response.
pub(super) struct Exchange {
    admission: Admission,
    outer: Option<Decision>,
    method: Method,
    started: Stopwatch,
    /// Whether the proxy's access log wants the decision.
    is_logged: bool,
}

impl Exchange {
    #[inline]
    pub(super) fn new(
        admission: Admission,
        head: &Parts,
        started: Stopwatch,
        options: &Options,
    ) -> Self {
        let is_logged = options.proxy_peer.is_some() && admission.is_logged();
        let outer = options.stack(head).outer.cloned();
        Self { admission, outer, method: head.method.clone(), started, is_logged }
    }

    /// Returns the concurrency slots, for the body to hold.
    #[inline]
    fn answered<R>(self, response: &mut Response<R>) -> Permit {
        let marks = response.extensions();
        let ending = marks
            .get::<NotServed>()
            .map_or(Ending::Answered(response.status()), |_| Ending::NotServed);
        let is_own_reply = marks.get::<OwnReply>().is_some();
        let permit = self.finish(response, ending, is_own_reply);
        if !permit.is_empty()
            && let Some(tunnel) = response.extensions().get::<Tunnel>()
        {
            return tunnel.hold(permit);
        }
        permit
    }

    #[inline]
    fn finish<R>(self, response: &mut Response<R>, ending: Ending, is_own_reply: bool) -> Permit {
        let Admission { decision, mut permit } = self.admission;
        permit.settle(ending);
        if !decision.is_reported() {
            decision.write_headers(ending, is_own_reply, response.headers_mut());
        }
        match self.outer {
            Some(outer) => outer.set_reported(),
            None => decision.observe(&self.method, response.status(), self.started.elapsed()),
        }
        if self.is_logged {
            response.extensions_mut().insert(decision);
        }
        permit
    }
}
