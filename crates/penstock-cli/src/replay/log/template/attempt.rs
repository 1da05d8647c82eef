//! One line against one template. A value is as short as lets the rest of the line match.

use super::super::request::{is_request, split_request};
use super::step::Step;
use super::value::{Shape, Value};

const LONGEST_TIME: usize = 64;
/// How often a line's bytes may be searched, so that no line takes more than linear time.
const MOST_PASSES: usize = 64;

/// What came of trying a step.
enum Outcome {
    EndsAt(usize),
    /// A longer value may match.
    TooShort,
}

pub struct Attempt<'a> {
    line: &'a [u8],
    is_loose: bool,
    has_backslashes: bool,
    /// How many more bytes may be searched.
    budget: usize,
}

impl<'a> Attempt<'a> {
    pub fn new(line: &'a [u8], is_loose: bool, has_backslashes: bool) -> Self {
        Self { line, is_loose, has_backslashes, budget: MOST_PASSES * (line.len() + LONGEST_TIME) }
    }

    /// How many steps matched, and where in the line they ended.
    pub fn run(mut self, steps: &mut [Step]) -> Option<(usize, usize)> {
        let (mut matched, mut start, mut from) = (0, 0, 0);
        loop {
            while let Some(step) = steps.get_mut(matched) {
                match self.try_step(step, start, from) {
                    Some(Outcome::EndsAt(end)) => {
                        (step.end, matched, start, from) = (end, matched + 1, end, end);
                    }
                    Some(Outcome::TooShort) => from = step.span.end + 1,
                    None => break,
                }
            }
            if matched == steps.len() && start == self.line.len() {
                return Some((matched, start));
            }
            // Back to where the line may end, or to a value that may be longer.
            let may_end = |step: &Step| step.may_end && self.is_gap(step.end);
            matched = steps[..matched].iter().rposition(|it| may_end(it) || it.may_grow())?;
            let step = &steps[matched];
            if may_end(step) {
                return Some((matched + 1, step.end));
            }
            (start, from) = (step.span.start, step.span.end + 1);
        }
    }

    /// Tries a step at `start`, with the shortest value that reaches `from`.
    fn try_step(&mut self, step: &mut Step, start: usize, from: usize) -> Option<Outcome> {
        let Step { value: Some(value), text, .. } = step else {
            return self.past(&step.text, start).map(Outcome::EndsAt);
        };
        let rest = self.line.get(from..)?;
        let length = step.stop.find(rest, self.has_backslashes);
        self.spend(length.map_or(rest.len(), |length| length + 1))?;
        let end = from + length?;
        step.span = start..end;
        if let Some(past) = self.past(text, end)
            && !(step.passes_commas && self.line[start..end].ends_with(b","))
            && (!step.needs_gap || self.is_gap(past))
            && (value.shape == Shape::Text || self.fits(value, start, end)?)
        {
            return Some(Outcome::EndsAt(past));
        }
        (!text.is_empty()).then_some(Outcome::TooShort)
    }

    /// Where `text` ends, if the line has it at `at`.
    fn past(&self, text: &[u8], mut at: usize) -> Option<usize> {
        let is_blank = |at| matches!(self.line.get(at), Some(b' ' | b'\t'));
        for &byte in text {
            match self.line.get(at) {
                Some(&own) if own == byte => at += 1,
                Some(b'\t') if self.is_loose && byte == b' ' => at += 1,
                None if !self.is_loose && byte.is_ascii_whitespace() => {}
                _ => return None,
            }
            while byte == b' ' && self.is_loose && is_blank(at) {
                at += 1;
            }
        }
        Some(at)
    }

    /// Whether that part of the line has the value's shape. `None` where no longer one has either.
    fn fits(&mut self, value: &mut Value, start: usize, end: usize) -> Option<bool> {
        let text = &self.line[start..end];
        if value.shape != Shape::Request {
            self.spend(text.len())?;
        }
        match value.shape {
            Shape::Number => {
                text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-')).then_some(true)
            }
            Shape::Word => {
                let goes_on = |pair: &[u8]| {
                    !pair[1].is_ascii_whitespace() || (value.is_list && pair[0] == b',')
                };
                text.windows(2).all(goes_on).then_some(true)
            }
            Shape::Time if text.len() > LONGEST_TIME => None,
            // `$time_local` would read without its zone too.
            Shape::Time => Some(
                value.times.read(text).is_some()
                    && !matches!(
                        self.line[end..],
                        [b' ', b'+' | b'-', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', ..]
                    ),
            ),
            Shape::Request => {
                let mut last = text.rsplit(|&byte| byte == b' ').take(1);
                let is_whole = last.any(|word| word.starts_with(b"HTTP/"))
                    && split_request(text)
                        .is_some_and(|(method, target)| is_request(method, target));
                Some(is_whole || text.len() <= 1)
            }
            Shape::Text => Some(true),
        }
    }

    fn is_gap(&self, at: usize) -> bool {
        self.line.get(at).is_none_or(u8::is_ascii_whitespace)
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.budget = self.budget.saturating_sub(bytes);
        (self.budget > 0).then_some(())
    }
}
