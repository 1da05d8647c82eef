//! Keeps each node's bans, overrides and plans in step with Redis, and its presence there.
//!
//! An idle node sends next to nothing: it waits for the log's next change in a blocking read.

mod bans;
mod follower;
mod format;
mod freshness;
mod heartbeat;
mod layers;
mod link;
mod load;
mod log;
mod restore;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{Mutex, RwLock, SetOnce};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use self::follower::{Follower, Replica};
pub(super) use self::format::LogEntry;
use self::freshness::{Freshness, SyncStatus};
use self::heartbeat::Heartbeat;
use self::layers::Layers;
pub(super) use self::link::ControlLink;
use self::link::ROWS_PER_CALL;
use self::log::LogId;
use super::worker::Worker;
use crate::store::error::StoreError;
use crate::store::snapshot::ControlSnapshot;

/// How long a start waits to hear whether Redis is there.
const LONGEST_START: Duration = Duration::from_secs(3);
/// After this long with no change, a node checks that Redis still has the log.
const LONGEST_BLOCK: Duration = Duration::from_secs(25);
/// A node with traffic checks this often.
const BUSY_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// After a failure, and where the server has no blocking read.
const POLL_INTERVAL: Duration = Duration::from_millis(400);
/// How often the chores are looked at, which sends nothing by itself.
const TICK: Duration = Duration::from_millis(100);

/// Its async methods run on the store's own thread.
pub(super) struct ControlSync {
    replica: Replica,
    follower: Mutex<Follower>,
    /// Keeps an operator's removal from being overtaken by the automatic ban that it removes.
    writing: RwLock<()>,
    /// Set once the controls are loaded or out of reach, so that no banned client is served just
    /// after a start.
    pub tried: SetOnce<()>,
}

impl ControlSync {
    pub(super) fn start(worker: Arc<Worker>, snapshot: Arc<ControlSnapshot>) -> Arc<Self> {
        let replica = Replica {
            freshness: Freshness::new(worker.context()),
            link: ControlLink::new(worker.clone()).into(),
            snapshot,
            layers: Layers::default(),
            heartbeat: Heartbeat::new(),
        };
        let sync = Arc::new(Self {
            replica,
            follower: Mutex::default(),
            writing: RwLock::default(),
            tried: SetOnce::new(),
        });
        let own = sync.clone();
        worker.runtime.spawn(async move {
            own.try_at_start().await;
            tokio::join!(own.watch_log(), own.do_chores(), own.keep_sharing_bans());
        });
        sync
    }

    pub(super) fn status(&self) -> SyncStatus {
        self.replica.freshness.status()
    }

    pub(super) fn heartbeat(&self) -> &Heartbeat {
        &self.replica.heartbeat
    }

    async fn try_at_start(&self) {
        let Replica { link, heartbeat, .. } = &self.replica;
        let _ready_or_not = timeout(LONGEST_START, link.worker.router.tried()).await;
        while self.follow().await.is_err() && self.status().has_begun && !self.status().is_ready {
            sleep(POLL_INTERVAL).await;
        }
        if self.status().is_current {
            heartbeat.keep(link).await;
        }
        let _set_only_here = self.tried.set(());
    }

    /// Never returns.
    async fn watch_log(&self) {
        let watcher = ControlLink::new(self.replica.link.worker.clone());
        let mut position = self.follower.lock().await.position;
        loop {
            let next_poll = Instant::now() + POLL_INTERVAL;
            if let Some(position) = position {
                let _polled_instead = watcher.await_change(position, LONGEST_BLOCK).await;
            }
            let followed = match self.status().is_current {
                true => self.follow().await.ok(),
                false => None,
            };
            let before = std::mem::replace(&mut position, followed);
            if position.is_none() || position == before {
                sleep_until(next_poll).await;
            }
        }
    }

    /// Never returns.
    async fn do_chores(&self) {
        let Replica { link, layers, heartbeat, .. } = &self.replica;
        let health = &link.context().health;
        let (mut checked_at, mut calls) = (Instant::now(), 0);
        loop {
            sleep(TICK).await;
            while !self.status().is_current && self.follow().await.is_err() {
                sleep(POLL_INTERVAL).await;
            }
            layers.keep(link).await;
            heartbeat.keep(link).await;
            // Neither a flush nor a freeze ends a blocking read.
            let is_busy = calls != health.calls.load(Relaxed) || !health.is_up();
            if is_busy && checked_at.elapsed() >= BUSY_CHECK_INTERVAL {
                (checked_at, calls) = (Instant::now(), health.calls.load(Relaxed));
                let _tried_again_above = self.follow().await;
            }
        }
    }

    /// Never returns. Its pace is what a flood of bans costs Redis and the other nodes.
    async fn keep_sharing_bans(&self) {
        loop {
            sleep(TICK).await;
            if self.share_some_bans().await.is_err() {
                sleep(POLL_INTERVAL).await;
            }
        }
    }

    /// For a node that is about to stop.
    pub(super) async fn share_all_bans(&self) {
        let all = async { while let Ok(true) = self.share_some_bans().await {} };
        let _in_time = timeout(self.replica.link.context().patience(), all).await;
    }

    /// Returns whether more wait.
    async fn share_some_bans(&self) -> Result<bool, StoreError> {
        let new_bans = &self.replica.snapshot.new_bans;
        if !new_bans.has_any() {
            return Ok(false);
        }
        let _writing = self.writing.write().await;
        let Some(batch) = new_bans.batch(ROWS_PER_CALL) else { return Ok(false) };
        bans::write(&self.replica.link, new_bans, &batch).await?;
        self.follow().await?;
        Ok(new_bans.finish(batch))
    }

    /// Returns the last change that this node now has.
    async fn follow(&self) -> Result<LogId, StoreError> {
        let (Replica { link, freshness, .. }, mut follower) =
            (&self.replica, self.follower.lock().await);
        match follower.catch_up(&self.replica).await {
            Ok(()) => freshness.note_success(),
            Err(cause) => {
                freshness.note_failure(link.context(), &cause);
                return Err(cause);
            }
        }
        Ok(follower.position.unwrap_or_default())
    }

    pub(super) async fn refresh(&self) -> Result<(), StoreError> {
        self.tried.wait().await;
        self.follow().await.map(drop)
    }

    /// When this returns, the entries hold on this node as well.
    pub(super) async fn publish(&self, entries: Vec<LogEntry>) -> Result<(), StoreError> {
        self.tried.wait().await;
        let (link, _writing) = (&self.replica.link, self.writing.read().await);
        for some in entries.chunks(ROWS_PER_CALL) {
            let rows: Vec<_> = some.iter().map(LogEntry::encode).collect();
            link.write::<()>("publish", link.context().clock.now().unix, &rows).await?;
            if self.follow().await.is_err() {
                self.follower.lock().await.take_in(&self.replica, some.to_vec());
            }
        }
        Ok(())
    }

    /// The connection, once Redis has been tried.
    pub(super) async fn link(&self) -> Arc<ControlLink> {
        self.tried.wait().await;
        Arc::clone(&self.replica.link)
    }

    pub(super) async fn leave(&self) -> Result<(), StoreError> {
        self.replica.heartbeat.leave(&self.replica.link).await
    }
}
