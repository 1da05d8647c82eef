//! Ends connections that take too long, with one timer that requests rarely need to touch.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

use super::activity::{Activity, Phase};
use super::stop::Stop;
use crate::config::ServerSettings;

/// How long a silent client may hold a connection that we are closing.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long we go on discarding an upload that has had its response.
pub const MAX_LINGER: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Timeouts {
    pub header: Duration,
    pub body: Duration,
    pub idle: Duration,
}

impl From<&ServerSettings> for Timeouts {
    fn from(server: &ServerSettings) -> Self {
        Self { header: server.header_timeout, body: server.body_timeout, idle: server.idle_timeout }
    }
}

/// A connection in either protocol.
pub trait Supervised {
    type Error;

    /// Does all that can be done for now, and is ready when the connection has ended.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>>;

    /// Tells the client to leave, and finishes what is in flight.
    fn close(&mut self);
}

enum Intervention {
    Close,
    Abort,
}

pub struct Watchdog<'a> {
    activity: &'a Activity,
    timeouts: Timeouts,
    stop: &'a Stop,
    seen: (Phase, u32),
    since: Instant,
    /// Never later than the deadline, but often earlier: it is moved back only when it fires.
    timer: Pin<Box<Sleep>>,
    is_timer_polled: bool,
    is_closing: bool,
}

impl<'a> Watchdog<'a> {
    pub fn new(activity: &'a Activity, timeouts: Timeouts, stop: &'a Stop) -> Self {
        Self {
            activity,
            timeouts,
            stop,
            seen: activity.observe(),
            since: Instant::now(),
            timer: Box::pin(sleep(timeouts.header)),
            is_timer_polled: false,
            is_closing: false,
        }
    }

    /// Runs a step that comes before the first request, or gives `None` if it takes too long.
    pub async fn limit<F: Future>(&mut self, mut step: Pin<&mut F>) -> Option<F::Output> {
        poll_fn(|context| match step.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => self.poll(context).map(|_| None),
        })
        .await
    }

    /// Runs a connection until it ends or has to be ended.
    pub async fn supervise<C: Supervised>(&mut self, connection: &mut C) -> Result<(), C::Error> {
        poll_fn(|context| {
            loop {
                if self.activity.poll_turn(context).is_ready()
                    && let Poll::Ready(result) = connection.poll(context)
                {
                    return Poll::Ready(result);
                }
                match ready!(self.poll(context)) {
                    Intervention::Close => connection.close(),
                    Intervention::Abort => return Poll::Ready(Ok(())),
                }
            }
        })
        .await
    }

    /// Call it each time the connection has done all that it can for now.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Intervention> {
        let (phase, progress) = self.activity.observe();
        let is_stopping = self.stop.is_requested();
        // A client that has only just connected gets a moment to send its request.
        if is_stopping && !self.is_closing && phase != Phase::Head {
            return self.close(phase);
        }
        let has_fired = self.timer.is_elapsed();
        if phase == Phase::Busy && self.is_timer_polled && !has_fired {
            self.seen = (phase, progress);
            return Poll::Pending;
        }
        if self.seen != (phase, progress) || phase == Phase::Busy {
            (self.seen, self.since) = ((phase, progress), Instant::now());
        }
        let deadline = self.since + self.allowance(phase, is_stopping, has_fired);
        if has_fired && deadline <= Instant::now() {
            return match phase {
                Phase::Idle if !self.is_closing => self.close(phase),
                _ => Poll::Ready(Intervention::Abort),
            };
        }
        if has_fired || !self.is_timer_polled || deadline < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
            // Out of its cooperative budget, the timer would not learn whom to wake.
            let mut timer = tokio::task::unconstrained(self.timer.as_mut());
            if Pin::new(&mut timer).poll(context).is_ready() {
                context.waker().wake_by_ref();
            }
            self.is_timer_polled = true;
        }
        Poll::Pending
    }

    fn allowance(&self, phase: Phase, is_stopping: bool, has_fired: bool) -> Duration {
        match phase {
            Phase::Head if is_stopping => self.timeouts.header.min(CLOSE_TIMEOUT),
            // While busy there is no deadline, only a time to look again. HTTP/1 has no other task
            // that could end a response unseen, so a request that waits long is seldom looked at.
            Phase::Busy if has_fired && self.activity.is_http1() => {
                self.timeouts.header.max(self.timeouts.idle)
            }
            Phase::Head | Phase::Busy => self.timeouts.header,
            Phase::Blocked => self.timeouts.body,
            Phase::Idle if !self.is_closing => self.timeouts.idle,
            Phase::Idle | Phase::Lingering => CLOSE_TIMEOUT,
        }
    }

    fn close(&mut self, phase: Phase) -> Poll<Intervention> {
        if phase == Phase::Idle {
            self.activity.forgo_lingering();
        }
        (self.is_closing, self.since) = (true, Instant::now());
        Poll::Ready(Intervention::Close)
    }
}
