//! Finds the JSON in a body: all of it, or the `data` of each server-sent event.
//!
//! The body's first byte tells which, since SDKs read either whatever its `Content-Type`.

use memchr::memchr2;

const DATA: &[u8] = b"data:";
const BYTE_ORDER_MARK: [u8; 3] = [0xEF, 0xBB, 0xBF];

pub(super) enum Piece<'a> {
    Json(&'a [u8]),
    EndOfEvent,
}

#[derive(Clone, Copy, Default)]
enum SseState {
    #[default]
    Start,
    Json,
    /// This much of `data:` starts the line.
    Name(usize),
    Data,
    OtherLine,
    /// A line feed may still belong to the last line.
    AfterReturn,
}

#[derive(Default)]
pub(super) struct Framing(SseState);

impl Framing {
    pub(super) fn feed<'a>(&mut self, mut rest: &'a [u8], mut found: impl FnMut(Piece<'a>)) {
        let after_line = |end| if end == b'\r' { SseState::AfterReturn } else { SseState::Name(0) };
        while let Some((&byte, after)) = rest.split_first() {
            (self.0, rest) = match (self.0, byte) {
                (SseState::Start, _) if is_padding(byte) => (SseState::Start, after),
                (SseState::Start, b'{' | b'[') => (SseState::Json, rest),
                (SseState::AfterReturn, b'\n') => (SseState::Name(0), after),
                (SseState::Start | SseState::AfterReturn, _) => (SseState::Name(0), rest),
                (SseState::Json, _) => return found(Piece::Json(rest)),
                (SseState::Name(0), b'\r' | b'\n') => {
                    found(Piece::EndOfEvent);
                    (after_line(byte), after)
                }
                (SseState::Name(seen), _) if DATA.get(seen) != Some(&byte) => {
                    (SseState::OtherLine, rest)
                }
                (SseState::Name(_), b':') => (SseState::Data, after),
                (SseState::Name(seen), _) => (SseState::Name(seen + 1), after),
                (line @ (SseState::Data | SseState::OtherLine), _) => {
                    let end = memchr2(b'\r', b'\n', rest);
                    let (own, next) = rest.split_at(end.map_or(rest.len(), |end| end + 1));
                    if matches!(line, SseState::Data) {
                        found(Piece::Json(own));
                    }
                    (end.map_or(line, |end| after_line(rest[end])), next)
                }
            };
        }
    }
}

/// Whether it may stand before a document.
pub(super) fn is_padding(byte: u8) -> bool {
    byte.is_ascii_whitespace() || BYTE_ORDER_MARK.contains(&byte)
}
