//! The combined format as nginx and Apache write most lines, read in one pass:
//! `192.0.2.1 - - [time] "GET /path?query HTTP/1.1" ...`, with nothing escaped.
//!
//! It is here for speed alone. Any other line is left to `combined`, which reads these alike.

use super::combined::Combined;
use super::request::{LONGEST_METHOD, leading_ipv4};
use super::time::TimeReader;

pub struct Request<'a> {
    pub method: &'a [u8],
    pub path: &'a [u8],
    /// The path and the query, all in visible ASCII.
    pub target: &'a [u8],
}

#[inline]
pub fn parse<'a>(line: &'a [u8], times: &mut TimeReader) -> Option<(Combined<'a>, Request<'a>)> {
    let (address, rest) = leading_ipv4(line)?;
    let (time, rest) = rest.strip_prefix(b" - - [")?.split_first_chunk()?;
    let (quoted, time) = (rest.strip_prefix(b"] \"")?, times.read_usual(time)?);
    let (method, rest) = split_while(quoted, |byte| byte.is_ascii_uppercase());
    let from_target = rest.strip_prefix(b" ")?;
    let (path, rest) = split_while(from_target, |byte| IS_IN_PATH[usize::from(byte)]);
    let (query, rest) = split_while(rest, |byte| IS_IN_PATH[usize::from(byte)] | (byte == b'?'));
    let [b' ', b'H', b'T', b'T', b'P', b'/', b'0'..=b'9', b'.', b'0'..=b'9', b'"', b' ', tail @ ..] =
        rest
    else {
        return None;
    };
    let is_request = (1..=LONGEST_METHOD).contains(&method.len()) && path.starts_with(b"/");
    let line = Combined { host: &[], address: address.into(), hops: &[], time, tail };
    let target = &from_target[..path.len() + query.len()];
    is_request.then_some((line, Request { method, path, target }))
}

static IS_IN_PATH: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], b'!');
    while byte <= b'~' {
        table[byte as usize] = !matches!(byte, b'"' | b'\\' | b'?');
        byte += 1;
    }
    table
};

#[inline]
fn split_while(text: &[u8], belongs: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|&byte| !belongs(byte)).unwrap_or(text.len()))
}
