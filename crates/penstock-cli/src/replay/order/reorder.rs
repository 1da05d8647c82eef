//! Holds entries, second by second, until nothing earlier is expected.

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};

use super::spill::{BLOCK_SIZE, BlockNumber, SpillFile};
use crate::numbers::Millis;
use crate::replay::NO_ROOM;
use crate::replay::entry::Entry;

/// Only a log that runs backwards comes near this, since none of it can be let go.
const MOST_HELD: usize = 256 << 20;

/// The entries of one second, in the order they came: the spilled blocks, then `tail`.
#[derive(Default)]
struct Second {
    start: Millis,
    latest: (Millis, u32),
    disordered: bool,
    spilled: Vec<BlockNumber>,
    tail: Vec<u8>,
}

/// The entries of one lane, which will be let go in order of time.
#[derive(Default)]
pub struct Backlog {
    seconds: VecDeque<Second>,
    /// The time of the last entry let go.
    released: Millis,
}

impl Backlog {
    pub fn accepts(&self, time: Millis) -> bool {
        time >= self.released
    }
}

/// The room that all lanes share.
#[derive(Default)]
pub struct Reorder {
    spill: SpillFile,
    /// Emptied seconds, whose buffers are used again.
    spare: Vec<Second>,
    /// The entries of a disordered second, while it is let go.
    unsorted: Vec<u8>,
    /// Of each entry in `unsorted`: its rank, its start and its end.
    places: Vec<((Millis, u32), usize, usize)>,
    held: usize,
}

impl Reorder {
    pub fn push(&mut self, lane: &mut Backlog, entry: &Entry<'_>) -> Result<()> {
        let start = entry.time - entry.time % 1000;
        let found = match lane.seconds.back() {
            Some(last) if last.start == start => Ok(lane.seconds.len() - 1),
            Some(last) if last.start < start => Err(lane.seconds.len()),
            _ => lane.seconds.binary_search_by_key(&start, |second| second.start),
        };
        let index = found.unwrap_or_else(|index| {
            let spare = self.spare.pop().unwrap_or_default();
            lane.seconds
                .insert(index, Second { start, latest: (0, 0), disordered: false, ..spare });
            self.held += size_of::<Second>();
            index
        });
        let second = &mut lane.seconds[index];
        second.disordered |= entry.rank() < second.latest;
        second.latest = second.latest.max(entry.rank());
        self.held -= second.tail.len();
        entry.write(&mut second.tail);
        while let Some(block) = second.tail.first_chunk() {
            second.spilled.push(self.spill.put(block).context(NO_ROOM)?);
            second.tail.drain(..BLOCK_SIZE);
        }
        self.held += second.tail.len();
        ensure!(
            self.held <= MOST_HELD,
            "the log runs backwards, and is too long to turn around; pipe it through `tac`"
        );
        Ok(())
    }

    /// Lets go of every second that ends by `until`. Its entries go to `send` as they are written,
    /// in pieces that may end anywhere.
    pub fn release(
        &mut self,
        lane: &mut Backlog,
        until: Millis,
        mut send: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        while let Some(mut second) =
            lane.seconds.pop_front_if(|second| second.start + 1000 <= until)
        {
            self.held -= size_of::<Second>() + second.tail.len();
            lane.released = second.latest.0;
            let mut pass_on = |piece: &[u8]| match second.disordered {
                true => {
                    self.unsorted.extend_from_slice(piece);
                    Ok(())
                }
                false => send(piece),
            };
            for place in second.spilled.drain(..) {
                pass_on(self.spill.take(place).context(NO_ROOM)?)?;
            }
            pass_on(&second.tail)?;
            second.tail.clear();
            self.send_sorted(&mut send)?;
            self.spare.push(second);
        }
        Ok(())
    }

    fn send_sorted(&mut self, mut send: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (mut rest, mut start) = (self.unsorted.as_slice(), 0);
        while let Some(entry) = Entry::read(&mut rest) {
            let end = self.unsorted.len() - rest.len();
            self.places.push((entry.rank(), start, end));
            start = end;
        }
        self.places.sort_unstable();
        self.places.drain(..).try_for_each(|(_, start, end)| send(&self.unsorted[start..end]))?;
        self.unsorted.clear();
        Ok(())
    }
}
