//! The ordered requests, kept in a temporary file so that they can be replayed many times.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use anyhow::Result;
use penstock::TierDecision;

use crate::replay::entry::Entry;
use crate::replay::lane::Turn;

const BUFFER_SIZE: usize = 64 << 10;

/// Each record is two numbers (one of the request's tiers, and a length) and an entry.
pub struct Recording {
    file: BufWriter<File>,
    /// By tier: its group. Tiers that never meet in a request, even through others, can't sway
    /// each other, so a trial of one leaves out the other's requests.
    groups: Vec<usize>,
    entry: Vec<u8>,
}

impl Recording {
    pub fn new(tiers: usize) -> io::Result<Self> {
        let file = BufWriter::with_capacity(BUFFER_SIZE, tempfile::tempfile()?);
        // One more for the built-in preflight tier.
        Ok(Self { file, groups: (0..=tiers).collect(), entry: Vec::new() })
    }

    /// Keeps a request as it arrives. The tiers of one that is held or banned are not known, so it
    /// counts as meeting them all.
    pub fn add(&mut self, entry: &Entry<'_>, turn: Turn<'_>) -> io::Result<()> {
        let (decided, possible) = match turn {
            Turn::Decided(decision) if decision.banned_by().is_none() => (decision.tiers(), 0..0),
            Turn::Decided(_) | Turn::Held => (&[][..], 0..self.groups.len()),
            Turn::Released(_) => return Ok(()),
        };
        let mut tiers = decided.iter().map(TierDecision::position).chain(possible);
        let Some(first) = tiers.next() else { return Ok(()) };
        for tier in tiers {
            let (kept, joined) = (self.groups[first], self.groups[tier]);
            if kept != joined {
                self.groups
                    .iter_mut()
                    .filter(|group| **group == joined)
                    .for_each(|group| *group = kept);
            }
        }
        self.entry.clear();
        entry.write(&mut self.entry);
        self.file.write_all(
            [first, self.entry.len()].map(|number| (number as u32).to_le_bytes()).as_flattened(),
        )?;
        self.file.write_all(&self.entry)
    }

    /// Hands over every request that can sway `tier`, for as long as `take` wants more.
    pub fn play(
        &mut self,
        tier: usize,
        mut take: impl FnMut(&Entry<'_>) -> Result<bool>,
    ) -> Result<()> {
        self.file.rewind()?;
        let mut reader = BufReader::with_capacity(BUFFER_SIZE, self.file.get_ref());
        let mut head = [[0; 4]; 2];
        while !reader.fill_buf()?.is_empty() {
            reader.read_exact(head.as_flattened_mut())?;
            let [first, length] = head.map(|number| u32::from_le_bytes(number) as usize);
            self.entry.resize(length, 0);
            reader.read_exact(&mut self.entry)?;
            if self.groups[first] == self.groups[tier]
                && let Some(entry) = Entry::read(&mut self.entry.as_slice())
                && !take(&entry)?
            {
                break;
            }
        }
        Ok(())
    }
}
