//! This worker's idle links. Workers share none, so taking one needs no lock.

use std::cell::RefCell;
use std::time::Duration;

use foldhash::HashMap;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use super::link::Link;

pub const MAX_IDLE_TIME: Duration = Duration::from_secs(30);
const MAX_IDLE_PER_UPSTREAM: usize = 1024;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The most recently used last. Links are large, and boxed so that requests move only a pointer.
type Idle = Vec<Box<Link>>;

thread_local! {
    static IDLE: RefCell<HashMap<u64, Idle>> = RefCell::default();
}

/// The most recently used link to `upstream`. If it is too old it is closed, to make way for a new one.
pub fn take(upstream: u64, now: Instant, max_idle_time: Duration) -> Option<Box<Link>> {
    let link = IDLE.with_borrow_mut(|idle| idle.get_mut(&upstream)?.pop())?;
    (now < link.idle_since + max_idle_time).then_some(link)
}

/// Takes back a link whose response has been read to its end.
pub fn release(mut link: Box<Link>) {
    if link.is_ready() || link.is_still_ready() {
        keep(link);
    } else if link.can_finish()
        && let Ok(runtime) = Handle::try_current()
    {
        runtime.spawn(async move {
            link.finish().await;
            if link.is_ready() {
                keep(link);
            }
        });
    }
}

fn keep(mut link: Box<Link>) {
    link.idle_since = Instant::now();
    IDLE.with_borrow_mut(|idle| {
        let links = idle.entry(link.upstream).or_default();
        if link.is_reusable && links.len() < MAX_IDLE_PER_UPSTREAM {
            links.push(link);
        }
    });
}

/// Closes, for ever, this worker's links that have idled too long or that the upstream has closed.
pub async fn close_stale_links() {
    loop {
        sleep(SWEEP_INTERVAL).await;
        let sweep = async {
            IDLE.with_borrow_mut(|idle| {
                idle.retain(|_, links| {
                    links.retain_mut(|link| {
                        link.idle_since.elapsed() < MAX_IDLE_TIME && link.is_still_ready()
                    });
                    !links.is_empty()
                });
            });
        };
        // A task's budget would run out before the last link had been looked at.
        tokio::task::unconstrained(sweep).await;
    }
}
