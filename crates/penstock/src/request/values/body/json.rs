//! JSON bodies, walked member by member, since a parsed tree would hide a repeated name.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::name;
use super::search::FieldSearch;
use crate::request::bad_part::BadPart;

pub(super) fn read(text: &str, search: &mut FieldSearch<'_>) -> Result<(), BadPart> {
    if !text.trim_start().starts_with('[') {
        return read_object(text, search);
    }
    let mut parser = serde_json::Deserializer::from_str(text);
    let read = parser.deserialize_seq(ArrayVisitor(search));
    read.and_then(|read| parser.end().map(|()| read)).map_err(not_json)?
}

fn not_json(error: serde_json::Error) -> BadPart {
    BadPart::new(format!("the body is not valid JSON: {error}"))
}

/// Reads each element of an array as a body of its own, as GraphQL and JSON-RPC servers do.
struct ArrayVisitor<'s, 'a>(&'s mut FieldSearch<'a>);

impl<'de> Visitor<'de> for ArrayVisitor<'_, '_> {
    type Value = Result<(), BadPart>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Self::Value, A::Error> {
        let (mut read, mut place) = (Ok(()), 0);
        while let Some(element) = elements.next_element::<&RawValue>()? {
            // A list within the list is refused, since some applications would flatten it.
            if read.is_ok() && element.get().starts_with(['{', '[']) {
                read = read_object(element.get(), self.0).and_then(|()| self.0.end_element(place));
            }
            place += 1;
        }
        Ok(read)
    }
}

fn read_object(text: &str, search: &mut FieldSearch<'_>) -> Result<(), BadPart> {
    let path = &search.name.path;
    let mut values = values_at(path, text, search)?;
    // Rails wraps a bare `{"email": …}` as `{"user": {"email": …}}`.
    if values.is_empty() && path.len() == 2 {
        values = values_at(&path[1..], text, search).unwrap_or_default();
    }
    values.iter().try_for_each(|value| search.offer(value))
}

fn values_at(path: &[&str], text: &str, search: &FieldSearch<'_>) -> Result<Vec<String>, BadPart> {
    let (mut values, mut parser) = (Vec::new(), serde_json::Deserializer::from_str(text));
    // Go's decoder stops after the first value, so what follows it must not be let through unread.
    match (Walk { path, values: &mut values }).deserialize(&mut parser).and_then(|()| parser.end())
    {
        Ok(()) => Ok(values),
        Err(error) if error.is_data() => {
            Err(search.refuse("must be text or a whole number, in a JSON object"))
        }
        Err(error) => Err(not_json(error)),
    }
}

/// Collects the values at `path`. Lists and fractions fail: applications turn `["a"]` into `a` and
/// `1.0` into `1`, or look up every item of a list.
struct Walk<'a> {
    path: &'a [&'a str],
    values: &'a mut Vec<String>,
}

impl Walk<'_> {
    fn scalar<E: Error>(self, value: impl ToString) -> Result<(), E> {
        if !self.path.is_empty() {
            return Err(E::custom("not an object"));
        }
        self.values.push(value.to_string());
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the field")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        if self.path.is_empty() {
            return Err(A::Error::custom("not a single value"));
        }
        while let Some(key) = members.next_key::<String>()? {
            // After `Object.assign`, JavaScript finds the members of `__proto__` on the object.
            let inherited = (key == "__proto__").then_some(self.path);
            match inherited.or_else(|| name::below(self.path, &key)) {
                Some(path) => members.next_value_seed(Walk { path, values: self.values })?,
                None => drop(members.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }
}
