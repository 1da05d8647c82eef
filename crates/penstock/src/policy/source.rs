//! A policy's text with all else that decides its meaning, and the steps from there to a `Policy`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use toml::de::DeTable;

use super::diagnostic::PolicyError;
use super::host::{Application, HostTables};
use super::parse::{
    CatalogEntry, Diagnostic, Diagnostics, Environment, MAX_DEPTH, Node, Place, ReadContext, Table,
    check_keys, secret_part_of_line,
};
use super::{Policy, read};
use crate::text_file::{MAX_FILE, read_text, too_large};

#[derive(Clone, Default, PartialEq, Eq)]
pub struct PolicySource {
    pub text: String,
    /// What messages call it.
    pub name: String,
    /// Where its relative paths start.
    pub folder: PathBuf,
    pub env_file: Option<PathBuf>,
    /// In place of the process's environment, where there is no `env_file`.
    pub variables: Option<HashMap<String, String>>,
    /// Dotted keys such as `server.listen`, with values that beat the text's. Empty unsets one.
    pub flags: Vec<(String, String)>,
}

impl PolicySource {
    pub fn read(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        let path = path.as_ref();
        Ok(Self {
            text: read_text(path).map_err(PolicyError::new)?,
            name: path.display().to_string(),
            folder: path.parent().map(Path::to_owned).unwrap_or_default(),
            ..Self::default()
        })
    }

    pub fn load(&self) -> Result<Policy, PolicyError> {
        self.load_with().map(|(policy, Application)| policy)
    }

    pub fn load_with<H: HostTables>(&self) -> Result<(Policy, H), PolicyError> {
        let mut reading = self.start_reading()?;
        let mut document = self.parse(&mut reading.report, Some(read::catalog::<H>))?;
        for (key, value) in &self.flags {
            document.set(key, Node { place: Place::Flag, ..Node::text(value) });
        }
        let (settings, warnings, host) = read::document(&document, reading)?;
        Ok((Policy { settings, warnings }, host))
    }

    /// Reads a file that goes with a policy, by the same rules and with the same diagnostics.
    /// `outline` has one blank item in each list of tables, so that `read` asks it for every key.
    pub fn load_other<T>(
        &self,
        outline: &Json,
        read: impl Fn(&mut Table<'_, '_>) -> T,
    ) -> Result<T, PolicyError> {
        let (outline, mut blank) = (Node::from_json(outline), read::in_code("catalog"));
        let mut root = Table::new(&mut blank, &outline, String::new());
        read(&mut root);
        let mut reading = self.start_reading()?;
        let document = self.parse(&mut reading.report, None)?;
        check_keys(&document, &root.into_catalog(), &mut reading.report);
        let value = read(&mut Table::new(&mut reading, &document, String::new()));
        reading.report.verdict().map(|()| value)
    }

    /// Whether the text has this key or table at its top level.
    pub fn has(&self, key: &str) -> bool {
        DeTable::parse(&self.text).is_ok_and(|table| table.get_ref().contains_key(key))
    }

    fn start_reading(&self) -> Result<ReadContext<'_>, PolicyError> {
        if self.text.len() > MAX_FILE {
            return Err(PolicyError::new(too_large(&self.name, MAX_FILE)));
        }
        let environment = match &self.env_file {
            Some(path) => {
                let text = read_text(path).map_err(PolicyError::new)?;
                Environment::with_file(&path.display().to_string(), &text)?
            }
            None => self.variables.clone().map(Environment::of).unwrap_or_default(),
        };
        let report = Diagnostics::new(&self.name, &self.text);
        Ok(ReadContext { environment, folder: &self.folder, report })
    }

    /// Reports only the first syntax error: those after it are mostly its echoes. A file that may
    /// hold secrets has a `catalog`, which tells where.
    fn parse(
        &self,
        report: &mut Diagnostics<'_>,
        catalog: Option<fn() -> Vec<CatalogEntry>>,
    ) -> Result<Node, PolicyError> {
        let (place, message) =
            match DeTable::parse(&self.text).map(|table| Node::from_toml(table.into_inner())) {
                Ok(Ok(document)) => return Ok(document),
                Ok(Err(place)) => {
                    (place, format!("it nests deeper than {MAX_DEPTH} levels; a policy needs four"))
                }
                Err(error) => {
                    let span = error.span().unwrap_or_default();
                    let fix = self.syntax_fix(error.message(), span.start);
                    (Place::File(span), format!("{}; {fix}", error.message()))
                }
            };
        if let Some(secret) = catalog.and_then(|it| secret_part_of_line(&self.text, &place, &it()))
        {
            report.hide(&secret);
        }
        report.error(|| Diagnostic::new(place, "can't read the TOML", message));
        Err(report.failure())
    }

    fn syntax_fix(&self, message: &str, offset: usize) -> &'static str {
        let rest = self.text.get(offset..).unwrap_or_default();
        if rest.starts_with(['“', '”', '‘', '’']) {
            "these quotes are curly, so retype them as plain \""
        } else if rest.lines().next().is_some_and(|line| line.contains('\u{a0}')) {
            "this line has a no-break space, so retype its spaces"
        } else if message.contains("escape") || message.contains("unicode") {
            "put text that holds a backslash in 'single quotes'"
        } else if message.contains("comma") {
            "put a comma after each item of a list"
        } else if message.contains("recurs") {
            "a policy nests only four levels deep"
        } else if message.contains("duplicate") {
            "give each key and [table] once, and start each of several with two brackets, as in [[tier]]"
        } else {
            "a line is `key = value`, with text and durations in quotes: window = \"60s\""
        }
    }
}
