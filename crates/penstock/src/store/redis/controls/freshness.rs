//! Whether this node has the controls that Redis has, for the probes, the metrics and the log.

use parking_lot::Mutex;

use crate::store::error::StoreError;
use crate::store::redis::context::RedisContext;
use crate::time::Millis;

/// How long Redis must be out of reach before a node is ready without the controls.
const PATIENCE: Millis = 30_000;

pub(super) struct Freshness(Mutex<SyncStatus>);

#[derive(Clone, Copy, Default)]
pub(in crate::store::redis) struct SyncStatus {
    pub is_loaded: bool,
    pub is_current: bool,
    /// Once true, it stays so.
    pub is_ready: bool,
    /// Whether any page of entries has come.
    pub has_begun: bool,
    last_progress: Millis,
    /// Whether the log tells of a trouble that has not ended.
    has_warned: bool,
}

impl Freshness {
    pub(super) fn new(context: &RedisContext) -> Self {
        Self(
            SyncStatus { last_progress: context.clock.now().steady, ..SyncStatus::default() }
                .into(),
        )
    }

    pub(super) fn status(&self) -> SyncStatus {
        *self.0.lock()
    }

    pub(super) fn note_page(&self, context: &RedisContext) {
        let mut status = self.0.lock();
        (status.has_begun, status.last_progress) = (true, context.clock.now().steady);
    }

    pub(super) fn note_reload(&self) {
        self.0.lock().is_current = false;
    }

    pub(super) fn note_success(&self) {
        let mut status = self.0.lock();
        if std::mem::take(&mut status.has_warned) {
            tracing::info!("the bans, overrides and plans are up to date");
        }
        (status.is_loaded, status.is_current, status.is_ready) = (true, true, true);
    }

    pub(super) fn note_failure(&self, context: &RedisContext, cause: &StoreError) {
        let mut status = self.0.lock();
        status.is_current = false;
        if !std::mem::replace(&mut status.has_warned, true) {
            let consequence = match (status.is_loaded, status.has_begun) {
                (true, _) => "the last known ones stay",
                (false, true) => "the start waits for the rest",
                (false, false) => "requests are decided without them",
            };
            tracing::warn!(%cause, "can't read the bans, overrides and plans, so {consequence}");
        }
        if !status.is_ready && context.clock.now().steady >= status.last_progress + PATIENCE {
            status.is_ready = true;
            tracing::warn!(
                %cause,
                "ready without the bans, overrides and plans, after 30 s; requests are decided without them"
            );
        }
    }
}
