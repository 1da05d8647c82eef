//! The tree that a file, flags and the builder all become before they are validated.

use std::ops::Range;

use serde_json::Value as Json;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Bounds every recursion over a document. A valid policy is four deep.
pub(crate) const MAX_DEPTH: usize = 16;

/// Where a key or a value was written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Place {
    File(Range<usize>),
    Flag,
    /// An object with a file's keys, from another language.
    Object,
    #[default]
    Code,
}

/// No `Debug`: any value may be a secret.
#[derive(Clone)]
pub(crate) struct Node {
    pub value: Value,
    pub place: Place,
}

#[derive(Clone)]
pub(crate) enum Value {
    /// Numbers and booleans too, since a policy may write them as strings.
    Text(String),
    List(Vec<Node>),
    Table(Vec<Entry>),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub key: String,
    pub place: Place,
    pub node: Node,
}

/// An empty table.
impl Default for Node {
    fn default() -> Self {
        Self { value: Value::Table(Vec::new()), place: Place::Code }
    }
}

impl Node {
    pub fn text(text: impl ToString) -> Self {
        Self { value: Value::Text(text.to_string()), place: Place::Code }
    }

    pub fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> Self {
        let items = items.into_iter().map(|item| Self::text(item.as_ref())).collect();
        Self { value: Value::List(items), place: Place::Code }
    }

    /// The error is the place of a value that is nested deeper than [`MAX_DEPTH`].
    pub fn from_toml(table: DeTable<'_>) -> Result<Self, Place> {
        Ok(Self { value: table_from_toml(table, 1)?, place: Place::Code })
    }

    /// `null` is a blank, which counts as unset. The JSON's parser has bounded its depth.
    pub fn from_json(json: &Json) -> Self {
        let entry = |(key, value): (&String, _)| Entry {
            key: key.clone(),
            place: Place::Object,
            node: Self::from_json(value),
        };
        let value = match json {
            Json::Null => Value::Text(String::new()),
            Json::String(text) => Value::Text(text.clone()),
            Json::Bool(_) | Json::Number(_) => Value::Text(json.to_string()),
            Json::Array(items) => Value::List(items.iter().map(Self::from_json).collect()),
            Json::Object(pairs) => Value::Table(pairs.iter().map(entry).collect()),
        };
        Self { value, place: Place::Object }
    }

    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Table(entries) => entries,
            _ => &[],
        }
    }

    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    /// The place of a dotted key, or of as much of it as was written.
    pub fn place_of(&self, path: &str) -> Place {
        let (step, rest) = path.split_once('.').unwrap_or((path, ""));
        match self.entry(step) {
            Some(entry) if rest.is_empty() => entry.place.clone(),
            Some(entry) => entry.node.place_of(rest),
            None => self.place.clone(),
        }
    }

    /// Sets a dotted path, making the tables on the way.
    pub fn set(&mut self, path: &str, node: Node) {
        let (step, rest) = path.split_once('.').unwrap_or((path, ""));
        let Value::Table(entries) = &mut self.value else { return };
        let old = entries.iter().position(|entry| entry.key == step).map(|at| entries.remove(at));
        let fresh = |place, node| Entry { key: step.to_owned(), place, node };
        if rest.is_empty() {
            entries.push(fresh(node.place.clone(), node));
        } else {
            let mut table = old.unwrap_or_else(|| fresh(Place::Code, Node::default()));
            table.node.set(rest, node);
            entries.push(table);
        }
    }

    /// Adds to the list or table under `key`, or sets `key` where it holds neither.
    pub fn extend(&mut self, key: &str, more: Value) {
        let Value::Table(entries) = &mut self.value else { return };
        let held = entries.iter_mut().find(|entry| entry.key == key);
        match (held.map(|entry| &mut entry.node.value), more) {
            (Some(Value::List(held)), Value::List(more)) => held.extend(more),
            (Some(Value::Table(held)), Value::Table(more)) => held.extend(more),
            (_, value) => self.set(key, Node { value, place: Place::Code }),
        }
    }
}

fn table_from_toml(table: DeTable<'_>, depth: usize) -> Result<Value, Place> {
    let mut pairs: Vec<_> = table.into_iter().collect();
    pairs.sort_by_key(|(key, _)| key.span().start);
    let entries = pairs.into_iter().map(|(key, value)| {
        let (place, node) = (Place::File(key.span()), node_from_toml(value, depth)?);
        Ok(Entry { key: key.into_inner().into_owned(), place, node })
    });
    entries.collect::<Result<_, _>>().map(Value::Table)
}

fn node_from_toml(value: Spanned<DeValue<'_>>, depth: usize) -> Result<Node, Place> {
    let place = Place::File(value.span());
    let value = match value.into_inner() {
        _ if depth > MAX_DEPTH => return Err(place),
        DeValue::String(text) => Value::Text(text.into_owned()),
        DeValue::Integer(number) => Value::Text(
            i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |decimal| decimal.to_string()),
        ),
        DeValue::Float(number) => Value::Text(number.to_string()),
        DeValue::Boolean(flag) => Value::Text(flag.to_string()),
        DeValue::Datetime(moment) => Value::Text(moment.to_string()),
        DeValue::Array(items) => {
            let items = items.into_iter().map(|item| node_from_toml(item, depth + 1));
            Value::List(items.collect::<Result<_, _>>()?)
        }
        DeValue::Table(table) => table_from_toml(table, depth + 1)?,
    };
    Ok(Node { value, place })
}
