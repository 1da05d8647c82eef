//! Requests that wait in a tier's line under a manual clock, with no runtime.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use penstock::{Allowance, ManualClock, Resolution};

type Waiting = Pin<Box<dyn Future<Output = Allowance>>>;
type Woken = Arc<Mutex<BTreeSet<u64>>>;

/// Each has a tag of yours, which comes back with its answer.
pub struct WaitingRequests<T> {
    clock: ManualClock,
    /// By their order of arrival.
    requests: HashMap<u64, (T, Waiting)>,
    arrivals: u64,
    woken: Woken,
    /// When to look at which request again.
    alarms: Rc<RefCell<BTreeSet<(u64, u64)>>>,
}

struct RequestWaker(u64, Woken);

impl Wake for RequestWaker {
    fn wake(self: Arc<Self>) {
        self.1.lock().insert(self.0);
    }
}

impl<T> WaitingRequests<T> {
    pub fn new(clock: ManualClock) -> Self {
        let (woken, alarms) = Default::default();
        Self { clock, requests: HashMap::new(), arrivals: 0, woken, alarms }
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// The request's answer, or `None` where it waits.
    pub fn admit(&mut self, resolution: Resolution, tag: T) -> Option<(T, Allowance)> {
        let admission = match resolution.admit().try_now() {
            Ok(allowance) => return Some((tag, allowance)),
            Err(admission) => admission,
        };
        self.arrivals += 1;
        let (id, clock, alarms) = (self.arrivals, self.clock.clone(), Rc::clone(&self.alarms));
        let sleep = move |length: Duration| {
            let (end, clock) = (clock.unix_millis() + length.as_millis() as u64, clock.clone());
            alarms.borrow_mut().insert((end, id));
            poll_fn(move |_| match clock.unix_millis() >= end {
                true => Poll::Ready(()),
                false => Poll::Pending,
            })
        };
        self.requests.insert(id, (tag, Box::pin(admission.wait(|| None, sleep))));
        self.poll(id)
    }

    /// Moves the clock to the next answer that comes by `unix_millis`, if one does. Take all of
    /// those before you move the clock there yourself.
    pub fn next_by(&mut self, unix_millis: u64) -> Option<(T, Allowance)> {
        while !self.is_empty() {
            let woken = self.woken.lock().pop_first();
            let id = woken.or_else(|| self.next_alarm(unix_millis))?;
            if let answer @ Some(_) = self.poll(id) {
                return answer;
            }
        }
        None
    }

    fn next_alarm(&self, latest: u64) -> Option<u64> {
        let mut alarms = self.alarms.borrow_mut();
        alarms.first().filter(|&&(at, _)| at <= latest)?;
        let (at, id) = alarms.pop_first()?;
        self.clock.advance_to(at);
        Some(id)
    }

    fn poll(&mut self, id: u64) -> Option<(T, Allowance)> {
        let waker = Waker::from(Arc::new(RequestWaker(id, Arc::clone(&self.woken))));
        let (_, waiting) = self.requests.get_mut(&id)?;
        match waiting.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(allowance) => Some((self.requests.remove(&id)?.0, allowance)),
            Poll::Pending => None,
        }
    }
}
