//! Writes the text that `Lines` in lines.cts reads.

use std::cell::RefCell;

use http::HeaderName;
use napi_derive::napi;

const USUAL_LENGTH: usize = 256;

thread_local! {
    /// Each header name that has been sent. The engine has only a few.
    static NAMES: RefCell<Vec<HeaderName>> = const { RefCell::new(Vec::new()) };
}

#[napi(catch_unwind)]
pub fn header_name(number: u32) -> String {
    NAMES
        .with_borrow(|names| names.get(number as usize).map(ToString::to_string))
        .unwrap_or_default()
}

pub struct Lines(Vec<u8>);

impl Lines {
    pub fn new() -> Self {
        Self(Vec::with_capacity(USUAL_LENGTH))
    }

    pub fn number(&mut self, number: u64, then: u8) {
        match u8::try_from(number) {
            Ok(digit @ ..10) => self.0.push(b'0' + digit),
            _ => self.0.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        }
        self.0.push(then);
    }

    pub fn end(&mut self) {
        self.0.push(b'\n');
    }

    pub fn line(&mut self, text: &[u8]) {
        self.0.extend_from_slice(text);
        self.end();
    }

    /// A line with the number of its name, which is cheaper to look up, and one with its value.
    pub fn header(&mut self, name: &HeaderName, value: &[u8]) {
        let number = NAMES.with_borrow_mut(|names| {
            names.iter().position(|known| known == name).unwrap_or_else(|| {
                names.push(name.clone());
                names.len() - 1
            })
        });
        self.number(number as u64, b'\n');
        self.line(value);
    }

    pub fn finish(self) -> String {
        String::from_utf8(self.0).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into())
    }
}
