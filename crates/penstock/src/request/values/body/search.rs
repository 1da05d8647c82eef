use super::name::FieldName;
use crate::request::bad_part::BadPart;
use crate::request::values::sent::MOST_KEYS;

/// The field that is looked for, and the one value that it has had so far.
pub(super) struct FieldSearch<'a> {
    pub name: FieldName<'a>,
    pub found: Option<String>,
    /// In a JSON array, each element that holds it: its place, and the value there.
    pub elements: Vec<(usize, String)>,
}

impl FieldSearch<'_> {
    pub(super) fn offer(&mut self, value: &str) -> Result<(), BadPart> {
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

    /// Takes what has been found for the value of one element, and starts afresh.
    pub(super) fn end_element(&mut self, place: usize) -> Result<(), BadPart> {
        let found = self.found.take().filter(|value| !value.is_empty());
        self.elements.extend(found.map(|value| (place, value)));
        match self.elements.len() > MOST_KEYS {
            true => Err(self.refuse(&format!("may be in {MOST_KEYS} elements of a JSON array"))),
            false => Ok(()),
        }
    }

    pub(super) fn into_values(self) -> Result<Vec<(Option<usize>, String)>, BadPart> {
        if let Some(found) = &self.found
            && self.elements.iter().any(|(_, value)| value != found)
        {
            return Err(self.refuse("has more than one value"));
        }
        let only = self.found.filter(|value| !value.is_empty() && self.elements.is_empty());
        let elements = self.elements.into_iter().map(|(place, value)| (Some(place), value));
        Ok(elements.chain(only.map(|value| (None, value))).collect())
    }

    pub(super) fn refuse(&self, fault: &str) -> BadPart {
        BadPart::new(format!("the field `{}` {fault}", self.name.written))
    }
}
