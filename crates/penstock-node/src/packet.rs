//! Reads the bytes that `Packet` in packet.cts writes.

use napi::Result;

use crate::reply::error;

pub struct Packet<'a>(pub &'a [u8]);

impl<'a> Packet<'a> {
    pub fn number(&mut self) -> Result<u32> {
        let (number, rest) = self.0.split_first_chunk().ok_or_else(broken)?;
        self.0 = rest;
        Ok(u32::from_le_bytes(*number))
    }

    /// `None` also ends a list.
    pub fn optional_text(&mut self) -> Result<Option<&'a str>> {
        let Some(length) = self.number()?.checked_sub(1) else { return Ok(None) };
        let text = self.0.split_off(..length as usize).ok_or_else(broken)?;
        str::from_utf8(text).map(Some).map_err(error)
    }

    pub fn text(&mut self) -> Result<&'a str> {
        self.optional_text()?.ok_or_else(broken)
    }
}

fn broken() -> napi::Error {
    error("the request's packet is cut short")
}
