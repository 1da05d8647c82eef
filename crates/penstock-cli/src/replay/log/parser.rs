//! Finds out which format a line is in, and reads it.

use std::mem::take;

use memchr::memmem;

use super::combined::Head;
use super::compose::{Composer, Known};
use super::escape::without_colours;
use super::field::{Extra, Field, FieldMapping, Names};
use super::format::{LogFormat, built_in, from_fields};
use super::found::Found;
use super::json::JsonReader;
use super::skip::Skip;
use super::template::Template;
use crate::replay::entry::Entry;

pub const LONGEST_LINE: usize = 1 << 20;
/// Docker cuts a longer line into pieces of this size.
const DOCKER_PIECE: usize = 16 << 10;

/// What the user has said of the logs.
#[derive(Clone, Default)]
pub struct Hints {
    pub fields: Vec<FieldMapping>,
    /// They take the place of the built-in text formats.
    pub formats: Vec<LogFormat>,
    /// Names that the policy suggests for its extras, best first.
    pub usual_names: Vec<(Extra, String)>,
}

/// What the earlier lines of one log say of its later ones.
#[derive(Default)]
pub struct LogState {
    /// From a `#Fields:` line.
    declared: Option<Template>,
    /// The template that read the last text line, which is tried first.
    usual: usize,
    has_router: bool,
    /// By slot: whether any JSON line has named it. Many writers leave out what a request lacks.
    named: Vec<bool>,
    /// The pieces so far of a line that Docker has cut.
    wrapped: Vec<u8>,
}

impl LogState {
    /// Makes ready to read the log from its start again.
    pub fn rewind(&mut self) {
        self.wrapped.clear();
    }
}

/// Reads each line by its own looks, so one file may mix formats.
pub struct Parser {
    names: Names,
    templates: Vec<Template>,
    has_given_formats: bool,
    json: JsonReader,
    found: Found,
    composer: Composer,
    uncoloured: Vec<u8>,
}

impl Parser {
    pub fn new(extras: &[Extra], hints: &Hints) -> Result<Self, String> {
        let names = Names::new(extras, &hints.fields, &hints.usual_names);
        let has_given_formats = !hints.formats.is_empty();
        let formats = if has_given_formats { hints.formats.clone() } else { built_in()? };
        // `--field` names no variable of a format that the user hasn't described.
        let usual = Names::new(extras, &[], &hints.usual_names);
        let templates: Vec<_> = formats
            .iter()
            .map(|format| Template::new(format, if format.is_built_in { &usual } else { &names }))
            .collect();
        if let Some(lack) = templates.iter().find_map(Template::lacks) {
            return Err(format!(
                "--log-format has no {lack}\n  if a variable of your own holds it, name that with --field"
            ));
        }
        Ok(Self {
            templates,
            has_given_formats,
            json: JsonReader::default(),
            found: Found::new(names.is_flagged.len()),
            composer: Composer::new(names.slots_of(extras)),
            uncoloured: Vec::new(),
            names,
        })
    }

    /// From now on entries have only these extras, out of those that it was made with.
    pub fn keep_only(&mut self, extras: &[Extra]) {
        self.composer = Composer::new(self.names.slots_of(extras));
    }

    /// The entry, and its user agent.
    pub fn parse(&mut self, line: &[u8], log: &mut LogState) -> Result<(Entry<'_>, &[u8]), Skip> {
        self.read(line, log, true)?;
        Ok((self.composer.entry().ok_or(Skip::Format)?, self.found.get(Field::Agent)))
    }

    fn read(&mut self, line: &[u8], log: &mut LogState, may_wrap: bool) -> Result<(), Skip> {
        match line {
            [] => Err(Skip::Nothing),
            [b'{', ..] => self.read_json(line, log, may_wrap),
            [b'#', comment @ ..] => {
                if let Some(fields) = comment.strip_prefix(b"Fields:") {
                    let format = from_fields(&String::from_utf8_lossy(fields));
                    log.declared = format.ok().map(|format| Template::new(&format, &self.names));
                }
                Err(Skip::Nothing)
            }
            _ => {
                let mut scratch = take(&mut self.uncoloured);
                let read = self.read_text(without_colours(line, &mut scratch), log);
                self.uncoloured = scratch;
                read
            }
        }
    }

