//! A format, made ready to cut lines into the values that are wanted.

mod attempt;
mod step;
mod stop;
mod value;

use memchr::memchr;

use self::attempt::Attempt;
use self::step::{Step, steps_of};
use self::value::Shape;
use super::escape::{Escapes, without_backslashes, without_pluses};
use super::field::{Field, Names};
use super::format::{LogFormat, Piece};
use super::found::Found;
use crate::numbers::Millis;

pub struct Template {
    steps: Vec<Step>,
    escapes: Escapes,
    is_loose: bool,
    dashes_no_query: bool,
    pub is_router: bool,
    /// Whether it describes JSON, as nginx's formats often do.
    pub is_json: bool,
    pub logs_query: bool,
    /// The step with the best name for the time, if that is read while it is matched.
    time_step: Option<usize>,
    /// The steps whose values go to `found`.
    wanted: Vec<usize>,
    scratch: Vec<u8>,
}

/// What a line gives besides its values.
pub struct Matched<'a> {
    /// Where the format says how to read it.
    pub time: Option<Millis>,
    /// What the format doesn't describe.
    pub tail: &'a [u8],
}

impl Template {
    pub fn new(format: &LogFormat, names: &Names) -> Self {
        let pieces = &format.pieces;
        let steps = steps_of(format, names);
        let timed = steps.iter().enumerate().filter_map(|(index, step)| {
            let value = step.value.as_ref()?;
            Some((value.rank_in(Field::Time)?, index, value.shape))
        });
        let best = timed.min_by_key(|&(rank, ..)| rank).filter(|it| it.2 == Shape::Time);
        let time_step = best.map(|(_, index, _)| index);
        // The time is read by then, so its text is needed only for some other field.
        let is_wanted = |&index: &usize| {
            let places = steps[index].value.as_ref().map_or(0, |value| value.places.len());
            places > usize::from(time_step == Some(index))
        };
        let mut template = Self {
            wanted: (0..steps.len()).filter(is_wanted).collect(),
            steps,
            time_step,
            escapes: format.escapes,
            is_loose: format.is_loose,
            dashes_no_query: format.dashes_no_query,
            is_router: format.is_router,
            is_json: matches!(pieces.first(), Some(Piece::Text(text)) if text.starts_with('{')),
            logs_query: pieces.contains(&Piece::Variable("request_uri".to_owned())),
            scratch: Vec::new(),
        };
        template.logs_query |= template.has(Field::Request) || template.has(Field::Query);
        template
    }

    fn has(&self, field: Field) -> bool {
        self.steps.iter().flat_map(|step| &step.value).any(|value| value.fills(field))
    }

    /// What no request can be replayed without, if the format lacks it.
    pub fn lacks(&self) -> Option<&'static str> {
        if ![Field::Address, Field::Forwarded, Field::Head].iter().any(|&field| self.has(field)) {
            Some("client address, such as $remote_addr or %h")
        } else if !self.has(Field::Time) {
            Some("date and time, such as $time_local or %t")
        } else if !(self.has(Field::Request) || self.has(Field::Method) && self.has(Field::Path)) {
            Some("request, such as $request or %r, or a method and a path")
        } else {
            None
        }
    }

    /// Fills `found`, if the line matches.
    pub fn read<'a>(&mut self, line: &'a [u8], found: &mut Found) -> Option<Matched<'a>> {
        let has_backslashes = self.escapes == Escapes::Backslashes && memchr(b'\\', line).is_some();
        let (matched, end) =
            Attempt::new(line, self.is_loose, has_backslashes).run(&mut self.steps)?;
        found.clear();
        let steps = &self.steps[..matched];
        for Step { value, span, .. } in self.wanted.iter().map_while(|&index| steps.get(index)) {
            let Some(value) = value else { continue };
            let text = match &line[span.clone()] {
                [b'"', inner @ .., b'"'] if value.may_bring_quotes => inner,
                text => text,
            };
            let has_dash =
                self.dashes_no_query && value.fills(Field::Path) && !text.contains(&b'?');
            let text = if has_dash { text.strip_suffix(b"-").unwrap_or(text) } else { text };
            let text = match self.escapes {
                Escapes::Backslashes if has_backslashes => {
                    without_backslashes(text, &mut self.scratch)
                }
                Escapes::Pluses if !value.fills(Field::Path) && !value.fills(Field::Query) => {
                    without_pluses(text, value.fills(Field::Agent), &mut self.scratch)
                }
                _ => text,
            };
            found.offer(&value.places, text);
        }
        let time = self.time_step.and_then(|index| steps.get(index)?.value.as_ref()?.times.last());
        Some(Matched { time, tail: &line[end..] })
    }
}
