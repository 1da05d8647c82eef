//! The keys that a policy may have, and what follows from knowing them: hints for keys that it
//! may not have, and which parts of a file must never be shown.

use super::document::{Entry, Node, Place, Value};
use super::report::{Diagnostic, Diagnostics};
use crate::request::parse_network;
use crate::request::route::RoutePattern;

#[derive(Clone)]
pub struct CatalogEntry {
    pub name: &'static str,
    pub help: &'static str,
    pub shape: Shape,
    pub required: bool,
}

#[derive(Clone)]
pub enum Shape {
    Text,
    Secret,
    Flag,
    Number {
        least: u64,
        most: u64,
    },
    Limit,
    Duration,
    /// A status code, or a word for several.
    Status,
    /// One of these numbers.
    Codes(&'static [u64]),
    Choice(Vec<&'static str>),
    List(Box<Shape>),
    Map {
        secret_keys: bool,
        values: Box<Shape>,
    },
    Table(Vec<CatalogEntry>),
    Tables(Vec<CatalogEntry>),
    /// Another program's table.
    Foreign,
}

/// What other limiters call our keys, in lower case without `_`.
const OTHER_NAMES: [(&str, &str); 13] = [
    ("max", "limit"),
    ("points", "limit"),
    ("rate", "limit"),
    ("windowms", "window"),
    ("ttl", "window"),
    ("duration", "window"),
    ("period", "window"),
    ("blockduration", "block_for"),
    ("path", "routes"),
    ("paths", "routes"),
    ("skip", "except"),
    ("message", "refusal_body"),
    ("redis", "store"),
];

/// The candidate that `word` is most likely a slip for.
pub(crate) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.chars().take(64).flat_map(char::to_lowercase).collect();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&word, name), name));
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// Whether text may hold a URL with a password or a token in it, or a PEM key.
pub(super) fn holds_credentials(text: &str) -> bool {
    text.contains('@')
        || (text.contains("://") && text.contains('?'))
        || text.contains("-----BEGIN")
}

/// Reports the keys of `document` that `catalog` lacks, and hides what may be secret.
pub(crate) fn check_keys(document: &Node, catalog: &[CatalogEntry], report: &mut Diagnostics<'_>) {
    KeyChecker { catalog, report }.table(document, "", catalog);
}

struct KeyChecker<'a, 'text> {
    catalog: &'a [CatalogEntry],
    report: &'a mut Diagnostics<'text>,
}

impl KeyChecker<'_, '_> {
    fn table(&mut self, table: &Node, title: &str, known: &[CatalogEntry]) {
        for entry in table.entries() {
            match known.iter().find(|key| key.name == entry.key) {
                Some(key) => self.value(&entry.node, key.name, &key.shape),
                None => self.unknown(entry, title, known),
            }
        }
    }

    fn value(&mut self, node: &Node, name: &str, shape: &Shape) {
        match (&node.value, shape) {
            (Value::Table(_), Shape::Table(known)) => self.table(node, &format!("[{name}]"), known),
            (Value::Table(_), Shape::Tables(known)) => {
                self.table(node, &format!("[[{name}]]"), known)
            }
            (Value::List(items), Shape::Tables(_) | Shape::List(_)) => {
                items.iter().for_each(|item| self.value(item, name, shape));
            }
            (Value::Table(entries), Shape::Map { secret_keys, values }) => {
                for entry in entries {
                    if *secret_keys && parse_network(&entry.key).is_err() {
                        self.report.hide(&entry.place);
                    }
                    self.value(&entry.node, name, values);
                }
            }
            (_, Shape::Foreign) => {
                self.hide(node);
                // A key that was added at the end of the file has landed in its last table.
                let catalog = self.catalog;
                let is_ours = |entry: &&Entry| catalog.iter().any(|key| key.name == entry.key);
                for entry in node.entries().iter().filter(is_ours) {
                    self.unknown(entry, &format!("[{name}]"), &[]);
                }
            }
            (_, Shape::Secret | Shape::Map { .. } | Shape::Table(_) | Shape::Tables(_)) => {
                self.hide(node);
            }
            (Value::Text(text), _) if !holds_credentials(text) => {}
            (Value::List(items), _) => items.iter().for_each(|item| self.value(item, name, shape)),
            _ => self.hide(node),
        }
    }

    fn hide(&mut self, node: &Node) {
        match &node.value {
            Value::Text(_) => self.report.hide(&node.place),
            Value::List(items) => items.iter().for_each(|item| self.hide(item)),
            Value::Table(entries) => {
                for entry in entries {
                    self.report.hide(&entry.place);
                    self.hide(&entry.node);
                }
            }
        }
    }

