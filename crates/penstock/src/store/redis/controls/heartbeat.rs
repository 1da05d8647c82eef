//! Notes this node's presence in Redis, and counts the nodes there.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::format::LogEntry;
use super::link::ControlLink;
use crate::store::error::StoreError;
use crate::store::redis::presence::{self, HEARTBEAT, Note};

const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// A node whose health keeps changing tells of it no more often than this.
const HEALTH_INTERVAL: Duration = Duration::from_secs(2);

pub(in crate::store::redis) struct Heartbeat {
    pub id: u64,
    state: Mutex<HeartbeatState>,
    /// Held through each exchange, so that no heartbeat follows the departure.
    has_left: tokio::sync::Mutex<bool>,
}

struct HeartbeatState {
    note: Note,
    due: Instant,
    /// Only a heartbeat on time or a departure may lower the count. Just after Redis has lost its
    /// data or been out of reach, the others have yet to note themselves.
    may_shrink: bool,
}

impl Heartbeat {
    pub(super) fn new() -> Self {
        let state = HeartbeatState {
            note: Note::of_this_process(),
            due: Instant::now(),
            may_shrink: false,
        };
        Self { id: fastrand::u64(..), state: state.into(), has_left: false.into() }
    }

    pub(in crate::store::redis) fn set_policy(&self, digest: String) {
        if std::mem::replace(&mut self.state.lock().note.policy, digest.clone()) != digest {
            self.look_again();
        }
    }

    pub(in crate::store::redis) fn set_health(&self, decides: bool, problems: &[&str]) {
        let mut state = self.state.lock();
        if state.note.problems != problems {
            state.note.problems = problems.iter().map(|&it| it.to_owned()).collect();
            (state.due, state.may_shrink) =
                (state.due.min(Instant::now() + HEALTH_INTERVAL), false);
        }
        if std::mem::replace(&mut state.note.only_watches, !decides) == decides {
            (state.due, state.may_shrink) = (Instant::now(), false);
        }
    }

    pub(super) fn look_again(&self) {
        let mut state = self.state.lock();
        (state.due, state.may_shrink) = (Instant::now(), false);
    }

    /// Call it when a node has left.
    pub(super) fn recount(&self) {
        let mut state = self.state.lock();
        (state.due, state.may_shrink) = (Instant::now(), true);
    }

    pub(super) async fn keep(&self, link: &ControlLink) {
        let has_left = self.has_left.lock().await;
        let (note, may_shrink) = {
            let (mut state, now) = (self.state.lock(), Instant::now());
            if *has_left || now < state.due {
                return;
            }
            state.due = now + HEARTBEAT;
            (state.note.clone(), std::mem::replace(&mut state.may_shrink, true))
        };
        if let Err(cause) = self.answer(link, note, may_shrink).await {
            tracing::debug!(%cause, "can't note this node's presence");
            let mut state = self.state.lock();
            (state.due, state.may_shrink) = (Instant::now() + RETRY_INTERVAL, false);
        }
    }

    /// Counts first, since a full Redis can still be read.
    async fn answer(
        &self,
        link: &ControlLink,
        note: Note,
        may_shrink: bool,
    ) -> Result<(), StoreError> {
        let (context, field) = (link.context(), self.field());
        let read = |mut it| async move { presence::read(&mut it, context).await };
        let roll = link.exchange(Duration::ZERO, read).await?;
        let deciding = || roll.present.iter().filter(|(_, note)| !note.only_watches);
        let others = deciding().filter(|(id, _)| *id != field).count();
        let (was_counted, counts) = (others < deciding().count(), !note.only_watches);
        let (seen, count) = (&link.worker.fallback.nodes_seen, others as u32 + 1);
        seen.store(if may_shrink { count } else { seen.load(Relaxed).max(count) }, Relaxed);

        let value = serde_json::json!(Note { seen: roll.now, ..note }).to_string();
        link.query::<()>(link.on("HSET", presence::KEY).arg((&field, value))).await?;
        if was_counted != counts {
            // The others count again. So does this node, for any that arrived beside it.
            let news = if counts { LogEntry::Arrival } else { LogEntry::Departure };
            link.write::<()>("publish", 0, &[news.encode()]).await?;
        }
        for lapsed in roll.lapsed.iter().filter(|id| **id != field) {
            link.query::<()>(link.on("HDEL", presence::KEY).arg(lapsed)).await?;
        }
        Ok(())
    }

    pub(super) async fn leave(&self, link: &ControlLink) -> Result<(), StoreError> {
        *self.has_left.lock().await = true;
        link.query::<()>(link.on("HDEL", presence::KEY).arg(self.field())).await?;
        link.write("publish", 0, &[LogEntry::Departure.encode()]).await
    }

    pub(in crate::store::redis) fn field(&self) -> String {
        format!("{:016x}", self.id)
    }
}
