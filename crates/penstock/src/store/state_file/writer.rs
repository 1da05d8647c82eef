//! The thread that writes.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use futures_channel::oneshot;

use super::control_rows;
use super::database::{DatabaseFile, OpenError};
use super::health::WriterHealth;
use super::journal::{Journal, JournalSize};
use super::tables::{self, Update};
use crate::controls::{Change, Controls, Slot};
use crate::store::memory::MemoryStore;
use crate::store::snapshot::ControlSnapshot;
use crate::store::snapshot::new_bans::changes_for;
use crate::time::Clock;

/// Leaves the rest of a second for the write itself.
const INTERVAL: Duration = Duration::from_millis(400);
/// Each try reads and writes the whole file.
const RETRY_INTERVAL: Duration = Duration::from_secs(3);
/// Controls that have ended, and aren't worth a rewrite.
const SLACK_ROWS: usize = 1024;
const BYTES_PER_ROW: usize = 100;

pub(super) struct SaveRequest {
    pub changes: Vec<Change>,
    pub reply: oneshot::Sender<Result<(), String>>,
}

pub(super) struct Writer {
    file: DatabaseFile,
    memory: Arc<MemoryStore>,
    controls: Arc<ControlSnapshot>,
    clock: Clock,
    journal: Journal,
    control_rows: usize,
    /// What the file's instants were shifted by. A step of the wall clock outdates them all.
    wall_offset: i64,
    /// What the failed write had is in no batch.
    has_failed: bool,
}

impl Writer {
    pub(super) fn load(
        path: &Path,
        memory: Arc<MemoryStore>,
        controls: Arc<ControlSnapshot>,
        clock: Clock,
    ) -> Result<Self, OpenError> {
        let (file, mut now) = (DatabaseFile::open(path)?, clock.now());
        let (mut journal, mut control_rows) = (Journal::default(), 0);
        let contents = file.database().map(|database| tables::read(database, &memory, now));
        if let Some(found) = contents.transpose()?.flatten() {
            let (counters, entries) = (memory.kept_keys(), found.controls.len());
            tracing::info!(path = %path.display(), counters, entries, "loaded the state file");
            journal = Journal::resume(found.next_batch, found.counters, counters);
            (control_rows, now) = (found.control_rows, found.now);
            controls.replace(found.controls);
        }
        let (wall_offset, has_failed) = (now.wall_offset(), false);
        Ok(Self { file, memory, controls, clock, journal, control_rows, wall_offset, has_failed })
    }

    /// Writes on each request and at intervals, and a last time once the queue is closed.
    pub(super) fn run(mut self, queue: &Receiver<SaveRequest>, health: &WriterHealth) {
        let mut started = Instant::now();
        loop {
            let interval = if self.has_failed { RETRY_INTERVAL } else { INTERVAL };
            let first = queue.recv_timeout(interval.saturating_sub(started.elapsed()));
            let is_last = matches!(first, Err(RecvTimeoutError::Disconnected));
            started = Instant::now();
            let bans = self.controls.new_bans.batch(usize::MAX);
            let waiting = bans.as_ref().map_or(&[][..], |batch| &batch.bans);
            let mut changes = changes_for(waiting, &self.controls.load(), self.clock.now().unix);
            let mut replies = Vec::new();
            for mut request in first.into_iter().chain(queue.try_iter()) {
                changes.append(&mut request.changes);
                replies.push(request.reply);
            }
            let result = health.watch(|| self.write(&changes, false));
            self.has_failed = result.is_err();
            if result.is_ok() {
                self.controls.apply(changes);
                if let Some(batch) = bans {
                    self.controls.new_bans.finish(batch);
                }
            }
            replies.into_iter().for_each(|reply| drop(reply.send(result.clone())));
            if is_last {
                return;
            }
        }
    }

    /// Brings the file up to date with the counters, and with the controls after `changes`.
    fn write(&mut self, changes: &[Change], has_gaps: bool) -> Result<(), redb::Error> {
        let (exists, now) = (self.file.exists()?, self.clock.now());
        let is_stepped = self.wall_offset != now.wall_offset();
        let is_whole = !exists || self.has_failed || has_gaps || is_stepped;
        let whole_shards = self.journal.plan(self.memory.kept_keys(), is_whole);
        let counters = self.memory.take_unsaved(whole_shards);
        if counters.has_gaps && !is_whole {
            return self.write(changes, true);
        }
        let bytes = counters.batches.iter().map(|(.., batch)| batch.len()).sum();
        let (first_batch, tally) =
            (self.journal.next_batch, JournalSize { records: counters.records, bytes });
        let oldest_needed = self.journal.append(counters.batches.len(), tally);

        let mut controls = Controls::clone(&self.controls.load());
        changes.iter().for_each(|change| controls.apply(change.clone()));
        let replaces_controls = is_whole || self.control_rows > 2 * controls.len() + SLACK_ROWS;
        let is_rewritten = replaces_controls || oldest_needed.is_some();
        let is_needed = match exists {
            true => is_rewritten || counters.records > 0 || !changes.is_empty(),
            false => counters.has_entries || !controls.is_empty(),
        };
        if !is_needed {
            return Ok(());
        }

        let slots: Vec<Slot> = match replaces_controls {
            true => controls.iter(now.unix).map(|control| control.slot()).collect(),
            false => changes.iter().map(Change::slot).collect(),
        };
        let row = |slot| control_rows::encode(slot, controls.get(slot, now.unix));
        let update = Update {
            unix: now.unix,
            control_rows: slots.iter().map(row),
            replaces_controls,
            counters: &counters,
            first_batch,
            oldest_needed,
        };
        self.control_rows = tables::write(self.file.ready(self.has_failed)?, update)?;
        self.wall_offset = now.wall_offset();
        if is_rewritten {
            self.file
                .shrink_towards(self.journal.tally.bytes + BYTES_PER_ROW * self.control_rows)?;
        }
        Ok(())
    }
}
