//! URL-encoded forms and queries.

use super::name::NameMatch;
use super::search::FieldSearch;
use crate::request::bad_part::BadPart;

pub(super) fn read(text: &str, search: &mut FieldSearch<'_>) -> Result<(), BadPart> {
    read_pairs(text, search)?;
    // Starlette, and older Rack, Go and Python, also end a pair at a semicolon.
    if text.contains(';') {
        read_pairs(&text.replace(';', "&"), search)?;
    }
    Ok(())
}

fn read_pairs(text: &str, search: &mut FieldSearch<'_>) -> Result<(), BadPart> {
    for (name, value) in form_urlencoded::parse(text.as_bytes()) {
        if is_the_field(&name, search)? {
            search.offer(&value)?;
        }
    }
    Ok(())
}

pub(super) fn is_the_field(name: &str, search: &FieldSearch<'_>) -> Result<bool, BadPart> {
    match search.name.relation(name) {
        NameMatch::Inside => Err(search.refuse("must be one value, not a list or an object")),
        relation => Ok(relation == NameMatch::Same),
    }
}
