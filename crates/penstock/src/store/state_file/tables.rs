//! The file's tables. This is a stored format, which `docs/formats.md` describes.

use redb::{
    Database, Error, ReadableDatabase, ReadableTable, ReadableTableMetadata, TableDefinition,
};

use super::control_rows::{self, ControlRow};
use super::database::OpenError;
use super::journal::JournalSize;
use crate::controls::{Change, Controls};
use crate::store::memory::{MemoryStore, Unsaved};
use crate::time::{Millis, Moment};

const VERSION: u64 = 1;

const META: TableDefinition<&str, u64> = TableDefinition::new("penstock");
const CONTROLS: TableDefinition<&str, &str> = TableDefinition::new("controls");
/// Batches in the order of writing: a tier's name, its counters' shape, and records.
const COUNTERS: TableDefinition<u64, (&str, &str, &[u8])> = TableDefinition::new("counters");

/// What a file held, besides the counters.
pub(super) struct Contents {
    pub controls: Controls,
    pub control_rows: usize,
    pub counters: JournalSize,
    pub next_batch: u64,
    /// The present, as the counters were restored to it.
    pub now: Moment,
}

/// Fills `memory`. `None` is a file that has never been written to.
pub(super) fn read(
    database: &Database,
    memory: &MemoryStore,
    now: Moment,
) -> Result<Option<Contents>, OpenError> {
    let transaction = database.begin_read()?;
    if transaction.list_tables()?.count() + transaction.list_multimap_tables()?.count() == 0 {
        return Ok(None);
    }
    let meta = transaction.open_table(META)?;
    let number = |name| -> Result<u64, OpenError> {
        Ok(meta.get(name)?.ok_or_else(|| OpenError::damaged(format!("it has no {name}")))?.value())
    };
    let version = number("version")?;
    if version != VERSION {
        return Err(OpenError::Unusable(format!(
            "has format {version}, and this release reads format {VERSION}; run the release that \
             wrote it, or move it away to start afresh"
        )));
    }
    let mut contents = Contents {
        controls: Controls::default(),
        control_rows: 0,
        counters: JournalSize::default(),
        next_batch: 0,
        // A clock that has gone back, as on a machine that boots in 1970, lengthens no window.
        now: Moment { unix: now.unix.max(number("written_at")?.min(1 << 48)), ..now },
    };
    for row in transaction.open_table(CONTROLS)?.range(..)? {
        let (name, value) = row?;
        let control = control_rows::decode(name.value(), value.value())
            .ok_or_else(|| OpenError::damaged("a ban, override or plan is malformed"))?;
        if let Some(control) = control.in_force(now.unix) {
            contents.controls.apply(Change::Put(control.clone()));
        }
        contents.control_rows += 1;
    }
    for row in transaction.open_table(COUNTERS)?.range(..)? {
        let (number, value) = row?;
        let (tier, shape, batch) = value.value();
        let records = (memory.restore(tier, shape, batch, contents.now))
            .ok_or_else(|| OpenError::damaged("a counter is malformed"))?;
        contents.counters += JournalSize { records, bytes: batch.len() };
        contents.next_batch = number.value().saturating_add(1);
    }
    Ok(Some(contents))
}

/// One transaction.
pub(super) struct Update<'a, R> {
    pub unix: Millis,
    pub control_rows: R,
    pub replaces_controls: bool,
    pub counters: &'a Unsaved,
    pub first_batch: u64,
    /// Batches before this one have been superseded.
    pub oldest_needed: Option<u64>,
}

/// Returns once it is on disk, with the number of controls that the file now has.
pub(super) fn write(
    database: &Database,
    update: Update<'_, impl Iterator<Item = ControlRow>>,
) -> Result<usize, Error> {
    let mut transaction = database.begin_write()?;
    // With one phase, damage to the last commit would pass for a crash, and silently undo it.
    transaction.set_two_phase_commit(true);
    if update.replaces_controls {
        transaction.delete_table(CONTROLS)?;
    }
    let control_rows = {
        let mut meta = transaction.open_table(META)?;
        meta.insert("version", VERSION)?;
        meta.insert("written_at", update.unix)?;

        let mut counters = transaction.open_table(COUNTERS)?;
        if let Some(oldest) = update.oldest_needed {
            counters.retain_in(..oldest, |_, _| false)?;
        }
        for ((tier, shape, batch), number) in
            update.counters.batches.iter().zip(update.first_batch..)
        {
            counters.insert(number, (&**tier, &**shape, &**batch))?;
        }

        let mut controls = transaction.open_table(CONTROLS)?;
        for (name, value) in update.control_rows {
            match value {
                Some(value) => controls.insert(&*name, &*value)?,
                None => controls.remove(&*name)?,
            };
        }
        controls.len()?
    };
    transaction.commit()?;
    Ok(control_rows as usize)
}
