//! Reads typed values out of one table of the document, noting each key that is asked for.

use std::path::Path;

use super::catalog::{CatalogEntry, Shape, holds_credentials};
use super::document::{Node, Place, Value};
use super::env::{Environment, Expanded};
use super::kind::Kind;
use super::report::{Diagnostic, Diagnostics};

/// In a longer list, an error says which item is meant.
const SHORT_LIST: usize = 10;

/// What the tables of one policy share while they are read.
pub(crate) struct ReadContext<'a> {
    pub environment: Environment,
    /// Where relative paths start.
    pub folder: &'a Path,
    pub report: Diagnostics<'a>,
}

/// A reader goes on past a bad value as if its key were unset, so one run finds every problem.
pub struct Table<'r, 'a> {
    reading: &'r mut ReadContext<'a>,
    node: &'r Node,
    /// What stands before a key's name in messages.
    prefix: String,
    known: Vec<CatalogEntry>,
    errors_before: usize,
    /// The lists that had a bad item.
    faulty: Vec<&'static str>,
}

/// One piece of text to parse: a value, or an item of a list.
struct Word {
    text: String,
    place: Place,
    variables: Vec<String>,
    /// Its place in a long list, from 1.
    number: Option<usize>,
}

impl<'r, 'a> Table<'r, 'a> {
    pub(crate) fn new(reading: &'r mut ReadContext<'a>, node: &'r Node, prefix: String) -> Self {
        let errors_before = reading.report.error_count();
        Self { reading, node, prefix, known: Vec::new(), errors_before, faulty: Vec::new() }
    }

    pub fn into_catalog(self) -> Vec<CatalogEntry> {
        self.known
    }

