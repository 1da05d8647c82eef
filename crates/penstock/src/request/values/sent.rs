//! The values that one request gives one key part.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::request::bad_part::BadPart;
use crate::request::key::KeyPart;

/// A browser sends a cookie once for each path and domain that it was set on.
pub(crate) const MOST_VALUES: usize = 8;
/// The counters that one request may have in one tier, and so the elements of a batch.
pub(super) const MOST_KEYS: usize = 100;

pub(crate) struct SentValue<'a> {
    /// As it is counted. Never empty, except for `all`.
    pub(crate) text: Cow<'a, [u8]>,
    /// Where that is a respelling: the value as it was sent, which is how release 0.1.0 stored it.
    pub(crate) as_sent: Option<Box<[u8]>>,
    /// The place of the element that holds it, in a body that is a JSON array.
    pub(crate) element: Option<usize>,
}

/// No value where the part is missing, and several where applications differ on which they take.
#[derive(Default)]
pub(crate) struct Sent<'a> {
    pub(crate) values: SmallVec<[SentValue<'a>; 1]>,
    /// Why no tier may count it. A ban on any of the values still holds.
    pub(crate) problem: Option<Box<BadPart>>,
}

impl<'a> Sent<'a> {
    /// A value that we have worked out ourselves.
    pub(super) fn exactly(text: Cow<'a, [u8]>) -> Self {
        let value = SentValue { text, as_sent: None, element: None };
        Self { values: SmallVec::from_buf([value]), problem: None }
    }

    pub(crate) fn refused(problem: BadPart) -> Self {
        Self { values: SmallVec::new(), problem: Some(problem.into()) }
    }

    /// For a part that may be sent with just one value.
    pub(crate) fn only(part: &KeyPart, texts: impl IntoIterator<Item = Cow<'a, [u8]>>) -> Self {
        let (mut sent, mut has_empty) = (Self::default(), false);
        for text in texts {
            has_empty |= !sent.add(part, text, None);
        }
        if sent.values.len() + usize::from(has_empty) > 1 {
            let reason = format!("`{}` was sent twice with different values", part.source);
            sent.problem = Some(BadPart::new(reason).into());
        }
        sent
    }

    /// Adds values that each pay in a counter of their own.
    pub(super) fn and_each(
        mut self,
        part: &KeyPart,
        texts: impl IntoIterator<Item = Cow<'a, [u8]>>,
    ) -> Self {
        for text in texts {
            self.add(part, text, None);
        }
        if self.values.len() > MOST_VALUES && self.problem.is_none() {
            let reason = format!("`{}` may be sent with {MOST_VALUES} values", part.source);
            self.problem = Some(BadPart::new(reason).into());
        }
        self
    }

    /// Returns false for an empty value, which counts as none.
    pub(super) fn add(
        &mut self,
        part: &KeyPart,
        sent: Cow<'a, [u8]>,
        element: Option<usize>,
    ) -> bool {
        let (text, as_sent) = match part.respelled(&sent) {
            None => (part.with_suffix(sent), None),
            Some(respelled) => {
                let (text, sent) = (part.with_suffix(respelled.into()), part.with_suffix(sent));
                let as_sent = (sent != text).then(|| Box::from(&*sent));
                (text, as_sent)
            }
        };
        if text.is_empty() {
            return false;
        }
        // Past that many it is refused, so a longer search would only cost time.
        let mut known = self.values.iter().take(MOST_VALUES + 1);
        if !known.any(|value| value.text == text && value.element == element) {
            self.values.push(SentValue { text, as_sent, element });
        }
        true
    }

    pub(crate) fn checked(self) -> Result<Self, BadPart> {
        match self.problem {
            Some(problem) => Err(*problem),
            None => Ok(self),
        }
    }

    /// Each value as it is counted, and as it was sent.
    pub(crate) fn spellings(&self) -> impl Iterator<Item = &[u8]> {
        self.texts().chain(self.values.iter().filter_map(|value| value.as_sent.as_deref()))
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.values.iter().map(|value| &*value.text)
    }
}