    fn unknown(&mut self, entry: &Entry, title: &str, known: &[CatalogEntry]) {
        // It may be a misspelled `token`, or an override that strayed from its table.
        match known.iter().find(|key| is_one_slip(&entry.key, key.name)) {
            Some(key) if entry.node.entries().is_empty() => {
                self.value(&entry.node, key.name, &key.shape)
            }
            _ => self.hide(&entry.node),
        }
        let is_word = entry.key.bytes().all(|b| b.is_ascii_alphanumeric() || b"_- ".contains(&b));
        if !is_word {
            self.report.hide(&entry.place);
        }
        let catalog = self.catalog;
        self.report.error(|| {
            let subject = if title.is_empty() { "top level" } else { title };
            let name = if is_word { format!(" `{}`", entry.key) } else { String::new() };
            let message = format!("unknown key{name}; {}", hint(&entry.key, known, catalog));
            Diagnostic::new(entry.place.clone(), subject, message)
        });
    }
}

fn is_one_slip(word: &str, name: &str) -> bool {
    word.len().abs_diff(name.len()) <= 1 && strsim::osa_distance(word, name) <= 1
}

fn hint(word: &str, known: &[CatalogEntry], catalog: &[CatalogEntry]) -> String {
    let names = || known.iter().map(|key| key.name);
    let plain = word.to_lowercase().replace(['_', '-'], "");
    let ours = OTHER_NAMES.iter().find(|(theirs, _)| *theirs == plain).map(|(_, ours)| *ours);
    let one_slip_away = |name: &&str| is_one_slip(word, name);
    let near = nearest(word, names());
    let sure = ours.filter(|ours| names().any(|name| name == *ours)).or(near.filter(one_slip_away));
    match (sure, home_of(word, catalog), near) {
        (Some(name), ..) | (_, None, Some(name)) => format!("did you mean `{name}`?"),
        (_, Some(home), _) => format!("it belongs {home}"),
        _ => format!("the keys here are {}", names().collect::<Vec<_>>().join(", ")),
    }
}

fn home_of(word: &str, catalog: &[CatalogEntry]) -> Option<String> {
    let has_it = |keys: &[CatalogEntry]| keys.iter().any(|key| key.name == word);
    let homes = catalog.iter().filter_map(|CatalogEntry { name, shape, .. }| match shape {
        Shape::Table(keys) => has_it(keys).then(|| format!("under [{name}]")),
        Shape::Tables(keys) => has_it(keys).then(|| format!("under [[{name}]]")),
        Shape::Map { values, .. } if matches!(&**values, Shape::Table(keys) if has_it(keys)) => {
            Some(format!("under [{name}.NAME]"))
        }
        _ => (*name == word).then(|| "at the top of the file, above the first table".to_owned()),
    });
    Some(homes.collect::<Vec<_>>().join(" or ")).filter(|homes| !homes.is_empty())
}

/// A file that doesn't parse has no tree to say where its secrets are. So of the line at `place`
/// this hides all but a table's header, a list's routes, or a known key and a value that
/// can't be secret.
pub(crate) fn secret_part_of_line(
    text: &str,
    place: &Place,
    catalog: &[CatalogEntry],
) -> Option<Place> {
    let Place::File(span) = place else { return None };
    let (before, after) = text.split_at_checked(span.start)?;
    let start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let end = span.start + after.find('\n').unwrap_or(after.len());
    let line = &text[start..end];
    let (name, value) = line.split_once(['=', ':']).unwrap_or((line, ""));
    let inner = catalog.iter().flat_map(|key| match &key.shape {
        Shape::Table(keys) | Shape::Tables(keys) => keys.as_slice(),
        _ => &[],
    });
    let word = name.trim().trim_matches(['[', ']']);
    let key = catalog.iter().chain(inner).find(|key| key.name == word);
    let start = match key.map(|key| &key.shape) {
        None if is_route(line) => return None,
        None => start,
        Some(
            Shape::Secret | Shape::Map { .. } | Shape::Table(_) | Shape::Tables(_) | Shape::Foreign,
        ) => end - value.len(),
        Some(_) if value.contains('=') || holds_credentials(value) => end - value.len(),
        Some(_) => return None,
    };
    Some(Place::File(start..end))
}

fn is_route(line: &str) -> bool {
    let quoted =
        line.trim_start().strip_prefix(['"', '\'']).and_then(|rest| rest.split(['"', '\'']).next());
    !line.contains('=') && quoted.is_some_and(|text| text.parse::<RoutePattern>().is_ok())
}
