//! Gathers what is wrong with a policy, and renders it with the lines it is about.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::document::Place;
use crate::policy::diagnostic::{PolicyError, Warning};

/// Of errors and of warnings, each.
const MAX_SHOWN: usize = 50;
/// A longer line is named but not shown.
const MAX_LINE: usize = 1_000;
const MAX_MESSAGE: usize = 600;

pub(crate) struct Diagnostic {
    pub place: Place,
    /// Such as ``tier `auth`: `limit` ``.
    pub subject: String,
    /// The problem, and after `; ` its fix.
    pub message: String,
    /// What the line doesn't show: the value that a variable, a flag or code gave.
    pub note: Option<String>,
}

impl Diagnostic {
    pub fn new(place: Place, subject: impl Into<String>, message: impl Into<String>) -> Self {
        Self { place, subject: subject.into(), message: message.into(), note: None }
    }
}

pub(crate) struct Diagnostics<'a> {
    name: &'a str,
    text: &'a str,
    errors: Vec<Diagnostic>,
    error_count: usize,
    /// Stretches of `text` that may be secrets.
    hidden: Vec<Range<usize>>,
}

/// One line of the file, safe to show.
struct Excerpt {
    number: usize,
    column: usize,
    shown: Option<(String, Range<usize>)>,
}

impl<'a> Diagnostics<'a> {
    pub fn new(name: &'a str, text: &'a str) -> Self {
        Self { name, text, errors: Vec::new(), error_count: 0, hidden: Vec::new() }
    }

    pub fn error_count(&self) -> usize {
        self.error_count
    }

    /// Builds the finding only if it will be shown.
    pub fn error(&mut self, finding: impl FnOnce() -> Diagnostic) {
        self.error_count += 1;
        if self.errors.len() < MAX_SHOWN {
            self.errors.push(finding());
        }
    }

    pub fn hide(&mut self, place: &Place) {
        if let Place::File(span) = place {
            self.hidden.push(span.clone());
        }
    }

    pub fn verdict(&mut self) -> Result<(), PolicyError> {
        if self.error_count == 0 { Ok(()) } else { Err(self.failure()) }
    }

    pub fn failure(&mut self) -> PolicyError {
        let problems = match self.error_count {
            1 => "a problem".to_owned(),
            count @ ..=MAX_SHOWN => format!("{count} problems"),
            count => format!("{count} problems, of which {MAX_SHOWN} follow"),
        };
        self.errors.sort_by_key(|finding| match &finding.place {
            Place::File(span) => span.start,
            _ => usize::MAX,
        });
        let mut parts = vec![format!("{} has {problems}", self.name)];
        parts.extend(self.errors.iter().map(|finding| self.render(finding, None)));
        PolicyError::new(parts.join("\n\n"))
    }

    pub fn warnings(
        &self,
        found: impl Iterator<Item = (&'static str, Diagnostic)>,
    ) -> Vec<Warning> {
        let warning = |(code, finding): (&'static str, Diagnostic)| {
            let line = self.excerpt(&finding.place).map(|excerpt| format!(":{}", excerpt.number));
            let text = tidy(&format!("{}: {}", finding.subject, finding.message));
            let summary = format!("{}{}: {text} [{code}]", self.name, line.unwrap_or_default());
            Warning { code, summary, with_snippet: self.render(&finding, Some(code)) }
        };
        found.take(MAX_SHOWN).map(warning).collect()
    }

    fn render(&self, finding: &Diagnostic, warning_code: Option<&str>) -> String {
        let (problem, fix) = finding.message.split_once("; ").unwrap_or((&finding.message, ""));
        let title = tidy(&format!("{}: {problem}", finding.subject));
        let mut group = Group::with_title(match warning_code {
            Some(code) => Level::WARNING.primary_title(title).id(code),
            None => Level::ERROR.primary_title(title),
        });
        group = match self.excerpt(&finding.place) {
            Some(Excerpt { number, shown: Some((line, span)), .. }) => group.element(
                (Snippet::source(line).path(self.name).line_start(number))
                    .annotation(AnnotationKind::Primary.span(span)),
            ),
            Some(Excerpt { number, column, .. }) => {
                group.element(Origin::path(self.name).line(number).char_column(column))
            }
            None => group,
        };
        let note = finding.note.iter().map(|note| Level::NOTE.message(tidy(note)));
        let fix = (!fix.is_empty()).then(|| Level::HELP.message(tidy(fix)));
        Renderer::plain().render(&[group.elements(note.chain(fix))])
    }

    fn excerpt(&self, place: &Place) -> Option<Excerpt> {
        let Place::File(span) = place else { return None };
        let (before, after) = self.text.split_at_checked(span.start)?;
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let end = span.start + after.find(['\r', '\n']).unwrap_or(after.len());
        Some(Excerpt {
            number: before.matches('\n').count() + 1,
            column: before[start..].chars().count() + 1,
            shown: (end - start <= MAX_LINE).then(|| self.masked(start..end, span)),
        })
    }

    /// The line with its secrets starred out and its comment cut off, and `span` within it.
    fn masked(&self, line: Range<usize>, span: &Range<usize>) -> (String, Range<usize>) {
        let on_line = |hidden: &&Range<usize>| hidden.start < line.end && hidden.end > line.start;
        let hidden: Vec<_> = self.hidden.iter().filter(on_line).collect();
        let (mut shown, mut marked) = (String::new(), 0..0);
        for (offset, character) in self.text[line.clone()].char_indices() {
            let at = line.start + offset;
            if character == '#' && at >= span.end {
                break;
            }
            let is_hidden = hidden.iter().any(|hidden| hidden.contains(&at));
            shown.push(if is_hidden && !"\"' ".contains(character) { '*' } else { character });
            if at < span.start {
                marked.start = shown.len();
            }
            if at < span.end {
                marked.end = shown.len();
            }
        }
        (shown, marked)
    }
}

/// Keeps text from a file to one short line that can't steer a terminal.
fn tidy(text: &str) -> String {
    let mut tidy = String::new();
    for character in text.chars().take(MAX_MESSAGE) {
        match character.is_control() {
            true => tidy.extend(character.escape_default()),
            false => tidy.push(character),
        }
    }
    tidy
}
