//! Amounts, as they are written and as they are estimated.

/// How much of a response's amount is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FoundAmount {
    Nothing,
    /// It stands if the response ends here.
    SoFar(u64),
    Final(u64),
}

/// A number from 0 up. A fraction is rounded up.
pub(super) fn parse(written: &[u8]) -> Option<u64> {
    let text = str::from_utf8(written.trim_ascii()).ok()?;
    if !text.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    text.parse().ok().or_else(|| text.parse::<f64>().ok().map(|number| number.ceil() as u64))
}

/// The tokens in this many bytes of UTF-8.
pub(super) fn tokens_in(bytes: u64) -> u64 {
    bytes.div_ceil(4)
}
