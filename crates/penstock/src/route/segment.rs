//! A path's segments, and the form in which they are compared.

use percent_encoding::percent_decode_str;

use super::literals::digest_with;
use super::scan::any_byte;

/// The segments of `path`. One trailing slash adds none.
#[derive(Clone, Copy)]
pub(super) struct Segments<'a>(&'a str);

impl<'a> Segments<'a> {
    #[inline]
    pub(super) fn of(path: &'a str) -> Self {
        Self(path.strip_prefix('/').unwrap_or(path))
    }

    /// The digest is that of [`Literals`](super::literals::Literals), taken in the same pass.
    #[inline(always)]
    pub(super) fn next_with_digest(&mut self) -> Option<(&'a str, u64)> {
        if self.0.is_empty() {
            return None;
        }
        let before_slash = self.0.bytes().take_while(|&byte| byte != b'/');
        let (length, digest) = before_slash
            .fold((0, 0), |(length, digest), byte| (length + 1, digest_with(digest, byte)));
        let (segment, rest) = self.0.split_at(length);
        self.0 = rest.strip_prefix('/').unwrap_or(rest);
        Some((segment, digest))
    }
}

impl<'a> Iterator for Segments<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        self.next_with_digest().map(|(segment, _)| segment)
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
