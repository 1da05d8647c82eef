//! A response's body on its way to the client.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use penstock::{Allowance, Settling, UsageReader};

use super::tunnel;
use super::upstream::{Link, pool};
use crate::logging::warn_throttled;

pub enum Download {
    /// Reading the body drives the link. Dropping it before its end closes the link.
    /// The allowance holds the request's concurrency slots. They are freed ahead of the last
    /// bytes, so that the client's next request finds them.
    Relayed {
        body: Incoming,
        link: Box<Link>,
        allowance: Option<Allowance>,
        reader: Option<UsageReader>,
    },
    /// The last frame, until Redis has the slots back.
    Releasing { last: Option<Box<Frame<Bytes>>>, slots: Settling },
    /// The two sides of a WebSocket, until they are joined.
    Tunnel(Option<(OnUpgrade, Box<Link>)>),
    /// All that is left to send: the proxy's own reply, or nothing.
    Whole(Bytes),
}

impl Download {
    pub fn relay(body: Incoming, link: Box<Link>) -> Self {
        if body.is_end_stream() {
            pool::release(link);
            return Self::default();
        }
        Self::Relayed { body, link, allowance: None, reader: None }
    }

    /// Shows the body to its usage reader as it passes. Dropping it early settles as a hang-up.
    pub fn read_by(&mut self, usage: UsageReader) {
        match self {
            Self::Relayed { reader, .. } => *reader = Some(usage),
            _ => drop(usage.finish()),
        }
    }

    /// Keeps the request's concurrency slots until the body or the tunnel ends. Where it has ended
    /// already, this gives their release.
    pub fn hold(&mut self, slots: Allowance) -> Settling {
        match self {
            Self::Relayed { allowance, .. } => *allowance = Some(slots),
            Self::Tunnel(sides) => {
                sides.take().map(|(client, link)| tokio::spawn(tunnel::run(client, link, slots)));
            }
            Self::Releasing { .. } | Self::Whole(_) => return slots.release(),
        }
        Settling::default()
    }
}

impl Default for Download {
    fn default() -> Self {
        Self::Whole(Bytes::new())
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let (body, link, reader) = match &mut *self {
            Self::Relayed { body, link, reader, .. } => (body, link, reader),
            Self::Releasing { last, slots } => {
                let _goes_ahead_anyway = ready!(Pin::new(slots).poll(context));
                let last = last.take();
                *self = Self::default();
                return Poll::Ready(last.map(|frame| Ok(*frame)));
            }
            Self::Tunnel(_) => return Poll::Ready(None),
            Self::Whole(bytes) if bytes.is_empty() => return Poll::Ready(None),
            Self::Whole(bytes) => return Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
        };
        let mut body = Pin::new(body);
        // A short body arrives with its head, and is already waiting.
        let mut frame = match body.as_mut().poll_frame(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(frame) => frame,
            Poll::Pending => {
                ready!(link.poll_for(context, |_, unwoken| body.as_mut().poll_frame(unwoken)))
            }
        };
        let has_ended = match &frame {
            None => true,
            Some(Ok(frame)) => frame.is_trailers() || body.is_end_stream(),
            Some(Err(error)) => {
                warn_throttled!(%error, "an upstream's response broke off");
                false
            }
        };
        if let Some(usage) = reader {
            if let Some(Ok(frame)) = &mut frame {
                frame.data_ref().inspect(|data| usage.feed(data));
                frame.trailers_mut().into_iter().for_each(|trailers| usage.trailers(trailers));
            }
            drop(reader.take_if(|_| has_ended).map(UsageReader::finish));
        }
        if has_ended && let Self::Relayed { link, allowance, .. } = std::mem::take(&mut *self) {
            pool::release(link);
            let slots = allowance.map(Allowance::release).unwrap_or_default().within_timeout();
            if !slots.is_done() {
                *self = Self::Releasing { last: frame.and_then(Result::ok).map(Box::new), slots };
                return self.poll_frame(context);
            }
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Tunnel(_)) || matches!(self, Self::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Relayed { body, .. } => body.size_hint(),
            Self::Releasing { last, .. } => {
                let data = last.as_ref().and_then(|frame| frame.data_ref());
                SizeHint::with_exact(data.map_or(0, Bytes::len) as u64)
            }
            Self::Tunnel(_) => SizeHint::with_exact(0),
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
        }
    }
}
