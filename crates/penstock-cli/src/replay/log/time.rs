//! The ways that logs write an instant.

use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use crate::numbers::Millis;

/// Reads times. It remembers the last, since a log repeats it line after line.
#[derive(Default)]
pub struct TimeReader {
    last_text: Vec<u8>,
    last: Option<Millis>,
    layout: Option<String>,
}

impl TimeReader {
    /// Reads times in this layout of `strftime`'s, or else in any of the usual ways.
    pub fn new(layout: Option<String>) -> Self {
        Self { layout, ..Self::default() }
    }

    pub fn read(&mut self, text: &[u8]) -> Option<Millis> {
        if text != self.last_text {
            text.clone_into(&mut self.last_text);
            let instant = str::from_utf8(text).ok().and_then(|text| match &self.layout {
                Some(layout) => in_layout(layout, text),
                None => parse(text),
            });
            self.last = instant.and_then(|instant| instant.as_millisecond().try_into().ok());
        }
        self.last
    }

    /// What `read` last returned.
    pub fn last(&self) -> Option<Millis> {
        self.last
    }
}

fn parse(text: &str) -> Option<Timestamp> {
    let text = text.trim_matches(['[', ']', ' ']);
    match text.as_bytes() {
        [_, b'/', ..] | [_, _, b'/', ..] => common_log(text),
        [_, _, _, _, b'-', ..] => iso_8601(text),
        _ => since_1970(text),
    }
}

/// `10/Oct/2000:13:55:36 -0700`, or Werkzeug's `10/Oct/2000 13:55:36`.
fn common_log(text: &str) -> Option<Timestamp> {
    let layouts = [
        "%d/%b/%Y:%H:%M:%S%.f %z",
        "%d/%b/%Y:%H:%M:%S%.f %:z",
        "%d/%b/%Y:%H:%M:%S%.f",
        "%d/%b/%Y %H:%M:%S%.f",
    ];
    layouts.iter().find_map(|layout| in_layout(layout, text))
}

/// A time without a zone is UTC.
pub fn in_layout(layout: &str, text: &str) -> Option<Timestamp> {
    let parts = strtime::parse(layout, text).ok()?;
    parts.to_timestamp().or_else(|_| Offset::UTC.to_timestamp(parts.to_datetime()?)).ok()
}

fn iso_8601(text: &str) -> Option<Timestamp> {
    let Ok(pieces) = Pieces::parse(text) else {
        return Timestamp::strptime("%F %H:%M:%S%.f %z", text).ok();
    };
    let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
    offset.to_timestamp(pieces.date().to_datetime(pieces.time()?)).ok()
}

/// Seconds, or thousandths, millionths or billionths of one. From 1973 to 5138, the number of
/// digits tells which.
fn since_1970(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let number: i64 = whole.parse().ok()?;
    let millis = match whole.len() {
        9..=11 => {
            let mut digits = fraction.chars().chain(['0'; 3]).take(3);
            digits.try_fold(number, |sum, digit| Some(sum * 10 + i64::from(digit.to_digit(10)?)))?
        }
        12..=14 => number,
        15..=17 => number / 1_000,
        18.. => number / 1_000_000,
        _ => return None,
    };
    Timestamp::from_millisecond(millis).ok()
}
