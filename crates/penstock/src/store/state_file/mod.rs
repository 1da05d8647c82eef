//! Keeps the memory store's controls and long counters across restarts.
//!
//! Requests only note which keys they change. One thread does all the writing.

mod control_rows;
mod database;
mod health;
mod journal;
pub(super) mod persistence;
mod tables;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use futures_channel::oneshot;

pub(super) use self::database::OpenError;
use self::health::WriterHealth;
use self::writer::{SaveRequest, Writer};
use super::error::StoreError;
use super::memory::MemoryStore;
use super::snapshot::ControlSnapshot;
use crate::controls::Change;
use crate::time::Clock;

pub(super) struct StateFile {
    path: PathBuf,
    health: Arc<WriterHealth>,
    /// Taken only by the drop.
    writer: Option<(mpsc::Sender<SaveRequest>, JoinHandle<()>)>,
}

impl StateFile {
    /// Fills `memory` and `controls` from the file. It is made once there is something to keep.
    pub(super) fn open(
        path: &Path,
        memory: &Arc<MemoryStore>,
        controls: &Arc<ControlSnapshot>,
        clock: &Clock,
    ) -> Result<Self, OpenError> {
        let writer = Writer::load(path, memory.clone(), controls.clone(), clock.clone())?;
        memory.keep_long_tiers();
        let (health, (requests, queue)) = (Arc::new(WriterHealth::new(path)), mpsc::channel());
        let own_health = Arc::clone(&health);
        let thread = (thread::Builder::new().name("penstock-state".to_owned()))
            .spawn(move || writer.run(&queue, &own_health))
            .map_err(|error| OpenError::Unusable(format!("has no thread to write it: {error}")))?;
        Ok(Self { path: path.to_owned(), health, writer: Some((requests, thread)) })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Why the file is not up to date.
    pub(super) fn problem(&self) -> Option<String> {
        match &self.writer {
            Some((_, thread)) if !thread.is_finished() => self.health.problem(),
            _ => Some(self.health.describe(WRITER_IS_GONE)),
        }
    }

    /// Writes `changes` with every counter, and only then puts them in force.
    pub(super) async fn save(&self, changes: Vec<Change>) -> Result<(), StoreError> {
        // Or else requests would pile up behind a disk that hangs.
        if let Some(problem) = self.health.stall() {
            return Err(StoreError(problem));
        }
        let (reply, saved) = oneshot::channel();
        if let Some((requests, _)) = &self.writer {
            // A request that isn't taken drops its reply, which is heard below.
            let _ = requests.send(SaveRequest { changes, reply });
        }
        saved
            .await
            .unwrap_or_else(|_| Err(self.health.describe(WRITER_IS_GONE)))
            .map_err(StoreError)
    }
}

const WRITER_IS_GONE: &str = "its thread has stopped";

/// Waits for the last write, after which the file is free for another limiter.
impl Drop for StateFile {
    fn drop(&mut self) {
        if let Some((requests, thread)) = self.writer.take() {
            drop(requests);
            if self.health.stall().is_none() {
                let _ = thread.join();
            }
        }
    }
}