    fn read_text(&mut self, line: &[u8], log: &mut LogState) -> Result<(), Skip> {
        let Self { templates, found, composer, .. } = self;
        let has = |text: &[u8]| memmem::find(line, text).is_some();
        // An application's own lines come between Heroku's router's, and would count twice.
        if log.has_router && (has(b"]: ") || has(b">1 ")) && !has(b" fwd=\"") {
            return Err(Skip::OtherMessage);
        }
        let mut skip = None;
        if let Some(declared) = &mut log.declared {
            match read_as(declared, line, found, composer) {
                Some(Ok(())) => return Ok(()),
                failure => skip = failure,
            }
        }
        let usual = log.usual;
        for index in [usual].into_iter().chain((0..templates.len()).filter(|&it| it != usual)) {
            let template = &mut templates[index];
            match read_as(template, line, found, composer) {
                Some(Ok(())) => {
                    (log.usual, log.has_router) = (index, log.has_router || template.is_router);
                    return Ok(());
                }
                failure => skip = skip.or(failure),
            }
        }
        skip.unwrap_or_else(|| match self.has_given_formats {
            true => Err(Skip::Mismatch),
            false if has(b"] \"") && Head::parse(line).is_some() => Err(Skip::Time),
            false => Err(Skip::Format),
        })
    }

    fn read_json(&mut self, line: &[u8], log: &mut LogState, may_wrap: bool) -> Result<(), Skip> {
        let Self { templates, names, found, composer, .. } = self;
        for template in templates.iter_mut().filter(|template| template.is_json) {
            if let Some(read) = read_as(template, line, found, composer) {
                return read;
            }
        }
        if !self.json.read(line, names, found) {
            return Err(Skip::BrokenJson);
        }
        let has = |field| !found.get(field).is_empty();
        let has_request = has(Field::Request) || has(Field::Method);
        if may_wrap && !has_request && has(Field::Wrapped) {
            return self.read_wrapped(log);
        }
        // Servers mix messages in with their access log. Caddy's repeat the request that failed.
        let logger = found.get(Field::Logger);
        if (has(Field::Level) && !has(Field::Status) && !(has_request && has(Field::Address)))
            || (logger.starts_with(b"http.") && !logger.starts_with(b"http.log.access"))
        {
            return Err(Skip::OtherMessage);
        }
        log.named.resize(names.is_flagged.len(), false);
        for (slot, named) in log.named.iter_mut().enumerate() {
            *named |= found.is_logged(slot) || names.is_flagged[slot];
        }
        let (is_own_log, is_in_log) = (has(Field::Outcome), &log.named);
        let logs_query = !is_own_log;
        composer.compose(found, &Known { logs_query, is_own_log, is_in_log, ..Known::default() })
    }

    /// Docker's json-file driver.
    fn read_wrapped(&mut self, log: &mut LogState) -> Result<(), Skip> {
        let piece = self.found.get(Field::Wrapped);
        if log.wrapped.len() <= LONGEST_LINE {
            log.wrapped.extend_from_slice(piece);
        }
        if piece.len() >= DOCKER_PIECE && !piece.ends_with(b"\n") {
            return Err(Skip::Nothing);
        }
        let mut line = take(&mut log.wrapped);
        let read = match line.len() {
            ..=LONGEST_LINE => self.read(line.trim_ascii(), log, false),
            _ => Err(Skip::TooLong),
        };
        line.clear();
        log.wrapped = line;
        read
    }
}

/// `None` where the line doesn't match.
fn read_as(
    template: &mut Template,
    line: &[u8],
    found: &mut Found,
    composer: &mut Composer,
) -> Option<Result<(), Skip>> {
    let matched = template.read(line, found)?;
    let (time, tail, logs_query) = (matched.time, matched.tail, template.logs_query);
    Some(composer.compose(found, &Known { time, tail, logs_query, ..Known::default() }))
}
