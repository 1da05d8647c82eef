//! A path's segments, a pattern's, and the form in which they are compared.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use super::wildcard::{Wildcard, lowered};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Segment {
    Literal(String),
    /// Such as `{model}:generate`: a name for each gap.
    Mixed(Wildcard, Vec<String>),
    Param(String),
}

impl Segment {
    pub(super) fn names(&self) -> &[String] {
        match self {
            Self::Literal(_) => &[],
            Self::Mixed(_, names) => names,
            Self::Param(name) => std::slice::from_ref(name),
        }
    }

    pub(super) fn matches(&self, sent: &str) -> bool {
        match self {
            Self::Literal(own) => *own == folded(sent),
            Self::Mixed(shape, _) => shape.matches(&folded_in_place(sent)),
            Self::Param(_) => true,
        }
    }

    /// The part of `sent`, still percent-encoded, that this calls `name`.
    pub(super) fn value<'s>(&self, name: &str, sent: &'s str) -> Option<&'s str> {
        let nth = self.names().iter().position(|own| own == name)?;
        let Self::Mixed(shape, _) = self else { return Some(sent) };
        let gap = shape.gap(nth, &folded_in_place(sent))?;
        sent.get(encoded_length(sent, gap.start)..encoded_length(sent, gap.end))
    }

    /// The fixed text that it ends in.
    pub(super) fn end(&self) -> &[u8] {
        match self {
            Self::Literal(text) => text.as_bytes(),
            Self::Mixed(shape, _) => shape.end(),
            Self::Param(_) => &[],
        }
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Param(_), _) => true,
            (Self::Mixed(own, _), Self::Mixed(its, _)) => own == its,
            (Self::Mixed(own, _), Self::Literal(text)) => own.matches(text.as_bytes()),
            _ => self == other,
        }
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Mixed(own, _), Self::Mixed(its, _)) => own.overlaps(its),
            _ => self.covers(other) || other.covers(self),
        }
    }
}

/// The segments of `path`. One trailing slash adds none.
pub(super) fn segments(path: &str) -> impl Iterator<Item = &str> + Clone {
    // `split_terminator` takes longer to start its search than most segments take to read.
    let mut rest = path.strip_prefix('/').unwrap_or(path);
    std::iter::from_fn(move || {
        let end = rest.bytes().position(|byte| byte == b'/').unwrap_or(rest.len());
        let segment = (!rest.is_empty()).then(|| &rest[..end]);
        rest = rest.get(end + 1..).unwrap_or_default();
        segment
    })
}

/// Percent-decoded and in lower case.
pub(super) fn folded(segment: &str) -> Cow<'_, str> {
    match is_folded(segment) {
        true => segment.into(),
        false => percent_decode_str(segment).decode_utf8_lossy().to_lowercase().into(),
    }
}

/// Whether [`folded`] would leave it as it is. With no early exit, the loop has no branch to miss.
pub(super) fn is_folded(text: &str) -> bool {
    let changes = |byte: u8| !byte.is_ascii() | byte.is_ascii_uppercase() | (byte == b'%');
    !text.bytes().fold(false, |so_far, byte| so_far | changes(byte))
}

/// As [`folded`], with each decoded byte left in its place.
pub(super) fn folded_in_place(segment: &str) -> Cow<'_, [u8]> {
    match Cow::from(percent_decode_str(segment)) {
        Cow::Borrowed(bytes) => lowered(bytes),
        Cow::Owned(bytes) => lowered(&bytes).into_owned().into(),
    }
}

/// How much of `segment` spells its first `decoded` bytes.
pub(super) fn encoded_length(segment: &str, decoded: usize) -> usize {
    (0..decoded).fold(0, |at, _| match segment.as_bytes().get(at..at + 3) {
        Some([b'%', digits @ ..]) if digits.iter().all(u8::is_ascii_hexdigit) => at + 3,
        _ => at + 1,
    })
}
