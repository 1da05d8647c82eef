//! Decides HTTP requests: at once, or after a wait for a JWKS, for Redis or in line.

use std::cell::{Ref, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use napi::{Either, Result};
use penstock::{Admission, Limiter, Resolution};

use crate::decided::decided;
use crate::incoming::Incoming;
use crate::reply::{NOTHING, Reply, error};
use crate::scheduler::{Scheduler, Timer};

pub struct Decider {
    /// `None` once it is closed.
    pub limiter: RefCell<Option<Limiter>>,
    pub is_shared: bool,
    pub scheduler: Scheduler,
}

impl Decider {
    pub fn limiter(&self) -> Result<Ref<'_, Limiter>> {
        Ref::filter_map(self.limiter.borrow(), Option::as_ref)
            .map_err(|_| error("the limiter has been closed"))
    }

    /// Gives `null`, and charges nothing, where the body matters and it may ask for that.
    pub fn decide(&self, incoming: Incoming) -> Result<Reply> {
        let limiter = self.limiter()?;
        let resolution = limiter.try_resolve(&incoming.request(&incoming.also()));
        let progress = match resolution {
            None => Progress::Unresolved,
            Some(it) if incoming.must_ask_for_body(&it) => {
                return Ok(Either::A(NOTHING.to_owned()));
            }
            Some(it) if self.is_shared => Progress::Resolved(it),
            Some(it) => match it.admit().try_now() {
                Ok(allowance) => return Ok(Either::A(decided(allowance, incoming.arrival()))),
                Err(admission) => Progress::Admitting(admission),
            },
        };
        Ok(self.scheduler.spawn_timed(|timer| finish(limiter.clone(), incoming, progress, timer)))
    }
}

enum Progress {
    Unresolved,
    Resolved(Resolution),
    Admitting(Admission),
}

async fn finish(
    limiter: Limiter,
    incoming: Incoming,
    progress: Progress,
    timer: Rc<Timer>,
) -> Result<String> {
    let also = incoming.also();
    let request = incoming.request(&also);
    let admission = match progress {
        Progress::Unresolved => match Box::pin(limiter.resolve(&request)).await {
            resolution if incoming.must_ask_for_body(&resolution) => return Ok(NOTHING.to_owned()),
            resolution => resolution.admit(),
        },
        Progress::Resolved(resolution) => {
            // So the requests of one turn of the event loop go to Redis together.
            next_wake_up().await;
            resolution.admit()
        }
        Progress::Admitting(admission) => admission,
    };
    let allowance = admission.wait(|| limiter.try_resolve(&request), timer.sleeper()).await;
    Ok(decided(allowance, incoming.arrival()))
}

async fn next_wake_up() {
    let mut has_waited = false;
    poll_fn(|context| match std::mem::replace(&mut has_waited, true) {
        true => Poll::Ready(()),
        false => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await;
}
