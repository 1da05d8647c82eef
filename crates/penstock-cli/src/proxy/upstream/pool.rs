//! This worker's idle links. Workers share none, so taking one needs no lock.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use super::link::Link;

pub const MAX_IDLE_TIME: Duration = Duration::from_secs(30);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// One pool: an upstream's, which all clients share, or a [`Private`] one.
struct Idle {
    /// The most recently used last. Links are large, and boxed so that requests move only a pointer.
    #[expect(clippy::vec_box)]
    links: Vec<Box<Link>>,
    wanted_at: Instant,
}

thread_local! {
    /// By the `upstream` of their links. A link whose pool is gone is closed.
    static IDLE: RefCell<HashMap<u64, Idle>> = RefCell::default();
}

static MAX_IDLE_PER_UPSTREAM: AtomicUsize = AtomicUsize::new(0);

/// Sets how many idle links each worker may keep to each upstream.
pub fn limit_idle_links(limit: usize) {
    MAX_IDLE_PER_UPSTREAM.store(limit, Relaxed);
}

/// Whether this worker's private pools hold as many descriptors as a shared one may.
pub fn has_many_private() -> bool {
    IDLE.with_borrow(HashMap::len) > MAX_IDLE_PER_UPSTREAM.load(Relaxed)
}

/// A pool that only its holder takes from. Dropping it closes its links.
pub struct Private(u64);

impl Private {
    pub fn open() -> Self {
        // Upstreams' ids are random, so they are none of these.
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = NEXT.fetch_add(1, Relaxed);
        let pool = Idle { links: Vec::new(), wanted_at: Instant::now() };
        IDLE.with_borrow_mut(|idle| idle.insert(id, pool));
        Self(id)
    }

    pub fn id(&self) -> u64 {
        self.0
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        // Where the pools are in use just now, it is left to the sweep.
        let _ = IDLE.try_with(|idle| idle.try_borrow_mut().ok()?.remove(&self.0));
    }
}

/// A pool's most recently used link. If it is too old it is closed, to make way for a new one.
pub fn take(id: u64, now: Instant, max_idle_time: Duration) -> Option<Box<Link>> {
    let link = IDLE.with_borrow_mut(|idle| {
        let pool = idle.entry(id).or_insert_with(|| Idle { links: Vec::new(), wanted_at: now });
        pool.wanted_at = now;
        pool.links.pop()
    })?;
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
        if let Some(pool) = idle.get_mut(&link.upstream)
            && link.is_reusable
            && pool.links.len() < MAX_IDLE_PER_UPSTREAM.load(Relaxed)
        {
            pool.links.push(link);
        }
    });
}

/// Closes, for ever, this worker's links that have idled too long or that the upstream has closed.
pub async fn close_stale_links() {
    loop {
        sleep(SWEEP_INTERVAL).await;
        let sweep = async {
            IDLE.with_borrow_mut(|idle| {
                idle.retain(|_, pool| {
                    pool.links.retain_mut(|link| {
                        link.idle_since.elapsed() < MAX_IDLE_TIME && link.is_still_ready()
                    });
                    !pool.links.is_empty() || pool.wanted_at.elapsed() < MAX_IDLE_TIME
                });
            });
        };
        // A task's budget would run out before the last link had been looked at.
        tokio::task::unconstrained(sweep).await;
    }
}
