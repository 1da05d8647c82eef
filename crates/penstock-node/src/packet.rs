//! Reads the bytes that `Packet` in packet.cts writes.

use crate::reply::error;

pub struct Packet<'a>(pub &'a [u8]);

/// Far smaller than napi's error, which every field would have to move about.
pub struct Broken;

impl From<Broken> for napi::Error {
    fn from(_: Broken) -> Self {
        error("the request's packet is broken")
    }
}

impl<'a> Packet<'a> {
    pub fn number(&mut self) -> Result<u32, Broken> {
        let (number, rest) = self.0.split_first_chunk().ok_or(Broken)?;
        self.0 = rest;
        Ok(u32::from_le_bytes(*number))
    }

    /// `None` also ends a list.
    pub fn optional_text(&mut self) -> Result<Option<&'a str>, Broken> {
        match self.number()?.checked_sub(1) {
            Some(length) => self.take(length).map(Some),
            None => Ok(None),
        }
    }

    pub fn text(&mut self) -> Result<&'a str, Broken> {
        self.optional_text()?.ok_or(Broken)
    }

    fn take(&mut self, length: u32) -> Result<&'a str, Broken> {
        str::from_utf8(self.0.split_off(..length as usize).ok_or(Broken)?).map_err(|_| Broken)
    }
}
