//! Carries entries from a thread that reads them to the one that decides them.

use std::mem::replace;
use std::panic::resume_unwind;
use std::sync::mpsc::sync_channel;
use std::thread;

use anyhow::{Context, Result};

use crate::replay::entry::Entry;

const BATCH_SIZE: usize = 64 << 10;
const BATCHES_AHEAD: usize = 8;

/// Runs `read` on a thread of its own, and hands what it sends to `take`. It sends the bytes of
/// [`Entry::write`], in pieces that may end anywhere.
pub fn relay<T: Send>(
    read: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<T> + Send,
    mut take: impl FnMut(&Entry<'_>) -> Result<()>,
) -> Result<T> {
    let (sender, batches) = sync_channel(BATCHES_AHEAD);
    let fill = move || {
        let fresh = || Vec::with_capacity(BATCH_SIZE + BATCH_SIZE / 8);
        let mut batch = fresh();
        let result = read(&mut |piece| {
            batch.extend_from_slice(piece);
            if batch.len() >= BATCH_SIZE {
                sender.send(replace(&mut batch, fresh()))?;
            }
            Ok(())
        })?;
        sender.send(batch)?;
        Ok(result)
    };
    thread::scope(|scope| {
        let reader = thread::Builder::new().name("replay-reader".to_owned());
        let reader = reader.spawn_scoped(scope, fill).context("can't start a thread")?;
        let mut unread = Vec::new();
        // An error here drops the receiver, which stops the reader at its next batch.
        for mut batch in batches {
            unread.append(&mut batch);
            let mut rest = unread.as_slice();
            while let Some(entry) = Entry::read(&mut rest) {
                take(&entry)?;
            }
            unread.drain(..unread.len() - rest.len());
        }
        reader.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}
