//! A path's segments, and the form in which they are compared.

use percent_encoding::percent_decode_str;

use super::scan::any_byte;

/// The segments of `path`. One trailing slash adds none.
#[derive(Clone, Copy)]
pub(super) struct Segments<'a>(&'a str);

impl<'a> Segments<'a> {
    #[inline]
    pub(super) fn of(path: &'a str) -> Self {
        Self(path.strip_prefix('/').unwrap_or(path))
    }

    #[inline]
    pub(super) fn is_empty(self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> Iterator for Segments<'a> {
    type Item = &'a str;

    #[inline]
    fn next(&mut self) -> Option<&'a str> {
        if self.0.is_empty() {
            return None;
        }
        let (segment, rest) = match self.0.bytes().position(|byte| byte == b'/') {
            Some(slash) => (&self.0[..slash], &self.0[slash + 1..]),
            None => (self.0, ""),
        };
        self.0 = rest;
        Some(segment)
    }
}

/// Percent-decoded and in lower case.
pub(super) fn folded(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().to_lowercase()
}

/// Whether [`folded`] is sure to leave every segment as it is.
#[inline]
pub(super) fn is_folded(path: &str) -> bool {
    !any_byte(path, |byte| !byte.is_ascii() | byte.is_ascii_uppercase() | (byte == b'%'))
}
