//! Runs the engine's futures on JavaScript's thread, with JavaScript's timers.
//!
//! So promises are made in the caller's own realm, fake timers move a wait, and one wake-up of the
//! event loop serves a whole batch of Redis's answers.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use foldhash::HashMap;
use napi::bindgen_prelude::Function;
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi::{Either, Result};
use napi_derive::napi;
use parking_lot::Mutex;
use penstock::Settling;

use crate::reply::{NOTHING, Reply, error, json};

#[napi]
#[derive(Clone)]
pub struct Scheduler {
    tasks: Rc<RefCell<HashMap<u32, Task>>>,
    last_id: Rc<Cell<u32>>,
    inbox: Arc<Inbox>,
}

struct Task {
    future: Pin<Box<dyn Future<Output = Result<String>>>>,
    waker: Waker,
    timer: Option<Rc<Timer>>,
}

struct Inbox {
    woken: Mutex<Vec<u32>>,
    notify: Box<dyn Fn() + Send + Sync>,
}

/// Has a function called on its own thread, from any. It keeps no process alive.
pub fn notifier(function: Function<'_, (), ()>) -> Result<Box<dyn Fn() + Send + Sync>> {
    let function = function.build_threadsafe_function::<()>().weak::<true>().build()?;
    Ok(Box::new(move || {
        function.call((), ThreadsafeFunctionCallMode::NonBlocking);
    }))
}

struct TaskWaker(u32, Arc<Inbox>);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        let mut woken = self.1.woken.lock();
        woken.push(self.0);
        if woken.len() == 1 {
            drop(woken);
            (self.1.notify)();
        }
    }
}

/// One task's `setTimeout`.
#[derive(Default)]
pub struct Timer {
    wanted: Cell<Option<Duration>>,
    has_fired: Cell<bool>,
}

impl Timer {
    /// The `sleep` that the engine's waits take.
    pub fn sleeper(self: Rc<Self>) -> impl FnMut(Duration) -> Pin<Box<dyn Future<Output = ()>>> {
        move |length| Box::pin(Rc::clone(&self).sleep(length))
    }

    async fn sleep(self: Rc<Self>, length: Duration) {
        self.wanted.set(Some(length));
        self.has_fired.set(false);
        poll_fn(|_| if self.has_fired.get() { Poll::Ready(()) } else { Poll::Pending }).await;
    }
}

#[napi]
impl Scheduler {
    /// `on_wake` is called when [`Self::take_woken`] has something.
    #[napi(constructor, catch_unwind)]
    pub fn new(on_wake: Function<'_, (), ()>) -> Result<Self> {
        let inbox = Arc::new(Inbox { woken: Mutex::default(), notify: notifier(on_wake)? });
        Ok(Self { tasks: Rc::default(), last_id: Rc::default(), inbox })
    }

    #[napi(catch_unwind)]
    pub fn take_woken(&self) -> Vec<u32> {
        std::mem::take(&mut self.inbox.woken.lock())
    }

    /// The task's result; or else the milliseconds of a new timer that it wants, if it does.
    #[napi(catch_unwind)]
    pub fn poll(&self, id: u32, has_timer_fired: bool) -> Result<Either<String, Option<f64>>> {
        let mut task = self.tasks.borrow_mut().remove(&id).ok_or_else(|| error("no such task"))?;
        if let Some(timer) = task.timer.as_ref().filter(|_| has_timer_fired) {
            timer.has_fired.set(true);
        }
        if let Poll::Ready(result) =
            task.future.as_mut().poll(&mut Context::from_waker(&task.waker))
        {
            return result.map(Either::A);
        }
        let wanted = task.timer.as_ref().and_then(|timer| timer.wanted.take());
        self.tasks.borrow_mut().insert(id, task);
        Ok(Either::B(wanted.map(|length| length.as_millis() as f64)))
    }

    #[napi(catch_unwind)]
    pub fn cancel(&self, id: u32) {
        let task = self.tasks.borrow_mut().remove(&id);
        drop(task);
    }
}

impl Scheduler {
    pub(crate) fn spawn(&self, future: impl Future<Output = Result<String>> + 'static) -> Reply {
        self.add(None, future)
    }

    pub(crate) fn spawn_timed<F: Future<Output = Result<String>> + 'static>(
        &self,
        begin: impl FnOnce(Rc<Timer>) -> F,
    ) -> Reply {
        let timer = Rc::<Timer>::default();
        self.add(Some(Rc::clone(&timer)), begin(timer))
    }

    /// Gives `null`, or why the store hasn't confirmed it.
    pub(crate) fn once_settled(&self, settling: Settling) -> Reply {
        match settling.is_done() {
            true => Either::A(NOTHING.to_owned()),
            false => {
                self.spawn(async move { json(&settling.await.err().map(|it| it.to_string())) })
            }
        }
    }

    fn add(
        &self,
        timer: Option<Rc<Timer>>,
        future: impl Future<Output = Result<String>> + 'static,
    ) -> Reply {
        let mut tasks = self.tasks.borrow_mut();
        let id = crate::tickets::unused_number(&self.last_id, &tasks);
        let waker = Arc::new(TaskWaker(id, Arc::clone(&self.inbox))).into();
        tasks.insert(id, Task { future: Box::pin(future), waker, timer });
        Either::B(id)
    }
}
