//! What a connection is doing, as its socket and bodies report it to the watchdog.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};

use http::Version;

/// The reads, requests and frames of uploads after which a connection lets the others go first.
const WORK_IN_A_TURN: u32 = 32;

/// Wakes this task once the worker has looked for other sockets that are ready. A task that just
/// wakes itself runs dozens of times before that.
pub fn yield_to_others(context: &mut Context<'_>) {
    let _ = pin!(tokio::task::yield_now()).poll(context);
}

/// What a connection is waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The first request's head, or the rest of a later one.
    Head,
    /// A response or an upload, each of which has a timeout of its own.
    Busy,
    /// The client, to read what we have for it.
    Blocked,
    /// Another request.
    Idle,
    /// The client, to finish sending after our last response.
    Lingering,
}

/// All of a connection's tasks run on one thread, so plain loads and stores are enough.
#[derive(Default)]
struct LocalCount(AtomicU32);

impl LocalCount {
    fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    fn add(&self, amount: i32) {
        self.0.store(self.get().wrapping_add_signed(amount), Relaxed);
    }
}

#[derive(Default)]
pub struct Activity {
    /// Changes whenever the client does something that earns it more time.
    progress: LocalCount,
    responses: LocalCount,
    /// Responses whose last part is unsent, because the client is not reading.
    unwanted_responses: LocalCount,
    uploads: LocalCount,
    /// Done since the connection last waited for its client or let others go first.
    work: LocalCount,
    /// On HTTP/2, bytes on the socket may be mere pings, so they are no sign of progress.
    is_http1: AtomicBool,
    awaits_head: AtomicBool,
    is_write_blocked: AtomicBool,
    is_flush_awaited: AtomicBool,
    is_upload_abandoned: AtomicBool,
    awaits_hangup: AtomicBool,
    should_linger: AtomicBool,
    is_lingering: AtomicBool,
}

impl Activity {
    pub fn new() -> Self {
        Self { awaits_head: true.into(), should_linger: true.into(), ..Self::default() }
    }

    /// The phase, and a number that changes with each sign of progress.
    pub fn observe(&self) -> (Phase, u32) {
        let responses = self.responses.get();
        let is_unread = responses > 0 && self.unwanted_responses.get() == responses;
        let phase = if self.is_lingering.load(Relaxed) {
            Phase::Lingering
        } else if is_unread || self.is_write_blocked.load(Relaxed) {
            Phase::Blocked
        } else if self.is_busy() {
            Phase::Busy
        } else if self.awaits_head.load(Relaxed) {
            Phase::Head
        } else {
            Phase::Idle
        };
        (phase, self.progress.get())
    }

    fn is_busy(&self) -> bool {
        self.responses.get() > 0 || self.uploads.get() > 0
    }

    pub fn begin_response(self: &Arc<Self>, version: Version) -> Responding {
        self.is_http1.store(version < Version::HTTP_2, Relaxed);
        self.awaits_head.store(false, Relaxed);
        self.progress.add(1);
        self.responses.add(1);
        self.work.add(1);
        Responding { activity: self.clone(), is_unwanted: false }
    }

    pub fn begin_upload(self: &Arc<Self>) -> Uploading {
        self.uploads.add(1);
        Uploading(self.clone())
    }

    /// Pending once each time the connection has had its share of the worker.
    pub fn poll_turn(&self, context: &mut Context<'_>) -> Poll<()> {
        if self.work.get() < WORK_IN_A_TURN {
            return Poll::Ready(());
        }
        self.end_turn();
        yield_to_others(context);
        Poll::Pending
    }

    pub fn end_turn(&self) {
        self.work.0.store(0, Relaxed);
    }

    pub fn note_read(&self) {
        self.work.add(1);
        if self.is_http1.load(Relaxed) && !self.is_busy() {
            self.awaits_head.store(true, Relaxed);
        }
    }

    pub fn note_write(&self, is_blocked: bool) {
        self.is_write_blocked.store(is_blocked, Relaxed);
        if !is_blocked && self.is_http1.load(Relaxed) {
            self.progress.add(1);
        }
    }

    pub fn note_flush(&self, is_blocked: bool, context: &Context<'_>) {
        self.is_write_blocked.store(is_blocked, Relaxed);
        if !is_blocked && self.is_flush_awaited.load(Relaxed) {
            self.is_flush_awaited.store(false, Relaxed);
            context.waker().wake_by_ref();
        }
    }

    /// Notes that hyper holds bytes which it has not yet tried to write.
    pub fn note_unflushed(&self) {
        self.is_write_blocked.store(true, Relaxed);
    }

    /// Ready unless bytes wait for the socket. Only for the connection's own task, which the
    /// next flush wakes.
    pub fn poll_flushed(&self) -> Poll<()> {
        if !self.is_write_blocked.load(Relaxed) {
            return Poll::Ready(());
        }
        self.is_flush_awaited.store(true, Relaxed);
        Poll::Pending
    }

    /// Whether an upload was given up before its end, since this was last asked.
    pub fn take_abandoned_upload(&self) -> bool {
        self.is_upload_abandoned.load(Relaxed) && self.is_upload_abandoned.swap(false, Relaxed)
    }

    pub fn is_http1(&self) -> bool {
        self.is_http1.load(Relaxed)
    }

    pub fn awaits_hangup(&self) -> bool {
        self.awaits_hangup.load(Relaxed)
    }

    pub fn should_linger(&self) -> bool {
        self.should_linger.load(Relaxed)
    }

    pub fn forgo_lingering(&self) {
        self.should_linger.store(false, Relaxed);
    }

    /// Notes that lingering has begun, or that more bytes were thrown away.
    pub fn note_lingering(&self) {
        self.is_lingering.store(true, Relaxed);
        self.progress.add(1);
    }
}

/// Lives from a request's head to the end of its response.
pub struct Responding {
    activity: Arc<Activity>,
    is_unwanted: bool,
}

impl Responding {
    pub fn activity(&self) -> &Activity {
        &self.activity
    }

    pub fn is_http2(&self) -> bool {
        !self.activity.is_http1.load(Relaxed)
    }

    /// There is something to send, and more follows once the client has taken it.
    pub fn await_client(&mut self) {
        self.activity.progress.add(1);
        self.set_unwanted(true);
    }

    pub fn await_source(&mut self) {
        self.set_unwanted(false);
    }

    fn set_unwanted(&mut self, is_unwanted: bool) {
        self.activity.unwanted_responses.add(i32::from(is_unwanted) - i32::from(self.is_unwanted));
        self.is_unwanted = is_unwanted;
    }
}

impl Drop for Responding {
    fn drop(&mut self) {
        self.set_unwanted(false);
        self.activity.responses.add(-1);
    }
}

/// Lives as long as a request's body, which may outlast its response.
pub struct Uploading(Arc<Activity>);

impl Uploading {
    pub fn note_frame(&self) {
        self.0.work.add(1);
    }

    pub fn watch_for_hangup(&self) -> HangupWatch {
        self.0.awaits_hangup.store(true, Relaxed);
        HangupWatch(self.0.clone())
    }

    pub fn note_abandoned(&self) {
        self.0.is_upload_abandoned.store(true, Relaxed);
    }
}

impl Drop for Uploading {
    fn drop(&mut self) {
        self.0.uploads.add(-1);
    }
}

/// Lives while a request waits in a line with its body unread.
pub struct HangupWatch(Arc<Activity>);

impl Drop for HangupWatch {
    fn drop(&mut self) {
        self.0.awaits_hangup.store(false, Relaxed);
    }
}
