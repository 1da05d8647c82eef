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
mod search;
#[cfg(test)]
mod tests;

use std::cell::RefCell;

use http::{HeaderMap, StatusCode};

use self::media::Format;
use self::name::FieldName;
use self::search::FieldSearch;
use crate::request::bad_part::BadPart;
use crate::request::message::Message;

/// One request's body, and the fields that have been looked for in it so far.
pub(crate) struct BodyFields<'a> {
    bytes: &'a [u8],
    max_length: usize,
    known: RefCell<Vec<(String, FieldValues)>>,
}

/// Each value, with the place of its element where the body is a JSON array.
type FieldValues = Result<Vec<(Option<usize>, String)>, BadPart>;

impl<'a> BodyFields<'a> {
    pub(crate) fn new(bytes: &'a [u8], max_length: usize) -> Self {
        Self { bytes, max_length, known: RefCell::default() }
    }

    /// The body is searched once for each name, however many tiers and readings ask.
    pub(crate) fn field(&self, message: &Message<'_>, name: &str) -> FieldValues {
        if self.bytes.len() > self.max_length {
            let reason = format!("the body of this request may have {} bytes", self.max_length);
            return Err(BadPart { status: StatusCode::PAYLOAD_TOO_LARGE, reason });
        }
        let mut known = self.known.borrow_mut();
        if let Some((_, found)) = known.iter().find(|(own, _)| own == name) {
            return found.clone();
        }
        let found = field(message.headers, message.query, self.bytes, name);
        known.push((name.to_owned(), found.clone()));
        found
    }
}

/// The values of the field `name`, such as `email` or `user.email`. An empty one counts as absent.
fn field(headers: &HeaderMap, query: &str, body: &[u8], name: &str) -> FieldValues {
    let mut search = FieldSearch { name: FieldName::new(name), found: None, elements: Vec::new() };
    if !body.is_empty() {
        read_body(headers, body, &mut search)?;
    }
    // Rails, PHP's `$_REQUEST` and Go's `FormValue` let the query stand in for the body.
    form::read(query, &mut search)?;
    search.into_values()
}

fn read_body(
    headers: &HeaderMap,
    body: &[u8],
    search: &mut FieldSearch<'_>,
) -> Result<(), BadPart> {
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
    let elements = search.elements.iter().map(|(_, value)| value);
    search.found.iter().chain(elements).try_for_each(|value| media.admits(value))
}

fn text(body: &[u8]) -> Result<&str, BadPart> {
    // Python takes JSON with zero bytes for UTF-16 or UTF-32. Express and Python skip a BOM.
    let text = str::from_utf8(body).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| BadPart::unsupported("the body must be UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}'))
}