    pub fn folder(&self) -> &'a Path {
        self.reading.folder
    }

    /// Where it starts in its file, in bytes.
    pub fn offset(&self) -> usize {
        if let Place::File(span) = &self.node.place { span.start } else { 0 }
    }

    /// Whether the key is written, even as a blank.
    pub fn has(&self, key: &str) -> bool {
        self.node.entry(key).is_some()
    }

    pub fn set_prefix(&mut self, prefix: String) {
        self.prefix = prefix;
    }

    /// Whether all so far was valid. Comparing keys makes sense only then.
    pub fn is_sound(&self) -> bool {
        self.reading.report.error_count() == self.errors_before
    }

    /// Reports a problem with a key, which may be a dotted path.
    pub fn refuse(&mut self, key: &str, message: impl Into<String>) {
        self.refuse_at(self.node.place_of(key), key, message);
    }

    pub(crate) fn refuse_at(&mut self, place: Place, key: &str, message: impl Into<String>) {
        self.reading
            .report
            .error(|| Diagnostic::new(place, format!("{}{key}", self.prefix), message));
    }

    /// For a list that narrows a rule and has no items: leaving it out must be a choice, and not
    /// the work of a variable that nobody set.
    pub fn refuse_empty(&mut self, key: &str, outcome: &str, example: &str) {
        if self.node.entry(key).is_some() && !self.is_faulty(key) {
            let fix = format!("write `{key} = {example}`, or remove the key if that is meant");
            self.refuse(key, format!("it is empty, so {outcome}; {fix}"));
        }
    }

    /// Whether this list had a bad item, which has been reported.
    pub fn is_faulty(&self, key: &str) -> bool {
        self.faulty.contains(&key)
    }

    pub fn one<T>(&mut self, key: &'static str, kind: Kind<T>, help: &'static str) -> Option<T> {
        let node = self.ask(key, kind.shape.clone(), help)?;
        let word = self.word(key, node)?;
        self.parse(key, &kind, word)
    }

    /// Leaves `target` at its default where the key is unset.
    pub fn set<T>(&mut self, target: &mut T, key: &'static str, kind: Kind<T>, help: &'static str) {
        if let Some(value) = self.one(key, kind, help) {
            *target = value;
        }
    }

    pub fn required<T>(
        &mut self,
        key: &'static str,
        kind: Kind<T>,
        help: &'static str,
    ) -> Option<T> {
        let errors = self.reading.report.error_count();
        let value = self.one(key, kind, help);
        if value.is_none() && errors == self.reading.report.error_count() {
            self.refuse(key, format!("it is missing; add it. {help}"));
        }
        if let Some(known) = self.known.last_mut() {
            known.required = true;
        }
        value
    }

    /// An array, or one string with commas. `None` where it is unset, which `[]` is not.
    pub fn list<T>(
        &mut self,
        key: &'static str,
        kind: Kind<T>,
        help: &'static str,
    ) -> Option<Vec<T>> {
        let node = self.ask(key, Shape::List(kind.shape.clone().into()), help)?;
        let values = self.items(key, &kind, node);
        (matches!(node.value, Value::List(_)) || !values.is_empty()).then_some(values)
    }

    fn items<T>(&mut self, key: &'static str, kind: &Kind<T>, node: &Node) -> Vec<T> {
        let is_array = matches!(node.value, Value::List(_));
        let (mut words, errors) = (Vec::new(), self.reading.report.error_count());
        for item in if is_array { node.items() } else { std::slice::from_ref(node) } {
            let Some(Word { text, place, variables, .. }) = self.word(key, item) else { continue };
            let has_parts = !is_array || !variables.is_empty();
            let parts = text.split(|c| c == ',' && has_parts).map(str::trim);
            words.extend(parts.filter(|part| !part.is_empty()).map(|part| Word {
                text: part.into(),
                place: place.clone(),
                variables: variables.clone(),
                number: None,
            }));
        }
        let is_long = words.len() > SHORT_LIST;
        let parse = |(word, number): (Word, usize)| {
            self.parse(key, kind, Word { number: is_long.then_some(number), ..word })
        };
        let values = words.into_iter().zip(1..).filter_map(parse).collect();
        self.faulty.extend((errors < self.reading.report.error_count()).then_some(key));
        values
    }

    /// A table whose keys are data. Each comes with its place.
    pub(crate) fn map<K, V>(
        &mut self,
        key: &'static str,
        (names, values): (Kind<K>, Kind<V>),
        help: &'static str,
    ) -> Vec<(K, V, Place)> {
        self.pairs(key, (names, values.shape.clone()), help, |table, node| {
            table.word(key, node).and_then(|word| table.parse(key, &values, word))
        })
    }

    /// As [`Self::map`], without the places.
    pub fn entries<K, V>(
        &mut self,
        key: &'static str,
        kinds: (Kind<K>, Kind<V>),
        help: &'static str,
    ) -> Vec<(K, V)> {
        self.map(key, kinds, help).into_iter().map(|(name, value, _)| (name, value)).collect()
    }

    /// As [`Self::map`], with a list for each key.
    pub(crate) fn map_of_lists<K, V>(
        &mut self,
        key: &'static str,
        (names, values): (Kind<K>, Kind<V>),
        help: &'static str,
    ) -> Vec<(K, Vec<V>, Place)> {
        let shape = Shape::List(values.shape.clone().into());
        self.pairs(key, (names, shape), help, |table, node| Some(table.items(key, &values, node)))
    }

    fn pairs<K, V>(
        &mut self,
        key: &'static str,
        (names, values): (Kind<K>, Shape),
        help: &'static str,
        read: impl Fn(&mut Self, &Node) -> Option<V>,
    ) -> Vec<(K, V, Place)> {
        let secret_keys = matches!(names.shape, Shape::Secret);
        let example = if matches!(values, Shape::List(_)) { "[\"…\"]" } else { "5" };
        let shape = Shape::Map { secret_keys, values: values.into() };
        let Some(node) = self.ask(key, shape, help) else { return Vec::new() };
        if !matches!(node.value, Value::Table(_)) {
            self.refuse(
                key,
                format!("it must be a table; write `{key} = {{ \"…\" = {example} }}`. {help}"),
            );
        }
        let mut pairs = Vec::new();
        for entry in node.entries() {
            let place = entry.place.clone();
            if entry.key.contains("${") && place != Place::Code {
                self.refuse_at(
                    place,
                    key,
                    "variables expand in values, never in keys; write it out",
                );
            } else if matches!(entry.node.value, Value::Table(_)) {
                self.refuse_at(place, key, "a bare key ends at a dot; put the whole key in quotes");
            } else {
                let word = Word {
                    text: entry.key.clone(),
                    place: place.clone(),
                    variables: Vec::new(),
                    number: None,
                };
                let name = self.parse(key, &names, word);
                let value = read(self, &entry.node);
                pairs.extend(name.zip(value).map(|(name, value)| (name, value, place)));
            }
        }
        pairs
    }

    pub fn table<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&mut Table<'_, 'a>) -> T,
        help: &'static str,
    ) -> T {
        let empty = Node::default();
        let node = self.node.entry(key).map_or(&empty, |entry| &entry.node);
        if !matches!(node.value, Value::Table(_)) {
            self.refuse(key, format!("it must be one table; put its keys under a line `[{key}]`"));
        }
        let mut table = Table::new(self.reading, node, format!("{key}."));
        let value = read(&mut table);
        let shape = Shape::Table(table.into_catalog());
        self.known.push(CatalogEntry { name: key, help, shape, required: false });
        value
    }

    /// Up to `most` tables, each written `[KEY.NAME]`.
    pub(crate) fn named_tables<T>(
        &mut self,
        key: &'static str,
        most: usize,
        names: Kind<String>,
        read: impl Fn(&mut Table<'_, 'a>, String) -> T,
        help: &'static str,
    ) -> Vec<T> {
        let (mut tables, mut known) = (Vec::new(), Vec::new());
        let node = self.node.entry(key).map(|entry| &entry.node);
        let entries = node.map(Node::entries).unwrap_or_default();
        let is_table = |node: &Node| matches!(node.value, Value::Table(_));
        if !node.is_none_or(is_table) || !entries.iter().all(|entry| is_table(&entry.node)) {
            self.refuse(key, format!("each one needs a name; start it with `[{key}.NAME]`"));
        } else if entries.len() > most {
            self.refuse(key, format!("there are {} of them; a policy holds {most}", entries.len()));
        }
        for entry in entries.iter().filter(|entry| is_table(&entry.node)).take(most) {
            let (text, place) = (entry.key.clone(), entry.place.clone());
            let word = Word { text, place: place.clone(), variables: Vec::new(), number: None };
            let Some(name) = self.parse(key, &names, word) else { continue };
            if entries.iter().filter(|other| other.key.trim() == name).count() > 1 {
                self.refuse_at(place, key, format!("two are named `{name}`; keep one"));
            }
            let mut table = Table::new(self.reading, &entry.node, format!("{key}.{name}."));
            tables.push(read(&mut table, name));
            known = table.into_catalog();
        }
        let shape = Shape::Map { secret_keys: false, values: Shape::Table(known).into() };
        self.known.push(CatalogEntry { name: key, help, shape, required: false });
        tables
    }

    pub(crate) fn pass_over(&mut self, key: &'static str) {
        self.ask(key, Shape::Foreign, "Read only by the `penstock` command.");
    }

    /// An array of up to `most` tables.
    pub fn tables(
        &mut self,
        key: &'static str,
        most: usize,
        mut read: impl FnMut(&mut Table<'_, 'a>),
        help: &'static str,
    ) {
        let is_table = |node: &Node| matches!(node.value, Value::Table(_));
        let items = match self.node.entry(key).map(|entry| &entry.node.value) {
            None => Ok(&[][..]),
            Some(Value::List(items)) if items.len() > most => {
                Err(format!("there are {} of them; a file holds at most {most}", items.len()))
            }
            Some(Value::List(items)) if items.iter().all(is_table) => Ok(&items[..]),
            Some(_) if self.prefix.is_empty() => {
                Err(format!("it must be a list of tables; start each with `[[{key}]]`"))
            }
            Some(_) => Err(format!("it must be a list of tables; write `{key} = [{{ … }}]`")),
        };
        let mut known = Vec::new();
        for (index, item) in
            items.map_err(|e| self.refuse(key, e)).unwrap_or_default().iter().enumerate()
        {
            let mut table = Table::new(self.reading, item, format!("{key} {}, ", index + 1));
            read(&mut table);
            known = table.into_catalog();
        }
        self.known.push(CatalogEntry {
            name: key,
            help,
            shape: Shape::Tables(known),
            required: false,
        });
    }

    /// Whether the value is only the default of a `${NAME:-default}`.
    pub(crate) fn is_fallback(&mut self, key: &str) -> bool {
        let Some(Value::Text(text)) = self.node.entry(key).map(|entry| &entry.node.value) else {
            return false;
        };
        let is_default = |it: Expanded| it.variables.is_empty() && it.text != *text;
        self.reading.environment.expand(text).is_ok_and(is_default)
    }

    fn ask(&mut self, key: &'static str, shape: Shape, help: &'static str) -> Option<&'r Node> {
        self.known.push(CatalogEntry { name: key, help, shape, required: false });
        self.node.entry(key).map(|entry| &entry.node)
    }

    /// `None` where it is blank, which counts as unset.
    fn word(&mut self, key: &str, node: &Node) -> Option<Word> {
        let expanded = match (&node.value, &node.place) {
            (Value::Text(text), Place::File(_) | Place::Object) => {
                self.reading.environment.expand(text)
            }
            (Value::Text(text), _) => Ok(Expanded { text: text.clone(), variables: Vec::new() }),
            (Value::List(_), _) => Err("a list can't stand here; write one value".to_owned()),
            (Value::Table(_), _) => Err("a table can't stand here; write a plain value".to_owned()),
        };
        let place = node.place.clone();
        let Expanded { text, variables } =
            expanded.map_err(|message| self.refuse_at(place.clone(), key, message)).ok()?;
        (!text.trim().is_empty()).then_some(Word { text, place, variables, number: None })
    }

    fn parse<T>(&mut self, key: &str, kind: &Kind<T>, word: Word) -> Option<T> {
        let explain = |message| word.finding(format!("{}{key}", self.prefix), message, &kind.shape);
        (kind.parse)(&word.text)
            .map_err(|message| self.reading.report.error(|| explain(message)))
            .ok()
    }
}

