//! Blocks of waiting entries, kept in a temporary file so that a busy log costs no more memory
//! than a quiet one.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub const BLOCK_SIZE: usize = 8 << 10;

/// Where a block lies.
#[derive(Clone, Copy)]
pub struct BlockNumber(u32);

impl BlockNumber {
    fn offset(self) -> u64 {
        u64::from(self.0) * BLOCK_SIZE as u64
    }
}

#[derive(Default)]
pub struct SpillFile {
    /// Made on first use. It has no name, so it goes with the process.
    file: Option<File>,
    places: u32,
    free: Vec<BlockNumber>,
    /// The last block that was read.
    taken: Vec<u8>,
}

impl SpillFile {
    pub fn put(&mut self, block: &[u8; BLOCK_SIZE]) -> io::Result<BlockNumber> {
        let place = self.free.pop().unwrap_or_else(|| {
            self.places += 1;
            BlockNumber(self.places - 1)
        });
        opened(&mut self.file)?.write_all_at(block, place.offset())?;
        Ok(place)
    }

    /// Reads a block, and frees its place.
    pub fn take(&mut self, place: BlockNumber) -> io::Result<&[u8]> {
        self.free.push(place);
        self.taken.resize(BLOCK_SIZE, 0);
        opened(&mut self.file)?.read_exact_at(&mut self.taken, place.offset())?;
        Ok(&self.taken)
    }
}

fn opened(file: &mut Option<File>) -> io::Result<&File> {
    Ok(match file {
        Some(file) => file,
        none => none.insert(tempfile::tempfile()?),
    })
}
