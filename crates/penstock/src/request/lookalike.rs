//! Header fields that an application can't tell from a keyed one.
//!
//! CGI, WSGI and Rack servers hand `X-API-Key` and `X_API_Key` on under one name, and PHP also
//! `X.API.Key`. Other servers drop them, so we can neither believe such a field nor overlook it.

use http::{HeaderMap, HeaderName};

use super::bad_part::BadPart;
use super::key::{KeyPart, Source};

/// The names of the headers that a policy reads, where they can have lookalikes.
pub(crate) struct KeyedHeaders(Vec<HeaderName>);

impl KeyedHeaders {
    pub(crate) fn new<'p>(parts: impl Iterator<Item = &'p KeyPart>) -> Self {
        let mut names = Vec::new();
        for part in parts {
            let name = match &part.source {
                Source::Header(name) => name.clone(),
                Source::ApiKey => Source::API_KEY_HEADER,
                _ => continue,
            };
            if name.as_str().bytes().any(is_separator) && !names.contains(&name) {
                names.push(name);
            }
        }
        Self(names)
    }

    pub(crate) fn refuse_lookalikes(&self, headers: &HeaderMap) -> Result<(), BadPart> {
        if self.0.is_empty() {
            return Ok(());
        }
        match self.lookalikes(headers).next() {
            None => Ok(()),
            Some((_, keyed)) => Err(BadPart::new(format!(
                "a header looks like `{keyed}`, but is spelled otherwise"
            ))),
        }
    }

    pub(crate) fn remove_lookalikes(&self, headers: &mut HeaderMap) {
        if self.0.is_empty() {
            return;
        }
        let found: Vec<_> = self.lookalikes(headers).map(|(own, _)| own.clone()).collect();
        for name in found {
            headers.remove(name);
        }
    }

    /// Each with the name that it looks like.
    fn lookalikes<'a>(
        &'a self,
        headers: &'a HeaderMap,
    ) -> impl Iterator<Item = (&'a HeaderName, &'a HeaderName)> {
        self.0.iter().flat_map(move |keyed| {
            let alike = headers.keys().filter(move |own| look_alike(own.as_str(), keyed.as_str()));
            alike.filter(|own| !self.0.contains(own)).map(move |own| (own, keyed))
        })
    }
}

fn is_separator(byte: u8) -> bool {
    !byte.is_ascii_alphanumeric()
}

pub(crate) fn look_alike(one: &str, other: &str) -> bool {
    let is_alike = |(a, b)| a == b || (is_separator(a) && is_separator(b));
    one.len() == other.len() && one != other && one.bytes().zip(other.bytes()).all(is_alike)
}
