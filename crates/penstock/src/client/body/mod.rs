//! Finds a `body:` key in a request.
//!
//! Frameworks disagree on what a body says, and we don't know which one stands behind us. So the
//! field is read in every way that one of them would, and a request is refused unless all those
//! readings agree. No login can then be counted for one account and checked against another.

mod form;
mod json;
mod media;
mod multipart;
mod name;
#[cfg(test)]
mod tests;

use http::{HeaderMap, StatusCode};

use self::media::Format;
use self::name::FieldName;

/// Why a request can't be counted. The reason is fit for the client, and quotes nothing it sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BodyError {
    pub status: StatusCode,
    pub reason: String,
}

impl BodyError {
    fn malformed(reason: impl Into<String>) -> Self {
        Self { status: StatusCode::BAD_REQUEST, reason: reason.into() }
    }

    fn unsupported(reason: &str) -> Self {
        Self { status: StatusCode::UNSUPPORTED_MEDIA_TYPE, reason: reason.to_owned() }
    }
}

/// The value of the field `name`, such as `email` or `user.email`. An empty one counts as absent.
pub fn field(
    headers: &HeaderMap,
    query: &str,
    body: &[u8],
    name: &str,
) -> Result<Option<String>, BodyError> {
    let mut search = Search { name: FieldName::new(name), found: None };
    if !body.is_empty() {
        read_body(headers, body, &mut search)?;
    }
    // Rails, PHP's `$_REQUEST` and Go's `FormValue` let the query stand in for the body.
    form::read(query, &mut search)?;
    Ok(search.found.filter(|value| !value.is_empty()))
}

fn read_body(headers: &HeaderMap, body: &[u8], search: &mut Search<'_>) -> Result<(), BodyError> {
    let media = media::of_request(headers)?;
    match &media.format {
        Format::Multipart { boundary } => multipart::read(body, boundary, search)?,
        Format::Json => json::read(text(body)?, search)?,
        Format::FormOrJson => {
            let text = text(body)?;
            // Go and Starlette handlers decode JSON whatever its label, and Ruby's allows comments.
            if text.trim_start().starts_with(['{', '[', '/']) {
                json::read(text, search)?;
            }
            form::read(text, search)?;
        }
    }
    search.found.as_deref().map_or(Ok(()), |value| media.admits(value))
}

fn text(body: &[u8]) -> Result<&str, BodyError> {
    // Python takes JSON with zero bytes for UTF-16 or UTF-32. Express and Python skip a BOM.
    let text = str::from_utf8(body).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| BodyError::unsupported("the body must be UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}'))
}

/// The field that is looked for, and the one value that it has had so far.
struct Search<'a> {
    name: FieldName<'a>,
    found: Option<String>,
}

impl Search<'_> {
    fn offer(&mut self, value: &str) -> Result<(), BodyError> {
        // Applications cut, drop or replace these, each in its own way.
        if value.contains(['\0', char::REPLACEMENT_CHARACTER]) {
            return Err(self.refuse("must be UTF-8 text"));
        }
        match &self.found {
            Some(earlier) if earlier != value => Err(self.refuse("has more than one value")),
            Some(_) => Ok(()),
            None => {
                self.found = Some(value.to_owned());
                Ok(())
            }
        }
    }

    fn refuse(&self, fault: &str) -> BodyError {
        BodyError::malformed(format!("the field `{}` {fault}", self.name.written))
    }
}