impl Word {
    fn finding(&self, subject: String, message: String, shape: &Shape) -> Diagnostic {
        // Some parsers say only what a good value is, and that is the fix.
        let message =
            if message.contains("; ") { message } else { format!("this is not valid; {message}") };
        let is_secret = matches!(shape, Shape::Secret) || self.looks_secret();
        let (message, value) = match is_secret {
            true => (message.replace(&format!("`{}`", self.text), "it"), "the value".to_owned()),
            false => (message, format!("the value `{}`", self.text)),
        };
        let value = match self.number {
            Some(number) => format!("{value}, item {number} of the list,"),
            None => value,
        };
        let note = match (&self.place, &self.variables[..]) {
            (Place::File(_), []) => self.number.map(|_| format!("{value} is at fault")),
            (Place::Object, []) | (Place::Code, _) => Some(format!("{value} was set in code")),
            (Place::File(_) | Place::Object, names) => {
                Some(format!("{value} came from {}", names.join(" and ")))
            }
            (Place::Flag, _) => Some(format!("{value} came from the command line")),
        };
        Diagnostic { place: self.place.clone(), subject, message, note }
    }

    /// A secret may have been wired to the wrong key.
    fn looks_secret(&self) -> bool {
        let is_for_secrets = |name: &String| {
            ["TOKEN", "SECRET", "PASS", "KEY"].iter().any(|word| name.to_uppercase().contains(word))
        };
        holds_credentials(&self.text) || self.variables.iter().any(is_for_secrets)
    }
}
