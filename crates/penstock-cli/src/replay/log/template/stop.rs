//! Where a value may end.

use memchr::{memchr, memchr2};

#[derive(Clone, Copy, Default)]
pub enum Stop {
    At(u8),
    /// A quote that no backslash escapes.
    ClosingQuote,
    /// A space or a tab.
    Blank,
    /// This blank or the line's end, since the values after it may be empty.
    BlankOrEnd(u8),
    /// Where no text follows: the end of a word, or else the `/` that starts a path.
    Word {
        is_before_path: bool,
    },
    #[default]
    LineEnd,
}

impl Stop {
    /// How many bytes of `rest` come before it.
    pub fn find(self, rest: &[u8], has_backslashes: bool) -> Option<usize> {
        match self {
            Self::At(byte) => memchr(byte, rest),
            Self::ClosingQuote if has_backslashes => unescaped_quote(rest),
            Self::ClosingQuote => memchr(b'"', rest),
            Self::Blank => memchr2(b' ', b'\t', rest),
            Self::BlankOrEnd(blank) => memchr(blank, rest).or(Some(rest.len())),
            Self::Word { is_before_path } => {
                let ends = |&byte| matches!(byte, b' ' | b'\t') || (is_before_path && byte == b'/');
                rest.iter().position(ends).or(Some(rest.len()))
            }
            Self::LineEnd => Some(rest.len()),
        }
    }
}

fn unescaped_quote(text: &[u8]) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + memchr2(b'"', b'\\', text.get(from..)?)?;
        if text[at] == b'"' {
            return Some(at);
        }
        from = at + 2;
    }
}
